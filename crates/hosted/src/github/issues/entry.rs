//! Who applied an issue's entry label, and whether its text is still the one that they saw.

use parking_lot::Mutex;
use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use qrspi_model::{Result, TicketStatus};

use super::Issues;
use super::records::{Actor, Entry, Event, Issue};

/// How long an answer about somebody's access holds: through a sweep, and not much longer.
const CACHE_LIFETIME: Duration = Duration::from_secs(60);
/// With more people than this to ask about, it is cheaper to list the writers.
const MAX_SINGLE_LOOKUPS: usize = 2;

/// Whether each person, by login in lower case, could write when last asked.
#[derive(Default)]
pub(super) struct Writers(Mutex<HashMap<String, (bool, Instant)>>);

impl Writers {
    fn get(&self, login: &str) -> Option<bool> {
        let (can_write, asked_at) = *self.0.lock().get(&login.to_lowercase())?;
        (asked_at.elapsed() < CACHE_LIFETIME).then_some(can_write)
    }

    fn set(&self, login: &str, can_write: bool) {
        self.0
            .lock()
            .insert(login.to_lowercase(), (can_write, Instant::now()));
    }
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
                    .github
                    .permission(login)
                    .inspect(|can_write| self.writers.set(login, *can_write)),
            },
            _ => Ok(false),
        }
    }

    /// Lists the writers in one request, if many people labelled `issues`.
    pub(super) fn prefetch_writers<'a>(
        &self,
        issues: impl Iterator<Item = &'a Issue>,
    ) -> Result<()> {
        let events = issues
            .flat_map(|issue| &issue.history.timeline_items.nodes)
            .filter(|event| self.applies_entry_label(event));
        let people = events
            .filter_map(|event| event.actor.as_ref())
            .filter(|actor| actor.kind == "User");
        let logins: BTreeSet<_> = people.map(|actor| &actor.login).collect();
        let unknown = logins
            .into_iter()
            .filter(|login| self.writers.get(login).is_none());
        if unknown.count() > MAX_SINGLE_LOOKUPS {
            // The list may be partial, so whoever is not on it is still asked about.
            for login in self.github.writers()?.unwrap_or_default() {
                self.writers.set(&login, true);
            }
        }
        Ok(())
    }

    fn applies_entry_label(&self, event: &Event) -> bool {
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
                .filter(|(_, event)| self.applies_entry_label(event))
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
        // Only a writer's label vouches for the text, and it still does after it has been taken
        // off.
        for (index, event) in labellings() {
            if self.trusts(event.actor.as_ref())? {
                return Ok(Entry {
                    status,
                    tampered_by: self.last_untrusted_editor(issue, index, event)?,
                });
            }
        }
        // Whoever labelled it may have lost their access after it had begun.
        let tampered_by = match labellings().next_back() {
            Some((index, first)) => self.last_untrusted_editor(issue, index, first)?,
            None => None,
        };
        Ok(Entry {
            status,
            tampered_by,
        })
    }

    /// The last person with no write access to change the text after `entry`, which is at `index`
    /// in the timeline.
    fn last_untrusted_editor(
        &self,
        issue: &Issue,
        index: usize,
        entry: &Event,
    ) -> Result<Option<String>> {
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
