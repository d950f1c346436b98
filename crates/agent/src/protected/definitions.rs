//! Finds what defines the package scripts and make targets that the checks run.
//!
//! The rest of a `package.json` or a makefile has to stay editable. So what counts is not whether
//! such a file changes, but whether the definitions that are read from it do.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::makefile::Makefile;
use super::scripts::{CheckScripts, RecipeCall};
use super::tree::{Tree, folder_of, join, name_of, read_text};

/// What a change does to the checks.
#[derive(Default)]
pub(super) struct Comparison {
    /// The script files that the checks ran before it.
    pub script_files: BTreeSet<String>,
    /// The files in which it changes a package script or a target that the checks run.
    pub redefined_in: BTreeSet<String>,
}

/// Compares what `scripts` run in the trees `before` and `after`. `all_paths` are those of
/// `before`.
pub(super) fn compare(
    scripts: &CheckScripts,
    all_paths: &[String],
    changed: &[String],
    before: &dyn Tree,
    after: &dyn Tree,
) -> Comparison {
    let mut comparison = Comparison::default();
    comparison.script_files.clone_from(&scripts.files);
    for call in calls(scripts, all_paths, changed) {
        let old = Definition::of(&call, before);
        // The agent may be the first to define it.
        if old.lines.is_empty() {
            continue;
        }
        let new = Definition::of(&call, after);
        for file in old.lines.keys().chain(new.lines.keys()) {
            if old.lines.get(file) != new.lines.get(file) {
                comparison.redefined_in.insert(file.clone());
            }
        }
        // A new `GNUmakefile` is read in place of the `Makefile`, whatever it holds.
        let shadowing = new.makefiles.difference(&old.makefiles);
        comparison.redefined_in.extend(shadowing.cloned());

        let files = old.files_run.into_iter();
        let files = files.filter(|file| is_helper_script(file, before));
        comparison.script_files.extend(files);
    }
    comparison
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Call {
    PackageScript { manifest: String, name: String },
    Recipe(RecipeCall),
}

/// The calls that `scripts` may make. Workspaces and recursive makefiles pass a name on in ways
/// that can't be followed, so a name counts in every folder.
fn calls(scripts: &CheckScripts, all_paths: &[String], changed: &[String]) -> BTreeSet<Call> {
    let mut calls = BTreeSet::new();
    for manifest in all_paths
        .iter()
        .filter(|path| name_of(path) == "package.json")
    {
        for name in &scripts.package_scripts {
            calls.insert(Call::PackageScript {
                manifest: manifest.clone(),
                name: name.clone(),
            });
        }
    }
    for call in &scripts.recipes {
        calls.insert(Call::Recipe(call.clone()));
        for path in changed {
            if call.target.is_some() && call.runner.file_names().contains(&name_of(path)) {
                calls.insert(Call::Recipe(RecipeCall {
                    folder: folder_of(path).to_owned(),
                    file: None,
                    ..call.clone()
                }));
            }
        }
    }
    calls
}

/// Whether a file that a package script or a recipe runs belongs to the checks. Any other, such as
/// `test.js` or `app.py`, is a test or the code under test, and is the agent's to change.
fn is_helper_script(path: &str, tree: &dyn Tree) -> bool {
    let Some(text) = read_text(tree, path) else {
        return false;
    };
    let first_line = text.lines().next().unwrap_or_default();
    let starts_a_shell =
        first_line.starts_with("#!") && first_line.split(' ').any(|word| word.ends_with("sh"));
    starts_a_shell
        || path.ends_with(".sh")
        || path.ends_with(".bash")
        || folder_of(path)
            .split('/')
            .any(|it| ["ci", "script", "scripts", "tools"].contains(&it))
}

/// All that defines one call, and the calls that it makes in turn.
#[derive(Default)]
struct Definition {
    /// The defining lines of each file.
    lines: BTreeMap<String, Vec<String>>,
    /// The makefiles that are read first, whether or not they define anything.
    makefiles: BTreeSet<String>,
    files_run: BTreeSet<String>,
}

impl Definition {
    fn of(call: &Call, tree: &dyn Tree) -> Self {
        let mut definition = Self::default();
        let mut pending = vec![call.clone()];
        let mut seen = BTreeSet::new();
        while let Some(call) = pending.pop() {
            if !seen.insert(call.clone()) {
                continue;
            }
            let (folder, commands) = match &call {
                Call::PackageScript { manifest, name } => (
                    folder_of(manifest),
                    definition.add_package_script(tree, manifest, name),
                ),
                Call::Recipe(recipe) => (&*recipe.folder, definition.add_recipe(tree, recipe)),
            };
            let mut named = CheckScripts::default();
            for command in commands {
                named.read_script(&command, folder);
            }
            definition.files_run.extend(named.files);
            pending.extend(named.recipes.into_iter().map(Call::Recipe));
            for name in named.package_scripts {
                let manifest = join(folder, "package.json").unwrap_or_default();
                pending.push(Call::PackageScript { manifest, name });
            }
        }
        definition
    }

    /// Adds the script `name`, with those that run before and after it. Gives their commands.
    fn add_package_script(&mut self, tree: &dyn Tree, manifest: &str, name: &str) -> Vec<String> {
        let text = read_text(tree, manifest).unwrap_or_default();
        let package: Value = serde_json::from_str(&text).unwrap_or_default();
        let scripts = &package["scripts"];
        let mut commands = Vec::new();
        if !scripts[name].is_string() {
            return commands;
        }
        for name in [format!("pre{name}"), name.to_owned(), format!("post{name}")] {
            if let Some(command) = scripts[&name].as_str() {
                self.add_lines(tree, manifest, &[format!("{name}: {command}")]);
                commands.push(command.to_owned());
            }
        }
        commands
    }

    /// Adds the rules that `call` runs. Gives their commands.
    fn add_recipe(&mut self, tree: &dyn Tree, call: &RecipeCall) -> Vec<String> {
        let usual_file = || {
            let names = call.runner.file_names().iter();
            let mut paths = names.filter_map(|name| join(&call.folder, name));
            paths.find(|path| read_text(tree, path).is_some())
        };
        let Some(file) = call.file.clone().or_else(usual_file) else {
            return Vec::new();
        };
        let makefile = Makefile::read(call.runner, tree, &call.folder, &file);
        let run = makefile.run(call.target.as_deref());
        self.makefiles.insert(file.clone());
        for statement in &run.statements {
            self.add_lines(tree, &statement.file, &statement.lines);
            // The first file answers for all that it includes, since it could stop including it.
            if statement.file != file {
                self.add_lines(tree, &file, &statement.lines);
            }
        }
        run.commands
    }

    /// Files `lines` under `path`, and under its target if that is a link.
    fn add_lines(&mut self, tree: &dyn Tree, path: &str, lines: &[String]) {
        let mut paths = BTreeSet::from([path.to_owned()]);
        paths.extend(tree.real_path(path));
        for path in paths {
            self.lines.entry(path).or_default().extend_from_slice(lines);
        }
    }
}
