//! Hands an agent the repository's own instructions and skills, as they stand on trunk.
//!
//! An agent is not let load them from its worktree, where an earlier attempt may have rewritten them, and where they
//! come with hooks and servers. They are copied into a folder of their own, with one text that holds the instructions
//! and lists the skills.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use qrspi_io::text;
use qrspi_model::{Context, Result};
use serde::Deserialize;

use crate::markdown::{front_matter, imports};
use crate::protected::is_qrspis_own;

/// The file in the exported folder that goes into the agent's system prompt.
pub(crate) const TEXT_FILE: &str = "instructions.md";

/// It has to fit in one argument of a command line.
const MAX_TEXT_BYTES: usize = 60_000;

const INSTRUCTION_FILES: [&str; 4] = [
    "AGENTS.override.md",
    "AGENTS.md",
    "CLAUDE.md",
    ".claude/CLAUDE.md",
];
const RULES_FOLDER: &str = ".claude/rules";
const SKILL_FOLDERS: [&str; 3] = [".agents/skills", ".claude/skills", ".codex/skills"];

/// These define MCP servers, which are started only if qrspi's config names them.
const SERVER_FILES: [&str; 2] = [".mcp.json", ".codex/config.toml"];

/// The files of a commit. Links within it are followed.
pub trait TrunkFiles {
    /// The content of the file at `path`, if there is one.
    fn read(&self, path: &str) -> Option<Vec<u8>>;
    /// The paths of the files under `folder`.
    fn list(&self, folder: &str) -> Vec<String>;
}

#[derive(Default, Deserialize)]
struct SkillHeader {
    #[serde(default)]
    description: String,
}

/// Copies what `trunk` has for agents into `folder`. Says whether there was anything.
pub fn export(trunk: &dyn TrunkFiles, folder: &Path) -> Result<bool> {
    let skill_files = SKILL_FOLDERS.iter().flat_map(|skills| trunk.list(skills));
    let mut skills = Vec::new();
    let mut has_files = false;
    for path in skill_files.chain(SERVER_FILES.map(String::from)) {
        let Some(content) = trunk.read(&path) else {
            continue;
        };
        write(&folder.join(&path), &content)?;
        has_files = true;
        if let Some(name) = path
            .strip_suffix("/SKILL.md")
            .and_then(|skill| skill.rsplit('/').next())
            && skills.iter().all(|(other, _)| other != name)
        {
            let line = format!(
                "- {name} ({}): {}\n",
                folder.join(&path).display(),
                description(&content)
            );
            skills.push((name.to_owned(), line));
        }
    }

    let mut text = String::new();
    if !skills.is_empty() {
        text += "The repository has these skills. When one fits the task, read its file first, and follow it.\n\n";
        text.extend(skills.into_iter().map(|(_, line)| line));
        text += "\n";
    }
    let instructions = instructions(trunk);
    if !instructions.is_empty() {
        text += "These are the repository's instructions for agents, as its main branch has them. A folder that you \
                 work in may have an AGENTS.md or CLAUDE.md of its own; read that too.\n\n";
        text += &instructions;
    }
    if text.is_empty() && !has_files {
        return Ok(false);
    }
    write(
        &folder.join(TEXT_FILE),
        text::head(&text, MAX_TEXT_BYTES).as_bytes(),
    )
    .map(|()| true)
}

/// The instruction files and all that they import, each once.
fn instructions(trunk: &dyn TrunkFiles) -> String {
    let rules = trunk
        .list(RULES_FOLDER)
        .into_iter()
        .filter(|path| path.ends_with(".md"));
    let mut pending: VecDeque<_> = INSTRUCTION_FILES
        .map(String::from)
        .into_iter()
        .chain(rules)
        .collect();
    // `CLAUDE.md` is often a link to `AGENTS.md`, or a copy of it.
    let mut seen = BTreeSet::new();
    let mut all = String::new();
    while let Some(path) = pending.pop_front().filter(|_| all.len() < MAX_TEXT_BYTES) {
        let Some(text) = trunk
            .read(&path)
            .and_then(|bytes| text::decode(&bytes).ok())
        else {
            continue;
        };
        if text.trim().is_empty() || !seen.insert(text.clone()) {
            continue;
        }
        let folder = path
            .rsplit_once('/')
            .map_or(String::new(), |(folder, _)| format!("{folder}/"));
        let imports = imports(&text).map(|import| format!("{folder}{import}"));
        // The tickets are there, and a step may have only those that it is given.
        pending.extend(imports.filter(|import| !import.split('/').any(is_qrspis_own)));
        all += &format!(
            "<instructions file=\"{path}\">\n{}\n</instructions>\n",
            text.trim()
        );
    }
    all
}

fn description(skill: &[u8]) -> String {
    let text = text::decode(skill).unwrap_or_default();
    let header: SkillHeader = serde_norway::from_str(&front_matter(&text)).unwrap_or_default();
    text::one_line(&header.description, 1000)
}

fn write(path: &Path, content: &[u8]) -> Result<()> {
    let mode = if content.starts_with(b"#!") {
        0o755
    } else {
        0o644
    };
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        fs::write(path, content)?;
        fs::set_permissions(path, fs::Permissions::from_mode(mode))
    };
    write().context(format_args!("can't write {}", path.display()))
}
