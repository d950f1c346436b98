//! What qrspi writes into an issue, and how it knows that again.

use qrspi_model::{Link, Progress, marked};

use crate::text::truncate_body;

/// The label that selects an issue, unless another is chosen.
pub(crate) const ENTRY_LABEL: &str = "qrspi";

const KEY_START: &str = "<!-- qrspi:created-as ";
const KEY_END: &str = " -->";
const STAGES: [Progress; 4] = [
    Progress::DesignReview,
    Progress::PlanReview,
    Progress::CodeReview,
    Progress::Done,
];

/// An issue's body, with the key of its creation hidden at the end.
pub(crate) fn keyed(body: &str, key: &str) -> String {
    truncate_body(&format!("{}\n\n{KEY_START}{key}{KEY_END}", body.trim_end()))
}

/// The key in a body, and the body without it. A person may have written more below it.
pub(crate) fn split_key(body: &str) -> (Option<&str>, String) {
    if let Some((before, rest)) = body.rsplit_once(KEY_START)
        && let Some((key, after)) = rest.split_once(KEY_END)
    {
        return (
            Some(key),
            format!("{}{}", before.trim_end(), after.trim_end()),
        );
    }
    (None, body.into())
}

/// The first lines of the comment that tells of `progress`.
fn heading(progress: Progress) -> String {
    let words = match progress {
        Progress::DesignReview => "The design is in review.",
        Progress::PlanReview => "The plan is in review.",
        Progress::CodeReview => "The code is in review.",
        Progress::Done => "Everything has landed.",
    };
    marked("progress", words)
}

pub(crate) fn progress_comment(progress: Progress, links: &[Link]) -> String {
    let line = |Link { title, url }: &Link| {
        let title = title
            .replace('\\', "\\\\")
            .replace('[', "\\[")
            .replace(']', "\\]")
            .replace(['\r', '\n'], " ");
        if url.starts_with("http") {
            format!("\n- [{title}]({url})")
        } else {
            format!("\n- {title}")
        }
    };
    let list: String = links.iter().map(line).collect();
    let comment = format!("{}\n{list}", heading(progress));
    truncate_body(comment.trim_end())
}

pub(crate) fn is_progress_comment(body: &str) -> bool {
    body.starts_with(marked("progress", "").trim_end())
}

pub(crate) fn progress_in(comment: &str) -> Option<Progress> {
    STAGES
        .into_iter()
        .find(|progress| comment.starts_with(&heading(*progress)))
}
