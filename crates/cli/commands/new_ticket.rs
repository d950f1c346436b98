use std::io::Read;
use std::path::PathBuf;

use qrspi::model::{Context, Error, Result, TicketText};
use qrspi::{Conversation, Engine, text};

use crate::app::App;
use crate::dialogue;
use crate::terminal::{self, safe};

#[derive(clap::Args)]
pub struct Args {
    /// What it is about, in a line; with this, no agent is used
    #[arg(long)]
    title: Option<String>,
    /// The problem, and how to tell that it is solved, in Markdown
    #[arg(long, requires = "title", allow_hyphen_values = true)]
    body: Option<String>,
    /// Have the agent start from this document; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "title")]
    from: Option<PathBuf>,
    /// Select it at once
    #[arg(long)]
    select: bool,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    let engine = app.engine()?;
    let ticket = match &args.title {
        Some(title) => engine.new_ticket(title, args.body.as_deref().unwrap_or_default())?,
        None => {
            let Some(text) = interview(app, &engine, args)? else {
                app.advise("No ticket was made.".into());
                return Ok(());
            };
            // The draft took a conversation to make, so it is not lost with the error.
            engine
                .create_ticket(text.clone())
                .inspect_err(|_| terminal::err(safe(markdown(&text))))?
        }
    };
    let place = engine
        .ticket(&ticket)
        .ok()
        .and_then(|ticket| ticket.url)
        .map_or(String::new(), |url| format!(" at {url}"));
    app.did(&ticket, &format!("created{place}"));
    if args.title.is_some() && args.body.is_none() {
        app.advise("It has only the template's placeholders so far. Fill those in first.".into());
    }
    if args.select {
        engine.select(&ticket)?;
        app.did(&ticket, "selected");
        app.advise(format!("To start it: qrspi work {ticket}"));
    } else {
        app.advise(format!(
            "When it is ready for work: qrspi ticket select {ticket}"
        ));
    }
    Ok(())
}

fn markdown(text: &TicketText) -> String {
    format!("# {}\n\n{}\n", text.title, text.body)
}

/// The ticket that the user has agreed to, if any.
fn interview(app: &App, engine: &Engine, args: &Args) -> Result<Option<TicketText>> {
    let request = match &args.from {
        Some(path) if path.as_os_str() == "-" => {
            let mut bytes = Vec::new();
            std::io::stdin()
                .take(text::MAX_TEXT_BYTES as u64 + 1)
                .read_to_end(&mut bytes)
                .context("can't read standard input")?;
            text::decode(&bytes).map_err(|why| {
                Error::usage("can't read standard input")
                    .because(why)
                    .hint("give it UTF-8 text of under 1 MiB")
            })?
        }
        Some(path) => text::read(&app.dir.join(path))?.ok_or_else(|| {
            Error::usage(format!("there is no file {}", path.display())).hint("check the path")
        })?,
        None => dialogue::ask(app, "What is wrong, or missing?")?,
    };
    if request.trim().is_empty() {
        return Err(Error::usage("there is nothing to make a ticket of")
            .hint("say what you want, or give --title and --body, or --from FILE"));
    }
    app.stop_cleanly_on_signal()?;
    let mut conversation = Conversation {
        request,
        last: args.from.is_some() && !dialogue::is_attended(),
        ..Conversation::default()
    };
    let mut draft = dialogue::converse(app, &mut conversation, |conversation| {
        engine.interview(conversation)
    })?;
    while dialogue::is_attended() {
        terminal::err(format!("\n{}", safe(markdown(&draft))));
        match dialogue::choose(
            app,
            "Make this ticket? [y]es, [e]dit, [n]o:",
            &["yes", "edit", "no"],
        )? {
            'y' => break,
            'e' => {
                let file = tempfile::Builder::new()
                    .prefix("ticket-")
                    .suffix(".md")
                    .tempfile()
                    .and_then(|file| Ok(file.keep()?));
                let (_, path) = file.context("can't make a temporary file")?;
                std::fs::write(&path, markdown(&draft)).context("can't write the draft")?;
                dialogue::edit(app, &path)?;
                let unfit = |why| {
                    Error::usage("that is not a ticket")
                        .because(why)
                        .hint(format!("mend {}, and give it with --from", path.display()))
                };
                draft = qrspi::title_and_body(&text::read(&path)?.unwrap_or_default())
                    .map_err(unfit)?;
                std::fs::remove_file(&path).context("can't remove the draft")?;
            }
            _ => return Ok(None),
        }
    }
    Ok(Some(draft))
}
