//! Prints what awaits review.

use console::style;
use qrspi::model::{Comment, Layer, LayerName, PullRequest, Result, Rule, TicketId};
use qrspi::{Engine, OpenLayer, TicketView};
use serde_json::json;

use crate::context::App;
use crate::ui::notes::conversation;
use crate::ui::terminal::{self, hanging, out, safe};
use crate::ui::{json, stack};

pub fn run(app: &App, engine: &Engine, ticket: &TicketId, only: Option<LayerName>) -> Result<()> {
    let view = engine.view(ticket)?;
    let layers = match only {
        Some(_) => view.to_review(only)?,
        // An approved layer with an open thread still needs its reviewer.
        None => view
            .open_layers()
            .filter(|it| !it.status.approved || !it.status.causes.is_empty())
            .collect(),
    };
    if app.json {
        let entry = |OpenLayer { status, pr, .. }: &OpenLayer<'_>| json!({"layer": status.name, "head": status.head, "pr": pr});
        json::pretty(&layers.iter().map(entry).collect::<Vec<_>>());
        return Ok(());
    }
    if layers.is_empty() {
        out(format!("Nothing in {ticket} awaits review.\n"));
        stack::draw(&view);
        return engine.note_shown(&view, &[]);
    }
    for OpenLayer { status, pr, .. } in &layers {
        let heading = format!(
            "{} (PR {}, {} at {})",
            safe(&pr.title),
            pr.number,
            status.name,
            status.head.short()
        );
        out(style(hanging("━━ ", "   ", &heading)).bold());
        print_content(engine, &view, status.name)?;
        print_conversation(pr);
        out("");
    }
    let asking = view.question().map(|(task, _)| task.layer);
    let to_judge = layers.iter().filter(|it| Some(it.status.name) != asking);
    print_choices(ticket, to_judge.count());
    if asking.is_some() {
        out(format!("Your answer:\n  qrspi answer {ticket} -m TEXT"));
    }
    let names: Vec<_> = layers.iter().map(|open| open.status.name).collect();
    engine.note_shown(&view, &names)
}

fn print_choices(ticket: &TicketId, layer_count: usize) {
    if layer_count == 0 {
        return;
    }
    let mut heading = "Your verdict:".to_owned();
    if layer_count > 1 {
        heading += " Each goes to every layer above, unless you add --layer NAME.";
    }
    out(hanging("", "", &heading));
    for verdict in [
        "--approve",
        "--request-changes -m TEXT",
        "--comment -m TEXT [--at PATH:LINE]",
    ] {
        out(format!("  qrspi review {ticket} {verdict}"));
    }
}

fn print_heading(heading: impl std::fmt::Display) {
    out(style(format!("\n── {heading}")).cyan());
}

/// Prints all that an approval of `layer` would cover, or says where to read it.
fn print_content(engine: &Engine, view: &TicketView, layer: LayerName) -> Result<()> {
    let snapshot = &view.snapshot;
    let ticket = &snapshot.ticket;
    // Of a design or a plan, only the deciding document is printed: the plan itself, or the last.
    let steps = snapshot.active_pipeline().steps(layer.stage()).iter();
    let deciding = steps.max_by_key(|step| step.checks.contains(&Rule::DoneWhen));
    let mut others = Vec::new();
    for (name, text) in engine.artifacts(snapshot, layer)? {
        if layer.slice().is_some() {
            print_heading(name);
            out(safe(text.trim_end()));
        } else if deciding.is_some_and(|step| step.writes == name) {
            print_heading(ticket.artifact(&format!("{name}.md")));
            out(safe(text.trim_end()));
        } else {
            others.push(name);
        }
    }
    if !others.is_empty() {
        print_heading(format!(
            "Also in this layer: {} (`qrspi show {ticket} NAME`)",
            others.join(", ")
        ));
    }
    let news = engine.news_in_documents(view, layer)?;
    if !news.is_empty() {
        print_heading("Since you last read it");
        terminal::patch(&news);
    }
    if let Some(patch) = engine
        .patch(snapshot, layer)?
        .filter(|patch| !patch.is_empty())
    {
        print_heading("Changes");
        terminal::patch(&patch);
    }
    if let Some(record) = snapshot.ledger().and_then(|ledger| ledger.layer(layer)) {
        print_record(record);
    }
    Ok(())
}

fn print_record(layer: &Layer) {
    if let Some(message) = &layer.message {
        print_heading("Commit message");
        out(safe(message));
    }
    for (step, marks) in &layer.marks {
        print_heading(format!(
            "Checklist of {step} (model-labelled, and no approval)"
        ));
        for mark in marks {
            let verdict = match mark.passed {
                Some(true) => "passed",
                Some(false) => "FAILED",
                None => "not marked",
            };
            let line = safe(format!("{verdict}: {} {}", mark.item, mark.note));
            out(hanging("- ", "  ", line.trim_end()));
        }
    }
    if let Some(failure) = &layer.failing {
        out(style("\n── This is a draft, because its checks fail").red());
        out(safe(failure));
    }
}

fn print_conversation(pr: &PullRequest) {
    let entries = conversation(pr);
    if !entries.is_empty() {
        print_heading("Conversation");
    }
    for (comment, verb) in entries {
        print_comment(comment, verb);
    }
    for thread in &pr.threads {
        let state = if thread.resolved { "resolved" } else { "open" };
        print_heading(format!(
            "Thread {} at {} ({state})",
            safe(&thread.id),
            safe(thread.place())
        ));
        if !thread.resolved {
            for comment in &thread.comments {
                print_comment(comment, "");
            }
        }
    }
}

fn print_comment(comment: &Comment, verb: &str) {
    out(format!("{} {verb}", style(safe(&comment.author.login)).bold()).trim_end());
    if !comment.text().is_empty() {
        out(hanging("    ", "    ", &safe(comment.text())));
    }
}
