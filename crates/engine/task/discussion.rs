//! Gives an agent that gets the ticket its comments and its images too.

use std::fs;

use qrspi_agent::inputs::{self, vars};
use qrspi_model::{Context, Discussion, ErrorKind, Image, Result};
use qrspi_persist::ticket_text;

use super::context::TicketContext;
use super::prompts::Prompt;
use super::workspace::Workspace;

/// What follows `prompt`. It is empty if that does not hold the ticket, as research's does not.
pub(super) fn note(
    cx: &TicketContext<'_>,
    prompt: &Prompt,
    workspace: &Workspace<'_>,
) -> Result<String> {
    let ticket = ticket_text(&cx.runner.repo, cx.snapshot).map(|it| inputs::markdown_of(&it));
    if !prompt.values.values().any(|it| Some(it) == ticket.as_ref()) {
        return Ok(String::new());
    }
    let discussion = match cx.tracker.discussion(cx.ticket()) {
        Err(error) if error.kind == ErrorKind::Cancelled => return Err(error),
        // The tracker can't stall the work.
        Err(error) => Discussion {
            left_out: vec![format!("the ticket's comments and images: {error}")],
            ..Discussion::default()
        },
        Ok(discussion) => discussion,
    };
    if discussion == Discussion::default() {
        return Ok(String::new());
    }
    for missing in &discussion.left_out {
        cx.warn(format!("the agent does not get {missing}"));
    }
    let left_out: Vec<_> = discussion
        .left_out
        .iter()
        .map(|it| format!("- {it}"))
        .collect();
    let values = vars([
        ("comments", inputs::ticket_comments(&discussion.comments)),
        ("images", save(&discussion.images, workspace)?),
        ("left_out", left_out.join("\n")),
    ]);
    let templates = &cx.runner.project.templates;
    let text = templates.render("prompts/discussion.md", &values)?;
    Ok(format!("\n{text}\n"))
}

/// Writes `images` where the agent can read them, and lists them.
fn save(images: &[Image], workspace: &Workspace<'_>) -> Result<String> {
    let mut lines = Vec::new();
    for (number, image) in (1..).zip(images) {
        let name = format!("ticket-image-{number}.{}", image.extension);
        let path = workspace.exchange.join(name);
        fs::write(&path, &image.bytes).context("can't save an image of the ticket")?;
        lines.push(format!("- {} is a copy of {}", path.display(), image.url));
    }
    Ok(lines.join("\n"))
}
