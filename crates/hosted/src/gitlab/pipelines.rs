//! A head's pipeline is its one check. GitLab folds in child pipelines, and jobs that may fail.

use std::sync::LazyLock;

use qrspi_model::{Check, CheckState, Oid, Result};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::GitLab;
use super::records::Pipeline;
use crate::http::{Keep, Method, Request};
use crate::text::url_encode;

pub(super) const NAME: &str = "pipeline";

const MAX_LOGS: usize = 3;
const LOG_TAIL_BYTES: usize = 6 << 10;

/// Colours, and the marks of sections that fold.
static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\x1b\[[0-9;]*[A-Za-z]|section_(?:start|end):\d+:\S+|\r")
        .expect("the pattern is sound")
});

/// A job, or a bridge to another pipeline.
#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    allow_failure: bool,
    #[serde(default)]
    downstream_pipeline: Value,
}

pub(super) fn check(pipeline: &Pipeline) -> Check {
    Check {
        id: pipeline.id.to_string(),
        name: NAME.into(),
        state: match pipeline.status.as_str() {
            "SUCCESS" | "SKIPPED" => CheckState::Passed,
            "FAILED" | "CANCELED" => CheckState::Failed,
            _ => CheckState::Pending,
        },
        summary: format!(
            "pipeline {}: {}",
            pipeline.id,
            pipeline.status.to_lowercase()
        ),
        rerun: Some(pipeline.id.to_string()),
    }
}

impl GitLab {
    pub(super) fn pipelines_on(&self, commit: &Oid) -> Result<Vec<String>> {
        let reply = self.fetch(&self.in_project(&format!("/pipelines?sha={commit}&per_page=1")))?;
        // A project that has CI turned off refuses the list.
        let has_any = reply.status != 403 && !reply.parse::<Vec<Value>>()?.is_empty();
        Ok(Vec::from_iter(has_any.then(|| NAME.into())))
    }

    pub(super) fn retry_pipeline(&self, id: &str) -> Result<()> {
        let path = self.in_project(&format!("/pipelines/{}/retry", url_encode(id)));
        self.send(Method::POST, &path, json!({}))?.ok().map(drop)
    }

    pub(super) fn failed_jobs_log(&self, check: &Check) -> Result<String> {
        let mut jobs = self.failed("jobs", &check.id)?;
        for bridge in self.failed("bridges", &check.id)? {
            // One in another project is out of reach under this one's path, and is left out.
            let child = self.failed("jobs", &bridge.downstream_pipeline["id"].to_string());
            jobs.extend(child.unwrap_or_default());
        }
        let mut log = check.summary.clone();
        for job in jobs.iter().take(MAX_LOGS) {
            let path = self.in_project(&format!("/jobs/{}/trace", job.id));
            let request = Request {
                keep: Keep::Tail(LOG_TAIL_BYTES),
                ..self.request(Method::GET, &path, None)
            };
            let trace = self.transport.send(&request, &self.tokens)?.ok()?.text();
            log += &format!(
                "\n\nThe job {}:\n{}",
                job.name,
                DECORATION.replace_all(&trace, "")
            );
        }
        Ok(log)
    }

    fn failed(&self, kind: &str, pipeline: &str) -> Result<Vec<Job>> {
        let path = format!("/pipelines/{}/{kind}?scope=failed", url_encode(pipeline));
        let mut jobs: Vec<Job> = self.pages(&self.in_project(&path))?;
        jobs.retain(|job| !job.allow_failure);
        Ok(jobs)
    }
}
