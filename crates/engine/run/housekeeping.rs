//! Keeps a clone small and quick over months, with nobody looking after it.

use std::fs;
use std::time::{Duration, SystemTime};

use qrspi_git::{Repo, now};
use qrspi_model::{Context, Result, TicketId};
use qrspi_persist::{RescuedWork, Spare};

use crate::engine::Engine;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// How long a landed ticket's prompts and transcripts stay, and a worktree that nothing has reused.
const KEPT_DAYS: u32 = 30;

/// How long what was rescued from a landed ticket's worktrees stays.
const RESCUED_KEPT_DAYS: u32 = 90;

impl Engine {
    /// [`Engine::keep_house`], unless that was done in the last day.
    pub(super) fn keep_house_if_due(&self) {
        let last = self.repo().state().last_housekeeping();
        if last.is_none_or(|last| last.until(now()) >= DAY.as_secs()) {
            self.keep_house();
        }
    }

    /// Prunes what is old, and runs git's maintenance. A failure is only a warning.
    pub(super) fn keep_house(&self) {
        if let Err(error) = keep_house(self.repo()) {
            let warning = format!("the clone was not tidied, which is tried again later: {error}");
            self.reporter.warn_all(warning);
        }
    }
}

fn keep_house(repo: &Repo) -> Result<()> {
    let Some(_lock) = repo.state().try_lock("housekeeping")? else {
        return Ok(());
    };
    repo.state().set_last_housekeeping(now())?;
    let pruned = prune(repo);
    repo.maintain().and(pruned)
}

/// Nothing goes of a ticket that has not landed, since that may be the only copy of its work.
fn prune(repo: &Repo) -> Result<()> {
    for spare in Spare::all(repo) {
        if spare.since().is_none_or(|it| is_older(it, KEPT_DAYS)) {
            spare.remove()?;
        }
    }
    let landed = repo.seen_done()?;
    let has_long_landed = |ticket: &TicketId, days: u32| {
        let landed_at = landed
            .contains(ticket)
            .then(|| repo.landed_at(ticket).ok()?);
        let age = landed_at.flatten().map_or(0, |at| at.until(now()));
        age >= (DAY * days).as_secs()
    };
    for ticket in repo.state().transcribed_tickets() {
        if has_long_landed(&ticket, KEPT_DAYS) {
            let folder = repo.state().transcripts(&ticket);
            fs::remove_dir_all(&folder)
                .context(format_args!("can't remove {}", folder.display()))?;
            repo.state().forget_ticket(&ticket)?;
        }
    }
    for work in RescuedWork::all(repo)? {
        let is_old = work.at.until(now()) >= (DAY * RESCUED_KEPT_DAYS).as_secs();
        if is_old && has_long_landed(&work.ticket, RESCUED_KEPT_DAYS) {
            work.remove()?;
        }
    }
    Ok(())
}

fn is_older(time: SystemTime, days: u32) -> bool {
    time.elapsed().is_ok_and(|age| age >= DAY * days)
}
