//! The environment, as a value.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// The variables that qrspi works with, and hands to the programs that it starts. The library reads
/// no others.
#[derive(Clone, Default)]
pub struct Env(BTreeMap<OsString, OsString>);

/// What ties git to one repository. Set by a hook or an alias that runs qrspi, they would misdirect
/// every child.
const REPOSITORY_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

impl Env {
    /// The value of `name`, unless it is unset, empty or not Unicode.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(OsStr::new(name))?
            .to_str()
            .filter(|value| !value.is_empty())
    }

    /// The folder for temporary files.
    pub fn temp_dir(&self) -> &Path {
        Path::new(self.get("TMPDIR").unwrap_or("/tmp"))
    }

    /// Sets a variable.
    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    /// Drops the variables whose name is not to `keep`.
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|name, _| keep(&name.to_string_lossy()));
    }

    /// Adds a git setting that outranks every config file.
    pub fn set_git_config(&mut self, key: &str, value: &str) {
        let index: u32 = self
            .get("GIT_CONFIG_COUNT")
            .and_then(|count| count.parse().ok())
            .unwrap_or(0);
        self.set(format!("GIT_CONFIG_KEY_{index}"), key);
        self.set(format!("GIT_CONFIG_VALUE_{index}"), value);
        self.set("GIT_CONFIG_COUNT", index.saturating_add(1).to_string());
    }

    /// Every variable.
    pub fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }
}

impl<K: Into<OsString>, V: Into<OsString>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(variables: I) -> Self {
        let mut env = Self(
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        );
        env.retain(|name| !REPOSITORY_VARIABLES.contains(&name));
        env
    }
}
