//! The arguments that several commands take.

use std::time::{Duration, Instant};

use qrspi::model::{Result, TicketId};
use qrspi::{BatchOptions, Builder, WorkOptions};

use crate::context::App;

/// A ticket's id as it was typed. It is parsed later than clap would, so that an error has qrspi's
/// own form.
#[derive(clap::Args)]
pub struct TicketArg {
    /// The ticket's id, like T-1
    ticket: String,
}

impl TicketArg {
    pub fn id(&self) -> Result<TicketId> {
        self.ticket.parse()
    }
}

/// The id of a ticket that may have been left out.
pub fn optional_id(typed: Option<&String>) -> Result<Option<TicketId>> {
    typed.map(|id| id.parse()).transpose()
}

/// How far to go with a ticket.
#[derive(clap::Args)]
pub struct Extent {
    /// Take one action at most
    #[arg(long)]
    once: bool,
    /// Say what would be done next, and do nothing
    #[arg(long)]
    dry_run: bool,
    /// Begin no action after this long, like 50m; one that has begun is finished
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    max_time: Option<Duration>,
    /// The pipeline for a ticket that has not begun: qrspi, quick, stories, bdd, or your own
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
}

impl Extent {
    pub fn options(&self) -> WorkOptions {
        let deadline = self
            .max_time
            .and_then(|time| Instant::now().checked_add(time));
        WorkOptions {
            once: self.once,
            dry_run: self.dry_run,
            deadline,
            impatient: false,
        }
    }

    pub fn builder(&self, app: &App) -> Builder {
        match &self.pipeline {
            Some(name) => app.builder().pipeline(name),
            None => app.builder(),
        }
    }
}

/// Which tickets to work, and how.
#[derive(clap::Args)]
pub struct Sweep {
    /// How many tickets to work at once
    #[arg(long, short, value_name = "N", default_value = "2", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// Only this ticket, whatever its project; may be given more than once
    #[arg(long = "ticket", value_name = "TICKET")]
    tickets: Vec<String>,
    /// Every project, whatever --project and the config say
    #[arg(long)]
    all_projects: bool,
    /// Only this project, whatever the config says
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    #[command(flatten)]
    extent: Extent,
}

impl Sweep {
    pub fn options(&self) -> Result<BatchOptions> {
        let mut tickets: Vec<TicketId> = self
            .tickets
            .iter()
            .map(|id| id.parse())
            .collect::<Result<_>>()?;
        tickets.sort();
        tickets.dedup();
        Ok(BatchOptions {
            tickets,
            project_only: self.project.is_some(),
            jobs: self.jobs.into(),
            work: self.extent.options(),
        })
    }

    pub fn builder(&self, app: &App) -> Builder {
        let builder = self.extent.builder(app);
        if self.all_projects || !self.tickets.is_empty() {
            builder.project(None)
        } else if self.project.is_some() {
            builder.project(self.project.clone())
        } else {
            builder
        }
    }
}
