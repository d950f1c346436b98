//! Kills qrspi at a chosen write to git or to a server.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::support::{Passing, World, relay};

const REST_WRITES: [&[u8]; 3] = [b"POST /api/v3/", b"POST /api/v4/", b"PUT /api/v4/"];

/// Stands in for git. It numbers the calls that write as [`Fuse::lets_by`] numbers requests, in the
/// same file.
const GIT: &str = r#"case $1 in push | update-ref | worktree | read-tree | update-index | clean | pack-refs) ;; *) exec "$real" "$@" ;; esac
[ -n "$FUSED" ] || exec "$real" "$@"
read -r made fatal when <"$TEST_DIR/fuse"
echo "$((made + 1)) $fatal $when" >"$TEST_DIR/fuse"
[ $((made + 1)) = "$fatal" ] || exec "$real" "$@"
[ "$when" = before ] || "$real" "$@"
kill -KILL $PPID"#;

/// Where each run of a lifecycle dies, and who carries on.
#[derive(Clone, Copy, Debug)]
pub struct Crash {
    /// The number of the write, within the run; 0 for none.
    pub write: usize,
    pub when: &'static str,
    pub fresh_clone: bool,
}

/// Kills the running qrspi at one of its requests.
pub struct Fuse {
    file: PathBuf,
    pid: AtomicUsize,
    at_next_reply: AtomicBool,
    pub requests: AtomicUsize,
}

impl Crash {
    pub const NONE: Self = Self {
        write: 0,
        when: "never",
        fresh_clone: false,
    };

    /// Every way to die at one of the first `most` writes, or only a sample unless this is a soak.
    pub fn up_to(most: usize) -> Vec<Self> {
        let ways = [
            ("before", false),
            ("after", false),
            ("before", true),
            ("after", true),
        ];
        let at = |write, (when, fresh_clone)| Self {
            write,
            when,
            fresh_clone,
        };
        let mut rng = fastrand::Rng::with_seed(1);
        let every = std::env::var("EVERY").map_or(1, |number| number.parse().unwrap());
        match super::is_soak() {
            true => (1..=most)
                .flat_map(|write| ways.map(|way| at(write, way)))
                .step_by(every)
                .collect(),
            false => ways.map(|way| at(rng.usize(1..most / 2), way)).into(),
        }
    }
}

impl Fuse {
    /// Puts one before the git of `world`.
    pub fn install(world: &World) -> Arc<Self> {
        let fuse = Self {
            file: world.path("fuse"),
            pid: Default::default(),
            at_next_reply: Default::default(),
            requests: Default::default(),
        };
        fuse.disarm();
        world.replace_git(GIT);
        Arc::new(fuse)
    }

    /// An address that leads to `url` by way of this.
    pub fn before(self: &Arc<Self>, url: &str) -> String {
        let server = url.split('/').nth(2).unwrap();
        let fuse = self.clone();
        url.replace(
            server,
            &relay(server, move |passing| fuse.lets_by(passing)).to_string(),
        )
    }

    /// Works the ticket until it waits, through `crash`. Gives the writes of the first try, and
    /// whether that died.
    pub fn work(&self, world: &mut World, crash: Crash) -> (usize, bool) {
        fs::write(&self.file, format!("0 {} {}\n", crash.write, crash.when)).unwrap();
        let mut command = world.qrspi_command(&["work", "T-1"]);
        let child = command
            .env("FUSED", "yes")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        self.pid.store(child.id() as usize, Ordering::SeqCst);
        let run = world.let_go(child);
        let writes = self.read().0;
        self.disarm();
        if run.code.is_some() {
            run.ok();
            return (writes, false);
        }
        if crash.fresh_clone {
            *world = world.clone_with("");
            let_lease_lapse(world);
        }
        world.qrspi("work T-1").ok();
        (writes, true)
    }

    fn disarm(&self) {
        fs::write(&self.file, "0 0 never\n").unwrap();
    }

    fn read(&self) -> (usize, usize, String) {
        let text = fs::read_to_string(&self.file).unwrap();
        let words: Vec<_> = text.split_whitespace().collect();
        (
            words[0].parse().unwrap(),
            words[1].parse().unwrap(),
            words[2].into(),
        )
    }

    fn lets_by(&self, passing: Passing<'_>) -> bool {
        let is_fatal = match passing {
            Passing::Reply => self.at_next_reply.swap(false, Ordering::SeqCst),
            Passing::Request(bytes)
                if String::from_utf8_lossy(bytes).contains("mutation ")
                    || REST_WRITES.iter().any(|start| bytes.starts_with(start)) =>
            {
                self.requests.fetch_add(1, Ordering::SeqCst);
                let (made, fatal, when) = self.read();
                fs::write(&self.file, format!("{} {fatal} {when}\n", made + 1)).unwrap();
                self.at_next_reply
                    .store(made + 1 == fatal && when == "after", Ordering::SeqCst);
                made + 1 == fatal && when == "before"
            }
            Passing::Request(_) => false,
        };
        if is_fatal {
            Command::new("kill")
                .args(["-KILL", &self.pid.load(Ordering::SeqCst).to_string()])
                .status()
                .unwrap();
        }
        !is_fatal
    }
}

/// Does to the ledger what a quarter of an hour would.
fn let_lease_lapse(world: &World) {
    world.sh(r#"git fetch -q origin refs/qrspi/open/T-1 2>/dev/null || exit 0
        blob=$(git show FETCH_HEAD:ledger.json | sed 's/"until": [0-9]*/"until": 0/' | git hash-object -w --stdin)
        tree=$(printf '100644 blob %s\tledger.json' "$blob" | git mktree)
        git push -q origin "$(git commit-tree -p FETCH_HEAD -m lease "$tree"):refs/qrspi/open/T-1""#);
}
