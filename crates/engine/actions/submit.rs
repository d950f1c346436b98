//! Carries out `submit`: makes the forge agree with the ledger.

use qrspi_git::RefUpdate;
use qrspi_model::{
    Change, Error, ErrorKind, Forge, LayerName, NewPr, Once, OutboxItem, PrChange, PrRef, Result,
    SubmitStep, Tracker,
};
use qrspi_persist::LeaseMode;

use super::outbox::{deliver_if, deliver_outbox};
use super::{ask, describe, put_back};
use crate::task::TicketContext;

pub(super) fn run(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    tracker: &dyn Tracker,
    steps: &[SubmitStep],
) -> Result<()> {
    if steps.contains(&SubmitStep::RecordCancellation) {
        return cx.writer.flush();
    }
    // Two workers that set the same base or text do no harm, so that is not worth a push for the
    // lease.
    let only_describes = cx
        .ledger()
        .outbox
        .iter()
        .all(|item| *item == OutboxItem::Describe);
    let only_retargets = steps
        .iter()
        .all(|step| matches!(step, SubmitStep::Retarget { .. }));
    if !(only_describes && only_retargets) {
        cx.writer.lease_for_forge(None)?;
    }
    // A dropped slice's branch is deleted only once the PR above it has another base.
    deliver_if(cx, forge, |item| {
        !matches!(item, OutboxItem::DeleteBranch { .. })
    })?;
    for step in steps {
        cx.runner.cancel.check()?;
        cx.writer.confirm_lease()?;
        run_step(cx, forge, tracker, step.clone())?;
    }
    // The steps add to the outbox, as with a new PR's request for review.
    deliver_outbox(cx, forge)?;
    describe::update_all(cx, forge, tracker)?;
    cx.writer.record(Change::Delivered {
        item: OutboxItem::Describe,
    });
    cx.writer.flush()
}

fn run_step(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    tracker: &dyn Tracker,
    step: SubmitStep,
) -> Result<()> {
    let change = match step {
        SubmitStep::Restore { layer, head } => {
            let branch = cx.branch(layer);
            let update = RefUpdate::branch(&branch, None, Some(&head));
            return cx.writer.publish(
                LeaseMode::Keep,
                Change::BranchRestored { branch },
                &[update],
            );
        }
        SubmitStep::Open {
            layer,
            base,
            draft,
            reviewers,
        } => {
            let pr = open(cx, forge, tracker, layer, base, draft)?;
            Change::PrOpened {
                layer,
                pr,
                reviewers,
            }
        }
        SubmitStep::OpenLanding { branch } => {
            let pr = match forge.find_open(&branch)? {
                Some(pr) => pr,
                None => forge.open(&describe::landing_pr(cx, tracker, branch))?,
            };
            Change::LandingPrOpened { pr }
        }
        SubmitStep::PutBack { tip } => return put_back::run(cx, forge, tip),
        SubmitStep::TakeAnswers { task, comments } => {
            // Replies go out only once the ledger has the answers.
            let change = ask::answered(cx, task, &comments);
            return cx.writer.publish(LeaseMode::Keep, change, &[]);
        }
        SubmitStep::RecordCancellation => return Ok(()),
        SubmitStep::Reopen { layer, pr } => reopen(cx, forge, layer, pr)?,
        SubmitStep::Retarget { pr, base } => {
            forge
                .update(&pr, &PrChange::Base(base.clone()))
                .map_err(refusal_as_stale)?;
            Change::PrRetargeted { pr, base }
        }
        SubmitStep::Dequeue { pr } => {
            forge.update(&pr, &PrChange::Dequeue)?;
            Change::PrDequeued { pr }
        }
        SubmitStep::Once { key, what } => match do_once(cx, forge, what) {
            Ok(what) => Change::DoneOnce { key, what },
            Err(error) if error.kind == ErrorKind::Refused => {
                cx.warn(format!("going on without it: {error}"));
                Change::SkippedOnce { key }
            }
            Err(error) => return Err(error),
        },
    };
    cx.writer.record(change);
    Ok(())
}

/// Opens a PR for `layer`. It looks first, since an earlier run may have opened one and died.
fn open(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    tracker: &dyn Tracker,
    layer: LayerName,
    base: String,
    draft: bool,
) -> Result<PrRef> {
    let head = cx.branch(layer);
    if let Some(pr) = forge.find_open(&head)? {
        return Ok(pr);
    }
    let title = describe::title(cx, layer)?;
    let body = describe::body(cx, forge, tracker, layer, "")?;
    let opened = forge.open(&NewPr {
        head,
        base,
        title,
        body,
        draft,
    });
    opened.map_err(|error| error.while_doing(format!("can't open a PR for {layer}")))
}

fn reopen(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    layer: LayerName,
    pr: PrRef,
) -> Result<Change> {
    match forge.update(&pr, &PrChange::Reopen) {
        Ok(()) => Ok(Change::PrReopened { pr }),
        Err(error) if error.kind == ErrorKind::Refused => {
            let number = pr.number;
            cx.warn(format!(
                "PR {number} can't be reopened, so {layer} gets a new one: {error}"
            ));
            Ok(Change::PrLost { layer })
        }
        Err(error) => Err(error),
    }
}

/// A forge retargets a PR by itself a moment after its base is deleted, and then refuses to do it
/// again. Reading once more shows that.
fn refusal_as_stale(error: Error) -> Error {
    match error.kind {
        ErrorKind::Refused => error.with_kind(ErrorKind::Stale),
        _ => error,
    }
}

/// Does `what`, and gives it as the ledger should record it.
fn do_once(cx: &TicketContext<'_>, forge: &dyn Forge, mut what: Once) -> Result<Once> {
    match &mut what {
        // The comment goes out through the outbox.
        Once::Tell { text, .. } => *text = cx.sanitize(text),
        Once::AskAgain { pr, reviewer } => {
            forge.request_review(pr, std::slice::from_ref(reviewer))?
        }
        Once::AskForLanding {
            pr,
            reviewers,
            text,
        } => {
            *text = cx.sanitize(text);
            // One name that the forge turns down must not keep the comment from being posted.
            match forge.request_review(pr, reviewers) {
                Err(error) if error.kind == ErrorKind::Refused => cx.warn(error.to_string()),
                outcome => outcome?,
            }
        }
        Once::Rerun { reruns } => {
            for rerun in reruns {
                forge.rerun(rerun)?;
            }
        }
        Once::Link { prs } => forge.link_stack(prs)?,
    }
    Ok(what)
}
