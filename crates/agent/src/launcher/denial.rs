//! Tells, from what a failed command says, whether the sandbox is the cause.
//!
//! Running it again with no sandbox would tell for sure, but would do whatever harm the sandbox has
//! just prevented.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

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

static MISSING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)no such|not found|not exist|ENOENT|can't open|cannot")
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
    /// Objects that a partial clone has not fetched, and that only the user's login can.
    UnfetchedHistory,
}

/// Says what was kept from the command, and which key gives it.
impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CONFIG: &str = "in .qrspi/config.toml";
        let by_allow = format!("if it needs that, name it in `sandbox.allow` {CONFIG}");
        match self {
            Self::Hidden(path) => write!(f, "the sandbox hides {}; {by_allow}", path.display()),
            Self::ReadOnly(path) => write!(
                f,
                "the sandbox does not let it write to {}; {by_allow}",
                path.display()
            ),
            Self::Withheld(name) => write!(
                f,
                "the sandbox withholds the variable {name}; if it needs that, name it in \
                 `sandbox.pass` {CONFIG}"
            ),
            Self::UnfetchedHistory => f.write_str(
                "it needs history that this partial clone lacks, and has no login to fetch it with; \
                 run `git fetch --refetch --no-filter` in your checkout",
            ),
        }
    }
}

/// The absolute paths, and those from the home folder, that stand in `text`.
pub(super) fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    PATH.captures_iter(text)
        .filter_map(|parts| parts.get(1))
        .map(|path| path.as_str().trim_end_matches('.'))
}

/// A command that has failed, and what it was kept from.
pub(super) struct FailedCommand<'a> {
    /// Its arguments, joined by spaces.
    pub command: &'a str,
    pub output: &'a str,
    /// `None` if it ran with no sandbox.
    pub rules: Option<&'a Rules>,
    /// The names of the variables that it did not get.
    pub withheld: &'a [&'a str],
    pub home: Option<&'a str>,
}

impl FailedCommand<'_> {
    /// What it was kept from, going by its output and its own words.
    pub fn denial(&self) -> Option<Denial> {
        self.unfetched_history()
            .or_else(|| self.missing_file())
            .or_else(|| self.refused_write())
            .or_else(|| self.hidden_path_in(self.command))
            .or_else(|| self.withheld_variable())
    }

    fn unfetched_history(&self) -> Option<Denial> {
        let has_failed_fetch = self.output.contains(" from promisor remote");
        has_failed_fetch.then_some(Denial::UnfetchedHistory)
    }

    /// A hidden path looks missing, or can't be opened. One that is only printed, as by `env`, says
    /// nothing.
    fn missing_file(&self) -> Option<Denial> {
        let lines = self.output.lines();
        let mut complaints = lines.filter(|line| REFUSAL.is_match(line) || MISSING.is_match(line));
        complaints.find_map(|line| self.hidden_path_in(line))
    }

    fn hidden_path_in(&self, text: &str) -> Option<Denial> {
        let mut paths = self.paths_with(Access::Hidden, text).into_iter();
        paths.find(|path| path.exists()).map(Denial::Hidden)
    }

    /// A read-only path that the output says could not be written to.
    fn refused_write(&self) -> Option<Denial> {
        let lines: Vec<_> = self
            .output
            .lines()
            .filter(|it| !it.trim().is_empty())
            .collect();
        for (index, line) in lines.iter().enumerate() {
            if !REFUSAL.is_match(line) {
                continue;
            }
            // Some programs name the path first, and give the cause a few lines below.
            for nearby in lines[index.saturating_sub(2)..=index].iter().rev() {
                // A line often starts with the program's name, so the last path is the likelier.
                let mut paths = self.paths_with(Access::Read, nearby).into_iter();
                if let Some(path) = paths.rfind(|path| !is_program(path)) {
                    return Some(Denial::ReadOnly(path));
                }
            }
        }
        None
    }

    fn withheld_variable(&self) -> Option<Denial> {
        let mut names = self.withheld.iter();
        let name =
            names.find(|name| has_word(self.output, name) || has_word(self.command, name))?;
        Some(Denial::Withheld((*name).to_owned()))
    }

    /// The paths in `text` to which it had exactly this `access`.
    fn paths_with(&self, access: Access, text: &str) -> Vec<PathBuf> {
        let Some(rules) = self.rules else {
            return Vec::new();
        };
        let paths = paths_in(text).filter_map(|path| self.expand_home(path));
        paths.filter(|path| rules.access(path) == access).collect()
    }

    fn expand_home(&self, path: &str) -> Option<PathBuf> {
        let (start, rest) = path.split_once('/')?;
        let is_absolute = start.trim_end_matches('"').is_empty();
        let top = if is_absolute { "/" } else { self.home? };
        Some(Path::new(top).join(rest))
    }
}

fn has_word(text: &str, word: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.any(|other| other == word)
}

fn is_program(path: &Path) -> bool {
    path.is_file() && path.parent().is_some_and(|folder| folder.ends_with("bin"))
}
