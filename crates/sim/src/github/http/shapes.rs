//! The JSON bodies of REST replies.

use serde_json::{Value, json};

use crate::github::service::accounts::{App, is_bot};
use crate::github::service::records::Reviewer;
use crate::github::service::stacks::{AsyncMerge, Progress, Stack};
use crate::github::service::{Service, timestamp};
use crate::github::{MergeMethod, OWNER, Permission, Protection, REPO, Token};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

fn account(service: &Service, login: &str, id: u64, kind: &str) -> Value {
    let name = login.replace('[', "%5B").replace(']', "%5D");
    let url = format!("{}/api/v3/users/{name}", service.url);
    let page = format!("{}/{name}", service.url);
    let mut account = json!({
        "login": login,
        "id": id,
        "node_id": format!("U_{id}"),
        "type": kind,
        "site_admin": false,
        "gravatar_id": "",
        "avatar_url": format!("{page}.png"),
        "html_url": page,
        "url": url,
    });
    for link in [
        "events",
        "followers",
        "following",
        "gists",
        "organizations",
        "received_events",
        "repos",
        "starred",
        "subscriptions",
    ] {
        account[format!("{link}_url")] = format!("{url}/{link}").into();
    }
    account
}

pub fn user(service: &Service, login: &str) -> Value {
    service.accounts.get(login).map_or(Value::Null, |user| {
        account(
            service,
            &user.login,
            user.id,
            if is_bot(login) { "Bot" } else { "User" },
        )
    })
}

pub fn permissions(permission: Permission) -> Value {
    let pull = permission >= Permission::Read;
    let push = permission >= Permission::Write;
    let admin = permission >= Permission::Admin;
    json!({"admin": admin, "maintain": admin, "push": push, "triage": push, "pull": pull})
}

pub fn app_permissions(service: &Service, app: &App) -> Value {
    match service.accounts.token(&format!("{}[bot]", app.slug)) {
        Token::App(grants) => json!(grants),
        _ => panic!("an App's token must be of its own kind"),
    }
}

pub fn installation(service: &Service, app: &App) -> Value {
    let id = app.installation;
    let api = format!("{}/api/v3", service.url);
    json!({
        "id": id,
        "app_id": app.id,
        "app_slug": app.slug,
        "account": account(service, OWNER, 1, "Organization"),
        "target_id": 1,
        "target_type": "Organization",
        "repository_selection": "selected",
        "permissions": app_permissions(service, app),
        "events": [],
        "access_tokens_url": format!("{api}/app/installations/{id}/access_tokens"),
        "repositories_url": format!("{api}/installation/repositories"),
        "html_url": format!("{}/organizations/{OWNER}/settings/installations/{id}", service.url),
        "created_at": LONG_AGO,
        "updated_at": LONG_AGO,
        "single_file_name": null,
        "suspended_by": null,
        "suspended_at": null,
    })
}

pub fn repository(service: &Service, permission: Permission) -> Value {
    let allows = |method| service.rules.merge_methods.contains(&method);
    json!({
        "id": 1,
        "node_id": "R_1",
        "name": REPO,
        "full_name": format!("{OWNER}/{REPO}"),
        "owner": account(service, OWNER, 1, "Organization"),
        "private": !service.accounts.public,
        "fork": false,
        "archived": false,
        "url": service.api_url(),
        "html_url": service.web_url(),
        "clone_url": format!("{}.git", service.web_url()),
        "default_branch": service.trunk,
        "permissions": permissions(permission),
        "allow_merge_commit": allows(MergeMethod::Merge),
        "allow_squash_merge": allows(MergeMethod::Squash),
        "allow_rebase_merge": allows(MergeMethod::Rebase),
        "delete_branch_on_merge": service.rules.auto_delete,
    })
}

/// The rules that rulesets put on a branch. Classic protection is not among them.
pub fn rules(service: &Service, branch: &str) -> Value {
    let rules = &service.rules;
    if branch != service.trunk || rules.protection == Protection::Classic {
        return json!([]);
    }
    let methods: Value = rules
        .trunk_merge_methods
        .iter()
        .map(|method| method.name())
        .collect();
    let contexts: Value = rules
        .required_checks
        .iter()
        .map(|name| json!({"context": name}))
        .collect();
    let pull_request = json!({
        "allowed_merge_methods": methods,
        "dismiss_stale_reviews_on_push": rules.dismiss_stale,
        "require_code_owner_review": !rules.code_owners.is_empty(),
        "require_last_push_approval": rules.last_push_approval,
        "required_approving_review_count": rules.approvals,
        "required_review_thread_resolution": rules.resolved_threads,
    });
    let checks = json!({
        "required_status_checks": contexts,
        "strict_required_status_checks_policy": rules.up_to_date,
    });
    let queue = json!({
        "merge_method": rules.merge_queue.map(|method| method.name().to_uppercase()),
        "grouping_strategy": "ALLGREEN",
        "check_response_timeout_minutes": 60,
        "max_entries_to_build": 5,
        "max_entries_to_merge": 5,
        "min_entries_to_merge": 1,
        "min_entries_to_merge_wait_minutes": 5,
    });
    let all = [
        (
            rules.have_pull_request_rule(),
            json!({"type": "pull_request", "parameters": pull_request}),
        ),
        (
            rules.have_checks_rule(),
            json!({"type": "required_status_checks", "parameters": checks}),
        ),
        (
            rules.linear_history,
            json!({"type": "required_linear_history"}),
        ),
        (
            rules.merge_queue.is_some(),
            json!({"type": "merge_queue", "parameters": queue}),
        ),
    ];
    let sourced = |(_, mut rule): (bool, Value)| {
        rule["ruleset_id"] = 1.into();
        rule["ruleset_source_type"] = "Repository".into();
        rule["ruleset_source"] = format!("{OWNER}/{REPO}").into();
        rule
    };
    all.into_iter()
        .filter(|(active, _)| *active)
        .map(sourced)
        .collect()
}

pub fn requested(service: &Service, number: u64) -> Value {
    let mut users = Vec::new();
    let mut teams = Vec::new();
    for reviewer in &service.pull(number).requested {
        match reviewer {
            Reviewer::User(login) => users.push(user(service, login)),
            Reviewer::Team(slug) => {
                let url = format!("{}/api/v3/orgs/{OWNER}/teams/{slug}", service.url);
                let index = service.accounts.teams.keys().position(|team| team == slug);
                teams.push(json!({
                    "id": index.map(|index| index + 1),
                    "node_id": format!("T_{slug}"),
                    "name": slug,
                    "slug": slug,
                    "type": "organization",
                    "description": null,
                    "parent": null,
                    "privacy": "closed",
                    "permission": "push",
                    "html_url": format!("{}/orgs/{OWNER}/teams/{slug}", service.url),
                    "members_url": format!("{url}/members"),
                    "repositories_url": format!("{url}/repos"),
                    "url": url,
                }));
            }
        }
    }
    json!({"users": users, "teams": teams})
}

pub fn pull(service: &Service, number: u64) -> Value {
    let pull = service.pull(number);
    let requested = requested(service, number);
    let repo = json!({"id": 1, "name": REPO, "url": service.api_url()});
    let stack = service.stack_of(number).map(|stack| {
        let index = stack.pulls.iter().position(|&other| other == number);
        json!({
            "id": stack.id,
            "number": stack.number,
            "size": stack.pulls.len(),
            "position": index.map(|index| index + 1),
            "base": {"ref": stack.base, "sha": service.branches.get(&stack.base)},
        })
    });
    let head_repo = (!pull.from_fork).then_some(&repo);
    json!({
        "id": number + 1000,
        "node_id": format!("PR_{number}"),
        "number": number,
        "url": format!("{}/pulls/{number}", service.api_url()),
        "html_url": format!("{}/pull/{number}", service.web_url()),
        "title": pull.title,
        "body": pull.body,
        "user": user(service, &pull.author),
        "state": if pull.is_open() { "open" } else { "closed" },
        "draft": pull.draft,
        "locked": false,
        "created_at": timestamp(pull.created_at),
        "updated_at": timestamp(pull.updated_at),
        "closed_at": pull.closed_at.map(timestamp),
        "merged_at": pull.merged_at().map(timestamp),
        "merge_commit_sha": pull.merge_commit,
        "head": {"ref": pull.head, "sha": pull.head_oid, "repo": head_repo},
        "base": {"ref": pull.base, "sha": pull.base_oid, "repo": repo},
        "requested_reviewers": requested["users"],
        "requested_teams": requested["teams"],
        "stack": stack,
    })
}

pub fn stack(service: &Service, stack: &Stack) -> Value {
    json!({
        "id": stack.id,
        "number": stack.number,
        "node_id": format!("PRS_{}", stack.number),
        "url": format!("{}/stacks/{}", service.api_url(), stack.number),
        "base": {"ref": stack.base},
        "created_at": timestamp(stack.created_at),
        "open": stack.pulls.iter().any(|&number| service.pull(number).is_open()),
        "pull_requests": stack.pulls.iter().map(|&number| pull(service, number)).collect::<Value>(),
    })
}

/// The state of an asynchronous merge, with `if_pending` as its message while it has not run.
pub fn async_merge(merge: &AsyncMerge, if_pending: &str) -> Value {
    let order = &merge.order;
    let (status, details) = match &merge.progress {
        Progress::Pending(_) => {
            let details = json!({
                "message": if_pending,
                "uuid": merge.uuid,
                "expected_head_sha": order.expected_head,
                "merge_method": order.method.map_or("default", MergeMethod::name),
                "merge_action": order.action,
            });
            ("pending", details)
        }
        Progress::Merged(commit) => (
            "merged",
            json!({"message": "Pull request was merged.", "sha": commit}),
        ),
        Progress::Enqueued => (
            "enqueued",
            json!({"message": "Pull request is in the merge queue."}),
        ),
        Progress::Failed(message) => ("failed", json!({"message": message})),
    };
    json!({"status": status, "details": details})
}
