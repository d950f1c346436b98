use std::path::{Path, PathBuf};

use console::style;
use qrspi::model::{Error, Result};
use qrspi::{Conversation, Engine, Proposal, text};

use crate::app::App;
use crate::dialogue;
use crate::terminal::{self, hanging, out, safe};

#[derive(clap::Args)]
pub struct Args {
    /// What you want, in your own words
    #[arg(required_unless_present = "apply")]
    text: Option<String>,
    /// Make the tickets of a saved proposal, asking nothing; it is safe to repeat
    #[arg(long, value_name = "FILE", conflicts_with = "text")]
    apply: Option<PathBuf>,
    /// Select the tickets once they are made
    #[arg(long)]
    select: bool,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    let engine = app.engine()?;
    if let Some(path) = &args.apply {
        return apply(app, &engine, &app.dir.join(path), args.select);
    }
    let request = args.text.clone().filter(|text| !text.trim().is_empty());
    let request = request.ok_or_else(|| {
        Error::usage("the feature has no words").hint("say it like: qrspi feature \"add webhooks\"")
    })?;
    app.stop_cleanly_on_signal()?;
    let mut conversation = Conversation {
        request,
        ..Conversation::default()
    };
    let mut proposal = dialogue::converse(app, &mut conversation, |conversation| {
        engine.propose(conversation, None)
    })?;
    let mut path = save(&engine, &proposal)?;
    loop {
        show(app, &proposal, &path);
        match if dialogue::is_attended() {
            dialogue::choose(
                app,
                "[a]pprove, [e]dit, ask for [c]hanges, or [q]uit:",
                &["approve", "edit", "changes", "quit"],
            )?
        } else {
            'q'
        } {
            'a' => return apply(app, &engine, &path, args.select),
            'e' => match dialogue::edit(app, &path).and_then(|()| load(&path)) {
                Ok(edited) => proposal = edited,
                Err(error) => terminal::report(&error),
            },
            'c' => {
                let wish = dialogue::ask(app, "What should change?")?;
                conversation
                    .rounds
                    .push(("What should change in the proposal?".into(), wish));
                proposal = dialogue::converse(app, &mut conversation, |conversation| {
                    engine.propose(conversation, Some(&proposal))
                })?;
                path = save(&engine, &proposal)?;
            }
            _ => {
                app.advise(format!(
                    "No ticket was made. To make them:\n  qrspi feature --apply {}",
                    shown(app, &path)
                ));
                return Ok(());
            }
        }
    }
}

fn save(engine: &Engine, proposal: &Proposal) -> Result<PathBuf> {
    let name = format!(".qrspi/proposals/{}", proposal.file_name());
    engine
        .write_new([(name.clone(), proposal.text().into())])
        .map(|_| engine.checkout().join(name))
}

fn load(path: &Path) -> Result<Proposal> {
    let text = text::read(path)?.ok_or_else(|| {
        Error::usage(format!("there is no file {}", path.display())).hint("check the path")
    })?;
    Proposal::parse(&text, &path.display().to_string())
}

fn shown(app: &App, path: &Path) -> String {
    safe(path.strip_prefix(&app.dir).unwrap_or(path).display())
}

fn show(app: &App, proposal: &Proposal, path: &Path) {
    if app.json {
        return terminal::json_line(
            &serde_json::json!({"event": "proposed", "path": path, "text": proposal.text()}),
        );
    }
    out(format!(
        "\n{}\n{}\n",
        style(safe(&proposal.title)).bold(),
        hanging("", "", &safe(proposal.reason.trim()))
    ));
    for (index, ticket) in proposal.tickets.iter().enumerate() {
        let (twig, stem) = if index + 1 == proposal.tickets.len() {
            ("└─", "     ")
        } else {
            ("├─", "│    ")
        };
        out(hanging(
            &format!("{twig} "),
            stem,
            &safe(format!("{}: {}", ticket.name, ticket.title)),
        ));
        for (label, names) in [
            ("← waits for", &ticket.blocked_by),
            ("! overlaps", &ticket.overlaps),
        ]
        .iter()
        .filter(|(_, names)| !names.is_empty())
        {
            out(hanging(
                stem,
                stem,
                &safe(format!("{label} {}", names.join(", "))),
            ));
        }
    }
    out(format!("\nThe full text is in {}", shown(app, path)));
}

fn apply(app: &App, engine: &Engine, path: &Path, select: bool) -> Result<()> {
    let made = engine
        .apply(&load(path)?, select)
        .map_err(|error| match error.is_retryable() {
            true => error.hint(format!(
                "run `qrspi feature --apply {}` again; it makes no duplicate",
                shown(app, path)
            )),
            false => error,
        })?;
    made.iter()
        .for_each(|(ticket, title)| app.did(ticket, title));
    app.advise(if select {
        "To start them: qrspi batch".into()
    } else {
        "To choose one for work: qrspi ticket select TICKET".into()
    });
    Ok(())
}
