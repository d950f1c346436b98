//! Finds and starts the program of an agent of any kind.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use qrspi_model::{Env, Error, Job, Result};

use crate::launcher::{Grants, Launch, Launcher};

/// What the config says of an agent.
#[derive(Clone)]
pub struct AgentProgram {
    /// How it is started.
    pub launcher: Arc<Launcher>,
    /// The program and its arguments; empty for the agent's usual program.
    pub command: Vec<String>,
    /// The names of the MCP servers that it may start.
    pub mcp_servers: Vec<String>,
    /// Folders that no step may read, even with no sandbox.
    pub private: Vec<PathBuf>,
}

impl AgentProgram {
    /// Finds the config's program, or else the `usual` one. It is looked for on the PATH, or by a
    /// path from the user's checkout, and never in an agent's worktree.
    pub(super) fn find(&self, usual: &str) -> Result<PathBuf> {
        let name = self.command.first().map_or(usual, String::as_str);
        let checkout = self.launcher.checkout();
        if let Ok(found) = which::which_in(name, self.env().get("PATH"), checkout) {
            return Ok(self.reachable(found));
        }
        let problem = if name.contains('/') {
            "is missing, or not executable"
        } else {
            "is not on the PATH"
        };
        Err(Error::usage(format!("the agent program {name} {problem}")))
    }

    /// The config's arguments as the program gets them. One that starts with `./` is a path from
    /// the checkout.
    pub(super) fn arguments(&self) -> Vec<PathBuf> {
        let resolve = |argument: &String| match argument.strip_prefix("./") {
            Some(path) => self.reachable(self.launcher.checkout().join(path)),
            None => argument.into(),
        };
        self.command.iter().skip(1).map(resolve).collect()
    }

    /// A link in the checkout is hidden with the rest of it, so its target is named instead.
    fn reachable(&self, path: PathBuf) -> PathBuf {
        if !path.starts_with(self.launcher.checkout()) {
            return path;
        }
        path.canonicalize().unwrap_or(path)
    }

    /// The run of `program` for `job`, with the config's arguments. It may read the files that
    /// those name.
    pub(super) fn launch<'a>(&self, program: PathBuf, job: &Job<'a>, grants: Grants) -> Launch<'a> {
        let mut launch = Launch::for_job(program, job, grants);
        launch.args(self.arguments());
        for word in &launch.words {
            let path = Path::new(word);
            if path.is_absolute() && !self.launcher.checkout().starts_with(path) {
                launch.grants.read.push(path.to_owned());
            }
        }
        launch
    }

    /// The user's whole environment.
    pub(super) fn env(&self) -> &Env {
        self.launcher.user_env()
    }
}

/// The user's home folder, or one that holds nothing if they have none.
pub(super) fn home_folder(env: &Env) -> &Path {
    Path::new(env.get("HOME").unwrap_or("/nonexistent"))
}

/// The text of a file of an agent's settings; empty if it can't be read, which the agent will
/// report better.
pub(super) fn read_settings(file: &Path) -> String {
    std::fs::read_to_string(file).unwrap_or_default()
}

/// The error for an MCP server that is defined in none of `places`.
pub(super) fn unknown_server(name: &str, places: &str) -> Error {
    Error::usage(format!(
        "`agent.mcp` names the server {name:?}, which is not defined"
    ))
    .hint(format!(
        "define it in {places}, or take it out of `agent.mcp`"
    ))
}
