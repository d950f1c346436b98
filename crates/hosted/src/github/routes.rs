//! Every REST call that the client makes. `routes.json` holds a sample of each, which a test keeps
//! current and `scripts/check-schemas` holds against GitHub's OpenAPI description.

use crate::http::Method;
use qrspi_model::{MergeMethod, Oid};
use serde_json::{Value, json};

use crate::http::Request;
use crate::text::{subject_and_body, url_encode};

/// A REST call.
pub(super) enum Route<'a> {
    Installation,
    AccessToken {
        installation: u64,
    },
    Permission {
        login: &'a str,
    },
    Writers {
        page: u32,
    },
    JobLog {
        job: u64,
    },
    Rerun {
        run: u64,
    },
    RerunWhole {
        run: u64,
    },
    Runs {
        commit: &'a Oid,
        page: u32,
    },
    Jobs {
        run: i64,
        page: u32,
    },
    Statuses {
        commit: &'a Oid,
    },
    RequestReviews {
        pr: u64,
        people: &'a [String],
        slugs: &'a [&'a str],
    },
    AddLabels {
        pr: u64,
        labels: &'a [String],
    },
    CreateStack {
        prs: &'a [u64],
    },
    AddToStack {
        stack: i64,
        prs: &'a [u64],
    },
    Unstack {
        stack: i64,
    },
    /// With no method, the PRs join the merge queue.
    MergeAsync {
        pr: u64,
        head: &'a Oid,
        method: Option<MergeMethod>,
        message: &'a str,
    },
    MergeResult {
        pr: u64,
        uuid: &'a str,
    },
}

/// The REST API, as it concerns one repository.
#[derive(Clone)]
pub(super) struct Rest {
    pub root: String,
    pub owner: String,
    pub repo: String,
}

impl Rest {
    pub fn request(&self, route: Route<'_>) -> Request {
        let repo = format!(
            "/repos/{}/{}",
            url_encode(&self.owner),
            url_encode(&self.repo)
        );
        let get = |path| (Method::GET, path, None);
        let post = |path, body: Option<Value>| (Method::POST, path, body);
        let (method, path, body) = match route {
            Route::Installation => get(format!("{repo}/installation")),
            Route::AccessToken { installation } => post(
                format!("/app/installations/{installation}/access_tokens"),
                Some(json!({ "repositories": [self.repo] })),
            ),
            Route::Permission { login } => get(format!(
                "{repo}/collaborators/{}/permission",
                url_encode(login)
            )),
            Route::Writers { page } => {
                get(format!("{repo}/collaborators?per_page=100&page={page}"))
            }
            Route::JobLog { job } => get(format!("{repo}/actions/jobs/{job}/logs")),
            Route::Rerun { run } => {
                post(format!("{repo}/actions/runs/{run}/rerun-failed-jobs"), None)
            }
            Route::RerunWhole { run } => post(format!("{repo}/actions/runs/{run}/rerun"), None),
            Route::Runs { commit, page } => get(format!(
                "{repo}/actions/runs?head_sha={commit}&per_page=100&page={page}"
            )),
            Route::Jobs { run, page } => get(format!(
                "{repo}/actions/runs/{run}/jobs?per_page=100&page={page}"
            )),
            Route::Statuses { commit } => get(format!("{repo}/commits/{commit}/status")),
            Route::RequestReviews { pr, people, slugs } => post(
                format!("{repo}/pulls/{pr}/requested_reviewers"),
                Some(json!({ "reviewers": people, "team_reviewers": slugs })),
            ),
            Route::AddLabels { pr, labels } => post(
                format!("{repo}/issues/{pr}/labels"),
                Some(json!({ "labels": labels })),
            ),
            Route::CreateStack { prs } => post(
                format!("{repo}/stacks"),
                Some(json!({ "pull_requests": prs })),
            ),
            Route::AddToStack { stack, prs } => post(
                format!("{repo}/stacks/{stack}/add"),
                Some(json!({ "pull_requests": prs })),
            ),
            Route::Unstack { stack } => post(format!("{repo}/stacks/{stack}/unstack"), None),
            Route::MergeAsync {
                pr,
                head,
                method,
                message,
            } => {
                let mut body = json!({ "sha": head, "merge_action": "default" });
                let (subject, rest) = subject_and_body(message);
                if let Some(method) = method {
                    body["merge_method"] = json!(method);
                    if !subject.is_empty() {
                        body["commit_title"] = subject.into();
                        body["commit_message"] = rest.into();
                    }
                }
                (
                    Method::PUT,
                    format!("{repo}/pulls/{pr}/merge-async"),
                    Some(body),
                )
            }
            Route::MergeResult { pr, uuid } => get(format!(
                "{repo}/pulls/{pr}/merge-async/{}",
                url_encode(uuid)
            )),
        };
        Request::new(method, format!("{}{path}", self.root), body)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sample after `route`. The match is exhaustive, so that a new route can't be added
    /// without one.
    fn next<'a>(route: &Route<'_>, head: &'a Oid, people: &'a [String]) -> Option<Route<'a>> {
        let merge = |method| Route::MergeAsync {
            pr: 1,
            head,
            method,
            message: "Subject\n\nBody",
        };
        Some(match route {
            Route::Installation => Route::AccessToken { installation: 1 },
            Route::AccessToken { .. } => Route::Permission { login: "octocat" },
            Route::Permission { .. } => Route::Writers { page: 1 },
            Route::Writers { .. } => Route::JobLog { job: 1 },
            Route::JobLog { .. } => Route::Rerun { run: 1 },
            Route::Rerun { .. } => Route::RerunWhole { run: 1 },
            Route::RerunWhole { .. } => Route::Runs {
                commit: head,
                page: 1,
            },
            Route::Runs { .. } => Route::Jobs { run: 1, page: 1 },
            Route::Jobs { .. } => Route::Statuses { commit: head },
            Route::Statuses { .. } => Route::RequestReviews {
                pr: 1,
                people,
                slugs: &["core"],
            },
            Route::RequestReviews { .. } => Route::AddLabels {
                pr: 1,
                labels: people,
            },
            Route::AddLabels { .. } => Route::CreateStack { prs: &[1, 2] },
            Route::CreateStack { .. } => Route::AddToStack {
                stack: 1,
                prs: &[3],
            },
            Route::AddToStack { .. } => Route::Unstack { stack: 1 },
            Route::Unstack { .. } => merge(None),
            Route::MergeAsync { method: None, .. } => merge(Some(MergeMethod::Merge)),
            Route::MergeAsync {
                method: Some(MergeMethod::Merge),
                ..
            } => merge(Some(MergeMethod::Squash)),
            Route::MergeAsync {
                method: Some(MergeMethod::Squash),
                ..
            } => merge(Some(MergeMethod::Rebase)),
            Route::MergeAsync {
                method: Some(MergeMethod::Rebase),
                ..
            } => Route::MergeResult { pr: 1, uuid: "u" },
            Route::MergeResult { .. } => return None,
        })
    }

    #[test]
    fn routes_json_holds_what_the_client_sends() {
        let rest = Rest {
            root: String::new(),
            owner: "acme".into(),
            repo: "widgets".into(),
        };
        let head = "a".repeat(40).parse().unwrap();
        let people = ["octocat".to_owned()];
        let routes = std::iter::successors(Some(Route::Installation), |route| {
            next(route, &head, &people)
        });
        let sample = |sent: Request| {
            json!({
                "method": sent.method.as_str(),
                "url": sent.url,
                "body": sent.body,
            })
        };
        let sent: Value = routes.map(|route| sample(rest.request(route))).collect();
        let listed: Value = serde_json::from_str(include_str!("routes.json")).unwrap();
        assert!(sent == listed, "routes.json should be:\n{sent:#}");
    }
}
