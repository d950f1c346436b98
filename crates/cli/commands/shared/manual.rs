//! What `pause`, `resume`, `abandon` and `undo` have in common.

use qrspi::Engine;
use qrspi::model::{EventKind, Result, TicketId};

use super::options::TicketArg;
use crate::context::App;

/// Makes one `call`, prints the words that it gives, and then shows the ticket as it is left.
pub fn run(
    app: &App,
    ticket: &TicketArg,
    call: impl FnOnce(&Engine, &TicketId) -> Result<String>,
) -> Result<()> {
    let ticket = ticket.id()?;
    // The change that was asked for is the command's result, and is not shown as progress too.
    let (to_result, result) = crossbeam_channel::unbounded();
    let progress = app.progress.clone();
    let builder = app.builder().events(move |event| match event.kind {
        EventKind::Did {
            change: Some(change),
            ..
        } if change.is_manual() => _ = to_result.send(change),
        _ => progress.show(&event),
    });
    let engine = builder.build()?;

    let detail = call(&engine, &ticket)?;
    app.progress.clear();
    app.did_with_change(&engine, &ticket, &detail, result.try_recv().ok());
    app.show(&engine, &engine.view(&ticket)?);
    Ok(())
}
