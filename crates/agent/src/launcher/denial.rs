//! Tells, from what a failed command says, whether the sandbox is the cause.
//!
//! Running it again with no sandbox would tell for sure, but would do whatever harm the sandbox has just prevented.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::{Launch, Launcher};
use crate::sandbox::{Access, Rules};

static PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:^|[\s'"`‘“(=:<>,\[])((?:~|\$HOME|\$\{HOME\})?"?/[^\s'"`’”():;,<>\]]+)"#)
        .expect("the pattern is sound")
});

static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i)read-only file system|permission denied|operation not permitted|EACCES|EROFS|EPERM",
    )
    .expect("the pattern is sound")
});

/// Something that the sandbox kept from a command, and that its failure mentions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denial {
    /// A path that it can't see.
    Hidden(PathBuf),
    /// A path that it can't write to.
    ReadOnly(PathBuf),
    /// A variable that it does not get.
    Withheld(String),
}

/// Says what was kept from the command, and which key gives it.
impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, key) = match self {
            Self::Hidden(path) => (format!("hides {}", path.display()), "allow"),
            Self::ReadOnly(path) => (
                format!("does not let it write to {}", path.display()),
                "allow",
            ),
            Self::Withheld(name) => (format!("withholds the variable {name}"), "pass"),
        };
        write!(
            f,
            "the sandbox {what}; if it needs that, name it in `sandbox.{key}` in .qrspi/config.toml"
        )
    }
}

/// The absolute paths, and those from the home folder, that stand in `text`.
pub(super) fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    PATH.captures_iter(text)
        .filter_map(|parts| parts.get(1))
        .map(|path| path.as_str().trim_end_matches('.'))
}

impl Launcher {
    /// What the sandbox kept from `launch`, going by its `output` and its own words.
    pub(super) fn find_denial(&self, launch: &Launch<'_>, output: &str) -> Option<Denial> {
        let rules = self.rules(launch);
        let command = launch
            .words
            .iter()
            .skip(1)
            .map(|word| word.to_string_lossy())
            .collect::<Vec<_>>()
            .join(" ");
        let hidden_in = |text: &str| {
            self.paths_with(Access::Hidden, text, &rules)
                .into_iter()
                .find(|path| path.exists())
        };
        let by_path = || {
            self.refused_write(output, &rules)
                .or_else(|| hidden_in(&command).map(Denial::Hidden))
        };
        let by_variable = || {
            let is_word_of = |text: &str, name: &str| {
                text.split(|c: char| !c.is_alphanumeric() && c != '_')
                    .any(|word| word == name)
            };
            let withheld = self.withheld(&launch.grants);
            let name = withheld
                .into_iter()
                .find(|name| is_word_of(output, name) || is_word_of(&command, name))?;
            Some(Denial::Withheld(name.into()))
        };
        // A hidden path looks missing, or can't be opened. One that is only printed, as by `env`, says nothing.
        let by_missing_file = || {
            let is_complaint = |line: &&str| {
                let line = line.to_lowercase();
                REFUSAL.is_match(&line)
                    || [
                        "no such",
                        "not found",
                        "not exist",
                        "enoent",
                        "can't open",
                        "cannot",
                    ]
                    .iter()
                    .any(|words| line.contains(words))
            };
            output
                .lines()
                .filter(is_complaint)
                .find_map(hidden_in)
                .map(Denial::Hidden)
        };
        let has_sandbox = self.confinement.use_sandbox;
        has_sandbox
            .then(|| by_missing_file().or_else(by_path))
            .flatten()
            .or_else(by_variable)
    }

    /// A path that `output` says could not be written to, and that the user can write to.
    fn refused_write(&self, output: &str, rules: &Rules) -> Option<Denial> {
        let lines: Vec<_> = output
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        let refusals = (0..lines.len()).filter(|index| REFUSAL.is_match(lines[*index]));
        // Some programs name the path first, and give the cause a few lines below.
        let nearby = refusals.flat_map(|index| lines[index.saturating_sub(2)..=index].iter().rev());
        // The line often starts with the name of the program, so the last path is the likelier.
        let mut paths =
            nearby.flat_map(|line| self.paths_with(Access::Read, line, rules).into_iter().rev());
        paths.find(|path| !is_program(path)).map(Denial::ReadOnly)
    }

    fn paths_with(&self, access: Access, text: &str, rules: &Rules) -> Vec<PathBuf> {
        let expanded = |path: &str| {
            let (start, rest) = path.split_once('/')?;
            let top = if start.trim_end_matches('"').is_empty() {
                "/"
            } else {
                self.env.get("HOME")?
            };
            Some(Path::new(top).join(rest))
        };
        paths_in(text)
            .filter_map(expanded)
            .filter(|path| rules.access(path) == access)
            .collect()
    }
}

fn is_program(path: &Path) -> bool {
    path.is_file() && path.parent().is_some_and(|folder| folder.ends_with("bin"))
}
