//! A file for each command, holding its arguments and its function.

mod batch;
mod by_hand;
mod demo;
mod doctor;
mod feature;
mod init;
mod log;
mod manual;
mod new_ticket;
mod resolve;
mod review;
mod show;
mod status;
mod step;
mod ticket;
mod watch;
mod work;

use qrspi::model::{Error, Result, TicketId};

use crate::app::{App, Outcome};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Act on a ticket until it must wait
    Work(work::Args),
    /// Work every ticket that is in flight or selected
    Batch(batch::Args),
    /// Work them again and again, until stopped
    Watch(watch::Args),
    /// Draw each stack, and what it waits for; changes nothing
    Status(status::Args),
    /// Read what awaits review, or give a verdict on it
    Review(review::Args),
    /// Make, select and list tickets
    #[command(subcommand)]
    Ticket(ticket::Command),
    /// Turn a wish into one ticket or several, once you approve
    Feature(feature::Args),
    /// Print a ticket, one of its artifacts, or a slice's patch
    Show(show::Args),
    /// List what has been done to a ticket
    Log(log::Args),
    /// Run one step again, or print its prompt
    Step(step::Args),
    /// Take back the last change to a ticket's branches, and pause it
    Undo(by_hand::Args),
    /// Stop qrspi acting on a ticket
    Pause(TicketArg),
    /// Let a stopped ticket go on, with its attempts renewed
    Resume(TicketArg),
    /// Give a ticket up: close its PRs and delete its branches
    Abandon(by_hand::Args),
    /// Remove what landed and abandoned tickets have left behind
    Cleanup(by_hand::CleanupArgs),
    /// Read a snapshot as JSON, and print the decision as JSON
    Resolve(resolve::Args),
    /// Write a config from what the repository and its forge show
    Init(init::Args),
    /// Check git, the forge, the reviewers, the tracker and the agent
    Doctor(doctor::Args),
    /// Take a sample ticket to landed in a temporary repository
    Demo,
    /// Print a script that completes qrspi's commands in a shell
    Completions {
        /// Which shell
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write one for each command to a folder
    Man {
        /// The folder, like ~/.local/share/man/man1; or a command, to print its page
        #[arg(id = "folder", value_name = "FOLDER")]
        dir: Option<std::path::PathBuf>,
    },
}

impl Command {
    pub fn run(self, app: &App) -> Result<Outcome> {
        let fine = |()| Outcome::Fine;
        match self {
            Self::Work(args) => work::run(app, &args),
            Self::Batch(args) => batch::run(app, &args),
            Self::Status(args) => status::run(app, &args),
            Self::Review(args) => review::run(app, &args).map(fine),
            Self::Ticket(command) => ticket::run(app, command),
            Self::Show(args) => show::run(app, &args).map(fine),
            Self::Log(args) => log::run(app, &args).map(fine),
            Self::Watch(args) => watch::run(app, &args).map(fine),
            Self::Feature(args) => feature::run(app, &args).map(fine),
            Self::Step(args) => step::run(app, &args).map(fine),
            Self::Undo(args) => by_hand::undo(app, &args).map(fine),
            Self::Pause(ticket) => by_hand::pause(app, &ticket).map(fine),
            Self::Resume(ticket) => by_hand::resume(app, &ticket).map(fine),
            Self::Abandon(args) => by_hand::abandon(app, &args).map(fine),
            Self::Cleanup(args) => by_hand::cleanup(app, &args).map(fine),
            Self::Resolve(args) => resolve::run(app, &args).map(fine),
            Self::Init(args) => init::run(app, &args).map(fine),
            Self::Doctor(args) => doctor::run(app, &args),
            Self::Completions { shell } => {
                manual::completions(shell);
                Ok(Outcome::Fine)
            }
            Self::Man { dir } => manual::man(app, dir.as_deref()).map(fine),
            Self::Demo => demo::run(app).map(fine),
        }
    }
}

/// A ticket's id as it was typed. It is parsed later than clap would, so that the error has qrspi's form.
#[derive(clap::Args)]
pub struct TicketArg {
    /// The ticket's id, like T-1
    ticket: String,
}

impl TicketArg {
    fn id(&self) -> Result<TicketId> {
        self.ticket.parse()
    }
}

/// `error`, saying which ticket it is about.
fn named(ticket: &TicketId, error: &Error) -> Error {
    let is_named = error.message.contains(&ticket.to_string());
    let mut error = error.clone();
    if !is_named {
        error.message = format!("{ticket}: {}", error.message);
    }
    error
}

/// Reports one ticket's failure among many.
fn report_failure(app: &App, ticket: &TicketId, error: &Error) -> Outcome {
    app.progress
        .apart(|| crate::terminal::report(&named(ticket, error)));
    Outcome::Failed
}
