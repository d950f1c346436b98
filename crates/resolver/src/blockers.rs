//! What can hold a ticket back, whichever action would come next.

use std::collections::BTreeSet;

use qrspi_model::{
    Action, Budget, Cause, CloneFacts, LayerName, Ledger, Policy, PrState, Reason, Restack,
    Settings, Subject, Task, Timestamp, Work,
};

use crate::cancellation;
use crate::stack::{LayerView, Stack};

/// What a person has done that stops the whole ticket.
pub(crate) fn halt(stack: &Stack<'_>) -> Option<Cause> {
    if stack.ledger.abandoned {
        // Its PRs are closed first, so it is halted only once the outbox is empty.
        return stack.ledger.is_given_up().then_some(Cause::Abandoned);
    }
    if cancellation::stands(stack.ledger, &stack.external) {
        return Some(Cause::Cancelled);
    }
    let ticket = stack.snapshot.tracker.ticket();
    if let Some(by) = ticket.and_then(|ticket| ticket.tampered_by.clone()) {
        return Some(Cause::Tampered { by });
    }
    stack.ledger.paused.then_some(Cause::Paused)
}

/// What was not read whole, or was read at moments that disagree.
pub(crate) fn incomplete_reads(stack: &Stack<'_>) -> Vec<Cause> {
    if let Some(refusal) = refused_read(stack) {
        return vec![refusal];
    }
    let recorded = &stack.ledger.layers;
    let read = stack.snapshot.layers.iter().map(|facts| facts.name);
    let problems = if !recorded.iter().map(|layer| layer.name).eq(read) {
        vec!["the layers that were read are not the ledger's".into()]
    } else if !is_in_order(stack.ledger) {
        vec!["the ledger's layers are out of order".into()]
    } else {
        stack
            .live()
            .filter_map(|layer| incomplete_pr(layer, stack.trunk_name()))
            .chain(incomplete_landing_pr(stack))
            .collect()
    };
    problems
        .into_iter()
        .map(|why| Cause::Incomplete { why })
        .collect()
}

/// The first PR that the forge will never show whole, until a person mends that.
fn refused_read(stack: &Stack<'_>) -> Option<Cause> {
    let of_landing = stack.landing_facts().and_then(|facts| facts.pr.as_ref());
    let mut prs = stack.live().flat_map(|it| &it.facts.pr).chain(of_landing);
    prs.find_map(|pr| {
        let cure = pr.cure.clone()?;
        let why = format!(
            "PR {} can't be read whole ({})",
            pr.number,
            pr.gaps.join("; ")
        );
        Some(Cause::Unreadable { why, cure })
    })
}

/// Whether the stages follow each other, and no layer is there twice.
fn is_in_order(ledger: &Ledger) -> bool {
    let names = ledger.layers.iter().map(|layer| layer.name);
    names.clone().is_sorted_by_key(LayerName::stage)
        && BTreeSet::from_iter(names).len() == ledger.layers.len()
}

fn incomplete_pr(layer: &LayerView<'_>, trunk: &str) -> Option<String> {
    let name = layer.name;
    let Some(pr) = &layer.facts.pr else {
        let unread = layer.record.pr.as_ref()?;
        return Some(format!("PR {} of {name} could not be read", unread.number));
    };
    if !pr.gaps.is_empty() {
        Some(format!(
            "the PR of {name} was read only in part ({})",
            pr.gaps.join("; ")
        ))
    } else if pr.is_open() && layer.facts.branch.as_ref() != Some(&pr.head) {
        Some(format!("the forge and git disagree on the head of {name}"))
    } else if matches!(pr.state, PrState::Merged { .. }) && pr.base == trunk {
        Some(format!(
            "the PR of {name} is merged, but {trunk} does not show it"
        ))
    } else {
        None
    }
}

fn incomplete_landing_pr(stack: &Stack<'_>) -> Option<String> {
    let number = stack.ledger.landing.as_ref()?.pr.as_ref()?.number;
    stack.live().next()?;
    match stack.landing_facts().and_then(|facts| facts.pr.as_ref()) {
        Some(pr) if matches!(pr.state, PrState::Merged { .. }) && pr.base == stack.trunk_name() => {
            Some(format!(
                "PR {number} is merged, but {} does not show it",
                pr.base
            ))
        }
        Some(pr) if pr.gaps.is_empty() => None,
        _ => Some(format!("PR {number} could not be read whole")),
    }
}

/// What keeps this clone, at this moment, from taking an action that is right in itself.
pub(crate) fn local_blocker(stack: &Stack<'_>, action: &Action) -> Option<Cause> {
    let snapshot = stack.snapshot;
    let clone = &snapshot.clone;
    if let Some(lease) = snapshot.others_lease() {
        // The other clone's last attempt may be under way, so spent attempts mean nothing yet.
        let waits_anyway = action
            .wait()
            .is_some_and(|wait| wait.reason != Reason::NeedsHuman);
        return (!waits_anyway).then_some(Cause::Leased { until: lease.until });
    }

    let needs = Needs::of(action, stack.ledger);
    if let Some(&layer) = needs
        .branches
        .iter()
        .find(|layer| clone.checked_out.contains(layer))
    {
        return Some(Cause::CheckedOut { layer });
    }
    if let Action::Test(test) = action {
        return match test.subject {
            Subject::Slice { .. } => checks_blocker(stack),
            Subject::Merge { .. } => blocked_command(stack),
            Subject::Merged(_) => None,
        };
    }
    let task = needs.agent?;
    if task.layer.slice().is_some()
        && let Some(cause) = checks_blocker(stack)
    {
        return Some(cause);
    }
    // A result that only has to be published needs no agent.
    if clone.saved_result.as_ref() == Some(&task) {
        return None;
    }
    let settings = stack.ledger.pipeline.settings_for(&task);
    agent_blocker(
        &snapshot.policy,
        stack.ledger,
        clone,
        &settings,
        snapshot.now,
    )
}

/// What an action needs of the clone that takes it.
#[derive(Default)]
struct Needs {
    /// The layers whose branches it moves or deletes.
    branches: Vec<LayerName>,
    /// The task for which it runs an agent.
    agent: Option<Task>,
}

impl Needs {
    fn of(action: &Action, ledger: &Ledger) -> Self {
        match action {
            Action::Design(build) | Action::Plan(build) | Action::Advance(build) => {
                match &build.catch_up {
                    Some(restack) => Self::of_restack(restack, ledger),
                    None => Self {
                        branches: vec![build.layer],
                        agent: Some(build.task()),
                    },
                }
            }
            Action::Revise(revise) => Self {
                branches: if revise.answer_only {
                    Vec::new()
                } else {
                    vec![revise.task.layer]
                },
                agent: Some(revise.task.clone()),
            },
            Action::Amend(amend) => Self {
                branches: vec![amend.task.layer],
                agent: Some(amend.task.clone()),
            },
            Action::Rearrange(rearrange) => Self {
                branches: rearrange.drop.clone(),
                agent: None,
            },
            Action::Restack(restack) => Self::of_restack(restack, ledger),
            Action::Reset(reset) => Self {
                branches: reset.discard.clone(),
                agent: None,
            },
            _ => Self::default(),
        }
    }

    fn of_restack(restack: &Restack, ledger: &Ledger) -> Self {
        let branches: Vec<_> = restack.moves.iter().map(|moved| moved.layer).collect();
        let conflict = branches
            .first()
            .map(|&layer| Task::new(layer, Work::Conflict));
        Self {
            branches,
            agent: conflict.filter(|task| ledger.needs_agent(task)),
        }
    }
}

/// What keeps the checks from judging a slice, so that an agent's work on one would be in vain.
fn checks_blocker(stack: &Stack<'_>) -> Option<Cause> {
    let snapshot = stack.snapshot;
    if let Some(red) = stack.ledger.blocking_red_trunk()
        && red.commit == snapshot.trunk
    {
        return Some(Cause::RedTrunk {
            problem: red.problem.clone(),
        });
    }
    blocked_command(stack)
}

fn blocked_command(stack: &Stack<'_>) -> Option<Cause> {
    let snapshot = stack.snapshot;
    let blocked = snapshot.clone.blocked_command.as_ref()?;
    (snapshot.now < blocked.until).then(|| Cause::CommandBlocked {
        problem: blocked.problem.clone(),
    })
}

/// What keeps an agent with `settings` from starting: a spent budget, many failures, or an outage.
///
/// An action asks again before each attempt, since earlier attempts and other tickets spend too.
pub fn agent_blocker(
    policy: &Policy,
    ledger: &Ledger,
    clone: &CloneFacts,
    settings: &Settings,
    now: Timestamp,
) -> Option<Cause> {
    if let Some(limit) = ticket_limit_reached(&policy.ticket_budget, ledger) {
        return Some(Cause::BudgetSpent { limit });
    }
    if let Some(limit) = policy.run_budget.reached_by(clone.run_spend) {
        return Some(Cause::RunBudgetSpent { limit });
    }
    if let Some(failures) = clone.failures.as_ref().filter(|it| it.stop_agents()) {
        return Some(Cause::FailingAlike {
            tickets: failures.tickets.clone(),
            problem: failures.problem.clone(),
        });
    }
    let outage = clone.outage(settings, now)?;
    Some(Cause::AgentUnavailable {
        why: outage.why.clone(),
        until: outage.until,
    })
}

/// The limit of `budget` that the ticket has reached since a person last renewed it, in words.
pub(crate) fn ticket_limit_reached(budget: &Budget, ledger: &Ledger) -> Option<String> {
    budget.reached_by(ledger.spend.since(ledger.budget_from))
}
