//! Who applied an issue's entry label, and whether its text is still the one that they saw.
//!
//! Gitea's API does not show who edited a body, or when. Only writers and the author can, so a
//! writer's issue is safe. A stranger's is taken if nothing has happened to it since a writer
//! labelled or assigned it, and after that while it has the same digest or is labelled anew.

use qrspi_model::{Progress, Result, TicketStatus};
use ring::digest::{SHA256, digest};

use super::Issues;
use super::records::Issue;
use crate::gitea::access::Roster;
use crate::gitea::records::{Event, User};
use crate::issue_text;

/// What an issue's history says of it.
#[derive(Default)]
pub(super) struct History {
    /// Why its label is no entry, if it has one that is not.
    pub bad_label: Option<String>,
    /// Who may have changed its text after a writer labelled it.
    pub tampered_by: Option<String>,
    /// qrspi's comment on it.
    pub report: Option<Event>,
}

impl History {
    pub fn progress(&self) -> Option<Progress> {
        issue_text::progress_in(&self.report.as_ref()?.body)
    }
}

impl Issues {
    pub(super) fn is_writer(&self, roster: &Roster, user: Option<&User>) -> Result<bool> {
        user.map_or(Ok(false), |user| self.gitea.is_writer(roster, &user.login))
    }

    /// Gitea has no reason for a closing, so only qrspi's own counts as done.
    pub(super) fn status(&self, issue: &Issue, history: &History) -> TicketStatus {
        match (issue.is_open(), &history.bad_label) {
            (false, _) if history.progress() == Some(Progress::Done) => TicketStatus::Done,
            (false, _) => TicketStatus::Cancelled,
            (true, _) if issue.label(&self.label).is_none() => TicketStatus::Other("open".into()),
            (true, Some(why)) => TicketStatus::Other(why.clone()),
            (true, None) => TicketStatus::Selected,
        }
    }

    pub(super) fn history(&self, issue: &Issue, roster: &Roster) -> Result<History> {
        let mut history = History::default();
        let is_known = self.vouched.lock().contains_key(&issue.number);
        if issue.label(&self.label).is_none() && issue.comments == 0 && !is_known {
            return Ok(history);
        }
        let events = self
            .gitea
            .timeline(issue.number.into(), &[], issue.comments)?;
        let mut by_writers = Vec::new();
        for event in &events {
            let is_report = event.kind == "comment" && issue_text::is_progress_comment(&event.body);
            let matters = is_report || self.is_entry(event) || event.kind == "assignees";
            if matters && self.is_writer(roster, event.user.as_ref())? {
                by_writers.push(event);
            }
        }
        let (reports, acts): (Vec<_>, Vec<_>) =
            by_writers.iter().partition(|it| it.kind == "comment");
        history.report = reports.first().map(|report: &&Event| (*report).clone());
        history.bad_label = match events.iter().rfind(|event| self.is_entry(event)) {
            Some(last) if acts.iter().any(|act: &&Event| act.id == last.id) => None,
            Some(last) => Some(format!(
                "labelled by {}, who has no write access",
                name(last.user.as_ref())
            )),
            None => Some("labelled, but Gitea does not show by whom".into()),
        };

        let digest = digest_of(issue);
        let report = history.report.as_ref().map(|it| it.body.as_str());
        let known = self.vouched.lock().get(&issue.number).cloned();
        // Its label may have been deleted since, or whoever put that on may have left.
        let has_begun = report.is_some() || known.is_some();
        let has_entered = has_begun || acts.iter().any(|act| self.is_entry(act));
        let is_writers =
            issue.original_author.is_empty() && self.is_writer(roster, issue.user.as_ref())?;
        if has_entered && !is_writers {
            let mut vouching = acts.iter().filter(|act| self.is_entry(act) || !has_begun);
            let is_untouched = vouching.any(|act| act.created_at >= issue.updated_at);
            let is_same =
                report.is_some_and(|it| it.contains(&digest)) || known.as_ref() == Some(&digest);
            if is_untouched || is_same {
                self.vouched.lock().insert(issue.number, digest);
            } else {
                history.tampered_by = Some(name(issue.user.as_ref()));
            }
        }
        Ok(history)
    }

    /// A label's event has the body `1` if it was put on.
    fn is_entry(&self, event: &Event) -> bool {
        event.body == "1" && event.label.as_ref().is_some_and(|it| it.is(&self.label))
    }
}

/// A hidden line that stands for the issue's words.
fn digest_of(issue: &Issue) -> String {
    let words = format!("{}\n{}", issue.title, issue.body);
    let digits = hex::encode(digest(&SHA256, words.as_bytes()));
    format!("<!-- qrspi:text {digits} -->")
}

fn name(user: Option<&User>) -> String {
    user.map_or("Ghost", |user| &user.login).into()
}
