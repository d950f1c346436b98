//! Carries out `test`: runs the checks with no agent.

mod fault;

use qrspi_model::{
    Change, CheckFailure, Error, LayerName, MergedAs, Oid, Result, Subject, Test, Tested,
};
use qrspi_persist::LeaseMode;

use super::merged_trees;
use super::publish::check_failure;
use crate::task::checks::{self, Checks, FailedCheck};
use crate::task::verify::{self, Verdict};
use crate::task::{ActionError, TicketContext};

pub(super) fn run(cx: &TicketContext<'_>, test: &Test) -> Result<(), ActionError> {
    let mut done_when = Vec::new();
    for command in test
        .done_when
        .iter()
        .flat_map(|it| cx.snapshot.plan.done_when(*it))
    {
        if !done_when.contains(command) {
            done_when.push(command.clone());
        }
    }
    if checks::are_any(cx.runner, &done_when) {
        cx.writer.take_lease()?;
    }
    let change = match &test.subject {
        Subject::Slice { head } => test_slice(cx, test, head, &done_when)?,
        Subject::Merge { tree, whole, .. } => test_merge(cx, test, (tree, *whole), &done_when)?,
        Subject::Merged(merged) => test_merged(cx, test.layer, merged, &done_when)?,
    };
    Ok(cx.writer.publish(LeaseMode::Release, change, &[])?)
}

fn test_slice(
    cx: &TicketContext<'_>,
    test: &Test,
    head: &Oid,
    done_when: &[String],
) -> Result<Change, ActionError> {
    let failure = match verify::judge(cx, head, done_when)? {
        Verdict::Passed => None,
        Verdict::Failed(report) => Some(check_failure(cx, &report)),
        Verdict::Unjudged => return Err(ActionError::Postponed),
    };
    Ok(Change::SliceTested {
        layer: test.layer,
        done_when: test.done_when.clone(),
        failure,
    })
}

fn test_merged(
    cx: &TicketContext<'_>,
    layer: LayerName,
    merged: &MergedAs,
    done_when: &[String],
) -> Result<Change> {
    let failed = run_as_on_trunk(cx, &merged.commit, done_when)?;
    let failure = failed.map(|check| {
        let CheckFailure { report, summary } = check_failure(cx, &check.failure.explained());
        CheckFailure {
            report: qrspi_io::text::fenced(&report),
            summary: format!("at {}, {summary}", merged.commit.short()),
        }
    });
    Ok(Change::MergedTested {
        layer,
        tree: merged.tree.clone(),
        failure,
        pr: super::cleanup::landed_in(cx),
    })
}

fn test_merge(
    cx: &TicketContext<'_>,
    test: &Test,
    (tree, whole): (&Oid, bool),
    done_when: &[String],
) -> Result<Change, ActionError> {
    // The snapshot only names the tree. This writes it.
    let trees = merged_trees::up_to(cx, test.layer, &cx.snapshot.trunk, whole)?;
    if trees.last() != Some(&(test.layer, tree.clone())) {
        return Err(Error::stale("the stack no longer merges as it did").into());
    }
    let (fault, report) = match run_as_on_trunk(cx, tree, done_when)? {
        Some(check) => {
            let (fault, report) = fault::find(cx, &test.done_when, &trees, check)?;
            (Some(fault), report)
        }
        None => (None, String::new()),
    };
    let tested = Tested {
        layer: test.layer,
        tree: tree.clone(),
        fault,
    };
    Ok(Change::MergeTested { tested, report })
}

fn run_as_on_trunk(
    cx: &TicketContext<'_>,
    tree: &Oid,
    done_when: &[String],
) -> Result<Option<FailedCheck>> {
    checks::run(
        cx.runner,
        cx.ticket(),
        &cx.ledger().trunk,
        &Checks::as_on_trunk(tree, done_when),
    )
}
