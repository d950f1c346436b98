//! Writes a first config from what the repository and its forge show.

use std::fs;
use std::io::Write;

use qrspi_model::{AgentKind, Context, Error, Result, Survey};

use crate::config::{CONFIG_PATH, ForgeKind, TrackerKind};
use crate::toolchain::{self, Toolchain};
use crate::{Engine, templates};

const WORKFLOW_PATH: &str = ".github/workflows/qrspi.yml";

impl Engine {
    /// Writes `.qrspi/config.toml`, and gives its text. One that exists is left alone.
    pub fn init(&self) -> Result<String> {
        let path = self.checkout().join(CONFIG_PATH);
        if path.exists() {
            return Err(Error::usage(format!("{CONFIG_PATH} exists already"))
                .hint("`qrspi doctor` checks it; to start afresh, delete it"));
        }
        let trunk = self.trunk()?;
        let survey = self.forge.survey(trunk)?;
        let quoted = |text: &str| toml::Value::from(text).to_string();
        let mut lines = vec![format!("trunk = {}", quoted(trunk))];
        lines.extend(survey.iter().flat_map(reviewing));
        match toolchain::detect(self.checkout(), &self.env) {
            Some(Toolchain { setup, verify }) => {
                lines.extend(
                    setup.map(|setup| format!("setup = {} # prepares a worktree", quoted(&setup))),
                );
                lines.push(format!(
                    "verify = {} # every slice must pass this",
                    quoted(&verify)
                ));
            }
            None => lines.push("# verify = \"make test\" # every slice must pass this".into()),
        }

        let kind = match self.hosted.as_ref().map(|(kind, _)| kind) {
            Some(ForgeKind::Github) => "github",
            Some(ForgeKind::Gitea) => "gitea",
            _ => "local",
        };
        lines.push(match self.repo.remote().filter(|_| self.hosted.is_none() && self.config.forge.kind.is_none()) {
            // Writing the guess down would pass for the user's choice, and `doctor` would no longer warn of it.
            Some(_) => "\n[forge]\n# The remote is not a known forge, so landing pushes straight to its trunk.\n\
                        # If that is right, set \"local\". Otherwise set \"github\" or \"gitea\".\n# kind = \"local\""
                .into(),
            None => format!("\n[forge]\nkind = \"{kind}\""),
        });
        lines.extend(
            self.config
                .forge
                .url
                .as_deref()
                .map(|url| format!("url = {}", quoted(url))),
        );
        if survey.is_some_and(|survey| survey.dismisses_stale)
            && self.is_github()
            && self.forge.traits().has_stacks
        {
            lines.push(
                "native_stack = true # or trunk's rules would cost a second review of each layer"
                    .into(),
            );
        }
        let has = |kind| self.agents[&kind].check().is_ok();
        let agent = if has(AgentKind::Codex) && !has(AgentKind::Claude) {
            "codex"
        } else {
            "claude"
        };
        lines.push(format!("\n[agent]\nkind = \"{agent}\""));

        let text = lines.join("\n") + "\n";
        self.write_new([(CONFIG_PATH.into(), text.clone())])
            .map(|_| text)
    }

    /// Whether the checkout's ignore rules would keep the config out of a commit.
    pub fn ignores_config(&self) -> Result<bool> {
        let git = self
            .repo
            .git()
            .clone()
            .with_var("GIT_LITERAL_PATHSPECS", "0");
        Ok(git
            .ask(&["check-ignore", "--quiet", CONFIG_PATH])?
            .is_some())
    }

    /// Writes a GitHub Actions workflow that works the tickets, and gives its path. One that exists is left alone.
    pub fn init_actions(&self) -> Result<&'static str> {
        if !self.is_github() {
            return Err(Error::usage("this repository's forge is not GitHub").hint(
                "add a GitHub remote, or set `forge.kind = \"github\"` for an Enterprise Server",
            ));
        }
        let pipeline = self.pipeline_for(&[])?;
        let agents: Vec<_> = pipeline
            .all_steps()
            .filter_map(|step| self.agent(&step.settings).1.agent)
            .collect();
        let is_used = |what| match what {
            "claude" => agents.contains(&AgentKind::Claude),
            "codex" => agents.contains(&AgentKind::Codex),
            _ => self.config.tracker.kind == TrackerKind::Linear,
        };
        let lines = include_str!("actions.yml").lines().filter_map(|line| {
            match line.rsplit_once(" # if ") {
                Some((line, what)) => is_used(what).then_some(line),
                None => Some(line),
            }
        });
        // A JSON string is a YAML one.
        let trunk = serde_json::Value::from(self.trunk()?).to_string();
        let text: String = lines.flat_map(|line| [line.trim_end(), "\n"]).collect();
        let text = text
            .replace("__VERSION__", env!("CARGO_PKG_VERSION"))
            .replace("__TRUNK__", &trunk);
        if self.write_new([(WORKFLOW_PATH.into(), text)])?.is_empty() {
            return Err(Error::usage(format!("{WORKFLOW_PATH} exists already"))
                .hint("to start afresh, delete it"));
        }
        Ok(WORKFLOW_PATH)
    }

    /// Copies the built-in templates and pipelines out for editing, and says which were not there before.
    pub fn copy_templates(&self) -> Result<Vec<String>> {
        self.write_new(
            templates::built_in()
                .map(|file| (format!("{}/{}", templates::FOLDER, file.name), file.text)),
        )
    }

    /// Writes those of `files`, by their path in the checkout, that do not exist, and says which those were.
    pub fn write_new(
        &self,
        files: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Vec<String>> {
        let write = |(name, text): (String, String)| {
            let path = self.checkout().join(&name);
            let written = fs::create_dir_all(path.parent().unwrap_or(&path))
                .and_then(|()| fs::File::create_new(&path)?.write_all(text.as_bytes()));
            written
                .context(format_args!("can't write {}", path.display()))
                .map(|()| name)
        };
        files
            .into_iter()
            .filter(|(name, _)| !self.checkout().join(name).exists())
            .map(write)
            .collect()
    }
}

/// The lines that say who reviews.
fn reviewing(survey: &Survey) -> Vec<String> {
    let names = || {
        toml::Value::from(
            survey
                .other_writers
                .iter()
                .take(3)
                .cloned()
                .collect::<Vec<_>>(),
        )
    };
    let mut lines = Vec::from_iter(match survey.other_writers.len() {
        0 if survey.viewer_is_bot => None,
        0 => Some("solo = true # nobody else can write here, so you review your own PRs".into()),
        1..=3 => Some(format!("reviewers = {}", names())),
        // In a large team, asking the first three by name would be a guess.
        _ => Some(format!("# reviewers = {}", names())),
    });
    lines.extend(
        (survey.required_approvals > 1)
            .then(|| format!("approvals = {}", survey.required_approvals)),
    );
    lines
}
