//! Records as the REST API gives them.

use serde_json::{Value, json};

use super::PATH;
use super::project::Project;
use super::records::{Note, id_of, level_of};

pub(super) fn time(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds)
        .unwrap_or_default()
        .to_string()
}

pub(super) fn user(login: &str) -> Value {
    json!({"id": id_of(login), "username": login, "name": login, "state": "active", "bot": false})
}

pub(super) fn member(login: &str) -> Value {
    let mut member = user(login);
    member["access_level"] = level_of(login).into();
    member
}

pub(super) fn project(project: &Project) -> Value {
    let settings = &project.settings;
    json!({
        "id": 1,
        "path_with_namespace": PATH,
        "web_url": format!("{}/{PATH}", project.url),
        "default_branch": project.trunk,
        "merge_method": if settings.fast_forward { "ff" } else { "merge" },
        "squash_option": if settings.always_squash { "always" } else { "default_off" },
        "only_allow_merge_if_pipeline_succeeds": settings.has_ci,
        "merge_trains_enabled": settings.has_trains.then_some(true),
    })
}

pub(super) fn merge_request(project: &Project, login: &str, iid: usize) -> Value {
    let request = &project.merge_requests[iid - 1];
    let start = project.git.branches().remove(&request.target);
    let base = start
        .as_ref()
        .and_then(|it| project.git.merge_base(it, &request.head));
    json!({
        "id": 1_000 + iid,
        "iid": iid,
        "project_id": 1,
        "source_project_id": 1,
        "target_project_id": 1,
        "title": request.title,
        "description": request.description,
        "state": request.state,
        "draft": request.is_draft(),
        "created_at": time(request.created_at),
        "source_branch": request.source,
        "target_branch": request.target,
        "sha": request.head,
        "merge_commit_sha": request.merge_commit,
        "squash_commit_sha": request.squash_commit,
        "squash": request.squash,
        "labels": request.labels,
        "author": user(&request.author),
        "reviewers": Vec::from_iter(request.reviewers.iter().map(|it| user(&it.0))),
        "references": {"short": format!("!{iid}"), "full": format!("{PATH}!{iid}")},
        "web_url": format!("{}/{PATH}/-/merge_requests/{iid}", project.url),
        "merge_when_pipeline_succeeds": request.is_on_train,
        "detailed_merge_status": project.merge_status(request, start.as_ref()),
        "diff_refs": {"base_sha": base, "start_sha": start, "head_sha": request.head},
        "user": {"can_merge": project.may_merge(login, request)},
    })
}

pub(super) fn note(note: &Note) -> Value {
    json!({
        "id": note.id,
        "body": note.body,
        "author": user(&note.author),
        "system": note.system,
        "created_at": time(note.at),
        "resolvable": note.resolved.is_some(),
    })
}
