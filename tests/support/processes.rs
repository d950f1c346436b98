//! Catching qrspi in the middle of a step.

use std::fs::File;
use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use super::{Run, World};

/// Waits for `holds`, for up to a minute.
#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..1200 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    panic!("never: {what}");
}

impl World {
    /// Starts `qrspi work T-1`, and returns once its agent is stuck in `step`, holding the lock
    /// `pid`.
    pub fn work_until_stuck_in(&self, step: &str) -> Child {
        self.on(
            step,
            &format!(
                r#"{}; while [ ! -e "$TEST_DIR/go" ]; do sleep 0.05; done"#,
                self.holding("pid")
            ),
        );
        let child = self
            .qrspi_command(&["work", "T-1"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        eventually("the agent starts", || self.path("pid").exists());
        child
    }

    pub fn unstick(&self) {
        std::fs::write(self.path("go"), "").unwrap();
    }

    /// Lets the stuck agent finish, and waits for qrspi.
    pub fn let_go(&self, qrspi: Child) -> Run {
        self.unstick();
        Run::ended(
            qrspi.wait_with_output().unwrap(),
            self.path("").components().as_path(),
        )
    }

    /// A script that makes the file `name`, locked for as long as the shell or any child of it
    /// lives. A process's id would not do, since a sandbox has ids of its own.
    pub fn holding(&self, name: &str) -> String {
        format!(
            r#"exec 9>"{0}.new"; flock 9; mv "{0}.new" "{0}""#,
            self.path(name).display()
        )
    }

    pub fn is_alive(&self, name: &str) -> bool {
        File::open(self.path(name)).unwrap().try_lock().is_err()
    }

    /// A script that starts the processes `child`, `orphan` and `disguised`, each harder to find
    /// than the last.
    pub fn strays(&self) -> String {
        let stray = |name: &str| format!("sh -c '{}; exec sleep 600'", self.holding(name));
        let child = stray("child");
        let orphan = stray("orphan");
        let disguised = stray("disguised");
        format!("trap '' TERM; {child} & (setsid {orphan} &); env -i setsid {disguised} & wait")
    }

    /// Has `script` run in place of git, which it finds in `$real`.
    pub fn replace_git(&self, script: &str) {
        std::fs::write(
            self.path("shim"),
            format!("#!/bin/sh\nreal=$TEST_DIR/real/git\n{script}"),
        )
        .unwrap();
        self.sh(
            r#"cd "$TEST_DIR"; mkdir real; mv bin/git real/git; cp shim bin/git; chmod +x bin/git"#,
        );
    }
}

/// Runs `each` on all of `items`, on `threads` threads.
pub fn side_by_side<T: Send>(
    threads: usize,
    items: impl Iterator<Item = T> + Send,
    each: impl Fn(T) + Sync,
) {
    let items = Mutex::new(items);
    let next = || items.lock().unwrap().next();
    std::thread::scope(|scope| {
        (0..threads).for_each(|_| drop(scope.spawn(|| std::iter::from_fn(next).for_each(&each))))
    });
}
