use std::path::{Path, PathBuf};

use console::style;
use qrspi::model::{Error, Result};
use qrspi::{Conversation, Engine, Proposal};
use serde_json::json;

use super::shared::dialogue;
use crate::context::App;
use crate::ui::json;
use crate::ui::terminal::{self, hanging, out, safe};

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

#[derive(Clone, Copy)]
enum Choice {
    Approve,
    Edit,
    AskForChanges,
    Quit,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    let engine = app.engine()?;
    if let Some(path) = &args.apply {
        return apply(app, &engine, &app.dir.join(path), args.select);
    }
    let Some(request) = args.text.clone().filter(|text| !text.trim().is_empty()) else {
        return Err(Error::usage("the feature has no words")
            .hint("say it like: qrspi feature \"add webhooks\""));
    };
    app.stop_cleanly_on_signal()?;
    let mut conversation = Conversation {
        request,
        ..Conversation::default()
    };
    let mut proposal = dialogue::converse(app, &mut conversation, |so_far| {
        engine.propose(so_far, None)
    })?;
    let mut path = save(&engine, &proposal)?;
    loop {
        show(app, &engine, &proposal, &path);
        match choose(app)? {
            Choice::Approve => return apply(app, &engine, &path, args.select),
            Choice::Edit => match dialogue::edit(app, &path).and_then(|()| load(&path)) {
                Ok(edited) => proposal = edited,
                Err(error) => terminal::report(&error),
            },
            Choice::AskForChanges => {
                let wish = dialogue::ask(app, "What should change?")?;
                conversation
                    .rounds
                    .push(("What should change in the proposal?".into(), wish));
                proposal = dialogue::converse(app, &mut conversation, |so_far| {
                    engine.propose(so_far, Some(&proposal))
                })?;
                path = save(&engine, &proposal)?;
            }
            Choice::Quit => {
                let path = relative(app, &path);
                app.advise(format!(
                    "No ticket was made. To make them:\n  qrspi feature --apply {path}"
                ));
                return Ok(());
            }
        }
    }
}

fn choose(app: &App) -> Result<Choice> {
    if !dialogue::is_attended() {
        return Ok(Choice::Quit);
    }
    let question = "[a]pprove, [e]dit, ask for [c]hanges, or [q]uit:";
    let choices = [
        ("approve", Choice::Approve),
        ("edit", Choice::Edit),
        ("changes", Choice::AskForChanges),
        ("quit", Choice::Quit),
    ];
    Ok(dialogue::choose(app, question, &choices)?.unwrap_or(Choice::Quit))
}

fn save(engine: &Engine, proposal: &Proposal) -> Result<PathBuf> {
    let name = format!(".qrspi/proposals/{}", proposal.file_name());
    engine.write_new([(name.clone(), proposal.text().into())])?;
    Ok(engine.checkout().join(name))
}

fn load(path: &Path) -> Result<Proposal> {
    Proposal::parse(
        &dialogue::read_named_file(path)?,
        &path.display().to_string(),
    )
}

/// `path` as the user would type it.
fn relative(app: &App, path: &Path) -> String {
    safe(path.strip_prefix(&app.dir).unwrap_or(path).display())
}

fn show(app: &App, engine: &Engine, proposal: &Proposal, path: &Path) {
    if app.json {
        let fields = json!({"path": path.to_string_lossy(), "text": proposal.text()});
        return json::event(engine, "proposed", fields);
    }
    out(format!("\n{}", style(safe(&proposal.title)).bold()));
    out(format!(
        "{}\n",
        hanging("", "", &safe(proposal.reason.trim()))
    ));
    for (index, ticket) in proposal.tickets.iter().enumerate() {
        let is_last = index + 1 == proposal.tickets.len();
        let twig = if is_last { "└─ " } else { "├─ " };
        let stem = if is_last { "     " } else { "│    " };
        out(hanging(
            twig,
            stem,
            &safe(format!("{}: {}", ticket.name, ticket.title)),
        ));
        for (label, names) in [
            ("← waits for", &ticket.blocked_by),
            ("! overlaps", &ticket.overlaps),
        ] {
            if !names.is_empty() {
                out(hanging(
                    stem,
                    stem,
                    &safe(format!("{label} {}", names.join(", "))),
                ));
            }
        }
    }
    out(format!("\nThe full text is in {}", relative(app, path)));
}

fn apply(app: &App, engine: &Engine, path: &Path, select: bool) -> Result<()> {
    let made = match engine.apply(&load(path)?, select) {
        Err(error) if error.is_retryable() => {
            let command = format!("qrspi feature --apply {}", relative(app, path));
            return Err(error.hint(format!("run `{command}` again; it makes no duplicate")));
        }
        made => made?,
    };
    for (ticket, title) in &made {
        app.did(engine, ticket, title);
    }
    app.advise(if select {
        "To start them: qrspi batch"
    } else {
        "To choose one for work: qrspi ticket select TICKET"
    });
    Ok(())
}
