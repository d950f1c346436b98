//! The variables that a launched program gets.

use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use qrspi_io::process::CHECKOUT_VARIABLE;
use qrspi_io::url::login_in;
use qrspi_model::Env;

use super::confinement::Confinement;
use super::grants::Grants;
use super::launch::Launch;
use crate::sandbox::{Access, Rules};
use crate::secrets::is_credential;

/// The starts of the names of variables that would let a program act as the user on a forge, a
/// tracker or a remote.
const FORGE_VARIABLES: &[&str] = &[
    "ACTIONS_",
    "DBUS_SESSION_BUS_ADDRESS",
    "FORGEJO_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GH_TOKEN",
    "GITEA_TOKEN",
    "GITHUB_APP_",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITHUB_ENV",
    "GITHUB_OUTPUT",
    "GITHUB_PAT",
    "GITHUB_STATE",
    "GITHUB_TOKEN",
    "GITLAB_TOKEN",
    "GIT_ASKPASS",
    "JIRA_",
    "LINEAR_",
    "SSH_AGENT_",
    "SSH_ASKPASS",
    "SSH_AUTH_SOCK",
    "VSCODE_GIT_",
];

/// The starts of the names of variables that no program gets, since qrspi sets them, or they would
/// have a build share its output with the user's.
const UNSET_VARIABLES: &[&str] = &[
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_TARGET_DIR",
    "GIT_CONFIG_",
    "GIT_SSH",
    "OLDPWD",
    "QRSPI_",
    "UV_PROJECT_ENVIRONMENT",
];

/// A shorter value may be in another variable by chance.
const MIN_TOKEN_LENGTH: usize = 12;

/// The user's variables, and the rules for passing them on.
pub(super) struct Environment<'a> {
    pub user: &'a Env,
    pub confinement: &'a Confinement,
}

impl<'a> Environment<'a> {
    /// The variables that `launch` gets.
    pub fn for_launch(&self, launch: &Launch<'_>, rules: &Rules) -> Env {
        let withheld = self.withheld(&launch.grants);
        let mut env = Env::default();
        for (name, value) in self.user.iter() {
            let text = name.to_string_lossy();
            if !withheld.contains(&&*text)
                && !UNSET_VARIABLES.iter().any(|start| text.starts_with(start))
            {
                env.set(name, self.moved_to_worktree(value, launch.dir, rules));
            }
        }
        env.set(CHECKOUT_VARIABLE, &self.confinement.checkout);
        env.set("PWD", launch.dir);
        env.set("GH_CONFIG_DIR", "/dev/null/gh");
        env.set("GIT_TERMINAL_PROMPT", "0");
        env.set("GIT_SSH_COMMAND", "false");
        // The system's settings are in the global ones that it is given.
        env.set("GIT_CONFIG_NOSYSTEM", "1");
        env.set_git_config("credential.helper", "");
        // An address with a password in it is not spread any further.
        for url in &self.confinement.remote_urls {
            if login_in(url).is_none() {
                env.set_git_config("url.agents-do-not-push::.pushInsteadOf", url);
            }
        }
        for (name, value) in &launch.variables {
            env.set(name, value);
        }
        env
    }

    /// The names of the user's variables that a program with `grants` does not get.
    pub fn withheld(&self, grants: &Grants) -> Vec<&'a str> {
        let mut variables = Vec::new();
        for (name, value) in self.user.iter() {
            if let Some(name) = name.to_str() {
                variables.push((name, value.to_string_lossy()));
            }
        }
        // A token is often exported under a second name, for another tool.
        let mut tokens = Vec::new();
        for (name, value) in &variables {
            if self.is_forbidden(name)
                && is_credential(name, value)
                && value.len() >= MIN_TOKEN_LENGTH
            {
                tokens.push(value.as_ref());
            }
        }

        let mut withheld = Vec::new();
        for (name, value) in &variables {
            let is_private = self.is_forbidden(name)
                || grants.without.iter().any(|own| own == name)
                || tokens.iter().any(|token: &&str| value.contains(token))
                || (is_credential(name, value) && !grants.has_variable(name));
            let is_passed = self.confinement.pass.iter().any(|own| own == name);
            if is_private && !is_passed {
                withheld.push(*name);
            }
        }
        withheld
    }

    /// Whether no grant can give a program the variable `name`.
    fn is_forbidden(&self, name: &str) -> bool {
        FORGE_VARIABLES.iter().any(|start| name.starts_with(start))
            || self.confinement.withhold.iter().any(|own| own == name)
    }

    /// `value` with each path in the user's checkout changed to the same path in `worktree`.
    /// Otherwise an active virtual environment, or a `PYTHONPATH`, would have the checks test the
    /// user's code and not the agent's.
    fn moved_to_worktree(&self, value: &OsString, worktree: &Path, rules: &Rules) -> OsString {
        let checkout = &self.confinement.checkout;
        let holds_home = self
            .user
            .get("HOME")
            .is_some_and(|home| Path::new(home).starts_with(checkout));
        if holds_home || !split_paths(value).any(|path| path.starts_with(checkout)) {
            return value.clone();
        }
        let is_opened = |path: &Path| {
            self.confinement
                .allow
                .iter()
                .any(|allowed| path.starts_with(allowed))
                || (self.confinement.use_sandbox && rules.access(path) != Access::Hidden)
        };
        let moved = |path: PathBuf| match path.strip_prefix(checkout) {
            Ok(rest) if !is_opened(&path) => worktree.join(rest),
            _ => path,
        };
        join_paths(split_paths(value).map(moved)).unwrap_or_else(|_| value.clone())
    }
}
