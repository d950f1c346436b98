//! Who let an issue in, and whether its words are still the ones that they saw.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use qrspi_model::{Result, TicketStatus};

use super::Issues;
use super::records::{Actor, Event, Issue};
use crate::transport::lock;

/// How long an answer about somebody's access holds: through a sweep, and not much longer.
const FRESH: Duration = Duration::from_secs(60);
/// With more people than this to ask about, it is cheaper to list the writers.
const FEW: usize = 2;

/// Whether each person, by login in lower case, could write when last asked.
#[derive(Default)]
pub(super) struct Writers(Mutex<HashMap<String, (bool, Instant)>>);

impl Writers {
    fn get(&self, login: &str) -> Option<bool> {
        lock(&self.0)
            .get(&login.to_lowercase())
            .filter(|(_, asked)| asked.elapsed() < FRESH)
            .map(|(can, _)| *can)
    }

    fn set(&self, login: &str, can_write: bool) {
        lock(&self.0).insert(login.to_lowercase(), (can_write, Instant::now()));
    }
}

/// What an issue's history comes to.
pub(super) struct Entry {
    /// Its status while it is open.
    pub status: TicketStatus,
    pub tampered_by: Option<String>,
}

/// GitHub shows a deleted account as `ghost`.
fn name(actor: Option<&Actor>) -> String {
    actor.map_or("ghost", |actor| &actor.login).into()
}

impl Issues {
    /// Whether `actor` has write access. A bot has none unless it is the account in use.
    pub(super) fn trusts(&self, actor: Option<&Actor>) -> Result<bool> {
        match actor {
            Some(Actor { kind, login }) if kind == "Bot" => {
                Ok(self.viewer()?.login == format!("{login}[bot]"))
            }
            Some(Actor { kind, login }) if kind == "User" => match self.writers.get(login) {
                Some(known) => Ok(known),
                None => self
                    .hub
                    .permission(login)
                    .inspect(|can_write| self.writers.set(login, *can_write)),
            },
            _ => Ok(false),
        }
    }

    /// Learns at one go about the people who labelled `issues`, if they are many.
    pub(super) fn meet<'a>(&self, issues: impl Iterator<Item = &'a Issue>) -> Result<()> {
        let events = issues
            .flat_map(|issue| &issue.history.timeline_items.nodes)
            .filter(|event| self.is_entry(event));
        let people = events
            .filter_map(|event| event.actor.as_ref())
            .filter(|actor| actor.kind == "User");
        let logins: BTreeSet<_> = people.map(|actor| &actor.login).collect();
        if logins
            .into_iter()
            .filter(|login| self.writers.get(login).is_none())
            .count()
            > FEW
        {
            // The list may be partial, so whoever is not on it is still asked about.
            self.hub
                .writers()?
                .iter()
                .for_each(|login| self.writers.set(login, true));
        }
        Ok(())
    }

    fn is_entry(&self, event: &Event) -> bool {
        event
            .label
            .as_ref()
            .is_some_and(|label| label.is(&self.label))
    }

    /// Judges an issue whose history has been read to its end.
    pub(super) fn entry(&self, issue: &Issue) -> Result<Entry> {
        let events = &issue.history.timeline_items.nodes;
        let labellings = || {
            events
                .iter()
                .enumerate()
                .rev()
                .filter(|(_, event)| self.is_entry(event))
        };
        let status = match labellings().next() {
            _ if !issue.has_label(&self.label) => TicketStatus::Other("open".into()),
            Some((_, last)) if self.trusts(last.actor.as_ref())? => TicketStatus::Selected,
            Some((_, last)) => TicketStatus::Other(format!(
                "labelled by {}, who has no write access",
                name(last.actor.as_ref())
            )),
            None => TicketStatus::Other("labelled, but GitHub does not show by whom".into()),
        };
        // Only a writer's label vouches for the words, and it still does after it has been taken off.
        for (index, event) in labellings() {
            if self.trusts(event.actor.as_ref())? {
                return Ok(Entry {
                    status,
                    tampered_by: self.stranger_since(issue, index, event)?,
                });
            }
        }
        Ok(Entry {
            status,
            tampered_by: None,
        })
    }

    /// The last person with no write access to change the words after `entry`, which is at `index` in the timeline.
    fn stranger_since(&self, issue: &Issue, index: usize, entry: &Event) -> Result<Option<String>> {
        let renames = issue
            .history
            .timeline_items
            .nodes
            .iter()
            .skip(index)
            .filter(|event| event.label.is_none());
        let edits = issue
            .history
            .user_content_edits
            .nodes
            .iter()
            .map(|edit| (edit.edited_at, edit.editor.as_ref()));
        let latest = issue.last_edited_at.map(|at| (at, issue.editor.as_ref()));
        // Times are in seconds, so an edit in the label's own second may have come after it.
        let mut changes: Vec<_> = edits
            .chain(latest)
            .filter(|(at, _)| *at >= entry.created_at)
            .collect();
        changes.extend(renames.map(|event| (event.created_at, event.actor.as_ref())));
        changes.sort_by_key(|(at, _)| *at);
        for (_, actor) in changes.into_iter().rev() {
            if !self.trusts(actor)? {
                return Ok(Some(name(actor)));
            }
        }
        Ok(None)
    }
}
