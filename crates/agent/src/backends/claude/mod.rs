//! Claude Code, headless, with only the tools and paths that a job needs.

mod account;
mod stream;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use qrspi_io::folders::Scratch;
use qrspi_model::{Agent, AgentRun, CodeAccess, Context, Job, Result};
use serde_json::{Value, json};

use self::account::{Account, read_json};
use self::stream::Stream;
use super::output::json_lines;
use super::program::{AgentProgram, unknown_server};
use crate::launcher::Launch;
use crate::prompt::instructions;
use crate::sandbox::Sandbox;

/// Each of these would bring something into a step that it was not given, or keep it running after
/// its end.
const DISABLED: [&str; 4] = [
    "ATTACHMENTS",
    "GIT_INSTRUCTIONS",
    "AUTO_MEMORY",
    "BACKGROUND_TASKS",
];

/// An interrupted Claude Code reports its cost at once, and a killed one never does.
const INTERRUPT_GRACE: Duration = Duration::from_secs(10);

/// The `claude` program, under the user's own login or key.
pub struct ClaudeAgent(pub AgentProgram);

impl Agent for ClaudeAgent {
    fn check(&self) -> Result<()> {
        self.program().map(drop)
    }

    fn run(&self, job: &Job<'_>) -> Result<AgentRun> {
        let env = self.0.env();
        let account = Account::read(env);
        let mut launch = self.0.launch(self.program()?, job, account.grants(env));
        launch.grace = INTERRUPT_GRACE;
        launch.args([
            "-p",
            "--output-format",
            "stream-json",
            "--verbose",
            "--no-session-persistence",
        ]);
        add_instructions(&mut launch, job);
        let private = Scratch::new_in(env.temp_dir())?;
        self.add_mcp_servers(&mut launch, &account, job, private.path())?;
        // Its own sandbox, which the user's settings may ask for, can't start inside these.
        if let Some(Sandbox::Landlock { .. } | Sandbox::Seatbelt) = self.0.launcher.sandbox()? {
            launch.args(["--settings", r#"{"sandbox":{"enabled":false}}"#]);
        }
        let is_billed = self.is_billed(&launch, &account);
        if is_billed {
            launch.args([format!("--max-budget-usd={:.2}", job.budget_usd.max(0.01))]);
        }
        launch.args(job.model.map(|model| format!("--model={model}")));
        self.add_permissions(&mut launch, job);
        self.add_variables(&mut launch, job);

        let mut stream = Stream::default();
        let end = self.0.launcher.run_agent(&launch, &mut |lines| {
            for line in json_lines(lines) {
                stream.read(line, job);
            }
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

impl ClaudeAgent {
    fn program(&self) -> Result<PathBuf> {
        let hint = "install Claude Code (`npm install -g @anthropic-ai/claude-code`) and log in, \
                    or name another agent under [agent] in .qrspi/config.toml";
        self.0.find("claude").map_err(|error| error.hint(hint))
    }

    /// With a subscription, the cost that it reports is an estimate of money that nobody pays.
    fn is_billed(&self, launch: &Launch<'_>, account: &Account) -> bool {
        const KEY: &str = "ANTHROPIC_API_KEY";
        let withheld = self.0.launcher.withheld(&launch.grants);
        let gets_key = self.0.env().get(KEY).is_some() && !withheld.contains(&KEY);
        gets_key || !account.has_subscription
    }

    /// A server's definition may hold a token, so it goes in a file in the folder `private`, and
    /// not on the command line.
    fn add_mcp_servers(
        &self,
        launch: &mut Launch<'_>,
        account: &Account,
        job: &Job<'_>,
        private: &Path,
    ) -> Result<()> {
        if self.0.mcp_servers.is_empty() {
            return Ok(());
        }
        let file = private.join("mcp.json");
        let config = self.mcp_config(account, job)?;
        fs::write(&file, config.to_string()).context("can't write the MCP settings")?;
        launch.args(["--mcp-config".as_ref(), file.as_os_str()]);
        launch.grants.read.push(file);
        Ok(())
    }

    /// The definitions of the MCP servers that the config names: the user's own, or else trunk's.
    fn mcp_config(&self, account: &Account, job: &Job<'_>) -> Result<Value> {
        let on_trunk = match job.instructions {
            Some(folder) => read_json(&folder.join(".mcp.json")),
            None => Value::Null,
        };
        let checkout = self.0.launcher.checkout().to_string_lossy();
        let sources = [
            &account.state["projects"][&*checkout],
            &account.state,
            &on_trunk,
        ];
        let mut servers = json!({});
        for name in &self.0.mcp_servers {
            let Some(definition) = sources.iter().find_map(|it| it["mcpServers"].get(name)) else {
                return Err(unknown_server(
                    name,
                    "trunk's .mcp.json or with `claude mcp add`",
                ));
            };
            servers[name] = definition.clone();
        }
        Ok(json!({ "mcpServers": servers }))
    }

    fn add_permissions(&self, launch: &mut Launch<'_>, job: &Job<'_>) {
        let mut allowed = vec![rule("Edit", job.exchange)];
        let mut denied = Vec::new();
        for folder in &self.0.private {
            if !job.dir.starts_with(folder) {
                denied.push(rule("Read", folder));
            }
        }
        match job.code {
            CodeAccess::Write => allowed.extend([rule("Edit", job.dir), "Bash".into()]),
            _ => denied.push(rule("Edit", job.dir)),
        }
        for name in &self.0.mcp_servers {
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            allowed.push(format!("mcp__{name}"));
        }
        let tools = match job.code {
            CodeAccess::None => "Read,Write,Edit",
            CodeAccess::Read => "Read,Write,Edit,Grep,Glob",
            CodeAccess::Write => "Read,Write,Edit,Grep,Glob,Bash",
        };

        launch.args(["--permission-mode", "dontAsk", "--tools", tools]);
        launch.args([Path::new("--add-dir"), job.exchange]);
        launch.args(job.instructions);
        launch.args(["--allowedTools"]);
        launch.args(allowed);
        if !denied.is_empty() {
            launch.args(["--disallowedTools"]);
            launch.args(denied);
        }
    }

    fn add_variables(&self, launch: &mut Launch<'_>, job: &Job<'_>) {
        for feature in DISABLED {
            launch.env(&format!("CLAUDE_CODE_DISABLE_{feature}"), "1");
        }
        // By default its shell stops a command after two minutes, too soon for many test suites.
        for name in ["BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS"] {
            if self.0.env().get(name).is_none() {
                launch.env(name, job.command_timeout.as_millis().to_string());
            }
        }
    }
}

/// Has it follow trunk's instructions. The worktree's own instructions, settings, hooks and servers
/// may have been written by an agent.
fn add_instructions(launch: &mut Launch<'_>, job: &Job<'_>) {
    launch.args(["--setting-sources", "user", "--strict-mcp-config"]);
    if let Some(folder) = job.instructions {
        launch.args(["--append-system-prompt-file"]);
        launch.args([folder.join(instructions::TEXT_FILE)]);
    }
}

/// A permission rule for everything in `folder`. An absolute path starts with two slashes, and is a
/// gitignore pattern.
fn rule(tool: &str, folder: &Path) -> String {
    let mut pattern = String::new();
    for character in folder.to_string_lossy().chars() {
        if "*?[]\\".contains(character) {
            pattern.push('\\');
        }
        pattern.push(character);
    }
    format!("{tool}(/{pattern}/**)")
}
