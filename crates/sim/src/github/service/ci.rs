//! Workflows, their runs, and commit statuses.

use std::collections::HashMap;

use super::{Answer, Refusal, Service};
use crate::git::{Git, Oid};

/// Which PRs a workflow runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// Every PR.
    AllPulls,
    /// PRs based on trunk, and those in a native stack that is.
    TrunkOnly,
}

/// How a check ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It passes.
    Pass,
    /// It fails, with this log.
    Fail(String),
    /// It keeps running.
    Pending,
}

/// A job whose outcome a test is asked for.
pub struct Job<'a> {
    /// The PR that triggered it.
    pub number: u64,
    /// The PR's head branch.
    pub branch: &'a str,
    /// The commit under test.
    pub commit: &'a str,
    /// 1, and one more for each re-run.
    pub attempt: u64,
    git: &'a Git,
}

impl Job<'_> {
    /// The text of a file in the commit under test.
    pub fn file(&self, path: &str) -> Option<String> {
        self.git.file(self.commit, path)
    }
}

type Decide = Box<dyn FnMut(&Job<'_>) -> Outcome + Send>;

struct Workflow {
    name: String,
    trigger: Trigger,
    decide: Decide,
}

/// One attempt at a workflow's only job.
#[derive(Clone)]
pub struct Run {
    /// The workflow run's id, which its attempts share.
    pub id: u64,
    pub attempt: u64,
    workflow: usize,
    number: u64,
    commit: Oid,
}

/// A check run, or a commit status.
pub struct Check {
    pub id: u64,
    pub name: String,
    pub outcome: Outcome,
    pub started_at: i64,
    pub updated_at: i64,
    /// Set for a job of Actions.
    pub run: Option<Run>,
    /// False for a commit status.
    pub is_check_run: bool,
}

/// A workflow run, as the Actions API lists it.
pub struct ListedRun<'a> {
    pub id: u64,
    pub name: &'a str,
    pub status: &'static str,
    pub conclusion: Option<&'static str>,
}

impl Outcome {
    /// The status and the conclusion of a job or a run that has this outcome.
    pub(crate) fn in_rest(&self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Pass => ("completed", Some("success")),
            Self::Fail(_) => ("completed", Some("failure")),
            Self::Pending => ("in_progress", None),
        }
    }
}

#[derive(Default)]
pub struct Ci {
    pub held: bool,
    /// Whether the runs that are held are listed as queued.
    pub shows_waiting: bool,
    pub cancels_in_progress: bool,
    /// Every check there has been, oldest first.
    pub checks: Vec<Check>,
    workflows: Vec<Workflow>,
    /// The indexes of the checks that each commit shows.
    shown: HashMap<Oid, Vec<usize>>,
    waiting: Vec<Run>,
    /// The runs that died before they had a job.
    cancelled: Vec<Run>,
}

impl Ci {
    pub fn add_workflow(&mut self, name: &str, trigger: Trigger, decide: Decide) {
        self.workflows.push(Workflow {
            name: name.to_owned(),
            trigger,
            decide,
        });
    }

    pub fn finish(&mut self, outcome: &Outcome, now: i64) {
        for check in self
            .checks
            .iter_mut()
            .filter(|check| check.run.is_some() && check.outcome == Outcome::Pending)
        {
            check.outcome = outcome.clone();
            check.updated_at = now;
        }
    }

    /// The checks on a commit with their indexes, oldest first. A workflow that was triggered twice
    /// shows twice.
    pub fn on(&self, commit: &str) -> impl Iterator<Item = (usize, &Check)> {
        self.shown
            .get(commit)
            .into_iter()
            .flatten()
            .map(|&index| (index, &self.checks[index]))
    }

    /// The workflow runs of a commit, newest first.
    pub fn runs(&self, commit: &str) -> Vec<ListedRun<'_>> {
        let started = self
            .on(commit)
            .filter_map(|(_, check)| Some((check.run.as_ref()?, check.outcome.in_rest())));
        let queued = self.waiting.iter().filter(|_| self.shows_waiting);
        let queued = queued.map(|run| (run, ("queued", None)));
        let cancelled = self.cancelled.iter();
        let cancelled = cancelled.map(|run| (run, ("completed", Some("cancelled"))));
        let all = started.chain(queued).chain(cancelled);
        let mut runs: Vec<_> = all
            .filter(|(run, _)| run.commit == commit)
            .map(|(run, (status, conclusion))| ListedRun {
                id: run.id,
                name: &self.workflows[run.workflow].name,
                status,
                conclusion,
            })
            .collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.id));
        runs
    }

    /// Whether a workflow's newest run has no job, so that a rule still expects its check.
    pub fn is_expected(&self, commit: &str, name: &str) -> bool {
        let newest = self.runs(commit).into_iter().find(|run| run.name == name);
        newest.is_some_and(|run| run.conclusion == Some("cancelled"))
    }

    pub fn latest(&self, commit: &str, name: &str) -> Option<&Outcome> {
        self.on(commit)
            .filter(|(_, check)| check.name == name)
            .last()
            .map(|(_, check)| &check.outcome)
    }

    /// The combined state of a commit's checks, if it has any.
    pub fn rollup(&self, commit: &str) -> Option<&'static str> {
        let states = self
            .on(commit)
            .map(|(_, check)| match self.latest(commit, &check.name) {
                Some(Outcome::Fail(_)) => (2, "FAILURE"),
                Some(Outcome::Pending) => (1, "PENDING"),
                _ => (0, "SUCCESS"),
            });
        states.max().map(|(_, state)| state)
    }

    /// Shows a check in place of an earlier attempt of its run, or an earlier status of its name.
    fn add(&mut self, commit: &str, check: Check) {
        let run_id = |check: &Check| check.run.as_ref().map(|run| run.id);
        let shown = self.shown.entry(commit.to_owned()).or_default();
        shown.retain(|&old| {
            self.checks[old].name != check.name || run_id(&self.checks[old]) != run_id(&check)
        });
        shown.push(self.checks.len());
        self.checks.push(check);
    }
}

impl Service {
    pub(super) fn trigger_workflows(&mut self, number: u64) {
        if self.ci.workflows.is_empty() || self.conflicts(self.pull(number)) {
            return;
        }
        for workflow in 0..self.ci.workflows.len() {
            if self.ci.workflows[workflow].trigger == Trigger::AllPulls
                || self.is_protected(self.pull(number))
            {
                let commit = self.pull(number).head_oid.clone();
                let run = Run {
                    id: self.next_id(),
                    attempt: 1,
                    workflow,
                    number,
                    commit,
                };
                self.ci.waiting.push(run);
            }
        }
        self.start_runs();
    }

    /// The second event of a push that moved both the base and the head of a PR.
    pub(super) fn trigger_again(&mut self, number: u64) {
        if self.ci.cancels_in_progress {
            let was_held = std::mem::replace(&mut self.ci.held, true);
            let earlier = self.ci.waiting.len();
            self.trigger_workflows(number);
            let runs = self.ci.waiting.split_off(earlier);
            self.ci.cancelled.extend(runs);
            self.ci.held = was_held;
        }
    }

    pub fn rerun_whole(&mut self, login: &str, run_id: u64) -> Answer<()> {
        self.require_write(login, "RerunWorkflow")?;
        let index = self.ci.cancelled.iter().position(|run| run.id == run_id);
        let index = index.ok_or_else(|| Refusal::new("NOT_FOUND", "Not Found"))?;
        let run = self.ci.cancelled.remove(index);
        self.start_run(Run {
            attempt: run.attempt + 1,
            ..run
        });
        Ok(())
    }

    pub fn start_runs(&mut self) {
        if !self.ci.held {
            for run in std::mem::take(&mut self.ci.waiting) {
                self.start_run(run);
            }
        }
    }

    fn start_run(&mut self, run: Run) {
        let id = self.next_id();
        let branch = self.pull(run.number).head.clone();
        let commit = run.commit.clone();
        let job = Job {
            number: run.number,
            branch: &branch,
            commit: &commit,
            attempt: run.attempt,
            git: &self.git,
        };
        let workflow = &mut self.ci.workflows[run.workflow];
        let name = workflow.name.clone();
        let outcome = (workflow.decide)(&job);
        self.ci.add(
            &commit,
            Check {
                id,
                name,
                outcome,
                started_at: self.now,
                updated_at: self.now,
                run: Some(run),
                is_check_run: true,
            },
        );
    }

    pub fn rerun_failed(&mut self, login: &str, run_id: u64) -> Answer<()> {
        self.require_write(login, "RerunFailedJobs")?;
        let mut attempts = self
            .ci
            .checks
            .iter()
            .rev()
            .filter_map(|check| Some((check.run.as_ref()?, &check.outcome)));
        match attempts.find(|(run, _)| run.id == run_id) {
            None => Err(Refusal::new("NOT_FOUND", "Not Found")),
            Some((_, Outcome::Pending)) => Err(Refusal::new(
                "FORBIDDEN",
                "This workflow is already running",
            )),
            Some((_, Outcome::Pass)) => Err(Refusal::new(
                "FORBIDDEN",
                "This workflow run cannot be retried",
            )),
            Some((run, Outcome::Fail(_))) => {
                self.start_run(Run {
                    attempt: run.attempt + 1,
                    ..run.clone()
                });
                Ok(())
            }
        }
    }

    pub fn report(&mut self, number: u64, context: &str, outcome: Outcome, is_check_run: bool) {
        let id = self.next_id();
        let commit = self.pull(number).head_oid.clone();
        let now = self.now;
        self.ci.add(
            &commit,
            Check {
                id,
                name: context.into(),
                outcome,
                started_at: now,
                updated_at: now,
                run: None,
                is_check_run,
            },
        );
    }
}
