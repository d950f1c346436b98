//! A ticket as it stands.

use std::path::PathBuf;

use qrspi_model::{
    Cause, Decision, Error, LayerName, LayerState, LayerStatus, PrRef, PullRequest, Reason, Result,
    Snapshot, Span, Task,
};

/// A ticket as it stands, and what is to be done about it.
#[derive(Clone, Debug)]
pub struct TicketView {
    /// The facts.
    pub snapshot: Snapshot,
    /// The resolver's answer.
    pub decision: Decision,
    /// The ticket's title; empty if this clone does not know it.
    pub title: String,
    /// The worktree of its agents, if this clone has one.
    pub worktree: Option<PathBuf>,
}

/// A layer whose PR is open.
#[derive(Clone, Copy, Debug)]
pub struct OpenLayer<'a> {
    /// How it stands.
    pub status: &'a LayerStatus,
    /// Its own commits.
    pub span: &'a Span,
    /// What names its PR to the forge.
    pub pr_ref: &'a PrRef,
    /// Its PR.
    pub pr: &'a PullRequest,
}

/// Who a ticket waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Actor {
    /// A person.
    Person,
    /// qrspi and its agents.
    Agent,
    /// Checks, the forge, another ticket, or time.
    Other,
    /// It has landed, or was given up.
    Nobody,
}

impl TicketView {
    /// Who acts next.
    pub fn next_actor(&self) -> Actor {
        let Some(wait) = self.decision.action.wait() else {
            return Actor::Agent;
        };
        let has = |cause| wait.causes.contains(&cause);
        match wait.reason {
            _ if self.waits_for_person().is_some() || has(Cause::NotAssigned) => Actor::Person,
            Reason::Paused => Actor::Person,
            Reason::Busy => Actor::Agent,
            Reason::Done | Reason::Closed => Actor::Nobody,
            _ => Actor::Other,
        }
    }

    /// The task whose agent waits for an answer, and what it has asked.
    pub fn question(&self) -> Option<(&Task, &str)> {
        let mut causes = self.decision.action.wait()?.causes.iter();
        causes.find_map(|cause| match cause {
            Cause::Question { task, text } => Some((task, text.as_str())),
            _ => None,
        })
    }

    /// The layers that a change request on `layer` would throw away, bottom first.
    pub fn discarded_by_change_request(&self, layer: LayerName) -> Vec<LayerName> {
        qrspi_resolver::discarded_by_change_request(&self.snapshot, layer)
    }

    /// Whether the user can approve `open` through qrspi, or request changes on it.
    pub fn takes_verdict(&self, open: OpenLayer<'_>) -> bool {
        !self.is_own_pr(open) || self.snapshot.policy.solo
    }

    /// Whether the user wrote the PR, on a forge that takes no verdict from its author.
    pub(crate) fn is_own_pr(&self, open: OpenLayer<'_>) -> bool {
        open.pr.author.is_viewer && self.snapshot.forge.refuses_self_review
    }

    /// The first thing that it waits for which only a person can do.
    pub fn waits_for_person(&self) -> Option<&Cause> {
        let mut causes = self.decision.action.wait()?.causes.iter();
        causes.find(|cause| cause.needs_person())
    }

    /// The layers with an open PR, bottom first.
    pub fn open_layers(&self) -> impl Iterator<Item = OpenLayer<'_>> {
        let layers = self.decision.layers.iter().zip(&self.snapshot.layers);
        let open = layers.filter(|(status, _)| status.state == LayerState::Open);
        let of_landing = self.snapshot.landing.as_ref().and_then(|it| it.pr.as_ref());
        open.filter_map(move |(status, facts)| {
            let pr_ref = status.pr.as_ref()?;
            let mut prs = facts.pr.iter().chain(of_landing);
            let pr = prs.find(|pr| pr.number == pr_ref.number)?;
            Some(OpenLayer {
                status,
                span: &facts.span,
                pr_ref,
                pr,
            })
        })
    }

    /// The open layer called `name`, or else every open layer that waits for an approval.
    pub fn to_review(&self, name: Option<LayerName>) -> Result<Vec<OpenLayer<'_>>> {
        let Some(name) = name else {
            return Ok(self
                .open_layers()
                .filter(|open| open.status.awaits_approval())
                .collect());
        };
        match self.open_layers().find(|open| open.status.name == name) {
            Some(open) => Ok(vec![open]),
            None => Err(self.nothing_to_review(&format!("{name} has no open PR"))),
        }
    }

    pub(crate) fn nothing_to_review(&self, why: &str) -> Error {
        let ticket = &self.snapshot.ticket;
        let open = LayerName::list(self.open_layers().map(|open| &open.status.name));
        let hint = if open.is_empty() {
            format!("`qrspi status {ticket}` shows what comes next")
        } else {
            format!("name a layer with --layer: {open}")
        };
        Error::usage(format!("{ticket}: {why}")).hint(hint)
    }
}
