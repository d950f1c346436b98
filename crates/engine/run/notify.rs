//! Runs the user's `notify` command when a ticket begins to need a person. A failure stops no work.

use std::ops::ControlFlow;
use std::process::Command;
use std::time::Duration;

use qrspi_io::process::{self, Supervision};
use qrspi_model::{Cause, Error, LayerState, Reason, Result, TicketId};

use super::lasting;
use crate::task::Runner;
use crate::view::TicketView;

/// The name under which the clone remembers what the command was last sent.
const LISTENER: &str = "notify";

/// Stands in the place of a ticket, for what concerns them all.
const SWEEP: &str = "sweep";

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
    let subject = ticket.to_string();
    let is_fault = lasting::needs_person(&runner.repo, &subject, outcome.err());
    let notice = match outcome {
        _ if runner.project.config.notify.is_none() => None,
        Ok(view) => wait_notice(view),
        Err(error) => is_fault.then(|| error_notice(runner, error)),
    };
    if let Some(notice) = notice
        && let Err(error) = send(runner, Some(ticket), notice)
    {
        runner
            .reporter
            .warn(ticket, format!("`notify` will be tried again: {error}"));
    }
}

/// Runs `notify` if a sweep has failed with an `error` that needs a person, and did not before.
pub(super) fn of_sweep(runner: &Runner, error: Option<&Error>) {
    let is_fault = lasting::needs_person(&runner.repo, SWEEP, error);
    let outcome = match error {
        _ if runner.project.config.notify.is_none() => Ok(()),
        Some(error) if is_fault => send(runner, None, error_notice(runner, error)),
        Some(_) => Ok(()),
        None => runner.repo.state().set_last_sent(LISTENER, SWEEP, ""),
    };
    if let Err(error) = outcome {
        let warning = format!("`notify` will be tried again: {error}");
        runner.reporter.warn_all(warning);
    }
}

fn wait_notice(view: &TicketView) -> Option<Notice> {
    let wait = view.decision.action.wait()?;
    let cause = view.waits_for_person()?;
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

fn error_notice(runner: &Runner, error: &Error) -> Notice {
    let detail = match &error.hint {
        Some(hint) => format!("{error}; {hint}"),
        None => error.to_string(),
    };
    Notice {
        key: error.message.clone(),
        reason: "error".into(),
        detail: runner.secrets.redact(&detail),
        ..Notice::default()
    }
}

/// With no `ticket`, the notice concerns them all.
fn send(runner: &Runner, ticket: Option<&TicketId>, notice: Notice) -> Result<()> {
    let command = runner.project.config.notify.as_deref().unwrap_or_default();
    let id = ticket.map(TicketId::to_string);
    let subject = id.as_deref().unwrap_or(SWEEP);
    let Notice {
        key,
        title,
        reason,
        detail,
        urls,
    } = notice;
    let state = runner.repo.state();
    if state.last_sent(LISTENER, subject).as_ref() == Some(&key) {
        return Ok(());
    }
    let input = serde_json::json!({
        "ticket": ticket, "title": title, "reason": reason, "detail": detail, "urls": urls,
    });
    let mut env = runner.env.clone();
    env.set("QRSPI_TICKET", id.as_deref().unwrap_or_default());
    env.set("QRSPI_REASON", reason);
    env.set("QRSPI_DETAIL", detail.replace('\0', ""));

    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", command])
        .current_dir(runner.repo.checkout())
        .env_clear()
        .envs(env.iter());
    let transcript = &state.next_transcript(subject, "notify")?;
    let supervision = Supervision {
        stdin: &format!("{input}\n"),
        dialogue: None,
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
        None => state.set_last_sent(LISTENER, subject, &key),
    }
}
