//! Lists what a change does to each file, for a reviewer.

use qrspi_model::{Error, Oid, Result, Span};

use crate::objects::Objects;

/// What a change does to one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    /// The file as it was, unless it is new.
    pub before: Option<FileVersion>,
    /// The file as it is, unless it was deleted.
    pub after: Option<FileVersion>,
}

/// A file at one commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileVersion {
    /// Its path from the top of the repository. One that is not UTF-8 has escapes, like `\xff`.
    pub path: String,
    /// Its mode as git writes it, like `100644`.
    pub mode: String,
    /// Its content's id. For a submodule, that is a commit.
    pub id: Oid,
}

impl FileChange {
    /// Its path after the change, or the last that it had.
    pub fn path(&self) -> &str {
        let version = self.after.as_ref().or(self.before.as_ref());
        version.map_or("", |it| &it.path)
    }
}

impl Objects<'_> {
    /// The files that `span` changes, with renames found as in its patch.
    pub fn file_changes(&self, span: &Span) -> Result<Vec<FileChange>> {
        let mut args = vec!["diff-tree", "-r", "-M", "-z", "--ignore-submodules=none"];
        args.extend([span.base.as_str(), span.head.as_str()]);
        let listing = self.repo.online()?.bytes(&args)?;
        let fields = listing.split(|byte| *byte == 0).filter(|it| !it.is_empty());
        let mut fields = fields.map(|field| match str::from_utf8(field) {
            Ok(text) => text.to_owned(),
            Err(_) => field.escape_ascii().to_string(),
        });
        let mut changes = Vec::new();
        while let Some(header) = fields.next() {
            let change = parse(&header, &mut fields);
            changes.push(change.ok_or_else(|| Error::failed("can't read git's list of changes"))?);
        }
        Ok(changes)
    }
}

/// Reads `:MODE MODE ID ID STATUS`, and the one or two paths that follow it.
fn parse(header: &str, paths: &mut impl Iterator<Item = String>) -> Option<FileChange> {
    let words: Vec<_> = header.strip_prefix(':')?.split(' ').collect();
    let [old_mode, new_mode, old_id, new_id, status] = words[..] else {
        return None;
    };
    let old_path = paths.next()?;
    let new_path = if status.starts_with('R') {
        paths.next()?
    } else {
        old_path.clone()
    };
    let version = |path: String, mode: &str, id: &str| {
        Some(FileVersion {
            path,
            mode: mode.into(),
            id: id.parse().ok()?,
        })
    };
    Some(FileChange {
        before: version(old_path, old_mode, old_id).filter(|_| status != "A"),
        after: version(new_path, new_mode, new_id).filter(|_| status != "D"),
    })
}
