//! Draws a ticket: its stack as a tree, and what it waits for.

use console::style;
use qrspi::TicketView;
use qrspi::model::{Action, Cause, LayerStatus, Ledger, Reason, Wait};

use super::notes::{Tone, notes_on};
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
        draw_layers(view);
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

fn draw_layers(view: &TicketView) {
    let layers = &view.decision.layers;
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
        let standing = describe(view, layer);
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

fn describe(view: &TicketView, layer: &LayerStatus) -> String {
    let colored = |(tone, words)| {
        let words = style(safe(words));
        let words = match tone {
            Tone::Plain => words,
            Tone::Good => words.green(),
            Tone::Warn => words.yellow(),
            Tone::Bad => words.red(),
        };
        words.to_string()
    };
    Vec::from_iter(notes_on(view, layer).into_iter().map(colored)).join(", ")
}
