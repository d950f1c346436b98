//! Runs git's own maintenance, which no other call of qrspi's lets git start by itself.

use std::time::Duration;

use qrspi_model::Result;

use crate::program::config::is_true;
use crate::repo::Repo;

/// Git's own default for `gc.auto`.
const MAX_LOOSE_OBJECTS: &str = "6700";

const TIME_LIMIT: Duration = Duration::from_secs(60 * 60);

impl Repo {
    /// Packs the objects and drops old garbage, if there is enough for git to find it worth while.
    /// It does nothing where the user has turned that off.
    pub fn maintain(&self) -> Result<()> {
        let auto = self.stored_setting("maintenance.auto").unwrap_or("true");
        if !is_true("maintenance.auto", auto)? {
            return Ok(());
        }
        let threshold = self.stored_setting("gc.auto").unwrap_or(MAX_LOOSE_OBJECTS);
        let mut git = self.git.clone();
        // An object that another ticket has just written may be about to get its ref.
        if matches!(self.stored_setting("gc.pruneexpire"), Some("now" | "all")) {
            git = git.with_config("gc.pruneExpire", "1.day.ago");
        }
        git.with_config("gc.auto", threshold)
            .with_config("gc.autoDetach", "false")
            .limited(TIME_LIMIT, self.limits.cancel.clone())
            .run(&["gc", "--auto", "--quiet"])?;
        Ok(())
    }
}
