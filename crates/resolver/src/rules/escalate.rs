//! Decides when a wait is first told to reviewers, who would not otherwise see it.

use qrspi_model::{Action, Cause, Once, SubmitStep, Task, Work};

use crate::stack::Stack;

/// Tells of `cause` on the highest open PR, if it is worth that and has not been told. Otherwise
/// waits for it.
pub(crate) fn tell_or_wait(stack: &Stack<'_>, cause: Cause) -> Action {
    tell(stack, &cause).unwrap_or_else(|| Action::waiting(stack.snapshot, vec![cause]))
}

/// The action that tells of `cause`, if it is worth that and has not been told.
pub(crate) fn tell(stack: &Stack<'_>, cause: &Cause) -> Option<Action> {
    let key = key_of(stack, cause).filter(|key| !stack.ledger.once.contains_key(key))?;
    let top = stack.open().next_back()?;
    let ticket = &stack.snapshot.ticket;
    let words = match cause {
        // The words of these hold paths and output from the machine, and a PR may be public.
        Cause::CommandBlocked { .. } | Cause::FailingAlike { .. } => format!(
            "something is wrong on the machine that works on it; `qrspi status {ticket}` there \
             says what"
        ),
        _ => cause.words(ticket, stack.snapshot.now),
    };
    let what = Once::Tell {
        pr: top.pr_ref.clone(),
        text: format!("{ticket} needs a person: {words}."),
    };
    Some(Action::Submit {
        steps: vec![SubmitStep::Once { key, what }],
    })
}

/// The key of the comment that tells of `cause`. It is new after each time that a person steps in.
///
/// Keys are stored in ledgers and in comments. If one changed, waiting tickets would comment again.
fn key_of(stack: &Stack<'_>, cause: &Cause) -> Option<String> {
    let renewals = stack
        .ledger
        .renewals
        .saturating_add(stack.external.renews.into());
    match cause {
        Cause::AttemptsSpent { task, .. } => Some(format!("stuck-{renewals}-{}", task_key(task))),
        Cause::PlanUnreadable { .. } => Some(format!("stuck-{renewals}-plan")),
        Cause::TicketMalformed { .. } => Some(format!("stuck-{renewals}-ticket")),
        Cause::RedTrunk { .. } => Some(format!("stuck-{renewals}-trunk")),
        Cause::MergeRefused { layer, .. } => Some(format!("stuck-{renewals}-refused-{layer}")),
        Cause::MergeBlocked { layer, .. } => Some(format!("stuck-{renewals}-blocked-{layer}")),
        Cause::ChecksOverdue { layer, .. } => Some(format!("stuck-{renewals}-overdue-{layer}")),
        Cause::NoTicketText => Some(format!("stuck-{renewals}-text")),
        Cause::Tampered { .. } => Some(format!("stuck-{renewals}-tampered")),
        Cause::CommandBlocked { .. } | Cause::FailingAlike { .. } => {
            Some(format!("stuck-{renewals}-machine"))
        }
        Cause::NeedsLandingApproval { layer, .. } => {
            Some(format!("stuck-{renewals}-approval-{layer}"))
        }
        // Feedback renews attempts, but neither revisions nor a budget.
        Cause::RevisionsSpent { layer, .. } => {
            let of_layer = stack
                .ledger
                .spend_by_task
                .iter()
                .filter(|it| it.0.layer == *layer);
            let runs: u32 = of_layer.map(|(_, spend)| spend.runs).sum();
            Some(format!("stuck-{runs}-revisions-{layer}"))
        }
        Cause::BudgetSpent { .. } => {
            Some(format!("stuck-{}-budget", stack.ledger.budget_from.runs))
        }
        _ => None,
    }
}

fn task_key(task: &Task) -> String {
    // A layer's name is also the name of its branch, so it never changes.
    let layer = task.layer;
    match &task.work {
        Work::Step(step) if layer.slice().is_some() => format!("the-{step}-step-of-{layer}"),
        Work::Step(step) => format!("the-{step}-step"),
        Work::Revise => format!("revising-{layer}"),
        Work::Repair => format!("repairing-{layer}"),
        Work::Amend => format!("amending-{layer}"),
        Work::Conflict => format!("resolving-the-conflict-in-{layer}"),
        Work::Test => format!("testing-{layer}"),
        Work::Land => format!("merging-{layer}"),
    }
}

#[cfg(test)]
mod tests {
    use qrspi_model::LayerName;

    use super::*;

    #[test]
    fn the_keys_of_tasks_are_those_that_ledgers_hold() {
        let slice = LayerName::Slice(2);
        let keys = [
            (
                LayerName::Design,
                Work::Step("research".into()),
                "the-research-step",
            ),
            (
                slice,
                Work::Step("implement".into()),
                "the-implement-step-of-slice-2",
            ),
            (slice, Work::Revise, "revising-slice-2"),
            (slice, Work::Repair, "repairing-slice-2"),
            (slice, Work::Conflict, "resolving-the-conflict-in-slice-2"),
            (slice, Work::Land, "merging-slice-2"),
        ];
        for (layer, work, key) in keys {
            assert_eq!(task_key(&Task::new(layer, work)), key);
        }
    }
}
