//! Saves what somebody has written in a worktree, before it is overwritten or deleted.
//!
//! Files that a commit would hold go under `refs/qrspi/rescue/`. All else goes into a folder beside
//! the worktree. An ignored file may hold a secret, so it is never put where a push could send it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use qrspi_git::Repo;
use qrspi_io::folders;
use qrspi_model::{Context, Oid, Result, TicketId, Timestamp};
use walkdir::WalkDir;

use crate::unpublished::{RESCUE_REFS, UnpublishedWork};

/// Stands between the ticket and the time, in the name of a folder of rescued files.
const RESCUED: &str = "-rescued-";

/// Something that was saved from a worktree.
pub struct RescuedWork<'a> {
    repo: &'a Repo,
    /// Whose worktree it was.
    pub ticket: TicketId,
    /// When it was saved.
    pub at: Timestamp,
    /// The ref that holds it, or the objects that its folder borrows.
    ref_name: String,
    folder: Option<PathBuf>,
}

impl<'a> RescuedWork<'a> {
    /// All that the clone has.
    pub fn all(repo: &'a Repo) -> Result<Vec<Self>> {
        let refs = repo.private_refs(RESCUE_REFS)?.into_keys();
        let mut all: Vec<_> = refs.filter_map(|name| Self::in_ref(repo, name)).collect();
        let entries = repo.worktrees().ok().and_then(|it| fs::read_dir(it).ok());
        let folders = entries.into_iter().flatten().flatten();
        all.extend(folders.filter_map(|entry| Self::in_folder(repo, entry.path())));
        Ok(all)
    }

    fn in_ref(repo: &'a Repo, ref_name: String) -> Option<Self> {
        let (ticket, rest) = ref_name.strip_prefix(RESCUE_REFS)?.split_once('/')?;
        let (second, _) = rest.split_once('-')?;
        Some(Self {
            repo,
            ticket: ticket.parse().ok()?,
            at: Timestamp(second.parse().ok()?),
            ref_name,
            folder: None,
        })
    }

    fn in_folder(repo: &'a Repo, folder: PathBuf) -> Option<Self> {
        let (ticket, second) = folder.file_name()?.to_str()?.split_once(RESCUED)?;
        Some(Self {
            repo,
            ticket: ticket.parse().ok()?,
            at: Timestamp(second.parse().ok()?),
            ref_name: borrowed_ref(&folder),
            folder: Some(folder),
        })
    }

    /// Deletes it.
    pub fn remove(&self) -> Result<()> {
        if let Some(folder) = &self.folder {
            folders::remove(folder).context(format_args!("can't remove {}", folder.display()))?;
        }
        self.repo.set_private_ref(&self.ref_name, None)
    }
}

fn borrowed_ref(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default();
    format!("refs/qrspi/borrowed/{}", name.display())
}

/// The ways to save work that is in the folder `worktree`.
pub(super) struct Rescue<'a> {
    pub repo: &'a Repo,
    pub ticket: &'a TicketId,
    pub worktree: &'a Path,
    /// The commit that was checked out there.
    pub head: Option<Oid>,
    /// Is told where the work has gone.
    pub report: &'a dyn Fn(&str),
}

impl Rescue<'_> {
    /// Saves `tree` as a commit on `parent`.
    pub fn tree(&self, tree: &Oid, parent: Oid) -> Result<()> {
        let message = format!("Work left in the worktree of {}", self.ticket);
        let commit = self.repo.objects().record(tree, &[parent], &message)?;
        let work = UnpublishedWork {
            repo: self.repo,
            ticket: self.ticket,
        };
        (self.report)(&work.rescue(&commit)?);
        Ok(())
    }

    /// Moves the files at `paths` out of the worktree.
    pub fn files(&self, paths: &[PathBuf]) -> Result<()> {
        self.move_files(self.worktree, paths)
    }

    /// Moves the worktree's `.git` out of it. `how` says in what form that holds the work.
    pub fn git_folder(&self, how: &str) -> Result<()> {
        let rescued = self.unused_path();
        let git_folder = self.worktree.join(".git");
        fs::create_dir(&rescued)
            .and_then(|()| fs::rename(&git_folder, rescued.join(".git")))
            .context(format_args!("can't save {}", git_folder.display()))?;
        (self.report)(&format!("{}, {how}", rescued.display()));
        self.keep_borrowed_objects(&rescued)
    }

    /// Moves the whole worktree aside, for when no commit can hold what is in it.
    pub fn whole_worktree(&self) -> Result<()> {
        let rescued = self.unused_path();
        fs::rename(self.worktree, &rescued)
            .context(format_args!("can't move {} aside", self.worktree.display()))?;
        (self.report)(&rescued.to_string_lossy());
        self.keep_borrowed_objects(&rescued)
    }

    /// The repository in the folder `rescued` borrows the commit that it began with from the clone,
    /// where nothing else keeps git from collecting it.
    fn keep_borrowed_objects(&self, rescued: &Path) -> Result<()> {
        self.repo
            .set_private_ref(&borrowed_ref(rescued), self.head.as_ref())
    }

    /// Copies the files at `paths`, for [`Rescue::overwritten_files`] to compare them with later.
    pub fn back_up(&self, paths: &[PathBuf]) -> Result<()> {
        let backup = self.backup_folder();
        for path in paths {
            let from = self.worktree.join(path);
            let to = backup.join(path);
            let copied = create_parent(&to).and_then(|()| fs::copy(&from, &to));
            match copied {
                // A file that can't be read must not hold up every run.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
                copied => _ = copied.context(format_args!("can't back up {}", from.display()))?,
            }
        }
        Ok(())
    }

    /// Saves the backed up files that the worktree no longer has as they were, and drops the rest.
    pub fn overwritten_files(&self) -> Result<()> {
        let backup = self.backup_folder();
        let mut overwritten = Vec::new();
        for copy in WalkDir::new(&backup).into_iter().flatten() {
            if let Ok(path) = copy.path().strip_prefix(&backup)
                && copy.file_type().is_file()
                && !has_same_content(copy.path(), &self.worktree.join(path))
            {
                overwritten.push(path.to_owned());
            }
        }
        self.move_files(&backup, &overwritten)?;
        folders::remove(&backup).context(format_args!("can't remove {}", backup.display()))
    }

    /// Moves the files at `paths` out of `folder`.
    pub fn move_files(&self, folder: &Path, paths: &[PathBuf]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let rescued = self.unused_path();
        for path in paths {
            let from = folder.join(path);
            move_file(&from, &rescued.join(path))
                .context(format_args!("can't save {}", from.display()))?;
        }
        (self.report)(&rescued.to_string_lossy());
        Ok(())
    }

    fn backup_folder(&self) -> PathBuf {
        self.worktree.with_added_extension("backup")
    }

    /// A path beside the worktree that is not taken.
    fn unused_path(&self) -> PathBuf {
        let mut second = qrspi_git::now().0;
        loop {
            let name = format!("{}{RESCUED}{second}", self.ticket);
            let path = self.worktree.with_file_name(name);
            if path.symlink_metadata().is_err() {
                return path;
            }
            second += 1;
        }
    }
}

fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    create_parent(to)?;
    // A file in a read-only folder can be copied, but not moved.
    if fs::rename(from, to).is_err() {
        fs::copy(from, to)?;
    }
    Ok(())
}

fn create_parent(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))
}

fn has_same_content(copy: &Path, original: &Path) -> bool {
    original.is_file() && fs::read(copy).ok() == fs::read(original).ok()
}
