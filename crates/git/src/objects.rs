//! Reads and edits trees and files, with no checkout.

use gix::ObjectId;
use gix::objs::tree::EntryKind;
use qrspi_model::{Context, Error, Oid, Result, Span};

use crate::Repo;

/// No file that qrspi reads from git, whether a document or cited code, is anywhere near this.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// No real path has this many parts, unless its links lead in a circle.
const MAX_PATH_STEPS: usize = 256;

/// One thread's access to a repository's objects. Wherever a tree is asked for, a commit will do.
pub struct Objects<'a> {
    pub(crate) repo: &'a Repo,
    pub(crate) gix: gix::Repository,
}

pub(crate) fn id(oid: &Oid) -> ObjectId {
    ObjectId::from_hex(oid.as_str().as_bytes()).expect("an Oid is 40 or 64 hex digits")
}

pub(crate) fn oid(id: impl Into<ObjectId>) -> Oid {
    id.into()
        .to_string()
        .parse()
        .expect("git's ids are 40 or 64 hex digits")
}

impl<'a> Objects<'a> {
    pub(crate) fn new(repo: &'a Repo) -> Self {
        let mut gix = repo.objects.to_thread_local();
        gix.object_cache_size_if_unset(8 << 20);
        Self { repo, gix }
    }

    /// The same objects, except that whatever is written stays in memory and is forgotten.
    #[must_use]
    pub fn in_memory(self) -> Self {
        Self {
            gix: self.gix.with_object_memory(),
            ..self
        }
    }

    /// Whether the object is in this clone.
    pub fn has(&self, object: &Oid) -> bool {
        id(object).kind() == self.gix.object_hash() && self.gix.has_object(id(object))
    }

    /// A commit's tree.
    pub fn tree(&self, commit: &Oid) -> Result<Oid> {
        Ok(oid(self.find_tree(commit)?.id))
    }

    /// The content of the plain file at `path`.
    pub fn file(&self, tree: &Oid, path: &str) -> Result<Option<Vec<u8>>> {
        let failed = || format!("can't read {path} in {}", tree.short());
        let entry = self
            .find_tree(tree)?
            .lookup_entry(path.split('/'))
            .context(failed())?;
        entry
            .filter(|entry| entry.mode().is_blob())
            .map(|entry| self.blob(entry.object_id(), path))
            .transpose()
    }

    fn blob(&self, blob: ObjectId, path: &str) -> Result<Vec<u8>> {
        let failed = || format!("can't read {path}");
        if !self.gix.has_object(blob) {
            // Asking git makes a partial clone fetch it.
            self.repo
                .online()?
                .run(&["cat-file", "-e", &blob.to_string()])?;
        }
        if self.gix.find_header(blob).context(failed())?.size() > MAX_FILE_BYTES {
            return Err(
                Error::failed(failed()).because(format!("it is over {} MiB", MAX_FILE_BYTES >> 20))
            );
        }
        Ok(self.gix.find_blob(blob).context(failed())?.take_data())
    }

    /// Where `path` really is in `tree`, once the links in it are followed. `None` if one leads out, or in a circle.
    pub fn follow_links(&self, tree: &Oid, path: &str) -> Result<Option<String>> {
        let root = self.find_tree(tree)?;
        let mut pending: Vec<_> = path.rsplit('/').map(str::to_owned).collect();
        let mut parts: Vec<String> = Vec::new();
        for _ in 0..MAX_PATH_STEPS {
            match pending.pop().as_deref() {
                None => return Ok(Some(parts.join("/"))),
                Some("" | ".") => continue,
                Some("..") if parts.pop().is_some() => continue,
                Some("..") => return Ok(None),
                Some(part) => parts.push(part.into()),
            }
            let entry = root
                .lookup_entry(parts.iter().map(String::as_str))
                .context(format_args!("can't read {path}"))?;
            if let Some(link) = entry.filter(|entry| entry.mode().is_link()) {
                let target =
                    String::from_utf8_lossy(&self.blob(link.object_id(), path)?).into_owned();
                if target.starts_with('/') {
                    return Ok(None);
                }
                parts.pop();
                pending.extend(target.rsplit('/').map(str::to_owned));
            }
        }
        Ok(None)
    }

    /// The names in the folder at `path`; none if that is no folder.
    pub fn names_in(&self, tree: &Oid, path: &str) -> Result<Vec<String>> {
        let failed = || format!("can't read {path} in {}", tree.short());
        let entry = self
            .find_tree(tree)?
            .lookup_entry(path.split('/'))
            .context(failed())?;
        let Some(folder) = entry.filter(|entry| entry.mode().is_tree()) else {
            return Ok(Vec::new());
        };
        let folder = self.find_tree(&oid(folder.object_id()))?;
        folder
            .iter()
            .map(|entry| {
                entry
                    .map(|entry| entry.filename().to_string())
                    .context(failed())
            })
            .collect()
    }

    /// `tree` with each of `files` written as a plain file, or removed if it has no content.
    pub fn with_files<'f>(
        &self,
        tree: Option<&Oid>,
        files: impl IntoIterator<Item = (&'f str, Option<&'f [u8]>)>,
    ) -> Result<Oid> {
        let root = tree.map_or_else(|| Ok(self.gix.empty_tree()), |tree| self.find_tree(tree))?;
        let edit = || -> gix::Result<Oid> {
            let mut editor = root.edit()?;
            for (path, content) in files {
                match content {
                    Some(content) => {
                        editor.upsert(path, EntryKind::Blob, self.gix.write_blob(content)?)?
                    }
                    None => editor.remove(path)?,
                };
            }
            self.write_tree(editor)
        };
        edit().context("can't write a tree")
    }

    /// `tree` with those of `paths` that differ between `before` and `after` as they are in `after`.
    pub fn with_changes(
        &self,
        tree: &Oid,
        before: &Oid,
        after: &Oid,
        paths: &[String],
    ) -> Result<Oid> {
        let mut changes = self.changes(before, after)?;
        let paths = std::collections::BTreeSet::from_iter(paths);
        changes.retain(|change| paths.contains(&change.location().to_string()));
        let root = self.find_tree(tree)?;
        let edit = || -> gix::Result<Oid> {
            let mut editor = root.edit()?;
            // Removals go first, since a folder may be taking a file's place.
            for change in &changes {
                editor.remove(change.location())?;
            }
            for change in changes
                .iter()
                .filter(|change| !matches!(change, Change::Deletion { .. }))
            {
                let (mode, object) = change.entry_mode_and_id();
                editor.upsert(change.location(), mode.kind(), object)?;
            }
            self.write_tree(editor)
        };
        edit().context("can't write a tree")
    }

    /// Every file in `tree`.
    pub fn paths(&self, tree: &Oid) -> Result<Vec<String>> {
        self.changed_paths(&self.with_files(None, [])?, tree)
    }

    /// The files that differ between two trees. A renamed file is listed under both names.
    pub fn changed_paths(&self, before: &Oid, after: &Oid) -> Result<Vec<String>> {
        Ok(self
            .changes(before, after)?
            .iter()
            .map(|change| change.location().to_string())
            .collect())
    }

    /// The patch that `span` makes outside `.qrspi/`, for reading.
    pub fn code_diff(&self, span: &Span) -> Result<String> {
        self.diff(span, &[".qrspi".into()])
    }

    /// The patch that `span` makes to all paths `except` these, for reading.
    pub fn diff(&self, span: &Span, except: &[String]) -> Result<String> {
        let except: Vec<_> = except
            .iter()
            .map(|path| format!(":(top,literal,exclude){path}"))
            .collect();
        let mut args = vec![
            "diff-tree",
            "-p",
            "-M",
            "--no-ext-diff",
            "--no-textconv",
            "--no-color",
        ];
        args.extend([span.base.as_str(), span.head.as_str(), "--", ":(top)"]);
        args.extend(except.iter().map(String::as_str));
        self.repo
            .online()?
            .with_var("GIT_LITERAL_PATHSPECS", "0")
            .with_config("core.quotePath", "false")
            .run(&args)
    }

    /// Whether some file of `commit` is seen to have `line` in it.
    pub fn holds(&self, commit: &Oid, line: &str) -> bool {
        let search = [
            "grep",
            "--quiet",
            "--fixed-strings",
            "-f",
            "-",
            commit.as_str(),
        ];
        !line.contains('\n')
            && self
                .repo
                .online()
                .and_then(|git| git.feed(&search, line.as_bytes()))
                .is_ok()
    }

    /// A short name for `content` that changes whenever it does.
    pub fn fingerprint(&self, content: &[u8]) -> Result<Oid> {
        gix::objs::compute_hash(self.gix.object_hash(), gix::objs::Kind::Blob, content)
            .map(oid)
            .context("can't hash")
    }

    fn changes(&self, before: &Oid, after: &Oid) -> Result<Vec<Change>> {
        let before = self.find_tree(before)?;
        let after = self.find_tree(after)?;
        let no_renames = gix::diff::Options::default();
        let mut changes = self
            .gix
            .diff_tree_to_tree(&before, &after, no_renames)
            .context("can't compare two trees")?;
        changes.retain(|change| !change.entry_mode().is_tree());
        Ok(changes)
    }

    /// Unlike the editor's own `write`, this does not insist on having each file, which a partial clone does not.
    pub(crate) fn write_tree(&self, editor: gix::object::tree::Editor<'_>) -> gix::Result<Oid> {
        editor
            .detach()
            .write(|tree| self.gix.write_object(tree).map(gix::Id::detach))
            .map(oid)
    }

    fn find_tree(&self, object: &Oid) -> Result<gix::Tree<'_>> {
        let find = || {
            self.gix
                .find_object(id(object))
                .and_then(gix::Object::peel_to_tree)
        };
        if self.repo.is_partial() && find().is_err() {
            self.repo
                .online()?
                .run(&["ls-tree", "-r", "-d", "--full-tree", object.as_str()])?;
        }
        find().context(format_args!("can't read the tree of {object}"))
    }
}

type Change = gix::object::tree::diff::ChangeDetached;
