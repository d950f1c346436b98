//! What the engine tells its host while it works.

use serde::Serialize;

use crate::{Change, Task, TicketId, Timestamp};

/// One thing that happened. Text in it may come from agents and reviewers.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Event {
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
    /// The path of the checkout that the engine works for.
    pub repository: String,
    /// When it happened.
    pub at: Timestamp,
}

/// The kinds of [`Event`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// An action begins.
    Acting {
        /// The ticket.
        ticket: TicketId,
        /// The action's name.
        action: &'static str,
        /// What it will do, in words.
        detail: String,
    },
    /// Something slow begins.
    Running {
        /// The ticket.
        ticket: TicketId,
        /// The same as `what`, in words.
        detail: String,
        /// What begins.
        what: Running,
    },
    /// The running agent or command showed a sign of life.
    Activity {
        /// The ticket.
        ticket: TicketId,
        /// Its last line, or the tool that it is using.
        detail: String,
    },
    /// Something was published, or written to the forge.
    Did {
        /// The ticket.
        ticket: TicketId,
        /// What was done, in words.
        detail: String,
        /// What it changed in the ledger, if anything.
        change: Option<Box<Change>>,
    },
    /// Something went wrong, and work goes on.
    Warning {
        /// The ticket, unless the warning concerns all of them.
        ticket: Option<TicketId>,
        /// What went wrong.
        detail: String,
    },
    /// Work on a ticket has ended for now, in a wait or in a failure.
    Stopped {
        /// The ticket.
        ticket: TicketId,
    },
}

/// The slow things that an action runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Running {
    /// An agent, on one of a ticket's tasks.
    Agent {
        /// The task.
        task: Task,
        /// Which attempt this is, counted from 1.
        attempt: u32,
    },
    /// A critic.
    Critic {
        /// The task whose result it judges.
        task: Task,
    },
    /// An agent, drafting tickets.
    Interview,
    /// An agent, on the tiny run that tries its login.
    LoginTrial,
    /// The config's `setup`.
    Setup {
        /// The shell command.
        command: String,
    },
    /// The config's `format`.
    Format {
        /// The shell command.
        command: String,
    },
    /// A slice's `Done when`, or the config's `verify`.
    Check {
        /// The shell command.
        command: String,
    },
    /// One of the clone's git hooks.
    Hook {
        /// The hook's name.
        name: String,
    },
    /// A pause, to let the forge catch up.
    Pause {
        /// How long it lasts.
        seconds: u64,
    },
}

impl std::fmt::Display for Running {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Agent {
                task,
                attempt: ..=1,
            } => write!(f, "agent: {task}"),
            Self::Agent { task, attempt } => write!(f, "agent: {task}, attempt {attempt}"),
            Self::Critic { task } => write!(f, "critic: {task}"),
            Self::Interview => write!(f, "agent: reading the request"),
            Self::LoginTrial => write!(f, "agent: one tiny run"),
            Self::Setup { command } => write!(f, "setup: {command}"),
            Self::Format { command } => write!(f, "format: {command}"),
            Self::Check { command } => write!(f, "check: {command}"),
            Self::Hook { name } => write!(f, "hook: {name}"),
            Self::Pause { seconds } => write!(f, "waiting {seconds} s for the forge"),
        }
    }
}
