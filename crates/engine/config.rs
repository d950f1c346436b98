//! `.qrspi/config.toml`. Every key is optional, and none holds a secret.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use qrspi_io::text;
use qrspi_model::{AgentKind, Budget, Error, MergeMethod, Policy, Result, Settings, Stage};
use serde::{Deserialize, Deserializer};

use crate::toml_file::parse_toml;

/// Where the config is, from the top of the checkout.
pub const CONFIG_PATH: &str = ".qrspi/config.toml";

/// A repository's settings.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The branch that work lands on. It is detected.
    pub trunk: Option<String>,
    /// The remote that work is shared through: `origin`, or the only one.
    pub remote: Option<String>,
    /// The people, and teams written `org/name`, who are asked for review.
    pub reviewers: Vec<String>,
    /// How many people must approve each layer: 1.
    pub approvals: Option<std::num::NonZeroU32>,
    /// The only people and teams whose approval counts, by stage.
    pub approvers: BTreeMap<Stage, Vec<String>>,
    /// The bots whose comments are feedback.
    pub trusted_bots: Vec<String>,
    /// Whether the author of a hosted PR reviews it.
    pub solo: bool,
    /// How many times a task is tried before a person is needed: 3.
    pub max_attempts: Option<std::num::NonZeroU32>,
    /// The folder that holds the worktrees: `qrspi/worktrees` in the user's state folder.
    pub worktrees: Option<PathBuf>,
    /// Whether the clone's `pre-commit` and `commit-msg` hooks run on a slice: yes.
    pub hooks: Option<bool>,
    /// The command that prepares a worktree.
    pub setup: Option<String>,
    /// The command that every slice must pass.
    pub verify: Option<String>,
    /// The command that tidies the files that an agent changed, which it gets as `"$@"`.
    pub format: Option<String>,
    /// Files of the checkout, such as `.env.test`, that each worktree needs. They are never committed.
    pub copy: Vec<PathBuf>,
    /// Variables, of the environment or of a `copy` file, that only look like secrets.
    pub not_secret: Vec<String>,
    /// Files of the checkout that reach the steps that name them, by name.
    pub context: BTreeMap<String, PathBuf>,
    /// The pipeline that new tickets begin with: `qrspi`.
    pub pipeline: Option<String>,
    /// The command that is told when a ticket begins to need a person.
    pub notify: Option<String>,
    /// What agents may cost.
    pub budget: BudgetConfig,
    /// How `watch` goes about it.
    pub watch: WatchConfig,
    /// How long `setup`, `Done when` and `verify` may each take: 30 minutes.
    pub command_timeout: Option<Period>,
    /// How long a worker that has died holds a ticket against other clones: 15 minutes.
    pub lease: Option<Period>,
    /// Where pull requests are.
    pub forge: ForgeConfig,
    /// Where tickets are.
    pub tracker: TrackerConfig,
    /// What does the work.
    pub agent: AgentConfig,
    /// What it is kept from.
    pub sandbox: SandboxConfig,
}

/// `[sandbox]`. A path starts at the top of the checkout, or with `~/`.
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

/// `[forge]`
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ForgeConfig {
    /// Which. It is detected from the remote.
    pub kind: Option<ForgeKind>,
    /// The address of a self-hosted one.
    pub url: Option<String>,
    /// `owner/name`, where the remote's address does not say.
    pub repository: Option<String>,
    /// How layers are merged: the first of merge, squash and rebase that is allowed.
    pub merge_method: Option<MergeMethod>,
    /// Whether to link PRs into a GitHub stack.
    pub native_stack: bool,
    /// How long after a push having no checks is not yet a pass: a minute.
    pub check_grace: Option<Period>,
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
}

/// `[tracker]`
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TrackerConfig {
    /// Which.
    pub kind: TrackerKind,
    /// The key of the Linear team whose tickets are in scope.
    pub team: Option<String>,
    /// The project whose tickets are in scope.
    pub project: Option<String>,
    /// The label that puts a ticket in scope. On GitHub it is what selects one: `qrspi`.
    pub label: Option<String>,
    /// The address of Linear's API, where it is not the usual one.
    pub url: Option<String>,
    /// The program of a `command` tracker, and its arguments.
    pub command: Vec<String>,
    /// Linear's names for the statuses.
    pub statuses: StatusNames,
}

/// `[tracker.statuses]`
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct StatusNames {
    /// `Selected`
    pub selected: Option<String>,
    /// `Design Review`
    pub design_review: Option<String>,
    /// `Plan Review`
    pub plan_review: Option<String>,
    /// `Code Review`
    pub code_review: Option<String>,
    /// `Done`
    pub done: Option<String>,
}

/// The kinds of tracker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TrackerKind {
    /// Files in `.qrspi/tickets/`.
    #[default]
    Local,
    /// Linear.
    Linear,
    /// The issues of the repository on GitHub.
    Github,
    /// A program of the user's.
    Command,
}

/// `[agent]`
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AgentConfig {
    /// Which: `command` if there is a `command`, and else `claude`.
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

/// `[budget]`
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
    fn over(self, usual: Budget) -> Budget {
        Budget {
            usd: self.usd.unwrap_or(usual.usd),
            runs: self.runs.unwrap_or(usual.runs),
            minutes: self.minutes.unwrap_or(usual.minutes),
        }
    }
}

/// `[watch]`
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

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

impl Config {
    /// Reads the config of the checkout at `root`, if it has one.
    pub fn load(root: &Path) -> Result<Self> {
        text::read(&root.join(CONFIG_PATH))?
            .map_or_else(|| Ok(Self::default()), |text| Self::parse(&text))
    }

    /// Reads a config from its text.
    pub fn parse(text: &str) -> Result<Self> {
        parse_toml(text, CONFIG_PATH).and_then(Self::checked)
    }

    /// Refuses what its types let through.
    pub(crate) fn checked(self) -> Result<Self> {
        let is_inside = |path: &&PathBuf| {
            path.components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        if let Some(path) = self.copy.iter().find(|path| !is_inside(path)) {
            return Err(Error::usage(format!(
                "{CONFIG_PATH}: `copy` names {}, which is outside the checkout",
                path.display()
            ))
            .hint("give its path from the top of the checkout"));
        }
        let fault =
            |why: String, hint: &str| Err(Error::usage(format!("{CONFIG_PATH}: {why}")).hint(hint));
        let is_sum = |usd: f64| usd.is_finite() && usd >= 0.0;
        if ![self.budget.ticket, self.budget.run]
            .iter()
            .all(|limits| limits.usd.is_none_or(is_sum))
        {
            return fault(
                "a budget must be finite, and not below zero".into(),
                "set `usd` to a number, like 20",
            );
        }
        let mut paths = self
            .sandbox
            .hide
            .iter()
            .chain(&self.sandbox.allow)
            .chain(&self.worktrees);
        if let Some(path) = paths.find(|path| path.to_string_lossy().contains(['$', '*'])) {
            return fault(
                format!("no shell reads {}", path.display()),
                "name the file or folder itself, like \"~/.aws\"",
            );
        }
        if self
            .verify
            .as_ref()
            .is_some_and(|verify| verify.trim().is_empty())
        {
            return fault(
                "`verify` is empty".into(),
                "set it to your test command, or take it out",
            );
        }
        if self.tracker.team.is_some() && self.tracker.kind == TrackerKind::Local {
            return fault(
                "`tracker.team` is for Linear".into(),
                "set `kind = \"linear\"` under [tracker]",
            );
        }
        Ok(self)
    }

    pub(crate) fn policy(&self) -> Policy {
        let usual = Policy::default();
        let names = |names: &[String]| {
            names
                .iter()
                .map(|name| name.trim().trim_start_matches('@').to_owned())
                .collect()
        };
        Policy {
            approvals: self.approvals.map_or(usual.approvals, Into::into),
            max_attempts: self.max_attempts.map_or(usual.max_attempts, Into::into),
            solo: self.solo,
            reviewers: names(&self.reviewers),
            approvers: self
                .approvers
                .iter()
                .map(|(stage, approvers)| (*stage, names(approvers)))
                .collect(),
            trusted_bots: names(&self.trusted_bots),
            check_grace_seconds: self
                .forge
                .check_grace
                .map_or(usual.check_grace_seconds, |grace| grace.0.as_secs()),
            native_stack: self.forge.native_stack,
            settle_seconds: 0,
            ticket_budget: self.budget.ticket.over(usual.ticket_budget),
            run_budget: self.budget.run.over(usual.run_budget),
        }
    }

    /// The top of the cascade that goes on through a pipeline, its stages and its steps.
    pub(crate) fn agent_settings(&self) -> Settings {
        let timeout_seconds = Some(
            self.agent
                .timeout
                .map_or(DEFAULT_TIMEOUT, |period| period.0)
                .as_secs()
                .max(1),
        );
        Settings {
            agent: Some(self.agent.kind()),
            model: self.agent.model.clone(),
            max_attempts: None,
            timeout_seconds,
        }
    }

    pub(crate) fn lease(&self) -> Duration {
        self.lease
            .map_or(Duration::from_secs(15 * 60), |period| period.0)
            .max(Duration::from_secs(3))
    }

    pub(crate) fn command_timeout(&self) -> Duration {
        self.command_timeout
            .map_or(DEFAULT_TIMEOUT, |period| period.0)
    }
}
