//! Reads shell commands, to find the scripts that they name. An agent that could edit the scripts
//! of `setup` and `verify` could make any check pass.

use std::collections::BTreeSet;

use super::makefile::Runner;
use super::tree::{join, name_of};

const SHELLS: [&str; 8] = [".", "bash", "dash", "fish", "ksh", "sh", "source", "zsh"];

/// Other programs whose first plain argument is a script.
const INTERPRETERS: [&str; 7] = ["node", "perl", "php", "pwsh", "python", "ruby", "tsx"];

/// The interpreters' options whose value is the next word.
const INTERPRETER_OPTIONS: [&str; 8] = [
    "--import",
    "--loader",
    "--require",
    "-I",
    "-W",
    "-X",
    "-d",
    "-r",
];

/// Words that only lead up to the command that is run.
const PREFIXES: [&str; 25] = [
    "!", "{", "bundle", "command", "deno", "do", "elif", "else", "env", "exec", "hatch", "if",
    "nice", "npx", "pdm", "pipenv", "poetry", "run", "then", "time", "timeout", "until", "uv",
    "while", "xvfb-run",
];

/// The options of those words whose value is the next word.
const PREFIX_OPTIONS: [&str; 7] = [
    "--extra", "--group", "--python", "--signal", "--unset", "--with", "-u",
];

/// Programs whose plain arguments name scripts in a `package.json`.
const PACKAGE_RUNNERS: [&str; 9] = [
    "bun",
    "lerna",
    "npm",
    "npm-run-all",
    "pnpm",
    "run-p",
    "run-s",
    "turbo",
    "yarn",
];

/// The ways in which a shell or a makefile names the working directory.
const WORKING_DIRECTORY: [&str; 7] = [
    "$PWD",
    "${PWD}",
    "$(PWD)",
    "$(pwd)",
    "`pwd`",
    "$(CURDIR)",
    "${CURDIR}",
];

/// Stands for the top of the repository while a command is read.
const TOP: &str = "$QRSPI_TOP";

/// One run of `make` or `just`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RecipeCall {
    pub runner: Runner,
    pub folder: String,
    /// The file that it is told to read in place of the usual one.
    pub file: Option<String>,
    /// `None` for the default.
    pub target: Option<String>,
}

/// What some shell commands run of the repository's own.
#[derive(Debug, Default)]
pub struct CheckScripts {
    /// Script files, by their path from the top of the repository.
    pub(super) files: BTreeSet<String>,
    /// Entries under `scripts` in a `package.json`.
    pub(super) package_scripts: BTreeSet<String>,
    pub(super) recipes: BTreeSet<RecipeCall>,
}

impl CheckScripts {
    /// Finds the scripts in `commands`.
    pub fn named_by<'a>(commands: impl IntoIterator<Item = &'a String>) -> Self {
        let mut scripts = Self::default();
        for command in commands {
            scripts.read_script(command, "");
        }
        scripts
    }

    /// All of them in words, for a prompt.
    pub fn describe(&self) -> String {
        let package_scripts: Vec<_> = self.package_scripts.iter().map(String::as_str).collect();
        let calls = self.recipes.iter();
        let targets = calls.map(|call| call.target.as_deref().unwrap_or("the default one"));

        let mut parts: Vec<_> = self.files.iter().cloned().collect();
        for (what, names) in [
            ("scripts in a package.json", package_scripts),
            ("targets in a makefile", targets.collect()),
        ] {
            if !names.is_empty() {
                let names = names.join(", ");
                parts.push(format!(
                    "the {what} that the repository's checks run ({names})"
                ));
            }
        }
        parts.join(", ")
    }

    /// The script files.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str)
    }

    /// Adds what `script` names when it is run in `folder`.
    pub(super) fn read_script(&mut self, script: &str, folder: &str) {
        let mut script = script.replace("\\\n", " ");
        script = script.replace("$(git rev-parse --show-toplevel)", TOP);
        for spelling in WORKING_DIRECTORY {
            script = script.replace(spelling, ".");
        }
        let mut folder = folder.to_owned();
        for command in script.split([';', '&', '|', '\n', '(', ')', '`']) {
            let words = split_words(command);
            if let Some((program, arguments)) = without_prefixes(&words).split_first() {
                self.read_command(program, arguments, &mut folder);
            }
        }
    }

    fn read_command(&mut self, program: &str, arguments: &[String], folder: &mut String) {
        let name = match name_of(program) {
            name if name.starts_with("python") => "python",
            name => name,
        };
        let mut plain = arguments.iter().filter(|word| !is_option(word));
        if name == "cd" {
            let entered = plain.next().and_then(|path| resolve(folder, path));
            *folder = entered.unwrap_or_default();
        } else if SHELLS.contains(&name) {
            self.read_shell(arguments, folder);
        } else if INTERPRETERS.contains(&name) {
            self.read_interpreter(arguments, folder);
        } else if PACKAGE_RUNNERS.contains(&name) {
            for word in plain {
                match word.as_str() {
                    "ci" | "install" | "run" | "run-script" => {}
                    "t" => _ = self.package_scripts.insert("test".into()),
                    name => _ = self.package_scripts.insert(name.into()),
                }
            }
        } else if let Some(runner) = Runner::named(name) {
            self.read_recipe_call(runner, arguments, folder);
        } else if program.contains('/') || program.ends_with(".py") {
            self.files.extend(resolve(folder, program));
        }
    }

    fn read_shell(&mut self, arguments: &[String], folder: &str) {
        let mut has_script_text = false;
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            if word.starts_with("--") || word == "<" {
                continue;
            }
            if let Some(letters) = word.strip_prefix(['-', '+']) {
                has_script_text |= letters.contains('c');
                // The name of an option follows, as in `-euo pipefail`.
                if letters.contains(['o', 'O']) {
                    words.next();
                }
            } else if has_script_text {
                let text: Vec<_> = [word].into_iter().chain(words).cloned().collect();
                return self.read_script(&text.join(" "), folder);
            } else {
                return self
                    .files
                    .extend(resolve(folder, word.trim_start_matches('<')));
            }
        }
    }

    fn read_interpreter(&mut self, arguments: &[String], folder: &str) {
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            // What follows these is a module, a program's text or the tests themselves.
            if ["-m", "-c", "-e", "--test"].contains(&word.as_str()) {
                return;
            }
            if INTERPRETER_OPTIONS.contains(&word.as_str()) {
                words.next();
            } else if !is_option(word) {
                return self.files.extend(resolve(folder, word));
            }
        }
    }

    fn read_recipe_call(&mut self, runner: Runner, arguments: &[String], folder: &str) {
        let mut folder = folder.to_owned();
        let mut file = None;
        let mut targets = Vec::new();
        let mut words = arguments.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let (option, joined_value) = match word.split_once('=') {
                Some((option, value)) => (option, Some(value)),
                None => (word, None),
            };
            let mut value = || joined_value.or_else(|| words.next()).unwrap_or_default();
            match option {
                "-C" | "--directory" => folder = resolve(&folder, value()).unwrap_or_default(),
                "-f" | "--file" | "--makefile" | "--justfile" => file = Some(value()),
                // A number is that of `-j 4`, and a dollar sign starts one that is computed.
                _ if is_option(word) || word.starts_with(|c| matches!(c, '0'..='9' | '$')) => {}
                _ if word.starts_with('>') => break,
                _ => targets.push(Some(word.to_owned())),
            }
        }
        if targets.is_empty() {
            targets.push(None);
        }
        for target in targets {
            self.recipes.insert(RecipeCall {
                runner,
                folder: folder.clone(),
                file: file.and_then(|file| resolve(&folder, file)),
                target,
            });
        }
    }
}

fn split_words(command: &str) -> Vec<String> {
    // A quoted script, as after `sh -c`, may have been cut in two, which unbalances its quotes.
    shlex::split(command).unwrap_or_else(|| {
        let unquoted = command.replace(['"', '\''], "");
        unquoted.split_whitespace().map(str::to_owned).collect()
    })
}

/// `words` from the program that is run, without such as `CI=1 timeout 60` before it.
fn without_prefixes(mut words: &[String]) -> &[String] {
    while let Some((word, rest)) = words.split_first() {
        let word = word.as_str();
        let is_number = word.starts_with(|c: char| c.is_ascii_digit());
        if PREFIX_OPTIONS.contains(&word) {
            words = rest.get(1..).unwrap_or_default();
        } else if PREFIXES.contains(&word) || is_option(word) || is_number {
            words = rest;
        } else {
            break;
        }
    }
    words
}

fn is_option(word: &str) -> bool {
    word.starts_with('-') || word.contains('=')
}

fn resolve(folder: &str, path: &str) -> Option<String> {
    match path.strip_prefix(TOP) {
        Some(rest) => join("", rest.trim_start_matches('/')),
        None => join(folder, path),
    }
}

#[cfg(test)]
mod tests {
    use super::CheckScripts;

    #[test]
    fn a_script_is_what_is_run_and_not_what_it_is_given() {
        for (command, expected) in [
            ("sh check.sh", &["check.sh"][..]),
            (
                "CI=1 timeout 60 ./scripts/test tests/a.py && bash -e 'my lint.sh'",
                &["my lint.sh", "scripts/test"],
            ),
            (
                "cd web; uv run python3 tools/check.py; ../top.sh",
                &["top.sh", "web/tools/check.py"],
            ),
            ("sh -c './a && ./b'", &["a", "b"]),
            (
                "bash -euo pipefail a; bash -o errexit -c ./b; sh < c",
                &["a", "b", "c"],
            ),
            (
                "python3 -W error a; node -r esm b; env -u CI ./c",
                &["a", "b", "c"],
            ),
            (r#""$PWD/a"; cd web; sh "$(pwd)/b""#, &["a", "web/b"]),
            (r#"cd web; "$(git rev-parse --show-toplevel)/a""#, &["a"]),
            (
                "pip install -r requirements.txt; python -m pytest tests/a.py; test -f vendor/kit.txt; /bin/true",
                &[],
            ),
        ] {
            let scripts = CheckScripts::named_by([&command.to_owned()]);
            assert_eq!(Vec::from_iter(scripts.files()), expected, "{command}");
        }
    }
}
