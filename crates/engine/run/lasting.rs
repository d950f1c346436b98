//! Turns a wait or a failure that will not end by itself into an error that says so.

use qrspi_git::{Repo, now};
use qrspi_model::{Cause, Error, ErrorKind, Reason, Result};

use crate::view::TicketView;

/// A trouble that should pass in moments is taken to be lasting after this many minutes.
const MINUTES: u64 = 30;

/// Fails if the ticket waits for a read that the forge refuses, or that has long been incomplete.
pub(super) fn check_wait(repo: &Repo, view: &TicketView) -> Result<()> {
    let ticket = &view.snapshot.ticket;
    let subject = format!("{ticket}-read");
    let wait = view.decision.action.wait();
    for cause in wait.iter().flat_map(|wait| &wait.causes) {
        match cause {
            Cause::Unreadable { why, cure } => {
                let error = Error::failed(format!("{ticket} can't go on"));
                return Err(error.because(why).hint(cure));
            }
            Cause::Incomplete { why } if has_lasted(repo, &subject)? => {
                let message = format!("{ticket} has not been read whole for {MINUTES} minutes");
                return Err(Error::failed(message)
                    .because(why)
                    .hint("look at its PRs on the forge, and run `qrspi doctor`"));
            }
            _ => {}
        }
    }
    if wait.is_none_or(|wait| wait.reason != Reason::Incomplete) {
        repo.state().end_trouble(&subject)?;
    }
    Ok(())
}

/// Notes how `subject`, a ticket or the sweep, has fared. Says whether its `error` needs a person.
pub(super) fn needs_person(repo: &Repo, subject: &str, error: Option<&Error>) -> bool {
    match error {
        Some(error) if error.is_retryable() => has_lasted(repo, subject).unwrap_or(true),
        Some(error) => error.kind != ErrorKind::Cancelled,
        None => {
            // If the record stays, a later trouble is told too soon, which does no harm.
            let _ = repo.state().end_trouble(subject);
            false
        }
    }
}

fn has_lasted(repo: &Repo, subject: &str) -> Result<bool> {
    let since = repo.state().troubled_since(subject, now())?;
    Ok(since.until(now()) >= MINUTES * 60)
}
