use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use console::style;
use qrspi::model::{Env, Error, Event, EventKind, Result, Secret};
use qrspi::{BatchOptions, Builder, Engine, Scheduler, Update, WatchOptions, WorkOptions};
use serde_json::json;

use crate::context::App;
use crate::ui::json;
use crate::ui::terminal::{self, safe};
use crate::web::{self, Board, Repository, Site};

const SECRET_VARIABLE: &str = "QRSPI_WEBHOOK_SECRET";

#[derive(clap::Args)]
pub struct Args {
    /// The clones; if none, the one here
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Where the page listens
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:7774")]
    listen: SocketAddr,
    /// A name that the page is reached by, such as a proxy's; may be given more than once
    #[arg(long = "host", value_name = "NAME")]
    hosts: Vec<String>,
    /// Take webhooks here, signed with QRSPI_WEBHOOK_SECRET
    #[arg(long, value_name = "IP:PORT")]
    webhooks: Option<SocketAddr>,
    /// Serve the page alone, and start no work
    #[arg(long)]
    no_work: bool,
    /// How many tickets to work at once, over all the clones
    #[arg(long, short, value_name = "N", default_value = "4", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// The time between sweeps, like 2m [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    interval: Option<Duration>,
}

impl Args {
    /// For the demo, which must not stand in the way of a real server.
    pub fn on_any_port(dir: &Path) -> Self {
        Self {
            dirs: vec![dir.into()],
            listen: ([127, 0, 0, 1], 0).into(),
            hosts: Vec::new(),
            webhooks: None,
            no_work: false,
            jobs: 4,
            interval: None,
        }
    }
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    app.stop_cleanly_on_signal()?;
    serve(app, args, &|dir| app.builder_in(dir, app.env.clone()))
}

/// Serves until it is stopped. `builder` begins the engine for a folder.
pub fn serve(app: &App, args: &Args, builder: &dyn Fn(&Path) -> Builder) -> Result<()> {
    let scheduler = Scheduler::default();
    let board = Arc::new(Board::default());
    let mut site = Site {
        repositories: Vec::new(),
        broken: Vec::new(),
        board: board.clone(),
        waker: scheduler.waker(),
        works: !args.no_work,
    };
    open_repositories(app, args, builder, &mut site)?;
    let repositories = site.repositories.clone();
    let engines: Vec<&Engine> = repositories.iter().map(|it| &*it.engine).collect();

    let mut webhooks = None;
    if let Some(address) = args.webhooks {
        let secrets = webhook_secrets(&app.env)?;
        webhooks = Some(web::serve_webhooks(scheduler.waker(), address, secrets)?);
    }
    let url = web::serve_page(site, args.listen, args.hosts.clone())?;
    announce(app, args, &url, webhooks.as_deref());

    let options = WatchOptions {
        batch: BatchOptions {
            jobs: args.jobs.into(),
            work: WorkOptions {
                dry_run: args.no_work,
                ..WorkOptions::default()
            },
            ..BatchOptions::default()
        },
        interval: args.interval,
    };
    let mut reported = BTreeSet::new();
    scheduler.run(&engines, &options, &mut |place, update| {
        if let Some(error) = failure_in(&update, &repositories[place].name)
            && reported.insert(error.to_string())
        {
            terminal::report(&error);
        }
        board.take_update(place, engines[place], update);
        Ok(())
    })
}

/// A folder that can't be opened holds up no other, and is an error only if all are so.
fn open_repositories(
    app: &App,
    args: &Args,
    builder: &dyn Fn(&Path) -> Builder,
    site: &mut Site,
) -> Result<()> {
    let mut dirs: Vec<_> = args.dirs.iter().map(|dir| app.dir.join(dir)).collect();
    if dirs.is_empty() {
        dirs.push(app.dir.clone());
    }
    for dir in &dirs {
        let name = free_name(dir, &site.repositories);
        let place = site.repositories.len();
        let board = site.board.clone();
        let is_json = app.json;
        let label = name.clone();
        let mut builder = builder(dir).settling().events(move |event| {
            board.take_event(place, &event);
            print(&event, &label, is_json);
        });
        if let Some(file) = file_of_output() {
            builder = builder.hide(file);
        }
        match builder.build().map(Arc::new) {
            Ok(engine) => site.repositories.push(Repository { name, engine }),
            Err(error) if dirs.len() == 1 => return Err(error),
            Err(error) => {
                let message = format!("{} is not served", dir.display());
                terminal::report(&error.clone().while_doing(message));
                let hint = error.hint.as_deref().unwrap_or("mend that");
                let hint = format!("{hint}; then start `qrspi serve` again");
                site.broken.push((name, error.hint(hint)));
            }
        }
    }
    if site.repositories.is_empty() {
        return Err(Error::usage("no folder can be served").hint("mend one of the above"));
    }
    Ok(())
}

/// The folder's name, made fit for an address and unlike that of any in `taken`.
fn free_name(dir: &Path, taken: &[Repository]) -> String {
    let dir = dir.canonicalize().unwrap_or_else(|_| dir.into());
    let name = dir.file_name().unwrap_or("root".as_ref()).to_string_lossy();
    let plain = name.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"._".contains(c),
        "-",
    );
    let mut name = plain.clone();
    let mut number = 1;
    while taken.iter().any(|other| other.name == name) {
        number += 1;
        name = format!("{plain}-{number}");
    }
    name
}

/// The file that standard output goes to, and so the page's token, if it is a file.
fn file_of_output() -> Option<PathBuf> {
    let file = std::fs::canonicalize("/dev/stdout").ok()?;
    (file.is_file() && !file.starts_with("/dev/fd")).then_some(file)
}

/// Linear makes up its own secret for each webhook, so there may be several.
fn webhook_secrets(env: &Env) -> Result<Vec<Secret>> {
    let words = env.get(SECRET_VARIABLE).unwrap_or_default();
    let secrets: Vec<_> = words.split_whitespace().map(Secret::new).collect();
    if secrets.is_empty() {
        return Err(Error::usage("--webhooks needs a secret").hint(format!(
            "set {SECRET_VARIABLE}, and give the sender the same"
        )));
    }
    Ok(secrets)
}

fn announce(app: &App, args: &Args, url: &str, webhooks: Option<&str>) {
    if app.json {
        return json::line(&json!({"event": "serving", "url": url, "webhooks": webhooks}));
    }
    terminal::out(format!("Open {}", style(url).bold()));
    if let Some(address) = webhooks {
        terminal::out(format!("Webhooks go to {address}"));
    }
    terminal::err("Whoever has that address can review as you. Ctrl-C stops.");
    if !args.listen.ip().is_loopback() {
        terminal::err("The page is not encrypted, so reach it through a tunnel or a TLS proxy.");
    }
}

fn failure_in(update: &Update, repository: &str) -> Option<Error> {
    let (subject, error) = match update {
        Update::Left(ticket, report) => (
            format!("{repository} {ticket}"),
            report.as_ref().as_ref().err()?,
        ),
        // The engine warns of any other by itself.
        Update::Swept(Err(error)) if error.kind == qrspi::model::ErrorKind::Usage => {
            (repository.into(), error)
        }
        _ => return None,
    };
    Some(error.clone().while_doing(subject))
}

/// The page shows what is running, so the terminal gets only what was done.
fn print(event: &Event, repository: &str, is_json: bool) {
    let (mark, ticket, detail) = match &event.kind {
        _ if is_json => return json::line(event),
        EventKind::Did { ticket, detail, .. } => (style("✓").green(), Some(ticket), detail),
        EventKind::Warning { ticket, detail } => (style("!").yellow(), ticket.as_ref(), detail),
        _ => return,
    };
    let ticket = ticket.map(|it| format!(" {it}")).unwrap_or_default();
    let start = format!("{} {repository}{ticket}  ", mark.for_stderr());
    terminal::err(terminal::hanging_err(&start, "    ", &safe(detail)));
}
