//! The top level of the config file, and the checks on all of it.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use qrspi_io::text;
use qrspi_model::{
    BranchNames, ChangeRequestMode, Error, KeepArtifacts, Policy, Result, Settings, Stage,
};
use serde::Deserialize;

use super::sections::{
    AgentConfig, BudgetConfig, ForgeConfig, Limits, Period, SandboxConfig, TrackerConfig,
    TrackerKind, WatchConfig,
};
use super::toml_file::parse_toml;

/// Where the config is, from the top of the checkout.
pub const CONFIG_PATH: &str = ".qrspi/config.toml";

/// A repository's settings.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The branch that work lands on. By default it is detected.
    pub trunk: Option<String>,
    /// The remote that work is shared through: `origin`, or the only one.
    pub remote: Option<String>,
    /// How the branches of new tickets are named: `{ticket}/{layer}`.
    pub branch: BranchNames,
    /// How long one fetch or push may take: 5 minutes.
    pub git_timeout: Option<Period>,
    /// Whether a clone's first ticket is held to `doctor`'s quickest checks: yes.
    pub preflight: Option<bool>,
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
    /// What a change request does to the work that is built on a design or plan: `reset`.
    pub change_request: ChangeRequestMode,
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
    /// Files of the checkout, such as `.env.test`, that each worktree needs. They are never
    /// committed.
    pub copy: Vec<PathBuf>,
    /// Variables, of the environment or of a `copy` file, that only look like secrets.
    pub not_secret: Vec<String>,
    /// Files of the checkout that reach the steps that name them, by name.
    pub context: BTreeMap<String, PathBuf>,
    /// The pipeline that new tickets begin with: `qrspi`.
    pub pipeline: Option<String>,
    /// Which documents a whole landing puts on trunk: those that the pipeline marks.
    pub keep_artifacts: KeepArtifacts,
    /// The command that is told when a ticket begins to need a person.
    pub notify: Option<String>,
    /// What agents may cost.
    pub budget: BudgetConfig,
    /// The timing of `watch`.
    pub watch: WatchConfig,
    /// How long `setup`, `Done when` and `verify` may each take: 30 minutes.
    pub command_timeout: Option<Period>,
    /// How long a worker that has died holds a ticket against other clones: 15 minutes.
    pub lease: Option<Period>,
    /// Where pull requests are.
    pub forge: ForgeConfig,
    /// Where tickets are.
    pub tracker: TrackerConfig,
    /// The coding agent.
    pub agent: AgentConfig,
    /// What agents and commands are kept from.
    pub sandbox: SandboxConfig,
}

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

impl Config {
    /// Reads the config of the checkout at `root`, if it has one.
    pub fn load(root: &Path) -> Result<Self> {
        match text::read(&root.join(CONFIG_PATH))? {
            Some(text) => Self::parse(&text),
            None => refuse_misspelled(root).map(|()| Self::default()),
        }
    }

    /// Reads a config from its text.
    pub fn parse(text: &str) -> Result<Self> {
        parse_toml(text, CONFIG_PATH).and_then(Self::checked)
    }

    /// Refuses the values that have the right type and still make no sense.
    pub(crate) fn checked(self) -> Result<Self> {
        let fault =
            |why: &str, hint: &str| Err(Error::usage(format!("{CONFIG_PATH}: {why}")).hint(hint));
        if let Some(path) = self.copy.iter().find(|path| !stays_inside(path)) {
            let why = format!(
                "`copy` names {}, which is outside the checkout",
                path.display()
            );
            return fault(&why, "give its path from the top of the checkout");
        }
        let is_sound = |limits: Limits| limits.usd.is_none_or(|usd| usd.is_finite() && usd >= 0.0);
        if !is_sound(self.budget.ticket) || !is_sound(self.budget.run) {
            return fault(
                "a budget must be finite, and not below zero",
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
            let why = format!("no shell reads {}", path.display());
            return fault(&why, "name the file or folder itself, like \"~/.aws\"");
        }
        if self
            .verify
            .as_ref()
            .is_some_and(|verify| verify.trim().is_empty())
        {
            return fault(
                "`verify` is empty",
                "set it to your test command, or take it out",
            );
        }
        if self.tracker.team.is_some() && self.tracker.kind == TrackerKind::Local {
            return fault(
                "`tracker.team` is for Linear",
                "set `kind = \"linear\"` under [tracker]",
            );
        }
        if let Some(folder) = &self.tracker.folder {
            if self.tracker.kind != TrackerKind::Local {
                return fault("`tracker.folder` is for ticket files", "take it out");
            }
            if !stays_inside(Path::new(folder)) || self.tracker.folder().is_empty() {
                return fault(
                    "`tracker.folder` is not a folder inside the checkout",
                    "give its path from the top of the checkout, like \"backlog/tasks\"",
                );
            }
        }
        Ok(self)
    }

    pub(crate) fn policy(&self) -> Policy {
        let usual = Policy::default();
        Policy {
            approvals: self.approvals.map_or(usual.approvals, Into::into),
            max_attempts: self.max_attempts.map_or(usual.max_attempts, Into::into),
            solo: self.solo,
            change_request: self.change_request,
            reviewers: logins(&self.reviewers),
            approvers: self
                .approvers
                .iter()
                .map(|(stage, approvers)| (*stage, logins(approvers)))
                .collect(),
            trusted_bots: bot_logins(&self.trusted_bots),
            approval_margin_seconds: self
                .forge
                .approval_margin
                .map_or(usual.approval_margin_seconds, |margin| margin.0.as_secs()),
            check_grace_seconds: self
                .forge
                .check_grace
                .map_or(usual.check_grace_seconds, |grace| grace.0.as_secs()),
            check_wait_seconds: self
                .forge
                .check_wait
                .map_or(usual.check_wait_seconds, |wait| wait.0.as_secs()),
            ignore_checks: self.forge.ignore_checks.clone(),
            branches: self.branch.clone(),
            labels: self.forge.labels.clone(),
            landing: self.forge.landing,
            merge_method: self.forge.merge_method,
            keep_artifacts: self.keep_artifacts,
            native_stack: self.forge.native_stack,
            settle_seconds: 0,
            ticket_budget: self.budget.ticket.over(usual.ticket_budget),
            run_budget: self.budget.run.over(usual.run_budget),
        }
    }

    /// How an agent is run where a pipeline, its stage and its step do not say.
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

    pub(crate) fn git_timeout(&self) -> Duration {
        self.git_timeout
            .map_or(Duration::from_secs(5 * 60), |period| period.0)
            .max(Duration::from_secs(1))
    }

    pub(crate) fn command_timeout(&self) -> Duration {
        self.command_timeout
            .map_or(DEFAULT_TIMEOUT, |period| period.0)
    }
}

fn stays_inside(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// `names` as a forge writes them, with no `@` in front.
fn logins(names: &[String]) -> Vec<String> {
    names
        .iter()
        .map(|name| name.trim().trim_start_matches('@').to_owned())
        .collect()
}

/// The same for bots, which a forge may show under other names than it reports.
fn bot_logins(names: &[String]) -> Vec<String> {
    let mut logins = logins(names);
    for login in &mut logins {
        login.truncate(login.trim_end_matches("[bot]").len());
    }
    if logins.iter().any(|it| it.eq_ignore_ascii_case("copilot")) {
        logins.push("copilot-pull-request-reviewer".into());
    }
    logins
}

/// Fails if the config's name has other letter case. It would be passed over, and `verify` with it.
fn refuse_misspelled(root: &Path) -> Result<()> {
    let path = root.join(CONFIG_PATH);
    let folder = path.parent().unwrap_or(root);
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name != "config.toml" && name.eq_ignore_ascii_case("config.toml") {
            let message = format!(
                ".qrspi/{} is not read, because of its letter case",
                name.display()
            );
            return Err(Error::usage(message).hint(format!("rename it to {CONFIG_PATH}")));
        }
    }
    Ok(())
}
