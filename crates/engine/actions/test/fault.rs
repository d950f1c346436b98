//! Finds where the checks of a merge begin to fail: on trunk, or with one of the layers.

use qrspi_model::{CheckFailure, Fault, LayerName, Oid, Result};

use crate::actions::merged_trees::LayerTree;
use crate::actions::publish::check_failure;
use crate::task::checks::{self, Checks, FailedCheck};
use crate::task::{ActionError, TicketContext, verify};

/// The fault behind `check`, which fails on the last of `trees`, and a report of it. `slices` are
/// those whose `Done when` was run.
pub(super) fn find(
    cx: &TicketContext<'_>,
    slices: &[u32],
    trees: &[LayerTree],
    check: FailedCheck,
) -> Result<(Fault, String), ActionError> {
    let commit = cx.snapshot.trunk.clone();
    let mut suspects = trees;
    if check.may_be_trunks
        && let Some(FailedCheck { failure, .. }) = run(cx, &Checks::as_on_trunk(&commit, &[]))?
    {
        if !cx.ledger().red_trunk.is_some_and(|red| red.overruled) {
            let problem =
                verify::trunks_problem(cx, &commit, &failure)?.ok_or(ActionError::Postponed)?;
            let report = check_failure(cx, &failure.report).report;
            return Ok((Fault::Trunk { commit, problem }, report));
        }
        // A person has said that mending trunk is this ticket's job, which falls to its last layer.
        suspects = &trees[trees.len() - 1..];
    }

    let owns_command = |slice: &u32| {
        let mut commands = cx.snapshot.plan.done_when(*slice).iter();
        commands.any(|it| Some(it) == check.done_when.as_ref())
    };
    let owner = slices.iter().copied().find(owns_command);
    let ((mut layer, tree), check) = first_failure(cx, suspects, owner, check)?;
    let (bottom, _) = trees[0];
    if bottom.slice().is_none()
        && layer.slice().is_some()
        && passes_without_documents(cx, &tree, &check)?
    {
        // A slice's agent sees no documents, so it could do nothing about them.
        layer = bottom;
    }

    let CheckFailure { report, summary } = check_failure(cx, &check.failure.explained());
    let base = cx
        .snapshot
        .layer(bottom)
        .map_or(&commit, |it| &it.span.base);
    let fault = Fault::Layer {
        layer,
        base: base.clone(),
        done_when: owner,
        problem: summary,
    };
    Ok((fault, report + &explain(cx, layer, owner)))
}

/// The first of `trees` on which `check` fails, and how it fails there, by halving them. It fails on
/// the last. If it is the `Done when` of the slice `owner`, the search starts there.
fn first_failure(
    cx: &TicketContext<'_>,
    trees: &[LayerTree],
    owner: Option<u32>,
    mut check: FailedCheck,
) -> Result<(LayerTree, FailedCheck)> {
    let ledger = cx.ledger();
    let may_be_at_fault = |(layer, _): &&LayerTree| {
        owner.is_none_or(|slice| !ledger.is_below(*layer, LayerName::Slice(slice)))
    };
    let mut suspects: Vec<_> = trees.iter().filter(may_be_at_fault).collect();
    if suspects.is_empty() {
        suspects.extend(trees.last());
    }
    // A layer that leaves the tree as it was can't be at fault.
    suspects.dedup_by_key(|(_, tree)| tree);

    let mut lowest = 0;
    let mut highest = suspects.len() - 1;
    while lowest < highest {
        let middle = lowest.midpoint(highest);
        match run(cx, &only(&check, &suspects[middle].1))? {
            Some(failed) => {
                check = failed;
                highest = middle;
            }
            None => lowest = middle + 1,
        }
    }
    Ok((suspects[highest].clone(), check))
}

fn passes_without_documents(
    cx: &TicketContext<'_>,
    tree: &Oid,
    check: &FailedCheck,
) -> Result<bool> {
    let checks = Checks {
        with_documents: false,
        ..only(check, tree)
    };
    Ok(run(cx, &checks)?.is_none())
}

/// Just the command of `check`, on `tree`.
fn only<'a>(check: &'a FailedCheck, tree: &'a Oid) -> Checks<'a> {
    Checks {
        with_verify: check.done_when.is_none(),
        ..Checks::as_on_trunk(tree, check.done_when.as_slice())
    }
}

fn run(cx: &TicketContext<'_>, checks: &Checks<'_>) -> Result<Option<FailedCheck>> {
    checks::run(cx.runner, cx.ticket(), &cx.ledger().trunk, checks)
}

/// What a report adds, so that an agent or a person knows why an approved `layer` now fails.
fn explain(cx: &TicketContext<'_>, layer: LayerName, owner: Option<u32>) -> String {
    let trunk = cx.ledger().trunk;
    let tip = cx.snapshot.trunk.short();
    let mut text = format!("\n\nIt fails with {layer} merged into {trunk}, which is at {tip}.");
    let earlier = owner
        .map(LayerName::Slice)
        .filter(|it| cx.ledger().is_below(*it, layer));
    if let Some(slice) = earlier.and_then(|it| cx.snapshot.plan.place_of(it)) {
        text += &format!(
            " It is the Done when of slice {slice}. If {layer} is meant to end that, its section of \
             the plan needs the line `Supersedes: slice {slice}`."
        );
    }
    text
}
