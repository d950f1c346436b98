//! What every tracker must do.

use std::path::Path;
use std::sync::Arc;

use qrspi_local::LocalTracker;
use qrspi_model::{Env, NewTicket, Progress, TicketId, TicketStatus, Tracker};
use qrspi_sim::github::IssueState;

use crate::{blockers, command, gitea, id, issues, jira, linear, links, names, new_ticket, read};

/// A tracker, and a person who can reach behind it.
trait Subject {
    fn tracker(&self) -> &dyn Tracker;

    /// Marks a ticket done, or else cancelled.
    fn end(&self, id: &TicketId, is_done: bool);

    fn keeps_progress(&self) -> bool {
        true
    }

    fn make(&self, key: &str) -> TicketId {
        self.tracker().create(&new_ticket(key)).unwrap()
    }

    fn selected(&self, key: &str) -> TicketId {
        let id = self.make(key);
        self.tracker().select(&id, "ada").unwrap();
        id
    }
}

struct Local {
    tracker: LocalTracker,
    folder: tempfile::TempDir,
}

impl Local {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut env: Env = std::env::vars()
            .filter(|(name, _)| name == "PATH")
            .collect();
        env.set("HOME", folder.path());
        env.set("GIT_CONFIG_NOSYSTEM", "1");
        let mut git = std::process::Command::new("git");
        git.env_clear().envs(env.iter());
        git.args(["init", "-q"]).arg(folder.path());
        assert!(git.status().unwrap().success());
        let repo = qrspi_git::Repo::open(folder.path(), &env).unwrap();
        Self {
            tracker: LocalTracker::new(
                Arc::new(repo),
                Arc::new(qrspi_git::Trunk::new(None)),
                ".qrspi/tickets".into(),
                Default::default(),
            ),
            folder,
        }
    }
}

fn rewrite(path: &Path, change: impl FnOnce(String) -> String) {
    std::fs::write(path, change(std::fs::read_to_string(path).unwrap())).unwrap();
}

impl Subject for Local {
    fn tracker(&self) -> &dyn Tracker {
        &self.tracker
    }

    fn end(&self, id: &TicketId, is_done: bool) {
        let status = if is_done {
            "status: done"
        } else {
            "status: cancelled"
        };
        rewrite(
            &self.folder.path().join(format!(".qrspi/tickets/{id}.md")),
            |text| text.replace("status: selected", status),
        );
    }

    fn keeps_progress(&self) -> bool {
        false
    }
}

impl Subject for command::World {
    fn tracker(&self) -> &dyn Tracker {
        &self.client
    }

    fn end(&self, id: &TicketId, is_done: bool) {
        rewrite(&self.folder.path().join("tickets.json"), |text| {
            let mut tickets: serde_json::Value = text.parse().unwrap();
            tickets[id.to_string()]["status"] = if is_done { "done" } else { "cancelled" }.into();
            tickets.to_string()
        });
    }
}

impl Subject for linear::World {
    fn tracker(&self) -> &dyn Tracker {
        &self.client
    }

    fn end(&self, id: &TicketId, is_done: bool) {
        self.set_state(&id.to_string(), if is_done { "Done" } else { "Canceled" });
    }
}

impl Subject for issues::World {
    fn tracker(&self) -> &dyn Tracker {
        &self.client
    }

    fn end(&self, id: &TicketId, is_done: bool) {
        let state = if is_done {
            IssueState::Completed
        } else {
            IssueState::NotPlanned
        };
        self.alice().set_issue_state(id.number().into(), state);
    }
}

impl Subject for jira::World {
    fn tracker(&self) -> &dyn Tracker {
        &*self.client
    }

    fn end(&self, id: &TicketId, is_done: bool) {
        let issue = &mut self.jira.site().issues[id.number() as usize - 1];
        issue.status = "Done".into();
        issue.resolution = Some(if is_done { "Done" } else { "Won't Do" }.into());
    }
}

impl Subject for gitea::World {
    fn tracker(&self) -> &dyn Tracker {
        &*self.client
    }

    /// Gitea has no reason for a closing, so only qrspi's own counts as done.
    fn end(&self, id: &TicketId, is_done: bool) {
        if is_done {
            return self.client.report(id, Progress::Done, &[]).unwrap();
        }
        let closed = serde_json::json!({"state": "closed"});
        self.api(
            "reviewer",
            "PATCH",
            &format!("issues/{}", id.number()),
            &closed,
        );
    }
}

fn a_new_ticket_keeps_its_words_and_is_not_selected(subject: &dyn Subject) {
    assert_eq!(names(subject.tracker().list()), [""; 0]);
    let id = subject.make("hooks");
    let ticket = read(subject.tracker(), &id);
    let wanted = new_ticket("hooks").text;
    assert_eq!(
        (ticket.text.title, ticket.text.body.trim()),
        (wanted.title, &*wanted.body)
    );
    assert!(matches!(ticket.status, TicketStatus::Other(_)));
    assert_eq!(
        (ticket.assignee, ticket.progress, ticket.tampered_by),
        (None, None, None)
    );
    assert_eq!(names(subject.tracker().list()), [id.to_string()]);
    assert_ne!(subject.tracker().check().unwrap(), "");
}

fn a_key_makes_one_ticket_even_after_that_has_ended(subject: &dyn Subject) {
    let parent = subject.selected("a-10");
    let child = NewTicket {
        parent: Some(parent.clone()),
        ..new_ticket("a-1")
    };
    let made = subject.tracker().create(&child).unwrap();
    assert_ne!(made, parent);
    assert_eq!(subject.tracker().create(&child).unwrap(), made);
    assert_eq!(names(subject.tracker().list()).len(), 2);
    subject.end(&parent, true);
    assert_eq!(subject.make("a-10"), parent);
}

fn a_missing_ticket_is_left_out_and_cannot_be_selected(subject: &dyn Subject) {
    let made = subject.make("hooks");
    let [missing, huge] =
        ["99", "4294967295"].map(|number| id(&format!("{}-{number}", made.prefix())));
    let ids = [
        missing.clone(),
        made.clone(),
        id("ELSE-1"),
        huge,
        made.clone(),
    ];
    assert_eq!(names(subject.tracker().read(&ids)), [made.to_string()]);
    assert_eq!(names(subject.tracker().read(&[])), [""; 0]);
    assert!(
        subject
            .tracker()
            .select(&missing, "ada")
            .unwrap_err()
            .to_string()
            .contains("there is no ticket")
    );
}

fn selecting_assigns_once(subject: &dyn Subject) {
    let id = subject.selected("hooks");
    let ticket = read(subject.tracker(), &id);
    assert_eq!(
        (&ticket.status, ticket.assignee.is_some()),
        (&TicketStatus::Selected, true)
    );
    subject.tracker().select(&id, "grace").unwrap();
    assert_eq!(read(subject.tracker(), &id), ticket);
    assert_eq!(names(subject.tracker().active()), [id.to_string()]);
}

fn a_blocker_holds_the_blocked_ticket_and_not_itself(subject: &dyn Subject) {
    let tracker = subject.tracker();
    let first = subject.selected("first");
    let second = subject.selected("second");
    tracker.block(&second, &first).unwrap();
    tracker.block(&second, &first).unwrap();
    assert_eq!(blockers(&read(tracker, &first)), [""; 0]);
    let held = read(tracker, &second).blockers;
    assert_eq!(Vec::from_iter(held.iter().map(|one| &one.id)), [&first]);
    assert!(matches!(
        held[0].status,
        Some(TicketStatus::Selected | TicketStatus::Other(_))
    ));
    subject.end(&first, true);
    assert_eq!(blockers(&read(tracker, &second)), [format!("{first} done")]);
}

fn progress_goes_forward_and_back_and_only_the_end_is_done(subject: &dyn Subject) {
    let tracker = subject.tracker();
    let id = subject.selected("hooks");
    use Progress::*;
    for progress in [
        DesignReview,
        DesignReview,
        PlanReview,
        CodeReview,
        DesignReview,
        Done,
        Done,
    ] {
        tracker.report(&id, progress, &links(2)).unwrap();
        let ticket = read(tracker, &id);
        if subject.keeps_progress() {
            assert_eq!(
                (ticket.progress, ticket.status == TicketStatus::Done),
                (Some(progress), progress == Done)
            );
            assert_eq!(names(tracker.active()).len(), usize::from(progress != Done));
        }
    }
}

fn a_report_does_not_revive_a_cancelled_ticket(subject: &dyn Subject) {
    let id = subject.selected("hooks");
    subject.end(&id, false);
    for progress in [Progress::PlanReview, Progress::Done] {
        subject.tracker().report(&id, progress, &links(1)).unwrap();
        assert_eq!(read(subject.tracker(), &id).status, TicketStatus::Cancelled);
    }
}

fn a_reference_is_one_line_that_closes_nothing(subject: &dyn Subject) {
    let line = subject
        .tracker()
        .reference(&subject.make("hooks"))
        .to_lowercase();
    assert!(
        !["\n", "clos", "fix", "resolv", "complet", "implement"]
            .iter()
            .any(|word| line.contains(word))
    );
}

macro_rules! contract {
    ($($clause:ident)+) => {$(
        mod $clause {
            use super::*;

            #[test]
            fn on_local() {
                $clause(&Local::new());
            }

            #[test]
            fn on_command() {
                $clause(&command::World::example());
            }

            #[test]
            fn on_linear() {
                $clause(&linear::World::new());
            }

            #[test]
            fn on_github() {
                $clause(&issues::World::new());
            }

            #[test]
            fn on_jira_cloud() {
                $clause(&jira::World::new(true));
            }

            #[test]
            fn on_jira_data_center() {
                $clause(&jira::World::new(false));
            }

            #[test]
            #[ignore = "needs a server"]
            fn on_gitea() {
                $clause(&gitea::World::new());
            }
        }
    )+};
}

contract! {
    a_new_ticket_keeps_its_words_and_is_not_selected
    a_key_makes_one_ticket_even_after_that_has_ended
    a_missing_ticket_is_left_out_and_cannot_be_selected
    selecting_assigns_once
    a_blocker_holds_the_blocked_ticket_and_not_itself
    progress_goes_forward_and_back_and_only_the_end_is_done
    a_report_does_not_revive_a_cancelled_ticket
    a_reference_is_one_line_that_closes_nothing
}
