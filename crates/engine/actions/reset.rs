//! Carries out `reset`: one write marks the later layers as discarded. The `submit` that follows
//! closes their PRs and deletes their branches.

use qrspi_model::{Change, Reset, Result};
use qrspi_persist::LeaseMode;

use super::replies;
use crate::task::TicketContext;

pub(super) fn run(cx: &TicketContext<'_>, reset: &Reset) -> Result<()> {
    let Reset {
        to,
        by,
        discard,
        replaced,
    } = reset;
    let layer = cx
        .decision
        .layers
        .iter()
        .find(|layer| layer.name.stage() == *to);
    let link = match layer.and_then(|layer| layer.pr.as_ref()) {
        Some(pr) => format!(" (#{})", pr.number),
        None => String::new(),
    };
    let reason = cx.sanitize(&format!(
        "{by} requested changes on the {to}{link}, which it is built on. Once the {to} is approved \
         again, this layer is rebuilt in a new pull request, keeping what still holds, by an \
         agent that is given the comments here"
    ));
    let mut replaced = replaced.clone();
    for feedback in replaced.iter_mut().flat_map(|(_, old)| &mut old.feedback) {
        feedback.text = replies::quotable(cx, &feedback.text);
        // Each comment of a thread is in the list by itself.
        if let Some(thread) = &mut feedback.thread {
            thread.earlier.clear();
        }
    }
    let change = Change::Reset {
        to: *to,
        by: by.clone(),
        discarded: discard.clone(),
        reason,
        replaced,
    };
    cx.writer.publish(LeaseMode::Release, change, &[])
}
