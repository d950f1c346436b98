//! What the prompts of all revisions have in common.

use qrspi_agent::Vars;
use qrspi_io::text;
use qrspi_model::{Forge, Result, Revise, Step};

use crate::task::TicketContext;
use crate::task::prompts::{self, Prompt};

const MAX_LOGS: usize = 10;
const MAX_LOG_BYTES: usize = 12_000;

/// The prompt called `name`, with the context files that the stage's `steps` are given.
pub(super) fn with_context(
    cx: &TicketContext<'_>,
    name: &str,
    steps: &[Step],
    values: Vars,
) -> Result<Prompt> {
    let context: Vec<_> = steps
        .iter()
        .flat_map(|step| step.context.iter().cloned())
        .collect();
    let preface = prompts::preface(&cx.runner.project, &context, &[])?;
    Ok(Prompt {
        preface,
        ..Prompt::new(name, values)
    })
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
