//! The paths through which an agent could change how it is prompted, checked or run.
//!
//! A change to one is refused, unless a person has approved an `Allows: PATH` line for it. Some are
//! known by their names. [`Protection`] adds those that depend on the repository.

mod allows;
mod definitions;
mod indirect;
mod makefile;
mod names;
mod scripts;
#[cfg(test)]
mod tests;
mod tree;

use std::path::Path;

pub use self::allows::{allowed_paths, is_allowed};
pub use self::names::{is_protected, is_qrspis_own};
pub use self::scripts::CheckScripts;
pub use self::tree::Tree;

/// What one repository protects, besides the paths that are known by their names.
#[derive(Default)]
pub struct Protection {
    /// What `setup` and `verify` run.
    pub scripts: CheckScripts,
    /// The clone's hooks and their folder, by their paths from the top of the repository.
    pub hooks: Vec<String>,
    /// Whether a filter encrypts files. A change to `.gitattributes` could then have one committed
    /// as plain text.
    pub has_encryption: bool,
}

impl Protection {
    /// Those of the paths, `changed` between `before` and `after`, that need an `Allows:` line.
    pub fn protected_among<'a>(
        &self,
        changed: &'a [String],
        before: &dyn Tree,
        after: &dyn Tree,
    ) -> Vec<&'a str> {
        if changed.is_empty() {
            return Vec::new();
        }
        let all_paths = before.paths();
        let checks = definitions::compare(&self.scripts, &all_paths, changed, before, after);

        let mut guarded = indirect::configuration(&all_paths, before);
        guarded.extend(self.hooks.iter().cloned());
        guarded.extend(checks.script_files);
        let guarded = indirect::with_link_targets(guarded, before);

        let needs_allowing = |path: &&str| {
            is_protected(path)
                || (self.has_encryption && Path::new(path).ends_with(".gitattributes"))
                || checks.redefined_in.contains(*path)
                || indirect::affects(path, &guarded, before)
        };
        let paths = changed.iter().map(String::as_str);
        paths.filter(needs_allowing).collect()
    }
}
