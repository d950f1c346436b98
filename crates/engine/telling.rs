//! Tells the tracker, and the user's `notify` command, where a ticket stands. Neither can stop any work.

use std::ops::ControlFlow;
use std::process::Command;
use std::time::Duration;

use qrspi_io::process::{self, Supervision};
use qrspi_model::{Cause, Error, ErrorKind, Link, Progress, Result, TicketId, TicketStatus};

use crate::{Engine, View};

const NOTIFY_TIMEOUT: Duration = Duration::from_secs(60);

/// What `notify` is told.
#[derive(Default)]
struct Notice {
    /// What makes it the same notice as another.
    need: String,
    title: String,
    reason: String,
    detail: String,
    urls: Vec<String>,
}

fn wait_notice(view: &View) -> Option<Notice> {
    let wait = view.decision.action.wait()?;
    let first = wait.causes.iter().find(|cause| cause.needs_person())?;
    // One need is a kind of wait after one piece of work: approving one layer of several is no new need.
    let ledger = view.snapshot.record.as_ref().map(|record| &record.ledger);
    let work_done = ledger
        .filter(|_| !matches!(first, Cause::AgentUnavailable { .. }))
        .map(|ledger| (ledger.spend.runs, ledger.renewals));
    let landed = view
        .decision
        .layers
        .iter()
        .filter(|layer| layer.state == qrspi_model::LayerState::Landed)
        .count();
    Some(Notice {
        need: format!("{} {landed} {work_done:?}", first.reason()),
        title: view.title.clone(),
        reason: wait.reason.to_string(),
        detail: wait.detail.clone(),
        urls: view
            .open_layers()
            .filter_map(|(_, pr, _)| pr.url.clone())
            .collect(),
    })
}

impl Engine {
    /// What fails here is made good on a later run.
    pub(crate) fn tell_tracker(&self, view: &View) {
        let ticket = &view.snapshot.ticket;
        let found = view.snapshot.tracker.ticket();
        let Some(progress) = view
            .decision
            .progress
            .filter(|_| found.is_none_or(|found| found.status != TicketStatus::Cancelled))
        else {
            return;
        };
        let link = |layer: &qrspi_model::LayerStatus| {
            Some(Link {
                title: format!("{ticket} {}", layer.name),
                url: layer.pr.as_ref()?.url.clone()?,
            })
        };
        let links: Vec<_> = view.decision.layers.iter().filter_map(link).collect();
        // Another integration may have moved it, to done above all. But once it has landed, its status is the team's.
        let was_moved = progress != Progress::Done
            && found
                .and_then(|found| found.progress)
                .is_some_and(|shown| shown != progress);
        self.report(ticket, progress, &links, was_moved);
    }

    pub(crate) fn tell_landed(&self, ticket: &TicketId) {
        self.report(ticket, Progress::Done, &[], false);
    }

    fn report(&self, ticket: &TicketId, progress: Progress, links: &[Link], even_if_told: bool) {
        let newest = links
            .last()
            .filter(|_| progress != Progress::Done)
            .map_or("", |link| &link.url);
        let state = self.repo.state();
        let news = format!("{progress:?} {newest}");
        if even_if_told || state.last_sent("tracker", ticket).as_ref() != Some(&news) {
            let told = self
                .tracker
                .report(ticket, progress, links)
                .and_then(|()| state.set_last_sent("tracker", ticket, &news));
            told.unwrap_or_else(|error| {
                self.warn(
                    Some(ticket),
                    format!("the tracker was not updated, and will be tried again: {error}"),
                )
            });
        }
    }

    /// Runs `notify` if the ticket needs a person for something that it did not before.
    pub(crate) fn notify(&self, ticket: &TicketId, outcome: Result<&View, &Error>) {
        let notice = match outcome {
            Ok(view) => wait_notice(view),
            Err(error) if error.is_retryable() || error.kind == ErrorKind::Cancelled => None,
            Err(error) => Some(Notice {
                need: error.message.clone(),
                reason: "error".into(),
                detail: self.secrets().redact(&error.to_string()),
                ..Notice::default()
            }),
        };
        if let Some(Err(error)) = self
            .config
            .notify
            .as_ref()
            .zip(notice)
            .map(|(command, notice)| self.send(command, ticket, notice))
        {
            self.warn(
                Some(ticket),
                format!("`notify` will be tried again: {error}"),
            );
        }
    }

    fn send(
        &self,
        command: &str,
        ticket: &TicketId,
        Notice {
            need,
            title,
            reason,
            detail,
            urls,
        }: Notice,
    ) -> Result<()> {
        let state = self.repo.state();
        if state.last_sent("notify", ticket).as_ref() == Some(&need) {
            return Ok(());
        }
        let input = serde_json::json!({"ticket": ticket, "title": title, "reason": reason, "detail": detail, "urls": urls});
        let mut env = self.env.clone();
        env.set("QRSPI_TICKET", ticket.to_string());
        env.set("QRSPI_REASON", reason);
        env.set("QRSPI_DETAIL", detail.replace('\0', ""));
        let transcript = &state.next_transcript(ticket, "notify")?;
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", command])
            .current_dir(self.checkout())
            .env_clear()
            .envs(env.iter());
        let supervision = Supervision {
            stdin: &format!("{input}\n"),
            temp_dir: self.env.temp_dir(),
            transcript,
            stderr: None,
            timeout: NOTIFY_TIMEOUT,
            grace: Duration::ZERO,
            cancel: &self.cancel,
        };
        match process::run(shell, &supervision, &Command::spawn, &mut |_| {
            ControlFlow::Continue(())
        })?
        .failure()
        {
            Some(failure) => Err(Error::failed(format!(
                "it {failure}; see {}",
                transcript.display()
            ))),
            None => state.set_last_sent("notify", ticket, &need),
        }
    }
}
