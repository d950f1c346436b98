//! A program and all the processes that it starts, also those that leave its process group.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, Signal, System, UpdateKind};

use super::group::Group;

/// Tells an agent's processes, and their descendants, which checkout they work for.
pub const CHECKOUT_VARIABLE: &str = "QRSPI_CHECKOUT";

/// Holds a random id for each run of a program.
const RUN_VARIABLE: &str = "QRSPI_RUN";

/// How often the descendants of a running program are recorded.
const SCAN_INTERVAL: Duration = Duration::from_secs(1);

/// Bounds a walk from child to parent, which could loop if an id is reused while it is read.
const MAX_ANCESTORS: usize = 1000;

/// Starts a command. A sandbox has its own way to do so.
pub type Spawn<'a> = &'a dyn Fn(&mut Command) -> io::Result<Child>;

/// A process's id and its start time. The id alone is not enough, since ids are reused.
type ProcessKey = (Pid, u64);

/// A program and its descendants. Dropping this kills them, unless it was released.
pub(super) struct ProcessTree {
    group: Group,
    /// `None` until the program has started.
    program: Option<Child>,
    run_id: String,
    /// The descendants seen so far. This finds the ones that have lost both their parent and the
    /// run's id, or whose environment the system does not show.
    seen: HashSet<ProcessKey>,
    last_scan: Instant,
    is_released: bool,
}

impl ProcessTree {
    /// A tree that has no program yet.
    pub fn new() -> io::Result<Self> {
        let run_id = format!("{:016x}", fastrand::u64(..));
        Ok(Self {
            group: Group::start(&run_tag(&run_id))?,
            program: None,
            run_id,
            seen: HashSet::new(),
            last_scan: Instant::now(),
            is_released: false,
        })
    }

    /// Starts the program.
    pub fn start(&mut self, mut command: Command, spawn: Spawn<'_>) -> io::Result<()> {
        command.env(RUN_VARIABLE, &self.run_id);
        self.group.add(&mut command);
        self.program = Some(spawn(&mut command)?);
        Ok(())
    }

    /// The program's exit status, once it has ended.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        match &mut self.program {
            Some(program) => program.try_wait(),
            None => Ok(None),
        }
    }

    /// Records the program's descendants, unless that was done a moment ago.
    pub fn record_descendants(&mut self) {
        if self.last_scan.elapsed() < SCAN_INTERVAL {
            return;
        }
        let system = list_processes(ProcessRefreshKind::nothing().without_tasks());
        self.seen = self.members(&system).into_iter().map(key_of).collect();
        self.last_scan = Instant::now();
    }

    /// Sends the signal of Ctrl-C to the program and its descendants.
    pub fn interrupt(&mut self) {
        let system = list_processes(with_environment());
        for process in self.members(&system) {
            // Bubblewrap would die of it, and take the program along before that could answer.
            if process.name() != "bwrap" {
                process.kill_with(Signal::Interrupt);
            }
        }
    }

    /// Lets whatever the program has left running live on. The program must have ended.
    pub fn release(mut self) {
        self.is_released = true;
    }

    /// The program and its descendants, among the processes of `system`.
    ///
    /// Parents come first, since a shell that saw its child die would go on to its next command.
    fn members<'s>(&mut self, system: &'s System) -> Vec<&'s Process> {
        let program_id = self.running_program_id();
        let tag = run_tag(&self.run_id);
        let is_known_member = |process: &Process| {
            Some(process.pid().as_u32()) == program_id
                || self.seen.contains(&key_of(process))
                || has_variable(process, OsStr::new(&tag))
        };
        let mut members: Vec<_> = system
            .processes()
            .values()
            .filter(|process| with_ancestors(system, process).any(is_known_member))
            .collect();
        members.sort_by_cached_key(|process| with_ancestors(system, process).count());
        members
    }

    /// `None` once the program has ended, since another process may then take its id.
    fn running_program_id(&mut self) -> Option<u32> {
        let program = self.program.as_mut()?;
        let is_running = matches!(program.try_wait(), Ok(None));
        is_running.then(|| program.id())
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        if self.is_released {
            self.group.release();
            return;
        }
        let system = list_processes(with_environment());
        for process in self.members(&system) {
            process.kill();
        }
        self.group.kill();
        if let Some(program) = &mut self.program
            && program.kill().is_ok()
        {
            let _ = program.wait();
        }
    }
}

/// Whether this process comes from an agent of `checkout`, or from a command that runs its code,
/// even if its own variables have been cleared.
pub fn is_run_for(checkout: &Path) -> bool {
    let tag = [OsStr::new(CHECKOUT_VARIABLE), checkout.as_os_str()].join(OsStr::new("="));
    let mut system = System::new();
    let mut pid = Pid::from_u32(std::process::id());
    for _ in 0..MAX_ANCESTORS {
        let only_this = ProcessesToUpdate::Some(&[pid]);
        system.refresh_processes_specifics(only_this, true, with_environment());
        let Some(process) = system.process(pid) else {
            return false;
        };
        if has_variable(process, &tag) {
            return true;
        }
        let Some(parent) = process.parent() else {
            return false;
        };
        pid = parent;
    }
    false
}

/// The ids of the processes that come from any agent, or from a command that runs an agent's code.
pub(super) fn processes_of_agents() -> Vec<u32> {
    let start = format!("{CHECKOUT_VARIABLE}=");
    let is_tag =
        |entry: &std::ffi::OsString| entry.as_encoded_bytes().starts_with(start.as_bytes());
    let system = list_processes(with_environment());
    // An agent that has started this very process is not one that it keeps out.
    let this = system.process(Pid::from_u32(std::process::id()));
    let own_line = this.iter().flat_map(|it| with_ancestors(&system, it));
    let own_line: HashSet<_> = own_line.map(Process::pid).collect();
    let is_tagged = |it: &Process| !own_line.contains(&it.pid()) && it.environ().iter().any(is_tag);
    let processes = system.processes().values();
    processes
        .filter(|process| with_ancestors(&system, process).any(is_tagged))
        .map(|process| process.pid().as_u32())
        .collect()
}

/// Sends `signal` to the process with this `id`, and to its descendants.
pub(super) fn signal_with_descendants(id: u32, signal: Signal) {
    let system = list_processes(ProcessRefreshKind::nothing().without_tasks());
    for process in system.processes().values() {
        if with_ancestors(&system, process).any(|it| it.pid().as_u32() == id) {
            process.kill_with(signal);
        }
    }
}

/// The entry that the processes of a run inherit in their environment.
fn run_tag(run_id: &str) -> String {
    format!("{RUN_VARIABLE}={run_id}")
}

/// Whether `entry`, written as `NAME=value`, is in the environment of `process`.
fn has_variable(process: &Process, entry: &OsStr) -> bool {
    process.environ().iter().any(|other| other == entry)
}

/// `process`, then its parent, and so on up.
fn with_ancestors<'s>(
    system: &'s System,
    process: &'s Process,
) -> impl Iterator<Item = &'s Process> {
    std::iter::successors(Some(process), |child| system.process(child.parent()?))
        .take(MAX_ANCESTORS)
}

fn key_of(process: &Process) -> ProcessKey {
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
