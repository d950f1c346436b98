//! Moves a run of layers, in memory.

use qrspi_git::{Objects, now};
use qrspi_model::{LayerName, Oid, Restack, Result, Revision, Span};

/// A layer on its new base.
pub struct Moved {
    /// Which.
    pub layer: LayerName,
    /// The head that it had.
    pub old_head: Oid,
    /// What it is now.
    pub revision: Revision,
}

/// Replays the layers of `restack`, up to the first that conflicts.
///
/// `resolved` is a head for the first layer, where that one conflicted and an agent resolved it. It is new content.
pub fn replay_stack(
    objects: &Objects<'_>,
    restack: &Restack,
    mut resolved: Option<Oid>,
) -> Result<Vec<Moved>> {
    let mut onto = restack.onto.clone();
    let mut on = restack.on;
    let mut moved = Vec::new();
    for next in &restack.moves {
        let (head, content) = match resolved.take() {
            Some(head) => (head.clone(), head),
            None => match objects.replay(&next.span, &onto)? {
                Some(head) => (head, next.content.clone()),
                None => break,
            },
        };
        let revision = Revision {
            span: Span {
                base: onto,
                head: head.clone(),
            },
            content,
            on,
            at: now(),
            foreign: false,
        };
        moved.push(Moved {
            layer: next.layer,
            old_head: next.span.head.clone(),
            revision,
        });
        onto = head;
        on = Some(next.layer);
    }
    Ok(moved)
}
