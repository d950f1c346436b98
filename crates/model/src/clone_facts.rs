//! The facts that differ from one clone to another.

use serde::{Deserialize, Serialize};

use crate::{AgentKind, LayerName, Settings, Spend, Task, TicketId, Timestamp};

/// The facts that are true only of the clone that gathered them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct CloneFacts {
    /// Its id in leases, once it has one.
    pub worker: Option<String>,
    /// Whether another process on this machine has the ticket's lock.
    pub locked: bool,
    /// Whether it has a copy of the ticket's text.
    pub has_ticket_text: bool,
    /// Whether the ticket's status comes from its own checkout, so that other clones may see
    /// another.
    pub has_own_status: bool,
    /// Whether it signs its commits.
    pub signs_commits: bool,
    /// How many times this run has tested the ticket again, because trunk had moved.
    pub laps: u32,
    /// The layers whose branch a person has checked out, where publishing would move that very
    /// branch.
    pub checked_out: Vec<LayerName>,
    /// The task for which it holds an agent's finished, unpublished result.
    #[serde(rename = "kept")]
    pub saved_result: Option<Task>,
    /// How an agent is run where the pipeline does not say.
    pub agent: Settings,
    /// Each agent's and model's last refusal to work.
    pub outages: Vec<Outage>,
    /// What last kept a check or a hook of this ticket from running here.
    pub blocked_command: Option<BlockedCommand>,
    /// The latest tickets on which the agent gave up, if it did so on each in the same way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failures: Option<FailuresInARow>,
    /// What this run has spent, on all its tickets.
    pub run_spend: Spend,
}

impl CloneFacts {
    /// The outage that holds back, at `now`, the agent that is run with `settings`.
    pub fn outage(&self, settings: &Settings, now: Timestamp) -> Option<&Outage> {
        let settings = settings.clone().over(&self.agent);
        self.outages
            .iter()
            .find(|outage| outage.holds(&settings, now))
    }
}

/// A time during which one agent is not asked again for one model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Outage {
    /// Which agent.
    pub agent: Option<AgentKind>,
    /// Which model; `None` for the agent's default.
    pub model: Option<String>,
    /// What it said.
    pub why: String,
    /// When to try again.
    pub until: Timestamp,
}

impl Outage {
    /// Whether it holds back, at `now`, a run with `settings`, in which the config's are filled in.
    pub fn holds(&self, settings: &Settings, now: Timestamp) -> bool {
        now < self.until && self.agent == settings.agent && self.model == settings.model
    }
}

/// Tickets that failed alike, with no agent's success between them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FailuresInARow {
    /// What went wrong with the last.
    pub problem: String,
    /// The tickets.
    pub tickets: Vec<TicketId>,
}

impl FailuresInARow {
    /// How many show that the cause is in none of them.
    const ENOUGH: usize = 3;

    /// The failures `so_far`, followed by that of `ticket`.
    pub fn after(so_far: Option<Self>, ticket: &TicketId, problem: &str) -> Self {
        // Numbers tell tickets, slices and times apart, and are no part of a cause.
        let cause = |problem: &str| problem.replace(|c: char| c.is_ascii_digit(), "");
        let alike = so_far.filter(|it| it.stop_agents() || cause(&it.problem) == cause(problem));
        let mut tickets = alike.map(|it| it.tickets).unwrap_or_default();
        if !tickets.contains(ticket) {
            tickets.push(ticket.clone());
        }
        let problem = problem.into();
        Self { problem, tickets }
    }

    /// Whether no more agents should be started.
    pub fn stop_agents(&self) -> bool {
        self.tickets.len() >= Self::ENOUGH
    }
}

/// A check or a hook that can't do its job in this clone, through no fault of the agent's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct BlockedCommand {
    /// What is wrong, and the cure.
    pub problem: String,
    /// When a watch tries it again.
    pub until: Timestamp,
}
