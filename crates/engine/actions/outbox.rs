//! Makes the writes to the forge that wait in the ledger.

use qrspi_model::{Forge, OutboxItem, Result};
use qrspi_persist::deliver;

use crate::task::TicketContext;

pub(super) fn deliver_outbox(cx: &TicketContext<'_>, forge: &dyn Forge) -> Result<()> {
    deliver_if(cx, forge, |_| true)
}

pub(super) fn deliver_if(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    is_due: fn(&OutboxItem) -> bool,
) -> Result<()> {
    for refusal in deliver(&cx.runner.repo, forge, cx.writer, is_due)? {
        cx.warn(format!(
            "the forge refused a write, which is dropped: {refusal}"
        ));
    }
    Ok(())
}
