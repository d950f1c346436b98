//! Writes a first config from what the repository and its forge show.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use qrspi_model::{AgentKind, Context, Error, Result, Survey};

use super::toolchain::{self, Toolchain};
use super::wiring::{self, Host};
use crate::config::{CONFIG_PATH, ForgeKind, TrackerKind, templates};
use crate::engine::Engine;

const WORKFLOW_PATH: &str = ".github/workflows/qrspi.yml";

/// In a larger team than this, asking the first few for review by name would be a guess.
const MAX_NAMED_REVIEWERS: usize = 3;

const UNKNOWN_FORGE: &str = "\
# The remote's server does not say what it is, so qrspi will not run until this is set: \"github\",
# \"gitea\", or \"local\" to review with `qrspi review` and land by pushing straight to its trunk.
# kind = \"local\"";

impl Engine {
    /// Writes `.qrspi/config.toml`, and gives its text. One that exists is left alone.
    pub fn init(&self) -> Result<String> {
        if self.checkout().join(CONFIG_PATH).exists() {
            return Err(Error::usage(format!("{CONFIG_PATH} exists already"))
                .hint("`qrspi doctor` checks it; to start afresh, delete it"));
        }
        let trunk = self.trunk()?;
        let survey = self.services.forge.survey(trunk)?;

        let mut lines = vec![format!("trunk = {}", quoted(trunk))];
        lines.extend(survey.iter().flat_map(reviewer_lines));
        lines.extend(command_lines(toolchain::detect(
            self.checkout(),
            &self.runner.env,
        )));
        lines.push("\n[forge]".into());
        lines.extend(self.forge_lines()?);
        lines.push("\n[agent]".into());
        lines.push(format!("kind = \"{}\"", self.installed_agent()));

        let text = lines.join("\n") + "\n";
        self.write_new([(CONFIG_PATH.into(), text.clone())])?;
        Ok(text)
    }

    /// Whether the checkout's ignore rules would keep the config out of a commit.
    pub fn ignores_config(&self) -> Result<bool> {
        let git = self
            .repo()
            .git()
            .clone()
            .with_var("GIT_LITERAL_PATHSPECS", "0");
        Ok(git
            .ask(&["check-ignore", "--quiet", CONFIG_PATH])?
            .is_some())
    }

    /// Writes a GitHub Actions workflow that works the tickets, and gives its path. One that exists
    /// is left alone.
    pub fn init_actions(&self) -> Result<&'static str> {
        if !self.services.is_github() {
            return Err(Error::usage("this repository's forge is not GitHub").hint(
                "add a GitHub remote, or set `forge.kind = \"github\"` for an Enterprise Server",
            ));
        }
        let written = self.write_new([(WORKFLOW_PATH.into(), self.workflow()?)])?;
        if written.is_empty() {
            return Err(Error::usage(format!("{WORKFLOW_PATH} exists already"))
                .hint("to start afresh, delete it"));
        }
        Ok(WORKFLOW_PATH)
    }

    /// Copies the built-in templates and pipelines out for editing, and says which were new.
    pub fn copy_templates(&self) -> Result<Vec<String>> {
        let files = templates::built_in();
        self.write_new(
            files.map(|file| (format!("{}/{}", templates::FOLDER, file.name), file.text)),
        )
    }

    /// Writes those of `files` that do not exist, by their path in the checkout, and says which
    /// those were.
    pub fn write_new(
        &self,
        files: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Vec<String>> {
        let mut written = Vec::new();
        for (name, text) in files {
            let path = self.checkout().join(&name);
            if !path.exists() {
                create_file(&path, &text)
                    .context(format_args!("can't write {}", path.display()))?;
                written.push(name);
            }
        }
        Ok(written)
    }

    fn forge_lines(&self) -> Result<Vec<String>> {
        let kind = match &self.services.hosting {
            Some(hosting) => Some(hosting.kind),
            None if self.services.unknown_host.is_some() => self.ask_server_what_it_is()?,
            None => Some(ForgeKind::Local),
        };
        let mut lines = vec![match kind {
            Some(kind) => format!("kind = \"{}\"", kind.name()),
            None => UNKNOWN_FORGE.into(),
        }];
        if let Some(url) = &self.project.config.forge.url {
            lines.push(format!("url = {}", quoted(url)));
        }
        Ok(lines)
    }

    /// Any server can claim to be a forge, so it gets no token until a person has read the config.
    fn ask_server_what_it_is(&self) -> Result<Option<ForgeKind>> {
        let reporter = self.reporter.clone();
        let host = Host {
            env: self.runner.env.clone(),
            tokens: None,
            give_up_after: None,
            certificate_files: self.repo().certificate_files(),
            warn: Arc::new(move |detail| reporter.warn_all(detail)),
            cancel: self.runner.cancel.clone(),
        };
        wiring::identify_forge(&host, &self.repo().remote_urls()?)
    }

    fn installed_agent(&self) -> &'static str {
        let is_installed = |kind| self.runner.agents.get(kind).check().is_ok();
        if is_installed(AgentKind::Codex) && !is_installed(AgentKind::Claude) {
            "codex"
        } else {
            "claude"
        }
    }

    /// The workflow's text. A line of the template that ends in `# if NAME` is kept only where that
    /// agent or tracker is used.
    fn workflow(&self) -> Result<String> {
        let pipeline = self.project.pipeline_for(&[])?;
        let uses_agent = |kind| {
            pipeline
                .all_steps()
                .any(|step| self.runner.complete(&step.settings).agent == Some(kind))
        };
        let is_used = |name| match name {
            "claude" => uses_agent(AgentKind::Claude),
            "codex" => uses_agent(AgentKind::Codex),
            _ => self.project.config.tracker.kind == TrackerKind::Linear,
        };
        let mut text = String::new();
        for line in include_str!("actions.yml").lines() {
            let kept = match line.rsplit_once(" # if ") {
                Some((_, name)) if !is_used(name) => continue,
                Some((start, _)) => start,
                None => line,
            };
            text += kept.trim_end();
            text.push('\n');
        }
        // A JSON string is also a YAML string.
        let trunk = serde_json::Value::from(self.trunk()?).to_string();
        Ok(text
            .replace("__VERSION__", env!("CARGO_PKG_VERSION"))
            .replace("__TRUNK__", &trunk))
    }
}

fn create_file(path: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::File::create_new(path)?.write_all(text.as_bytes())
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn reviewer_lines(survey: &Survey) -> Vec<String> {
    let writers = &survey.other_writers;
    let names = toml::Value::from(writers[..writers.len().min(MAX_NAMED_REVIEWERS)].to_vec());
    let mut lines = match writers.len() {
        0 if survey.viewer_is_bot || survey.writers_are_hidden => Vec::new(),
        0 => vec!["solo = true # nobody else can write here, so you review your own PRs".into()],
        1..=MAX_NAMED_REVIEWERS => vec![format!("reviewers = {names}")],
        _ => vec![format!("# reviewers = {names}")],
    };
    if survey.required_approvals > 1 {
        lines.push(format!("approvals = {}", survey.required_approvals));
    }
    lines
}

fn command_lines(toolchain: Option<Toolchain>) -> Vec<String> {
    let Some(Toolchain { setup, verify }) = toolchain else {
        return vec!["# verify = \"make test\" # every slice must pass this".into()];
    };
    let mut lines = Vec::new();
    if let Some(setup) = setup {
        lines.push(format!("setup = {} # prepares a worktree", quoted(&setup)));
    }
    lines.push(format!(
        "verify = {} # every slice must pass this",
        quoted(&verify)
    ));
    lines
}
