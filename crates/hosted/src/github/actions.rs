//! Reads workflow runs through the Actions API. That shows what a PR's checks leave out: the jobs
//! that a fine-grained token may not see there, and the runs that have no job.

use std::collections::HashMap;

use parking_lot::Mutex;
use qrspi_model::{Check, CheckState, Error, Oid, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::GitHub;
use super::error::{ACTIONS_HINT, incomplete, is_forbidden};
use super::routes::Route;
use super::runs::{JOB, Run, Source, is_own_workflow, newest};

/// Begins what is named to have a whole workflow run again, and not only its failed jobs.
pub(super) const WHOLE_RUN: &str = "whole-";

/// Stands for the checks of other apps.
const UNREADABLE: &str = "checks that the token can't read";

/// GitHub lists at most 1,000 runs of a commit.
const MAX_PAGES: u32 = 10;

const MAX_REMEMBERED_COMMITS: usize = 5_000;

/// The checks of a commit that the token may not see.
pub(super) struct Hidden<'a> {
    pub commit: &'a Oid,
    pub count: usize,
    /// How all of the commit's checks stand together, which any token sees.
    pub overall: CheckState,
    pub required: &'a [String],
}

/// The jobs of the commits whose checks have all passed, by the commit and the number of its checks.
#[derive(Default)]
pub(super) struct PassedJobs(Mutex<HashMap<(Oid, usize), Vec<Run>>>);

/// A workflow run or a job.
#[derive(Deserialize)]
struct Record {
    id: i64,
    name: Option<String>,
    /// Empty for a job.
    #[serde(default)]
    event: String,
    status: Option<String>,
    conclusion: Option<String>,
    html_url: Option<String>,
}

impl Record {
    fn source(&self) -> Source {
        Source {
            workflow: self.name.clone().unwrap_or_default(),
            event: self.event.clone(),
        }
    }

    fn check(&self, id: String, rerun: String) -> Check {
        let state = match self.conclusion.as_deref() {
            _ if self.status.as_deref() != Some("completed") => CheckState::Pending,
            Some("success" | "neutral" | "skipped") => CheckState::Passed,
            None | Some("action_required") => CheckState::Pending,
            Some(_) => CheckState::Failed,
        };
        Check {
            id,
            name: self.name.clone().unwrap_or_default(),
            state,
            summary: self.html_url.clone().unwrap_or_default(),
            rerun: Some(rerun),
        }
    }
}

impl GitHub {
    /// The checks of a commit, of which the token sees only the `visible` runs.
    pub(super) fn with_hidden(&self, visible: Vec<Run>, hidden: &Hidden<'_>) -> Result<Vec<Check>> {
        let jobs = self.jobs_of(hidden)?;
        let has_others = hidden.count > jobs.len();
        let runs = [visible, jobs].concat();
        let shows_failure = runs.iter().any(|it| it.check.state == CheckState::Failed);
        let mut checks = newest(runs);
        let stand_in = |name: &str, state| Check {
            id: name.into(),
            name: name.into(),
            state,
            summary: String::new(),
            rerun: None,
        };
        match hidden.overall {
            _ if !has_others => {}
            // One that is required may be among the others. If it is not, GitHub blocks the merge.
            CheckState::Passed => {
                for name in hidden.required {
                    if checks.iter().all(|check| check.name != *name) {
                        checks.push(stand_in(name, CheckState::Passed));
                    }
                }
            }
            CheckState::Failed if !shows_failure => {
                return Err(Error::failed("one fails, and the token can't read which").hint(
                    "mend it or run it again; for the agent to do that, use a classic token, or an \
                     App with Checks: read and Commit statuses: read",
                ));
            }
            _ => {
                // A re-run waits until no check is pending, and this one stays so while any fails.
                checks.iter_mut().for_each(|check| check.rerun = None);
                checks.push(stand_in(UNREADABLE, CheckState::Pending));
            }
        }
        Ok(checks)
    }

    /// The jobs on a commit. They are remembered only while GitHub says that all its checks pass.
    fn jobs_of(&self, hidden: &Hidden<'_>) -> Result<Vec<Run>> {
        if hidden.overall != CheckState::Passed {
            return self.jobs_on(hidden.commit);
        }
        let key = (hidden.commit.clone(), hidden.count);
        if let Some(jobs) = self.passed_jobs.0.lock().get(&key) {
            return Ok(jobs.clone());
        }
        let jobs = self.jobs_on(hidden.commit)?;
        if jobs.iter().all(|job| job.check.state == CheckState::Passed) {
            let mut passed = self.passed_jobs.0.lock();
            if passed.len() >= MAX_REMEMBERED_COMMITS {
                passed.clear();
            }
            passed.insert(key, jobs.clone());
        }
        Ok(jobs)
    }

    /// Every job of each workflow run on `commit`.
    pub(super) fn jobs_on(&self, commit: &Oid) -> Result<Vec<Run>> {
        let mut jobs = Vec::new();
        for run in self.runs_on(commit)? {
            jobs.extend(self.jobs_in(&run)?.iter().map(|job| Run {
                check: job.check(format!("{JOB}{}", job.id), run.id.to_string()),
                source: Some(run.source()),
                order: job.id,
            }));
        }
        Ok(jobs)
    }

    /// Each workflow whose newest run on `commit` has no job, though it should have.
    pub(super) fn runs_without_jobs(&self, commit: &Oid) -> Result<Vec<Check>> {
        let runs = match self.runs_on(commit) {
            // Such a token can read no PR that has any job, so there is no CI to wait for.
            Err(error) if is_forbidden(&error) => return Ok(Vec::new()),
            runs => runs?,
        };
        let mut checks = Vec::new();
        for run in &runs {
            let source = run.source();
            let twins = || runs.iter().filter(|other| other.source() == source);
            let check = run.check(format!("run-{}", run.id), format!("{WHOLE_RUN}{}", run.id));
            // One push can start two runs, of which either may cancel the other.
            let lost_to_twin =
                run.conclusion.as_deref() == Some("cancelled") && twins().count() > 1;
            if twins().all(|other| other.id <= run.id)
                && !is_own_workflow(&source.workflow, &source.event)
                && (check.state == CheckState::Pending || lost_to_twin)
                && self.jobs_in(run)?.is_empty()
            {
                checks.push(check);
            }
        }
        Ok(checks)
    }

    fn runs_on(&self, commit: &Oid) -> Result<Vec<Record>> {
        self.listed("workflow_runs", |page| Route::Runs { commit, page })
    }

    fn jobs_in(&self, run: &Record) -> Result<Vec<Record>> {
        self.listed("jobs", |page| Route::Jobs { run: run.id, page })
    }

    /// Every page of the list under `key`. A server that has Actions turned off has none.
    fn listed<'a, T: DeserializeOwned>(
        &self,
        key: &str,
        route: impl Fn(u32) -> Route<'a>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for page in 1..=MAX_PAGES {
            let reply = match self.call(route(page))? {
                reply if reply.status == 404 && page == 1 => return Ok(items),
                reply if reply.status == 403 => return Err(reply.error().hint(ACTIONS_HINT)),
                reply => reply.ok()?,
            };
            let found = Vec::<T>::deserialize(&reply.json[key]);
            items.extend(found.map_err(|why| reply.unexpected(why))?);
            if reply.json["total_count"].as_u64() <= Some(items.len() as u64) {
                return Ok(items);
            }
        }
        Err(incomplete())
    }
}
