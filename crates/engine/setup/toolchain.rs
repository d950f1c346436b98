//! Works out from a project's files how to prepare a fresh clone of it, and how to test that.

use std::path::Path;

use qrspi_io::text;
use qrspi_model::Env;
use toml::{Table, Value};

/// The commands that `init` writes.
#[derive(Debug, PartialEq)]
pub(crate) struct Toolchain {
    pub setup: Option<String>,
    pub verify: String,
}

struct Project<'a> {
    root: &'a Path,
    env: &'a Env,
}

/// The commands for the project at `root`, if it is of a kind that qrspi knows.
pub(crate) fn detect(root: &Path, env: &Env) -> Option<Toolchain> {
    let project = Project { root, env };
    let kinds = [
        Project::cargo,
        Project::go,
        Project::node,
        Project::python,
        Project::other,
    ];
    kinds.iter().find_map(|kind| kind(&project))
}

fn commands(setup: impl Into<String>, verify: impl Into<String>) -> Option<Toolchain> {
    Some(Toolchain {
        setup: Some(setup.into()).filter(|setup| !setup.is_empty()),
        verify: verify.into(),
    })
}

impl Project<'_> {
    fn cargo(&self) -> Option<Toolchain> {
        let manifest: Table = self.read("Cargo.toml")?.parse().unwrap_or_default();
        commands(
            "cargo fetch",
            if manifest.contains_key("workspace") {
                "cargo test --workspace"
            } else {
                "cargo test"
            },
        )
    }

    fn go(&self) -> Option<Toolchain> {
        commands("go mod download", "go test ./...").filter(|_| self.has("go.mod"))
    }

    fn node(&self) -> Option<Toolchain> {
        let package: serde_json::Value = serde_json::from_str(&self.read("package.json")?).ok()?;
        let has_test = package["scripts"]["test"]
            .as_str()
            .is_some_and(|test| !test.contains("no test specified"));
        let has_workspaces = !package["workspaces"].is_null() || self.has("pnpm-workspace.yaml");
        let (setup, test, test_all) = if self.has("pnpm-lock.yaml") {
            (
                "pnpm install --frozen-lockfile",
                "pnpm test",
                "pnpm --recursive test",
            )
        } else if self
            .read("yarn.lock")
            .is_some_and(|lock| lock.contains("__metadata:"))
        {
            (
                "yarn install --immutable",
                "yarn test",
                "yarn workspaces foreach --all run test",
            )
        } else if self.has("yarn.lock") {
            (
                "yarn install --frozen-lockfile",
                "yarn test",
                "yarn workspaces run test",
            )
        } else {
            let setup = if self.has("package-lock.json") {
                "npm ci"
            } else {
                "npm install --no-package-lock"
            };
            (setup, "npm test", "npm test --workspaces --if-present")
        };
        commands(setup, if has_test { test } else { test_all })
            .filter(|_| has_test || has_workspaces)
    }

    /// The package is installed into an environment in the worktree. One of the user's would import
    /// their checkout.
    fn python(&self) -> Option<Toolchain> {
        let pyproject: Table = self
            .read("pyproject.toml")
            .and_then(|text| text.parse().ok())
            .unwrap_or_default();
        let is_package = self.has("setup.py")
            || pyproject.contains_key("build-system")
            || pyproject.contains_key("project");
        let requirements = [
            "requirements.txt",
            "requirements-dev.txt",
            "requirements-test.txt",
            "test-requirements.txt",
        ];
        let requirements: Vec<_> = requirements
            .into_iter()
            .filter(|file| self.has(file))
            .collect();
        if !is_package && requirements.is_empty() && !self.has("pyproject.toml") {
            return None;
        }
        let extra = with_pytest(
            pyproject
                .get("project")
                .and_then(|project| project.get("optional-dependencies")),
        );
        let group = with_pytest(pyproject.get("dependency-groups"));

        if self.has("uv.lock") && which::which_in("uv", self.env.get("PATH"), self.root).is_ok() {
            let option = group
                .map(|name| format!(" --group {name}"))
                .or(extra.map(|name| format!(" --extra {name}")));
            let with_pytest = if self.read("uv.lock")?.contains("name = \"pytest\"") {
                ""
            } else {
                " && uv pip install pytest"
            };
            return commands(
                format!("uv sync{}{with_pytest}", option.unwrap_or_default()),
                "uv run --no-sync pytest",
            );
        }
        let mut setup = String::from("python3 -m venv .venv && echo '*' >.venv/.gitignore");
        let mut install = String::from(" && .venv/bin/pip install pytest");
        if is_package {
            install += &extra.map_or(" -e .".into(), |name| format!(" -e '.[{name}]'"));
        }
        if let Some(name) = group {
            setup += " && .venv/bin/pip install 'pip>=25.1'";
            install += &format!(" --group {name}");
        }
        install.extend(requirements.iter().map(|file| format!(" -r {file}")));
        commands(setup + &install, ".venv/bin/python -m pytest")
    }

    fn other(&self) -> Option<Toolchain> {
        let known = [
            ("pom.xml", "", "mvn --batch-mode test"),
            ("gradlew", "", "./gradlew test"),
            ("mix.exs", "mix deps.get", "mix test"),
        ];
        match known.into_iter().find(|(file, ..)| self.has(file)) {
            Some((_, setup, verify)) => commands(setup, verify),
            None => commands("", "make test").filter(|_| {
                self.read("Makefile")
                    .is_some_and(|text| text.lines().any(|line| line.starts_with("test:")))
            }),
        }
    }

    fn has(&self, file: &str) -> bool {
        self.root.join(file).is_file()
    }

    fn read(&self, file: &str) -> Option<String> {
        // A lock file may be past the limit on size, and its start says enough.
        let bytes = text::read_bytes(&self.root.join(file)).ok()??;
        Some(text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()))
    }
}

/// The name of the list of requirements in `table` that has pytest. One that is named for tests is
/// the smallest.
fn with_pytest(table: Option<&Value>) -> Option<&str> {
    let has_pytest = |list: &Value| {
        list.as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .any(|name| name.starts_with("pytest"))
    };
    // The name goes into a shell command.
    let is_plain = |name: &str| {
        name.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let lists = table?
        .as_table()?
        .iter()
        .filter(|(name, list)| is_plain(name) && has_pytest(list));
    lists
        .map(|(name, _)| name.as_str())
        .min_by_key(|name| !name.starts_with("test"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn detected(files: &[(&str, &str)]) -> String {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(root.path().join(name), text).unwrap();
        }
        let found = detect(root.path(), &Env::default());
        found.map_or(String::new(), |found| {
            format!("{} | {}", found.setup.unwrap_or_default(), found.verify)
        })
    }

    #[test]
    fn each_package_manager_gets_its_own_commands() {
        let package = (
            "package.json",
            "\u{feff}{\"scripts\": {\"test\": \"jest\"}}",
        );
        assert_eq!(
            detected(&[package, ("package-lock.json", "")]),
            "npm ci | npm test"
        );
        assert_eq!(
            detected(&[package, ("pnpm-lock.yaml", "")]),
            "pnpm install --frozen-lockfile | pnpm test"
        );
        assert_eq!(
            detected(&[package, ("yarn.lock", "__metadata:")]),
            "yarn install --immutable | yarn test"
        );
        assert_eq!(
            detected(&[("package.json", r#"{"workspaces": ["a"]}"#)]),
            "npm install --no-package-lock | npm test --workspaces --if-present"
        );
        assert_eq!(detected(&[("package.json", "{}")]), "");
        assert_eq!(
            detected(&[("Cargo.toml", "[workspace]")]),
            "cargo fetch | cargo test --workspace"
        );
        assert_eq!(
            detected(&[("go.mod", "")]),
            "go mod download | go test ./..."
        );
    }

    #[test]
    fn a_python_package_is_installed_in_the_worktree_with_what_its_tests_need() {
        let pyproject = "[project.optional-dependencies]\nall = ['pytest']\ndocs = ['sphinx']\ntests = ['pytest>=8']";
        assert_eq!(
            detected(&[("pyproject.toml", pyproject), ("uv.lock", "")]),
            "python3 -m venv .venv && echo '*' >.venv/.gitignore && .venv/bin/pip install pytest -e '.[tests]' \
             | .venv/bin/python -m pytest"
        );
    }
}
