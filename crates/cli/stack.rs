//! Draws a ticket: its stack as a tree, and what it waits for.

use console::style;
use qrspi::View;
use qrspi::model::{Action, Cause, LayerState, LayerStatus, Ledger, Reason, Spend};
use serde_json::{Value, json};

use crate::terminal::{self, hanging, out, safe};

pub fn draw(view: &View) {
    let ticket = &view.snapshot.ticket;
    let layers = &view.decision.layers;
    out(hanging(
        &format!("{}  ", style(ticket).bold()),
        "    ",
        &safe(&view.title),
    )
    .trim_end());
    if let Some(record) = view.snapshot.record.as_ref().filter(|_| !layers.is_empty()) {
        out(format!("  {}", safe(&record.ledger.trunk)));
        let row = |(index, layer): (usize, &LayerStatus)| {
            let twig = if index + 1 == layers.len() {
                "└─"
            } else {
                "├─"
            };
            let pr = layer
                .pr
                .as_ref()
                .map_or(String::new(), |pr| format!("PR {}", pr.number));
            [
                format!("  {twig} {}", layer.name),
                pr,
                style(layer.head.short()).dim().to_string(),
                state(layer),
            ]
        };
        terminal::table(&Vec::from_iter(layers.iter().enumerate().map(row)));
    }
    match &view.decision.action {
        Action::Wait(wait) => {
            let headline = style(format!("wait: {}", wait.reason)).bold();
            out(format!(
                "  {}",
                if wait.reason == Reason::Done {
                    headline.green()
                } else {
                    headline.yellow()
                }
            ));
            wait.detail
                .lines()
                .for_each(|line| out(hanging("    - ", "      ", &safe(line))));
            if wait.reason == Reason::Review && wait.causes.iter().any(Cause::needs_person) {
                let links = layers
                    .iter()
                    .filter(|layer| layer.state == LayerState::Open && !layer.approved);
                links
                    .filter_map(|layer| layer.pr.as_ref()?.url.as_ref())
                    .for_each(|url| out(format!("    {}", safe(url))));
                out(format!("    To read it here: qrspi review {ticket}"));
            }
        }
        action => {
            out(format!(
                "  {}",
                style(format!("next: {}", action.name())).bold().cyan()
            ));
            out(hanging(
                "    ",
                "    ",
                &format!("`qrspi work {ticket}` will {}", safe(action)),
            ));
        }
    }
}

/// What a ticket's agents have cost, task by task.
pub fn draw_spend(ledger: &Ledger) {
    let row = |name: String, spend: &Spend| [format!("    {name}"), spend.to_string()];
    let rows = ledger
        .spend_by_task
        .iter()
        .map(|(task, spend)| row(safe(task).trim_start_matches("the ").into(), spend));
    out(format!("  {}", style("cost").bold()));
    terminal::table(&Vec::from_iter(
        rows.chain([row("in all".into(), &ledger.spend)]),
    ));
}

/// How a layer stands, in a few words.
fn state(layer: &LayerStatus) -> String {
    let approved = || {
        style(format!("approved by {}", safe(layer.approvers.join(", "))))
            .green()
            .to_string()
    };
    let note = |cause: &Cause| match cause {
        Cause::ChangesRequested { .. } => Some(style("changes requested").red()),
        Cause::NeedsApproval { .. } => Some(style("needs review").yellow()),
        Cause::Draft { .. } => Some(style("draft").yellow()),
        Cause::OpenThread { .. } => Some(style("open thread").yellow()),
        Cause::ChecksFailed { .. } => Some(style("checks fail").red()),
        _ => (cause.reason() == Reason::Checks).then(|| style("checks pending").yellow()),
    };
    match layer.state {
        LayerState::Building => "being built".into(),
        LayerState::Closed => style("closed").red().to_string(),
        LayerState::Absorbed(lower) => format!("merged into {lower}"),
        LayerState::Landed => style("landed").green().to_string(),
        LayerState::Open => {
            let mut notes = Vec::from_iter(layer.approved.then(approved));
            notes.extend(
                layer
                    .causes
                    .iter()
                    .filter_map(note)
                    .map(|note| note.to_string()),
            );
            notes.dedup();
            notes.join(", ")
        }
    }
}

/// Where a command that acts has left a ticket, as the last of its events.
pub fn as_event(view: &View) -> Value {
    let mut event = as_json(view);
    event["event"] = "status".into();
    event
}

/// A ticket as `status --json` has it.
pub fn as_json(view: &View) -> Value {
    let action = &view.decision.action;
    let layer = |layer: &LayerStatus| {
        json!({
            "name": layer.name,
            "branch": layer.branch,
            "head": layer.head,
            "pr": layer.pr.as_ref().map(|pr| pr.number),
            "url": layer.pr.as_ref().and_then(|pr| pr.url.as_ref()),
            "approved": layer.approved,
            "landed": layer.state == LayerState::Landed,
        })
    };
    json!({
        "ticket": view.snapshot.ticket,
        "title": view.title,
        "worktree": view.worktree.as_ref().map(|path| path.to_string_lossy()),
        "action": action.name(),
        "reason": action.wait().map(|wait| wait.reason),
        "detail": action.to_string(),
        "causes": action.wait().map_or(&[][..], |wait| &wait.causes),
        "layers": view.decision.layers.iter().map(layer).collect::<Vec<_>>(),
        "pipeline": view.snapshot.record.as_ref().map_or(&view.snapshot.pipeline, |record| &record.ledger.pipeline).name,
        "spend_by_task": view.snapshot.record.as_ref().map_or(&[][..], |record| &record.ledger.spend_by_task),
        "spend": view.snapshot.record.as_ref().map(|record| record.ledger.spend).unwrap_or_default(),
    })
}
