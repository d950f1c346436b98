//! Helps to count what qrspi asks of git and of a forge.

use std::fs;
use std::time::Duration;

use qrspi::model::Error;
use qrspi::{Scheduler, Update, WatchOptions};

use super::World;

/// Stands in for git. It notes the calls of qrspi itself, which alone sets this variable.
const NOTING_GIT: &str = r#"[ -z "$GIT_LITERAL_PATHSPECS" ] || [ -n "$NOTED" ] || echo "$1" >>"$TEST_DIR/git-calls"
NOTED=yes exec "$real" "$@""#;

/// The subcommands that qrspi has run.
#[derive(Debug)]
pub struct GitCalls(Vec<String>);

impl GitCalls {
    pub fn processes(&self) -> usize {
        self.0.len()
    }

    /// How many of them went to the remote.
    pub fn round_trips(&self) -> usize {
        let is_remote = |it: &&String| ["fetch", "push", "ls-remote"].contains(&it.as_str());
        self.0.iter().filter(is_remote).count()
    }
}

impl World {
    /// Sweeps without a pause, and acts on nothing, for as long as `goes_on` says so.
    pub fn watch_idly(&self, mut goes_on: impl FnMut(Update) -> bool) {
        let engine = self.builder().build().unwrap();
        let mut options = WatchOptions {
            batch: Default::default(),
            interval: Some(Duration::ZERO),
        };
        options.batch.work.dry_run = true;
        let stop = Error::failed("enough");
        let ended = Scheduler::default().run(&[&engine], &options, &mut |_, update| {
            goes_on(update).then_some(()).ok_or(stop.clone())
        });
        assert_eq!(ended, Err(stop));
    }

    /// The calls of git that qrspi makes during `work`.
    pub fn git_calls(&self, work: impl FnOnce()) -> GitCalls {
        if !self.path("real").exists() {
            self.replace_git(NOTING_GIT);
        }
        fs::write(self.path("git-calls"), "").unwrap();
        work();
        let calls = fs::read_to_string(self.path("git-calls")).unwrap();
        GitCalls(calls.lines().map(str::to_owned).collect())
    }
}
