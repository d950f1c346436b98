//! What a run of a program printed, and how it ended.

use std::fmt;
use std::process::Command;

use serde_json::Value;

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Runs `command`, writing `root` as `$ROOT` in what it prints.
    pub fn of(command: &mut Command, root: &std::path::Path) -> Self {
        Self::ended(command.output().unwrap(), root)
    }

    pub fn ended(output: std::process::Output, root: &std::path::Path) -> Self {
        let text =
            |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(root.to_str().unwrap(), "$ROOT");
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{self}");
        self
    }

    /// Asserts the exit status, and that standard error holds `words`.
    #[track_caller]
    pub fn fails(self, code: i32, words: &str) -> Self {
        assert!(
            self.code == Some(code) && self.stderr.contains(words),
            "expected exit {code} and {words:?}:\n{self}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{self}"))
    }

    /// Each line of standard output as JSON.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

/// The whole run, with commit ids blanked.
impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!(
            "{}{}[exit {}]",
            self.stderr,
            self.stdout,
            self.code.unwrap_or(-1)
        );
        f.write_str(
            &regex::Regex::new(r"\b[0-9a-f]{7}\b")
                .unwrap()
                .replace_all(&text, "<head>"),
        )
    }
}
