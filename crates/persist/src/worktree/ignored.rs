//! Tells apart the files that git ignores in a worktree: tools' caches, what `setup` made, and what
//! somebody wrote.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry, File, Metadata, Permissions};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use qrspi_model::{Context, Result};
use walkdir::WalkDir;

/// The ends of the names of what only tools write, and can write again.
const CACHE_NAMES: [&str; 12] = [
    ".DS_Store",
    ".coverage",
    ".egg-info",
    ".eslintcache",
    ".gradle",
    ".nox",
    ".nyc_output",
    ".pnpm-store",
    ".tox",
    ".tsbuildinfo",
    "__pycache__",
    "node_modules",
];

/// The usual names of the folders that builds write to.
const BUILD_FOLDERS: [&str; 10] = [
    ".next",
    ".nuxt",
    "_build",
    "build",
    "coverage",
    "dist",
    "generated",
    "obj",
    "out",
    "target",
];

/// A larger file is not backed up before `setup`, unless `setup` has written it before.
const MAX_BACKUP_BYTES: u64 = 1 << 20;

/// The file, in the worktree's entry, that lists what `setup` and `copy` have made.
const GENERATED_FILE: &str = "qrspi-generated";

/// A file's time, size and path in one text, which changes whenever the file does.
type Stamp = String;

/// A file or a link in a worktree.
struct FoundFile {
    /// Its path from the top of the worktree.
    path: PathBuf,
    metadata: Metadata,
}

impl FoundFile {
    fn stamp(&self) -> Stamp {
        format!(
            "{}.{} {} {}",
            self.metadata.mtime(),
            self.metadata.mtime_nsec(),
            self.metadata.len(),
            self.path.display()
        )
    }
}

/// What is known of where one worktree's ignored files came from.
pub(super) struct IgnoredFiles<'a> {
    worktree: &'a Path,
    record: PathBuf,
    /// The files as `setup` and `copy` left them.
    generated: BTreeSet<Stamp>,
}

impl<'a> IgnoredFiles<'a> {
    pub fn load(worktree: &'a Path, entry_folder: &Path) -> Self {
        let record = entry_folder.join(GENERATED_FILE);
        let listing = fs::read_to_string(&record).unwrap_or_default();
        Self {
            worktree,
            record,
            generated: listing.split('\0').map(str::to_owned).collect(),
        }
    }

    /// The files under the `ignored` paths that an agent or a person may have written.
    pub fn authored(&self, ignored: &[PathBuf]) -> Vec<PathBuf> {
        self.authored_files(ignored).map(|file| file.path).collect()
    }

    pub fn authored_stamps(&self, ignored: &[PathBuf]) -> BTreeSet<Stamp> {
        let files = self.authored_files(ignored);
        files.map(|file| file.stamp()).collect()
    }

    fn authored_files(&self, ignored: &[PathBuf]) -> impl Iterator<Item = FoundFile> {
        let files = files_under(self.worktree, ignored).into_iter();
        files.filter(|file| !self.generated.contains(&file.stamp()))
    }

    /// The authored files that would be a loss if `setup` or `copy` overwrote them. The output of a
    /// build that somebody ran is none.
    pub fn worth_backing_up(&self, ignored: &[PathBuf]) -> Vec<PathBuf> {
        let stamps = self.generated.iter();
        let generated_paths: BTreeSet<_> = stamps
            .filter_map(|stamp| stamp.splitn(3, ' ').nth(2))
            .collect();
        let mut paths = Vec::new();
        for file in self.authored_files(ignored) {
            let was_generated = generated_paths.contains(&*file.path.to_string_lossy());
            if file.metadata.is_file()
                && (was_generated || file.metadata.len() <= MAX_BACKUP_BYTES)
                && !is_build_output(self.worktree, &file.path)
            {
                paths.push(file.path);
            }
        }
        paths
    }

    /// Records every file under the `ignored` paths as generated, but for the `authored` ones.
    pub fn record_generated(&self, ignored: &[PathBuf], authored: &BTreeSet<Stamp>) -> Result<()> {
        let files = files_under(self.worktree, ignored);
        let mut stamps: Vec<_> = files.iter().map(FoundFile::stamp).collect();
        stamps.retain(|stamp| !authored.contains(stamp));
        fs::write(&self.record, stamps.join("\0")).context("can't note what `setup` made")
    }
}

/// The `ignored` paths that are lost when git writes the `changed` ones. It overwrites an ignored
/// file that is in its way, and `git clean` deletes one that is ignored no more.
pub(super) fn endangered_by(changed: &[String], ignored: &[PathBuf]) -> Vec<PathBuf> {
    let changed: Vec<_> = changed.iter().map(Path::new).collect();
    if changed.iter().any(|path| path.ends_with(".gitignore")) {
        return ignored.to_vec();
    }
    let is_in_the_way = |ignored: &&PathBuf| {
        let overlaps = |path: &&Path| path.starts_with(ignored) || ignored.starts_with(path);
        changed.iter().any(overlaps)
    };
    ignored.iter().filter(is_in_the_way).cloned().collect()
}

/// The files in `worktree`, caches aside, that were written after `time`.
pub(super) fn written_since(worktree: &Path, time: SystemTime) -> Vec<PathBuf> {
    let mut files = files_under(worktree, &[PathBuf::new()]);
    files.retain(|file| file.metadata.modified().is_ok_and(|at| at > time));
    files.into_iter().map(|file| file.path).collect()
}

/// Which kinds of folder a worktree has that git passes over.
#[derive(Default)]
pub(super) struct UnseenFolders {
    pub unreadable: bool,
    pub empty: bool,
    /// One that is read-only, or holds a pipe, a socket or a `.git` of its own.
    pub odd: bool,
}

/// Lets the owner list each folder in `worktree`. Git passes over one that it can't read, so what
/// that holds would be neither committed nor saved.
pub(super) fn make_folders_readable(worktree: &Path) -> UnseenFolders {
    const READ_AND_ENTER: u32 = 0o500;
    const WRITE: u32 = 0o200;
    let mut found = UnseenFolders::default();
    let mut pending = vec![worktree.to_owned()];
    while let Some(folder) = pending.pop() {
        let mode = folder.symlink_metadata().map_or(u32::MAX, |it| it.mode());
        if mode & READ_AND_ENTER != READ_AND_ENTER {
            let mode = Permissions::from_mode(mode | READ_AND_ENTER);
            // One that belongs to another user can't be deleted either.
            let _ = fs::set_permissions(&folder, mode);
            found.unreadable = true;
        }
        let entries: Vec<_> = fs::read_dir(&folder)
            .into_iter()
            .flatten()
            .flatten()
            .collect();
        found.empty |= entries.is_empty();
        let is_odd = |entry: &DirEntry| {
            let is_plain = entry
                .file_type()
                .is_ok_and(|it| it.is_file() || it.is_dir() || it.is_symlink());
            !is_plain || (entry.file_name() == ".git" && folder != worktree)
        };
        found.odd |= mode & WRITE == 0 || entries.iter().any(is_odd);
        let is_folder = |entry: &&DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
        let mut subfolders = entries.iter().filter(is_folder).peekable();
        // Most folders have no other in them, and need not be told from a cache.
        if subfolders.peek().is_some() && (folder == worktree || !is_cache(&folder)) {
            let subfolders = subfolders.filter(|entry| entry.file_name() != ".git");
            pending.extend(subfolders.map(DirEntry::path));
        }
    }
    found
}

/// Each file and link under `paths` that is in no cache.
fn files_under(worktree: &Path, paths: &[PathBuf]) -> Vec<FoundFile> {
    let mut files = Vec::new();
    for path in paths {
        let walk = WalkDir::new(worktree.join(path)).follow_root_links(false);
        let entries = walk.into_iter().filter_entry(|it| !is_cache(it.path()));
        for entry in entries.flatten() {
            if let Ok(metadata) = entry.metadata()
                && (metadata.is_file() || metadata.is_symlink())
                && let Ok(path) = entry.path().strip_prefix(worktree)
            {
                let path = path.to_owned();
                files.push(FoundFile { path, metadata });
            }
        }
    }
    files
}

/// Whether a file lies in a build folder, is compiled, or says that it is not to be edited.
fn is_build_output(worktree: &Path, path: &Path) -> bool {
    const COMPILED: [&str; 9] = [
        "a", "class", "dll", "dylib", "jar", "node", "o", "so", "wasm",
    ];
    const MARKS: [&str; 3] = ["@generated", "do not edit", "don't change"];
    let folder = path.parent().unwrap_or(path);
    if BUILD_FOLDERS
        .iter()
        .any(|name| folder.iter().any(|part| part == *name))
        || COMPILED
            .iter()
            .any(|kind| path.extension() == Some(kind.as_ref()))
    {
        return true;
    }
    let mut start = Vec::new();
    let _ = File::open(worktree.join(path)).and_then(|file| file.take(300).read_to_end(&mut start));
    let text = String::from_utf8_lossy(&start).to_lowercase();
    start.starts_with(b"\x7fELF") || MARKS.iter().any(|mark| text.contains(mark))
}

/// Whether `path` holds only what a tool has made or fetched.
pub(super) fn is_cache(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    CACHE_NAMES.iter().any(|cache| name.ends_with(cache))
        || is_build_cache(path)
        || is_python_environment(path)
}

/// Whether `path` is marked as a cache, as Cargo's `target` is. Its tool is trusted to check what
/// it finds there against the source. No tool does that for a Python environment.
pub(super) fn is_build_cache(path: &Path) -> bool {
    !path.is_symlink() && path.join("CACHEDIR.TAG").is_file() && !is_python_environment(path)
}

fn is_python_environment(path: &Path) -> bool {
    path.join("pyvenv.cfg").is_file()
}
