//! The REST API, under `/api/v4`.

use serde_json::{Value, json};

use super::project::Project;
use super::records::{USERS, level_of, login_of};
use super::{PATH, shapes};
use crate::http::{Reply, Request, decoded};

fn refuse(status: u16, message: &str) -> Option<Reply> {
    Some(Reply::json(status, &json!({"message": message})))
}

fn give(status: u16, body: Value) -> Option<Reply> {
    Some(Reply::json(status, &body))
}

/// One request. A method that gives `None` has found nothing.
struct Call<'a> {
    project: &'a mut Project,
    login: &'a str,
    request: &'a Request,
    body: Value,
}

pub(super) fn serve(project: &mut Project, login: &str, request: &Request, path: &str) -> Reply {
    let segments: Vec<_> = path.split('/').map(decoded).collect();
    let route: Vec<_> = segments.iter().map(String::as_str).collect();
    let body = request.json();
    let reply = Call {
        project,
        login,
        request,
        body,
    }
    .answer(&route);
    reply.unwrap_or_else(|| Reply::json(404, &json!({"message": "404 Not Found"})))
}

impl Call<'_> {
    fn parameter(&self, name: &str) -> Option<String> {
        self.request.parameter(name).map(decoded)
    }

    fn page(&self, items: impl IntoIterator<Item = Value>) -> Option<Reply> {
        let number = |name| self.parameter(name).and_then(|it| it.parse::<usize>().ok());
        let page = number("page").unwrap_or(1).max(1);
        let size = number("per_page").unwrap_or(20).min(100);
        let mut rest = items.into_iter().skip((page - 1) * size);
        let reply = give(200, rest.by_ref().take(size).collect())?;
        let next = format!(
            "<{}{}?page={}>; rel=\"next\"",
            self.project.url,
            self.request.path,
            page + 1
        );
        Some(if rest.next().is_some() {
            reply.header("link", next)
        } else {
            reply
        })
    }

    fn answer(&mut self, route: &[&str]) -> Option<Reply> {
        let logins = USERS.map(|user| user.0).into_iter();
        match (self.request.method.as_str(), route) {
            ("GET", ["user"]) => give(200, shapes::user(self.login)),
            ("GET", ["users"]) => {
                let name = self.parameter("username")?;
                self.page(
                    logins
                        .filter(|it| it.eq_ignore_ascii_case(&name))
                        .map(shapes::user),
                )
            }
            ("GET", ["personal_access_tokens", "self"]) => give(200, json!({"scopes": ["api"]})),
            ("GET", ["groups", "acme/tools", "members", "all"]) => {
                self.page(logins.take(3).map(shapes::member))
            }
            (_, ["projects", PATH | "1", rest @ ..]) => self.of_project(rest),
            _ => None,
        }
    }

    fn of_project(&mut self, route: &[&str]) -> Option<Reply> {
        let settings = self.project.settings.clone();
        let count = self.project.merge_requests.len();
        let known = |iid: &str| iid.parse().ok().filter(|iid| (1..=count).contains(iid));
        match (self.request.method.as_str(), route) {
            ("GET", []) => give(200, shapes::project(self.project)),
            ("GET", ["members", "all"]) => self.page(USERS.map(|user| shapes::member(user.0))),
            ("GET", ["members", "all", id]) => {
                give(200, shapes::member(login_of(id.parse().ok()?)?))
            }
            ("GET", ["protected_branches", name]) if *name == self.project.trunk => {
                let level = if settings.only_owners_merge { 0 } else { 40 };
                give(
                    200,
                    json!({"name": name, "merge_access_levels": [{"access_level": level}]}),
                )
            }
            ("GET", ["approval_rules"]) if settings.approvals > 0 => {
                give(200, json!([{"approvals_required": settings.approvals}]))
            }
            (_, ["pipelines" | "jobs", ..]) => self.of_ci(route),
            ("GET", ["merge_requests"]) => {
                let fits = |name, value: &str| {
                    self.parameter(name)
                        .is_none_or(|it| it == value || it == "all")
                };
                let all = self.project.merge_requests.iter().rev();
                let found = all.filter(|it| {
                    fits("state", it.state)
                        && fits("source_branch", &it.source)
                        && fits("target_branch", &it.target)
                });
                self.page(found.map(|it| shapes::merge_request(self.project, self.login, it.iid)))
            }
            ("POST", ["merge_requests"]) => self.open(),
            (_, ["merge_requests", iid, rest @ ..]) => self.of_request(known(iid)?, rest),
            ("POST", ["merge_trains", "merge_requests", iid]) if settings.has_trains => {
                let iid = known(iid)?;
                self.refusal_to_merge(iid).or_else(|| {
                    self.project.get(iid).is_on_train = true;
                    give(201, json!([]))
                })
            }
            _ => None,
        }
    }

    /// A pipeline that fails has one job that does, in a child, and one that is allowed to.
    fn of_ci(&mut self, route: &[&str]) -> Option<Reply> {
        let job = |id: u32, name, allow_failure| json!({"id": id, "name": name, "allow_failure": allow_failure});
        match (self.request.method.as_str(), route) {
            ("GET", ["pipelines"]) => {
                let id = self.project.pipeline_on(&self.parameter("sha")?);
                self.page(id.map(|id| json!({"id": id})))
            }
            ("GET", ["pipelines", "9000", "jobs"]) => self.page([job(2, "test", false)]),
            ("GET", ["pipelines", _, "jobs"]) => self.page([job(1, "lint", true)]),
            ("GET", ["pipelines", _, "bridges"]) => {
                let mut bridge = job(3, "child", false);
                bridge["downstream_pipeline"] = json!({"id": 9000});
                self.page([bridge])
            }
            ("GET", ["jobs", id, "trace"]) => {
                let trace =
                    format!("section_start:1:script\r\x1b[0K\x1b[31;1mjob {id} failed\x1b[0;m\n");
                Some(Reply::text(200, &trace))
            }
            ("POST", ["pipelines", id, "retry"]) => {
                let sha = self
                    .project
                    .pipelines
                    .get(id.parse::<usize>().ok()?.checked_sub(1)?)?
                    .sha
                    .clone();
                self.project.run_ci(&sha);
                give(201, json!({}))
            }
            _ => None,
        }
    }

    fn open(&mut self) -> Option<Reply> {
        let body = self.body.clone();
        let [source, target, title] = ["source_branch", "target_branch", "title"]
            .map(|it| body[it].as_str().unwrap_or_default());
        let branches = self.project.git.branches();
        let Some(head) = branches
            .get(source)
            .filter(|_| branches.contains_key(target) && title.chars().count() <= 255)
        else {
            return give(
                400,
                json!({"message": {"base": ["A branch or the title is not valid"]}}),
            );
        };
        let Some(iid) = self.project.open(self.login, [source, target], title, head) else {
            return give(
                409,
                json!({"message": ["Another open merge request already exists for this source branch"]}),
            );
        };
        self.edit(iid);
        let mut opened = shapes::merge_request(self.project, self.login, iid);
        opened["detailed_merge_status"] = "preparing".into();
        opened["diff_refs"] = Value::Null;
        give(201, opened)
    }

    fn of_request(&mut self, iid: usize, route: &[&str]) -> Option<Reply> {
        let login = self.login;
        match (self.request.method.as_str(), route) {
            ("GET", []) => {}
            ("PUT", []) => self.edit(iid),
            ("GET", ["notes"]) => {
                return self.page(
                    self.project.merge_requests[iid - 1]
                        .notes
                        .iter()
                        .map(shapes::note),
                );
            }
            (_, ["notes" | "discussions", ..]) => return self.of_notes(iid, route),
            ("POST", ["approve"]) if self.names_another_head(iid) => {
                return refuse(409, "SHA does not match HEAD of source branch");
            }
            ("POST", ["approve"]) if !self.project.approve(login, iid) => {
                return refuse(401, "401 Unauthorized");
            }
            ("POST", ["approve"]) => return give(201, json!({"iid": iid, "approved": true})),
            ("POST", ["unapprove"]) => {
                return give(201, json!({})).filter(|_| self.project.unapprove(login, iid));
            }
            ("POST", ["cancel_merge_when_pipeline_succeeds"]) => {
                let was_on = std::mem::take(&mut self.project.get(iid).is_on_train);
                return give(
                    201,
                    json!({"status": if was_on { "success" } else { "error" }}),
                );
            }
            ("PUT", ["merge"]) => {
                if let Some(refusal) = self.refusal_to_merge(iid) {
                    return Some(refusal);
                }
                self.project.get(iid).squash |= self.body["squash"] == true;
                if self
                    .project
                    .merge(iid, self.body["merge_commit_message"].as_str())
                    .is_none()
                {
                    return refuse(422, "Branch cannot be merged");
                }
            }
            _ => return None,
        }
        give(200, shapes::merge_request(self.project, login, iid))
    }

    fn names_another_head(&self, iid: usize) -> bool {
        let head = &self.project.merge_requests[iid - 1].head;
        self.body["sha"].as_str().is_some_and(|sha| sha != head)
    }

    fn refusal_to_merge(&mut self, iid: usize) -> Option<Reply> {
        let spurious = &mut self.project.settings.spurious_refusals;
        let is_spurious = *spurious > 0;
        *spurious -= u32::from(is_spurious);
        if !self
            .project
            .may_merge(self.login, &self.project.merge_requests[iid - 1])
        {
            refuse(401, "401 Unauthorized")
        } else if self.names_another_head(iid) {
            refuse(409, "SHA does not match HEAD of source branch")
        } else {
            refuse(405, "405 Method Not Allowed")
                .filter(|_| is_spurious || self.project.status_of(iid) != "mergeable")
        }
    }

    /// What is not allowed is dropped in silence.
    fn edit(&mut self, iid: usize) {
        let text = |name: &str| self.body[name].as_str();
        if level_of(self.login) < 30 {
            return;
        }
        if let Some(description) = text("description") {
            self.project.get(iid).description =
                self.project.run_quick_actions(self.login, iid, description);
        }
        let is_new_target = |it: &&str| *it != self.project.merge_requests[iid - 1].target;
        if let Some(target) = text("target_branch").filter(is_new_target) {
            self.project.retarget(iid, target);
        }
        let tip = self
            .project
            .git
            .branches()
            .remove(&self.project.merge_requests[iid - 1].source);
        let most_reviewers = if self.project.settings.approvals > 0 {
            usize::MAX
        } else {
            1
        };
        let request = self.project.get(iid);
        request.title = text("title").unwrap_or(&request.title).into();
        request.squash = self.body["squash"].as_bool().unwrap_or(request.squash);
        request.labels.extend(
            text("add_labels")
                .into_iter()
                .flat_map(|it| it.split(','))
                .map(String::from),
        );
        match (text("state_event"), request.state, tip) {
            (Some("close"), "opened", _) => request.state = "closed",
            (Some("reopen"), "closed", Some(tip)) => {
                (request.state, request.head) = ("opened", tip)
            }
            _ => {}
        }
        if let Some(ids) = self.body["reviewer_ids"].as_array() {
            let logins = ids.iter().filter_map(|id| login_of(id.as_u64()? as usize));
            let state_of = |login| {
                request
                    .reviewers
                    .iter()
                    .find(|it| it.0 == login)
                    .map_or("UNREVIEWED", |it| it.1)
            };
            request.reviewers = logins
                .take(most_reviewers)
                .map(|it| (it.into(), state_of(it)))
                .collect();
        }
    }

    fn of_notes(&mut self, iid: usize, route: &[&str]) -> Option<Reply> {
        let body = self.body["body"].as_str().unwrap_or_default();
        let position = &self.body["position"];
        let place = position["new_path"]
            .as_str()
            .map(String::from)
            .zip(position["new_line"].as_u64());
        if place
            .as_ref()
            .is_some_and(|(path, line)| !self.is_added_line(iid, path, *line))
        {
            return refuse(
                400,
                "400 Bad request - Note {:line_code=>[\"can't be blank\"]}",
            );
        }
        let thread = match (self.request.method.as_str(), route) {
            ("POST", ["notes" | "discussions"]) => None,
            ("PUT", ["discussions", id]) | ("POST", ["discussions", id, "notes"]) => Some(*id),
            _ => return None,
        };
        // A reply makes a thread of a plain note, and opens one that was resolved.
        let notes = self.project.get(iid).notes.iter_mut();
        let in_thread = notes.filter(|note| Some(note.discussion.as_str()) == thread);
        let resolved = self.body["resolved"].as_bool();
        let marked =
            in_thread.map(|note| note.resolved = resolved.or(note.resolved).or(Some(false)));
        if marked.count() == 0 && thread.is_some() {
            return None;
        } else if resolved.is_some() {
            return give(200, json!({"id": thread}));
        }
        let Some(note) = self.project.comment(self.login, iid, body) else {
            return give(202, json!({"commands_changes": {}}));
        };
        note.resolved = (route[0] == "discussions").then_some(false);
        note.discussion = thread.unwrap_or(&note.discussion).into();
        note.position = place;
        give(201, shapes::note(note))
    }

    fn is_added_line(&self, iid: usize, path: &str, line: u64) -> bool {
        let request = &self.project.merge_requests[iid - 1];
        let git = &self.project.git;
        let line_in = |commit: &str| {
            git.file(commit, path)?
                .lines()
                .nth(line as usize - 1)
                .map(String::from)
        };
        let old = git
            .branches()
            .get(&request.target)
            .and_then(|base| line_in(base));
        line_in(&request.head).is_some_and(|new| Some(new) != old)
    }
}
