//! What a git hook needs in order to run confined, and how to tell that it lacks a program.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use qrspi_io::folders::real_path;
use regex::Regex;
use walkdir::{DirEntry, WalkDir};

static PATH_WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"/[\w./@+~-]+").expect("the pattern is sound"));

/// The whole lines in which a shell or a launcher says that the program `name` is not there. They
/// are exact, so that a linter's "not found" about the code does not match.
const MISSING_PROGRAM_LINES: [&str; 12] = [
    r"[^:]+: (?:line )?[0-9]+: (?:exec: )?(?<name>\S+): (?:command )?not found",
    r"\S*sh: (?<name>\S+): (?:command )?not found",
    r"\S+: command not found: (?<name>\S+)",
    r"(?:\S*/)?(?:env|xargs|make(?:\[[0-9]+\])?): (?<name>\S+): No such file or directory",
    r"\S*python[0-9.]*: No module named (?<name>\S+)",
    r"\S*python[0-9.]*: Error while finding module specification for (?<name>\S+) .*",
    r"(?:.* )?(?:Executable|Command) (?<name>[`\x22]\S+[`\x22]) not found\.?",
    r"error: (?:no such command|Failed to spawn): (?<name>\S+)",
    r"git: (?<name>\S+) is not a git command.*",
    r"(?i:error: )?(?<name>\S+) is not installed\b.*",
    r"npm \S+ (?<name>could not determine executable|npx canceled due to missing packages).*",
    r"Error: Cannot find module (?<name>'/\S*/node_modules/\S+')",
];

static MISSING_PROGRAM: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let compile = |line| Regex::new(&format!("^{line}$")).expect("the pattern is sound");
    MISSING_PROGRAM_LINES.map(compile).into()
});

/// Whether the `output` of a hook that failed in `worktree` shows that one of its own programs or
/// modules is not installed. What concerns one of the agent's `changed` files does not count.
pub fn lacks_program(output: &str, worktree: &Path, changed: &[String]) -> bool {
    // The file of the last frame of a Python traceback.
    let mut importer = None;
    for line in output.lines().map(str::trim) {
        if let Some(frame) = line.strip_prefix("File \"") {
            importer = frame.split('"').next();
            continue;
        }
        let missing = match line.strip_prefix("ModuleNotFoundError: No module named ") {
            Some(module) if importer.is_some_and(|file| is_outside(file, worktree)) => Some(module),
            Some(_) => None,
            None => missing_program(line),
        };
        if let Some(name) = missing
            && !changed.iter().any(|path| concerns(line, name, path))
        {
            return true;
        }
    }
    false
}

fn missing_program(line: &str) -> Option<&str> {
    let mut patterns = MISSING_PROGRAM.iter();
    let parts = patterns.find_map(|pattern| pattern.captures(line))?;
    Some(parts.name("name")?.as_str())
}

/// Whether the `file` of a traceback is none of the worktree's own code.
fn is_outside(file: &str, worktree: &Path) -> bool {
    file.starts_with('<') || (file.starts_with('/') && !Path::new(file).starts_with(worktree))
}

/// Whether `line`, which says that `name` is missing, is about the file at `path`: either that file
/// says so, or it is the program or module that is missed.
fn concerns(line: &str, name: &str, path: &str) -> bool {
    let name = name.trim_matches(['\'', '"', '`', '‘', '’']);
    let speaker = line.split(':').next().unwrap_or(line);
    let module = format!("/{}", name.replace('.', "/"));
    let rooted = format!("/{path}");
    Path::new(speaker).ends_with(path)
        || Path::new(name).ends_with(path)
        || rooted.ends_with(&format!("{module}.py"))
        || rooted.contains(&format!("{module}/"))
}

/// The hooks in `folder`, and the programs in subfolders such as `pre-commit.d` that they run.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let is_for_hook = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let starts = ["commit-msg", "post-", "pre-", "prepare-commit-msg"];
        let is_hook = starts.iter().any(|start| name.starts_with(start));
        (entry.depth() != 1 || is_hook) && !name.ends_with(".sample")
    };
    let walk = WalkDir::new(folder).max_depth(3).follow_links(true);
    let entries = walk.into_iter().filter_entry(is_for_hook).flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(DirEntry::into_path).collect()
}

/// The hooks' `folder` and the hooks themselves, as far as they really are in `checkout`, by their
/// paths from there.
pub fn paths_in_checkout(folder: &Path, checkout: &Path) -> Vec<String> {
    let mut paths = Vec::new();
    for path in [folder.to_owned()].into_iter().chain(files_in(folder)) {
        if let Ok(inside) = real_path(&path).strip_prefix(checkout) {
            paths.push(inside.to_string_lossy().into_owned());
        }
    }
    paths
}

/// Those of the checkout's `ignored` paths that a hook would find in the `readable` folders, and
/// does not need. It needs programs, and what is itself named as readable.
pub fn private_files(readable: &[PathBuf], ignored: &[PathBuf]) -> Vec<PathBuf> {
    let readable: Vec<_> = readable.iter().map(|path| real_path(path)).collect();
    let mut private = Vec::new();
    for path in ignored {
        let is_exposed = readable.iter().any(|folder| path.starts_with(folder));
        // Hiding a link would hide its target, which may be anything.
        if !is_exposed || path.is_symlink() {
            continue;
        }
        let is_needed = readable.iter().any(|needed| needed.starts_with(path))
            || is_installation(path)
            || is_executable(path);
        if !is_needed || is_dotenv_file(path) {
            private.push(path.clone());
        }
    }
    // Git lists nothing of a folder that it ignores whole, or that is in the git folder.
    for folder in readable.iter().filter(|folder| folder.is_dir()) {
        let entries = WalkDir::new(folder).max_depth(1).into_iter().flatten();
        private.extend(
            entries
                .map(DirEntry::into_path)
                .filter(|it| is_dotenv_file(it)),
        );
    }
    private
}

/// The programs under `checkout` that `script` names: by their whole path, or by a path from its
/// own `folder`. A program in a virtual environment or in `node_modules` needs the rest of that too.
pub fn programs_named(checkout: &Path, script: &str, folder: Option<&Path>) -> Vec<PathBuf> {
    let mut candidates = Vec::new();
    for word in PATH_WORD.find_iter(script) {
        let word = word.as_str();
        candidates.push(PathBuf::from(word));
        candidates.extend(folder.map(|folder| folder.join(&word[1..])));
    }
    candidates
        .iter()
        .filter(|path| path.is_file())
        .map(|program| program_or_installation(program))
        .filter(|path| path.starts_with(checkout) && !is_dotenv_file(path))
        .collect()
}

/// The outermost installation that holds `program`, or else the program itself.
fn program_or_installation(program: &Path) -> PathBuf {
    // The file itself may be a link to one outside, as a virtual environment's Python is.
    let folder = real_path(program.parent().unwrap_or(program));
    let program = folder.join(program.file_name().unwrap_or_default());
    let installations = program.ancestors().filter(|folder| is_installation(folder));
    installations.last().unwrap_or(&program).to_owned()
}

fn is_installation(folder: &Path) -> bool {
    folder.ends_with("node_modules") || folder.join("pyvenv.cfg").is_file()
}

fn is_executable(path: &Path) -> bool {
    let metadata = path.metadata();
    metadata.is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

fn is_dotenv_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b".env") && path.is_file()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    fn lacks_program(output: &str) -> bool {
        let changed = ["run.sh", "src/shop/cart.py"].map(String::from);
        super::lacks_program(output, Path::new("/trees/T-1"), &changed)
    }

    fn traceback(file: &str, module: &str) -> String {
        format!("  File \"{file}\", line 1\nModuleNotFoundError: No module named '{module}'")
    }

    #[test]
    fn a_missing_program_or_module_of_the_hooks_is_recognised() {
        for output in [
            "/app/.git/hooks/pre-commit: 3: ruff: not found",
            "/app/.git/hooks/pre-commit: line 3: ruff: command not found",
            "xargs: ruff: No such file or directory",
            "/usr/bin/env: ‘node’: No such file or directory",
            "/usr/bin/python3: No module named flake8",
            "Executable `ruff` not found",
            "error: no such command: `clippy`",
            "git: 'secrets' is not a git command. See 'git --help'.",
            &traceback("/app/.git/hooks/pre-commit", "yaml"),
        ] {
            assert!(lacks_program(output), "{output}");
        }
    }

    #[test]
    fn what_is_missing_from_the_agents_code_is_not() {
        for output in [
            "src/a.py:1: error: Library stubs not installed for \"yaml\" [import-not-found]",
            "a.c:1:10: fatal error: 'b.h' file not found",
            "a.ts(1,8): error TS2307: Cannot find module './b'",
            "E   ModuleNotFoundError: No module named 'yaml'",
            "./run.sh: 2: frobnicate: not found",
            "/app/.git/hooks/pre-commit: 3: ./run.sh: not found",
            "/usr/bin/python3: No module named shop.cart",
            &traceback("/trees/T-1/src/a.py", "yaml"),
            &traceback("<string>", "shop"),
        ] {
            assert!(!lacks_program(output), "{output}");
        }
    }
}
