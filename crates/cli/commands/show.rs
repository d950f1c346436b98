use console::style;
use qrspi::model::{Error, LayerName, Result};
use serde_json::json;

use super::TicketArg;
use crate::app::App;
use crate::terminal::{self, hanging, out, safe};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    ticket: TicketArg,
    /// An artifact (design, research, plan, impl-log-1, ...) or a slice (slice-1); if none, the ticket
    name: Option<String>,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    let ticket = args.ticket.id()?;
    let engine = app.engine()?;
    let view = engine.view(&ticket)?;
    let mut artifacts = Vec::new();
    let mut names = Vec::new();
    for layer in &view.decision.layers {
        let own = engine.artifacts(&view.snapshot, layer.name)?;
        names.extend(
            layer
                .name
                .slice()
                .map(|_| layer.name.to_string())
                .into_iter()
                .chain(own.iter().map(|(name, _)| name.clone())),
        );
        artifacts.extend(own);
    }
    let choices = if names.is_empty() {
        format!("{ticket} has no artifacts yet")
    } else {
        format!(
            "`qrspi show {ticket} NAME` prints any of: {}",
            names.join(", ")
        )
    };

    let Some(name) = args.name.as_ref().map(|name| name.to_lowercase()) else {
        let text = view
            .snapshot
            .tracker
            .ticket()
            .map(|ticket| ticket.text.clone())
            .unwrap_or_default();
        if app.json {
            terminal::json(
                &json!({"ticket": ticket, "title": view.title, "body": text.body, "artifacts": names}),
            );
        } else {
            out(format!(
                "{}  {}\n\n{}\n\n{}",
                style(&ticket).bold(),
                safe(&view.title),
                safe(&text.body),
                hanging("", "", &choices)
            ));
        }
        return Ok(());
    };
    let name = name.trim_end_matches(".md");
    let slice = name
        .parse::<LayerName>()
        .ok()
        .filter(|layer| layer.slice().is_some());
    let text = match slice {
        Some(slice) => engine.patch(&view.snapshot, slice)?,
        None => artifacts
            .into_iter()
            .rfind(|(other, _)| other == name)
            .map(|(_, text)| text),
    };
    let text = text.ok_or_else(|| Error::usage(format!("{ticket} has no {name}")).hint(choices))?;
    match slice {
        _ if app.json => terminal::json(&json!({"ticket": ticket, "name": name, "text": text})),
        Some(_) => print_patch(&text),
        None => out(safe(text.trim_end())),
    }
    Ok(())
}

pub fn print_patch(patch: &str) {
    for line in safe(patch).lines() {
        out(match line.chars().next() {
            Some('+') => style(line).green(),
            Some('-') => style(line).red(),
            Some('d') => style(line).bold(),
            _ => style(line),
        });
    }
}
