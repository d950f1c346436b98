//! The `-c` settings that Codex is given for a job, over those in the user's own config.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use qrspi_io::folders::real_path;
use qrspi_model::{CodeAccess, Job, Result};
use toml::{Table, Value};

use crate::backends::program::{AgentProgram, read_settings, unknown_server};
use crate::prompt::instructions;

const FIXED: [&str; 5] = [
    r#"approval_policy="never""#,
    r#"web_search="disabled""#,
    "agents.enabled=false",
    "skills.include_instructions=false",
    // Its commands get what qrspi lets through. The provider's keys are excluded by name.
    "shell_environment_policy.ignore_default_excludes=true",
];

/// Each of these would bring something into a step that it was not given, act outside the sandbox,
/// or keep it running.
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

pub(super) struct Settings<'a> {
    program: &'a AgentProgram,
    /// `~/.codex`
    home: &'a Path,
    user_config: Table,
    job: &'a Job<'a>,
}

impl<'a> Settings<'a> {
    pub fn new(program: &'a AgentProgram, home: &'a Path, job: &'a Job<'a>) -> Self {
        Self {
            program,
            home,
            user_config: read_toml(&home.join("config.toml")),
            job,
        }
    }

    /// The settings that do not depend on the sandbox.
    pub fn common(&self) -> Result<Vec<String>> {
        let mut settings = Vec::from(FIXED.map(String::from));
        settings.extend(DISABLED.map(|feature| format!("features.{feature}=false")));
        if self.job.code == CodeAccess::None {
            settings.push("features.shell_tool=false".into());
            settings.push("features.view_image=false".into());
        }
        let keys = Value::from(self.provider_keys());
        settings.push(format!("shell_environment_policy.exclude={keys}"));
        settings.push(format!("mcp_servers={}", Value::from(self.mcp_servers()?)));

        // The worktree's own instructions, settings, hooks, servers and skills may have been
        // written by an agent.
        let worktree = Value::from(path_text(self.job.dir));
        settings.push(format!(
            r#"projects={{{worktree}={{trust_level="untrusted"}}}}"#
        ));
        settings.push(format!(
            "skills.config=[{}]",
            self.disabled_skills().join(",")
        ));
        if let Some(folder) = self.job.instructions {
            settings.push(self.developer_instructions(folder));
        }
        Ok(settings)
    }

    /// An entry that turns it off, for each skill in the worktree.
    fn disabled_skills(&self) -> Vec<String> {
        let mut entries = Vec::new();
        for folder in [".agents/skills", ".codex/skills"] {
            let Ok(skills) = fs::read_dir(self.job.dir.join(folder)) else {
                continue;
            };
            for skill in skills.flatten() {
                let file = Value::from(path_text(&skill.path().join("SKILL.md")));
                entries.push(format!("{{path={file},enabled=false}}"));
            }
        }
        entries
    }

    /// The user's own instructions, and then trunk's, which were exported to `folder`.
    fn developer_instructions(&self, folder: &Path) -> String {
        let own = self.user_config.get("developer_instructions");
        let own = own.and_then(Value::as_str).unwrap_or_default();
        let trunks = read_settings(&folder.join(instructions::TEXT_FILE));
        // JSON's escapes suit TOML, and keep the value on one line.
        let text = serde_json::Value::from(format!("{own}\n\n{trunks}").trim());
        format!("developer_instructions={text}")
    }

    /// Turns off each of the user's MCP servers that qrspi's config does not name, and adds those
    /// of trunk's that it does.
    fn mcp_servers(&self) -> Result<Table> {
        let system_config = read_toml(Path::new("/etc/codex/config.toml"));
        let mut servers = Table::new();
        for config in [&self.user_config, &system_config] {
            for name in subtable(config, "mcp_servers").keys() {
                let turned_off = Table::from_iter([("enabled".into(), false.into())]);
                servers.insert(name.clone(), turned_off.into());
            }
        }
        for name in &self.program.mcp_servers {
            // These settings are merged with the user's, so their own server needs no definition.
            let mut server = if servers.contains_key(name) {
                Table::new()
            } else {
                self.trunks_server(name)?
            };
            server.insert("enabled".into(), true.into());
            server.insert("default_tools_approval_mode".into(), "approve".into());
            servers.insert(name.clone(), server.into());
        }
        Ok(servers)
    }

    fn trunks_server(&self, name: &str) -> Result<Table> {
        if let Some(folder) = self.job.instructions {
            let config = read_toml(&folder.join(".codex/config.toml"));
            if let Some(Value::Table(server)) = subtable(&config, "mcp_servers").remove(name) {
                return Ok(server);
            }
        }
        Err(unknown_server(
            name,
            "trunk's .codex/config.toml or with `codex mcp add`",
        ))
    }

    /// The settings for its own sandbox, in which commands have `temp` for temporary files. They
    /// make a profile, since of the `--sandbox` modes one writes nowhere and the other to the code.
    pub fn own_sandbox(&self, temp: &Path) -> [String; 3] {
        let filesystem = Value::from(self.file_permissions(temp));
        // Tests listen on loopback, which it allows only with the rest of the network.
        let network = format!("{{enabled={}}}", self.job.code == CodeAccess::Write);
        let temp = Value::from(path_text(temp));
        [
            r#"default_permissions="qrspi""#.into(),
            format!("permissions.qrspi={{filesystem={filesystem},network={network}}}"),
            format!("shell_environment_policy.set.TMPDIR={temp}"),
        ]
    }

    fn file_permissions(&self, temp: &Path) -> Table {
        let job = self.job;
        let writes_code = job.code == CodeAccess::Write;
        let mut access = BTreeMap::new();
        access.insert(job.exchange.to_owned(), "write");
        access.insert(job.dir.to_owned(), "read");
        if writes_code {
            let mut writable = self.program.launcher.open_paths();
            writable.extend([job.dir.into(), temp.into()]);
            for folder in writable.into_iter().filter(|path| path.is_dir()) {
                access.insert(folder, "write");
            }
        }

        let mut private = self.program.private.clone();
        if writes_code {
            // A build may ask git for a version, and that reads the clone's objects.
            private.retain(|folder| folder.ends_with(".qrspi"));
        }
        private.push(self.home.join("auth.json"));
        for path in private {
            let is_needed = job.dir.starts_with(&path) || job.exchange.starts_with(&path);
            if path.exists() && !is_needed {
                access.insert(path, "deny");
            }
        }

        let mut permissions = Table::from_iter([(":root".into(), "read".into())]);
        for (path, access) in access {
            permissions.insert(path_text(&path), access.into());
        }
        permissions
    }

    /// The variables that log in to OpenAI, or to a provider in the user's config.
    pub fn provider_keys(&self) -> Vec<String> {
        let openai = ["CODEX_ACCESS_TOKEN", "CODEX_API_KEY", "OPENAI_API_KEY"];
        let mut names = Vec::from(openai.map(String::from));
        let providers = subtable(&self.user_config, "model_providers");
        for provider in providers.values().filter_map(Value::as_table) {
            let headers = subtable(provider, "env_http_headers");
            for name in headers.values().chain(provider.get("env_key")) {
                names.extend(name.as_str().map(str::to_owned));
            }
        }
        names
    }
}

/// The table at `key`; empty if there is none.
fn subtable(table: &Table, key: &str) -> Table {
    let found = table.get(key).and_then(Value::as_table);
    found.cloned().unwrap_or_default()
}

fn read_toml(file: &Path) -> Table {
    read_settings(file).parse().unwrap_or_default()
}

/// Codex matches its settings against real paths.
fn path_text(path: &Path) -> String {
    real_path(path).to_string_lossy().into_owned()
}
