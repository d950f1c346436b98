//! The arguments that every command shares, and the way from them to an engine and back to an exit status.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Parser;
use clap::error::{ContextKind, ContextValue};
use qrspi::model::{Cancel, Context, Env, ErrorKind, Event, Result, TicketId};
use qrspi::{Builder, Engine, View};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::commands::Command;
use crate::progress::Progress;
use crate::{stack, terminal};

/// Takes a ticket to merged code through coding agents, as a stack of pull requests that you review.
#[derive(Parser)]
#[command(
    name = "qrspi",
    version,
    after_help = "New here? `qrspi demo` shows a whole ticket in a few seconds."
)]
struct Cli {
    /// Run as if started in DIR
    #[arg(
        short = 'C',
        value_name = "DIR",
        global = true,
        default_value = ".",
        hide_default_value = true
    )]
    dir: PathBuf,
    /// Print JSON; a command that acts prints one event on each line
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

/// What every command is handed.
pub struct App {
    pub dir: PathBuf,
    pub env: Env,
    pub json: bool,
    pub cancel: Cancel,
    pub progress: Arc<Progress>,
    /// Raised while there is nothing to stop cleanly, and a signal should end the program at once.
    idle: Arc<AtomicBool>,
    /// Raised by the first signal.
    signalled: Arc<AtomicBool>,
}

/// How a command that ran to its end went.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Fine,
    /// Something failed, and it has been reported.
    Failed,
}

impl App {
    pub fn engine(&self) -> Result<Engine> {
        self.builder(self.dir.clone(), self.env.clone()).build()
    }

    pub fn builder(&self, dir: PathBuf, env: Env) -> Builder {
        let progress = self.progress.clone();
        Engine::builder(dir, env)
            .events(move |event| progress.show(&event))
            .cancel(self.cancel.clone())
    }

    /// Says what a command has done, as its result.
    pub fn did(&self, ticket: &TicketId, detail: &str) {
        if self.json {
            terminal::json_line(&Event::Did {
                ticket: ticket.clone(),
                detail: detail.into(),
            });
        } else {
            terminal::out(terminal::hanging(
                &format!("{ticket}  "),
                "    ",
                &terminal::safe(detail),
            ));
        }
    }

    /// Says what a person might do next.
    pub fn advise(&self, advice: String) {
        if !self.json {
            terminal::out(advice);
        }
    }

    /// Shows where a command has left a ticket.
    pub fn show(&self, view: &View) {
        self.progress.clear();
        if self.json {
            terminal::json_line(&stack::as_event(view))
        } else {
            stack::draw(view)
        }
    }

    /// Runs `wait`, during which a signal ends the program at once.
    pub fn while_idle<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.idle.store(true, Ordering::Relaxed);
        let result = wait();
        self.idle.store(false, Ordering::Relaxed);
        result
    }

    /// Has the first signal stop work cleanly, and a second end the program at once.
    pub fn stop_cleanly_on_signal(&self) -> Result<()> {
        let signals = [SIGINT, SIGTERM, SIGHUP];
        let listen = || {
            for signal in signals {
                signal_hook::flag::register_conditional_shutdown(
                    signal,
                    130,
                    self.signalled.clone(),
                )?;
                signal_hook::flag::register_conditional_shutdown(signal, 130, self.idle.clone())?;
                signal_hook::flag::register(signal, self.signalled.clone())?;
            }
            signal_hook::iterator::Signals::new(signals)
        };
        let mut incoming = listen().context("can't listen for signals")?;
        let cancel = self.cancel.clone();
        std::thread::spawn(move || incoming.forever().for_each(|_| cancel.cancel()));
        Ok(())
    }
}

/// Every command and option, for what is made from them.
pub fn grammar() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

/// Adds the right command where a natural guess is spelled too differently for clap to find it.
fn with_pointer(mut error: clap::Error) -> clap::Error {
    let pointer = match error
        .get(ContextKind::InvalidSubcommand)
        .map(ContextValue::to_string)
        .as_deref()
    {
        Some("approve") => "to approve: qrspi review TICKET --approve",
        Some("show") => "to print a ticket: qrspi show TICKET",
        Some("merge" | "land") => "approved work lands with: qrspi work TICKET",
        _ => return error,
    };
    error.remove(ContextKind::SuggestedSubcommand);
    error.insert(
        ContextKind::Suggested,
        ContextValue::StyledStrs(vec![pointer.into()]),
    );
    error
}

pub fn run() -> ExitCode {
    let Cli { dir, json, command } =
        Cli::try_parse().unwrap_or_else(|error| with_pointer(error).exit());
    let dir = std::path::absolute(&dir).unwrap_or(dir);
    let progress = Arc::new(Progress::new(json));
    let signalled = Arc::<AtomicBool>::default();
    let app = App {
        dir,
        env: std::env::vars_os().collect(),
        json,
        cancel: Cancel::with_flag(signalled.clone()),
        signalled,
        progress,
        idle: Arc::default(),
    };
    let outcome = command.run(&app);
    app.progress.clear();
    match outcome {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Failed) => ExitCode::FAILURE,
        Err(error) => {
            // Ctrl-C reaches git too, whose complaint is then beside the point.
            let error = app.cancel.check().err().unwrap_or(error);
            terminal::report(&error);
            ExitCode::from(if error.kind == ErrorKind::Usage { 2 } else { 1 })
        }
    }
}
