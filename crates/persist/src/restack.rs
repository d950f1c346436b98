//! Moves a run of layers, in memory.

use qrspi_git::Objects;
use qrspi_model::{LayerVersion, Oid, Restack, Result, Span};

/// Replays the layers of `restack`, up to the first that conflicts, and gives their new versions.
///
/// `resolved` is a head for the first layer, if that one conflicted and an agent resolved it.
pub fn replay_stack(
    objects: &Objects<'_>,
    restack: &Restack,
    mut resolved: Option<Oid>,
) -> Result<Vec<LayerVersion>> {
    let mut base = restack.onto.clone();
    let mut on = restack.on;
    let mut moved = Vec::new();
    for next in &restack.moves {
        let version = if let Some(head) = resolved.take() {
            LayerVersion::with_new_content(next.layer, Span { base, head }, on)
        } else if let Some(head) = objects.replay(&next.span, &base)? {
            let content = next.content.clone();
            LayerVersion {
                layer: next.layer,
                span: Span { base, head },
                content,
                on,
            }
        } else {
            break;
        };
        base = version.span.head.clone();
        on = Some(next.layer);
        moved.push(version);
    }
    Ok(moved)
}
