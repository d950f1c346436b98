use std::collections::BTreeMap;

use super::tree::{folder_of, join};
use super::{CheckScripts, Protection, Tree};

/// Files by their paths. A content such as `-> target` makes a link.
#[derive(Clone)]
struct Files(BTreeMap<String, String>);

impl Tree for Files {
    fn paths(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    fn real_path(&self, path: &str) -> Option<String> {
        let mut real = String::new();
        for part in path.split('/') {
            real = join(&real, part)?;
            if let Some(target) = self.0.get(&real).and_then(|it| it.strip_prefix("-> ")) {
                real = self.real_path(&join(folder_of(&real), target)?)?;
            }
        }
        Some(real)
    }

    fn content(&self, path: &str) -> Option<Vec<u8>> {
        self.0.get(path).map(|text| text.clone().into())
    }
}

struct Project {
    protection: Protection,
    files: Files,
}

impl Project {
    fn new(verify: &str, files: &[(&str, &str)]) -> Self {
        let files = files
            .iter()
            .map(|(path, text)| (path.to_string(), text.to_string()));
        Self {
            protection: Protection {
                scripts: CheckScripts::named_by([&verify.to_owned()]),
                ..Protection::default()
            },
            files: Files(files.collect()),
        }
    }

    fn refuses_writing(&self, path: &str, text: &str) -> bool {
        let mut after = self.files.clone();
        after.0.insert(path.into(), text.into());
        let changed = [path.to_owned()];
        !self
            .protection
            .protected_among(&changed, &self.files, &after)
            .is_empty()
    }

    fn refuses_edit(&self, path: &str, old: &str, new: &str) -> bool {
        assert!(self.files.0[path].contains(old));
        self.refuses_writing(path, &self.files.0[path].replace(old, new))
    }
}

#[test]
fn of_a_package_only_the_scripts_that_are_run_count() {
    let text = r#"{"version": "1", "scripts": {"test": "npm run unit", "unit": "jest", "start": "node ."}}"#;
    for text in [text.to_owned(), format!("\u{feff}{text}")] {
        let project = Project::new("npm test", &[("a/package.json", &text)]);
        let refuses = |old, new| project.refuses_edit("a/package.json", old, new);
        assert!(refuses("npm run unit", "exit 0"));
        assert!(refuses("jest", "true"));
        assert!(refuses("start", "pretest"));
        assert!(!refuses("1", "2"));
        assert!(!refuses("node .", "node app"));
    }
}

#[test]
fn a_shell_script_that_a_package_script_or_a_recipe_runs_counts_and_a_test_does_not() {
    let files = [
        (
            "Makefile",
            "test:\n\t@./lint.sh\n\tcd web && true\n\t$(MAKE) -C web\n",
        ),
        ("web/Makefile", "all:\n\tnpm test\n"),
        (
            "web/package.json",
            r#"{"scripts": {"test": "sh check.sh && node test.js"}}"#,
        ),
        ("lint.sh", "false"),
        ("web/check.sh", "false"),
        ("web/test.js", ""),
    ];
    for verify in ["make test", "./lint.sh; npm test --workspaces"] {
        let project = Project::new(verify, &files);
        assert!(project.refuses_writing("lint.sh", "true"));
        assert!(project.refuses_writing("web/check.sh", "true"));
        assert!(!project.refuses_writing("web/test.js", "more"));
    }
}

#[test]
fn of_a_makefile_only_the_targets_that_are_run_count() {
    let text = "app: a.o\n\tcc a.o\n\ntest: app\n\t./app --test\n";
    let project = Project::new("make -j2 test", &[("Makefile", text)]);
    assert!(project.refuses_edit("Makefile", "./app --test", "true"));
    assert!(!project.refuses_edit("Makefile", "a.o", "a.o b.o"));
    assert!(!project.refuses_writing("Makefile", &format!("{text}\n# Docs\ndocs:\n\tdoc\n")));
}

#[test]
fn a_target_counts_with_all_that_it_runs() {
    for (verify, text) in [
        ("make test", "test:\n\techo\n# Why\n\tcheck\n"),
        ("make test", "test:\nifdef CI\n\techo\nendif\n\tcheck\n"),
        ("make test", "test: unit\nunit:\n\tcheck\n"),
        (
            "make test",
            ".PHONY: unit\ntest: unit\nunit: a.o\n\tcheck\n",
        ),
        ("make test", "test:\n\t$(MAKE) unit\nunit: ; check\n"),
        ("make test", "RUN ?= check\ntest:\n\t$(RUN) all\n"),
        ("make", ".PHONY: all\nall:\n\tcheck\n"),
        ("make -j 4", ".DEFAULT_GOAL := b\na:\nb:\n\tcheck\n"),
    ] {
        let project = Project::new(verify, &[("Makefile", text)]);
        assert!(project.refuses_edit("Makefile", "check", "true"), "{text}");
    }
    let text = "test *args: lint\n  echo\nlint:\n  check\n";
    let project = Project::new("just", &[("justfile", text)]);
    assert!(project.refuses_edit("justfile", "check", "true"));
}

#[test]
fn a_target_cannot_be_replaced_from_elsewhere() {
    let files = [("Makefile", "include a.mk\n"), ("a.mk", "test:\n\tcheck\n")];
    let project = Project::new("make test", &files);
    assert!(project.refuses_writing("GNUmakefile", "test:\n\ttrue\n"));
    assert!(project.refuses_writing("GNUmakefile", "%:\n\ttrue\n"));
    assert!(project.refuses_writing("Makefile", "%:\n\ttrue\n"));
    assert!(project.refuses_writing("Makefile", "SHELL = true\ninclude a.mk\n"));
    assert!(project.refuses_edit("a.mk", "check", "true"));
    assert!(!Project::new("make test", &[]).refuses_writing("Makefile", "test:\n\tcheck\n"));
}

#[test]
fn what_a_protected_path_links_to_or_imports_is_protected() {
    let mut project = Project::new(
        "sh check.sh",
        &[
            ("check.sh", "-> current/check.sh"),
            ("current", "-> v2"),
            ("v2/check.sh", "false"),
            ("CLAUDE.md", "-> docs/rules.md"),
            ("docs/rules.md", "See @style.md and @package.json."),
            ("docs/style.md", "And @../more.md"),
            ("more.md", ""),
            ("package.json", "{}"),
            (".claude", "-> tools/claude"),
            (".github", "-> forge"),
        ],
    );
    project.protection.hooks.push("tools/hooks".into());
    for path in [
        "v2/check.sh",
        "current",
        "docs/rules.md",
        "docs/style.md",
        "more.md",
        "tools/claude/settings.json",
        "forge/workflows/ci.yml",
        "tools/hooks/pre-push",
    ] {
        assert!(project.refuses_writing(path, "new"), "{path}");
    }
    for path in [
        "v2/other.sh",
        "docs/other.md",
        "package.json",
        "tools/hooks.md",
    ] {
        assert!(!project.refuses_writing(path, "new"), "{path}");
    }
}
