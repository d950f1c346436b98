//! Counts attempts, and what they cost.

use qrspi_model::{Attempts, Ledger, Spend, Task, Work};

/// The attempts at `task`, which are added if there are none.
pub(super) fn entry<'a>(ledger: &'a mut Ledger, task: &Task) -> &'a mut Attempts {
    match ledger
        .attempts
        .iter()
        .position(|attempts| attempts.task == *task)
    {
        Some(index) => &mut ledger.attempts[index],
        None => ledger.attempts.push_mut(Attempts::none(task.clone())),
    }
}

pub(super) fn start(ledger: &mut Ledger, task: &Task) {
    let attempts = entry(ledger, task);
    attempts.count = attempts.count.saturating_add(1);
}

pub(super) fn refund(ledger: &mut Ledger, task: &Task) {
    let attempts = entry(ledger, task);
    attempts.count = attempts.count.saturating_sub(1);
}

pub(super) fn fail(ledger: &mut Ledger, task: &Task, problem: &str) {
    entry(ledger, task).problem = Some(problem.into());
}

/// A repair keeps its count, or a CI check that keeps failing would be repaired for ever.
pub(super) fn succeed(ledger: &mut Ledger, task: &Task) {
    match task.work {
        Work::Repair => entry(ledger, task).problem = None,
        _ => ledger.attempts.retain(|attempts| attempts.task != *task),
    }
}

/// Gives every task its attempts back. Only something that a person did leads here.
pub(super) fn renew(ledger: &mut Ledger) {
    ledger.attempts.clear();
    ledger.renewals = ledger.renewals.saturating_add(1);
}

/// Adds to what `task`, and the ticket, have cost.
pub(super) fn charge(ledger: &mut Ledger, task: &Task, spend: Spend) {
    ledger.spend += spend;
    match spend_of(ledger, task) {
        Some(so_far) => *so_far += spend,
        None => ledger.spend_by_task.push((task.clone(), spend)),
    }
}

pub(super) fn refund_run(ledger: &mut Ledger, task: &Task) {
    ledger.spend.runs = ledger.spend.runs.saturating_sub(1);
    if let Some(so_far) = spend_of(ledger, task) {
        so_far.runs = so_far.runs.saturating_sub(1);
    }
}

fn spend_of<'a>(ledger: &'a mut Ledger, task: &Task) -> Option<&'a mut Spend> {
    let (_, spend) = ledger
        .spend_by_task
        .iter_mut()
        .find(|(other, _)| other == task)?;
    Some(spend)
}
