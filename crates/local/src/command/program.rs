//! One run of the tracker's program, within its limits of time and output.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use qrspi_model::{Context, Error, ErrorKind, Result};
use serde_json::Value;

use super::{CommandTracker, PROTOCOL_HINT, SHOWN, bad_reply, printable, stated_error};

const MOST_OUTPUT: u64 = 64 << 20;

impl CommandTracker {
    /// Runs the program, and gives the object that it printed.
    pub(super) fn run(&self, request: &Value) -> Result<Value> {
        let (program, arguments) = self.command.split_first().ok_or_else(|| {
            Error::usage("no program is named")
                .hint("set `tracker.command` to the program and its arguments")
        })?;
        self.cancel.check()?;
        // Unlike pipes, files can't fill up, or be held open by a stray child.
        let file =
            || tempfile::tempfile_in(self.env.temp_dir()).context("can't make a temporary file");
        let mut input = file()?;
        let output = file()?;
        let log = file()?;
        writeln!(input, "{request}")
            .and_then(|()| input.rewind())
            .context("can't write the request")?;
        let start = || {
            let mut command = Command::new(if program.contains('/') {
                self.dir.join(program)
            } else {
                program.into()
            });
            command
                .args(arguments)
                .current_dir(&self.dir)
                .env_clear()
                .envs(self.env.iter())
                .process_group(0);
            command
                .stdin(input)
                .stdout(output.try_clone()?)
                .stderr(log.try_clone()?)
                .spawn()
        };
        let child = start().map_err(|why: io::Error| {
            let hint = "check `tracker.command`, and that the file is executable";
            Error::usage(format!("can't run {program}"))
                .because(why)
                .hint(hint)
        })?;
        let status = self.wait(Running(child), [&output, &log])?;

        let reply = serde_json::from_slice::<Value>(&tail(&output, MOST_OUTPUT)?);
        if status.success() {
            let reply = Some(reply.map_err(bad_reply)?).filter(Value::is_object);
            return reply.ok_or_else(|| bad_reply("it is not a JSON object"));
        }
        if let Some(error) = reply.ok().as_ref().and_then(stated_error) {
            return Err(error);
        }
        let ended = status
            .code()
            .map_or("was killed by a signal".into(), |code| {
                format!("exited with status {code}")
            });
        let error = Error::failed(format!("it {ended}"))
            .hint("run it by hand, with a request on its standard input");
        let said = printable(&String::from_utf8_lossy(&tail(&log, SHOWN)?));
        Err(if said.is_empty() {
            error
        } else {
            error.because(said)
        })
    }

    fn wait(&self, mut running: Running, printed: [&File; 2]) -> Result<ExitStatus> {
        let started = Instant::now();
        let mut pause = Duration::from_millis(1);
        loop {
            let status = running.0.try_wait().context("can't wait for it")?;
            if printed
                .iter()
                .any(|file| file.metadata().is_ok_and(|file| file.len() > MOST_OUTPUT))
            {
                return Err(
                    Error::failed(format!("it printed over {} MiB", MOST_OUTPUT >> 20))
                        .hint(PROTOCOL_HINT),
                );
            } else if let Some(status) = status {
                return Ok(status);
            } else if started.elapsed() >= self.timeout {
                let message = format!(
                    "it was stopped at its time limit of {} s",
                    self.timeout.as_secs_f64()
                );
                return Err(Error::new(ErrorKind::Transient, message)
                    .hint("try again, or allow it more time"));
            }
            self.cancel.check()?;
            std::thread::sleep(pause);
            pause = (pause * 5 / 4).min(Duration::from_millis(20));
        }
    }
}

/// A program that leads its own process group. If it has not ended when this is dropped, the group is killed.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            // The standard library can't signal a group. These fail only if the processes are gone already.
            let order = format!("kill -s KILL -- -{}", self.0.id());
            let _ = Command::new("/bin/sh")
                .args(["-c", &order])
                .env_clear()
                .stderr(Stdio::null())
                .status();
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
}

/// The last bytes of `file`.
fn tail(mut file: &File, most: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read = || {
        let length = file.metadata()?.len();
        file.seek(SeekFrom::Start(length.saturating_sub(most)))?;
        file.take(most).read_to_end(&mut bytes)
    };
    read().context("can't read what it printed")?;
    Ok(bytes)
}
