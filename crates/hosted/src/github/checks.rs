//! Check runs and commit statuses: which count, their logs, and running them again.

use std::collections::{BTreeMap, BTreeSet};

use qrspi_model::{Check, CheckState, Error, Oid, Result};

use super::GitHub;
use super::graphql::all_nodes;
use super::queries::ChecksOn;
use super::queries::checks_on::{self, ChecksOnRepositoryObject, Named};
use super::queries::pull_requests::{
    CheckConclusionState as Conclusion, CheckNode, CheckNodeOnCheckRun, CheckNodeOnStatusContext,
    CheckStatusState, StatusState,
};
use super::routes::Route;
use crate::http::Request;

/// Begins the id of a check that is a job of GitHub Actions, the only kind with a log.
const JOB: &str = "job-";
const LOG_TAIL: usize = 16 * 1024;

/// The newest run of each check. Jobs of one name in different workflows, or for different events,
/// are different checks, so that a pass in one hides no failure in another.
pub(super) fn newest(nodes: Vec<CheckNode>) -> Vec<Check> {
    let mut runs: Vec<_> = nodes.into_iter().filter_map(Run::from_node).collect();
    runs.sort_by_key(|run| run.order);
    let mut newest = BTreeMap::new();
    for run in runs {
        newest.insert((run.check.name.clone(), run.source), run.check);
    }
    newest.into_values().collect()
}

/// One run of a check.
struct Run {
    check: Check,
    /// `None` for a commit status.
    source: Option<Source>,
    /// Greater for a later run of the same check.
    order: i64,
}

/// What started a check run. Both are empty for one that is not from GitHub Actions.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    workflow: String,
    event: String,
}

impl Run {
    fn from_node(node: CheckNode) -> Option<Self> {
        match node {
            CheckNode::CheckRun(run) => {
                let source = match &run.check_suite.workflow_run {
                    Some(run) => Source {
                        workflow: run.workflow.name.clone(),
                        event: run.event.clone(),
                    },
                    None => Source::default(),
                };
                if is_own_workflow(&source.workflow, &source.event) {
                    return None;
                }
                Some(Self {
                    order: run.database_id.unwrap_or(i64::MAX),
                    source: Some(source),
                    check: from_run(run),
                })
            }
            CheckNode::StatusContext(status) => Some(Self {
                order: status.created_at.0.0,
                source: None,
                check: from_status(status),
            }),
            CheckNode::Unknown => None,
        }
    }
}

/// A review starts qrspi's own workflow, which then shows on the PR, and must not wait for itself.
fn is_own_workflow(workflow: &str, event: &str) -> bool {
    workflow == "qrspi" && event.starts_with("pull_request_review")
}

fn name_of(check: Named) -> Option<String> {
    match check {
        Named::CheckRun(run) => {
            let started = run.check_suite.workflow_run;
            let is_own = started.is_some_and(|it| is_own_workflow(&it.workflow.name, &it.event));
            (!is_own).then_some(run.name)
        }
        Named::StatusContext(status) => Some(status.context),
        Named::Unknown => None,
    }
}

fn from_run(run: CheckNodeOnCheckRun) -> Check {
    let state = match run.conclusion {
        _ if run.status != CheckStatusState::COMPLETED => CheckState::Pending,
        Some(Conclusion::SUCCESS | Conclusion::NEUTRAL | Conclusion::SKIPPED) => CheckState::Passed,
        None | Some(Conclusion::ACTION_REQUIRED | Conclusion::Other(_)) => CheckState::Pending,
        Some(_) => CheckState::Failed,
    };
    let workflow_run = run.check_suite.workflow_run.and_then(|run| run.database_id);
    let id = match (workflow_run, run.database_id) {
        (Some(_), Some(job)) => format!("{JOB}{job}"),
        _ => run.id,
    };
    Check {
        id,
        name: run.name,
        state,
        summary: summary(run.title, run.details_url),
        rerun: workflow_run.map(|run| run.to_string()),
    }
}

fn from_status(status: CheckNodeOnStatusContext) -> Check {
    let state = match status.state {
        StatusState::SUCCESS => CheckState::Passed,
        StatusState::FAILURE | StatusState::ERROR => CheckState::Failed,
        _ => CheckState::Pending,
    };
    let summary = summary(status.description, status.target_url);
    Check {
        id: status.id,
        name: status.context,
        state,
        summary,
        rerun: None,
    }
}

fn summary(text: Option<String>, url: Option<String>) -> String {
    text.into_iter()
        .chain(url)
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

impl GitHub {
    /// The names of the first hundred checks on `commit`, which are enough to wait for.
    pub(super) fn names_of_checks(&self, commit: &Oid) -> Result<Vec<String>> {
        let (owner, repo) = self.names();
        let commit = commit.clone();
        let variables = checks_on::Variables {
            owner,
            repo,
            commit,
        };
        let repository = self.query::<ChecksOn>(variables)?.repository;
        let object = repository.ok_or_else(|| self.no_repository())?.object;
        let rollup = match object {
            Some(ChecksOnRepositoryObject::Commit(commit)) => commit.status_check_rollup,
            _ => None,
        };
        let Some(rollup) = rollup else {
            return Ok(Vec::new());
        };
        let checks = all_nodes(rollup.contexts.nodes)?;
        let names: BTreeSet<_> = checks.into_iter().filter_map(name_of).collect();
        Ok(Vec::from_iter(names))
    }

    pub(super) fn log_tail(&self, check: &Check) -> Result<String> {
        let Some(job) = check.id.strip_prefix(JOB).and_then(|job| job.parse().ok()) else {
            return Ok(check.summary.clone());
        };
        let request = Request {
            tail: Some(LOG_TAIL),
            ..self.rest.request(Route::JobLog { job })
        };
        let reply = self.transport.send(&request, &*self.credentials)?;
        // Logs expire, and a token may see checks but not Actions.
        if matches!(reply.status, 403 | 404 | 410) {
            return Ok(check.summary.clone());
        }
        let log = reply.ok()?.text();
        // The first line of a log that was cut is only part of a line.
        match log.split_once('\n') {
            Some((_, rest)) if log.len() >= LOG_TAIL && !rest.is_empty() => Ok(rest.into()),
            _ => Ok(log),
        }
    }

    pub(super) fn rerun_failed(&self, run: &str) -> Result<()> {
        let run = run
            .parse()
            .map_err(|_| Error::refused(format!("{run:?} is not a workflow run")))?;
        match self.call(Route::Rerun { run })? {
            // Also the answer for a run that is too old, or is still going.
            reply if reply.status == 403 => Err(Error::refused(reply.message())),
            reply => reply.ok().map(drop),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_qrspis_own_runs_are_not_checks() {
        let run = |(name, workflow, event)| {
            let suite = json!({
                "workflowRun": {"databaseId": 1, "event": event, "workflow": {"name": workflow}},
            });
            let run = json!({
                "__typename": "CheckRun",
                "id": "x",
                "name": name,
                "status": "QUEUED",
                "checkSuite": suite,
            });
            serde_json::from_value(run).unwrap()
        };
        let runs = [
            ("a", "qrspi", "pull_request_review"),
            ("b", "qrspi", "pull_request"),
            ("c", "CI", "pull_request_review"),
        ];
        let names: Vec<_> = super::newest(runs.map(run).into())
            .into_iter()
            .map(|check| check.name)
            .collect();
        assert_eq!(names, ["b", "c"]);
    }
}
