//! Draws a ticket: its stack as a tree, and what it waits for.

use console::{StyledObject, style};
use qrspi::TicketView;
use qrspi::model::{Action, Cause, LayerName, LayerState, LayerStatus, Ledger, Reason, Wait};

use super::terminal::{self, hanging, out, safe};

pub fn draw(view: &TicketView) {
    let ticket = &view.snapshot.ticket;
    let layers = &view.decision.layers;
    let id = style(ticket).bold();
    if view.title.is_empty() {
        out(id);
    } else {
        out(hanging(&format!("{id}  "), "    ", &safe(&view.title)).trim_end());
    }
    if let Some(ledger) = view.snapshot.ledger().filter(|_| !layers.is_empty()) {
        out(format!("  {}", safe(&ledger.trunk)));
        draw_layers(layers, asking_layer(view));
    }
    let action = &view.decision.action;
    if let Some(wait) = action.wait() {
        draw_wait(view, wait);
    } else {
        out(format!("  {}", style(headline(action)).bold().cyan()));
        out(hanging(
            "    ",
            "    ",
            &format!("`qrspi work {ticket}` will {}", safe(action)),
        ));
    }
}

/// Says in two words what comes next, like `wait: review`.
pub fn headline(action: &Action) -> String {
    match action.wait() {
        Some(wait) => format!("wait: {}", wait.reason),
        None => format!("next: {}", action.name()),
    }
}

/// Draws what a ticket's agents have cost, task by task.
pub fn draw_spend(ledger: &Ledger) {
    let mut rows = Vec::new();
    for (task, spend) in &ledger.spend_by_task {
        rows.push([
            format!("    {}", safe(task).trim_start_matches("the ")),
            spend.to_string(),
        ]);
    }
    rows.push(["    in all".into(), ledger.spend.to_string()]);
    out(format!("  {}", style("cost").bold()));
    terminal::table(rows);
}

/// The layer whose agent waits for an answer.
pub fn asking_layer(view: &TicketView) -> Option<LayerName> {
    let mut causes = view.decision.action.wait()?.causes.iter();
    causes.find_map(|cause| match cause {
        Cause::Question { task, .. } => Some(task.layer),
        _ => None,
    })
}

fn draw_layers(layers: &[LayerStatus], asking: Option<LayerName>) {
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
        let head = style(layer.head.short()).dim().to_string();
        let standing = if asking == Some(layer.name) {
            style("needs an answer").yellow().to_string()
        } else {
            describe(layer)
        };
        [format!("  {twig} {}", layer.name), pr, head, standing]
    };
    terminal::table(layers.iter().enumerate().map(row));
}

fn draw_wait(view: &TicketView, wait: &Wait) {
    let headline = style(headline(&view.decision.action)).bold();
    out(format!(
        "  {}",
        if wait.reason == Reason::Done {
            headline.green()
        } else {
            headline.yellow()
        }
    ));
    for line in wait.detail.lines() {
        out(hanging("    - ", "      ", &safe(line)));
    }
    if wait.reason == Reason::Review && wait.causes.iter().any(Cause::needs_person) {
        let unapproved = view
            .open_layers()
            .filter(|open| open.status.awaits_approval());
        for url in unapproved.filter_map(|open| open.pr_ref.url.as_ref()) {
            out(format!("    {}", safe(url)));
        }
        out(format!(
            "    To read it here: qrspi review {}",
            view.snapshot.ticket
        ));
    }
}

/// How a layer stands, in a few words.
fn describe(layer: &LayerStatus) -> String {
    match layer.state {
        LayerState::Building => "being built".into(),
        LayerState::Closed => style("closed").red().to_string(),
        LayerState::Absorbed(lower) => format!("merged into {lower}"),
        LayerState::Landed => style("landed").green().to_string(),
        LayerState::Open => {
            let mut notes = Vec::new();
            if layer.approved {
                let approvers = safe(layer.approvers.join(", "));
                notes.push(
                    style(format!("approved by {approvers}"))
                        .green()
                        .to_string(),
                );
            }
            notes.extend(
                layer
                    .causes
                    .iter()
                    .filter_map(note_on)
                    .map(|note| note.to_string()),
            );
            notes.dedup();
            notes.join(", ")
        }
    }
}

fn note_on(cause: &Cause) -> Option<StyledObject<&'static str>> {
    Some(match cause {
        Cause::ChangesRequested { .. } => style("changes requested").red(),
        Cause::NeedsApproval { .. } | Cause::NeedsLandingApproval { .. } => {
            style("needs review").yellow()
        }
        Cause::ApprovalInDoubt { .. } => style("in doubt").yellow(),
        Cause::Outdated { .. } => style("out of date").yellow(),
        Cause::Draft { .. } => style("draft").yellow(),
        Cause::OpenThread { .. } => style("open thread").yellow(),
        Cause::ChecksFailed { .. } => style("checks fail").red(),
        _ if cause.reason() == Reason::Checks => style("checks pending").yellow(),
        _ => return None,
    })
}
