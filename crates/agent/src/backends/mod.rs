//! The agent programs that qrspi can run.

mod claude;
mod claude_stream;
mod codex;
mod codex_stream;
mod command;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use qrspi_io::text;
use qrspi_model::{Error, Job};
use serde_json::Value;

pub use self::claude::ClaudeAgent;
pub use self::codex::CodexAgent;
pub use self::command::CommandAgent;
use crate::Launcher;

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

/// The JSON objects among `lines`.
fn json_lines(lines: &str) -> impl Iterator<Item = Value> {
    lines
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
}

/// The text of a file of an agent's settings; empty if it can't be read, which the agent will report better.
fn read_settings(file: &Path) -> String {
    std::fs::read_to_string(file).unwrap_or_default()
}

/// Reports that the agent uses `tool` on `subject`, which is shortened if it is a path in one of the job's folders.
fn report_tool(job: &Job<'_>, tool: &str, subject: &str) {
    let subject = Path::new(subject);
    let short = subject
        .strip_prefix(job.dir)
        .or_else(|_| subject.strip_prefix(job.exchange))
        .unwrap_or(subject);
    (job.activity)(&text::one_line(&format!("{tool} {}", short.display()), 200));
}

fn unknown_server(name: &str, places: &str) -> Error {
    Error::usage(format!(
        "`agent.mcp` names the server {name:?}, which is not defined"
    ))
    .hint(format!(
        "define it in {places}, or take it out of `agent.mcp`"
    ))
}
