//! Runs a trusted program that may hang, such as one that uses the network.
//!
//! Unlike a supervised program it keeps the terminal, and costs no further process.

use std::io;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use crossbeam_channel::select;
use qrspi_model::Cancel;
use sysinfo::Signal;

use super::tree::signal_with_descendants;

/// How long a program gets to remove its lock files, before it is killed.
const GRACE: Duration = Duration::from_secs(1);

/// [`Command::output`]. It is `None` if the program was stopped, at `limit` or by `cancel`.
pub fn output_within(
    command: &mut Command,
    limit: Duration,
    cancel: &Cancel,
) -> io::Result<Option<Output>> {
    let child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let id = child.id();
    let (sender, ended) = crossbeam_channel::bounded(1);
    std::thread::spawn(move || sender.send(child.wait_with_output()));
    select! {
        recv(ended) -> output => return output.map_err(io::Error::other)?.map(Some),
        recv(cancel.channel()) -> _ => {}
        default(limit) => {}
    }
    for signal in [Signal::Term, Signal::Kill] {
        signal_with_descendants(id, signal);
        if ended.recv_timeout(GRACE).is_ok() {
            break;
        }
    }
    Ok(None)
}
