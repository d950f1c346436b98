//! Decides `test`: the checks are run on a slice that may have broken, on what is about to land,
//! and on what has landed if that is something else.

use qrspi_model::{Action, Cause, Fault, LayerName, LayerState, Oid, Subject, Task, Test, Work};

use super::{Outcome, pending};
use crate::landing::Manner;
use crate::stack::{LayerView, Stack};

/// How many times one run tests a ticket again because trunk has moved.
const MAX_LAPS: u32 = 3;

/// Checks the lowest slice again that has changed, or whose ground has, since its commands ran.
pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    let is_due = |layer: &&LayerView<'_>| {
        let is_untested = layer.record.untested || stack.is_edited_up_to(layer.name);
        is_untested
            && stack.ledger.is_built(layer.record)
            && !pending::has_step_below(stack, layer.name)
    };
    // What stands on a failing layer would only repeat its failure, and what stands on an outdated
    // one is about to change.
    let sound = stack
        .live()
        .take_while(|it| it.record.failing.is_none() && !it.facts.outdated);
    let (layer, number) = sound
        .filter(is_due)
        .find_map(|layer| Some((layer, layer.name.slice()?)))?;
    let mut done_when = vec![number];
    done_when.extend(&layer.record.also_done_when);
    let absorbed = stack
        .layers
        .iter()
        .filter(|it| it.state == LayerState::Absorbed(layer.name));
    done_when.extend(absorbed.filter_map(|it| it.name.slice()));
    remove_superseded(stack, &mut done_when);
    Some(Ok(Action::Test(Test {
        layer: layer.name,
        subject: Subject::Slice {
            head: layer.facts.span.head.clone(),
        },
        done_when,
    })))
}

/// The test that must pass before the stack is merged up to `top` in this `manner`, or else why it
/// can't. `None` once it has passed.
pub(super) fn before_merge(stack: &Stack<'_>, top: &LayerView<'_>, manner: Manner) -> Outcome {
    let tree = merged_tree(stack, top, manner);
    let last = stack.tested().iter().find(|it| it.layer == top.name);
    let has_passed = last.is_some_and(|last| last.fault.is_none());
    // A queue tests each merge by itself, so one pass is enough to join it the first time.
    let was_ejected = |task| {
        stack
            .ledger
            .attempts(&task)
            .is_some_and(|it| it.problem.is_some())
    };
    let joins_queue = stack.rules().merge_queue && !was_ejected(Task::new(top.name, Work::Land));
    if has_passed && joins_queue {
        return None;
    }
    match last.filter(|last| last.tree == *tree).map(|it| &it.fault) {
        Some(None) => return None,
        Some(Some(Fault::Trunk { problem, .. })) => {
            let problem = problem.clone();
            return Some(Err(Cause::RedTrunk { problem }));
        }
        // Its repair changed nothing, perhaps because the failure comes and goes.
        Some(Some(Fault::Layer { .. })) => {
            if let Err(cause) = stack.attempts_left(&Task::new(top.name, Work::Test)) {
                return Some(Err(cause));
            }
        }
        None if has_passed && stack.snapshot.clone.laps >= MAX_LAPS => {
            return Some(Err(Cause::TrunkKeepsMoving));
        }
        None => {}
    }
    Some(Ok(Action::Test(Test {
        layer: top.name,
        subject: Subject::Merge {
            tree: tree.clone(),
            whole: manner == Manner::Whole,
            is_lap: has_passed,
        },
        done_when: done_when_up_to(stack, top.name),
    })))
}

/// The test of what was merged, if qrspi tested something else. A hosted forge merges into whatever
/// trunk has become.
pub(super) fn after_merge(stack: &Stack<'_>) -> Option<Action> {
    let merged = stack.landing_facts()?.merged_as.as_ref()?;
    let tested = &stack.ledger.tested;
    let has_passed = tested
        .iter()
        .any(|it| it.tree == merged.tree && it.fault.is_none());
    if tested.is_empty() || has_passed || stack.ledger.broke_trunk.is_some() {
        return None;
    }
    let top = stack.layers.last()?.name;
    Some(Action::Test(Test {
        layer: top,
        subject: Subject::Merged(merged.clone()),
        done_when: done_when_up_to(stack, top),
    }))
}

/// A snapshot that does not say what the merge gives has only the head to go by.
fn merged_tree<'a>(stack: &Stack<'a>, top: &LayerView<'a>, manner: Manner) -> &'a Oid {
    let tree = stack.landing_facts().and_then(|facts| match manner {
        Manner::Whole => facts.whole_tree.as_ref(),
        Manner::Prs => facts.merged_trees.get(&top.name),
    });
    tree.unwrap_or(&top.facts.span.head)
}

/// The slices whose `Done when` must hold on trunk with the stack merged up to `top`.
fn done_when_up_to(stack: &Stack<'_>, top: LayerName) -> Vec<u32> {
    let is_in = |layer: &&LayerView<'_>| match layer.state {
        LayerState::Landed => true,
        LayerState::Absorbed(lower) => !stack.is_below(top, lower),
        _ => !stack.is_below(top, layer.name),
    };
    let layers = stack.layers.iter().filter(is_in);
    let mut slices = layers.filter_map(|layer| layer.name.slice()).collect();
    remove_superseded(stack, &mut slices);
    slices
}

/// Takes out of `slices` those that another of them supersedes.
fn remove_superseded(stack: &Stack<'_>, slices: &mut Vec<u32>) {
    let plan = &stack.snapshot.plan;
    let present = slices
        .iter()
        .filter_map(|it| plan.slice(LayerName::Slice(*it)));
    let superseded: Vec<_> = present.flat_map(|slice| &slice.supersedes).collect();
    let is_superseded = |place: u32| superseded.contains(&&place);
    slices.retain(|it| {
        !plan
            .place_of(LayerName::Slice(*it))
            .is_some_and(is_superseded)
    });
}
