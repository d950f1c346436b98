//! Works the tickets of several repositories in one process.
//!
//! One thread keeps the books, and never waits for a service. Each read and each job has a plain
//! thread of its own, since a thread of a work-stealing pool could take up a second ticket while it
//! waits, with the first one's locks still held.

mod claims;
mod dispatcher;
mod messages;
mod repository;
mod threads;

use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use qrspi_model::{Error, Notice, Result, TicketId};

use self::dispatcher::Dispatcher;
use self::messages::Message;
pub use self::messages::Update;
use self::repository::Repository;
pub(super) use self::repository::Sweeps;
use super::sweep::BatchOptions;
use crate::engine::Engine;
use crate::task::DayBudget;

/// How to watch.
#[derive(Clone, Debug)]
pub struct WatchOptions {
    /// Which tickets, and how many at once. Its deadline ends the watch.
    pub batch: BatchOptions,
    /// The time between sweeps, unless it is the config's.
    pub interval: Option<Duration>,
}

/// Takes each [`Update`], with the place of its repository among the engines. An error ends the run.
type OnUpdate<'a> = &'a mut dyn FnMut(usize, Update) -> Result<()>;

/// Shares jobs and the day's budget fairly between repositories. None waits for another.
pub struct Scheduler {
    sender: Sender<Message>,
    messages: Receiver<Message>,
}

/// Tells a [`Scheduler`] that something may have changed. That is only ever a reason to look.
#[derive(Clone)]
pub struct Waker(Sender<Message>);

impl Default for Scheduler {
    fn default() -> Self {
        let (sender, messages) = crossbeam_channel::unbounded();
        Self { sender, messages }
    }
}

impl Scheduler {
    /// The way to wake it from another thread.
    pub fn waker(&self) -> Waker {
        Waker(self.sender.clone())
    }

    /// Sweeps until every engine is cancelled, or the deadline has passed. It calls `on_update` on
    /// this thread, with the place of a repository in `engines`. An error from that ends the run.
    pub fn run(
        self,
        engines: &[&Engine],
        options: &WatchOptions,
        on_update: &mut dyn FnMut(usize, Update) -> Result<()>,
    ) -> Result<()> {
        refuse_twins(engines)?;
        let mut batch = options.batch.clone();
        batch.work.impatient = true;
        for engine in engines {
            engine.repo().set_deadline(batch.work.deadline);
            *engine.runner.day.lock() = Some(day_budget(engine, engines));
        }
        let sweeps = Sweeps::Every(options.interval);
        let outcome = self.dispatch(engines, &batch, sweeps, on_update);
        for engine in engines {
            *engine.runner.day.lock() = None;
        }
        outcome
    }

    pub(super) fn dispatch(
        self,
        engines: &[&Engine],
        batch: &BatchOptions,
        sweeps: Sweeps,
        on_update: OnUpdate<'_>,
    ) -> Result<()> {
        let repository =
            |(place, engine)| Repository::new(place, engine, batch, sweeps, self.sender.clone());
        let repositories = engines
            .iter()
            .copied()
            .enumerate()
            .map(repository)
            .collect();
        let dispatcher = Dispatcher {
            repositories,
            batch,
            sweeps,
            messages: &self.messages,
        };
        std::thread::scope(|scope| dispatcher.run(scope, on_update))
    }
}

impl Waker {
    /// Has a ticket read now, or every ticket of the repository at this place among the engines.
    pub fn look(&self, repository: usize, ticket: Option<&TicketId>) {
        self.send(Message::Look(repository, ticket.cloned()));
    }

    /// Has whatever a webhook is about read now.
    pub fn notice(&self, notice: Notice) {
        self.send(Message::Notice(notice));
    }

    fn send(&self, message: Message) {
        // A scheduler that has ended has nothing more to look at.
        let _ = self.0.send(message);
    }
}

fn day_budget(engine: &Engine, all: &[&Engine]) -> DayBudget {
    let others = all.iter().filter(|other| !std::ptr::eq(**other, engine));
    let others = others.map(|other| (other.repo().state(), other.project.policy.run_budget));
    DayBudget::shared_with(others.collect())
}

/// Two checkouts of one clone would have the same tickets, and their spend would count twice.
fn refuse_twins(engines: &[&Engine]) -> Result<()> {
    for (place, engine) in engines.iter().enumerate() {
        let is_twin = |other: &&&Engine| other.repo().common_dir() == engine.repo().common_dir();
        if let Some(twin) = engines[..place].iter().find(is_twin) {
            let [first, second] = [twin, engine].map(|it| it.checkout().display());
            let message = format!("{first} and {second} are the same clone");
            return Err(Error::usage(message).hint("name it once"));
        }
    }
    Ok(())
}
