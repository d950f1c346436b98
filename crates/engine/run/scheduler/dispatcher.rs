//! The scheduler's loop: starts what is due, and waits for news.

use std::thread::Scope;
use std::time::Instant;

use crossbeam_channel::{Receiver, never, select};
use qrspi_model::Result;

use super::messages::{Message, Update};
use super::repository::{Repository, Sweeps};
use crate::run::sweep::BatchOptions;

pub(super) struct Dispatcher<'a> {
    pub repositories: Vec<Repository<'a>>,
    pub batch: &'a BatchOptions,
    pub sweeps: Sweeps,
    pub messages: &'a Receiver<Message>,
}

impl<'a> Dispatcher<'a> {
    pub fn run<'scope>(
        mut self,
        scope: &'scope Scope<'scope, '_>,
        on_update: &mut dyn FnMut(usize, Update) -> Result<()>,
    ) -> Result<()>
    where
        'a: 'scope,
    {
        loop {
            let active: Vec<_> = (0..self.repositories.len())
                .filter(|place| self.is_active(*place))
                .collect();
            for place in &active {
                self.repositories[*place].start_reads(scope);
            }
            while let Some(place) = self.next_to_get_a_job(&active) {
                self.repositories[place].start_job(scope);
            }
            let has_threads = self.repositories.iter().any(Repository::has_threads);
            let has_ended = match self.sweeps {
                Sweeps::Once => self.messages.is_empty(),
                Sweeps::Every(_) => active.is_empty(),
            };
            if has_ended && !has_threads {
                return Ok(());
            }
            let update = self.wait(&active).and_then(|message| self.take(message));
            if let Some((place, update)) = update {
                // What a cancellation has cut short is no news.
                if self.sweeps == Sweeps::Once || !self.repositories[place].is_cancelled() {
                    on_update(place, update)?;
                }
            }
        }
    }

    /// Whether anything is still started for a repository. A batch has a report for every ticket,
    /// even if that is only that it was cut short.
    fn is_active(&self, place: usize) -> bool {
        let is_over = self.repositories[place].is_cancelled() || self.batch.work.is_past_deadline();
        self.sweeps == Sweeps::Once || !is_over
    }

    /// A free job goes to the repository that has the fewest, and then to the one that has gone
    /// longest without.
    fn next_to_get_a_job(&self, active: &[usize]) -> Option<usize> {
        let running: usize = self.repositories.iter().map(|it| it.running).sum();
        if running >= self.batch.jobs.max(1) {
            return None;
        }
        let waiting = active
            .iter()
            .map(|place| (*place, &self.repositories[*place]))
            .filter(|(_, it)| !it.queue.is_empty());
        let (place, _) = waiting.min_by_key(|(_, it)| (it.running, it.last_start))?;
        Some(place)
    }

    /// Waits for a message, or until something else is due.
    fn wait(&self, active: &[usize]) -> Option<Message> {
        let active = active.iter().map(|place| &self.repositories[*place]);
        let first = active
            .clone()
            .next()
            .filter(|_| self.sweeps != Sweeps::Once);
        let Some(first) = first else {
            return self.messages.recv().ok();
        };
        let reads = active.filter_map(Repository::next_read);
        let until: Option<Instant> = reads.chain(self.batch.work.deadline).min();
        select! {
            recv(self.messages) -> message => message.ok(),
            recv(first.engine().runner.cancel.channel()) -> _ => None,
            recv(until.map_or_else(never, crossbeam_channel::at)) -> _ => None,
        }
    }

    fn take(&mut self, message: Message) -> Option<(usize, Update)> {
        match message {
            Message::News(place, news) => {
                return Some((place, self.repositories[place].take(news)?));
            }
            Message::Look(place, ticket) => self.repositories.get_mut(place)?.look(ticket),
            Message::Notice(notice) => {
                for repository in &mut self.repositories {
                    repository.notice(&notice);
                }
            }
        }
        None
    }
}
