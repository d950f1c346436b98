//! Reads git's list of its settings.

use qrspi_model::{Context, Result};

/// The arguments that make git print what [`parse`] reads.
pub(super) const LIST: [&str; 5] = ["config", "--list", "--show-scope", "--show-origin", "-z"];

/// One value of one key.
pub(crate) struct Setting {
    /// Where it comes from, such as `global` or `local`.
    pub scope: String,
    /// The file that has it, unless it comes from the environment.
    pub file: Option<String>,
    pub key: String,
    pub value: String,
}

/// The settings in `listing`, in the order that git reads them.
pub(super) fn parse(listing: &[u8]) -> Vec<Setting> {
    let listing = String::from_utf8_lossy(listing);
    let mut fields = listing.split('\0');
    let mut settings = Vec::new();
    while let Some(scope) = fields.next()
        && let Some(origin) = fields.next()
        && let Some(entry) = fields.next()
    {
        // To git, a key with no value is true.
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        settings.push(Setting {
            scope: scope.into(),
            file: origin.strip_prefix("file:").map(str::to_owned),
            key: key.into(),
            value: value.into(),
        });
    }
    settings
}

/// Reads the `value` of `key` as git reads a boolean, so that `off` is false too.
pub(crate) fn is_true(key: &str, value: &str) -> Result<bool> {
    let boolean = gix::config::Boolean::try_from(value).context(format_args!(
        "git's setting {key} is neither true nor false"
    ))?;
    Ok(boolean.is_true())
}
