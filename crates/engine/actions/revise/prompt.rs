//! What the prompts of all revisions have in common.

use qrspi_agent::Vars;
use qrspi_agent::inputs::{self, vars};
use qrspi_io::text;
use qrspi_model::{Forge, Result, Revise};

use crate::task::TicketContext;

const MAX_LOGS: usize = 10;
const MAX_LOG_BYTES: usize = 12_000;

/// The `feedback`, and the `earlier_ticket` if its edit is among that and this clone has its words.
pub(super) fn values(cx: &TicketContext<'_>, revise: &Revise) -> Result<Vars> {
    let mut earlier = String::new();
    if revise.wording.is_some()
        && let Some(copy) = cx.runner.repo.state().text(cx.ticket())
        && cx.ledger().wordings.last() == Some(&cx.objects.wording_of(&copy)?)
    {
        earlier = inputs::markdown_of(&copy);
    }
    Ok(vars([
        ("feedback", inputs::feedback(&revise.feedback)),
        ("earlier_ticket", earlier),
    ]))
}

/// The end of the log of each check that failed on the forge.
pub(super) fn check_logs(cx: &TicketContext<'_>, forge: &dyn Forge, revise: &Revise) -> String {
    let mut logs = Vec::new();
    for check in revise.failed_checks.iter().take(MAX_LOGS) {
        let log = forge
            .check_log(check)
            .unwrap_or_else(|error| format!("(its log can't be read: {error})"));
        let end = text::tail(&cx.runner.secrets.redact(&log), MAX_LOG_BYTES);
        logs.push(format!("The check {} failed:\n{end}", check.name));
    }
    logs.join("\n\n")
}
