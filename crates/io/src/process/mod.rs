//! Runs a program to its end or its deadline, and leaves none of its processes behind.

mod end;
mod group;
mod limited;
mod output;
mod peer;
mod tree;

use std::fs::File;
use std::io::{self, PipeReader, Seek, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use qrspi_model::{Cancel, Context, Error, Result};

pub use self::end::{End, MAX_OUTPUT_BYTES, SpawnError};
pub use self::limited::output_within;
use self::output::Output;
pub use self::peer::is_from_agent;
use self::tree::ProcessTree;
pub use self::tree::{CHECKOUT_VARIABLE, Spawn, is_run_for};

/// A file gives no sign when it grows, so the output is polled. The pause starts short, so that a
/// quick program costs little time, and grows to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Takes a program's output as it comes, in whole lines. Returning `Break` stops the program.
pub type OnOutput<'a> = &'a mut dyn FnMut(&str) -> ControlFlow<()>;

/// What a program is given, and its limits.
pub struct Supervision<'a> {
    /// Its standard input.
    pub stdin: &'a str,
    /// Takes the place of that, for a program that is talked to as it runs.
    pub dialogue: Option<Dialogue<'a>>,
    /// A folder that it can read, to hold that input.
    pub temp_dir: &'a Path,
    /// Takes all that it prints. Unlike a pipe, a file can't fill up or be held open by a stray
    /// child.
    pub transcript: &'a Path,
    /// Takes its standard error, if that is not to go into the transcript.
    pub stderr: Option<&'a File>,
    /// How long it may take.
    pub timeout: Duration,
    /// How long it gets to end by itself, after an interrupt at its time limit or on a
    /// cancellation. With zero it is killed at once.
    pub grace: Duration,
    /// Ends it early.
    pub cancel: &'a Cancel,
}

/// How a program is talked to as it runs.
#[derive(Clone, Copy)]
pub struct Dialogue<'a> {
    /// Its standard input.
    pub input: &'a PipeReader,
    /// Takes its standard error, which must not mix with its messages.
    pub stderr: &'a File,
    /// Whether it is to be stopped now, as at its time limit.
    pub must_stop: &'a dyn Fn() -> bool,
    /// Takes the place of an interrupt.
    pub ask_to_stop: &'a dyn Fn(),
}

/// What becomes of the processes that a program leaves running when it ends by itself.
#[derive(Clone, Copy, PartialEq)]
enum Daemons {
    Kill,
    Keep,
}

/// Runs `command`, and then kills whatever it has left running.
///
/// If the program can't be started, the error has a [`SpawnError`] as its source.
pub fn run(
    command: Command,
    how: &Supervision<'_>,
    spawn: Spawn<'_>,
    on_output: OnOutput<'_>,
) -> Result<End> {
    supervise(command, how, spawn, on_output, Daemons::Kill)
}

/// Like [`run`], for a program that the user trusts. If it ends by itself, a daemon that it has
/// started, such as `gpg-agent`, lives on to serve its next run.
pub fn run_keeping_daemons(command: Command, how: &Supervision<'_>) -> Result<End> {
    let mut ignore_output = |_: &str| ControlFlow::Continue(());
    supervise(
        command,
        how,
        &Command::spawn,
        &mut ignore_output,
        Daemons::Keep,
    )
}

fn supervise(
    mut command: Command,
    how: &Supervision<'_>,
    spawn: Spawn<'_>,
    on_output: OnOutput<'_>,
    daemons: Daemons,
) -> Result<End> {
    let program = Path::new(command.get_program());
    // Arguments, variables and output may hold secrets, so only the file's name is traced.
    let name = program.file_name().unwrap_or_default();
    let _span = tracing::debug_span!("process", program = %name.display()).entered();
    let cant_run = format!("can't run {}", program.display());

    match how.dialogue {
        Some(dialogue) => command.stdin(dialogue.input.try_clone().context(&cant_run)?),
        None => command.stdin(input_file(how).context(&cant_run)?),
    };
    let mut output =
        Output::redirect(&mut command, how.transcript, how.stderr).context(&cant_run)?;
    let mut tree = ProcessTree::new().context(&cant_run)?;
    tree.start(command, spawn).map_err(|cause| {
        Error::failed(&cant_run)
            .because(&cause)
            .with_source(SpawnError(cause))
    })?;

    let started = Instant::now();
    let end = wait(&mut tree, &mut output, how, on_output, &cant_run)?;
    tracing::debug!(?end, elapsed = ?started.elapsed(), "ended");

    if daemons == Daemons::Keep && matches!(end, End::Exited(_)) {
        tree.release();
    } else {
        drop(tree);
    }
    if matches!(end, End::Flooded) {
        output.truncate().context(&cant_run)?;
    }
    Ok(end)
}

fn input_file(how: &Supervision<'_>) -> io::Result<File> {
    let mut file = tempfile::tempfile_in(how.temp_dir)?;
    file.write_all(how.stdin.as_bytes())?;
    file.rewind()?;
    Ok(file)
}

/// Passes on the program's output until the program ends, or until it must be stopped.
fn wait(
    tree: &mut ProcessTree,
    output: &mut Output<'_>,
    how: &Supervision<'_>,
    on_output: OnOutput<'_>,
    cant_run: &str,
) -> Result<End> {
    let started = Instant::now();
    let mut pause = FIRST_PAUSE;
    let mut interrupted_at: Option<Instant> = None;
    loop {
        let status = tree.try_wait().context(cant_run)?;
        let lines = output.read_lines(status.is_some()).context(cant_run)?;
        let is_told_to_stop = !lines.is_empty() && on_output(&lines).is_break();
        let must_stop = how.dialogue.is_some_and(|dialogue| (dialogue.must_stop)());
        let is_due = must_stop || how.cancel.check().is_err() || started.elapsed() >= how.timeout;
        let waited = interrupted_at.map_or(Duration::ZERO, |at| at.elapsed());
        let is_out_of_time = is_due && waited >= how.grace;

        let end = match status {
            _ if output.is_over_limit() => Some(End::Flooded),
            Some(status) if interrupted_at.is_none() => Some(End::Exited(status)),
            Some(_) => Some(End::TimedOut(how.timeout)),
            None if is_told_to_stop && interrupted_at.is_none() => Some(End::Stopped),
            None if is_told_to_stop || is_out_of_time => Some(End::TimedOut(how.timeout)),
            None => None,
        };
        if let Some(end) = end {
            how.cancel.check()?;
            return Ok(end);
        }
        if is_due && interrupted_at.is_none() {
            interrupted_at = Some(Instant::now());
            match how.dialogue {
                Some(dialogue) => (dialogue.ask_to_stop)(),
                None => tree.interrupt(),
            }
        }
        tree.record_descendants();

        // If this is cancelled, the next round passes on the last of the output.
        if how.cancel.sleep(pause).is_err() && interrupted_at.is_some() {
            std::thread::sleep(pause);
        }
        pause = (pause * 5 / 4).min(LONGEST_PAUSE);
    }
}
