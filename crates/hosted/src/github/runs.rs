//! The runs of a commit's checks, and which of them count.

use std::collections::BTreeMap;

use qrspi_model::Check;

/// Begins the id of a check that is a job of GitHub Actions, the only kind with a log.
pub(super) const JOB: &str = "job-";

/// One run of a check.
#[derive(Clone)]
pub(super) struct Run {
    pub check: Check,
    /// `None` for a commit status.
    pub source: Option<Source>,
    /// Greater for a later run of the same check.
    pub order: i64,
}

/// What started a check run. Both are empty for one that is not from GitHub Actions.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Source {
    pub workflow: String,
    pub event: String,
}

impl Run {
    pub fn is_own(&self) -> bool {
        let source = self.source.as_ref();
        source.is_some_and(|it| is_own_workflow(&it.workflow, &it.event))
    }
}

/// A review starts qrspi's own workflow, which then shows on the PR, and must not wait for itself.
pub(super) fn is_own_workflow(workflow: &str, event: &str) -> bool {
    workflow == "qrspi" && event.starts_with("pull_request_review")
}

/// The newest run of each check. Jobs of one name in different workflows, or for different events,
/// are different checks, so that a pass in one hides no failure in another.
pub(super) fn newest(mut runs: Vec<Run>) -> Vec<Check> {
    runs.retain(|run| !run.is_own());
    runs.sort_by_key(|run| run.order);
    let mut newest = BTreeMap::new();
    for run in runs {
        newest.insert((run.check.name.clone(), run.source), run.check);
    }
    newest.into_values().collect()
}
