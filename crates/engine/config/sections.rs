//! The tables of the config file.

use std::path::PathBuf;
use std::time::Duration;

use qrspi_model::{AgentKind, Budget, LandingMode, MergeMethod};
use serde::{Deserialize, Deserializer};

/// The `[sandbox]` table. A path starts at the top of the checkout, or with `~/`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SandboxConfig {
    /// Whether agents run in a sandbox.
    pub mode: SandboxMode,
    /// More files and folders to hide.
    pub hide: Vec<PathBuf>,
    /// Files and folders to leave as they are, which would be hidden or read-only.
    pub allow: Vec<PathBuf>,
    /// More variables that agents do not get, with a sandbox or without.
    pub withhold: Vec<String>,
    /// Variables that agents and commands get though they look like credentials.
    pub pass: Vec<String>,
}

/// When there is a sandbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SandboxMode {
    /// Always, with the best that works here. With none, no agent is run.
    #[default]
    Auto,
    /// The same as `Auto`.
    Required,
    /// Never.
    Off,
}

/// The `[forge]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ForgeConfig {
    /// The kind of forge. By default it is detected from the remote.
    pub kind: Option<ForgeKind>,
    /// The address of a self-hosted one.
    pub url: Option<String>,
    /// `owner/name`, where the remote's address does not say.
    pub repository: Option<String>,
    /// Whether a ticket lands in one merge: it does.
    pub landing: LandingMode,
    /// How to merge: the allowed way that leaves trunk cleanest.
    pub merge_method: Option<MergeMethod>,
    /// Whether to link PRs into a GitHub stack.
    pub native_stack: bool,
    /// How long after a push more checks may still start: a minute.
    pub check_grace: Option<Period>,
    /// How long after a push a check is waited for that ran on the head before: 10 minutes.
    pub check_wait: Option<Period>,
    /// On GitLab, how long after a change an approval must be given to count for it: 3 minutes.
    pub approval_margin: Option<Period>,
    /// The names of the checks that count for nothing, in which `*` and `?` are wildcards.
    pub ignore_checks: Vec<String>,
    /// The labels that each PR gets.
    pub labels: Vec<String>,
}

/// The kinds of forge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ForgeKind {
    /// The one embedded in qrspi.
    Local,
    /// GitHub, or GitHub Enterprise.
    Github,
    /// Gitea or Forgejo.
    Gitea,
    /// GitLab, hosted or self-managed.
    Gitlab,
}

impl ForgeKind {
    /// Its name in the config.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Github => "github",
            Self::Gitea => "gitea",
            Self::Gitlab => "gitlab",
        }
    }
}

/// The `[tracker]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TrackerConfig {
    /// The kind of tracker.
    pub kind: TrackerKind,
    /// The key of the Linear team whose tickets are in scope.
    pub team: Option<String>,
    /// The project whose tickets are in scope.
    pub project: Option<String>,
    /// The label that puts a ticket in scope. On GitHub and Gitea it is what selects one: `qrspi`.
    pub label: Option<String>,
    /// The filter that Jira's tickets in scope pass.
    pub jql: Option<String>,
    /// Jira's address; or that of Linear's API, where it is not the usual one.
    pub url: Option<String>,
    /// The program of a `command` tracker, and its arguments.
    pub command: Vec<String>,
    /// The folder of the ticket files: `.qrspi/tickets`.
    pub folder: Option<String>,
    /// The names that the tracker has for the statuses.
    pub statuses: StatusNames,
}

impl TrackerConfig {
    /// The folder of the ticket files, as git writes its path.
    pub(crate) fn folder(&self) -> String {
        let written = self.folder.as_deref().unwrap_or(".qrspi/tickets");
        let parts = written.split(['/', '\\']);
        let parts: Vec<_> = parts.filter(|part| !matches!(*part, "" | ".")).collect();
        parts.join("/")
    }
}

/// The `[tracker.statuses]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StatusNames {
    /// The name in place of `Selected`.
    pub selected: Option<String>,
    /// The name in place of `Design Review`.
    pub design_review: Option<String>,
    /// The name in place of `Plan Review`.
    pub plan_review: Option<String>,
    /// The name in place of `Code Review`.
    pub code_review: Option<String>,
    /// The name in place of `Done`.
    pub done: Option<String>,
    /// The name in place of `cancelled`, in ticket files and Jira.
    pub cancelled: Option<String>,
}

/// The kinds of tracker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TrackerKind {
    /// Files in the repository.
    #[default]
    Local,
    /// Linear.
    Linear,
    /// The issues of the repository on GitHub.
    Github,
    /// The issues of the repository on Gitea.
    Gitea,
    /// Jira, Cloud or Data Center.
    Jira,
    /// A program of the user's.
    Command,
}

/// The `[agent]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AgentConfig {
    /// The kind of agent: `command` if there is a `command`, and else `claude`.
    pub kind: Option<AgentKind>,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The model, unless it is the agent's default.
    pub model: Option<String>,
    /// The MCP servers that Claude Code or Codex may start, by name.
    pub mcp: Vec<String>,
    /// How long one run may take: 30 minutes.
    pub timeout: Option<Period>,
}

impl AgentConfig {
    pub(crate) fn kind(&self) -> AgentKind {
        self.kind.unwrap_or(if self.command.is_empty() {
            AgentKind::Claude
        } else {
            AgentKind::Command
        })
    }
}

/// The `[budget]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct BudgetConfig {
    /// What one ticket's agents may cost.
    pub ticket: Limits,
    /// What all the agents of one run may cost; for `watch`, of one day.
    pub run: Limits,
}

/// A budget, in which what is unset keeps its default.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// In US dollars.
    pub usd: Option<f64>,
    /// In agent runs.
    pub runs: Option<u32>,
    /// In minutes of agents' time.
    pub minutes: Option<u64>,
}

impl Limits {
    pub(super) fn over(self, usual: Budget) -> Budget {
        Budget {
            usd: self.usd.unwrap_or(usual.usd),
            runs: self.runs.unwrap_or(usual.runs),
            minutes: self.minutes.unwrap_or(usual.minutes),
        }
    }
}

/// The `[watch]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct WatchConfig {
    /// The time between sweeps: 30 seconds.
    pub interval: Option<Period>,
    /// How long after the newest comment a revision waits for more: a minute.
    pub settle: Option<Period>,
}

impl WatchConfig {
    pub(crate) fn settle(&self) -> Duration {
        self.settle
            .map_or(Duration::from_secs(60), |period| period.0)
    }
}

/// A length of time, written like `"90s"`, `"30m"` or `"1h 30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub Duration);

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer).ok();
        let period = text.and_then(|text| humantime::parse_duration(&text).ok());
        period.map(Self).ok_or_else(|| {
            serde::de::Error::custom("expected a time with its unit, like \"90s\" or \"30m\"")
        })
    }
}
