//! Reads a makefile or a justfile, far enough to tell which of its lines decide what a target does.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::tree::{Tree, join, read_text};

/// Variables and special targets that bear on every recipe.
const GLOBAL_NAMES: [&str; 6] = [
    ".IGNORE",
    ".ONESHELL",
    ".RECIPEPREFIX",
    ".SHELLFLAGS",
    "MAKEFLAGS",
    "SHELL",
];

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let keyword = r"(?:(?:export|override|set)\s+)*";
    Regex::new(&format!(
        r"^{keyword}(?<name>[\w.-]+)\s*(?::{{1,3}}|[?+!])?=\s*(?<value>.*)"
    ))
    .expect("the pattern is sound")
});

/// A command whose program is a variable, as in `$(PYTEST) tests`.
static VARIABLE_PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|[;&|])\s*(?<use>(?:\$[({]|\{\{\s*)(?<name>[\w.-]+)\s*(?:\)|\}+))")
        .expect("the pattern is sound")
});

/// A program that runs recipes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Runner {
    Make,
    Just,
}

impl Runner {
    pub fn named(program: &str) -> Option<Self> {
        match program {
            "make" | "gmake" => Some(Self::Make),
            "just" => Some(Self::Just),
            _ => None,
        }
    }

    /// The files that it looks for. It reads only the first that it finds.
    pub fn file_names(self) -> &'static [&'static str] {
        match self {
            Self::Make => &["GNUmakefile", "makefile", "Makefile", "Makefile.am"],
            Self::Just => &["justfile", "Justfile", "JUSTFILE", ".justfile"],
        }
    }
}

/// A rule, or an assignment to a variable.
pub(super) struct Statement {
    pub file: String,
    /// Its lines, each after the conditions under which it holds.
    pub lines: Vec<String>,
    /// The targets, or the variable.
    names: Vec<String>,
    kind: Kind,
}

enum Kind {
    Rule {
        prerequisites: Vec<String>,
        commands: Vec<String>,
    },
    Variable {
        value: String,
    },
}

/// What running one target comes to.
#[derive(Default)]
pub(super) struct TargetRun<'a> {
    pub statements: Vec<&'a Statement>,
    /// Its shell commands, with the variables that name their programs filled in.
    pub commands: Vec<String>,
}

/// A makefile or justfile, with the files that it includes.
pub(super) struct Makefile {
    runner: Runner,
    statements: Vec<Statement>,
    files: BTreeSet<String>,
}

impl Makefile {
    /// Reads `file` as `runner` does when it is run in `folder`.
    pub fn read(runner: Runner, tree: &dyn Tree, folder: &str, file: &str) -> Self {
        let mut makefile = Self {
            runner,
            statements: Vec::new(),
            files: BTreeSet::new(),
        };
        makefile.read_file(tree, folder, file);
        makefile
    }

    fn read_file(&mut self, tree: &dyn Tree, folder: &str, file: &str) {
        // Files may include each other.
        if !self.files.insert(file.to_owned()) {
            return;
        }
        let text = read_text(tree, file).unwrap_or_default();
        let text = text.replace("\r\n", "\n").replace("\\\n", " ");
        let mut conditions: Vec<String> = Vec::new();
        for line in text.lines() {
            let words: Vec<_> = line.split_whitespace().collect();
            let is_indented = match self.runner {
                Runner::Make => line.starts_with('\t'),
                Runner::Just => line.starts_with([' ', '\t']),
            };
            let in_context = format!("{conditions:?} {line}");
            match words[..] {
                [] => {}
                _ if is_indented && self.add_command(line, &in_context) => {}
                // Neither a comment nor a condition ends a recipe.
                [first, ..] if first.starts_with('#') => {}
                ["ifdef" | "ifndef" | "ifeq" | "ifneq", ..] => conditions.push(line.into()),
                ["else", ..] => {
                    if let Some(condition) = conditions.last_mut() {
                        condition.push_str(line);
                    }
                }
                ["endif", ..] => _ = conditions.pop(),
                [
                    "include" | "-include" | "sinclude" | "import",
                    ref paths @ ..,
                ] => {
                    for path in paths {
                        if let Some(included) = join(folder, path.trim_matches(['"', '\''])) {
                            self.read_file(tree, folder, &included);
                        }
                    }
                }
                _ => self.add_statement(file, line.trim(), in_context),
            }
        }
    }

    /// Adds a line to the recipe of the last statement. Says whether that is a rule.
    fn add_command(&mut self, line: &str, in_context: &str) -> bool {
        let Some(Statement {
            lines,
            kind: Kind::Rule { commands, .. },
            ..
        }) = self.statements.last_mut()
        else {
            return false;
        };
        lines.push(in_context.to_owned());
        commands.push(line.to_owned());
        true
    }

    fn add_statement(&mut self, file: &str, line: &str, in_context: String) {
        let mut names;
        let kind;
        if let Some(parts) = VARIABLE.captures(line) {
            names = vec![parts["name"].to_owned()];
            kind = Kind::Variable {
                value: parts["value"].to_owned(),
            };
        } else if let Some((targets, rest)) = line.split_once(':') {
            names = split(targets.trim_start_matches('@'));
            // In a justfile, the words after a recipe's name are its parameters.
            if self.runner == Runner::Just {
                names.truncate(1);
            }
            let rest = rest.split('#').next().unwrap_or(rest);
            let (prerequisites, command) = rest.split_once(';').unwrap_or((rest, ""));
            kind = Kind::Rule {
                prerequisites: split(&prerequisites.replace([':', '|'], " ")),
                commands: vec![command.to_owned()],
            };
        } else {
            return;
        }
        self.statements.push(Statement {
            file: file.to_owned(),
            lines: vec![in_context],
            names,
            kind,
        });
    }

    /// What it takes to run `target`, or else the default. That is nothing if there is no such
    /// rule.
    pub fn run(&self, target: Option<&str>) -> TargetRun<'_> {
        let mut run = TargetRun::default();
        let mut pending = Vec::from_iter(target.or_else(|| self.default_target()));
        let mut seen = BTreeSet::new();
        while let Some(target) = pending.pop() {
            if !seen.insert(target) {
                continue;
            }
            for statement in self.named(target) {
                let Kind::Rule {
                    prerequisites,
                    commands,
                } = &statement.kind
                else {
                    continue;
                };
                run.statements.push(statement);
                let prerequisites = prerequisites.iter().map(String::as_str);
                pending.extend(prerequisites.filter(|name| !self.builds_file(name)));
                for command in commands {
                    self.add_to_run(command, &mut run);
                }
            }
        }
        if !run.statements.is_empty() {
            for name in GLOBAL_NAMES {
                run.statements.extend(self.named(name));
            }
        }
        run
    }

    fn add_to_run<'a>(&'a self, command: &str, run: &mut TargetRun<'a>) {
        let command = command.trim_start_matches([' ', '\t', '@', '-', '+']);
        let command = command
            .replace("$(MAKE)", "make")
            .replace("${MAKE}", "make");
        let mut filled_in = command.clone();
        for parts in VARIABLE_PROGRAM.captures_iter(&command) {
            run.statements.extend(self.named(&parts["name"]));
            if let Some(value) = self.value_of(&parts["name"]) {
                filled_in = filled_in.replace(&parts["use"], value);
            }
        }
        run.commands.push(filled_in.replace("$$", "$"));
    }

    fn default_target(&self) -> Option<&str> {
        if let Some(goal) = self.value_of(".DEFAULT_GOAL") {
            return Some(goal.trim());
        }
        let statements = self.statements.iter();
        let rules = statements.filter(|it| matches!(it.kind, Kind::Rule { .. }));
        let mut targets = rules.flat_map(|rule| &rule.names).map(String::as_str);
        targets.find(|name| !name.starts_with('.') && !name.contains('%'))
    }

    /// Whether the rule for `target` builds a file, and so has to change as source files come and
    /// go. Other rules run checks.
    fn builds_file(&self, target: &str) -> bool {
        let is_phony = self.prerequisites_of(".PHONY").any(|name| name == target);
        if is_phony || self.runner == Runner::Just {
            return false;
        }
        let is_file_name = |name: &str| name.contains(['.', '/', '$']);
        is_file_name(target) || self.prerequisites_of(target).any(is_file_name)
    }

    fn prerequisites_of(&self, target: &str) -> impl Iterator<Item = &str> {
        let lists = self.named(target).filter_map(|it| match &it.kind {
            Kind::Rule { prerequisites, .. } => Some(prerequisites),
            Kind::Variable { .. } => None,
        });
        lists.flatten().map(String::as_str)
    }

    fn value_of(&self, variable: &str) -> Option<&str> {
        match &self.named(variable).last()?.kind {
            Kind::Variable { value } => Some(value),
            Kind::Rule { .. } => None,
        }
    }

    fn named(&self, name: &str) -> std::vec::IntoIter<&Statement> {
        let has_name = |it: &&Statement| it.names.iter().any(|own| own == name);
        let statements: Vec<_> = self.statements.iter().filter(has_name).collect();
        statements.into_iter()
    }
}

fn split(words: &str) -> Vec<String> {
    words.split_whitespace().map(str::to_owned).collect()
}
