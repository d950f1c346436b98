//! One run of the tracker's program, within its limits of time and output.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::process::Command;
use std::time::Duration;

use qrspi_io::process::{self, End, MAX_OUTPUT_BYTES, SpawnError, Supervision};
use qrspi_model::{Context, Error, ErrorKind, Result};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::CommandTracker;
use super::reply::{self, MAX_SHOWN_CHARS, PROTOCOL_HINT, printable, reported_error};

const CANT_MAKE_FILE: &str = "can't make a temporary file";
const CANT_READ_OUTPUT: &str = "can't read what it printed";

impl CommandTracker {
    /// Runs the program, and returns the object that it printed.
    pub(super) fn run(&self, request: &Value) -> Result<Value> {
        let Some((program, arguments)) = self.command.split_first() else {
            return Err(Error::usage("no program is named")
                .hint("set `tracker.command` to the program and its arguments"));
        };
        self.cancel.check()?;

        let temp_dir = self.env.temp_dir();
        let stdout = NamedTempFile::new_in(temp_dir).context(CANT_MAKE_FILE)?;
        let stderr = tempfile::tempfile_in(temp_dir).context(CANT_MAKE_FILE)?;
        let supervision = Supervision {
            stdin: &format!("{request}\n"),
            dialogue: None,
            temp_dir,
            transcript: stdout.path(),
            stderr: Some(&stderr),
            timeout: self.timeout,
            grace: Duration::ZERO,
            cancel: &self.cancel,
        };
        let end = process::run_keeping_daemons(self.build(program, arguments), &supervision)
            .map_err(|error| explain_spawn_error(program, error))?;
        read_reply(end, stdout.as_file(), &stderr)
    }

    fn build(&self, program: &str, arguments: &[String]) -> Command {
        let mut command = if program.contains('/') {
            Command::new(self.dir.join(program))
        } else {
            Command::new(program)
        };
        command
            .args(arguments)
            .current_dir(&self.dir)
            .env_clear()
            .envs(self.env.iter());
        command
    }
}

/// A program that can't start is a fault in the config. Any other error stays as it is.
fn explain_spawn_error(program: &str, mut error: Error) -> Error {
    if error.find_source::<SpawnError>().is_none() {
        return error;
    }
    error.message = format!("can't run {program}");
    error
        .with_kind(ErrorKind::Usage)
        .hint("check `tracker.command`, and that the file is executable")
}

/// The reply of a program that has ended, or else why there is none.
fn read_reply(end: End, stdout: &File, stderr: &File) -> Result<Value> {
    match end {
        End::Flooded => {
            let message = format!("it printed over {} MiB", MAX_OUTPUT_BYTES >> 20);
            return Err(Error::failed(message).hint(PROTOCOL_HINT));
        }
        End::TimedOut(limit) => {
            let seconds = limit.as_secs_f64();
            let message = format!("it was stopped at its time limit of {seconds} s");
            let hint = "try again, or allow it more time";
            return Err(Error::new(ErrorKind::Transient, message).hint(hint));
        }
        End::Exited(_) | End::Stopped => {}
    }

    let printed = last_bytes(stdout, MAX_OUTPUT_BYTES).context(CANT_READ_OUTPUT)?;
    let reply = reply::parse(&printed);
    let Some(failure) = end.failure() else {
        return reply;
    };
    // A program that fails may still have said why, in the protocol's own way.
    if let Ok(reply) = reply
        && let Some(error) = reported_error(&reply)
    {
        return Err(error);
    }

    let mut error = Error::failed(format!("it {failure}"))
        .hint("run it by hand, with a request on its standard input");
    let logged = last_bytes(stderr, MAX_SHOWN_CHARS as u64).context(CANT_READ_OUTPUT)?;
    let logged = printable(&String::from_utf8_lossy(&logged));
    if !logged.is_empty() {
        error = error.because(logged);
    }
    Err(error)
}

fn last_bytes(mut file: &File, limit: u64) -> io::Result<Vec<u8>> {
    let length = file.metadata()?.len();
    file.seek(SeekFrom::Start(length.saturating_sub(limit)))?;
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
