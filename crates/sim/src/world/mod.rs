//! A repository, a forge, a tracker and their people, all in memory, to run the resolver against.
//!
//! A [`World`] runs the real `resolve`, `request` and `apply`, and plays the I/O around them.
//! [`Event`]s happen to it. Its oracle knows what each reviewer really saw, shares no judgement
//! with the resolver, and panics when a decision breaks a promise.

mod agent;
mod amending;
mod engine;
mod event;
mod forge;
mod gather;
mod git;
mod landing;
mod oblige;
mod people;
mod settings;
mod shape;
mod testing;
mod truth;

use std::collections::BTreeMap;

use qrspi_model::{
    CloneFacts, Decision, FeedbackId, LayerName, Ledger, Record, Ticket, TicketId, TicketStatus,
    Timestamp,
};

pub use event::{AgentMood, Deed, Event, Fault, Method, Person, Say, Tracking};
pub use settings::{Approvers, Ci, Host, Settings};
pub use shape::Shape;

/// One ticket, and everything around it.
pub struct World {
    settings: Settings,
    id: TicketId,
    now: Timestamp,
    git: git::Git,
    forge: forge::Forge,
    /// `None` while the tracker has no such ticket.
    ticket: Option<Ticket>,
    record: Option<Record>,
    /// The clone that runs qrspi, and then the idle one.
    clones: [CloneFacts; 2],
    faults: Faults,
    /// The changes on trunk that make some version of a layer fail the checks.
    breakages: Vec<testing::Breakage>,
    /// The merges on which qrspi has seen the checks pass.
    passed: Vec<git::Tree>,
    /// The documents that each layer's agent last worked from.
    built_from: BTreeMap<LayerName, git::Tree>,
    /// How many times the ticket's words have been changed.
    ticket_edits: u32,
    /// How many of those changes the agent has been given.
    edits_followed: u32,
    /// The feedback that has had a revision.
    revised: Vec<FeedbackId>,
    decisions: Vec<Decision>,
    writes: u32,
    agent_runs: u32,
}

/// What is going wrong.
#[derive(Default)]
struct Faults {
    agent: AgentMood,
    /// How many more writes the process lives for.
    crash_in: Option<u8>,
    /// How many more forge writes are answered.
    lost_reply_in: Option<u8>,
    /// The PRs that are read in part, or (`true`) not at all.
    unread: BTreeMap<u64, bool>,
    tracker_down: bool,
    commands_fail: bool,
    ci_fails: bool,
    queue_ejects: bool,
    noisy_bot: bool,
}

impl World {
    /// A world with one ticket, selected and assigned.
    pub fn new(settings: Settings) -> Self {
        let clone = |name: &str| CloneFacts {
            worker: Some(name.into()),
            ..CloneFacts::default()
        };
        Self {
            settings,
            id: "T-1".parse().expect("it is an id"),
            now: Timestamp(1_000),
            git: git::Git::new(),
            forge: forge::Forge::default(),
            ticket: Some(selected_ticket()),
            record: None,
            clones: [clone("first"), clone("second")],
            faults: Faults::default(),
            breakages: Vec::new(),
            passed: Vec::new(),
            built_from: BTreeMap::new(),
            ticket_edits: 0,
            edits_followed: 0,
            revised: Vec::new(),
            decisions: Vec::new(),
            writes: 0,
            agent_runs: 0,
        }
    }

    /// Every decision that qrspi has followed, oldest first.
    pub fn decisions(&self) -> &[Decision] {
        &self.decisions
    }

    /// How many pushes and forge writes qrspi has made.
    pub fn writes(&self) -> u32 {
        self.writes
    }

    /// How many times an agent was started.
    pub fn agent_runs(&self) -> u32 {
        self.agent_runs
    }

    /// Whether the ticket's record is marked done.
    pub fn is_done(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.done)
    }

    fn ledger(&self) -> Option<&Ledger> {
        self.record.as_ref().map(|record| &record.ledger)
    }

    fn layers(&self) -> Vec<LayerName> {
        self.ledger()
            .iter()
            .flat_map(|ledger| &ledger.layers)
            .map(|layer| layer.name)
            .collect()
    }

    /// The index in the forge of the PR that the ledger has for `layer`.
    fn pr_of(&self, layer: LayerName) -> Option<usize> {
        self.ledger()?.layer(layer)?.pr.as_ref().map(forge::index)
    }
}

fn selected_ticket() -> Ticket {
    Ticket {
        text: Default::default(),
        status: TicketStatus::Selected,
        assignee: Some("alice".into()),
        blockers: Vec::new(),
        labels: Vec::new(),
        priority: None,
        url: None,
        project: None,
        progress: None,
        tampered_by: None,
    }
}
