//! Compares trees.

use std::collections::BTreeSet;
use std::path::Path;

use gix::object::tree::diff::ChangeDetached as Change;
use qrspi_model::{Context, Oid, Result, Span};

use crate::objects::Objects;
use crate::objects::trees::CANT_WRITE_TREE;

/// Git takes many times a file's size in memory to compare its lines.
const MAX_DIFFED_BYTES: u64 = 8 << 20;

/// Prints a patch, and runs none of the programs that the settings may name.
const PRINT_PATCH: [&str; 6] = [
    "diff-tree",
    "-p",
    "-M",
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
];

impl Objects<'_> {
    /// Every file in `tree`.
    pub fn paths(&self, tree: &Oid) -> Result<Vec<String>> {
        let empty_tree = self.with_files(None, [])?;
        self.changed_paths(&empty_tree, tree)
    }

    /// The files that differ between two trees. A renamed file is listed under both names.
    pub fn changed_paths(&self, before: &Oid, after: &Oid) -> Result<Vec<String>> {
        let changes = self.changed_files(before, after)?;
        let paths = changes.iter().map(|change| change.location().to_string());
        Ok(paths.collect())
    }

    /// `tree` with the changes from `before` to `after`, but only those to `paths`.
    pub fn with_changes(
        &self,
        tree: &Oid,
        before: &Oid,
        after: &Oid,
        paths: &[String],
    ) -> Result<Oid> {
        let paths = BTreeSet::from_iter(paths);
        let mut changes = self.changed_files(before, after)?;
        changes.retain(|change| paths.contains(&change.location().to_string()));
        let root = self.find_tree(tree)?;
        self.apply(&changes, &root).context(CANT_WRITE_TREE)
    }

    /// `tree`, with each of `paths` as `other` has it, or without it if `other` has none.
    pub fn with_paths_of(&self, tree: &Oid, other: &Oid, paths: &[String]) -> Result<Oid> {
        self.with_changes(tree, tree, other, paths)
    }

    /// The patch that `span` makes outside `.qrspi/`, for reading.
    pub fn code_diff(&self, span: &Span) -> Result<String> {
        self.diff(span, &[".qrspi".into()])
    }

    /// The patch that `span` makes to all paths `except` these, for reading. A file of over
    /// 8 MiB is only named, with a line that says so.
    pub fn diff(&self, span: &Span, except: &[String]) -> Result<String> {
        let mut too_large = self.too_large_to_diff(span)?;
        too_large.retain(|path| !except.iter().any(|it| Path::new(path).starts_with(it)));
        let exclusions: Vec<_> = except
            .iter()
            .chain(&too_large)
            .map(|path| format!(":(top,literal,exclude){path}"))
            .collect();
        let mut args = PRINT_PATCH.to_vec();
        args.extend([span.base.as_str(), span.head.as_str(), "--", ":(top)"]);
        args.extend(exclusions.iter().map(String::as_str));
        let git = self.repo.online()?;
        let git = git
            .with_var("GIT_LITERAL_PATHSPECS", "0")
            .with_config("core.quotePath", "false");

        // These go first, since a prompt has room only for the start of a patch.
        let mut patch = String::new();
        for path in &too_large {
            let path = path.escape_debug();
            patch += &format!(
                "diff --git a/{path} b/{path}\nThis file has changed, and is not shown: it is over \
                 {} MiB.\n",
                MAX_DIFFED_BYTES >> 20
            );
        }
        Ok(patch + &git.run(&args)?)
    }

    fn too_large_to_diff(&self, span: &Span) -> Result<Vec<String>> {
        let is_large = |blob: gix::ObjectId| {
            let header = self.gix.find_header(blob);
            header.is_ok_and(|header| header.size() > MAX_DIFFED_BYTES)
        };
        let has_large_side = |change: &&Change| match change {
            Change::Modification {
                previous_id, id, ..
            } => is_large(*previous_id) || is_large(*id),
            _ => is_large(change.entry_mode_and_id().1.to_owned()),
        };
        let changes = self.changed_files(&span.base, &span.head)?;
        let large = changes.iter().filter(has_large_side);
        Ok(large.map(|change| change.location().to_string()).collect())
    }

    fn changed_files(&self, before: &Oid, after: &Oid) -> Result<Vec<Change>> {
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

    fn apply(&self, changes: &[Change], root: &gix::Tree<'_>) -> gix::Result<Oid> {
        let mut editor = root.edit()?;
        // Removals go first, since a folder may be taking a file's place.
        for change in changes {
            editor.remove(change.location())?;
        }
        for change in changes {
            if !matches!(change, Change::Deletion { .. }) {
                let (mode, object) = change.entry_mode_and_id();
                editor.upsert(change.location(), mode.kind(), object)?;
            }
        }
        self.write_tree(editor)
    }
}
