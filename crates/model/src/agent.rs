//! What qrspi needs of a coding agent.

use std::path::Path;
use std::time::Duration;

use crate::{Cancel, CodeAccess, Result, Spend, TicketId, Timestamp};

/// A program that edits files. What it says it did is never evidence: qrspi looks at the files.
pub trait Agent: Send + Sync {
    /// Fails, with a next step, if the agent plainly can't be run. It is asked before anything is
    /// written.
    fn check(&self) -> Result<()>;

    /// Runs one job to its end. An error means that the agent never ran, or was cancelled. A run
    /// that was cancelled may end as [`AgentEnd::Failed`] instead, to report what it has cost.
    fn run(&self, job: &Job<'_>) -> Result<AgentRun>;
}

/// One run of an agent.
pub struct Job<'a> {
    /// The ticket that it is for.
    pub ticket: &'a TicketId,
    /// A step's name, or `revise`, `amend`, `conflict`, `critic`, `interview`, `feature` or `doctor`.
    pub step: &'a str,
    /// The slice that it is for, if one.
    pub slice: Option<u32>,
    /// All that the agent is told.
    pub prompt: &'a str,
    /// What it may do with the code in `dir`.
    pub code: CodeAccess,
    /// Its working directory.
    pub dir: &'a Path,
    /// The folder that holds `output`, `ask` and `artifacts`, and nothing else.
    pub exchange: &'a Path,
    /// The file that it must write.
    pub output: &'a Path,
    /// The file in `exchange` that it may write in place of doing the job, to say why it stops.
    pub ask: Option<&'a Path>,
    /// A folder of artifacts to edit in place.
    pub artifacts: Option<&'a Path>,
    /// A folder with the repository's instructions and skills as trunk has them, if it has any.
    /// `instructions.md` there holds the instructions, and lists the skills.
    pub instructions: Option<&'a Path>,
    /// The file that takes all that it prints.
    pub transcript: &'a Path,
    /// The model to use, unless it is the agent's default.
    pub model: Option<&'a str>,
    /// How long it may take.
    pub timeout: Duration,
    /// How long one of its commands, such as the project's tests, may take.
    pub command_timeout: Duration,
    /// The US dollars that are left of the budgets.
    pub budget_usd: f64,
    /// Ends it early.
    pub cancel: &'a Cancel,
    /// Takes a few words on what it is doing now.
    pub activity: &'a dyn Fn(&str),
}

/// How a run went.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentRun {
    /// How it ended.
    pub end: AgentEnd,
    /// The money and tokens that it reported.
    pub spend: Spend,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AgentEnd {
    /// It stopped by itself, without complaint.
    Finished,
    /// It failed or ran out of time. These are qrspi's words, never the agent's, since they are
    /// published.
    Failed(String),
    /// It could not work at all: a usage limit, or a failed login. This spends no attempt.
    Unavailable {
        /// The reason.
        why: String,
        /// When it says that it can work again.
        until: Option<Timestamp>,
    },
}
