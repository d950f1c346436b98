//! The process group that a program runs in. It dies with qrspi, even if qrspi is killed outright.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use process_wrap::std::{ChildWrapper, CommandWrap, ProcessGroup};

/// The script that leads the group. Its argument is the tag in the environment of the program.
///
/// Nothing is ever written to its input, so `read` returns only when qrspi has died. The script
/// then kills the processes that have the tag, with their descendants, and last the group. macOS
/// has no `/proc` to search for the tag, so there it starts from the members of the group.
const WATCHDOG: &str = r#"trap '' TERM INT
children() {
    if [ -d /proc/self ]; then cat /proc/"$1"/task/*/children; else pgrep -P "$1"; fi
}
end() {
    kill -STOP "$1"
    for child in $(children "$1"); do end "$child"; done
    kill -KILL "$1"
}
read -r _
for file in $(grep -lsz "^$1\$" /proc/[0-9]*/environ); do pid=${file#/proc/}; end "${pid%/*}"; done
[ -d /proc/self ] || for pid in $(pgrep -g $$); do [ "$pid" = $$ ] || end "$pid"; done
kill -TERM 0; sleep 1
kill -KILL 0"#;

/// A process group, led by a watchdog.
///
/// The group has the watchdog's id. Until the watchdog is reaped, no other process or group can
/// take that id, so a signal to the group never reaches a stranger.
pub(super) struct Group {
    watchdog: Box<dyn ChildWrapper>,
}

impl Group {
    /// Starts a group for a program whose environment will hold `tag`, written as `NAME=value`.
    pub fn start(tag: &str) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", WATCHDOG, "qrspi-watchdog", tag])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let watchdog = CommandWrap::from(shell)
            .wrap(ProcessGroup::leader())
            .spawn()?;
        Ok(Self { watchdog })
    }

    /// Makes `command` start in this group.
    pub fn add(&self, command: &mut Command) {
        // `ProcessGroup::attach_to` won't do: its child takes its own id for that of the group, and
        // so never sees the program end.
        command.process_group(self.watchdog.id().cast_signed());
    }

    /// Kills every process in the group.
    pub fn kill(&mut self) {
        // These fail only when the processes are gone already.
        let _ = self.watchdog.start_kill();
        // Waiting for the whole group would hang on a member that we may not kill, such as `sudo`.
        let _ = self.watchdog.inner_mut().wait();
    }

    /// Kills only the watchdog, so that the rest of the group can outlive qrspi.
    pub fn release(&mut self) {
        let _ = self.watchdog.inner_mut().kill();
    }
}
