//! Reads and edits trees, and the files in them.

use gix::ObjectId;
use gix::object::tree::{Editor, Entry};
use gix::objs::tree::EntryKind;
use qrspi_model::{Context, Error, Oid, Result};

use crate::objects::file_changes::FileVersion;
use crate::objects::{Objects, from_gix, to_gix};

/// The largest file that qrspi reads from git. No document or cited code is anywhere near it.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// No real path has this many parts, unless its links lead in a circle.
const MAX_PATH_STEPS: usize = 256;

pub(super) const CANT_WRITE_TREE: &str = "can't write a tree";

impl Objects<'_> {
    /// A commit's tree.
    pub fn tree(&self, commit: &Oid) -> Result<Oid> {
        Ok(from_gix(self.find_tree(commit)?.id))
    }

    /// The content of the plain file at `path`.
    pub fn file(&self, tree: &Oid, path: &str) -> Result<Option<Vec<u8>>> {
        match self.find_entry(tree, path)? {
            Some(entry) if entry.mode().is_blob() => {
                self.read_blob(entry.object_id(), path).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The id of whatever is at `path`, if that can be told.
    pub fn id_of(&self, tree: &Oid, path: &str) -> Option<Oid> {
        let entry = self.find_entry(tree, path).ok()??;
        Some(from_gix(entry.object_id()))
    }

    /// The names in the folder at `path`. There are none if that is no folder.
    pub fn names_in(&self, tree: &Oid, path: &str) -> Result<Vec<String>> {
        let folder = match self.find_entry(tree, path)? {
            Some(entry) if entry.mode().is_tree() => {
                self.find_tree(&from_gix(entry.object_id()))?
            }
            _ => return Ok(Vec::new()),
        };
        let mut names = Vec::new();
        for entry in folder.iter() {
            let entry = entry.context(format_args!("can't read {path} in {}", tree.short()))?;
            names.push(entry.filename().to_string());
        }
        Ok(names)
    }

    /// Where `path` really is in `tree`, once the links in it are followed. `None` if one leads out
    /// of the tree, or in a circle.
    pub fn follow_links(&self, tree: &Oid, path: &str) -> Result<Option<String>> {
        let root = self.find_tree(tree)?;
        // The parts that are still to be followed, with the next one last.
        let mut pending: Vec<_> = path.rsplit('/').map(str::to_owned).collect();
        let mut resolved: Vec<String> = Vec::new();
        for _ in 0..MAX_PATH_STEPS {
            let Some(part) = pending.pop() else {
                return Ok(Some(resolved.join("/")));
            };
            match part.as_str() {
                "" | "." => {}
                ".." if resolved.is_empty() => return Ok(None),
                ".." => {
                    resolved.pop();
                }
                _ => {
                    resolved.push(part);
                    if let Some(target) = self.link_target(&root, &resolved, path)? {
                        if target.starts_with('/') {
                            return Ok(None);
                        }
                        resolved.pop();
                        pending.extend(target.rsplit('/').map(str::to_owned));
                    }
                }
            }
        }
        Ok(None)
    }

    /// Whether some file of `commit` has `line` in it. It is false also if the search fails.
    pub fn holds(&self, commit: &Oid, line: &str) -> bool {
        if line.contains('\n') {
            return false;
        }
        let Ok(git) = self.repo.online() else {
            return false;
        };
        let commit = commit.as_str();
        let grep = ["grep", "--quiet", "--fixed-strings", "-f", "-", commit];
        git.feed(&grep, line.as_bytes()).is_ok()
    }

    /// `tree` with each of `files` written as a plain file, or removed if it has no content.
    pub fn with_files<'f>(
        &self,
        tree: Option<&Oid>,
        files: impl IntoIterator<Item = (&'f str, Option<&'f [u8]>)>,
    ) -> Result<Oid> {
        let root = match tree {
            Some(tree) => self.find_tree(tree)?,
            None => self.gix.empty_tree(),
        };
        let edit = || -> gix::Result<Oid> {
            let mut editor = root.edit()?;
            for (path, content) in files {
                if let Some(content) = content {
                    let blob = self.gix.write_blob(content)?;
                    editor.upsert(path, EntryKind::Blob, blob)?;
                } else {
                    editor.remove(path)?;
                }
            }
            self.write_tree(editor)
        };
        edit().context(CANT_WRITE_TREE)
    }

    /// Writes an edited tree. Unlike the editor's own `write`, this does not need each file to be
    /// in the clone, so it works in a partial one.
    pub(crate) fn write_tree(&self, editor: Editor<'_>) -> gix::Result<Oid> {
        editor
            .detach()
            .write(|tree| self.gix.write_object(tree).map(gix::Id::detach))
            .map(from_gix)
    }

    pub(super) fn find_tree(&self, object: &Oid) -> Result<gix::Tree<'_>> {
        let find = || self.gix.find_object(to_gix(object))?.peel_to_tree();
        if self.repo.is_partial() && find().is_err() {
            // Asking git makes a partial clone fetch the tree.
            let list_folders = ["ls-tree", "-r", "-d", "--full-tree", object.as_str()];
            self.repo.online()?.run(&list_folders)?;
        }
        find().context(format_args!("can't read the tree of {object}"))
    }

    fn find_entry(&self, tree: &Oid, path: &str) -> Result<Option<Entry<'_>>> {
        self.find_tree(tree)?
            .lookup_entry(path.split('/'))
            .context(format_args!("can't read {path} in {}", tree.short()))
    }

    /// Where the link at `parts` points, if that is a link. Errors name `path`.
    fn link_target(
        &self,
        root: &gix::Tree<'_>,
        parts: &[String],
        path: &str,
    ) -> Result<Option<String>> {
        let entry = root
            .lookup_entry(parts.iter().map(String::as_str))
            .context(format_args!("can't read {path}"))?;
        let Some(link) = entry.filter(|entry| entry.mode().is_link()) else {
            return Ok(None);
        };
        let target = self.read_blob(link.object_id(), path)?;
        Ok(Some(String::from_utf8_lossy(&target).into_owned()))
    }

    /// The content of `file`, unless it has over `max_bytes`.
    pub fn content(&self, file: &FileVersion, max_bytes: u64) -> Result<Option<Vec<u8>>> {
        self.read_small_blob(to_gix(&file.id), &file.path, max_bytes)
    }

    fn read_blob(&self, blob: ObjectId, path: &str) -> Result<Vec<u8>> {
        let content = self.read_small_blob(blob, path, MAX_FILE_BYTES)?;
        content.ok_or_else(|| {
            let why = format!("it is over {} MiB", MAX_FILE_BYTES >> 20);
            Error::failed(format!("can't read {path}")).because(why)
        })
    }

    fn read_small_blob(&self, blob: ObjectId, path: &str, max: u64) -> Result<Option<Vec<u8>>> {
        if !self.gix.has_object(blob) {
            // Asking git makes a partial clone fetch the file.
            let git = self.repo.online()?;
            git.run(&["cat-file", "-e", &blob.to_string()])?;
        }
        let cant_read = format!("can't read {path}");
        let header = self.gix.find_header(blob).context(&cant_read)?;
        if header.size() > max {
            return Ok(None);
        }
        Ok(Some(
            self.gix.find_blob(blob).context(&cant_read)?.take_data(),
        ))
    }
}
