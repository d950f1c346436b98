//! What a confined program may do with each path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use qrspi_io::folders::real_path;

use super::links::Link;

/// What may be done with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It can be read and changed, as far as the user could.
    Write,
    /// It can only be read.
    Read,
    /// It can't be read.
    Hidden,
}

/// Each rule holds for all under its path that has no rule of its own. What no rule covers can only
/// be read.
#[derive(Clone, Debug, Default)]
pub struct Rules(BTreeMap<PathBuf, Access>);

impl Rules {
    /// Gives `access` to those of `paths` that exist, in place of any earlier rule for them.
    pub fn set<P: AsRef<Path>>(&mut self, access: Access, paths: impl IntoIterator<Item = P>) {
        for path in paths {
            if let Ok(real_path) = path.as_ref().canonicalize() {
                self.0.insert(real_path, access);
            }
        }
    }

    /// Hides the target of each of `links` that is hidden itself. A target stays as it is if it has
    /// a rule of its own, or if a link that is not hidden leads to it too.
    pub(crate) fn hide_targets(&mut self, links: &[Link]) {
        let open_targets: Vec<_> = links
            .iter()
            .filter(|link| self.inherited(&link.path) != Access::Hidden)
            .map(|link| &link.target)
            .collect();
        for link in links {
            if !open_targets.contains(&&link.target) {
                self.0.entry(link.target.clone()).or_insert(Access::Hidden);
            }
        }
    }

    /// What may be done with `path`, which need not exist.
    pub fn access(&self, path: &Path) -> Access {
        self.inherited(&real_path(path))
    }

    /// The rules that differ from what their paths would inherit, each after those of the folders
    /// that hold it.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&Path, Access)> {
        let rules = self
            .0
            .iter()
            .map(|(path, access)| (path.as_path(), *access));
        rules.filter(|(path, access)| {
            let of_parent = path.parent().map(|parent| self.inherited(parent));
            *access != of_parent.unwrap_or(Access::Read)
        })
    }

    /// Every path that has a rule.
    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    /// The writable folders that hold something which is not writable. If one were renamed, the
    /// next run would not find what it has to guard.
    pub(super) fn folders_to_pin(&self) -> Vec<&Path> {
        let guarded = self.iter().filter(|(_, access)| *access != Access::Write);
        let above = guarded.flat_map(|(path, _)| path.ancestors().skip(1));
        above
            .filter(|folder| self.inherited(folder) == Access::Write)
            .collect()
    }

    /// The access that the nearest rule at or above `real_path` gives.
    pub(super) fn inherited(&self, real_path: &Path) -> Access {
        real_path
            .ancestors()
            .find_map(|path| self.0.get(path))
            .copied()
            .unwrap_or(Access::Read)
    }
}
