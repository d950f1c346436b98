//! Runs the user's `notify` command when a ticket begins to need a person. A failure stops no work.

use std::ops::ControlFlow;
use std::process::Command;
use std::time::Duration;

use qrspi_io::process::{self, Supervision};
use qrspi_model::{Cause, Error, ErrorKind, LayerState, Reason, Result, TicketId};

use crate::task::Runner;
use crate::view::TicketView;

/// The name under which the clone remembers what the command was last sent.
const LISTENER: &str = "notify";

const TIMEOUT: Duration = Duration::from_secs(60);

/// What `notify` is told.
#[derive(Default)]
struct Notice {
    /// What makes it the same notice as another.
    key: String,
    title: String,
    reason: String,
    detail: String,
    urls: Vec<String>,
}

/// Runs `notify` if a run's `outcome` needs a person for something that it did not before.
pub(super) fn if_needed(runner: &Runner, ticket: &TicketId, outcome: Result<&TicketView, &Error>) {
    let Some(command) = &runner.project.config.notify else {
        return;
    };
    let notice = match outcome {
        Ok(view) => wait_notice(view),
        Err(error) => error_notice(runner, error),
    };
    if let Some(notice) = notice
        && let Err(error) = send(runner, command, ticket, notice)
    {
        runner
            .reporter
            .warn(ticket, format!("`notify` will be tried again: {error}"));
    }
}

fn wait_notice(view: &TicketView) -> Option<Notice> {
    let wait = view.decision.action.wait()?;
    let cause = wait.causes.iter().find(|cause| cause.needs_person())?;
    // A ticket that is done needs a person only if it has broken trunk.
    let reason = match wait.reason {
        Reason::Done => Reason::Checks,
        reason => reason,
    };
    Some(Notice {
        key: key_of(view, cause),
        title: view.title.clone(),
        reason: reason.name().into(),
        detail: wait.detail.clone(),
        urls: view
            .open_layers()
            .filter_map(|open| open.pr_ref.url.clone())
            .collect(),
    })
}

/// A notice is one kind of wait after one piece of work, so approving one layer of several makes no
/// new notice. The key is stored in the clone, so its form stays the same.
fn key_of(view: &TicketView, cause: &Cause) -> String {
    let landed = view
        .decision
        .layers
        .iter()
        .filter(|it| it.state == LayerState::Landed)
        .count();
    let work_done = match view.snapshot.ledger() {
        Some(ledger) if !matches!(cause, Cause::AgentUnavailable { .. }) => {
            format!("Some(({}, {}))", ledger.spend.runs, ledger.renewals)
        }
        _ => "None".into(),
    };
    let mut key = format!("{} {landed} {work_done}", cause.reason().name());
    // Reviewers who have approved every layer do not expect to be asked again.
    if matches!(cause, Cause::NeedsLandingApproval { .. }) {
        let asked = view.snapshot.ledger().map_or(0, |ledger| ledger.once.len());
        key += &format!(" landing {asked}");
    }
    key
}

fn error_notice(runner: &Runner, error: &Error) -> Option<Notice> {
    if error.is_retryable() || error.kind == ErrorKind::Cancelled {
        return None;
    }
    Some(Notice {
        key: error.message.clone(),
        reason: "error".into(),
        detail: runner.secrets.redact(&error.to_string()),
        ..Notice::default()
    })
}

fn send(runner: &Runner, command: &str, ticket: &TicketId, notice: Notice) -> Result<()> {
    let Notice {
        key,
        title,
        reason,
        detail,
        urls,
    } = notice;
    let state = runner.repo.state();
    if state.last_sent(LISTENER, ticket).as_ref() == Some(&key) {
        return Ok(());
    }
    let input = serde_json::json!({
        "ticket": ticket, "title": title, "reason": reason, "detail": detail, "urls": urls,
    });
    let mut env = runner.env.clone();
    env.set("QRSPI_TICKET", ticket.to_string());
    env.set("QRSPI_REASON", reason);
    env.set("QRSPI_DETAIL", detail.replace('\0', ""));

    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", command])
        .current_dir(runner.repo.checkout())
        .env_clear()
        .envs(env.iter());
    let transcript = &state.next_transcript(ticket, "notify")?;
    let supervision = Supervision {
        stdin: &format!("{input}\n"),
        temp_dir: runner.env.temp_dir(),
        transcript,
        stderr: None,
        timeout: TIMEOUT,
        grace: Duration::ZERO,
        cancel: &runner.cancel,
    };
    let end = process::run(shell, &supervision, &Command::spawn, &mut |_| {
        ControlFlow::Continue(())
    })?;
    match end.failure() {
        Some(failure) => Err(Error::failed(format!(
            "it {failure}; see {}",
            transcript.display()
        ))),
        None => state.set_last_sent(LISTENER, ticket, &key),
    }
}
