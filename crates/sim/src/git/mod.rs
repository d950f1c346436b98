//! The bare repository, through the git program in a sealed environment. Nothing here needs more
//! than git 2.39.

mod graph;
mod journal;
pub mod rules;
mod smart;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::{env, fs, thread};

pub(crate) use journal::Push;
pub(crate) use smart::serve_http;

/// An object id in hex.
pub(crate) type Oid = String;

/// A commit that writes one file.
pub(crate) struct Edit<'a> {
    pub branch: &'a str,
    pub parent: Option<String>,
    pub path: String,
    pub text: &'a str,
}

pub(crate) struct Git {
    pub path: PathBuf,
    graph: RefCell<graph::Graph>,
    /// The answers of commands that depend on nothing but object ids.
    answers: RefCell<HashMap<String, Option<String>>>,
    journal_read: u64,
}

/// A git command for the repository at `path` that sees none of the user's configuration.
pub(crate) fn command(path: &Path) -> Command {
    // With a whole path, starting it needs no copy of this process.
    static PROGRAM: LazyLock<PathBuf> =
        LazyLock::new(|| which::which("git").expect("git is installed"));
    let mut command = Command::new(&*PROGRAM);
    command
        .env_clear()
        .envs(env::var_os("PATH").map(|value| ("PATH", value)))
        .env("GIT_DIR", path)
        .envs([
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_AUTHOR_NAME", "GitHub"),
            ("GIT_AUTHOR_EMAIL", "noreply@github.invalid"),
            ("GIT_COMMITTER_NAME", "GitHub"),
            ("GIT_COMMITTER_EMAIL", "noreply@github.invalid"),
            ("LC_ALL", "C"),
        ]);
    command
}

/// Runs a command to its end, with `input` as its standard input.
pub(crate) fn run_with_input(command: &mut Command, input: &[u8]) -> io::Result<Output> {
    if input.is_empty() {
        return command.stdin(Stdio::null()).output();
    }
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut stdin = child.stdin.take().expect("stdin is piped");
    thread::scope(|scope| {
        // A child that stops reading says why in its own output.
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output()
    })
}

fn run(command: &mut Command, input: &str) -> io::Result<String> {
    let output = run_with_input(command, input.as_bytes())?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(io::Error::other(format!(
            "git: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )))
    }
}

impl Git {
    fn at(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            graph: RefCell::default(),
            answers: RefCell::default(),
            journal_read: 0,
        }
    }

    /// Makes a bare repository with one commit on `main`.
    pub fn init(path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)?;
        let git = Self::at(path);
        git.try_run(&["init", "--quiet", "--bare", "--initial-branch=main"], "")?;
        git.import(
            "GitHub",
            [Edit {
                branch: "main",
                parent: None,
                path: "README.md".into(),
                text: "# widgets\n",
            }],
        );
        Ok(())
    }

    /// Opens a bare repository, and sets it up to be served.
    pub fn adopt(path: &Path) -> io::Result<Self> {
        let mut git = Self::at(path);
        if git
            .try_run(&["rev-parse", "--is-bare-repository"], "")?
            .trim()
            != "true"
        {
            return Err(io::Error::other(format!(
                "{} is not a bare repository",
                path.display()
            )));
        }
        if path.join("reftable").exists() {
            return Err(io::Error::other(format!(
                "{} keeps its refs in a reftable, and not in files",
                path.display()
            )));
        }
        for (key, value) in [
            ("receive.hideRefs", "refs/pull"),
            ("receive.autogc", "false"),
            ("uploadpack.allowAnySHA1InWant", "true"),
        ] {
            git.try_run(&["config", key, value], "")?;
        }
        git.start_journal()?;
        Ok(git)
    }

    fn try_run(&self, args: &[&str], input: &str) -> io::Result<String> {
        run(command(&self.path).args(args), input)
    }

    fn run(&self, args: &[&str], input: &str) -> String {
        self.try_run(args, input)
            .unwrap_or_else(|error| panic!("{args:?} in the simulator's repository: {error}"))
    }

    fn run_cached(&self, args: &[&str]) -> Option<String> {
        self.answers
            .borrow_mut()
            .entry(args.join(" "))
            .or_insert_with(|| self.try_run(args, "").ok())
            .clone()
    }

    pub fn raw_commit(&self, commit: &str) -> String {
        self.try_run(&["cat-file", "commit", commit], "")
            .expect("the commit is there")
    }

    pub fn default_branch(&self) -> String {
        self.run(&["symbolic-ref", "HEAD"], "")
            .trim()
            .trim_start_matches("refs/heads/")
            .to_owned()
    }

    /// Read from the files, since it is asked before every reply. Loose refs are read first, so
    /// that one which git is moving into `packed-refs` is not missed.
    pub fn branches(&self) -> BTreeMap<String, Oid> {
        let heads = self.path.join("refs/heads");
        let mut branches = BTreeMap::new();
        let mut paths = vec![heads.clone()];
        while let Some(path) = paths.pop() {
            if let Ok(entries) = fs::read_dir(&path) {
                paths.extend(entries.flatten().map(|entry| entry.path()));
            } else if let (Ok(name), Ok(tip)) =
                (path.strip_prefix(&heads), fs::read_to_string(&path))
            {
                branches.insert(name.to_string_lossy().into_owned(), tip.trim().to_owned());
            }
        }
        branches.retain(|name, _| !name.ends_with(".lock"));
        let packed = fs::read_to_string(self.path.join("packed-refs")).unwrap_or_default();
        for (tip, name) in packed
            .lines()
            .filter_map(|line| line.split_once(" refs/heads/"))
        {
            branches.entry(name.into()).or_insert_with(|| tip.into());
        }
        branches
    }

    /// Moves, makes or deletes a branch, unless it has moved away from `old`.
    pub fn move_branch(&self, name: &str, old: Option<&str>, new: Option<&str>) -> bool {
        let name = format!("refs/heads/{name}");
        let old = old.unwrap_or_default();
        let args = match new {
            Some(new) => ["update-ref", &name, new, old],
            None => ["update-ref", "-d", &name, old],
        };
        self.try_run(&args, "").is_ok()
    }

    pub fn write_refs(&self, refs: impl Iterator<Item = (String, Oid)>) {
        let input: String = refs
            .map(|(name, oid)| format!("update {name} {oid}\n"))
            .collect();
        self.run(&["update-ref", "--stdin"], &input);
    }

    pub fn import<'a>(&self, author: &str, edits: impl IntoIterator<Item = Edit<'a>>) {
        let mut stream = String::new();
        for Edit {
            branch,
            parent,
            path,
            text,
        } in edits
        {
            let message = format!("Write {path}\n");
            stream += &format!(
                "commit refs/heads/{branch}\ncommitter {author} <{author}@example.invalid> now\n"
            );
            stream += &format!("data {}\n{message}", message.len());
            if let Some(parent) = parent {
                stream += &format!("from {parent}\n");
            }
            stream += &format!("M 100644 inline {path}\ndata {}\n{text}\n", text.len());
        }
        self.run(&["fast-import", "--quiet", "--date-format=now"], &stream);
    }

    pub fn file(&self, commit: &str, path: &str) -> Option<String> {
        self.run_cached(&["cat-file", "blob", &format!("{commit}:{path}")])
    }

    pub fn changed_paths(&self, from: &str, to: &str) -> Vec<String> {
        let listing = self
            .run_cached(&["diff-tree", "-r", "-z", "--name-only", from, to])
            .unwrap_or_default();
        listing.split_terminator('\0').map(str::to_owned).collect()
    }

    /// Names what `head` changes against `base`, whatever the line numbers.
    pub fn patch_id(&self, base: &str, head: &str) -> String {
        let diff = self
            .run_cached(&["diff", &format!("{base}...{head}")])
            .unwrap_or_default();
        self.run(&["patch-id", "--stable"], &diff)
            .split(' ')
            .next()
            .unwrap_or_default()
            .to_owned()
    }

    /// The messages of the commits in `to` that are not in `from`, oldest first.
    pub fn messages(&self, from: &str, to: &str) -> String {
        self.run(
            &["log", "--reverse", "--format=%B", &format!("{from}..{to}")],
            "",
        )
    }

    pub fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Oid {
        let mut args = vec!["commit-tree", tree];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        self.run(&args, &format!("{}\n", message.trim_end()))
            .trim()
            .to_owned()
    }

    /// The tree of a merge, or none if it conflicts.
    pub fn merge(&self, ours: &str, theirs: &str) -> Option<Oid> {
        if self.is_ancestor(ours, theirs) {
            return Some(self.tree(theirs));
        }
        self.run_cached(&["merge-tree", "--write-tree", ours, theirs])
            .map(|tree| tree.trim().to_owned())
    }

    /// The tree of `onto` with the change from `from` to its descendant `to`, or none if that
    /// conflicts.
    pub fn apply(&self, from: &str, to: &str, onto: &str) -> Option<Oid> {
        // Git 2.39 can't be told a merge base, so a stand-in for `onto` is given the right one as
        // its parent.
        self.merge(&self.commit(&self.tree(onto), &[from], "stand-in"), to)
    }

    /// Copies the commits of `head` that are not in `upstream` onto `onto`, keeping their authors
    /// and dropping merges.
    pub fn rebase(&self, upstream: &str, head: &str, onto: &str) -> Option<Oid> {
        let mut tip = onto.to_owned();
        for commit in self.range(upstream, head) {
            let [parent] = &self.parents(&commit)[..] else {
                continue;
            };
            let tree = self.apply(parent, &commit, &tip)?;
            let format = "--format=format:%an%x00%ae%x00%aI%x00%B";
            let details = self.run(&["log", "-1", format, &commit], "");
            let mut details = details.split('\0');
            let mut copy = command(&self.path);
            for variable in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"] {
                copy.env(variable, details.next()?);
            }
            copy.args(["commit-tree", &tree, "-p", &tip]);
            let message = details.next()?;
            tip = run(&mut copy, message).ok()?.trim().to_owned();
        }
        Some(tip)
    }
}
