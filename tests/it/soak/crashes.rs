//! `kill -9`, before and after each write to git, the forge and the tracker.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use qrspi_sim::github::{Outcome, Trigger};
use qrspi_sim::linear::{self, Linear};

use super::fuse::{Crash, Fuse};
use super::threads;
use crate::support::{Hub, World, eventually, side_by_side};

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
        let fuse = Fuse::install(&hub);
        hub.world.forge = hub.forge.replace(hub.gh.url(), &fuse.before(hub.gh.url()));
        hub.world
            .env
            .push(("LINEAR_API_KEY".into(), linear::API_KEY.into()));
        hub.configure(&format!(
            "reviewers = ['reviewer']\n[tracker]\nkind = 'linear'\nurl = '{}'",
            fuse.before(linear.url())
        ));
        hub.share();
        // Its usual answers name the comments' ids, which the revision log would carry into the
        // tree.
        hub.on("revise", r#"echo Done. >"$QRSPI_OUTPUT""#);

        hub.qrspi("ticket select T-1").ok();
        Self { hub, linear, fuse }
    }

    fn work(&mut self, crash: Crash) -> (usize, bool) {
        self.fuse.work(&mut self.hub.world, crash)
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

/// Takes a ticket through a revision, a reset, a landing that is put back and one that is not. Gives what
/// [`Fuse::work`] says of each.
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
    let writes = lifecycle(&mut scene, Crash::NONE);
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

    let most = writes.iter().map(|(writes, _)| *writes).max().unwrap();
    let crashes = Crash::up_to(most);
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
