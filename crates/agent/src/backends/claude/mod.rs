//! Claude Code, headless, with only the tools and paths that a job needs.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use qrspi_io::folders::Scratch;
use qrspi_model::{Agent, AgentRun, CodeAccess, Context, Job, Result};
use serde_json::{Value, json};

use super::claude_stream::Stream;
use super::{AgentProgram, json_lines, read_settings, unknown_server};
use crate::instructions;
use crate::launcher::{Grants, Launch};
use crate::sandbox::{Sandbox, places};

/// Each of these would bring something into a step that it was not given, or keep it running after its end.
const DISABLED: [&str; 4] = [
    "ATTACHMENTS",
    "GIT_INSTRUCTIONS",
    "AUTO_MEMORY",
    "BACKGROUND_TASKS",
];

/// An interrupted Claude Code reports its cost at once, and a killed one never does.
const INTERRUPT_GRACE: Duration = Duration::from_secs(10);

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

/// The `claude` program, under the user's own login or key.
pub struct ClaudeAgent(pub AgentProgram);

/// What the user's own files say of their Claude Code.
struct Account {
    /// `~/.claude`
    folder: PathBuf,
    /// `~/.claude.json`
    state_file: PathBuf,
    state: Value,
    cloud: Option<&'static Cloud>,
    has_subscription: bool,
}

impl ClaudeAgent {
    fn program(&self) -> Result<PathBuf> {
        self.0.launcher.find(self.0.command.first().map_or("claude", String::as_str)).map_err(|error| {
            error.hint(
                "install Claude Code (`npm install -g @anthropic-ai/claude-code`) and log in, or name another agent \
                 under [agent] in .qrspi/config.toml",
            )
        })
    }

    fn account(&self) -> Account {
        let env = self.0.launcher.user_env();
        let home = Path::new(env.get("HOME").unwrap_or("/nonexistent"));
        let own_folder = env.get("CLAUDE_CONFIG_DIR").map(Path::new);
        let folder = own_folder.map_or_else(|| home.join(".claude"), Path::to_owned);
        let state_file = own_folder.unwrap_or(home).join(".claude.json");
        let state = read_json(&state_file);

        let settings = read_json(&folder.join("settings.json"));
        let variable = |name: &str| settings["env"][name].as_str().or(env.get(name));
        let cloud = CLOUDS
            .iter()
            .find(|cloud| variable(cloud.switch).is_some_and(|on| !["0", "false"].contains(&on)));
        let has_gateway =
            variable("ANTHROPIC_AUTH_TOKEN").is_some() || settings["apiKeyHelper"].is_string();
        let has_login = variable("CLAUDE_CODE_OAUTH_TOKEN").is_some()
            || read_json(&folder.join(".credentials.json"))["claudeAiOauth"]["subscriptionType"].is_string()
            // On macOS the login itself is in the keychain.
            || state["oauthAccount"]["billingType"].as_str().is_some_and(|kind| kind.contains("subscription"));
        Account {
            has_subscription: has_login && cloud.is_none() && !has_gateway,
            folder,
            state_file,
            state,
            cloud,
        }
    }

    fn grants(&self, account: &Account) -> Grants {
        let env = self.0.launcher.user_env();
        let mut grants = Grants::online(&["ANTHROPIC_*", "CLAUDE_*"]);
        // It could not make its folder in the sandbox. If this fails, it works without.
        let _ = fs::create_dir(&account.folder);
        grants.write = vec![account.folder.clone(), account.state_file.clone()];
        if let Some(cloud) = account.cloud {
            grants
                .variables
                .extend(cloud.variables.iter().map(|name| (*name).to_owned()));
            grants.read.extend(places::resolve(env, cloud.logins));
            grants
                .write
                .extend(places::resolve(env, cloud.token_caches));
        }
        // Headless, a key that was exported for some other tool would outrank the subscription, and be billed.
        if account.has_subscription {
            grants.without.push("ANTHROPIC_API_KEY".into());
        }
        grants
    }

    /// The definitions of the MCP servers that the config names: the user's own, or else trunk's.
    fn mcp_config(&self, account: &Account, job: &Job<'_>) -> Result<Value> {
        let on_trunk = job
            .instructions
            .map(|folder| read_json(&folder.join(".mcp.json")))
            .unwrap_or_default();
        let for_checkout =
            &account.state["projects"][&*self.0.launcher.checkout().to_string_lossy()];
        let mut servers = json!({});
        for name in &self.0.mcp_servers {
            let sources = [for_checkout, &account.state, &on_trunk];
            let definition = sources
                .iter()
                .find_map(|source| source["mcpServers"].get(name));
            let definition = definition.ok_or_else(|| {
                unknown_server(name, "trunk's .mcp.json or with `claude mcp add`")
            })?;
            servers[name] = definition.clone();
        }
        Ok(json!({ "mcpServers": servers }))
    }

    fn add_permissions(&self, launch: &mut Launch<'_>, job: &Job<'_>) {
        let mut allowed = vec![rule("Edit", job.exchange)];
        let is_outside = |folder: &&PathBuf| !job.dir.starts_with(folder);
        let mut denied: Vec<_> = self
            .0
            .private
            .iter()
            .filter(is_outside)
            .map(|folder| rule("Read", folder))
            .collect();
        let tools = match job.code {
            CodeAccess::None => "Read,Write,Edit",
            CodeAccess::Read => "Read,Write,Edit,Grep,Glob",
            CodeAccess::Write => "Read,Write,Edit,Grep,Glob,Bash",
        };
        match job.code {
            CodeAccess::Write => allowed.extend([rule("Edit", job.dir), "Bash".into()]),
            _ => denied.push(rule("Edit", job.dir)),
        }
        for name in &self.0.mcp_servers {
            allowed.push(format!(
                "mcp__{}",
                name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
            ));
        }
        launch.args([
            "--permission-mode",
            "dontAsk",
            "--tools",
            tools,
            "--add-dir",
        ]);
        launch.args([job.exchange].into_iter().chain(job.instructions));
        launch.args(["--allowedTools".into()].into_iter().chain(allowed));
        if !denied.is_empty() {
            launch.args(["--disallowedTools".into()].into_iter().chain(denied));
        }
    }
}

impl Agent for ClaudeAgent {
    fn check(&self) -> Result<()> {
        self.program().map(drop)
    }

    fn run(&self, job: &Job<'_>) -> Result<AgentRun> {
        let launcher = &self.0.launcher;
        let account = self.account();
        let mut launch =
            launcher.agent_launch(self.program()?, &self.0.command, job, self.grants(&account));
        launch.grace = INTERRUPT_GRACE;
        launch.args([
            "-p",
            "--output-format",
            "stream-json",
            "--verbose",
            "--no-session-persistence",
        ]);
        // The worktree's own instructions, settings, hooks and servers may have been written by an agent.
        launch.args(["--setting-sources", "user", "--strict-mcp-config"]);
        if let Some(folder) = job.instructions {
            launch.args([
                "--append-system-prompt-file".into(),
                folder.join(instructions::TEXT_FILE),
            ]);
        }
        // A server's definition may hold a token, so it does not go on the command line.
        let private = Scratch::new_in(launcher.user_env().temp_dir())?;
        if !self.0.mcp_servers.is_empty() {
            let file = private.path().join("mcp.json");
            fs::write(&file, self.mcp_config(&account, job)?.to_string())
                .context("can't write the MCP settings")?;
            launch.args(["--mcp-config".as_ref(), file.as_os_str()]);
            launch.grants.read.push(file);
        }
        // Its own sandbox, which the user's settings may ask for, can't start inside these.
        if matches!(
            launcher.sandbox()?,
            Some(Sandbox::Landlock { .. } | Sandbox::Seatbelt)
        ) {
            launch.args(["--settings", r#"{"sandbox":{"enabled":false}}"#]);
        }
        let has_key = launcher.user_env().get("ANTHROPIC_API_KEY").is_some()
            && !launcher
                .withheld(&launch.grants)
                .contains(&"ANTHROPIC_API_KEY");
        // With a subscription, the cost that it reports is an estimate of money that nobody pays.
        let is_billed = has_key || !account.has_subscription;
        if is_billed {
            launch.args([format!("--max-budget-usd={:.2}", job.budget_usd.max(0.01))]);
        }
        launch.args(job.model.map(|model| format!("--model={model}")));
        self.add_permissions(&mut launch, job);
        for feature in DISABLED {
            launch.env(&format!("CLAUDE_CODE_DISABLE_{feature}"), "1");
        }
        // Left alone, its shell stops a command after two minutes, which is too soon for many test suites.
        for name in ["BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS"] {
            if launcher.user_env().get(name).is_none() {
                launch.env(name, job.command_timeout.as_millis().to_string());
            }
        }

        let mut stream = Stream::default();
        let end = launcher.run(&launch, &mut |lines| {
            json_lines(lines).for_each(|line| stream.read(line, job));
            stream.flow()
        })?;
        let mut spend = stream.spend();
        if !is_billed {
            spend.usd = 0.0;
        }
        Ok(AgentRun {
            end: stream.outcome(end),
            spend,
        })
    }
}

/// A permission rule for everything in `folder`. An absolute path starts with two slashes, and is a gitignore pattern.
fn rule(tool: &str, folder: &Path) -> String {
    let escaped = |c: char| {
        if "*?[]\\".contains(c) {
            format!("\\{c}")
        } else {
            c.to_string()
        }
    };
    format!(
        "{tool}(/{}/**)",
        folder
            .to_string_lossy()
            .chars()
            .map(escaped)
            .collect::<String>()
    )
}

fn read_json(file: &Path) -> Value {
    serde_json::from_str(&read_settings(file)).unwrap_or_default()
}
