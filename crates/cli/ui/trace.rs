//! Prints qrspi's `tracing` spans on standard error, for `-v` and `QRSPI_LOG`.

use std::io::{self, Write};
use std::sync::Arc;

use qrspi::model::{Env, Error, Result};
use tracing::Level;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::progress::Progress;

/// Turns tracing on, if the user has asked for it.
pub fn start(verbose: bool, env: &Env, progress: &Arc<Progress>) -> Result<()> {
    let targets = match env.get("QRSPI_LOG") {
        Some(filter) => filter.parse::<Targets>().map_err(|error| {
            Error::usage(format!("QRSPI_LOG is {filter:?}, which is not a filter"))
                .caused_by(error)
                .hint("set it to `info`, `debug`, or a list like `info,qrspi_git=debug`")
        })?,
        None if verbose => Targets::new().with_default(Level::DEBUG),
        None => return Ok(()),
    };
    // Other crates trace addresses and headers, which may hold secrets. No filter turns those on.
    let only_ours = filter_fn(|metadata| metadata.target().starts_with("qrspi"));
    let progress = progress.clone();
    let printer = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(move || AboveLiveLines(progress.clone()));
    tracing_subscriber::registry()
        .with(only_ours)
        .with(targets)
        .with(printer)
        .init();
    Ok(())
}

/// Standard error, with the live progress lines out of the way.
struct AboveLiveLines(Arc<Progress>);

impl Write for AboveLiveLines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A closed pipe is no reason to complain.
        let _ = self.0.suspend(|| io::stderr().write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
