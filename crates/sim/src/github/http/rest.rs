//! The REST routes under `/api/v3`.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Request, actions, shapes};
use crate::github::reply::Api;
use crate::github::service::accounts::is_bot;
use crate::github::service::records::Reviewer;
use crate::github::service::stacks::{MergeOrder, Progress};
use crate::github::service::{Answer, Refusal, Service, refuse, timestamp};
use crate::github::tokens::need_of_route;
use crate::github::{MergeMethod, OWNER, Outcome, Permission, PullState, REPO};
use crate::http::Reply;

/// Where a job's log is downloaded from, with no token, as from GitHub's blob store.
pub(super) const LOGS: &str = "/_logs/";

fn not_found<T>() -> Answer<T> {
    Err(Refusal::new("NOT_FOUND", "Not Found"))
}

fn id(text: &str) -> Answer<u64> {
    text.parse().or_else(|_| not_found())
}

fn is_ours(owner: &str, repo: &str) -> bool {
    owner.eq_ignore_ascii_case(OWNER) && repo.eq_ignore_ascii_case(REPO)
}

fn percent_decode(text: &str) -> String {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part
            .get(..2)
            .and_then(|hex| u8::from_str_radix(hex, 16).ok())
        {
            Some(byte) => {
                bytes.push(byte);
                bytes.extend(part.bytes().skip(2));
            }
            None => {
                bytes.push(b'%');
                bytes.extend(part.bytes());
            }
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Runs `handle` for the account `login`, within its allowance and unless a fault comes first.
fn metered(
    service: &mut Service,
    request: &Request,
    login: &str,
    handle: impl FnOnce(&mut Service) -> Answer<Reply>,
) -> Reply {
    let allowance = service.accounts.allowance(login, "core", service.now);
    if allowance.remaining() == 0 {
        return Reply::exhausted(Api::Rest).with_allowance(*allowance);
    }
    allowance.used += 1;
    let allowance = *allowance;
    let reply = match service.faults.take(&request.path, &HashMap::new()) {
        None => handle(service).unwrap_or_else(Reply::from),
        Some(injected) => Reply::for_fault(&injected.fault, Api::Rest, allowance, service.now)
            .unwrap_or_else(|| {
                // The request takes effect, and its reply is lost.
                drop(handle(service));
                Reply::page(502)
            }),
    };
    reply.with_allowance(allowance)
}

/// Serves the routes that take an App's JWT; none for any other route.
pub(super) fn serve_app(service: &mut Service, request: &Request, path: &str) -> Option<Reply> {
    let segments: Vec<_> = path.split('/').collect();
    let route = (request.method.as_str(), segments.as_slice());
    if !matches!(
        route,
        ("GET", ["repos", _, _, "installation"])
            | ("POST", ["app", "installations", _, "access_tokens"])
    ) {
        return None;
    }
    let jwt = request.token().unwrap_or_default();
    let app = match service.accounts.authenticate_app(&jwt, service.now) {
        Ok(app) => app,
        Err(message) => return Some(Reply::error(401, message)),
    };
    Some(metered(
        service,
        request,
        &format!("app/{}", app.slug),
        |service| match segments.as_slice() {
            ["repos", owner, repo, _] if is_ours(owner, repo) => {
                Ok(Reply::json(200, &shapes::installation(service, &app)))
            }
            ["app", _, installation, _] if id(installation)? == app.installation => {
                let (token, expiry) = service.accounts.issue_token(service.now);
                service.counters.tokens += 1;
                let body = json!({
                    "token": token,
                    "expires_at": timestamp(expiry),
                    "permissions": shapes::app_permissions(service, &app),
                    "repository_selection": "selected",
                });
                Ok(Reply::json(201, &body))
            }
            _ => not_found(),
        },
    ))
}

pub(super) fn serve(service: &mut Service, request: &Request, login: &str, path: &str) -> Reply {
    if request.method != "GET" {
        service.count_write();
    }
    metered(service, request, login, |service| {
        let body = if request.body.is_empty() {
            Ok(Value::Null)
        } else {
            serde_json::from_slice(&request.body)
        };
        let Ok(body) = body else {
            return Ok(Reply::error(400, "Problems parsing JSON"));
        };
        let permission = service.accounts.permission(login);
        let mut call = Call {
            service,
            request,
            login,
            permission,
            body,
        };
        let path = percent_decode(path);
        let segments: Vec<_> = path.split('/').collect();
        match (request.method.as_str(), segments.as_slice()) {
            ("GET", ["user"]) if is_bot(login) => {
                Ok(Reply::error(403, "Resource not accessible by integration"))
            }
            ("GET", ["user"]) => Ok(Reply::json(200, &shapes::user(call.service, login))),
            (method, ["repos", owner, repo, route @ ..])
                if is_ours(owner, repo) && permission > Permission::None =>
            {
                call.repository(method, route)
            }
            _ => not_found(),
        }
    })
}

pub(super) fn log(service: &Service, job: &str) -> Reply {
    let Some(check) = service
        .ci
        .checks
        .iter()
        .find(|check| job.parse() == Ok(check.id))
    else {
        return Reply::text(404, "The specified blob does not exist.");
    };
    let text = match &check.outcome {
        Outcome::Fail(log) => format!(
            "{}\n##[error]Process completed with exit code 1.\n",
            log.trim_end()
        ),
        _ => String::new(),
    };
    let stamp = timestamp(check.updated_at).replace('Z', ".0000000Z");
    let lines = text
        .lines()
        .chain(["Cleaning up orphan processes"])
        .map(|line| format!("{stamp} {line}\n"));
    Reply::text(200, &format!("\u{feff}{}", lines.collect::<String>()))
}

/// A request about the repository, by an account that can see it.
struct Call<'a> {
    service: &'a mut Service,
    request: &'a Request,
    login: &'a str,
    permission: Permission,
    body: Value,
}

impl Call<'_> {
    fn repository(&mut self, method: &str, route: &[&str]) -> Answer<Reply> {
        let can_push = self.permission >= Permission::Write;
        let token = self.service.accounts.token(self.login);
        if let Err(words) = token.check(need_of_route(method, route)) {
            return Ok(Reply::error(403, words));
        }
        let body = match (method, route) {
            ("GET", ["collaborators"]) if token.lacks_scope("read:org") => {
                return Ok(Reply::error(403, "This requires the scope read:org."));
            }
            ("GET", ["actions", "runs"]) => {
                let commit = self.request.parameter("head_sha").unwrap_or_default();
                actions::runs(self.service, commit)
            }
            ("GET", ["actions", "runs", run, "jobs"]) => actions::jobs(self.service, id(run)?),
            ("POST", ["actions", "runs", run, "rerun"]) => {
                self.service.rerun_whole(self.login, id(run)?)?;
                return Ok(Reply::json(201, &json!({})));
            }
            ("GET", ["commits", commit, "status"]) => {
                let state = self.service.ci.rollup(commit).unwrap_or("PENDING");
                json!({ "sha": commit, "state": state.to_lowercase() })
            }
            (_, ["stacks", ..] | ["pulls", _, "merge-async", ..])
                if !self.service.switches.native_stacks =>
            {
                not_found()?
            }
            (_, ["stacks", route @ ..]) => return self.stacks(method, route),
            (_, ["pulls", number, route @ ..]) if self.service.has_pull(id(number)?) => {
                return self.pull(method, id(number)?, route);
            }
            ("POST", ["issues", number, "labels"])
                if can_push && self.service.has_pull(id(number)?) =>
            {
                self.add_labels(id(number)?)?
            }
            ("GET", []) => shapes::repository(self.service, self.permission),
            ("GET", ["rules", "branches", name @ ..]) => {
                shapes::rules(self.service, &name.join("/"))
            }
            ("GET", ["collaborators"]) => return Ok(self.collaborators()),
            ("GET", ["collaborators", login, "permission"]) => return Ok(self.permission_of(login)),
            ("POST", ["actions", "runs", run, "rerun-failed-jobs"]) => {
                self.service.rerun_failed(self.login, id(run)?)?;
                return Ok(Reply::json(201, &json!({})));
            }
            ("GET", ["actions", "jobs", job, "logs"]) => return self.redirect_to_log(id(job)?),
            ("DELETE", ["git", "refs", "heads", name @ ..]) if can_push => {
                self.service.delete_branch(self.login, &name.join("/"))?;
                return Ok(Reply::empty(204));
            }
            _ => not_found()?,
        };
        Ok(Reply::json(200, &body))
    }

    /// A label that does not exist yet is made.
    fn add_labels(&mut self, number: u64) -> Answer<Value> {
        let names = serde_json::from_value::<Vec<String>>(self.body["labels"].clone())
            .or_else(|_| refuse("Validation Failed"))?;
        let labels = &mut self.service.pull_mut(number).labels;
        labels.extend(names);
        Ok(labels.iter().map(|name| json!({ "name": name })).collect())
    }

    /// The query parameter `name`, if it is a number.
    fn number(&self, name: &str) -> Option<usize> {
        self.request.parameter(name)?.parse().ok()
    }

    /// How many items come before the page that is asked for.
    fn page_start(&self, page_size: usize) -> usize {
        let earlier_pages = self.number("page").unwrap_or(1).saturating_sub(1);
        earlier_pages.saturating_mul(page_size)
    }

    fn collaborator(&self, login: &str, permission: Permission) -> Value {
        let mut user = shapes::user(self.service, login);
        user["role_name"] = permission.name().into();
        user["permissions"] = shapes::permissions(permission);
        user
    }

    fn collaborators(&self) -> Reply {
        if self.permission < Permission::Write {
            return Reply::error(
                403,
                "Must have push access to view repository collaborators.",
            );
        }
        let size = self.number("per_page").unwrap_or(30).clamp(1, 100);
        let accounts = self.service.accounts.collaborators();
        let page = accounts.skip(self.page_start(size)).take(size);
        let people = page.map(|account| self.collaborator(&account.login, account.granted));
        Reply::json(200, &people.collect())
    }

    fn permission_of(&self, login: &str) -> Reply {
        if self.permission < Permission::Write {
            return Reply::error(
                403,
                "Must have push access to view collaborator permission.",
            );
        }
        if self.service.accounts.get(login).is_none() {
            return Reply::error(404, &format!("{login} is not a user"));
        }
        // An App's access comes from its installation: it is no collaborator.
        let permission = if is_bot(login) {
            Permission::None
        } else {
            self.service.accounts.permission(login)
        };
        let body = json!({
            "permission": permission.name(),
            "role_name": permission.name(),
            "user": self.collaborator(login, permission),
        });
        Reply::json(200, &body)
    }

    fn redirect_to_log(&self, job: u64) -> Answer<Reply> {
        let mut checks = self.service.ci.checks.iter();
        let has_log = checks.any(|check| {
            check.id == job && check.run.is_some() && check.outcome != Outcome::Pending
        });
        if !has_log {
            return not_found();
        }
        let location = format!("{}{LOGS}{job}?sig=simulated", self.service.url);
        Ok(Reply::empty(302).header("location", location))
    }

    fn list_stacks(&self) -> Reply {
        let wanted = self.number("pull_request");
        let is_wanted = |pull: &u64| wanted.is_none_or(|wanted| wanted as u64 == *pull);
        let newest_first = self.service.stacks.iter().rev();
        let size = self.number("per_page").unwrap_or(30).min(100);
        let page = newest_first
            .filter(|stack| stack.pulls.iter().any(is_wanted))
            .skip(self.page_start(size))
            .take(size)
            .map(|stack| shapes::stack(self.service, stack));
        Reply::json(200, &page.collect())
    }

    fn pull(&mut self, method: &str, number: u64, route: &[&str]) -> Answer<Reply> {
        match (method, route) {
            ("GET", []) => Ok(Reply::json(200, &shapes::pull(self.service, number))),
            ("GET", ["requested_reviewers"]) => {
                Ok(Reply::json(200, &shapes::requested(self.service, number)))
            }
            ("POST", ["requested_reviewers"]) => {
                let names = |key: &str| {
                    self.body[key]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .filter_map(Value::as_str)
                };
                let users = names("reviewers").map(|login| Reviewer::User(login.to_owned()));
                let wanted = users
                    .chain(names("team_reviewers").map(|slug| Reviewer::Team(slug.to_owned())))
                    .collect();
                match self
                    .service
                    .request_reviews(self.login, number, wanted, true)
                {
                    Err(refusal) if refusal.kind == "NOT_FOUND" => refuse(refusal.message),
                    result => {
                        result.map(|()| Reply::json(201, &shapes::pull(self.service, number)))
                    }
                }
            }
            (_, ["merge-async", ..]) if self.permission < Permission::Write => Ok(Reply::error(
                403,
                "Resource not accessible by personal access token",
            )),
            ("PUT", ["merge-async"]) => self.merge_async(number),
            ("GET", ["merge-async", uuid]) => {
                let mut merges = self.service.async_merges.iter();
                let found =
                    merges.find(|merge| merge.uuid == *uuid && merge.order.number == number);
                found.map_or_else(not_found, |merge| {
                    Ok(Reply::json(
                        200,
                        &shapes::async_merge(merge, "Merge request is in progress."),
                    ))
                })
            }
            _ => not_found(),
        }
    }

    fn merge_async(&mut self, number: u64) -> Answer<Reply> {
        let service = &*self.service;
        let pull = self.service.pull(number);
        let given = |key: &str| self.body[key].as_str().map(str::to_owned);
        let settled = |code, status: &str, details| {
            Ok(Reply::json(
                code,
                &json!({"status": status, "details": details}),
            ))
        };
        let order = MergeOrder {
            login: self.login.to_owned(),
            number,
            method: given("merge_method")
                .and_then(|name| MergeMethod::parse(&name).filter(|method| method.name() == name)),
            action: given("merge_action").unwrap_or_else(|| "default".into()),
            title: given("commit_title"),
            body: given("commit_message"),
            expected_head: given("sha").unwrap_or_else(|| pull.head_oid.clone()),
        };
        if order.method.is_some() != given("merge_method").is_some()
            || !["default", "direct_merge", "merge_queue"].contains(&order.action.as_str())
        {
            return refuse("Validation Failed");
        }
        let mut pending = service
            .async_merges
            .iter()
            .filter(|merge| matches!(merge.progress, Progress::Pending(_)));
        if pull.state == PullState::Merged {
            settled(
                200,
                "merged",
                json!({"message": "Pull request is already merged.", "sha": pull.merge_commit}),
            )
        } else if service.queue_position(number).is_some() {
            settled(
                200,
                "enqueued",
                json!({"message": "Pull request is already in the merge queue."}),
            )
        } else if !pull.is_open() || pull.draft {
            let state = if pull.is_open() { "a draft" } else { "closed" };
            settled(
                400,
                "failed",
                json!({"message": format!("Pull request is {state}.")}),
            )
        } else if let Some(merge) = pending.find(|merge| merge.order.number == number) {
            Ok(Reply::json(
                409,
                &shapes::async_merge(
                    merge,
                    "A merge request already exists for this pull request.",
                ),
            ))
        } else {
            Ok(Reply::json(
                202,
                &shapes::async_merge(self.service.order_merge(order), "Merge request enqueued."),
            ))
        }
    }

    fn stacks(&mut self, method: &str, route: &[&str]) -> Answer<Reply> {
        let numbers = || {
            serde_json::from_value::<Vec<u64>>(self.body["pull_requests"].clone())
                .or_else(|_| refuse("Validation Failed"))
        };
        let service = &mut *self.service;
        let (status, stack) = match (method, route) {
            ("GET", []) => return Ok(self.list_stacks()),
            ("GET", [stack]) => (200, id(stack)?),
            _ if self.permission < Permission::Write => not_found()?,
            ("POST", []) => (201, service.make_stack(self.login, &numbers()?)?),
            ("POST", [stack, "add"]) => {
                service.extend_stack(self.login, id(stack)?, &numbers()?)?;
                (200, id(stack)?)
            }
            ("POST", [stack, "unstack"]) => {
                service.unstack(self.login, id(stack)?)?;
                if service.stack(id(stack)?).is_err() {
                    return Ok(Reply::empty(204));
                }
                (200, id(stack)?)
            }
            _ => not_found()?,
        };
        Ok(Reply::json(
            status,
            &shapes::stack(service, service.stack(stack)?),
        ))
    }
}
