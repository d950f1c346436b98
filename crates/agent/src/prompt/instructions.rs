//! Hands an agent the repository's own instructions and skills, as they stand on trunk.
//!
//! An agent may not load them from its worktree, where an earlier attempt may have rewritten them,
//! and where they come with hooks and servers. They are copied into a folder of their own, with one
//! text that holds the instructions and lists the skills.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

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

struct Skill {
    name: String,
    description: String,
    /// The exported copy of its `SKILL.md`.
    file: PathBuf,
}

#[derive(Default, Deserialize)]
struct SkillHeader {
    #[serde(default)]
    description: String,
}

/// Copies what `trunk` has for agents into `folder`. Says whether there was anything.
pub fn export(trunk: &dyn TrunkFiles, folder: &Path) -> Result<bool> {
    let skill_files = SKILL_FOLDERS.iter().flat_map(|skills| trunk.list(skills));
    let mut skills: Vec<Skill> = Vec::new();
    let mut has_files = false;
    for path in skill_files.chain(SERVER_FILES.map(String::from)) {
        let Some(content) = trunk.read(&path) else {
            continue;
        };
        let file = folder.join(&path);
        write(&file, &content)?;
        has_files = true;
        if let Some(skill_folder) = path.strip_suffix("/SKILL.md")
            && let Some(name) = skill_folder.rsplit('/').next()
            && skills.iter().all(|other| other.name != name)
        {
            skills.push(Skill {
                name: name.to_owned(),
                description: description(&content),
                file,
            });
        }
    }

    let text = system_prompt(&skills, &instructions(trunk));
    if text.is_empty() && !has_files {
        return Ok(false);
    }
    let text = text::head(&text, MAX_TEXT_BYTES);
    write(&folder.join(TEXT_FILE), text.as_bytes())?;
    Ok(true)
}

fn system_prompt(skills: &[Skill], instructions: &str) -> String {
    let mut text = String::new();
    if !skills.is_empty() {
        text += "The repository has these skills. When one fits the task, read its file first, and \
                 follow it.\n\n";
        for Skill {
            name,
            description,
            file,
        } in skills
        {
            text += &format!("- {name} ({}): {description}\n", file.display());
        }
        text += "\n";
    }
    if !instructions.is_empty() {
        text += "These are the repository's instructions for agents, as its main branch has them. \
                 A folder that you work in may have an AGENTS.md or CLAUDE.md of its own; read \
                 that too.\n\n";
        text += instructions;
    }
    text
}

/// The instruction files and all that they import, each once.
fn instructions(trunk: &dyn TrunkFiles) -> String {
    let mut pending = VecDeque::from(INSTRUCTION_FILES.map(String::from));
    let rules = trunk.list(RULES_FOLDER).into_iter();
    pending.extend(rules.filter(|path| path.ends_with(".md")));
    // `CLAUDE.md` is often a link to `AGENTS.md`, or a copy of it.
    let mut seen = BTreeSet::new();
    let mut all = String::new();
    while all.len() < MAX_TEXT_BYTES
        && let Some(path) = pending.pop_front()
    {
        let bytes = trunk.read(&path).unwrap_or_default();
        let text = text::decode(&bytes).unwrap_or_default();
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
