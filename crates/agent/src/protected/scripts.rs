//! The scripts that `setup` and `verify` name. An agent that could edit those could make any check pass.

use std::collections::BTreeSet;

use serde_json::Value;

/// Programs whose first plain argument is a script.
const INTERPRETERS: [&str; 15] = [
    ".", "bash", "dash", "fish", "ksh", "node", "perl", "php", "pwsh", "python", "ruby", "sh",
    "source", "tsx", "zsh",
];

/// Words that only lead up to the command that is run.
const PREFIXES: [&str; 25] = [
    "!", "{", "bundle", "command", "deno", "do", "elif", "else", "env", "exec", "hatch", "if",
    "nice", "npx", "pdm", "pipenv", "poetry", "run", "then", "time", "timeout", "until", "uv",
    "while", "xvfb-run",
];

const PACKAGE_MANAGERS: [&str; 4] = ["bun", "npm", "pnpm", "yarn"];
const RECIPE_FILES: [&str; 5] = [
    "gnumakefile",
    "makefile",
    "justfile",
    ".justfile",
    "makefile.am",
];

/// What some shell commands run of the repository's own.
#[derive(Debug, Default)]
pub struct CheckScripts {
    /// Script files, by their path from the top of the repository.
    files: BTreeSet<String>,
    /// Entries under `scripts` in a `package.json`.
    package_scripts: BTreeSet<String>,
    /// Targets of `make` or `just`.
    recipes: BTreeSet<String>,
}

impl CheckScripts {
    /// Finds the scripts in `commands`.
    pub fn named_by<'a>(commands: impl IntoIterator<Item = &'a String>) -> Self {
        let mut scripts = Self::default();
        for command in commands {
            scripts.read_script(command);
        }
        scripts
    }

    /// All of them in words, for a prompt.
    pub fn describe(&self) -> String {
        let mut parts = Vec::from_iter(self.files().map(str::to_owned));
        let entries = [
            (&self.package_scripts, "scripts in a package.json"),
            (&self.recipes, "targets in a makefile"),
        ];
        for (names, what) in entries.into_iter().filter(|(names, _)| !names.is_empty()) {
            parts.push(format!(
                "the {what} that the repository's checks run ({})",
                Vec::from_iter(names.iter().cloned()).join(", ")
            ));
        }
        parts.join(", ")
    }

    /// The script files.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(String::as_str)
    }

    /// Whether a change to the file at `path` changes one of the scripts. Of a `package.json` or a makefile, only the
    /// entries that are run count, so for those it asks for the file's `versions`, before and after.
    pub fn is_changed_by(&self, path: &str, versions: impl FnOnce() -> [Vec<u8>; 2]) -> bool {
        let name = path.rsplit('/').next().unwrap_or(path).to_lowercase();
        if name == "package.json" {
            let [before, after] = versions();
            return self.changes_package_script(&before, &after);
        }
        if RECIPE_FILES.contains(&&*name) {
            let [before, after] = versions();
            let is_changed = |target: &String| {
                let old = recipe(&before, target);
                !old.is_empty() && old != recipe(&after, target)
            };
            return self.recipes.iter().any(is_changed);
        }
        self.files
            .iter()
            .any(|file| file.eq_ignore_ascii_case(path))
    }

    fn changes_package_script(&self, before: &[u8], after: &[u8]) -> bool {
        let [before, after] =
            [before, after].map(|text| serde_json::from_slice::<Value>(text).unwrap_or_default());
        let mut names = Vec::from_iter(self.package_scripts.iter().cloned());
        let mut seen = BTreeSet::new();
        while let Some(name) = names.pop() {
            let Some(command) = before["scripts"][&name].as_str() else {
                continue;
            };
            if after["scripts"][&name] != command {
                return true;
            }
            if seen.insert(name.clone()) {
                names.extend([format!("pre{name}"), format!("post{name}")]);
                names.extend(Self::named_by([&command.to_owned()]).package_scripts);
            }
        }
        false
    }

    fn read_script(&mut self, script: &str) {
        let mut folder = String::new();
        for command in script.split([';', '&', '|', '\n', '(', ')', '`']) {
            // A quoted script, as after `sh -c`, may have been cut in two, which leaves its quotes unbalanced.
            let unquoted = || {
                command
                    .replace(['"', '\''], "")
                    .split_whitespace()
                    .map(str::to_owned)
                    .collect()
            };
            let words: Vec<String> = shlex::split(command).unwrap_or_else(unquoted);
            self.read_command(&words, &mut folder);
        }
    }

    fn read_command(&mut self, words: &[String], folder: &mut String) {
        let is_prefix = |word: &&String| {
            PREFIXES.contains(&word.as_str())
                || word.contains('=')
                || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        };
        let mut words = words.iter().skip_while(is_prefix);
        let Some(program) = words.next() else { return };
        let arguments: Vec<_> = words.collect();
        let is_option = |word: &&&String| word.starts_with('-') || word.contains('=');
        let mut plain = arguments
            .iter()
            .filter(|word| !is_option(word))
            .map(|word| word.to_string());

        let name = program.rsplit('/').next().unwrap_or(program);
        let name = if name.starts_with("python") {
            "python"
        } else {
            name
        };
        if name == "cd" {
            *folder = plain
                .next()
                .and_then(|path| resolve(folder, &path))
                .unwrap_or_default();
        } else if INTERPRETERS.contains(&name) {
            match arguments
                .iter()
                .take_while(is_option)
                .map(|option| option.as_str())
                .last()
            {
                Some(option) if name.ends_with("sh") && option.ends_with('c') => {
                    self.read_script(&Vec::from_iter(plain).join(" "))
                }
                // What follows these is a module, a program's text or the tests themselves.
                Some("-m" | "-c" | "--test") => {}
                Some("-e") if !name.ends_with("sh") => {}
                _ => self
                    .files
                    .extend(plain.next().and_then(|path| resolve(folder, &path))),
            }
        } else if PACKAGE_MANAGERS.contains(&name) {
            self.package_scripts
                .extend(plain.filter(|word| !["ci", "install", "run"].contains(&word.as_str())));
        } else if name == "make" || name == "just" {
            self.recipes.extend(plain);
        } else if program.contains('/') || program.ends_with(".py") {
            self.files.extend(resolve(folder, program));
        }
    }
}

/// The path from the top of the repository of `path` as seen from `folder`, unless it is outside or not known.
fn resolve(folder: &str, path: &str) -> Option<String> {
    if path.starts_with(['/', '~', '$']) {
        return None;
    }
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            part => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// The lines of a makefile or justfile that define `target`.
fn recipe<'a>(file: &'a [u8], target: &str) -> Vec<&'a [u8]> {
    let mut lines = Vec::new();
    let mut is_inside = false;
    for line in file
        .split(|byte| *byte == b'\n')
        .filter(|line| !line.trim_ascii().is_empty())
    {
        if !line.starts_with(b"\t") && !line.starts_with(b" ") {
            let text = String::from_utf8_lossy(line);
            is_inside = text
                .split_once(':')
                .is_some_and(|(names, _)| names.split_whitespace().any(|name| name == target));
        }
        if is_inside {
            lines.push(line);
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::CheckScripts;

    fn scripts(command: &str) -> CheckScripts {
        CheckScripts::named_by([&command.to_owned()])
    }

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
                "pip install -r requirements.txt; python -m pytest tests/a.py; test -f vendor/kit.txt; /bin/true",
                &[],
            ),
        ] {
            assert_eq!(
                Vec::from_iter(scripts(command).files()),
                expected,
                "{command}"
            );
        }
    }

    #[test]
    fn of_a_package_only_the_scripts_that_are_run_count() {
        let before = r#"{"version": "1", "scripts": {"test": "npm run unit", "unit": "jest", "start": "node ."}}"#;
        let is_changed = |old, new| {
            scripts("npm test").is_changed_by("a/package.json", || {
                [before.into(), before.replace(old, new).into()]
            })
        };
        assert!(is_changed("npm run unit", "exit 0") && is_changed("jest", "true"));
        assert!(!is_changed("1", "2") && !is_changed("node .", "node app"));
    }

    #[test]
    fn of_a_makefile_only_the_targets_that_are_run_count() {
        let before = "app: a.o\n\tcc a.o\n\ntest: app\n\t./app --test\n";
        let is_changed = |old, new| {
            scripts("make -j2 test").is_changed_by("Makefile", || {
                [before.into(), before.replace(old, new).into()]
            })
        };
        assert!(is_changed("./app --test", "true"));
        assert!(!is_changed("a.o", "a.o b.o"));
    }
}
