//! Native stacks: whether the server has them, and linking and unlinking PRs.

use std::time::{Duration, Instant};

use qrspi_model::{Error, PrRef, Result};

use super::GitHub;
use super::error::incomplete;
use super::pages::Lists;
use super::queries::PullRequests;
use super::queries::locate::{Located, LocatedStack, PullRequestState};
use super::routes::Route;
use crate::http::{Effect, Reply};

const PROBE_AGAIN_AFTER: Duration = Duration::from_secs(60);

/// The numbers of a stack's open PRs, bottom first.
pub(super) fn open_prs(stack: &LocatedStack) -> Result<Vec<u64>> {
    let mut open = Vec::new();
    for entry in stack.entries.nodes.as_ref().ok_or_else(incomplete)? {
        let entry = entry.as_ref().ok_or_else(incomplete)?;
        let pr = entry.pull_request.as_ref().ok_or_else(incomplete)?;
        if pr.state == PullRequestState::OPEN {
            open.push((entry.position, pr.number.unsigned_abs()));
        }
    }
    open.sort_unstable();
    Ok(open.into_iter().map(|(_, number)| number).collect())
}

/// Whether a PR that was closed unmerged is still in `stack` below the PR `number`, which GitHub
/// then won't merge.
pub(super) fn has_closed_below(stack: &LocatedStack, number: u64) -> bool {
    let entries = stack.entries.nodes.iter().flatten().flatten();
    let prs = || {
        entries
            .clone()
            .filter_map(|entry| Some((entry.position, entry.pull_request.as_ref()?)))
    };
    let own = prs()
        .find(|(_, pr)| pr.number.unsigned_abs() == number)
        .map(|(position, _)| position);
    prs().any(|(position, pr)| pr.state == PullRequestState::CLOSED && Some(position) < own)
}

impl GitHub {
    /// Whether the server has stacks. Any read of PRs shows that, so before the first one this
    /// sends a read of no PRs.
    pub(super) fn probe(&self) -> bool {
        let mut probed_at = self.probed_at.lock();
        if self.has_stacks.get().is_none()
            && probed_at.is_none_or(|at| at.elapsed() > PROBE_AGAIN_AFTER)
        {
            // The next read meets the same failure, and reports it.
            let _ = self.read_no_prs();
            *probed_at = Some(Instant::now());
        }
        self.has_stacks.get() == Some(&true)
    }

    pub(super) fn read_no_prs(&self) -> Result<()> {
        let variables = self.pages_after(Vec::new(), &Lists::default());
        let reply = self.execute::<PullRequests>(variables, Effect::Batch)?;
        self.data::<PullRequests>(&reply, Effect::Read).map(drop)
    }

    pub(super) fn link(&self, prs: &[PrRef]) -> Result<()> {
        let [bottom, _, ..] = prs else { return Ok(()) };
        let numbers: Vec<_> = prs.iter().map(|pr| pr.number).collect();
        let Some(stack) = self.locate(bottom)?.stack else {
            return check_stack_reply(self.call(Route::CreateStack { prs: &numbers })?);
        };
        let linked = open_prs(&stack)?;
        match numbers.strip_prefix(linked.as_slice()) {
            _ if linked.starts_with(&numbers) => Ok(()),
            Some(rest) => check_stack_reply(self.call(Route::AddToStack {
                stack: stack.number,
                prs: rest,
            })?),
            None => Err(Error::refused(format!(
                "#{} is already in a stack with other PRs",
                bottom.number
            ))),
        }
    }

    /// Dissolves the stack that `pr` is in, if any. GitHub can't take a single PR out.
    pub(super) fn unstack(&self, pr: &Located) -> Result<()> {
        let Some(stack) = &pr.stack else {
            return Ok(());
        };
        match self.call(Route::Unstack {
            stack: stack.number,
        })? {
            reply if reply.status == 404 => Ok(()),
            reply => check_stack_reply(reply),
        }
    }
}

fn check_stack_reply(reply: Reply) -> Result<()> {
    match reply.status {
        404 => Err(Error::refused("this repository has no native stacks")
            .hint("unset `forge.native_stack`")),
        409 => Err(Error::stale(reply.message())),
        _ => reply.ok().map(drop),
    }
}
