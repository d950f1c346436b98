//! Collects what a program prints in files, and reads it back as it comes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::Command;

use super::end::MAX_OUTPUT_BYTES;

/// The output of one run of a program.
pub(super) struct Output<'a> {
    transcript: File,
    stderr: Option<&'a File>,
    /// Reads the transcript from where this run began, up to the limit.
    reader: io::Take<File>,
    unfinished_line: Vec<u8>,
}

impl<'a> Output<'a> {
    /// Makes `command` append its output to `transcript`. Its standard error goes there too, unless
    /// `stderr` is given.
    pub fn redirect(
        command: &mut Command,
        transcript: &Path,
        stderr: Option<&'a File>,
    ) -> io::Result<Self> {
        let writer = File::options().append(true).create(true).open(transcript)?;
        let mut reader = File::open(transcript)?;
        reader.seek(SeekFrom::End(0))?;
        command.stdout(writer.try_clone()?);
        command.stderr(stderr.unwrap_or(&writer).try_clone()?);
        Ok(Self {
            transcript: writer,
            stderr,
            reader: reader.take(MAX_OUTPUT_BYTES),
            unfinished_line: Vec::new(),
        })
    }

    /// The whole lines that were printed since the last call. Once the program `has_ended`, this
    /// includes a last line that has no line break.
    pub fn read_lines(&mut self, has_ended: bool) -> io::Result<String> {
        // The earlier bytes hold no line break, so only the new ones are searched.
        let searched = self.unfinished_line.len();
        self.reader.read_to_end(&mut self.unfinished_line)?;
        let new_bytes = &self.unfinished_line[searched..];
        let end = if has_ended {
            self.unfinished_line.len()
        } else {
            let last_break = new_bytes.iter().rposition(|byte| *byte == b'\n');
            last_break.map_or(0, |index| searched + index + 1)
        };
        let lines = String::from_utf8_lossy(&self.unfinished_line[..end]).into_owned();
        self.unfinished_line.drain(..end);
        Ok(lines)
    }

    /// Whether the program has printed too much, to either file.
    pub fn is_over_limit(&self) -> bool {
        let stderr = self.stderr.and_then(|file| file.metadata().ok());
        self.reader.limit() == 0 || stderr.is_some_and(|file| file.len() > MAX_OUTPUT_BYTES)
    }

    /// Cuts the transcript down to the limit.
    pub fn truncate(&self) -> io::Result<()> {
        let length = self.transcript.metadata()?.len();
        self.transcript.set_len(length.min(MAX_OUTPUT_BYTES))
    }
}
