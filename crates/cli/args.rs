//! The command line: the options that all commands share, and the list of commands.

use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser};
use qrspi::model::Result;

#[cfg(feature = "web")]
use crate::commands::serve;
use crate::commands::shared::options::TicketArg;
use crate::commands::{
    abandon, answer, batch, cleanup, completions, demo, doctor, feature, init, learn, log, man,
    pause, resolve, resume, review, show, status, step, ticket, undo, watch, work,
};
use crate::context::{App, Outcome};

/// Takes a ticket to merged code through coding agents, as a stack of pull requests that you review.
#[derive(Parser)]
#[command(
    name = "qrspi",
    version,
    after_help = "New here? `qrspi demo` shows a whole ticket in a few seconds."
)]
pub struct Cli {
    /// Run as if started in DIR
    #[arg(
        short = 'C',
        value_name = "DIR",
        global = true,
        default_value = ".",
        hide_default_value = true
    )]
    pub dir: PathBuf,
    /// Print JSON; a command that acts prints one event on each line
    #[arg(long, global = true)]
    pub json: bool,
    /// Trace each ticket, action, git call and request on standard error
    #[arg(short, long, global = true)]
    pub verbose: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Act on a ticket until it must wait
    Work(work::Args),
    /// Work every ticket that is in flight or selected
    Batch(batch::Args),
    /// Work them again and again, until stopped
    Watch(watch::Args),
    /// Work the tickets of several clones, and serve a page to review them on
    #[cfg(feature = "web")]
    Serve(serve::Args),
    /// Draw each stack, and what it waits for; changes nothing
    Status(status::Args),
    /// Read what awaits review, or give a verdict on it
    Review(review::Args),
    /// Answer what the agent has stopped to ask
    Answer(answer::Args),
    /// Make, select and list tickets
    #[command(subcommand)]
    Ticket(ticket::Command),
    /// Turn a wish into one ticket or several, once you approve
    Feature(feature::Args),
    /// Make a ticket that turns past reviews into rules for AGENTS.md
    Learn,
    /// Print a ticket, one of its artifacts, or a slice's patch
    Show(show::Args),
    /// List what has been done to a ticket
    Log(TicketArg),
    /// Run one step again, or print its prompt
    Step(step::Args),
    /// Take back the last change to a ticket's branches, and pause it
    Undo(undo::Args),
    /// Stop qrspi acting on a ticket
    Pause(TicketArg),
    /// Let a stopped ticket go on, with its attempts renewed
    Resume(TicketArg),
    /// Give a ticket up: close its PRs and delete its branches
    Abandon(abandon::Args),
    /// Remove what landed and abandoned tickets have left behind
    Cleanup(cleanup::Args),
    /// Read a snapshot as JSON, and print the decision as JSON
    Resolve(resolve::Args),
    /// Write a config from what the repository and its forge show
    Init(init::Args),
    /// Check git, the forge, the reviewers, the tracker and the agent
    Doctor(doctor::Args),
    /// Take a sample ticket to landed in a temporary repository
    Demo(demo::Args),
    /// Print a script that completes qrspi's commands in a shell
    Completions(completions::Args),
    /// Print the man page, or write one for each command to a folder
    Man(man::Args),
}

impl Cli {
    pub fn parse_or_exit() -> Self {
        Self::try_parse().unwrap_or_else(|error| with_suggestion(error).exit())
    }
}

impl Command {
    pub fn run(&self, app: &App) -> Result<Outcome> {
        match self {
            // These can report a failure and still go on.
            Self::Work(args) => return work::run(app, args),
            Self::Batch(args) => return batch::run(app, args),
            Self::Status(args) => return status::run(app, args),
            Self::Ticket(command) => return ticket::run(app, command),
            Self::Doctor(args) => return doctor::run(app, args),

            Self::Watch(args) => watch::run(app, args)?,
            #[cfg(feature = "web")]
            Self::Serve(args) => serve::run(app, args)?,
            Self::Review(args) => review::run(app, args)?,
            Self::Answer(args) => answer::run(app, args)?,
            Self::Learn => learn::run(app)?,
            Self::Feature(args) => feature::run(app, args)?,
            Self::Show(args) => show::run(app, args)?,
            Self::Log(ticket) => log::run(app, ticket)?,
            Self::Step(args) => step::run(app, args)?,
            Self::Undo(args) => undo::run(app, args)?,
            Self::Pause(ticket) => pause::run(app, ticket)?,
            Self::Resume(ticket) => resume::run(app, ticket)?,
            Self::Abandon(args) => abandon::run(app, args)?,
            Self::Cleanup(args) => cleanup::run(app, args)?,
            Self::Resolve(args) => resolve::run(app, args)?,
            Self::Init(args) => init::run(app, args)?,
            Self::Demo(args) => demo::run(app, args)?,
            Self::Completions(args) => completions::run(args, Cli::command()),
            Self::Man(args) => man::run(app, args, Cli::command())?,
        }
        Ok(Outcome::Fine)
    }
}

/// Adds the right command where a natural guess is spelled too differently for clap to find it.
fn with_suggestion(mut error: clap::Error) -> clap::Error {
    let typed = error
        .get(ContextKind::InvalidSubcommand)
        .map(ContextValue::to_string);
    let suggestion = match typed.as_deref() {
        Some("approve") => "to approve: qrspi review TICKET --approve",
        Some("show") => "to print a ticket: qrspi show TICKET",
        Some("merge" | "land") => "approved work lands with: qrspi work TICKET",
        _ => return error,
    };
    error.remove(ContextKind::SuggestedSubcommand);
    error.insert(
        ContextKind::Suggested,
        ContextValue::StyledStrs(vec![suggestion.into()]),
    );
    error
}
