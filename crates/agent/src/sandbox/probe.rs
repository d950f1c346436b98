//! Tries whether a sandbox works on this machine.

use std::ffi::OsString;
use std::process::Command;

/// Runs a command that does nothing after the words `prefix`. If that fails, gives what it printed.
pub(super) fn try_prefix(prefix: &[OsString]) -> Result<(), String> {
    let Some((program, arguments)) = prefix.split_first() else {
        return Ok(());
    };
    let mut trial = Command::new(program);
    trial
        .args(arguments)
        .args(["/bin/sh", "-c", ":"])
        .current_dir("/")
        .env_clear();
    match trial.output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(String::from_utf8_lossy(&output.stderr).trim().into()),
        Err(error) => Err(error.to_string()),
    }
}
