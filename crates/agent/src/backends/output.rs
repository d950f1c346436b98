//! Reads what an agent prints, and reports its progress.

use std::path::Path;

use qrspi_model::Job;
use serde_json::Value;

/// The JSON values among `lines`.
pub(super) fn json_lines(lines: &str) -> impl Iterator<Item = Value> {
    let lines = lines.lines();
    lines.filter_map(|line| serde_json::from_str(line).ok())
}

/// Reports that the agent uses `tool` on `subject`, which is shortened if it is a path in one of
/// the job's folders.
pub(super) fn report_tool(job: &Job<'_>, tool: &str, subject: &str) {
    let subject = Path::new(subject);
    let short = subject
        .strip_prefix(job.dir)
        .or_else(|_| subject.strip_prefix(job.exchange))
        .unwrap_or(subject);
    (job.activity)(&format!("{tool} {}", short.display()));
}
