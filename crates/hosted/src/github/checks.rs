//! Check runs and commit statuses: which count, their logs, and running them again.

use std::collections::BTreeMap;

use qrspi_model::{Check, CheckState, Error, Result};

use super::GitHub;
use super::queries::pull_requests::{
    CheckConclusionState as Conclusion, CheckNode, CheckNodeOnCheckRun, CheckNodeOnStatusContext,
    CheckStatusState, StatusState,
};
use super::routes::Route;
use crate::transport::Request;

/// Begins the id of a check that is a job of GitHub Actions, the only kind with a log.
const JOB: &str = "job-";
const LOG_TAIL: usize = 16 * 1024;

/// The newest run of each check. Jobs of one name in different workflows, or for different events, are different
/// checks, so that a pass in one hides no failure in another.
pub(super) fn newest(nodes: Vec<CheckNode>) -> Vec<Check> {
    let mut runs: Vec<_> = nodes
        .into_iter()
        .filter_map(|node| match node {
            CheckNode::CheckRun(run) => {
                let workflow = run.check_suite.workflow_run.as_ref();
                let source = workflow
                    .map(|run| (run.workflow.name.clone(), run.event.clone()))
                    .unwrap_or_default();
                // A review starts qrspi's own workflow, which then shows on the PR, and must not wait for itself.
                let is_own = source.0 == "qrspi" && source.1.starts_with("pull_request_review");
                (!is_own).then(|| {
                    (
                        run.database_id.unwrap_or(i64::MAX),
                        Some(source),
                        from_run(run),
                    )
                })
            }
            CheckNode::StatusContext(status) => {
                Some((status.created_at.0.0, None, from_status(status)))
            }
            CheckNode::Unknown => None,
        })
        .collect();
    runs.sort_by_key(|(order, ..)| *order);
    let mut newest = BTreeMap::new();
    for (_, source, check) in runs {
        newest.insert((check.name.clone(), source), check);
    }
    newest.into_values().collect()
}

fn from_run(run: CheckNodeOnCheckRun) -> Check {
    let state = match run
        .conclusion
        .filter(|_| run.status == CheckStatusState::COMPLETED)
    {
        Some(Conclusion::SUCCESS | Conclusion::NEUTRAL | Conclusion::SKIPPED) => CheckState::Passed,
        None | Some(Conclusion::ACTION_REQUIRED | Conclusion::Other(_)) => CheckState::Pending,
        Some(_) => CheckState::Failed,
    };
    let workflow_run = run.check_suite.workflow_run.and_then(|run| run.database_id);
    Check {
        id: workflow_run
            .and(run.database_id)
            .map_or(run.id, |job| format!("{JOB}{job}")),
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
        let cut_line = log
            .find('\n')
            .filter(|end| log.len() >= LOG_TAIL && end + 1 < log.len());
        Ok(log[cut_line.map_or(0, |end| end + 1)..].into())
    }

    pub(super) fn rerun_failed(&self, run: &str) -> Result<()> {
        let run = run
            .parse()
            .map_err(|_| Error::refused(format!("{run:?} is not a workflow run")))?;
        match self.call(Route::Rerun { run })? {
            // Also the answer for a run that is too old, or is still going.
            reply if reply.status == 403 => Err(Error::refused(reply.words())),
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
            let suite = json!({"workflowRun": {"databaseId": 1, "event": event, "workflow": {"name": workflow}}});
            let run = json!({"__typename": "CheckRun", "id": "x", "name": name, "status": "QUEUED", "checkSuite": suite});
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
