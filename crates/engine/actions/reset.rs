//! Carries out `reset`: one write marks the later layers as discarded. The `submit` that follows
//! closes their PRs and deletes their branches.

use qrspi_model::{Change, Reset, Result};
use qrspi_persist::LeaseMode;

use crate::task::TicketContext;

pub(super) fn run(cx: &TicketContext<'_>, reset: &Reset) -> Result<()> {
    let Reset { to, by, discard } = reset;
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
         again, this layer is rebuilt in a new pull request, keeping what still holds"
    ));
    let change = Change::Reset {
        to: *to,
        by: by.clone(),
        discarded: discard.clone(),
        reason,
    };
    cx.writer.publish(LeaseMode::Release, change, &[])
}
