//! What revising and amending a slice have in common: the material in their prompts, and the new
//! summary that the agent writes.

use qrspi_agent::inputs::{self, vars};
use qrspi_agent::{Vars, has_section, section, split_section, with_section};
use qrspi_git::TaskResult;
use qrspi_model::{LayerName, Result, Span};
use qrspi_persist::ArtifactStore;

use super::code::CodeWorkspace;
use super::context::TicketContext;
use super::documents::documents_of;
use super::errors::AttemptError;
use super::message;
use super::workspace::Workspace;

/// The section of a slice's log that opens its PR.
const DONE: &str = "Done";

/// All that an agent is told of the slice `layer`, whose commits are `span`.
pub(crate) fn values(
    cx: &TicketContext<'_>,
    layer: LayerName,
    span: &Span,
    code: &CodeWorkspace<'_>,
) -> Result<Vars> {
    let pipeline = cx.snapshot.active_pipeline();
    let sources = cx.sources(cx.snapshot.documents_or(&span.head));
    let first_step = pipeline.slice.first();
    let brief = first_step.and_then(|step| inputs::for_step(pipeline, step, layer, &sources).ok());
    let mut brief = brief.unwrap_or_default();
    // The ticket and the design have places of their own.
    let ticket = inputs::ticket(&sources);
    let kept = pipeline.design.iter().filter(|step| pipeline.keeps(step));
    let mut design = documents_of(kept, &sources);
    design.retain(|_, text| brief.values().all(|given| given != text.trim()));
    brief.retain(|_, text| *text != ticket);

    let message = cx.ledger().layer(layer).and_then(|it| it.message.clone());
    let log = log_with_summary(cx, layer, span);
    let summary = log.map(|(_, log)| section(&log, DONE).to_owned());
    let mut values = code
        .brief
        .as_ref()
        .map(|it| it.vars.clone())
        .unwrap_or_default();
    values.extend(vars([
        ("ticket", ticket),
        ("design", inputs::tagged(&design)),
        ("brief", inputs::tagged(&brief)),
        ("diff", inputs::diff(&cx.objects.code_diff(span)?)),
        ("summary", summary.unwrap_or_default()),
        ("commit_message", message.unwrap_or_default()),
    ]));
    Ok(values)
}

/// The agent's reply, without the summary and the commit message that may end it.
pub(crate) fn reply(cx: &TicketContext<'_>, workspace: &Workspace<'_>) -> Result<String, String> {
    let (reply, _) = message::split(cx, &workspace.reply()?);
    Ok(split_section(&reply, "Summary").0)
}

/// Gives `result` the commit message and the summary that the agent wrote, if it did.
pub(crate) fn take_endings(
    cx: &TicketContext<'_>,
    layer: LayerName,
    span: &Span,
    workspace: &Workspace<'_>,
    result: &mut TaskResult,
) -> Result<(), AttemptError> {
    result.message = message::checked(cx, workspace)?;
    let (reply, _) = message::split(cx, &workspace.reply().unwrap_or_default());
    if let (_, Some(summary)) = split_section(&reply, "Summary")
        && let Some((name, log)) = log_with_summary(cx, layer, span)
    {
        result.logs.push((name, with_section(&log, DONE, &summary)));
        result.has_summary = true;
    }
    Ok(())
}

/// The name and text of the first log of `layer` that says what was done.
fn log_with_summary(
    cx: &TicketContext<'_>,
    layer: LayerName,
    span: &Span,
) -> Option<(String, String)> {
    let store = ArtifactStore::new(&cx.runner.repo, cx.snapshot, &span.head);
    let logs = store.of_layer(layer).ok()?;
    logs.into_iter().find(|(_, log)| has_section(log, DONE))
}
