//! The action table. The first row that matches wins.

use qrspi_model::{Action, Cause, LayerState, Once, PrState, SubmitStep, TicketStatus};

use crate::stack::Stack;
use crate::{build, chores, land, rework, wait};

/// What a row says: nothing, an action, or why its action can't be taken.
pub(crate) type Row = Option<Result<Action, Cause>>;

pub(crate) fn decide(stack: &Stack<'_>) -> Action {
    let snapshot = stack.snapshot;
    let halt = halt(stack);
    // A queue merges by itself, so not acting is not enough to keep a PR from landing.
    if let Some(dequeue) =
        land::dequeue(stack, halt.is_some()).filter(|action| hindrance(stack, action).is_none())
    {
        return dequeue;
    }
    if let Some(wait) = held(stack, halt) {
        return wait;
    }
    let rows: [fn(&Stack<'_>) -> Row; 8] = [
        chores::submit,
        land::cleanup,
        closed,
        rework::reset,
        rework::restack,
        rework::revise,
        build::next,
        land::land,
    ];
    let action = match rows.iter().find_map(|row| row(stack)) {
        Some(Ok(action)) => action,
        Some(Err(cause)) => stop(stack, cause),
        None => wait(
            snapshot,
            stack
                .live()
                .flat_map(|view| view.causes.iter().cloned())
                .collect(),
        ),
    };
    unless_hindered(stack, action)
}

/// `action`, which a person has asked for, unless something holds the ticket. A pause holds only qrspi's own doing.
pub(crate) fn out_of_turn(stack: &Stack<'_>, action: Action) -> Action {
    held(stack, halt(stack).filter(|cause| *cause != Cause::Paused))
        .unwrap_or_else(|| unless_hindered(stack, action))
}

/// The wait for `halt`, or else for what is in doubt.
fn held(stack: &Stack<'_>, halt: Option<Cause>) -> Option<Action> {
    let in_doubt = || {
        doubts(stack)
            .into_iter()
            .map(|why| Cause::Incomplete { why })
            .collect()
    };
    let causes = halt.map_or_else(in_doubt, |cause| vec![cause]);
    (!causes.is_empty()).then(|| wait(stack.snapshot, causes))
}

fn unless_hindered(stack: &Stack<'_>, action: Action) -> Action {
    hindrance(stack, &action).map_or(action, |cause| stop(stack, cause))
}

/// What a person has done that stops the whole ticket.
fn halt(stack: &Stack<'_>) -> Option<Cause> {
    let ticket = stack.snapshot.tracker.ticket();
    if stack.ledger.abandoned {
        stack.ledger.is_given_up().then_some(Cause::Abandoned)
    } else if ticket.is_some_and(|ticket| ticket.status == TicketStatus::Cancelled) {
        Some(Cause::Cancelled)
    } else {
        let tampered = ticket
            .and_then(|ticket| ticket.tampered_by.clone())
            .map(|by| Cause::Tampered { by });
        tampered.or(stack.ledger.paused.then_some(Cause::Paused))
    }
}

/// What was not read whole, or was read at moments that disagree.
fn doubts(stack: &Stack<'_>) -> Vec<String> {
    let snapshot = stack.snapshot;
    let ledger = stack.ledger;
    if !ledger
        .layers
        .iter()
        .map(|layer| layer.name)
        .eq(snapshot.layers.iter().map(|facts| facts.name))
    {
        return vec!["the layers that were read are not the ledger's".into()];
    }
    if !ledger
        .layers
        .is_sorted_by(|lower, upper| lower.name < upper.name)
    {
        return vec!["the ledger's layers are out of order".into()];
    }
    let mut doubts = Vec::new();
    for view in stack.live() {
        let name = view.name;
        let facts = view.facts;
        match (&view.record.pr, &facts.pr) {
            (Some(pr), None) => {
                doubts.push(format!("PR {} of {name} could not be read", pr.number))
            }
            (_, Some(pr)) if !pr.gaps.is_empty() => {
                doubts.push(format!(
                    "the PR of {name} was read only in part ({})",
                    pr.gaps.join("; ")
                ));
            }
            (_, Some(pr)) if pr.is_open() && facts.branch.as_ref() != Some(&pr.head) => {
                doubts.push(format!("the forge and git disagree on the head of {name}"));
            }
            (_, Some(pr))
                if matches!(pr.state, PrState::Merged { .. }) && pr.base == ledger.trunk =>
            {
                doubts.push(format!(
                    "the PR of {name} is merged, but {} does not show it",
                    ledger.trunk
                ));
            }
            _ => {}
        }
    }
    doubts
}

fn closed(stack: &Stack<'_>) -> Row {
    stack
        .live()
        .find(|view| view.state == LayerState::Closed)
        .map(|view| Err(Cause::PrClosed { layer: view.name }))
}

/// Waits for `cause`. If it is one that reviewers would not otherwise see, it is first told on the highest open PR.
fn stop(stack: &Stack<'_>, cause: Cause) -> Action {
    let snapshot = stack.snapshot;
    let subject = match &cause {
        Cause::AttemptsSpent { task, .. } => Some(task.to_string().replace(' ', "-")),
        Cause::PlanUnreadable { .. } => Some("plan".into()),
        Cause::BudgetSpent { .. } => Some("budget".into()),
        Cause::RedTrunk { .. } => Some("trunk".into()),
        _ => None,
    };
    if let Some((subject, (_, pr, _))) = subject.zip(stack.open().next_back()) {
        // Feedback renews attempts, but not a budget.
        let is_budget = matches!(cause, Cause::BudgetSpent { .. });
        let round = if is_budget {
            stack.ledger.budget_from.runs
        } else {
            stack
                .ledger
                .renewals
                .saturating_add(stack.news.renews.into())
        };
        let key = format!("stuck-{round}-{subject}");
        if !stack.ledger.once.contains_key(&key) {
            let text = format!(
                "{} needs a person: {}.",
                snapshot.ticket,
                cause.words(&snapshot.ticket, snapshot.now)
            );
            return Action::Submit {
                chores: vec![SubmitStep::Once {
                    key,
                    what: Once::Tell {
                        pr: pr.clone(),
                        text,
                    },
                }],
            };
        }
    }
    wait(snapshot, vec![cause])
}

/// What keeps this clone, at this moment, from taking an action that is right in itself.
fn hindrance(stack: &Stack<'_>, action: &Action) -> Option<Cause> {
    let now = stack.snapshot.now;
    let clone = &stack.snapshot.clone;
    if let Some(lease) = stack.snapshot.others_lease() {
        // Its last attempt may be under way, so a spent count means nothing yet.
        let is_settled = action
            .wait()
            .is_some_and(|wait| wait.reason != qrspi_model::Reason::NeedsHuman);
        return (!is_settled).then_some(Cause::Leased { until: lease.until });
    }

    let restacked = |restack: &qrspi_model::Restack| {
        let moved: Vec<_> = restack.moves.iter().map(|moved| moved.layer).collect();
        // Only a conflict needs the agent, and it has an entry in the attempts once it has been met.
        let task = moved.first().map(|&layer| rework::conflict_task(layer));
        (
            moved,
            task.filter(|task| stack.ledger.attempts(task).is_some()),
        )
    };
    let (moved, task) = match action {
        Action::Design(build) | Action::Plan(build) | Action::Advance(build) => {
            match &build.catch_up {
                Some(restack) => restacked(restack),
                None => (vec![build.layer], Some(build.task())),
            }
        }
        Action::Revise(revise) if revise.answer_only => (Vec::new(), Some(revise.task.clone())),
        Action::Revise(revise) => (vec![revise.task.layer], Some(revise.task.clone())),
        Action::Restack(restack) => restacked(restack),
        Action::Reset(reset) => (reset.discard.clone(), None),
        _ => return None,
    };
    if let Some(layer) = moved
        .into_iter()
        .find(|layer| clone.checked_out.contains(layer))
    {
        return Some(Cause::CheckedOut { layer });
    }
    let task = task?;
    let red = stack
        .ledger
        .standing_red_trunk()
        .filter(|red| red.commit == stack.snapshot.trunk);
    if let Some(red) = red.filter(|_| task.layer.slice().is_some()) {
        return Some(Cause::RedTrunk {
            problem: red.problem.clone(),
        });
    }
    let blocked = clone
        .blocked_command
        .as_ref()
        .filter(|blocked| now < blocked.until);
    if let Some(blocked) = blocked.filter(|_| task.layer.slice().is_some()) {
        return Some(Cause::CommandBlocked {
            problem: blocked.problem.clone(),
        });
    }
    // A result that only wants publishing needs no agent.
    if clone.kept.as_ref() == Some(&task) {
        return None;
    }
    stack
        .snapshot
        .policy
        .spent_budget(stack.ledger, clone.run_spend)
        .or_else(|| {
            let outage = clone.outage(&stack.ledger.pipeline.settings_for(&task), now)?;
            Some(Cause::AgentUnavailable {
                why: outage.why.clone(),
                until: outage.until,
            })
        })
}
