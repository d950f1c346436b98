//! How a worktree's files differ from its index.
//!
//! Git is never let into a nested repository by itself, since it would obey the settings there, which are an agent's.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use qrspi_git::Git;
use qrspi_io::folders::Scratch;
use qrspi_model::Result;

const STATUS: [&str; 7] = [
    "status",
    "--porcelain=v2",
    "-z",
    "--no-renames",
    "--untracked-files=all",
    "--ignored=matching",
    "--ignore-submodules=dirty",
];

/// Submodules are not nested this deep, unless links lead in a circle.
pub(super) const MAX_DEPTH: u32 = 16;

/// What one look at a worktree found.
#[derive(Default)]
pub struct Changes {
    pub(super) written: Vec<Vec<u8>>,
    pub(super) deleted: Vec<Vec<u8>>,
    /// Those of the written files that the index has.
    modified: Vec<Vec<u8>>,
    /// Whether its index differs from its `HEAD`.
    is_staged: bool,
    /// The files and whole folders that git ignores.
    pub ignored: Vec<String>,
    /// The folders that are repositories of their own, with work that a commit here would not hold.
    pub nested: Vec<String>,
}

impl Changes {
    /// `git` works in `dir`, and `unbound` wherever it is put.
    pub(super) fn read(git: &Git, unbound: &Git, dir: &Path) -> Result<Self> {
        Self::read_at(git, unbound, dir, 0)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.written.is_empty() && self.deleted.is_empty() && self.nested.is_empty()
    }

    /// Drops the files that git calls modified though they are just as it checked them out. That is so of a file that
    /// was committed before its line endings or its filter were set, and of any whose filter is not repeatable.
    pub(super) fn drop_untouched(
        &mut self,
        git: &Git,
        dir: &Path,
        scratch_parent: &Path,
    ) -> Result<()> {
        if self.modified.is_empty() {
            return Ok(());
        }
        let scratch = Scratch::new_in(scratch_parent)?;
        let prefix = format!("--prefix={}/", scratch.path().display());
        git.feed(
            &["checkout-index", &prefix, "-z", "--stdin"],
            &nul_terminated(&self.modified),
        )?;
        let is_untouched = |path: &&Vec<u8>| {
            let path = OsStr::from_bytes(path);
            is_same_file(&dir.join(path), &scratch.path().join(path)).unwrap_or(false)
        };
        let untouched: BTreeSet<_> = self.modified.iter().filter(is_untouched).collect();
        self.written.retain(|path| !untouched.contains(path));
        Ok(())
    }

    /// Where the file system ignores letter case, git still finds `Readme` after it has become `README`. This lists
    /// the old name as deleted.
    pub(super) fn add_renames_of_case(&mut self, git: &Git, dir: &Path) -> Result<()> {
        let ignores_case = dir.join(".GIT").exists();
        if !ignores_case || self.written.is_empty() {
            return Ok(());
        }
        let lower = |path: &[u8]| String::from_utf8_lossy(path).to_lowercase();
        let written: BTreeSet<_> = self.written.iter().map(|path| lower(path)).collect();
        for tracked in git.bytes(&["ls-files", "-z"])?.split(|byte| *byte == 0) {
            if written.contains(&lower(tracked))
                && !is_spelled_so(dir, Path::new(OsStr::from_bytes(tracked)))
            {
                self.written.retain(|path| path != tracked);
                self.deleted.push(tracked.into());
            }
        }
        Ok(())
    }

    fn read_at(git: &Git, unbound: &Git, dir: &Path, depth: u32) -> Result<Self> {
        let mut changes = Self::default();
        let submodules = submodules(unbound, dir)?;
        let text = |path: &[u8]| {
            String::from_utf8_lossy(path)
                .trim_end_matches('/')
                .to_owned()
        };
        let mut moved = Vec::new();
        for entry in git.bytes(&STATUS)?.split(|byte| *byte == 0) {
            match (
                entry.split_at_checked(2),
                &Vec::from_iter(entry.splitn(9, |byte| *byte == b' '))[..],
            ) {
                (Some((b"! ", path)), _) => changes.ignored.push(text(path)),
                // With every untracked file listed, git names a folder only if it is a repository.
                (Some((b"? ", path)), _) if path.ends_with(b"/") => {
                    changes.written.extend(
                        submodules
                            .contains(&text(path))
                            .then(|| path[..path.len() - 1].into()),
                    );
                    moved.push(text(path));
                }
                (Some((b"? ", path)), _) => changes.written.push(path.into()),
                (_, [b"1", [staged, unstaged], kind, .., mode, _, _, path]) => {
                    changes.is_staged |= *staged != b'.';
                    match unstaged {
                        b'.' => {}
                        b'D' => changes.deleted.push(path.to_vec()),
                        _ => changes.written.push(path.to_vec()),
                    }
                    if *unstaged == b'M' && mode.starts_with(b"100") {
                        changes.modified.push(path.to_vec());
                    }
                    moved
                        .extend((kind.starts_with(b"S") && *mode == b"160000").then(|| text(path)));
                }
                _ => {}
            }
        }
        // Git does not look at plain files where its index has a submodule.
        if depth == 0
            && (dir.join(".gitmodules").exists()
                || changes.deleted.iter().any(|path| path == b".gitmodules"))
        {
            let (refused, replaced): (Vec<_>, Vec<_>) = overgrown(git, dir)?
                .into_iter()
                .partition(|path| submodules.contains(path));
            if !replaced.is_empty() {
                git.feed(
                    &["update-index", "--force-remove", "-z", "--stdin"],
                    replaced.join("\0").as_bytes(),
                )?;
                return Self::read_at(git, unbound, dir, depth);
            }
            changes.nested.extend(refused);
        }
        changes.nested.extend(
            moved
                .iter()
                .filter(|path| !submodules.contains(path))
                .cloned(),
        );
        for path in submodules
            .into_iter()
            .filter(|path| dir.join(path).join(".git").exists())
        {
            let inside = dir.join(&path);
            let git = disarmed(unbound.within(&dir.join(&path)))?;
            let own = (depth < MAX_DEPTH)
                .then(|| Self::read_at(&git, unbound, &inside, depth + 1).ok())
                .flatten();
            let ignored_inside = own.iter().flat_map(|own| &own.ignored);
            changes
                .ignored
                .extend(ignored_inside.map(|ignored| format!("{path}/{ignored}")));
            let on_remote = || git.ask(&["branch", "--remotes", "--contains", "HEAD"]);
            if own.is_none_or(|own| own.is_staged || !own.is_empty())
                || (moved.contains(&path)
                    && on_remote()?.is_none_or(|branches| branches.is_empty()))
            {
                changes.nested.push(path);
            }
        }
        changes.nested.sort();
        changes.nested.dedup();
        Ok(changes)
    }
}

/// `paths` as git reads them with `-z --stdin`.
pub(super) fn nul_terminated(paths: &[Vec<u8>]) -> Vec<u8> {
    paths
        .iter()
        .flat_map(|path| path.iter().copied().chain([0]))
        .collect()
}

/// Whether two files have the same content, and are both executable or both not.
fn is_same_file(a: &Path, b: &Path) -> std::io::Result<bool> {
    let shape =
        |path: &Path| fs::symlink_metadata(path).map(|found| (found.len(), found.mode() & 0o100));
    Ok(shape(a)? == shape(b)? && fs::read(a)? == fs::read(b)?)
}

/// Whether each part of `path` is in its folder's listing with exactly that spelling.
fn is_spelled_so(dir: &Path, path: &Path) -> bool {
    path.ancestors()
        .filter_map(|path| path.parent().zip(path.file_name()))
        .all(|(folder, name)| {
            fs::read_dir(dir.join(folder))
                .into_iter()
                .flatten()
                .flatten()
                .any(|entry| entry.file_name() == name)
        })
}

/// The submodules in the index whose folders hold files and no repository.
fn overgrown(git: &Git, dir: &Path) -> Result<Vec<String>> {
    let listing = git.run(&["ls-files", "--stage", "-z"])?;
    let submodules = listing
        .split('\0')
        .filter_map(|entry| Some(entry.strip_prefix("160000 ")?.split_once('\t')?.1));
    let has_files = |path: &&str| {
        fs::read_dir(dir.join(path)).is_ok_and(|mut entries| entries.next().is_some())
    };
    Ok(submodules
        .filter(has_files)
        .filter(|path| !dir.join(path).join(".git").exists())
        .map(str::to_owned)
        .collect())
}

/// The paths that `.gitmodules` declares inside `dir`.
fn submodules(git: &Git, dir: &Path) -> Result<Vec<String>> {
    let file = dir.join(".gitmodules");
    if !fs::symlink_metadata(&file).is_ok_and(|file| file.is_file()) {
        return Ok(Vec::new());
    }
    let listing = git.ask(&[
        "config",
        "--file",
        &file.to_string_lossy(),
        "-z",
        "--get-regexp",
        r"^submodule\..*\.path$",
    ])?;
    let paths = listing
        .iter()
        .flat_map(|listing| listing.split('\0'))
        .filter_map(|entry| entry.split_once('\n'));
    let is_inside = |path: &&str| {
        dir.join(path)
            .canonicalize()
            .is_ok_and(|real| real.starts_with(dir) && real != dir)
    };
    Ok(paths
        .map(|(_, path)| path)
        .filter(is_inside)
        .map(str::to_owned)
        .collect())
}

/// Git in a nested repository, with no transport, and none of the filters that the repository itself sets up.
fn disarmed(git: Git) -> Result<Git> {
    let listing = git.ask(&[
        "config",
        "--show-scope",
        "--name-only",
        "-z",
        "--get-regexp",
        r"^filter\.",
    ])?;
    let words: Vec<_> = listing
        .iter()
        .flat_map(|listing| listing.split('\0'))
        .collect();
    let own = words
        .chunks_exact(2)
        .filter(|pair| matches!(pair[0], "local" | "worktree"));
    Ok(
        own.fold(git.with_var("GIT_ALLOW_PROTOCOL", "none"), |git, pair| {
            git.with_config(pair[1], "")
        }),
    )
}
