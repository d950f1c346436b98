mod read;

use qrspi::ReviewRequest;
use qrspi::model::{Error, Result, ThreadId, Verdict};

use super::shared::options::TicketArg;
use crate::context::App;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("verdict"), group = clap::ArgGroup::new("words").multiple(true))]
pub struct Args {
    #[command(flatten)]
    ticket: TicketArg,
    /// Only this layer: design, plan, slice-1, ...
    #[arg(long, value_name = "NAME")]
    layer: Option<String>,
    /// Approve it as it stands
    #[arg(long, groups = ["verdict", "words"])]
    approve: bool,
    /// Have it changed; on a design or plan, this discards what is built on it
    #[arg(long, groups = ["verdict", "words"])]
    request_changes: bool,
    /// Say something, with no verdict; on a design or plan, what is built on it is amended
    #[arg(long, groups = ["verdict", "words"])]
    comment: bool,
    /// Add to a thread
    #[arg(long, value_name = "ID", groups = ["verdict", "words"], conflicts_with_all = ["at", "head"])]
    reply: Option<String>,
    /// Mark a thread as settled
    #[arg(long, value_name = "ID", group = "verdict", conflicts_with_all = ["message", "at", "head"])]
    resolve: Option<String>,
    /// What you want to say
    #[arg(
        short,
        long,
        value_name = "TEXT",
        requires = "words",
        allow_hyphen_values = true
    )]
    message: Option<String>,
    /// Say it about one line, which starts a thread there
    #[arg(long, value_name = "PATH:LINE", requires = "words")]
    at: Option<String>,
    /// Refuse if the layer is no longer at this commit, the one that you read
    #[arg(long, value_name = "COMMIT", requires = "words")]
    head: Option<String>,
}

impl Args {
    fn verdict(&self) -> Option<Verdict> {
        if self.approve {
            Some(Verdict::Approve)
        } else if self.request_changes {
            Some(Verdict::RequestChanges)
        } else if self.comment {
            Some(Verdict::Comment)
        } else {
            None
        }
    }
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    let ticket = args.ticket.id()?;
    let layer = args.layer.as_deref().map(str::parse).transpose()?;
    if args.verdict().is_none() && args.reply.is_none() && args.resolve.is_none() {
        return read::run(app, &app.reader()?, &ticket, layer);
    }
    let engine = app.engine()?;
    let message = args.message.clone().unwrap_or_default();
    if let Some(verdict) = args.verdict() {
        let at = args.at.as_deref().map(parse_place).transpose()?;
        let request = ReviewRequest {
            verdict,
            message,
            layer,
            at,
            head: args.head.clone(),
        };
        let verb = match verdict {
            Verdict::Approve => "approved",
            Verdict::RequestChanges => "requested changes on",
            Verdict::Comment => "commented on",
        };
        for layer in engine.review(&ticket, &request)? {
            app.did(
                &engine,
                &ticket,
                &format!("{verb} {} at {}", layer.name, layer.head.short()),
            );
        }
    } else if let Some(id) = &args.reply {
        engine.reply(&ticket, &ThreadId(id.clone()), &message)?;
        app.did(&engine, &ticket, &format!("replied in {id}"));
    } else if let Some(id) = &args.resolve {
        engine.resolve_thread(&ticket, &ThreadId(id.clone()))?;
        app.did(&engine, &ticket, &format!("resolved {id}"));
    }
    app.advise(format!("To carry on: qrspi work {ticket}"));
    Ok(())
}

/// Reads `PATH:LINE`.
fn parse_place(text: &str) -> Result<(String, u32)> {
    if let Some((path, line)) = text.rsplit_once(':')
        && let Ok(line) = line.parse()
    {
        return Ok((path.trim_start_matches("./").into(), line));
    }
    Err(Error::usage(format!("{text:?} is not a file and line"))
        .hint("write it like --at src/main.rs:12"))
}
