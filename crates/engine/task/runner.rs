//! What it takes to start agents and commands for a repository.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use qrspi_agent::Launcher;
use qrspi_git::{Repo, Wanted, now};
use qrspi_io::process;
use qrspi_model::{Agent, AgentKind, Cancel, Env, Error, Oid, Result, Settings, Spend, TicketId};
use qrspi_persist::{UnpublishedWork, Worktree};

use super::day_budget::DayBudget;
use super::known_secrets::KnownSecrets;
use crate::config::Project;
use crate::reporter::Reporter;

pub(crate) struct Runner {
    pub repo: Arc<Repo>,
    /// Whether PRs are refs, so that only a fetch shows how they stand.
    pub has_local_forge: bool,
    pub project: Arc<Project>,
    pub env: Env,
    pub agents: Agents,
    pub launcher: Arc<Launcher>,
    pub secrets: KnownSecrets,
    pub reporter: Reporter,
    pub cancel: Cancel,
    /// What agents have cost since the engine was made.
    pub run_spend: Mutex<Spend>,
    /// Set while a watch is running. Its budget is for a day, and its spend is kept in the clone.
    pub day: Mutex<Option<DayBudget>>,
}

pub(crate) enum Agents {
    /// qrspi's own back ends, one for every kind.
    BuiltIn(BTreeMap<AgentKind, Arc<dyn Agent>>),
    /// The host's agent, for every step. The sandbox does not hold it.
    Hosts(Arc<dyn Agent>),
}

impl Agents {
    pub fn get(&self, kind: AgentKind) -> &dyn Agent {
        match self {
            Self::BuiltIn(agents) => &*agents[&kind],
            Self::Hosts(agent) => &**agent,
        }
    }

    pub fn is_hosts(&self) -> bool {
        matches!(self, Self::Hosts(_))
    }
}

impl Runner {
    /// `settings`, with what they leave unset filled in from the config.
    pub fn complete(&self, settings: &Settings) -> Settings {
        settings.clone().over(&self.project.config.agent_settings())
    }

    /// The agent that `settings` name.
    pub fn agent(&self, settings: &Settings) -> &dyn Agent {
        self.agents
            .get(settings.agent.unwrap_or(self.project.config.agent.kind()))
    }

    /// Fails if the agent that `settings` name can't be run as the config wants.
    pub fn check_agent(&self, settings: &Settings) -> Result<()> {
        self.agent(settings).check()?;
        self.repo.worktrees()?;
        self.launcher.sandbox()?;
        Ok(())
    }

    /// What counts against the run's budget.
    pub fn spend(&self) -> Spend {
        let own = self.own_spend();
        match &*self.day.lock() {
            Some(day) => day.counted(own, self.project.policy.run_budget),
            None => own,
        }
    }

    /// What this repository's agents have cost in the run, or in a watch's day.
    pub fn own_spend(&self) -> Spend {
        if self.day.lock().is_some() {
            return self.repo.state().days_spend(now());
        }
        *self.run_spend.lock()
    }

    pub fn charge(&self, more: Spend) -> Result<()> {
        self.change_spend(|spend| *spend += more)
    }

    /// Takes back the count of a run in which the agent could do nothing.
    pub fn refund_run(&self) -> Result<()> {
        self.change_spend(|spend| spend.runs = spend.runs.saturating_sub(1))
    }

    fn change_spend(&self, change: impl Fn(&mut Spend)) -> Result<()> {
        change(&mut self.run_spend.lock());
        if self.day.lock().is_some() {
            self.repo.state().change_days_spend(now(), change)?;
        }
        Ok(())
    }

    /// Passes on a sign of life from an agent or a command.
    pub fn activity(&self, ticket: &TicketId, detail: &str) {
        // A secret that is cut in two would not be recognised.
        let line = qrspi_io::text::one_line(&self.secrets.redact(detail), 200);
        self.reporter.activity(ticket, line);
    }

    /// Runs `work`, which starts an agent, or a command that runs an agent's code.
    pub fn untrusted<T>(&self, ticket: &TicketId, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let is_confined = self.launcher.sandbox()?.is_some() && !self.agents.is_hosts();
        let outcome = if is_confined {
            work()
        } else {
            self.repo.watching_settings(ticket, work)
        };
        // An agent may have renewed its login.
        self.secrets.reload_logins();
        outcome
    }

    /// Fails in a process that one of this clone's agents has started.
    pub fn refuse_agents(&self) -> Result<()> {
        if self.env.get("QRSPI_RUN").is_some() || process::is_run_for(self.repo.checkout()) {
            return Err(Error::usage(
                "an agent, or a command that qrspi runs for one, can't review",
            )
            .hint("leave the review to a person"));
        }
        Ok(())
    }

    /// Text that a person wrote to be posted, with its secrets redacted. They are told if it had
    /// any.
    pub fn redact_and_warn(&self, text: &str) -> String {
        if text.is_empty() {
            return String::new();
        }
        let redacted = self.secrets.redact(text);
        if redacted != text {
            let warning = "your text held a secret, which is redacted; if it is no secret, list \
                           its variable in `not_secret`";
            self.reporter.warn_all(warning.into());
        }
        redacted
    }

    /// Runs `work` with a name that no ticket has, and the tip of `trunk`. Then it removes the
    /// worktrees of that name.
    ///
    /// The name is the first like `PREFIX-1` that is free, so that whatever a killed run left under
    /// it is cleared away.
    pub fn without_ticket<T>(
        &self,
        prefix: &str,
        trunk: &str,
        work: impl FnOnce(&TicketId, &Oid) -> Result<T>,
    ) -> Result<T> {
        let mut number = 1;
        let (name, _lock) = loop {
            let name: TicketId = format!("{prefix}-{number}").parse()?;
            match self.repo.state().try_lock(&name.to_string())? {
                Some(lock) => break (name, lock),
                None => number += 1,
            }
        };
        self.repo.fetch_only(&Wanted {
            branches: [trunk.to_owned()].into(),
            ..Wanted::default()
        })?;
        let tip = self.repo.fetched_trunk_tip(trunk)?;
        let outcome = work(&name, &tip);
        self.reporter.stopped(&name);
        self.remove_worktrees(&name, Worktree::remove);
        let work = UnpublishedWork {
            repo: &self.repo,
            ticket: &name,
        };
        work.release().and(outcome)
    }

    /// The worktree of a ticket's agents. The user is told of any work that is rescued from it.
    pub fn worktree<'a>(&'a self, ticket: &'a TicketId) -> Result<Worktree<'a>> {
        Worktree::new(&self.repo, ticket, move |place| {
            let warning = format!("the worktree held unpublished work, which is saved at {place}");
            self.reporter.warn(ticket, warning);
        })
    }

    /// Rescues what was written in a ticket's worktrees while its last checks ran.
    pub fn catch_up_on_rescues(&self, ticket: &TicketId) -> Result<()> {
        let Ok(worktree) = self.worktree(ticket) else {
            return Ok(());
        };
        worktree.for_checks().catch_up_on_rescue()?;
        worktree.catch_up_on_rescue()
    }

    /// Has `remove` take away each of a ticket's worktrees. A failure is only a warning.
    pub fn remove_worktrees<'a>(
        &'a self,
        ticket: &'a TicketId,
        remove: fn(&Worktree<'a>) -> Result<()>,
    ) {
        let Ok(worktree) = self.worktree(ticket) else {
            return;
        };
        for worktree in [worktree.for_checks(), worktree] {
            if let Err(error) = remove(&worktree) {
                self.reporter
                    .warn(ticket, format!("{error}; `qrspi cleanup` tries again"));
            }
        }
    }
}
