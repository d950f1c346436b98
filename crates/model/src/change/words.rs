//! How each change reads in `qrspi log` and in events.

use super::{Change, FinishedRevision, FinishedStep, LayerVersion};
use crate::{Fault, LayerName, Once, OutboxItem, Task, Tested, Work};

impl Change {
    /// Its line in `qrspi log`. Bookkeeping has none.
    pub fn log_line(&self) -> Option<String> {
        let line = match self {
            Self::AttemptStarted { task, number: ..=1 } => format!("start {task}"),
            Self::AttemptStarted { task, number } => format!("start {task}, attempt {number}"),
            Self::GaveUp { task, problem } => format!("give up on {task}: {problem}"),
            Self::Postponed {
                trunk_fails: true, ..
            } => "wait, since trunk fails verify".into(),
            Self::StepFinished(step) => step_line(step),
            Self::Revised(revision) => revision_line(revision),
            Self::Amended(amendment) => match &amendment.version {
                Some(new) => format!("amend {} ({})", new.layer, new.span.head.short()),
                None => format!("amend {}, which needs no change", amendment.layer),
            },
            Self::Rearranged { dropped, order } => match &dropped[..] {
                [] => format!("put the slices in the order {}", LayerName::list(order)),
                _ => format!("drop {}", LayerName::list(dropped.iter().rev())),
            },
            Self::Asked(asked) => format!("stop {} to ask", asked.task),
            Self::Answered { task, .. } => format!("take the answer for {task}"),
            Self::LearningBegun { from } => {
                let tickets: Vec<_> = from.iter().map(ToString::to_string).collect();
                format!("gather the reviews of {}", tickets.join(", "))
            }
            Self::CaughtUp { stage, .. } => format!("catch up with trunk for the {stage} stage"),
            Self::Restacked {
                onto,
                moved,
                conflict,
            } => {
                let line = format!("restack {} onto {onto}", moved_names(moved));
                match conflict {
                    Some(conflict) => format!("{line}, resolving a conflict in {}", conflict.layer),
                    None => line,
                }
            }
            Self::Reset {
                to, by, discarded, ..
            } if discarded.is_empty() => {
                format!("reset to the {to} for {by}")
            }
            Self::Reset {
                to, by, discarded, ..
            } => {
                let bottom_first = LayerName::list(discarded.iter().rev());
                format!("reset to the {to} for {by}, discarding {bottom_first}")
            }
            Self::BranchRestored { branch } => format!("restore {branch}"),
            Self::BranchDeleted { branch, head } => {
                format!("delete {branch}, which was at {}", head.short())
            }
            Self::PrOpened { layer, pr, .. } => match &pr.url {
                Some(url) => format!("open PR {} for {layer}: {url}", pr.number),
                None => format!("open PR {} for {layer}", pr.number),
            },
            Self::PrReopened { pr } => format!("reopen PR {}", pr.number),
            Self::PrRetargeted { pr, base } => format!("retarget PR {} to {base}", pr.number),
            Self::PrDequeued { pr } => format!("take PR {} out of the merge queue", pr.number),
            Self::DoneOnce { what, .. } => once_line(what),
            Self::Delivered { item } => return delivery_line(item),
            Self::SliceTested { layer, failure, .. } => match failure {
                Some(failure) => format!("check {layer} again: {}", failure.summary),
                None => format!("check {layer} again: it passes"),
            },
            Self::MergeTested { tested, .. } => tested_line(tested),
            Self::MergedTested { failure, .. } => match failure {
                Some(failure) => format!("test what was merged: {}", failure.summary),
                None => "test what was merged: it passes".into(),
            },
            Self::LandingOffered(landing) => {
                let layers = LayerName::list(landing.layers.iter().map(|merge| &merge.layer));
                format!("offer {layers} to trunk as {}", landing.head.short())
            }
            Self::LandingPrOpened { pr } => format!("open PR {} for the landing", pr.number),
            Self::PutBack { .. } => "stop the landing, and put the stack back".into(),
            Self::MergeStarted { layers } => format!("start merging {}", LayerName::list(layers)),
            Self::Merged { layers, pr, trunk } => {
                format!(
                    "merge {} into {trunk} (PR {})",
                    LayerName::list(layers),
                    pr.number
                )
            }
            Self::MergeQueued { layers, pr, trunk } => {
                format!(
                    "queue {} for {trunk} (PR {})",
                    LayerName::list(layers),
                    pr.number
                )
            }
            Self::MergeRefused { layers, refusal } => {
                format!(
                    "the forge refused to merge {}: {}",
                    LayerName::list(layers),
                    refusal.why
                )
            }
            Self::Finished { .. } => "clean up: the ticket is done".into(),
            Self::Paused => "pause".into(),
            Self::Resumed { .. } => "resume".into(),
            Self::Retried => "try again".into(),
            Self::Abandoned { .. } => "abandon".into(),
            Self::Undone(undo) => format!("undo \"{}\"", undo.undoes),
            Self::ExternalChangesSeen(_)
            | Self::LeaseTaken { .. }
            | Self::LeaseReleased
            | Self::StageBegun { .. }
            | Self::AttemptFailed { .. }
            | Self::AttemptRefunded { .. }
            | Self::AttemptsHalted { .. }
            | Self::Postponed { .. }
            | Self::CriticStarted { .. }
            | Self::AgentCharged { .. }
            | Self::RunRefunded { .. }
            | Self::TrunkChecked { .. }
            | Self::DiscardedBranchSeen { .. }
            | Self::PrLost { .. }
            | Self::LandingBegun(_)
            | Self::SkippedOnce { .. }
            | Self::Dropped { .. }
            | Self::LandingSummarized { .. } => return None,
        };
        Some(line)
    }

    /// The words of its `did` event, if it has one. Starts and setbacks have events of other kinds.
    pub fn announcement(&self) -> Option<String> {
        match self {
            Self::AttemptStarted { .. }
            | Self::GaveUp { .. }
            | Self::Postponed { .. }
            | Self::BranchDeleted { .. }
            | Self::MergeStarted { .. } => None,
            Self::Finished { .. } => Some("clean up".into()),
            _ => self.log_line(),
        }
    }
}

fn step_line(step: &FinishedStep) -> String {
    let task = Task::new(step.version.layer, Work::Step(step.step.clone()));
    let head = step.version.span.head.short();
    match step.outcome.failure {
        Some(_) => format!("finish {task}, though its checks fail ({head})"),
        None => format!("finish {task} ({head})"),
    }
}

fn revision_line(revision: &FinishedRevision) -> String {
    let layer = revision.task.layer;
    match &revision.version {
        Some(version) if revision.changed => {
            format!("revise {layer} ({})", version.span.head.short())
        }
        _ if revision.replies.is_empty() => format!("check {layer} again, with no change"),
        _ => format!("answer on {layer}, with no change"),
    }
}

fn tested_line(tested: &Tested) -> String {
    let outcome = match &tested.fault {
        None => "it passes".into(),
        Some(Fault::Trunk { problem, .. }) => format!("trunk fails by itself, {problem}"),
        Some(Fault::Layer { layer, problem, .. }) => format!("with {layer}, {problem}"),
    };
    format!("test {} as it would be on trunk: {outcome}", tested.layer)
}

fn once_line(what: &Once) -> String {
    match what {
        Once::Tell { pr, .. } => format!("say on PR {} that a person is needed", pr.number),
        Once::AskAgain { pr, reviewer } => {
            format!("ask {reviewer} to approve PR {} again", pr.number)
        }
        Once::AskForLanding { pr, .. } => {
            format!(
                "ask on PR {} for the approval that trunk requires",
                pr.number
            )
        }
        Once::Rerun { .. } => "run the failed checks again".into(),
        Once::Link { prs } => format!("link {} PRs into a stack", prs.len()),
    }
}

fn delivery_line(item: &OutboxItem) -> Option<String> {
    match item {
        OutboxItem::Comment { pr, .. } => Some(format!(
            "reply to {} on PR {}",
            item.replies_to()?,
            pr.number
        )),
        OutboxItem::Close { pr } => Some(format!("close PR {}", pr.number)),
        _ => None,
    }
}

fn moved_names(moved: &[LayerVersion]) -> String {
    LayerName::list(moved.iter().map(|version| &version.layer))
}
