//! The demo's repository. Nothing of the user's takes part in it: not their git config, their
//! signing key, or their agent.

use std::path::PathBuf;
use std::process::Command;

use qrspi::config::SandboxMode;
use qrspi::model::{Context, Env, Error, Result};
use qrspi::{Builder, Config, Finding, Health};
use tempfile::TempDir;

use crate::context::App;

const FILES: [(&str, &str); 2] = [
    ("greet.sh", include_str!("greet.sh")),
    ("test.sh", include_str!("test.sh")),
];

pub struct Sample {
    /// It is left there, for the user to explore.
    pub dir: PathBuf,
    env: Env,
    /// The config with the sandbox off, if none works here.
    unconfined: Option<Config>,
    _state: TempDir,
}

impl Sample {
    /// Makes the repository, with `more` files by their paths. Nothing is committed yet.
    pub fn make(app: &App, more: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Self> {
        let state = temporary_folder("qrspi-")?;
        let mut env = app.env.clone();
        env.retain(|name| ["PATH", "TMPDIR", "QRSPI_LANDLOCK_ABI"].contains(&name));
        env.set("XDG_STATE_HOME", state.path());
        env.set("GIT_CONFIG_NOSYSTEM", "1");
        let mut sample = Self {
            dir: temporary_folder("qrspi-demo-")?.keep().join("greetings"),
            env,
            unconfined: None,
            _state: state,
        };
        let write = || {
            std::fs::create_dir_all(sample.dir.join(".qrspi/tickets"))?;
            let more = more.iter().map(|it| (it.0.as_ref(), it.1.as_ref()));
            let mut files = FILES.into_iter().chain(more);
            files.try_for_each(|(path, text)| std::fs::write(sample.dir.join(path), text))
        };
        write().context("can't write the sample")?;
        sample.git(&["init", "--quiet", "--initial-branch=main"])?;
        sample.git(&["config", "user.name", "qrspi demo"])?;
        sample.git(&["config", "user.email", "demo@example.com"])?;

        let is_sandbox_fault = |it: &Finding| it.subject == "sandbox" && it.health == Health::Fault;
        let findings = sample.builder(app).build()?.doctor();
        if findings.iter().any(is_sandbox_fault) {
            let mut config = Config::load(&sample.dir)?;
            config.sandbox.mode = SandboxMode::Off;
            sample.unconfined = Some(config);
        }
        Ok(sample)
    }

    pub fn has_sandbox(&self) -> bool {
        self.unconfined.is_none()
    }

    pub fn builder(&self, app: &App) -> Builder {
        let builder = app.builder_in(&self.dir, self.env.clone());
        match &self.unconfined {
            Some(config) => builder.config(config.clone()),
            None => builder,
        }
    }

    pub fn commit(&self, message: &str) -> Result<()> {
        self.git(&["add", "--all"])?;
        self.git(&["commit", "--quiet", "--message", message])
    }

    fn git(&self, args: &[&str]) -> Result<()> {
        let output = Command::new("git")
            .args(args)
            .current_dir(&self.dir)
            .env_clear()
            .envs(self.env.iter())
            .output();
        let output = output
            .context("can't run git")
            .map_err(|error| error.hint("install git 2.39 or later"))?;
        if output.status.success() {
            return Ok(());
        }
        Err(Error::failed("can't make the sample repository")
            .because(String::from_utf8_lossy(&output.stderr)))
    }
}

fn temporary_folder(prefix: &str) -> Result<TempDir> {
    tempfile::Builder::new()
        .prefix(prefix)
        .tempdir()
        .context("can't make a temporary folder")
}
