//! Runs a program to its end or its deadline, and leaves none of its processes behind.

mod tree;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use qrspi_model::{Cancel, Context, Result};

use self::tree::ProcessTree;
pub use self::tree::{CHECKOUT_VARIABLE, is_run_for};

/// A program that prints more than this is stopped.
pub const MAX_OUTPUT_BYTES: u64 = 64 << 20;

/// How a program ended.
#[derive(Clone, Copy, Debug)]
pub enum End {
    /// By itself.
    Exited(ExitStatus),
    /// It was stopped at this time limit.
    TimedOut(Duration),
    /// It was stopped for printing too much.
    Flooded,
    /// It was stopped because of what it printed.
    Stopped,
}

impl End {
    /// What went wrong, as it would follow the program's name.
    pub fn failure(&self) -> Option<String> {
        match self {
            Self::Exited(status) if status.success() => None,
            Self::Exited(status) => Some(
                status
                    .code()
                    .map_or("was killed by a signal".into(), |code| {
                        format!("exited with status {code}")
                    }),
            ),
            Self::TimedOut(limit) => Some(format!(
                "was stopped at its time limit of {} s",
                limit.as_secs()
            )),
            Self::Flooded => Some(format!(
                "was stopped for printing over {} MiB",
                MAX_OUTPUT_BYTES >> 20
            )),
            Self::Stopped => Some("was stopped".into()),
        }
    }

    /// Its exit status, if it ended by itself.
    pub fn code(&self) -> Option<i32> {
        match self {
            Self::Exited(status) => status.code(),
            _ => None,
        }
    }
}

/// Starts a command. A sandbox has its own way.
pub type Spawn<'a> = &'a dyn Fn(&mut Command) -> io::Result<Child>;

/// Takes a program's output as it comes, in whole lines, and may have it stopped.
pub type OnOutput<'a> = &'a mut dyn FnMut(&str) -> ControlFlow<()>;

/// What a program is given, and its limits.
pub struct Supervision<'a> {
    /// Its standard input.
    pub stdin: &'a str,
    /// A folder that it can read, to hold that input.
    pub temp_dir: &'a Path,
    /// Takes all that it prints. Unlike a pipe, a file can't fill up or be held open by a stray child.
    pub transcript: &'a Path,
    /// Takes its standard error, if that is not to go into the transcript.
    pub stderr: Option<&'a File>,
    /// How long it may take.
    pub timeout: Duration,
    /// How long it gets to end by itself, after an interrupt at its time limit. With zero it is killed at once.
    pub grace: Duration,
    /// Ends it early.
    pub cancel: &'a Cancel,
}

/// Runs `command`, and then kills whatever it has left running.
pub fn run(
    mut command: Command,
    how: &Supervision<'_>,
    spawn: Spawn<'_>,
    on_output: OnOutput<'_>,
) -> Result<End> {
    let failed = format!("can't run {}", command.get_program().to_string_lossy());
    let mut output = redirect(&mut command, how).context(&failed)?;
    let mut tree = ProcessTree::start(command, spawn).context(&failed)?;

    let started = Instant::now();
    let mut pause = Duration::from_millis(1);
    let mut is_interrupted = false;
    let end = loop {
        let status = tree.try_wait().context(&failed)?;
        let lines = output.read_lines(status.is_some()).context(&failed)?;
        let flow = if lines.is_empty() {
            ControlFlow::Continue(())
        } else {
            on_output(&lines)
        };
        how.cancel.check()?;
        let overtime = started.elapsed().checked_sub(how.timeout);
        match (status, overtime) {
            _ if output.is_flooded(how) => break End::Flooded,
            (Some(_), _) if is_interrupted => break End::TimedOut(how.timeout),
            (Some(status), _) => break End::Exited(status),
            (None, _) if flow.is_break() => break End::Stopped,
            (None, Some(overtime)) if overtime >= how.grace => break End::TimedOut(how.timeout),
            (None, Some(_)) if !is_interrupted => {
                tree.interrupt();
                is_interrupted = true;
            }
            (None, _) => tree.note_descendants(),
        }
        std::thread::sleep(pause);
        pause = (pause * 5 / 4).min(Duration::from_millis(100));
    };
    drop(tree);
    if matches!(end, End::Flooded) {
        let transcript = File::options().write(true).open(how.transcript);
        transcript
            .and_then(|file| file.set_len(MAX_OUTPUT_BYTES))
            .context(&failed)?;
    }
    Ok(end)
}

/// Points the command's input and output at files, and gives the reader of its output.
fn redirect(command: &mut Command, how: &Supervision<'_>) -> io::Result<OutputReader> {
    let mut stdin = tempfile::tempfile_in(how.temp_dir)?;
    stdin.write_all(how.stdin.as_bytes())?;
    stdin.rewind()?;
    let transcript = File::options()
        .append(true)
        .create(true)
        .open(how.transcript)?;
    let mut reader = File::open(how.transcript)?;
    reader.seek(SeekFrom::End(0))?;
    command
        .stdin(stdin)
        .stderr(how.stderr.unwrap_or(&transcript).try_clone()?)
        .stdout(transcript);
    Ok(OutputReader {
        file: reader.take(MAX_OUTPUT_BYTES),
        unfinished_line: Vec::new(),
    })
}

struct OutputReader {
    file: io::Take<File>,
    unfinished_line: Vec<u8>,
}

impl OutputReader {
    /// The whole lines that have been printed since the last call. Once the program `has_ended`, all the rest.
    fn read_lines(&mut self, has_ended: bool) -> io::Result<String> {
        let seen = self.unfinished_line.len();
        self.file.read_to_end(&mut self.unfinished_line)?;
        let last_break = self.unfinished_line[seen..]
            .iter()
            .rposition(|byte| *byte == b'\n');
        let end = if has_ended {
            self.unfinished_line.len()
        } else {
            last_break.map_or(0, |at| seen + at + 1)
        };
        let lines = String::from_utf8_lossy(&self.unfinished_line[..end]).into_owned();
        self.unfinished_line.drain(..end);
        Ok(lines)
    }

    fn is_flooded(&self, how: &Supervision<'_>) -> bool {
        let stderr_bytes = how
            .stderr
            .and_then(|file| file.metadata().ok())
            .map_or(0, |file| file.len());
        self.file.limit() == 0 || stderr_bytes > MAX_OUTPUT_BYTES
    }
}
