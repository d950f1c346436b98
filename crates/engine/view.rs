//! A ticket as it stands.

use std::path::PathBuf;

use qrspi_model::{
    Cause, Decision, Error, LayerName, LayerState, LayerStatus, PrRef, PullRequest, Result,
    Snapshot, Span,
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

impl TicketView {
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
