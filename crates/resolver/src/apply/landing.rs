//! Records tests, and the course of a landing.

use qrspi_model::{
    CheckFailure, Fault, Landing, LayerName, Ledger, Oid, OutboxItem, PrRef, Task, Tested,
    Timestamp, Work,
};

use super::{attempts, layers, outbox};

pub(super) fn test_slice(
    ledger: &mut Ledger,
    name: LayerName,
    done_when: &[u32],
    failure: Option<&CheckFailure>,
) {
    layers::edit(ledger, name, |layer| {
        layer.untested = false;
        // Its repair is held to the same commands, those of a slice that was merged into it too.
        let others = done_when.iter().filter(|it| LayerName::Slice(**it) != name);
        layer.also_done_when.extend(others);
    });
    match failure {
        Some(failure) => blame(ledger, name, &failure.report),
        None => forget_red_trunk(ledger),
    }
}

pub(super) fn test_merge(ledger: &mut Ledger, tested: &Tested, report: &str) {
    // Attempts are counted for one tree, so only a failure that no repair changes uses them up.
    let task = Task::new(tested.layer, Work::Test);
    if !ledger.tested.iter().any(|last| last.tree == tested.tree) {
        attempts::succeed(ledger, &task);
    }
    match &tested.fault {
        None => {
            attempts::succeed(ledger, &task);
            // A person's word to go on over a red trunk has had its effect.
            ledger.red_trunk = None;
        }
        Some(Fault::Trunk { .. }) => {}
        Some(Fault::Layer {
            layer,
            done_when,
            problem,
            ..
        }) => {
            attempts::start(ledger, &task);
            attempts::fail(ledger, &task, problem);
            let others = done_when.filter(|slice| LayerName::Slice(*slice) != *layer);
            layers::edit(ledger, *layer, |it| it.also_done_when.extend(others));
            blame(ledger, *layer, report);
        }
    }
    remember(ledger, tested.clone());
}

pub(super) fn test_merged(
    ledger: &mut Ledger,
    layer: LayerName,
    tree: &Oid,
    failure: Option<&CheckFailure>,
    pr: Option<&PrRef>,
) {
    let Some(failure) = failure else {
        let tree = tree.clone();
        let fault = None;
        return remember(ledger, Tested { layer, tree, fault });
    };
    ledger.broke_trunk = Some(failure.summary.clone());
    if let Some(pr) = pr {
        let Ledger { ticket, trunk, .. } = &*ledger;
        let text = format!(
            "{ticket} needs a person: what was merged into `{trunk}` is not what was tested, and it \
             fails the checks. Mend `{trunk}`, or revert the merge.\n\n{}",
            failure.report
        );
        outbox::enqueue(ledger, OutboxItem::notice(pr.clone(), "broke-trunk", text));
    }
}

pub(super) fn offer(ledger: &mut Ledger, landing: &Landing, now: Timestamp) {
    let mut landing = landing.clone();
    landing.offered_at = Some(now);
    let Some(top) = landing.layers.last().map(|top| top.layer) else {
        return;
    };
    match ledger.landing.take() {
        Some(earlier) if earlier.offered_at.is_some() => {
            // The approvals stay those that were given before any head of the landing was seen.
            landing.layers = earlier.layers;
            landing.earlier_heads = earlier.earlier_heads;
            landing.earlier_heads.push(earlier.head);
        }
        // Beginning it took an attempt, which only a merge should use up.
        Some(_) => attempts::refund(ledger, &Task::new(top, Work::Land)),
        None => {}
    }
    if let Some(latest) = ledger.layer(top).and_then(|layer| layer.latest()) {
        let content = latest.content.clone();
        ledger.offered.insert(landing.head.clone(), content);
    }
    ledger.landing = Some(landing);
    outbox::describe(ledger);
}

fn blame(ledger: &mut Ledger, layer: LayerName, report: &str) {
    layers::set_failing(ledger, layer, Some(report.into()));
    outbox::describe(ledger);
}

fn remember(ledger: &mut Ledger, tested: Tested) {
    ledger.tested.retain(|last| last.layer != tested.layer);
    ledger.tested.push(tested);
}

/// A pass shows that trunk's failure no longer stands in the way.
fn forget_red_trunk(ledger: &mut Ledger) {
    ledger.red_trunk.take_if(|red| !red.overruled);
}
