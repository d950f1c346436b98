//! The files of a commit, and paths among them.

/// The files of one commit or tree. Every path starts at the top of the repository.
pub trait Tree {
    /// Every file and link.
    fn paths(&self) -> Vec<String>;
    /// Where `path` is once the links in it are followed; `None` if one leads out of the tree.
    fn real_path(&self, path: &str) -> Option<String>;
    /// The content of the plain file at `path`, if there is one.
    fn content(&self, path: &str) -> Option<Vec<u8>>;
}

/// The text of the file at `path`, or of the one that it links to.
pub(super) fn read_text(tree: &dyn Tree, path: &str) -> Option<String> {
    let content = tree.content(&tree.real_path(path)?)?;
    let text = String::from_utf8_lossy(&content);
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

/// `path` as seen from `folder`, unless it is outside the repository or depends on a variable.
pub(super) fn join(folder: &str, path: &str) -> Option<String> {
    if path.starts_with(['/', '~', '$']) {
        return None;
    }
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            part => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

pub(super) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub(super) fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
