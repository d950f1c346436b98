use std::io::Read;
use std::path::PathBuf;

use qrspi::model::{Context, Error, Result, TicketText};
use qrspi::{Conversation, Engine};
use qrspi_io::text;

use super::select;
use crate::commands::shared::dialogue;
use crate::context::App;
use crate::ui::terminal::{self, safe};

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

#[derive(Clone, Copy)]
enum Choice {
    Yes,
    Edit,
    No,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    let engine = app.engine()?;
    let ticket = if let Some(title) = &args.title {
        engine.new_ticket(title, args.body.as_deref().unwrap_or_default())?
    } else if let Some(text) = interview(app, &engine, args)? {
        // The draft took a conversation to make, so it is not lost with an error.
        engine
            .create_ticket(text.clone())
            .inspect_err(|_| terminal::err(safe(markdown(&text))))?
    } else {
        app.advise("No ticket was made.");
        return Ok(());
    };
    match engine.ticket(&ticket).ok().and_then(|made| made.url) {
        Some(url) => app.did(&engine, &ticket, &format!("created at {url}")),
        None => app.did(&engine, &ticket, "created"),
    }
    if args.title.is_some() && args.body.is_none() {
        app.advise("It has only the template's placeholders so far. Fill those in first.");
    }
    if args.select {
        return select::run(app, &engine, &ticket);
    }
    app.advise(format!(
        "When it is ready for work: qrspi ticket select {ticket}"
    ));
    Ok(())
}

fn markdown(text: &TicketText) -> String {
    format!("# {}\n\n{}\n", text.title, text.body)
}

/// The ticket that the user has agreed to, if any.
fn interview(app: &App, engine: &Engine, args: &Args) -> Result<Option<TicketText>> {
    let request = match &args.from {
        Some(path) if path.as_os_str() == "-" => read_standard_input()?,
        Some(path) => dialogue::read_named_file(&app.dir.join(path))?,
        None => dialogue::ask(app, "What is wrong, or missing?")?,
    };
    if request.trim().is_empty() {
        return Err(Error::usage("there is nothing to make a ticket of")
            .hint("say what you want, or give --title and --body, or --from FILE"));
    }
    app.stop_cleanly_on_signal()?;
    let last = args.from.is_some() && !dialogue::is_attended();
    let mut conversation = Conversation {
        request,
        rounds: Vec::new(),
        last,
    };
    let mut draft = dialogue::converse(app, &mut conversation, |so_far| engine.interview(so_far))?;

    let choices = [
        ("yes", Choice::Yes),
        ("edit", Choice::Edit),
        ("no", Choice::No),
    ];
    while dialogue::is_attended() {
        terminal::err(format!("\n{}", safe(markdown(&draft))));
        match dialogue::choose(app, "Make this ticket? [y]es, [e]dit, [n]o:", &choices)? {
            Some(Choice::Yes) => break,
            Some(Choice::Edit) => draft = edit(app, &draft)?,
            Some(Choice::No) | None => return Ok(None),
        }
    }
    Ok(Some(draft))
}

fn read_standard_input() -> Result<String> {
    let mut bytes = Vec::new();
    let mut input = std::io::stdin().take(text::MAX_TEXT_BYTES as u64 + 1);
    input
        .read_to_end(&mut bytes)
        .context("can't read standard input")?;
    text::decode(&bytes).map_err(|why| {
        Error::usage("can't read standard input")
            .because(why)
            .hint("give it UTF-8 text of under 1 MiB")
    })
}

/// `draft` after the user has edited it. If that fails, their file is kept.
fn edit(app: &App, draft: &TicketText) -> Result<TicketText> {
    let file = tempfile::Builder::new()
        .prefix("ticket-")
        .suffix(".md")
        .tempfile();
    let (_, path) = file
        .and_then(|file| Ok(file.keep()?))
        .context("can't make a temporary file")?;
    std::fs::write(&path, markdown(draft)).context("can't write the draft")?;
    dialogue::edit(app, &path)?;
    let edited =
        qrspi_local::title_and_body(&text::read(&path)?.unwrap_or_default()).map_err(|why| {
            Error::usage("that is not a ticket")
                .because(why)
                .hint(format!("mend {}, and give it with --from", path.display()))
        })?;
    std::fs::remove_file(&path).context("can't remove the draft")?;
    Ok(edited)
}
