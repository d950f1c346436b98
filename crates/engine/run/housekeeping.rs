//! Keeps a clone small and quick over months, with nobody looking after it.

use std::fs;
use std::time::{Duration, SystemTime};

use qrspi_git::{Refs, Repo, now};
use qrspi_model::{Context, Result, TicketId};
use qrspi_persist::{RescuedWork, Spare, Worktree};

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
        if let Err(error) = self.try_to_keep_house() {
            let warning = format!("the clone was not tidied, which is tried again later: {error}");
            self.reporter.warn_all(warning);
        }
    }

    fn try_to_keep_house(&self) -> Result<()> {
        let repo = self.repo();
        let Some(_lock) = repo.state().try_lock("housekeeping")? else {
            return Ok(());
        };
        repo.state().set_last_housekeeping(now())?;
        let pruned = self.prune();
        repo.maintain().and(pruned)
    }

    /// Nothing goes of a ticket that has not landed, since that may be the only copy of its work.
    fn prune(&self) -> Result<()> {
        let repo = self.repo();
        for spare in Spare::all(repo) {
            if let Some(ticket) = spare.ticket()
                && spare.since().is_none_or(|it| is_older(it, KEPT_DAYS))
            {
                self.runner.worktree(&ticket)?.remove_spare(&spare)?;
            }
        }
        let transcribed = repo.state().transcribed_tickets();
        ask_whether_landed(repo, &transcribed)?;
        for ticket in &transcribed {
            if has_landed_for(repo, ticket, KEPT_DAYS)? {
                self.prune_ticket(ticket)?;
            }
        }
        for work in RescuedWork::all(repo)? {
            let is_old = work.at.until(now()) >= (DAY * RESCUED_KEPT_DAYS).as_secs();
            if is_old && has_landed_for(repo, &work.ticket, RESCUED_KEPT_DAYS)? {
                work.remove()?;
            }
        }
        Ok(())
    }

    fn prune_ticket(&self, ticket: &TicketId) -> Result<()> {
        let Some(_lock) = self.try_lock(ticket)? else {
            return Ok(());
        };
        // These are still here if another clone has landed it.
        self.runner.remove_worktrees(ticket, Worktree::remove);
        let state = self.repo().state();
        state.forget_ticket(ticket)?;
        let folder = state.transcripts(ticket);
        fs::remove_dir_all(&folder).context(format_args!("can't remove {}", folder.display()))
    }
}

/// Another clone may have landed a ticket that this one has long left alone.
fn ask_whether_landed(repo: &Repo, tickets: &[TicketId]) -> Result<()> {
    let seen_done = repo.seen_done()?;
    let is_left_alone = |ticket: &&TicketId| {
        let last_run = repo.state().transcripts(ticket).metadata();
        last_run
            .and_then(|it| it.modified())
            .is_ok_and(|at| is_older(at, KEPT_DAYS))
    };
    let unknown = tickets.iter().filter(|it| !seen_done.contains(it));
    repo.add_done(&mut Refs::default(), unknown.filter(is_left_alone))
}

fn has_landed_for(repo: &Repo, ticket: &TicketId, days: u32) -> Result<bool> {
    let landed_at = repo.landed_at(ticket)?;
    Ok(landed_at.is_some_and(|at| at.until(now()) >= (DAY * days).as_secs()))
}

fn is_older(time: SystemTime, days: u32) -> bool {
    time.elapsed().is_ok_and(|age| age >= DAY * days)
}
