//! What one run of a program is given.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use qrspi_io::process::Dialogue;
use qrspi_model::{Cancel, Job};

use super::grants::Grants;

/// One run of a program.
pub struct Launch<'a> {
    /// The program's path, and then its arguments.
    pub words: Vec<OsString>,
    /// Variables to set besides.
    pub variables: Vec<(String, OsString)>,
    /// What it gets that other programs don't.
    pub grants: Grants,
    /// Its working directory.
    pub dir: &'a Path,
    /// The other folder that it must be able to write to.
    pub exchange: &'a Path,
    /// Its standard input.
    pub stdin: &'a str,
    /// Takes the place of that, for a program that is talked to as it runs.
    pub dialogue: Option<Dialogue<'a>>,
    /// The file that takes all that it prints.
    pub transcript: &'a Path,
    /// How long it may take.
    pub timeout: Duration,
    /// How long it gets to end by itself when its time is up, or it is cancelled.
    pub grace: Duration,
    /// Ends it early.
    pub cancel: &'a Cancel,
}

impl<'a> Launch<'a> {
    /// The run of an agent's `program` for `job`, with the variables that describe the job.
    pub(crate) fn for_job(program: PathBuf, job: &Job<'a>, grants: Grants) -> Self {
        let mut launch = Self {
            words: vec![program.into()],
            variables: Vec::new(),
            grants,
            dir: job.dir,
            exchange: job.exchange,
            stdin: job.prompt,
            dialogue: None,
            transcript: job.transcript,
            timeout: job.timeout,
            grace: Duration::ZERO,
            cancel: job.cancel,
        };
        if let Some(instructions) = job.instructions {
            launch.grants.read.push(instructions.to_owned());
        }
        launch.env("QRSPI_TICKET", job.ticket.to_string());
        launch.env("QRSPI_STEP", job.step);
        launch.env("QRSPI_OUTPUT", job.output);
        let slice = job.slice.map(|number| number.to_string());
        launch.env("QRSPI_SLICE", slice.unwrap_or_default());
        if let Some(ask) = job.ask {
            launch.env("QRSPI_ASK", ask);
        }
        if let Some(model) = job.model {
            launch.env("QRSPI_MODEL", model);
        }
        if let Some(artifacts) = job.artifacts {
            launch.env("QRSPI_ARTIFACTS", artifacts);
        }
        launch
    }

    pub(crate) fn args<S: AsRef<OsStr>>(&mut self, arguments: impl IntoIterator<Item = S>) {
        for argument in arguments {
            self.words.push(argument.as_ref().to_owned());
        }
    }

    /// Sets a variable.
    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables
            .push((name.into(), value.as_ref().to_owned()));
    }
}
