//! Keeps a landed ticket's worktree for a later ticket, which then checks out only what differs.
//!
//! A spare is a folder of files with its index in `.git`, and a ref that names their commit. An
//! agents' worktree keeps its build caches too. One for checks keeps none, so nothing that another
//! ticket has built can make a check pass.
//!
//! Whoever takes a spare treats it like any worktree that it finds, and rescues what was written there
//! meanwhile.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use qrspi_git::Repo;
use qrspi_io::folders;
use qrspi_model::{Context, Oid, Result, TicketId};
use walkdir::WalkDir;

use super::{CHECKS_EXTENSION, Worktree, ignored};

const FOLDER: &str = ".spare";
const REFS: &str = "refs/qrspi/spare/";
const LOCK: &str = "spares";

/// Two for each of the tickets that a batch usually works at once.
const MAX_SPARES: usize = 8;

/// An index of this size has some hundreds of files. Fewer are checked out in no time.
const MIN_INDEX_BYTES: u64 = 64 << 10;

/// A worktree that no ticket is using.
pub struct Spare<'a> {
    repo: &'a Repo,
    path: PathBuf,
}

impl<'a> Spare<'a> {
    /// All that the clone has.
    pub fn all(repo: &'a Repo) -> Vec<Self> {
        let folder = repo.worktrees().ok().map(|it| it.join(FOLDER));
        let entries = folder.and_then(|folder| fs::read_dir(folder).ok());
        let paths = entries.into_iter().flatten().flatten().map(|it| it.path());
        paths.map(|path| Self { repo, path }).collect()
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The ticket whose worktree it was.
    pub fn ticket(&self) -> Option<TicketId> {
        let name = if self.is_for_checks() {
            self.path.file_stem()
        } else {
            self.path.file_name()
        };
        name?.to_str()?.parse().ok()
    }

    /// A ticket's id may hold a dot too, as `T-1.2` does.
    fn is_for_checks(&self) -> bool {
        self.path.extension() == Some(CHECKS_EXTENSION.as_ref())
    }

    /// When its ticket landed.
    pub fn since(&self) -> Option<SystemTime> {
        self.path.join(".git").metadata().ok()?.modified().ok()
    }

    /// Without its ref it is never taken, so a removal may stop halfway.
    fn delete(&self) -> Result<()> {
        self.repo.set_private_ref(&self.ref_name(), None)?;
        folders::remove_large(&self.path)
            .context(format_args!("can't remove {}", self.path.display()))?;
        if let Some(folder) = self.path.parent() {
            // This fails while there are others.
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }

    fn ref_name(&self) -> String {
        let name = self.path.file_name().unwrap_or_default();
        format!("{REFS}{}", name.display())
    }

    fn index(&self) -> PathBuf {
        self.path.join(".git/index")
    }

    /// The commit that it holds, if `head` can be checked out over that.
    ///
    /// Git writes no file again whose content is the same, even if its attributes have changed.
    fn commit_if_fit_for(&self, head: &Oid) -> Option<Oid> {
        let commit = self
            .repo
            .private_refs(REFS)
            .ok()?
            .remove(&self.ref_name())?;
        let changed = self.repo.objects().changed_paths(&commit, head).ok()?;
        let has_same_attributes = !changed.iter().any(|it| it.ends_with(".gitattributes"));
        (has_same_attributes && self.index().is_file()).then_some(commit)
    }
}

impl Worktree<'_> {
    /// [`remove`](Self::remove), but what is worth reusing is kept as a [`Spare`].
    pub fn retire(&self) -> Result<()> {
        if self.find().as_ref() != Some(&self.path) || self.entry().removal_started_at().is_some() {
            return self.remove();
        }
        self.rescue_before_removal()?;
        let _lock = self.repo.state().lock(LOCK)?;
        if !self.is_worth_keeping() || self.keep_as_spare().is_err() {
            return self.delete();
        }
        self.entry().remove()
    }

    /// Deletes `spare`, and rescues the files that were written in it since it became one.
    pub fn remove_spare(&self, spare: &Spare<'_>) -> Result<()> {
        let _lock = self.repo.state().lock(LOCK)?;
        self.rescue_and_delete(spare)
    }

    fn rescue_and_delete(&self, spare: &Spare<'_>) -> Result<()> {
        if let Some(since) = spare.since() {
            let written = ignored::written_since(&spare.path, since);
            self.rescue().move_files(&spare.path, &written)?;
        }
        spare.delete()
    }

    fn is_worth_keeping(&self) -> bool {
        let index = self.entry().index().ok().and_then(|it| it.metadata().ok());
        let is_large = index.is_some_and(|index| index.len() >= MIN_INDEX_BYTES);
        let is_clean = || Some(self.index_tree().ok()? == self.head_tree().ok()?);
        self.path.is_dir()
            && (is_large || self.keeps_build_cache())
            && self.is_ordinary.get()
            && !self.path.join(".gitmodules").exists()
            && is_clean() == Some(true)
            && Spare::all(self.repo).len() < MAX_SPARES
    }

    fn head_tree(&self) -> Result<Oid> {
        self.repo.objects().tree(&self.head()?)
    }

    fn keeps_build_cache(&self) -> bool {
        let is_cache = |path: &PathBuf| ignored::is_build_cache(&self.path.join(path));
        !self.is_for_checks && self.ignored.borrow().iter().any(is_cache)
    }

    fn keep_as_spare(&self) -> Result<()> {
        let folder = self.path.with_file_name(FOLDER);
        let spare = Spare {
            repo: self.repo,
            path: folder.join(self.path.file_name().unwrap_or_default()),
        };
        if self.keeps_build_cache() {
            self.remove_files(&self.outputs_among(&self.ignored.borrow()))?;
            touch_sources(&self.path);
        } else {
            self.remove_files(&self.ignored.borrow())?;
        }
        self.repo
            .set_private_ref(&spare.ref_name(), Some(&self.head()?))?;
        let index = self.entry().index()?;
        let git_folder = self.path.join(".git");
        folders::remove(&git_folder)
            .and_then(|()| fs::create_dir(&git_folder))
            .and_then(|()| copy_index(&index, &git_folder.join("index")))
            .and_then(|()| fs::create_dir_all(&folder))
            .and_then(|()| fs::rename(&self.path, &spare.path))
            .context("can't keep the worktree")
    }

    /// Makes it from a spare of its kind, if one is fit for `head`. It then holds that one's commit.
    pub(super) fn take_spare(&self, head: &Oid) -> Result<()> {
        let is_of_kind = |spare: &Spare<'_>| spare.is_for_checks() == self.is_for_checks;
        if self.path.exists() || !Spare::all(self.repo).iter().any(is_of_kind) {
            return Ok(());
        }
        let _lock = self.repo.state().lock(LOCK)?;
        let Some(spare) = Spare::all(self.repo).into_iter().find(is_of_kind) else {
            return Ok(());
        };
        if let Some(commit) = spare.commit_if_fit_for(head) {
            self.entry().add(&commit)?;
            let index = self.entry().index()?;
            folders::remove(&self.path)
                .and_then(|()| copy_index(&spare.index(), &index))
                .and_then(|()| folders::remove(&spare.path.join(".git")))
                .and_then(|()| fs::rename(&spare.path, &self.path))
                .context(format_args!("can't reuse {}", spare.path.display()))?;
        }
        self.rescue_and_delete(&spare)
    }
}

/// Copies an index with its time, by which git tells which files it must read again.
pub(super) fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    File::open(to)?.set_modified(from.metadata()?.modified()?)
}

/// Makes the files in `worktree` newer than its caches. What was built from them may hold the
/// worktree's path, which is about to change, so only dependencies may count as built.
fn touch_sources(worktree: &Path) {
    let now = SystemTime::now();
    let entries = WalkDir::new(worktree).into_iter();
    let sources = entries.filter_entry(|it| !ignored::is_build_cache(it.path()));
    for file in sources.flatten().filter(|it| it.file_type().is_file()) {
        let _ = File::open(file.path()).and_then(|file| file.set_modified(now));
    }
}
