//! How a worktree's files differ from its index.
//!
//! Git is never let into a nested repository by itself, since it would obey the settings there,
//! which are an agent's.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use qrspi_git::{Git, MAX_FILE_BYTES};
use qrspi_io::folders::Scratch;
use qrspi_model::Result;

use super::gitmodules;

const STATUS: [&str; 7] = [
    "status",
    "--porcelain=v2",
    "-z",
    "--no-renames",
    "--untracked-files=all",
    "--ignored=matching",
    "--ignore-submodules=dirty",
];

/// How a worktree's files differ from those that were checked out or captured.
#[derive(Default)]
pub struct Changes {
    written: Vec<PathBuf>,
    deleted: Vec<PathBuf>,
    /// Those of the written files that the index has.
    modified: Vec<PathBuf>,
    /// The repositories that are new, or that are at another commit than the index says.
    moved_repositories: Vec<String>,
    /// Whether its index differs from its `HEAD`.
    pub(super) is_staged: bool,
    /// The written files that are too large to be published. They are never stored in git.
    pub oversized: Vec<PathBuf>,
    /// The files and whole folders that git ignores.
    pub ignored: Vec<PathBuf>,
    /// The folders that are repositories of their own, with work that a commit here would not hold.
    pub nested: Vec<String>,
}

impl Changes {
    /// Reads the changes in `dir`, where `git` works. `plain_git` is tied to no repository, and is
    /// used for the submodules.
    pub(super) fn read(git: &Git, plain_git: &Git, dir: &Path) -> Result<Self> {
        Self::read_at(git, plain_git, dir, 0)
    }

    fn read_at(git: &Git, plain_git: &Git, dir: &Path, depth: u32) -> Result<Self> {
        let submodules = gitmodules::declared(plain_git, dir)?;
        let mut changes = Self::default();
        for entry in git.bytes(&STATUS)?.split(|byte| *byte == 0) {
            changes.add_status_entry(entry, &submodules);
        }

        // Git does not look at plain files where its index has a submodule.
        let gitmodules_file = PathBuf::from(".gitmodules");
        let has_submodules =
            dir.join(&gitmodules_file).exists() || changes.deleted.contains(&gitmodules_file);
        if depth == 0 && has_submodules {
            let mut former_submodules = Vec::new();
            for path in gitmodules::with_plain_files(git, dir)? {
                if submodules.contains(&path) {
                    changes.nested.push(path);
                } else {
                    former_submodules.push(PathBuf::from(path));
                }
            }
            if !former_submodules.is_empty() {
                update_index(git, "--force-remove", &former_submodules)?;
                return Self::read_at(git, plain_git, dir, depth);
            }
        }

        for path in &changes.moved_repositories {
            if !submodules.contains(path) {
                changes.nested.push(path.clone());
            }
        }
        for path in submodules {
            if gitmodules::is_repository(&dir.join(&path)) {
                changes.add_submodule(plain_git, dir, path, depth)?;
            }
        }
        changes.nested.sort();
        changes.nested.dedup();
        Ok(changes)
    }

    /// Adds one entry of what [`STATUS`] prints.
    fn add_status_entry(&mut self, entry: &[u8], submodules: &[String]) {
        if let Some(path) = entry.strip_prefix(b"! ") {
            self.ignored.push(to_path(path));
        } else if let Some(path) = entry.strip_prefix(b"? ") {
            // With every untracked file listed, git names a folder only if it is a repository.
            let is_repository = path.ends_with(b"/");
            let path = to_path(path);
            let name = path.display().to_string();
            if !is_repository || submodules.contains(&name) {
                self.written.push(path);
            }
            if is_repository {
                self.moved_repositories.push(name);
            }
        } else {
            self.add_tracked_entry(entry);
        }
    }

    fn add_tracked_entry(&mut self, entry: &[u8]) {
        let fields: Vec<_> = entry.splitn(9, |byte| *byte == b' ').collect();
        let [b"1", [staged, unstaged], kind, _, _, mode, _, _, path] = fields[..] else {
            return;
        };
        let path = to_path(path);
        self.is_staged |= *staged != b'.';
        if *unstaged == b'M' && mode.starts_with(b"100") {
            self.modified.push(path.clone());
        }
        if kind.starts_with(b"S") && mode == b"160000" {
            self.moved_repositories.push(path.display().to_string());
        }
        match unstaged {
            b'.' => {}
            b'D' => self.deleted.push(path),
            _ => self.written.push(path),
        }
    }

    /// Adds what the submodule at `path` ignores, and the submodule itself if it holds work.
    fn add_submodule(
        &mut self,
        plain_git: &Git,
        dir: &Path,
        path: String,
        depth: u32,
    ) -> Result<()> {
        let folder = dir.join(&path);
        let git = without_own_programs(plain_git.within(&folder))?;
        let mut has_work = true;
        if depth < gitmodules::MAX_DEPTH
            && let Ok(inner) = Self::read_at(&git, plain_git, &folder, depth + 1)
        {
            has_work = inner.has_work();
            for ignored in inner.ignored {
                self.ignored.push(Path::new(&path).join(ignored));
            }
        }
        if !has_work && self.moved_repositories.contains(&path) {
            let branches = git.ask(&["branch", "--remotes", "--contains", "HEAD"])?;
            has_work = branches.unwrap_or_default().is_empty();
        }
        if has_work {
            self.nested.push(path);
        }
        Ok(())
    }

    fn has_work(&self) -> bool {
        self.is_staged
            || !self.written.is_empty()
            || !self.deleted.is_empty()
            || !self.nested.is_empty()
    }

    /// Drops the files that git calls modified though they are just as it checked them out. That is
    /// so of a file that was committed before its line endings or its filter were set, and of any
    /// whose filter is not repeatable.
    pub(super) fn drop_untouched(
        &mut self,
        git: &Git,
        dir: &Path,
        scratch_parent: &Path,
    ) -> Result<()> {
        if self.modified.is_empty() {
            return Ok(());
        }
        let originals = Scratch::new_in(scratch_parent)?;
        let prefix = format!("--prefix={}/", originals.path().display());
        git.feed(
            &["checkout-index", &prefix, "-z", "--stdin"],
            &nul_terminated(&self.modified),
        )?;
        let is_untouched = |path: &&PathBuf| {
            is_same_file(&dir.join(path), &originals.path().join(path)).unwrap_or(false)
        };
        let untouched: BTreeSet<_> = self.modified.iter().filter(is_untouched).collect();
        self.written.retain(|path| !untouched.contains(path));
        Ok(())
    }

    /// Where the file system ignores letter case, git still finds `Readme` after it has become
    /// `README`. This lists the old name as deleted.
    pub(super) fn add_renames_of_case(&mut self, git: &Git, dir: &Path) -> Result<()> {
        let ignores_case = dir.join(".GIT").exists();
        if !ignores_case || self.written.is_empty() {
            return Ok(());
        }
        let lower_case = |path: &PathBuf| path.to_string_lossy().to_lowercase();
        let written: BTreeSet<_> = self.written.iter().map(lower_case).collect();
        for tracked in git.bytes(&["ls-files", "-z"])?.split(|byte| *byte == 0) {
            let tracked = to_path(tracked);
            if written.contains(&lower_case(&tracked)) && !has_exact_spelling(dir, &tracked) {
                self.written.retain(|path| *path != tracked);
                self.deleted.push(tracked);
            }
        }
        Ok(())
    }

    /// Whether one of the written files in `dir` is newer than `time`.
    pub(super) fn has_any_since(&self, dir: &Path, time: SystemTime) -> bool {
        let written_at = |path| dir.join(path).symlink_metadata().ok()?.modified().ok();
        let mut files = self.written.iter().chain(&self.oversized);
        files.any(|path| written_at(path) > Some(time))
    }

    pub(super) fn set_oversized_apart(&mut self, dir: &Path) {
        let oversized = self
            .written
            .extract_if(.., |path| is_oversized(&dir.join(path)));
        self.oversized = oversized.collect();
    }

    pub(super) fn write_to_index(&self, git: &Git) -> Result<()> {
        update_index(git, "--force-remove", &self.deleted)?;
        update_index(git, "--add", &self.written)
    }
}

pub(super) fn is_oversized(file: &Path) -> bool {
    let metadata = file.symlink_metadata();
    metadata.is_ok_and(|it| it.is_file() && it.len() > MAX_FILE_BYTES)
}

/// Runs `git update-index` with `option` on `paths`.
pub(super) fn update_index(git: &Git, option: &str, paths: &[PathBuf]) -> Result<()> {
    if !paths.is_empty() {
        let command = ["update-index", option, "--replace", "-z", "--stdin"];
        git.feed(&command, &nul_terminated(paths))?;
    }
    Ok(())
}

/// A path as git prints it, which need not be Unicode, less the slash that ends a folder's.
fn to_path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes.strip_suffix(b"/").unwrap_or(bytes)).into()
}

/// `paths` as git reads them with `-z --stdin`.
fn nul_terminated(paths: &[PathBuf]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for path in paths {
        bytes.extend(path.as_os_str().as_bytes());
        bytes.push(0);
    }
    bytes
}

/// Whether two files have the same content, and are both executable or both not.
fn is_same_file(a: &Path, b: &Path) -> io::Result<bool> {
    let size_and_mode = |path: &Path| {
        let metadata = path.symlink_metadata()?;
        io::Result::Ok((metadata.len(), metadata.mode() & 0o100))
    };
    if size_and_mode(a)? != size_and_mode(b)? {
        return Ok(false);
    }
    let mut pairs = BufReader::new(File::open(a)?)
        .bytes()
        .zip(BufReader::new(File::open(b)?).bytes());
    Ok(pairs.all(|pair| matches!(pair, (Ok(one), Ok(other)) if one == other)))
}

/// Whether each part of `path` is in its folder's listing with exactly that spelling.
fn has_exact_spelling(dir: &Path, path: &Path) -> bool {
    let mut folder = dir.to_owned();
    for name in path {
        let mut entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        if !entries.any(|entry| entry.file_name() == name) {
            return false;
        }
        folder.push(name);
    }
    true
}

/// Git in a nested repository, with no transport, and none of the filters that it sets up itself.
fn without_own_programs(git: Git) -> Result<Git> {
    let listing = git.ask(&[
        "config",
        "--show-scope",
        "--name-only",
        "-z",
        "--get-regexp",
        r"^filter\.",
    ])?;
    let listing = listing.unwrap_or_default();
    let mut git = git.with_var("GIT_ALLOW_PROTOCOL", "none");
    let mut fields = listing.split('\0');
    while let Some(scope) = fields.next()
        && let Some(key) = fields.next()
    {
        if matches!(scope, "local" | "worktree") {
            git = git.with_config(key, "");
        }
    }
    Ok(git)
}
