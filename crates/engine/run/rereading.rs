//! Says what need not be read again after an action.
//!
//! A run reads everything after an agent or a check, since those take time. It also does so just
//! before a merge, whatever is said here.

use qrspi_model::{Action, LandStep, OutboxItem, PullRequest, Stage, Subject, SubmitStep};

use crate::view::TicketView;

/// A way to read a ticket more cheaply, after an action that has worked.
pub(super) enum Shortcut {
    /// The clone's refs are as good as they were before the action.
    NoFetch,
    /// They will do if the ticket goes on to land, since a merge takes a last look of its own.
    NoFetchToLand,
}

impl Shortcut {
    /// The one that the action in `view` allows, if any.
    pub fn after(view: &TicketView) -> Option<Self> {
        match &view.decision.action {
            Action::Test(test) if matches!(test.subject, Subject::Merge { .. }) => {
                Some(Self::NoFetchToLand)
            }
            action => (is_quick(action) || ends_first_stage(view)).then_some(Self::NoFetch),
        }
    }
}

/// Whether `action` runs no agent or check, and changes the remote only by its own pushes.
fn is_quick(action: &Action) -> bool {
    match action {
        Action::Submit { .. } | Action::Cleanup { .. } => true,
        Action::Design(build) | Action::Plan(build) | Action::Advance(build) => {
            build.catch_up.is_some()
        }
        Action::Land(land) => matches!(land.step, LandStep::Offer { .. } | LandStep::Push { .. }),
        _ => false,
    }
}

/// Whether the action in `view` finishes a design that has no PR yet. Nobody can have reviewed that,
/// and all that follows is to open the PR and wait.
fn ends_first_stage(view: &TicketView) -> bool {
    let Action::Design(build) = &view.decision.action else {
        return false;
    };
    let pipeline = view.snapshot.active_pipeline();
    let has_pr = view.snapshot.layers.iter().any(|layer| layer.pr.is_some());
    pipeline.design.last() == Some(&build.step)
        && !pipeline.deferred.contains(&Stage::Design)
        && !has_pr
}

/// The PRs in `view` of which its action changes at most the description, on which nothing depends.
pub(super) fn untouched_prs(view: &TicketView) -> Vec<&PullRequest> {
    let layers = view.snapshot.layers.iter();
    let mut prs: Vec<_> = layers.filter_map(|layer| layer.pr.as_ref()).collect();
    let mut outbox = view.snapshot.ledger().into_iter().flat_map(|it| &it.outbox);
    let only_opens = |step: &SubmitStep| matches!(step, SubmitStep::Open { .. });
    match &view.decision.action {
        Action::Submit { steps }
            if steps.iter().all(only_opens) && outbox.all(|it| *it == OutboxItem::Describe) => {}
        _ => prs.clear(),
    }
    prs.retain(|pr| pr.is_open() && pr.gaps.is_empty());
    prs
}
