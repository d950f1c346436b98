//! Judges what a person asks for with a command.

mod step;
mod undo;
mod verdict;

use qrspi_model::{
    Answer, Cause, Change, Denied, Found, Granted, LayerFacts, LayerName, LayerState, Ledger,
    Request, Snapshot,
};

use crate::apply::lift_holds;
use crate::resolve::resolve;

/// Says what `request` comes to for the ticket in `snapshot`, or why it is not allowed.
pub fn request(snapshot: &Snapshot, request: &Request) -> Result<Granted, Denied> {
    match request {
        Request::Pause => pause(snapshot),
        Request::Resume => resume(snapshot),
        Request::Retry if unleased_ledger(snapshot)?.attempts.is_empty() => Ok(Granted::Nothing),
        Request::Retry => Ok(Granted::Change(Change::Retried)),
        Request::Answer(given) => answer(snapshot, given),
        Request::Verdict(request) => {
            verdict::decide(snapshot, ledger_in_flight(snapshot)?, request).map(Granted::Layers)
        }
        Request::Abandon => abandon(snapshot),
        Request::Undo(last_move) => {
            let ledger = unleased_ledger(snapshot)?;
            let last_move = last_move.as_ref().ok_or(Denied::NothingToUndo)?;
            let undo = undo::decide(snapshot, ledger, last_move)?;
            let restored = undo.restored.iter().map(|restored| &restored.layer);
            refuse_checked_out(snapshot, undo.discarded.iter().chain(restored))?;
            Ok(Granted::Change(Change::Undone(undo)))
        }
        Request::Step(step) => step::run(snapshot, step).map(Granted::Decision),
        Request::PreviewStep(step) => step::preview(snapshot, step).map(Granted::Decision),
    }
}

/// A pause ignores the lease, since a ticket that is being worked most needs stopping.
fn pause(snapshot: &Snapshot) -> Result<Granted, Denied> {
    if ledger_in_flight(snapshot)?.paused {
        return Ok(Granted::Nothing);
    }
    Ok(Granted::Change(Change::Paused))
}

fn resume(snapshot: &Snapshot) -> Result<Granted, Denied> {
    if snapshot.in_flight().is_none() {
        return Ok(Granted::Nothing);
    }
    let ledger = unleased_ledger(snapshot)?;
    let landing_pr = snapshot
        .landing
        .as_ref()
        .and_then(|facts| facts.pr.as_ref());
    let has_closed_landing_pr = landing_pr.is_some_and(|pr| !pr.is_open());
    // Forgetting a PR that is only unreadable is safe: `submit` finds it by its branch.
    let lacks_open_pr = |facts: &&LayerFacts| {
        let had_one = ledger
            .layer(facts.name)
            .is_some_and(|layer| layer.pr.is_some());
        let is_open = facts.pr.as_ref().is_some_and(|pr| pr.is_open());
        // Forgetting the top layer's PR stops the landing, which then begins again with a new one.
        let is_top = ledger
            .landing
            .as_ref()
            .is_some_and(|it| it.is_top(facts.name));
        let is_open = is_open && !(is_top && has_closed_landing_pr);
        facts.found == Found::Alone && had_one && !is_open
    };
    let lost_prs: Vec<_> = snapshot
        .layers
        .iter()
        .filter(lacks_open_pr)
        .map(|it| it.name)
        .collect();

    let mut lifted = ledger.clone();
    lift_holds(&mut lifted, &lost_prs, &snapshot.policy);
    if lifted == *ledger && ledger.attempts.is_empty() {
        return Ok(Granted::Nothing);
    }
    Ok(Granted::Change(Change::Resumed { lost_prs }))
}

/// The answer goes to the question that the ticket waits for, or else to the newest that is open.
fn answer(snapshot: &Snapshot, answer: &Answer) -> Result<Granted, Denied> {
    let ledger = unleased_ledger(snapshot)?;
    let action = resolve(snapshot).action;
    let task = match action.wait().map(|wait| &wait.causes[..]) {
        Some([Cause::Question { task, .. }]) => task,
        _ => {
            let newest = ledger.questions.iter().rfind(|it| it.is_waiting());
            &newest.ok_or(Denied::NoQuestion)?.task
        }
    };
    Ok(Granted::Change(Change::Answered {
        task: task.clone(),
        answers: vec![answer.clone()],
        replies: Vec::new(),
    }))
}

/// What has landed stays.
fn abandon(snapshot: &Snapshot) -> Result<Granted, Denied> {
    if unleased_ledger(snapshot)?.abandoned {
        return Ok(Granted::Nothing);
    }
    let mut layers = resolve(snapshot).layers;
    layers.retain(|layer| layer.state != LayerState::Landed);
    let discarded: Vec<_> = layers.iter().map(|layer| layer.name).collect();
    refuse_checked_out(snapshot, &discarded)?;
    Ok(Granted::Change(Change::Abandoned { discarded }))
}

fn ledger_in_flight(snapshot: &Snapshot) -> Result<&Ledger, Denied> {
    match &snapshot.record {
        None => Err(Denied::NotBegun),
        Some(record) if record.done => Err(Denied::Landed),
        Some(record) => Ok(&record.ledger),
    }
}

/// The ledger of a ticket in flight that no other clone is working on.
fn unleased_ledger(snapshot: &Snapshot) -> Result<&Ledger, Denied> {
    let ledger = ledger_in_flight(snapshot)?;
    match snapshot.others_lease() {
        Some(lease) => Err(Denied::Leased {
            minutes: snapshot.now.until(lease.until).div_ceil(60),
        }),
        None => Ok(ledger),
    }
}

fn refuse_checked_out<'a>(
    snapshot: &Snapshot,
    layers: impl IntoIterator<Item = &'a LayerName>,
) -> Result<(), Denied> {
    match layers
        .into_iter()
        .find(|layer| snapshot.clone.checked_out.contains(layer))
    {
        Some(&layer) => Err(Denied::CheckedOut(layer)),
        None => Ok(()),
    }
}
