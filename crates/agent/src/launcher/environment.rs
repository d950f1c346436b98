//! The variables that a launched program gets.

use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use qrspi_io::process::CHECKOUT_VARIABLE;
use qrspi_io::url::login_in;
use qrspi_model::Env;

use super::{Grants, Launch, Launcher};
use crate::sandbox::{Access, Rules};
use crate::secrets::is_credential;

/// The starts of the names of variables that would let a program act as the user on a forge, a tracker or a remote.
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

/// The starts of the names of variables that no program gets, since qrspi sets them, or they would have a build share
/// its output with the user's.
const UNSET_VARIABLES: &[&str] = &[
    "CARGO_BUILD_TARGET_DIR",
    "CARGO_TARGET_DIR",
    "GIT_CONFIG_",
    "GIT_SSH",
    "OLDPWD",
    "QRSPI_",
    "UV_PROJECT_ENVIRONMENT",
];

impl Launcher {
    pub(super) fn environment(&self, launch: &Launch<'_>, rules: &Rules) -> Env {
        let withheld = self.withheld(&launch.grants);
        let mut env = Env::default();
        for (name, value) in self.env.iter() {
            let text = name.to_string_lossy();
            if !withheld.contains(&&*text)
                && !UNSET_VARIABLES.iter().any(|start| text.starts_with(start))
            {
                env.set(name, self.moved_to_worktree(value, launch.dir, rules));
            }
        }
        env.set(CHECKOUT_VARIABLE, self.checkout());
        env.set("PWD", launch.dir);
        env.set("GH_CONFIG_DIR", "/dev/null/gh");
        env.set("GIT_TERMINAL_PROMPT", "0");
        env.set("GIT_SSH_COMMAND", "false");
        // The system's settings are in the global ones that it is given.
        env.set("GIT_CONFIG_NOSYSTEM", "1");
        env.set_git_config("credential.helper", "");
        // An address with a password in it is not spread any further.
        for url in self
            .confinement
            .remote_urls
            .iter()
            .filter(|url| login_in(url).is_none())
        {
            env.set_git_config("url.agents-do-not-push::.pushInsteadOf", url);
        }
        for (name, value) in &launch.variables {
            env.set(name, value);
        }
        env
    }

    /// The names of the user's variables that a program with `grants` does not get.
    pub(crate) fn withheld(&self, grants: &Grants) -> Vec<&str> {
        let variables = || {
            self.env
                .iter()
                .filter_map(|(name, value)| Some((name.to_str()?, value.to_string_lossy())))
        };
        let is_forbidden = |name: &str| {
            FORGE_VARIABLES.iter().any(|start| name.starts_with(start))
                || self.confinement.withhold.iter().any(|own| own == name)
        };
        // A token is often exported under a second name, for another tool.
        let tokens =
            variables().filter(|(name, value)| is_forbidden(name) && is_credential(name, value));
        let tokens: Vec<_> = tokens
            .map(|(_, value)| value)
            .filter(|value| value.len() >= 12)
            .collect();

        let is_withheld = |name: &str, value: &str| {
            is_forbidden(name)
                || grants.without.iter().any(|own| own == name)
                || tokens.iter().any(|token| value.contains(&**token))
                || (is_credential(name, value) && !grants.has_variable(name))
        };
        let is_passed = |name: &str| self.confinement.pass.iter().any(|own| own == name);
        variables()
            .filter(|(name, value)| is_withheld(name, value) && !is_passed(name))
            .map(|(name, _)| name)
            .collect()
    }

    /// `value` with each path in the user's checkout changed to the same path in `worktree`. Otherwise an active
    /// virtual environment, or a `PYTHONPATH`, would have the checks test the user's code and not the agent's.
    fn moved_to_worktree(&self, value: &OsString, worktree: &Path, rules: &Rules) -> OsString {
        let checkout = self.checkout();
        let holds_home = self
            .env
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
