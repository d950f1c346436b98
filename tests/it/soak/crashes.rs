//! `kill -9`, before and after each write to git, the forge and the tracker.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use qrspi_sim::github::{Outcome, Trigger};
use qrspi_sim::linear::{self, Linear};

use super::{is_soak, threads};
use crate::support::{Hub, Passing, World, eventually, relay, side_by_side};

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
struct Crash {
    /// The number of the write, within the run; 0 for none.
    write: usize,
    when: &'static str,
    fresh_clone: bool,
}

/// Kills the running qrspi at one of its requests.
struct Fuse {
    file: PathBuf,
    pid: AtomicUsize,
    at_next_reply: AtomicBool,
    requests: AtomicUsize,
}

impl Fuse {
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
                    || bytes.starts_with(b"POST /api/v3/") =>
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

/// A ticket on Linear, with its PRs on GitHub.
struct Scene {
    hub: Hub,
    linear: Linear,
    fuse: Arc<Fuse>,
}

impl Scene {
    fn new() -> Self {
        let mut hub = Hub::with("", "check_wait = '0s'\nlabels = ['agent']");
        let linear = Linear::start().unwrap();
        linear.add_team("T");
        linear.add_issue("T", "A title");
        let fuse = Arc::new(Fuse {
            file: hub.path("fuse"),
            pid: Default::default(),
            at_next_reply: Default::default(),
            requests: Default::default(),
        });
        let fused = |url: &str| {
            let server = url.split('/').nth(2).unwrap();
            let fuse = fuse.clone();
            url.replace(
                server,
                &relay(server, move |passing| fuse.lets_by(passing)).to_string(),
            )
        };
        hub.world.forge = hub.forge.replace(hub.gh.url(), &fused(hub.gh.url()));
        hub.world
            .env
            .push(("LINEAR_API_KEY".into(), linear::API_KEY.into()));
        hub.configure(&format!(
            "reviewers = ['reviewer']\n[tracker]\nkind = 'linear'\nurl = '{}'",
            fused(linear.url())
        ));
        hub.share();
        // Its usual answers name the comments' ids, which the revision log would carry into the
        // tree.
        hub.on("revise", r#"echo Done. >"$QRSPI_OUTPUT""#);

        fs::write(&fuse.file, "0 0 never\n").unwrap();
        hub.replace_git(GIT);
        hub.qrspi("ticket select T-1").ok();
        Self { hub, linear, fuse }
    }

    /// Works the ticket until it waits, through `crash`. Gives the writes of the first try, and
    /// whether that died.
    fn work(&mut self, crash: Crash) -> (usize, bool) {
        fs::write(
            &self.fuse.file,
            format!("0 {} {}\n", crash.write, crash.when),
        )
        .unwrap();
        let mut command = self.hub.qrspi_command(&["work", "T-1"]);
        let child = command
            .env("FUSED", "yes")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        self.fuse.pid.store(child.id() as usize, Ordering::SeqCst);
        let run = self.hub.let_go(child);
        let writes = self.fuse.read().0;
        if run.code.is_some() {
            run.ok();
            return (writes, false);
        }
        if crash.fresh_clone {
            self.hub.world = self.hub.clone_with("");
            let_lease_lapse(&self.hub);
        }
        self.hub.qrspi("work T-1").ok();
        (writes, true)
    }

    /// All that people can see once it has landed.
    fn outcome(&self) -> String {
        let pulls = self.hub.gh.pulls().into_iter().map(|pull| {
            let threads = pull.threads.iter().map(|thread| thread.comments.len());
            let said = (pull.comments.len(), Vec::from_iter(threads));
            format!(
                "{} {:?}, comments {said:?}, asked {:?}, {:?}\n",
                pull.head, pull.state, pull.requested, pull.labels
            )
        });
        let issue = self.linear.issue("T-1");
        let tree = self.hub.at("main", "ls-tree -r @ | grep -v config.toml");
        let branches = self.hub.branches();
        format!(
            "{tree}\n{branches:?}\n{}{} with {} links",
            String::from_iter(pulls),
            issue.state,
            issue.attachments.len()
        )
    }
}

/// Does to the ledger what a quarter of an hour would.
fn let_lease_lapse(world: &World) {
    world.sh(r#"git fetch -q origin refs/qrspi/open/T-1 2>/dev/null || exit 0
        blob=$(git show FETCH_HEAD:ledger.json | sed 's/"until": [0-9]*/"until": 0/' | git hash-object -w --stdin)
        tree=$(printf '100644 blob %s\tledger.json' "$blob" | git mktree)
        git push -q origin "$(git commit-tree -p FETCH_HEAD -m lease "$tree"):refs/qrspi/open/T-1""#);
}

/// Takes a ticket through a revision, a reset, a landing that is put back and one that is not. Gives what
/// [`Scene::work`] says of each.
fn lifecycle(scene: &mut Scene, crash: Crash) -> Vec<(usize, bool)> {
    let approve = |hub: &Hub, layers: &[&str]| {
        layers
            .iter()
            .for_each(|layer| _ = hub.reviewer().approve(hub.number(layer)))
    };
    let mut runs = vec![scene.work(crash)];
    scene.hub.reviewer().comment(1, "Why?");
    let thread = scene
        .hub
        .reviewer()
        .start_thread(1, ".qrspi/T-1/design.md", 1, "And this?");
    runs.push(scene.work(crash));
    scene.hub.reviewer().resolve(thread);
    approve(&scene.hub, &["design"]);
    runs.push(scene.work(crash));
    scene.hub.reviewer().request_changes(1, "Again.");
    runs.push(scene.work(crash));
    for layer in ["design", "plan"] {
        approve(&scene.hub, &[layer]);
        runs.push(scene.work(crash));
    }

    // A check that never ends holds the landing, until a person's commit has it put back.
    let hub = &scene.hub;
    approve(hub, &["slice-1", "slice-2"]);
    hub.gh
        .workflow("ci", Trigger::TrunkOnly, |_| Outcome::Pending);
    runs.push(scene.work(crash));
    scene
        .hub
        .reviewer()
        .commit("T-1/slice-2", "mine.txt", "mine");
    runs.push(scene.work(crash));
    approve(&scene.hub, &["slice-2"]);
    runs.push(scene.work(crash));
    // What merges is then not what the head was written on.
    scene
        .hub
        .reviewer()
        .commit("main", "elsewhere.txt", "trunk moves");
    scene.hub.gh.finish_checks(Outcome::Pass);
    runs.push(scene.work(crash));
    runs
}

#[test]
fn any_run_can_die_at_any_write_and_the_same_ticket_lands() {
    let mut scene = Scene::new();
    let writes: Vec<_> = lifecycle(
        &mut scene,
        Crash {
            write: 0,
            when: "never",
            fresh_clone: false,
        },
    );
    let expected = scene.outcome();
    let agent_runs = scene.hub.runs().len();
    assert!(
        expected.contains("T-1/design Closed, comments (4, [2])")
            && expected.contains("T-1/slice-2 Merged")
            && expected.ends_with("Done with 5 links"),
        "{expected}"
    );
    let served = scene.hub.gh.counters().writes + scene.linear.counters().writes;
    assert_eq!(
        scene.fuse.requests.load(Ordering::SeqCst) as u64,
        served,
        "every write to a server passes the fuse"
    );

    let ways = [
        ("before", false),
        ("after", false),
        ("before", true),
        ("after", true),
    ];
    let most = writes.iter().map(|(writes, _)| *writes).max().unwrap();
    let at = |write, (when, fresh_clone)| Crash {
        write,
        when,
        fresh_clone,
    };
    let mut rng = fastrand::Rng::with_seed(1);
    let every = std::env::var("EVERY").map_or(1, |number| number.parse().unwrap());
    let crashes: Vec<_> = match is_soak() {
        true => (1..=most)
            .flat_map(|write| ways.map(|way| at(write, way)))
            .step_by(every)
            .collect(),
        false => ways.map(|way| at(rng.usize(1..most / 2), way)).into(),
    };
    let deaths = AtomicUsize::new(0);
    side_by_side(threads(), crashes.iter(), |crash| {
        let mut scene = Scene::new();
        let runs = lifecycle(&mut scene, *crash);
        let died = runs.iter().filter(|(_, died)| *died).count();
        assert_eq!(scene.outcome(), expected, "{crash:?}");
        assert_eq!(
            scene.hub.idle(),
            "done: everything is on trunk",
            "{crash:?}"
        );
        assert!(
            died > 0 && scene.hub.runs().len() <= agent_runs + died,
            "{crash:?}: {died} deaths, {:?}",
            scene.hub.runs()
        );
        deaths.fetch_add(died, Ordering::SeqCst);
    });
    let all: usize = writes.iter().map(|(writes, _)| writes).sum();
    println!(
        "{all} writes, {served} of them to servers; {deaths:?} kills in {} lifecycles",
        crashes.len()
    );
}

#[test]
fn no_process_of_an_agent_outlives_a_kill() {
    for mode in ["auto", "off"] {
        let world = World::quick();
        world.configure(&format!(
            "pipeline = 'quick'\nsandbox = {{ mode = '{mode}', allow = [{:?}] }}",
            world.path("")
        ));
        world.on("fix-1", &world.strays());
        let mut qrspi = world
            .qrspi_command(&["work", "T-1"])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let strays = ["child", "orphan", "disguised"];
        eventually("they all start", || {
            strays.iter().all(|stray| world.path(stray).exists())
        });
        assert!(strays.iter().all(|stray| world.is_alive(stray)));
        qrspi.kill().and_then(|()| qrspi.wait()).unwrap();
        strays
            .iter()
            .for_each(|stray| eventually(stray, || !world.is_alive(stray)));
        world.on("fix-1", "");
        world.finish();
    }
}
