//! The engine, with real git and the simulated GitHub, under generated histories with faults.
//!
//! A history is one ticket from selected to landed. Ten share a repository and a seed; `SEEDS=7..8`
//! repeats those ten.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use qrspi::model::{Agent, AgentEnd, AgentRun, Cause, Job, Result, Spend, TicketId};
use qrspi::{Engine, Report, WorkOptions};
use qrspi_sim::github::{
    Fault, MergeMethod, Outcome, Permission, PullRequest, PullState, Rules, Switches, Trigger,
};

use super::witness::{self, Before, Promises, Witness};
use super::{is_soak, threads};
use crate::support::{Hub, side_by_side};

const TICKETS: usize = 10;

/// More rounds than an obliging reviewer ever needs.
const PATIENCE: usize = 80;

const DESIGN: &str = "[[design.steps]]\nname = 'notes'\ninputs = ['ticket']\n";
const PLAN: &str = "[[plan.steps]]\nname = 'slices'\ninputs = ['notes']\n";
const PLANNED_CODE: &str =
    "[[implement.steps]]\nname = 'build'\ninputs = ['slices']\ncode = 'write'\n";
const CODE: &str = "[[implement.steps]]\nname = 'edit'\ninputs = ['ticket']\ncode = 'write'\nchecks = ['changes']\n";

/// Fails if a slice's file is the same as the file of that name, after `breaks-`, on trunk.
const VERIFY: &str =
    r#"verify = 'for f in breaks-*; do ! cmp -s "$f" "${f#breaks-}" || exit 1; done'"#;

const FAULTS: [(&str, Fault); 14] = [
    ("createPullRequest", Fault::AppliesThenBadGateway),
    ("createPullRequest", Fault::BranchMissing),
    ("addComment", Fault::AppliesThenBadGateway),
    ("addComment", Fault::BadGateway),
    (
        "addPullRequestReviewThreadReply",
        Fault::AppliesThenBadGateway,
    ),
    ("updatePullRequest", Fault::AppliesThenBadGateway),
    ("closePullRequest", Fault::BadGateway),
    ("mergePullRequest", Fault::AppliesThenBadGateway),
    ("mergePullRequest", Fault::BaseModified),
    ("reviews", Fault::PartialData),
    ("reviewThreads", Fault::PartialData),
    ("nodes", Fault::StaleHead),
    ("nodes", Fault::NewPullMissing),
    ("*", Fault::Errors),
];

/// The agent and CI, which both fail when told to.
#[derive(Default)]
struct Machines {
    runs: AtomicUsize,
    agent_ends: Mutex<Vec<AgentEnd>>,
    /// How many more times the agent stops to ask.
    questions: Mutex<u32>,
    /// Every prompt so far.
    prompts: Mutex<String>,
    ci_failures: Mutex<u32>,
    passed: Mutex<BTreeSet<String>>,
}

impl Agent for Machines {
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn run(&self, job: &Job<'_>) -> Result<AgentRun> {
        assert!(
            !job.prompt.contains("STRANGER"),
            "a stranger reached a prompt"
        );
        *self.prompts.lock().unwrap() += job.prompt;
        let run = self.runs.fetch_add(1, Ordering::SeqCst);
        let mut questions = self.questions.lock().unwrap();
        if let Some(ask) = job.ask.filter(|_| *questions > 0) {
            *questions -= 1;
            fs::write(ask, "Which way?").unwrap();
        }
        // Each edit of a plan changes its first slice, which notes the version that it follows.
        let is_document = job.slice.is_none();
        let label = if is_document { "Version" } else { "Run" };
        let text = format!("## Slice 1: A\n\n{label} {run}.\n\n## Slice 2: B\n");
        if matches!((job.step, job.slice), ("build" | "amend", Some(1)))
            && let Some(version) = witness::version_in(job.prompt)
        {
            fs::write(
                job.dir
                    .join(witness::version_file(job.ticket.to_string().as_str())),
                version,
            )
            .unwrap();
        }
        let code = job
            .slice
            .map(|slice| job.dir.join(format!("{}-slice-{slice}", job.ticket)));
        let documents = job.artifacts.into_iter().flat_map(|folder| {
            fs::read_dir(folder)
                .unwrap()
                .map(|entry| entry.unwrap().path())
        });
        // A bot that is obliged every time would never run out of things to say.
        let comments = job.prompt.matches("<comment id=").count();
        let only_noise = comments > 0 && comments == job.prompt.matches("author=\"noisy\"").count();
        let declines = job.step == "revise" && only_noise && !run.is_multiple_of(4);
        code.into_iter()
            .chain(documents)
            .filter(|_| !declines)
            .chain([job.output.into()])
            .for_each(|path| fs::write(path, &text).unwrap());
        Ok(AgentRun {
            end: self
                .agent_ends
                .lock()
                .unwrap()
                .pop()
                .unwrap_or(AgentEnd::Finished),
            spend: Spend::default(),
        })
    }
}

/// One repository, with rules drawn from its seed, and two clones that work it.
struct Stage {
    hub: Hub,
    engines: [Engine; 2],
    machines: Arc<Machines>,
    has_ci: bool,
    has_verify: bool,
    has_queue: bool,
    lands_whole: bool,
}

impl Stage {
    /// Unless it `pushes`, the engine works right in the server's repository, which takes far fewer
    /// processes.
    fn new(rng: &mut Rng, pushes: bool) -> Self {
        let mut chance = |one_in: u8| rng.u8(..one_in) == 0;
        let native = chance(6);
        let has_ci = chance(2);
        let lands_whole = !chance(3);
        let has_verify = chance(3);
        let has_queue = chance(6);
        let method = match (native, chance(2), chance(2)) {
            (true, ..) | (_, true, true) => "merge_method = 'squash'",
            (_, true, false) => "merge_method = 'merge'",
            _ => "",
        };
        let landing = if lands_whole { "whole" } else { "layers" };
        let change_request = if chance(3) { "amend" } else { "reset" };
        let verify = if has_verify { VERIFY } else { "" };
        let hub = Hub::with(
            &format!(
                "reviewers = ['reviewer']\ntrusted_bots = ['noisy']\nchange_request = '{change_request}'\n{verify}"
            ),
            &format!("native_stack = {native}\nlanding = '{landing}'\ncheck_wait = '1s'\n{method}"),
        );
        hub.gh.set_switches(if chance(2) {
            Switches::default()
        } else {
            Switches {
                drafts: true,
                ..Switches::all(chance(2))
            }
        });
        hub.gh.set_rules(Rules {
            approvals: chance(2).into(),
            dismiss_stale: chance(4),
            up_to_date: chance(4),
            auto_delete: chance(3),
            merge_queue: has_queue.then_some(MergeMethod::Squash),
            required_checks: Vec::from_iter((has_ci && chance(2)).then(|| "ci".into())),
            ..Rules::default()
        });
        hub.gh.add_user("stranger", Permission::Read);
        let machines = Arc::new(Machines::default());
        if has_ci {
            let machines = machines.clone();
            hub.gh.workflow("ci", Trigger::AllPulls, move |job| {
                let mut failures = machines.ci_failures.lock().unwrap();
                let mut passed = machines.passed.lock().unwrap();
                let fails = *failures > 0;
                *failures -= u32::from(fails);
                _ = if fails {
                    passed.remove(job.commit)
                } else {
                    passed.insert(job.commit.into())
                };
                if fails {
                    Outcome::Fail("no".into())
                } else {
                    Outcome::Pass
                }
            });
        }
        for (name, steps) in [
            ("one", &[CODE][..]),
            ("two", &[DESIGN, CODE]),
            ("four", &[DESIGN, PLAN, PLANNED_CODE]),
        ] {
            hub.write(
                &format!(".qrspi-templates/pipelines/{name}.toml"),
                steps.concat(),
            );
        }
        for step in ["notes", "slices", "edit", "build"] {
            hub.write(
                &format!(".qrspi-templates/prompts/{step}.md"),
                match step {
                    "notes" | "edit" => "{{ ticket }} {{ guidance }} {{ discarded }}",
                    "build" => "{{ guidance }} {{ discarded }}\n{{ slices }}",
                    _ => "{{ guidance }} {{ discarded }}",
                },
            );
            hub.write(
                &format!(".qrspi-templates/artifacts/{step}.md"),
                if step == "slices" {
                    "## Slice N: <title>"
                } else {
                    "Any."
                },
            );
        }
        for number in 1..=TICKETS {
            let pipeline = rng
                .choice([
                    "one", "one", "one", "one", "two", "two", "two", "four", "four", "four",
                ])
                .unwrap();
            hub.ticket(
                &format!("T-{number}"),
                &format!("labels: ['pipeline:{pipeline}']"),
            );
        }
        hub.share();
        let builders = if pushes {
            [hub.builder(), hub.clone_with("").builder()]
        } else {
            let forge = hub.builder().build().unwrap().forge();
            let mut inside = hub.world.clone();
            hub.sh("cp -r .qrspi .qrspi-templates ../origin.git");
            inside.dir = hub.origin.clone().into();
            [(); 2].map(|()| inside.builder().forge(forge.clone()))
        };
        let engines = builders.map(|builder| builder.agent(machines.clone()).build().unwrap());
        Self {
            hub,
            engines,
            machines,
            has_ci,
            has_verify,
            has_queue,
            lands_whole,
        }
    }
}

struct History<'a> {
    stage: &'a Stage,
    rng: &'a mut Rng,
    ticket: TicketId,
    witness: Witness,
    /// What has happened, in order.
    told: Vec<&'static str>,
    /// The heads that a bot has commented on, once it comments on every one.
    heads_commented_on: Option<BTreeSet<String>>,
}

impl History<'_> {
    fn pulls(&self) -> Vec<PullRequest> {
        let prefix = format!("{}/", self.ticket);
        self.stage
            .hub
            .gh
            .pulls()
            .into_iter()
            .filter(|pull| pull.head.starts_with(&prefix))
            .collect()
    }

    /// Has either clone work the ticket, and then checks whatever was merged.
    fn work(&mut self, once: bool) -> Result<Report> {
        let Stage {
            hub,
            engines,
            machines,
            has_ci,
            has_queue,
            lands_whole,
            ..
        } = self.stage;
        let before = Before {
            trunk: hub.gh.tip("main").unwrap(),
            pulls: self.pulls(),
        };
        let report = engines[self.rng.usize(..2)].work(
            &self.ticket,
            WorkOptions {
                once,
                impatient: true,
                ..WorkOptions::default()
            },
        );
        if self.pulls().iter().any(|pull| pull.queued) {
            hub.gh.advance_queue();
        }
        let has_passed = |head: &str| !has_ci || machines.passed.lock().unwrap().contains(head);
        let promises = Promises {
            lands_whole: *lands_whole,
            // A queue is joined after one pass, whatever trunk has done since.
            is_tested: !has_queue,
            has_passed: &has_passed,
            prompts: &machines.prompts.lock().unwrap(),
        };
        let pulls = self.pulls();
        self.witness.check_merges(hub, &before, &pulls, &promises);
        if let Some(heads) = &mut self.heads_commented_on {
            for pull in pulls.iter().filter(|it| it.state == PullState::Open) {
                if heads.insert(pull.head_oid.clone()) {
                    hub.gh.user("noisy").comment(pull.number, "Pushed.");
                }
            }
        }
        report
    }

    fn approve(&mut self, login: &'static str, pull: &PullRequest) {
        self.stage
            .hub
            .gh
            .user(login)
            .review(pull.number)
            .on_commit(&pull.head_oid)
            .approve("");
        self.witness.note_approval(&self.stage.hub, pull, login);
    }

    /// Works the ticket, and then does what it asks for. Says whether it has landed.
    fn oblige(&mut self) -> bool {
        // A person's own merge can break trunk.
        for file in self.witness.breaking_files(&self.stage.hub, "main") {
            self.stage.hub.reviewer().commit("main", &file, "mended");
        }
        let Ok(report) = self.work(false) else {
            return false;
        };
        let hub = &self.stage.hub;
        let pulls = self.pulls();
        for cause in report
            .view
            .decision
            .action
            .wait()
            .map_or(&[][..], |wait| &wait.causes)
        {
            let open = |layer| {
                pulls.iter().find(|pull| {
                    pull.state == PullState::Open && pull.head == self.ticket.branch(layer)
                })
            };
            match cause {
                Cause::Landed => return true,
                Cause::NeedsApproval { layer, .. } | Cause::NeedsLandingApproval { layer, .. } => {
                    open(*layer)
                        .into_iter()
                        .for_each(|pull| self.approve("reviewer", pull))
                }
                Cause::ChangesRequested { layer, .. } => open(*layer)
                    .into_iter()
                    .for_each(|pull| self.approve("colleague", pull)),
                Cause::Question { task, .. } if open(task.layer).is_some() => {
                    let answer = format!("Answer {}.", self.rng.u64(..));
                    hub.reviewer()
                        .comment(open(task.layer).unwrap().number, &answer);
                }
                Cause::OpenThread { layer, .. } => {
                    open(*layer)
                        .iter()
                        .flat_map(|pull| &pull.threads)
                        .for_each(|thread| hub.reviewer().resolve(thread.id));
                }
                Cause::Draft { layer } => open(*layer)
                    .into_iter()
                    .for_each(|pull| hub.reviewer().set_draft(pull.number, false)),
                Cause::ChecksFailed { layer, .. } => {
                    open(*layer).into_iter().for_each(|pull| self.push(pull))
                }
                Cause::MergeBlocked { layer, .. } => open(*layer)
                    .into_iter()
                    .for_each(|pull| self.approve("reviewer", pull)),
                cause if cause.needs_person() => self
                    .stage
                    .engines
                    .iter()
                    .for_each(|engine| _ = engine.resume(&self.ticket)),
                _ => std::thread::sleep(std::time::Duration::from_millis(100)),
            }
        }
        false
    }

    fn push(&mut self, pull: &PullRequest) {
        let file = format!("{}-by-hand-{}", self.ticket, self.witness.commits.len());
        self.witness.commits.push((
            self.stage.hub.reviewer().commit(&pull.head, &file, &file),
            file,
        ));
    }

    /// Has something go wrong, or somebody do something. Gives its name.
    fn upset(&mut self) -> &'static str {
        let mut open = self.pulls();
        open.retain(|pull| pull.state == PullState::Open && !pull.queued);
        let kind = self.rng.u8(..27);
        match self.rng.choice(&open) {
            Some(pull) if kind < 16 => self.act_on(pull, kind),
            Some(_) if kind < 18 => self.edit_ticket(),
            _ => self.break_something(),
        }
    }

    /// Adds words to the ticket, wherever a clone may read it.
    fn edit_ticket(&mut self) -> &'static str {
        let Stage { hub, engines, .. } = self.stage;
        let words = format!("Wish {}.", self.rng.u64(..));
        let path = format!(".qrspi/tickets/{}.md", self.ticket);
        let text = format!("{}\n{words}\n", hub.gh.file("main", &path).unwrap());
        hub.reviewer().commit("main", &path, &text);
        for engine in engines {
            fs::write(engine.checkout().join(&path), &text).unwrap();
        }
        self.witness.ticket_edits.push(words);
        "ticket is edited"
    }

    fn break_something(&mut self) -> &'static str {
        let Stage { hub, machines, .. } = self.stage;
        match self.rng.u8(..11) {
            0 => {
                let failures = vec![AgentEnd::Failed("no".into()); self.rng.usize(1..=4)];
                machines.agent_ends.lock().unwrap().extend(failures);
                "agent fails"
            }
            1 => {
                let end = AgentEnd::Unavailable {
                    why: "no".into(),
                    until: None,
                };
                machines.agent_ends.lock().unwrap().push(end);
                "agent is out"
            }
            2 => {
                *machines.ci_failures.lock().unwrap() = self.rng.u32(1..=3);
                "CI fails"
            }
            3 => {
                let text = self.rng.u64(..).to_string();
                hub.reviewer().commit("main", "README.md", &text);
                "trunk moves"
            }
            4 | 5 => {
                *machines.questions.lock().unwrap() = self.rng.u32(1..=2);
                "agent asks"
            }
            6 => {
                self.heads_commented_on.get_or_insert_default();
                "bot is noisy"
            }
            _ => {
                let (target, fault) = self.rng.choice(FAULTS).unwrap();
                hub.gh.fail(target, fault);
                "GitHub fails"
            }
        }
    }

    /// Has a person do to `pull` the thing that has the number `kind`.
    fn act_on(&mut self, pull: &PullRequest, kind: u8) -> &'static str {
        let hub = &self.stage.hub;
        let reviewer = hub.reviewer();
        let number = pull.number;
        let words = format!("Words {}.", self.rng.u64(..));
        let is_slice = pull.head.contains("slice");
        let own_file = if is_slice {
            pull.head.replace('/', "-")
        } else if pull.head.ends_with("plan") {
            format!(".qrspi/{}/slices.md", self.ticket)
        } else {
            format!(".qrspi/{}/notes.md", self.ticket)
        };
        // A PR that was opened for a question has no file yet.
        let own_content = hub.gh.file(&pull.head, &own_file);
        match kind {
            0 | 8 | 9
                if is_slice
                    && self.stage.has_verify
                    && let Some(content) = own_content =>
            {
                reviewer.commit("main", &format!("breaks-{own_file}"), &content);
                self.witness.broken_files.insert(own_file);
                "trunk breaks it"
            }
            0..=2 => {
                self.approve("reviewer", pull);
                "approve"
            }
            3 | 4 => {
                reviewer.comment(number, &words);
                "comment"
            }
            5 => {
                reviewer.start_thread(number, &own_file, 1, &words);
                "thread"
            }
            6 | 7 => {
                hub.gh.user("colleague").request_changes(number, &words);
                self.witness.verdicts.insert((number, "colleague"), None);
                "request changes"
            }
            8 => {
                hub.gh.user("stranger").review(number).approve("STRANGER");
                "stranger approves"
            }
            9 => {
                hub.gh
                    .user("stranger")
                    .review(number)
                    .thread(&own_file, 1, "STRANGER")
                    .request_changes("STRANGER");
                "stranger objects"
            }
            10 | 11 => {
                self.push(pull);
                "push"
            }
            12 if is_slice => {
                reviewer.commit("main", &own_file, &words);
                "trunk conflicts"
            }
            12 => {
                reviewer.set_draft(number, true);
                "draft"
            }
            13 => {
                reviewer.close(number);
                "close"
            }
            _ => {
                let method = match kind {
                    14 => MergeMethod::Merge,
                    _ => MergeMethod::Squash,
                };
                let _ = reviewer.try_merge(number, method);
                for pull in self.pulls() {
                    if pull.state == PullState::Merged || pull.queued {
                        self.witness.accounted_for.insert(pull.number);
                    }
                }
                "merge by hand"
            }
        }
    }

    fn run(&mut self) {
        let Stage { hub, machines, .. } = self.stage;
        let runs_before = machines.runs.load(Ordering::SeqCst);
        for _ in 0..self.rng.usize(3..12) {
            let event = match self.rng.u8(..10) {
                _ if self.told.is_empty() && self.rng.u8(..5) > 0 => {
                    let _ = self.work(false);
                    "work"
                }
                0 | 1 if self.oblige() => break,
                0 | 1 => "oblige",
                2 => {
                    let _ = self.work(true);
                    "one action"
                }
                _ => self.upset(),
            };
            self.told.push(event);
        }
        let has_landed = (0..PATIENCE).any(|round| {
            // An approval in the same second as a push is in doubt, so the rounds must outlast that
            // second.
            std::thread::sleep(std::time::Duration::from_millis(if round < 10 {
                0
            } else {
                100
            }));
            self.oblige()
        });
        assert!(
            has_landed,
            "it never lands: {:?}",
            self.work(false).map(|report| report.view.decision.action)
        );
        self.witness
            .check_end(hub, &self.ticket.to_string(), &self.pulls());
        let writes = hub.gh.counters().writes;
        let runs = machines.runs.load(Ordering::SeqCst);
        // Each time that a person renews the attempts, a bot may have them all spent on its comments.
        let runs_per_event = if self.heads_commented_on.is_some() {
            16
        } else {
            4
        };
        assert!(
            runs - runs_before <= 8 + runs_per_event * self.told.len(),
            "{} agent runs",
            runs - runs_before
        );
        assert_eq!(
            self.work(false).map(|report| report.actions),
            Ok(Vec::new()),
            "a second run did something"
        );
        assert_eq!(
            (
                hub.gh.counters().writes,
                machines.runs.load(Ordering::SeqCst)
            ),
            (writes, runs)
        );
    }
}

#[test]
fn no_history_breaks_a_promise() {
    let asked = std::env::var("SEEDS").unwrap_or(if is_soak() { "0..1000" } else { "0..2" }.into());
    let (first, end) = asked.split_once("..").expect("SEEDS is like 7..8");
    let tally = Mutex::new(BTreeMap::<&str, usize>::new());
    let broken = Mutex::new(Vec::new());
    side_by_side(
        threads(),
        first.parse().unwrap()..end.parse().unwrap(),
        |seed: u64| {
            let rng = &mut Rng::with_seed(seed);
            let stage = &Stage::new(rng, seed.is_multiple_of(5));
            for number in 1..=TICKETS {
                let ticket = format!("T-{number}").parse().unwrap();
                let mut history = History {
                    stage,
                    rng,
                    ticket,
                    witness: Witness::default(),
                    told: Vec::new(),
                    heads_commented_on: None,
                };
                if catch_unwind(AssertUnwindSafe(|| history.run())).is_err() {
                    let log = stage.engines[0]
                        .snapshot(&history.ticket)
                        .and_then(|snapshot| stage.engines[0].log(&snapshot));
                    let log: Vec<_> = log
                        .into_iter()
                        .flatten()
                        .map(|entry| entry.message)
                        .collect();
                    println!(
                        "seed {seed}, T-{number}: after {:?}, qrspi did {log:#?}",
                        history.told
                    );
                    return broken.lock().unwrap().push(seed);
                }
                let counts = history
                    .told
                    .iter()
                    .map(|event| (*event, 1))
                    .chain([("histories", 1), ("merges checked", history.witness.merges)]);
                counts.for_each(|(what, count)| {
                    *tally.lock().unwrap().entry(what).or_default() += count
                });
            }
        },
    );
    println!("{:?}", tally.into_inner().unwrap());
    assert_eq!(
        broken.into_inner().unwrap(),
        [0; 0],
        "these seeds broke a promise"
    );
}
