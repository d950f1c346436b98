//! Crashes and generated histories on the simulated GitLab.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use qrspi_sim::gitlab::{MergeRequest, Settings};

use super::fuse::{Crash, Fuse};
use super::{is_soak, threads};
use crate::gitlab::Lab;
use crate::support::side_by_side;

/// Takes a ticket through a revision, a reset and a landing. Gives what people can then see, the
/// most writes of one run, and how many runs died.
fn lifecycle(crash: Crash) -> (String, usize, usize) {
    let mut lab = Lab::new();
    let fuse = Fuse::install(&lab);
    let url = lab.server.project().url.clone();
    lab.world.forge = lab.forge.replace(&url, &fuse.before(&url));
    lab.configure("reviewers = ['reviewer']");
    lab.share();
    lab.on("revise", r#"echo Done. >"$QRSPI_OUTPUT""#);
    let mut runs = Vec::new();
    for act in [
        "none", "comment", "approve", "reset", "approve", "approve", "approve",
    ] {
        match act {
            "comment" => _ = lab.server.project().comment("reviewer", 1, "Why?"),
            "approve" => lab.approve(),
            "reset" => lab.request_changes("design", "Again."),
            _ => {}
        }
        runs.push(fuse.work(&mut lab.world, crash));
    }
    assert_eq!(lab.idle(), "done: everything is on trunk", "{crash:?}");
    let describe = |it: &MergeRequest| {
        let ours = it
            .notes
            .iter()
            .filter(|note| note.author == "dev" && !note.system);
        format!("{} {} {}\n", it.source, it.state, ours.count())
    };
    let mut outcome = String::from_iter(lab.server.project().merge_requests.iter().map(describe));
    outcome += &lab.at("main", "ls-tree -r @ | grep -v config.toml");
    let most = runs.iter().map(|run| run.0).max().unwrap();
    (outcome, most, runs.iter().filter(|run| run.1).count())
}

#[test]
fn any_run_can_die_at_any_write_and_the_same_ticket_lands() {
    let (expected, most, _) = lifecycle(Crash::NONE);
    side_by_side(threads(), Crash::up_to(most).iter(), |crash| {
        let (outcome, _, deaths) = lifecycle(*crash);
        assert_eq!((outcome, deaths > 0), (expected.clone(), true), "{crash:?}");
    });
}

/// People who use GitLab's page, and what they really did.
struct History {
    lab: Lab,
    /// By merge request, the head that the reviewer last approved.
    approved: BTreeMap<usize, String>,
    /// Those on which a change request stands.
    held: BTreeSet<usize>,
    /// Each file that a person has pushed to a slice, with its merge request.
    pushed: Vec<(String, usize)>,
    told: Vec<u8>,
}

impl History {
    fn open(&self) -> Vec<MergeRequest> {
        let all = self.lab.server.project().merge_requests.clone();
        all.into_iter().filter(|it| it.state == "opened").collect()
    }

    fn approve(&mut self, iid: usize) {
        let mut project = self.lab.server.project();
        project.unapprove("reviewer", iid);
        assert!(project.approve("reviewer", iid));
        self.approved.insert(iid, project.get(iid).head.clone());
        self.held.remove(&iid);
    }

    fn upset(&mut self, rng: &mut Rng) {
        let Some(MergeRequest { iid, source, .. }) = rng.choice(self.open()) else {
            return;
        };
        let file = format!("by-hand-{}", self.told.len());
        self.told.push(rng.u8(..9));
        match self.told[self.told.len() - 1] {
            0 | 1 if source.contains("slice") => {
                self.lab.push_edit(&source, &file, &file);
                self.pushed.push((file, iid));
            }
            2 => self.lab.push_edit("main", &file, &file),
            3 => _ = self.lab.server.project().comment("reviewer", iid, "Why?"),
            4 if source.contains("slice") => {
                self.lab.server.project().request_changes("reviewer", iid);
                self.held.insert(iid);
            }
            5 => _ = self.lab.server.project().approve("dev", iid),
            6 => self.lab.server.project().loses_next_reply = true,
            7 => self.lab.server.project().settings.spurious_refusals = 1,
            _ => self.approve(iid),
        }
    }

    /// Works the ticket. If it has landed, checks that only what was approved did, and says so.
    fn work(&mut self) -> bool {
        let were_open = self.open();
        self.lab.qrspi("work T-1");
        self.lab.server.project().run_train();
        let files = |commit: &str| {
            self.lab.git(&format!(
                "-C {} ls-tree --name-only {commit}",
                self.lab.origin
            ))
        };
        let on_trunk = files("main");
        if !on_trunk.contains("T-1-") {
            return false;
        }
        let told = &self.told;
        assert!(
            on_trunk.contains("T-1-1") && on_trunk.contains("T-1-2"),
            "{told:?}"
        );
        for MergeRequest { iid, .. } in were_open {
            assert!(
                self.approved.contains_key(&iid) && !self.held.contains(&iid),
                "!{iid}: {told:?}"
            );
        }
        for (file, iid) in &self.pushed {
            assert!(
                on_trunk.lines().any(|it| it == file),
                "{file} is lost: {told:?}"
            );
            let seen = files(&self.approved[iid]);
            assert!(
                seen.lines().any(|it| it == file),
                "{file} landed unapproved: {told:?}"
            );
        }
        true
    }
}

#[test]
fn only_what_was_approved_lands_whatever_happens() {
    side_by_side(threads(), 0..if is_soak() { 60 } else { 2 }, |seed| {
        let mut rng = Rng::with_seed(seed);
        let is_premium = rng.u8(..3) == 0;
        let settings = Settings {
            fast_forward: rng.bool(),
            always_squash: rng.u8(..4) == 0,
            has_ci: rng.bool(),
            approvals: is_premium.into(),
            resets_approvals: is_premium && rng.bool(),
            silent_change_requests: rng.bool(),
            ..Settings::default()
        };
        let mut lab = Lab::with("", settings);
        lab.world.forge += "\napproval_margin = '0s'";
        lab.configure("");
        lab.share();
        let mut history = History {
            lab,
            approved: BTreeMap::new(),
            held: BTreeSet::new(),
            pushed: Vec::new(),
            told: Vec::new(),
        };
        for round in 0..20 {
            if history.work() {
                history.lab.work_until("done");
                return;
            }
            // GitLab keeps whole seconds.
            std::thread::sleep(Duration::from_millis(1_100));
            for request in history.open() {
                history.approve(request.iid);
            }
            for _ in 0..if round < 6 { rng.u8(1..4) } else { 0 } {
                history.upset(&mut rng);
            }
        }
        panic!(
            "seed {seed} never landed: {:?}; {}",
            history.told,
            history.lab.next()
        );
    });
}
