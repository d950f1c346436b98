//! A program and all that it starts, wherever those processes hide.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, Signal, System, UpdateKind};

use super::Spawn;

/// Tells an agent's processes, and theirs, which checkout they work for.
pub const CHECKOUT_VARIABLE: &str = "QRSPI_CHECKOUT";

/// How often the descendants of a running program are noted.
const CENSUS_INTERVAL: Duration = Duration::from_secs(1);

/// Leads the program's process group, and kills it when told to, or when its input ends because qrspi itself has been
/// killed. In that case it also kills the strays, as well as a shell can. macOS has no `/proc`, so there it starts
/// from the members of the group.
const WATCHDOG: &str = r#"trap '' TERM INT
children() {
    if [ -d /proc/self ]; then cat /proc/"$1"/task/*/children; else pgrep -P "$1"; fi
}
end() {
    kill -STOP "$1"
    for child in $(children "$1"); do end "$child"; done
    kill -KILL "$1"
}
read -r _ || {
    for file in $(grep -lsz "^$1\$" /proc/[0-9]*/environ); do pid=${file#/proc/}; end "${pid%/*}"; done
    [ -d /proc/self ] || for pid in $(pgrep -g $$); do [ "$pid" = $$ ] || end "$pid"; done
    kill -TERM 0; sleep 1
}
kill -KILL 0"#;

/// A running program and its descendants. Dropping this kills them.
pub(super) struct ProcessTree {
    watchdog: Child,
    program: Option<Child>,
    /// A variable that its processes inherit, by which those that left its process group are found.
    tag: String,
    /// The descendants seen so far, each with its start time, since ids are reused. This finds the ones that have lost
    /// both their parent and the tag, or whose environment the system does not show.
    seen: HashSet<(Pid, u64)>,
    last_census: Instant,
}

impl ProcessTree {
    pub fn start(mut command: Command, spawn: Spawn<'_>) -> io::Result<Self> {
        let run_id = format!("{:016x}", fastrand::u64(..));
        let tag = format!("QRSPI_RUN={run_id}");
        let mut watchdog = Command::new("/bin/sh");
        watchdog
            .args(["-c", WATCHDOG, "qrspi-watchdog", &tag])
            .env_clear()
            .process_group(0);
        let watchdog = watchdog
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        command
            .env("QRSPI_RUN", &run_id)
            .process_group(watchdog.id().cast_signed());

        let mut tree = Self {
            watchdog,
            program: None,
            tag,
            seen: HashSet::new(),
            last_census: Instant::now(),
        };
        tree.program = Some(spawn(&mut command)?);
        Ok(tree)
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.program.as_mut().map_or(Ok(None), Child::try_wait)
    }

    /// Notes the program's descendants, unless that was done a moment ago.
    pub fn note_descendants(&mut self) {
        if self.last_census.elapsed() < CENSUS_INTERVAL {
            return;
        }
        let system = list_processes(ProcessRefreshKind::nothing().without_tasks());
        self.seen = self.members(&system).into_iter().map(identity).collect();
        self.last_census = Instant::now();
    }

    /// Sends the signal of Ctrl-C.
    pub fn interrupt(&mut self) {
        let system = list_processes(with_environment());
        // Bubblewrap would die of it, and take the program along before that could answer.
        for process in self
            .members(&system)
            .into_iter()
            .filter(|process| process.name() != "bwrap")
        {
            process.kill_with(Signal::Interrupt);
        }
    }

    /// The processes that come from the program.
    fn members<'s>(&mut self, system: &'s System) -> Vec<&'s Process> {
        let is_running = matches!(self.try_wait(), Ok(None));
        let root = self.program.as_ref().filter(|_| is_running).map(Child::id);
        let is_known = |process: &Process| {
            Some(process.pid().as_u32()) == root
                || self.seen.contains(&identity(process))
                || process
                    .environ()
                    .iter()
                    .any(|variable| *variable == *self.tag)
        };
        let is_member = |process: &&Process| {
            let ancestors =
                std::iter::successors(Some(*process), |process| system.process(process.parent()?));
            ancestors.take(1000).any(is_known)
        };
        system.processes().values().filter(is_member).collect()
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let system = list_processes(with_environment());
        for process in self.members(&system) {
            process.kill();
        }
        // These fail only when the process is gone already.
        let _ = self
            .watchdog
            .stdin
            .take()
            .map(|mut orders| orders.write_all(b"\n"));
        let _ = self.watchdog.wait();
        let _ = self
            .program
            .as_mut()
            .map(|program| program.kill().and_then(|()| program.wait()));
    }
}

/// Whether this process comes from an agent of `checkout`, or from a command that runs its code, even if its own
/// variables have been cleared.
pub fn is_run_for(checkout: &Path) -> bool {
    let tag = [OsStr::new(CHECKOUT_VARIABLE), checkout.as_os_str()].join(OsStr::new("="));
    let mut system = System::new();
    let mut next = Some(Pid::from_u32(std::process::id()));
    for _ in 0..1000 {
        let Some(pid) = next else { break };
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            true,
            with_environment(),
        );
        let process = system.process(pid);
        if process.is_some_and(|process| process.environ().contains(&tag)) {
            return true;
        }
        next = process.and_then(Process::parent);
    }
    false
}

fn identity(process: &Process) -> (Pid, u64) {
    (process.pid(), process.start_time())
}

fn list_processes(details: ProcessRefreshKind) -> System {
    let mut system = System::new();
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    system
}

fn with_environment() -> ProcessRefreshKind {
    ProcessRefreshKind::nothing()
        .without_tasks()
        .with_environ(UpdateKind::Always)
}
