//! Check runs and commit statuses: which count, their logs, and running them again.

use std::collections::BTreeSet;

use qrspi_model::{Check, CheckState, Error, Oid, Result};
use serde_json::Value;

use super::GitHub;
use super::actions::{Hidden, WHOLE_RUN};
use super::error::incomplete;
use super::pages::RawPr;
use super::queries::ChecksOn;
use super::queries::checks_on::{self, ChecksOnRepositoryObject, Named};
use super::queries::pull_requests::{
    CheckConclusionState as Conclusion, CheckNode, CheckNodeOnCheckRun, CheckNodeOnStatusContext,
    CheckStatusState, StatusState,
};
use super::routes::Route;
use super::rules::Rules;
use super::runs::{JOB, Run, Source, is_own_workflow, newest};
use crate::http::{Effect, Keep, Request};

const LOG_TAIL: usize = 16 * 1024;

fn run_of(node: CheckNode) -> Option<Run> {
    match node {
        CheckNode::CheckRun(run) => {
            let source = match &run.check_suite.workflow_run {
                Some(run) => Source {
                    workflow: run.workflow.name.clone(),
                    event: run.event.clone(),
                },
                None => Source::default(),
            };
            Some(Run {
                order: run.database_id.unwrap_or(i64::MAX),
                source: Some(source),
                check: from_run(run),
            })
        }
        CheckNode::StatusContext(status) => Some(Run {
            order: status.created_at.0.0,
            source: None,
            check: from_status(status),
        }),
        CheckNode::Unknown => None,
    }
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

fn state_of(state: &StatusState) -> CheckState {
    match state {
        StatusState::SUCCESS => CheckState::Passed,
        StatusState::FAILURE | StatusState::ERROR => CheckState::Failed,
        _ => CheckState::Pending,
    }
}

fn from_status(status: CheckNodeOnStatusContext) -> Check {
    let state = state_of(&status.state);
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
    /// The newest run of each of a PR's checks. A failure to read them is added to its gaps.
    pub(super) fn checks_of(&self, raw: &mut RawPr, rules: &Rules) -> Vec<Check> {
        let nodes = std::mem::take(&mut raw.lists.checks.nodes);
        let runs = nodes.into_iter().filter_map(run_of).collect();
        let hidden = match &raw.pr.status_check_rollup {
            Some(rollup) if raw.lists.hidden_checks > 0 => Hidden {
                commit: &raw.pr.head_ref_oid,
                count: raw.lists.hidden_checks,
                overall: state_of(&rollup.state),
                required: &rules.checks,
            },
            _ => return newest(runs),
        };
        self.with_hidden(runs, &hidden).unwrap_or_else(|error| {
            raw.gaps.add_about("its checks", &error);
            Vec::new()
        })
    }

    /// The names of the first hundred checks on `commit`, which are enough to wait for.
    pub(super) fn names_of_checks(&self, commit: &Oid) -> Result<Vec<String>> {
        let (owner, repo) = self.names();
        let variables = checks_on::Variables {
            owner,
            repo,
            commit: commit.clone(),
        };
        let mut reply = self.execute::<ChecksOn>(variables, Effect::Read)?;
        let is_refusal = |error: &Value| error["type"] == "FORBIDDEN";
        if reply.json["data"]["repository"]["object"].is_object()
            && reply.errors().iter().all(is_refusal)
        {
            reply.json["errors"] = Value::Null;
        }
        let repository = self.data::<ChecksOn>(&reply, Effect::Read)?.repository;
        let object = repository.ok_or_else(|| self.no_repository())?.object;
        let rollup = match object {
            Some(ChecksOnRepositoryObject::Commit(commit)) => commit.status_check_rollup,
            _ => None,
        };
        let Some(rollup) = rollup else {
            return Ok(Vec::new());
        };
        let checks = rollup.contexts.nodes.ok_or_else(incomplete)?;
        let mut names = BTreeSet::new();
        if checks.iter().any(Option::is_none) {
            let jobs = self.jobs_on(commit)?.into_iter().filter(|it| !it.is_own());
            names.extend(jobs.map(|job| job.check.name));
        }
        names.extend(checks.into_iter().flatten().filter_map(name_of));
        Ok(Vec::from_iter(names))
    }

    pub(super) fn log_tail(&self, check: &Check) -> Result<String> {
        let Some(job) = check.id.strip_prefix(JOB).and_then(|job| job.parse().ok()) else {
            return Ok(check.summary.clone());
        };
        let request = Request {
            keep: Keep::Tail(LOG_TAIL),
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
        let whole = run.strip_prefix(WHOLE_RUN);
        let run = whole
            .unwrap_or(run)
            .parse()
            .map_err(|_| Error::refused(format!("{run:?} is not a workflow run")))?;
        let route = match whole {
            Some(_) => Route::RerunWhole { run },
            None => Route::Rerun { run },
        };
        match self.call(route)? {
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
        let names: Vec<_> = super::newest(
            runs.map(run)
                .into_iter()
                .filter_map(super::run_of)
                .collect(),
        )
        .into_iter()
        .map(|check| check.name)
        .collect();
        assert_eq!(names, ["b", "c"]);
    }
}
