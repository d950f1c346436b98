//! Follows links and imports, through which a protected file can be changed without being touched.

use std::collections::BTreeSet;
use std::path::Path;

use super::names::{NAMES, is_protected};
use super::tree::{Tree, folder_of, join, read_text};
use crate::markdown::imports;

/// The paths that are protected by name among `all_paths`, and the documents that they import.
pub(super) fn configuration(all_paths: &[String], tree: &dyn Tree) -> BTreeSet<String> {
    let mut found: BTreeSet<_> = all_paths
        .iter()
        .filter(|it| is_protected(it))
        .cloned()
        .collect();
    let mut pending: Vec<_> = found
        .iter()
        .filter(|it| it.ends_with(".md"))
        .cloned()
        .collect();
    while let Some(path) = pending.pop() {
        let text = read_text(tree, &path).unwrap_or_default();
        let real_path = tree.real_path(&path).unwrap_or_default();
        for import in imports(&text) {
            // Agents differ in whether an import starts from a link or from its target.
            for folder in [folder_of(&path), folder_of(&real_path)] {
                if let Some(imported) = join(folder, import)
                    && is_document(&imported)
                    && read_text(tree, &imported).is_some()
                    && found.insert(imported.clone())
                {
                    pending.push(imported);
                }
            }
        }
    }
    // If `.github` is a link, the tree lists no `.github/workflows`.
    let in_folders = NAMES.iter().filter(|name| name.contains('/'));
    found.extend(in_folders.map(|name| (*name).to_owned()));
    found
}

/// Instructions often import code or a `package.json` to be read, and those have to stay editable.
fn is_document(path: &str) -> bool {
    let extension = Path::new(path).extension().and_then(|it| it.to_str());
    matches!(
        extension,
        None | Some("adoc" | "markdown" | "md" | "mdc" | "mdx" | "rst" | "txt")
    )
}

/// `paths` and where they really are, in lower case since some file systems ignore case.
pub(super) fn with_link_targets(paths: BTreeSet<String>, tree: &dyn Tree) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for path in paths {
        all.extend(tree.real_path(&path).map(|real| real.to_lowercase()));
        all.insert(path.to_lowercase());
    }
    // A link to the top of the repository must not protect everything.
    all.remove("");
    all
}

/// Whether `path` is one of the `guarded` paths, is in one, or is a link on the way to one.
pub(super) fn affects(path: &str, guarded: &BTreeSet<String>, tree: &dyn Tree) -> bool {
    let lower_case = path.to_lowercase();
    if guarded
        .iter()
        .any(|it| Path::new(&lower_case).starts_with(it))
    {
        return true;
    }
    match tree.real_path(path) {
        Some(target) if target != path && !target.is_empty() => {
            let target = target.to_lowercase();
            guarded.iter().any(|it| Path::new(it).starts_with(&target))
        }
        _ => false,
    }
}
