//! How the user's Claude Code logs in, and what it needs for that.

use std::fs;
use std::path::{Path, PathBuf};

use qrspi_model::Env;
use serde_json::Value;

use crate::backends::program::{home_folder, read_settings};
use crate::launcher::Grants;
use crate::sandbox::places;

/// A cloud that can serve Claude.
struct Cloud {
    /// The variable that selects it.
    switch: &'static str,
    variables: &'static [&'static str],
    logins: &'static [&'static str],
    /// Where its tools keep the tokens that they renew.
    token_caches: &'static [&'static str],
}

const CLOUDS: [Cloud; 3] = [
    Cloud {
        switch: "CLAUDE_CODE_USE_BEDROCK",
        variables: &["AWS_*"],
        logins: &[
            "~/.aws",
            "$AWS_CONFIG_FILE",
            "$AWS_SHARED_CREDENTIALS_FILE",
            "$AWS_WEB_IDENTITY_TOKEN_FILE",
        ],
        token_caches: &["~/.aws/cli/cache", "~/.aws/sso/cache"],
    },
    Cloud {
        switch: "CLAUDE_CODE_USE_VERTEX",
        variables: &["CLOUDSDK_*", "GOOGLE_*"],
        logins: &[
            "~/.config/gcloud",
            "$CLOUDSDK_CONFIG",
            "$GOOGLE_APPLICATION_CREDENTIALS",
        ],
        token_caches: &[],
    },
    Cloud {
        switch: "CLAUDE_CODE_USE_FOUNDRY",
        variables: &["AZURE_*"],
        logins: &[],
        token_caches: &["~/.azure", "$AZURE_CONFIG_DIR"],
    },
];

/// What the user's own files say of their Claude Code.
pub(super) struct Account {
    /// `~/.claude`
    folder: PathBuf,
    /// `~/.claude.json`
    state_file: PathBuf,
    /// The content of that file.
    pub state: Value,
    cloud: Option<&'static Cloud>,
    pub has_subscription: bool,
}

impl Account {
    pub fn read(env: &Env) -> Self {
        let home = home_folder(env);
        let chosen_folder = env.get("CLAUDE_CONFIG_DIR").map(Path::new);
        let folder = chosen_folder.map_or_else(|| home.join(".claude"), Path::to_owned);
        let state_file = chosen_folder.unwrap_or(home).join(".claude.json");
        let state = read_json(&state_file);
        let settings = read_json(&folder.join("settings.json"));
        let credentials = read_json(&folder.join(".credentials.json"));

        let variable = |name: &str| settings["env"][name].as_str().or(env.get(name));
        let is_on = |name: &str| !matches!(variable(name), None | Some("0" | "false"));
        let cloud = CLOUDS.iter().find(|cloud| is_on(cloud.switch));
        let has_gateway =
            variable("ANTHROPIC_AUTH_TOKEN").is_some() || settings["apiKeyHelper"].is_string();
        // On macOS the login is in the keychain, and only this tells of it.
        let billing = state["oauthAccount"]["billingType"].as_str();
        let has_login = variable("CLAUDE_CODE_OAUTH_TOKEN").is_some()
            || credentials["claudeAiOauth"]["subscriptionType"].is_string()
            || billing.is_some_and(|kind| kind.contains("subscription"));
        Self {
            has_subscription: has_login && cloud.is_none() && !has_gateway,
            folder,
            state_file,
            state,
            cloud,
        }
    }

    /// The variables and files that Claude Code needs in order to log in.
    pub fn grants(&self, env: &Env) -> Grants {
        let mut grants = Grants::online(&["ANTHROPIC_*", "CLAUDE_*"]);
        // It could not make its folder in the sandbox. If this fails, it works without.
        let _ = fs::create_dir(&self.folder);
        grants.write = vec![self.folder.clone(), self.state_file.clone()];
        if let Some(cloud) = self.cloud {
            for name in cloud.variables {
                grants.variables.push((*name).to_owned());
            }
            grants.read.extend(places::resolve(env, cloud.logins));
            grants
                .write
                .extend(places::resolve(env, cloud.token_caches));
        }
        // A key that was exported for another tool would outrank the subscription, and be billed.
        if self.has_subscription {
            grants.without.push("ANTHROPIC_API_KEY".into());
        }
        grants
    }
}

pub(super) fn read_json(file: &Path) -> Value {
    serde_json::from_str(&read_settings(file)).unwrap_or_default()
}
