//! Codex, headless, with only the paths that a job needs.

mod settings;
mod stream;

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use qrspi_io::folders::Scratch;
use qrspi_model::{Agent, AgentRun, CodeAccess, Job, Result};

use self::settings::Settings;
use self::stream::Stream;
use super::output::json_lines;
use super::program::{AgentProgram, home_folder};
use crate::launcher::Grants;

/// The `codex` program, under the user's own login or key.
pub struct CodexAgent {
    program: AgentProgram,
    own_sandbox_works: OnceLock<bool>,
}

impl CodexAgent {
    /// Codex as `program` describes it.
    pub fn new(program: AgentProgram) -> Self {
        Self {
            program,
            own_sandbox_works: OnceLock::new(),
        }
    }

    fn find_program(&self) -> Result<PathBuf> {
        let hint = "install Codex (`npm install -g @openai/codex`) and log in, or name another \
                    agent under [agent] in .qrspi/config.toml";
        self.program.find("codex").map_err(|error| error.hint(hint))
    }

    /// `~/.codex`
    fn home(&self) -> PathBuf {
        let env = self.program.env();
        match env.get("CODEX_HOME") {
            Some(folder) => folder.into(),
            None => home_folder(env).join(".codex"),
        }
    }

    /// Whether to use Codex's own sandbox. It can't start inside qrspi's, nor in most containers.
    fn uses_own_sandbox(&self, program: &Path) -> Result<bool> {
        if self.program.launcher.sandbox()?.is_some() {
            return Ok(false);
        }
        Ok(*self
            .own_sandbox_works
            .get_or_init(|| self.try_own_sandbox(program)))
    }

    fn try_own_sandbox(&self, program: &Path) -> bool {
        let output = Command::new(program)
            .args(self.program.arguments())
            .args(["sandbox", "-P", ":read-only", "--", "true"])
            .current_dir("/")
            .env_clear()
            .envs(self.program.env().iter())
            .output();
        output.is_ok_and(|output| output.status.success())
    }
}

impl Agent for CodexAgent {
    fn check(&self) -> Result<()> {
        self.find_program().map(drop)
    }

    fn run(&self, job: &Job<'_>) -> Result<AgentRun> {
        let env = self.program.env();
        let program = self.find_program()?;
        let home = self.home();
        // It can't start without its folder, and could not make that in the sandbox. If this fails,
        // it says why.
        let _ = fs::create_dir(&home);

        let settings = Settings::new(&self.program, &home, job);
        let mut overrides = settings.common()?;
        let temp = Scratch::new_in(env.temp_dir())?;
        if self.uses_own_sandbox(&program)? {
            overrides.extend(settings.own_sandbox(temp.path()));
        } else {
            overrides.push(r#"default_permissions=":danger-full-access""#.into());
        }

        let mut grants = Grants::online(&[]);
        grants.variables.extend(settings.provider_keys());
        grants.write.push(home.clone());
        grants.only_reads_code = job.code != CodeAccess::Write;
        let mut launch = self.program.launch(program, job, grants);
        launch.args([
            "exec",
            "--json",
            "--ephemeral",
            "--skip-git-repo-check",
            "--ignore-rules",
        ]);
        launch.args(job.model.map(|model| format!("--model={model}")));
        for setting in &overrides {
            launch.args(["-c", setting]);
        }
        // The prompt comes on standard input.
        launch.args(["-"]);

        let mut stream = Stream::default();
        let end = self.program.launcher.run_agent(&launch, &mut |lines| {
            for line in json_lines(lines) {
                stream.read(&line, job);
            }
            ControlFlow::Continue(())
        })?;
        Ok(AgentRun {
            end: stream.outcome(end, env),
            spend: stream.spend(),
        })
    }
}
