//! The lists of workflow runs and their jobs. Only the fields that say how they stand are given.

use serde_json::{Value, json};

use crate::github::service::Service;

pub(super) fn runs(service: &Service, commit: &str) -> Value {
    let runs = service.ci.runs(commit).into_iter().map(|run| {
        json!({
            "id": run.id,
            "name": run.name,
            "event": "pull_request",
            "status": run.status,
            "conclusion": run.conclusion,
            "html_url": format!("{}/actions/runs/{}", service.web_url(), run.id),
        })
    });
    let runs: Vec<_> = runs.collect();
    json!({ "total_count": runs.len(), "workflow_runs": runs })
}

/// The job of a run's latest attempt, if it has had one.
pub(super) fn jobs(service: &Service, run: u64) -> Value {
    let mut checks = service.ci.checks.iter();
    let latest = checks.rfind(|check| check.run.as_ref().is_some_and(|it| it.id == run));
    let jobs = latest.map(|check| {
        let (status, conclusion) = check.outcome.in_rest();
        json!({
            "id": check.id,
            "name": check.name,
            "status": status,
            "conclusion": conclusion,
            "html_url": format!("{}/actions/runs/{run}/job/{}", service.web_url(), check.id),
        })
    });
    let jobs = Vec::from_iter(jobs);
    json!({ "total_count": jobs.len(), "jobs": jobs })
}
