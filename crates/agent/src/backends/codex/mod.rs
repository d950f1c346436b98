//! Codex, headless, with only the paths that a job needs.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use qrspi_io::folders::{Scratch, real_path};
use qrspi_model::{Agent, AgentRun, CodeAccess, Job, Result};
use toml::{Table, Value};

use super::codex_stream::Stream;
use super::{AgentProgram, json_lines, read_settings, unknown_server};
use crate::instructions;
use crate::launcher::Grants;

const SETTINGS: [&str; 5] = [
    r#"approval_policy="never""#,
    r#"web_search="disabled""#,
    "agents.enabled=false",
    "skills.include_instructions=false",
    // Its commands get what qrspi lets through. The provider's keys are excluded by name.
    "shell_environment_policy.ignore_default_excludes=true",
];

/// Each of these would bring something into a step that it was not given, act outside the sandbox, or keep it running.
const DISABLED: [&str; 10] = [
    "apps",
    "browser_use",
    "computer_use",
    "goals",
    "hooks",
    "image_generation",
    "memories",
    "plugins",
    "shell_snapshot",
    "unbounded_connection_retries",
];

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
        self.program.launcher.find(self.program.command.first().map_or("codex", String::as_str)).map_err(|error| {
            error.hint(
                "install Codex (`npm install -g @openai/codex`) and log in, or name another agent under [agent] in \
                 .qrspi/config.toml",
            )
        })
    }

    /// `~/.codex`
    fn home(&self) -> PathBuf {
        let env = self.program.launcher.user_env();
        let usual = || Path::new(env.get("HOME").unwrap_or("/nonexistent")).join(".codex");
        env.get("CODEX_HOME").map_or_else(usual, PathBuf::from)
    }

    /// Whether to use Codex's own sandbox. It can't start inside qrspi's, nor in most containers.
    fn uses_own_sandbox(&self, program: &Path) -> Result<bool> {
        let launcher = &self.program.launcher;
        let try_it = || {
            let mut trial = Command::new(program);
            trial.args(
                self.program
                    .command
                    .iter()
                    .skip(1)
                    .map(|argument| launcher.resolve_argument(argument)),
            );
            trial
                .args(["sandbox", "-P", ":read-only", "--", "true"])
                .current_dir("/");
            trial
                .env_clear()
                .envs(launcher.user_env().iter())
                .output()
                .is_ok_and(|output| output.status.success())
        };
        Ok(launcher.sandbox()?.is_none() && *self.own_sandbox_works.get_or_init(try_it))
    }

    /// A profile for its own sandbox. The `--sandbox` modes won't do: one writes nowhere, and the other to the code.
    fn permissions(&self, job: &Job<'_>, temp: &Path) -> String {
        let mut access = BTreeMap::from([
            (job.exchange.to_owned(), "write"),
            (job.dir.to_owned(), "read"),
        ]);
        if job.code == CodeAccess::Write {
            let writable = self
                .program
                .launcher
                .open_paths()
                .into_iter()
                .chain([job.dir.into(), temp.into()]);
            access.extend(
                writable
                    .filter(|path| path.is_dir())
                    .map(|path| (path, "write")),
            );
        }
        // A build may ask git for a version, and that reads the clone's objects.
        let is_private =
            |folder: &&PathBuf| job.code != CodeAccess::Write || folder.ends_with(".qrspi");
        let private = self
            .program
            .private
            .iter()
            .filter(is_private)
            .cloned()
            .chain([self.home().join("auth.json")]);
        let is_needed = |path: &Path| job.dir.starts_with(path) || job.exchange.starts_with(path);
        access.extend(
            private
                .filter(|path| path.exists() && !is_needed(path))
                .map(|path| (path, "deny")),
        );

        let mut filesystem = Table::from_iter([(":root".into(), "read".into())]);
        filesystem.extend(
            access
                .into_iter()
                .map(|(path, access)| (path_text(&path), access.into())),
        );
        // Tests listen on loopback, which it allows only with the rest of the network.
        let has_network = job.code == CodeAccess::Write;
        format!(
            "permissions.qrspi={{filesystem={},network={{enabled={has_network}}}}}",
            Value::from(filesystem)
        )
    }

    /// Turns off each of the user's MCP servers that the config does not name, and adds those of trunk's that it does.
    fn mcp_servers(&self, user_config: &Table, job: &Job<'_>) -> Result<Table> {
        let system_config = read_toml(Path::new("/etc/codex/config.toml"));
        let trunk_config = job
            .instructions
            .map(|folder| read_toml(&folder.join(".codex/config.toml")));
        let defined = [user_config, &system_config]
            .into_iter()
            .flat_map(|config| entries(config, "mcp_servers"));
        let off = Value::from(Table::from_iter([("enabled".into(), false.into())]));
        let mut servers: Table = defined
            .map(|(name, _)| (name.clone(), off.clone()))
            .collect();
        for name in &self.program.mcp_servers {
            let on_trunk = || {
                trunk_config
                    .as_ref()?
                    .get("mcp_servers")?
                    .get(name)?
                    .as_table()
                    .cloned()
            };
            // Settings given here are merged with the user's, so their own server needs no definition.
            let server = servers
                .contains_key(name)
                .then(Table::new)
                .or_else(on_trunk);
            let mut server = server.ok_or_else(|| {
                unknown_server(name, "trunk's .codex/config.toml or with `codex mcp add`")
            })?;
            server.insert("enabled".into(), true.into());
            server.insert("default_tools_approval_mode".into(), "approve".into());
            servers.insert(name.clone(), server.into());
        }
        Ok(servers)
    }

    /// The `-c` settings that do not depend on the sandbox.
    fn settings(&self, user_config: &Table, job: &Job<'_>) -> Result<Vec<String>> {
        let mut settings = Vec::from(SETTINGS.map(String::from));
        settings.extend(DISABLED.map(|feature| format!("features.{feature}=false")));
        if job.code == CodeAccess::None {
            settings.extend(
                ["features.shell_tool=false", "features.view_image=false"].map(String::from),
            );
        }
        settings.push(format!(
            "shell_environment_policy.exclude={}",
            Value::from(provider_keys(user_config))
        ));
        settings.push(format!(
            "mcp_servers={}",
            Value::from(self.mcp_servers(user_config, job)?)
        ));

        // The worktree's own instructions, settings, hooks, servers and skills may have been written by an agent.
        settings.push(format!(
            r#"projects={{{}={{trust_level="untrusted"}}}}"#,
            Value::from(path_text(job.dir))
        ));
        let skills =
            [".agents/skills", ".codex/skills"].map(|folder| fs::read_dir(job.dir.join(folder)));
        let skills = skills
            .into_iter()
            .flatten()
            .flatten()
            .flatten()
            .map(|skill| skill.path().join("SKILL.md"));
        let disabled =
            skills.map(|file| format!("{{path={},enabled=false}}", Value::from(path_text(&file))));
        settings.push(format!(
            "skills.config=[{}]",
            Vec::from_iter(disabled).join(",")
        ));

        if let Some(folder) = job.instructions {
            let own = user_config
                .get("developer_instructions")
                .and_then(Value::as_str)
                .unwrap_or_default();
            let text = format!(
                "{own}\n\n{}",
                read_settings(&folder.join(instructions::TEXT_FILE))
            );
            // JSON's escapes suit TOML, and keep the value on one line.
            settings.push(format!(
                "developer_instructions={}",
                serde_json::Value::from(text.trim())
            ));
        }
        Ok(settings)
    }
}

impl Agent for CodexAgent {
    fn check(&self) -> Result<()> {
        self.find_program().map(drop)
    }

    fn run(&self, job: &Job<'_>) -> Result<AgentRun> {
        let launcher = &self.program.launcher;
        let program = self.find_program()?;
        let home = self.home();
        // It can't start without its folder, and could not make that in the sandbox. If this fails, it says why.
        let _ = fs::create_dir(&home);
        let user_config = read_toml(&home.join("config.toml"));

        let mut grants = Grants {
            write: vec![home],
            only_reads_code: job.code != CodeAccess::Write,
            ..Grants::online(&[])
        };
        grants.variables.extend(provider_keys(&user_config));
        let mut settings = self.settings(&user_config, job)?;
        let temp = Scratch::new_in(launcher.user_env().temp_dir())?;
        if self.uses_own_sandbox(&program)? {
            settings.push(r#"default_permissions="qrspi""#.into());
            settings.push(self.permissions(job, temp.path()));
            settings.push(format!(
                "shell_environment_policy.set.TMPDIR={}",
                Value::from(path_text(temp.path()))
            ));
        } else {
            settings.push(r#"default_permissions=":danger-full-access""#.into());
        }

        let mut launch = launcher.agent_launch(program, &self.program.command, job, grants);
        launch.args([
            "exec",
            "--json",
            "--ephemeral",
            "--skip-git-repo-check",
            "--ignore-rules",
        ]);
        launch.args(job.model.map(|model| format!("--model={model}")));
        launch.args(
            settings
                .iter()
                .flat_map(|setting| ["-c", setting.as_str()])
                .chain(["-"]),
        );

        let mut stream = Stream::default();
        let end = launcher.run(&launch, &mut |lines| {
            json_lines(lines).for_each(|line| stream.read(&line, job));
            ControlFlow::Continue(())
        })?;
        Ok(AgentRun {
            end: stream.outcome(end, launcher.user_env()),
            spend: stream.spend(),
        })
    }
}

/// The variables that log in to OpenAI, or to a provider in the user's config.
fn provider_keys(user_config: &Table) -> Vec<String> {
    let mut names =
        Vec::from(["CODEX_ACCESS_TOKEN", "CODEX_API_KEY", "OPENAI_API_KEY"].map(String::from));
    for (_, provider) in entries(user_config, "model_providers") {
        let headers = provider
            .get("env_http_headers")
            .and_then(Value::as_table)
            .into_iter()
            .flat_map(Table::values);
        names.extend(
            headers
                .chain(provider.get("env_key"))
                .filter_map(Value::as_str)
                .map(str::to_owned),
        );
    }
    names
}

fn entries<'a>(
    config: &'a Table,
    key: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    config
        .get(key)
        .and_then(Value::as_table)
        .into_iter()
        .flatten()
}

fn read_toml(file: &Path) -> Table {
    read_settings(file).parse().unwrap_or_default()
}

/// Codex matches its settings against real paths.
fn path_text(path: &Path) -> String {
    real_path(path).to_string_lossy().into_owned()
}
