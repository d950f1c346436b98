//! The settings that hold for every program that is launched.

use std::path::PathBuf;

use crate::sandbox::Rules;

/// What the user's config and the repository keep from programs, or open to them.
pub struct Confinement {
    /// Whether programs run in a sandbox.
    pub use_sandbox: bool,
    /// The user's checkout. A program's relative path starts there.
    pub checkout: PathBuf,
    /// The addresses that a program must not push to by accident.
    pub remote_urls: Vec<String>,
    /// The text of the global git settings that programs get in place of the user's.
    pub git_config: String,
    /// Adds the rules for the repository's own folders. It is asked before each run, since
    /// checkouts come and go.
    pub repository_rules: Box<dyn Fn(&mut Rules) + Send + Sync>,
    /// More paths to hide.
    pub hide: Vec<PathBuf>,
    /// Paths to leave as they are.
    pub allow: Vec<PathBuf>,
    /// More variables to withhold.
    pub withhold: Vec<String>,
    /// Variables to pass on, whatever they look like.
    pub pass: Vec<String>,
}
