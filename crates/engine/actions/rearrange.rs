//! Carries out `rearrange`: one write gives the ledger the plan's slices. The `submit` and the
//! `restack` that follow move the PRs and the branches.

use qrspi_model::{Change, Rearrange, Result};
use qrspi_persist::LeaseMode;

use crate::task::TicketContext;

pub(super) fn run(cx: &TicketContext<'_>, rearrange: &Rearrange) -> Result<()> {
    let change = Change::Rearranged {
        dropped: rearrange.drop.clone(),
        order: rearrange.order.clone(),
    };
    cx.writer.publish(LeaseMode::Release, change, &[])
}
