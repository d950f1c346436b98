//! The REST API: version 3 on Cloud, and version 2 on Data Center.

use serde_json::{Value, json};

use super::{Issue, STATUSES, Site, TOKEN, jql, text};
use crate::http::{Reply, Request};

/// Cloud gives short pages, whatever is asked for.
const CLOUD_PAGE: usize = 400;

fn error(status: u16, message: &str) -> Reply {
    Reply::json(status, &json!({"errorMessages": [message], "errors": {}}))
}

pub(super) fn serve(site: &mut Site, request: &Request) -> Reply {
    let (prefix, scheme) = match site.is_cloud {
        true => ("/rest/api/3/", "Basic "),
        false => ("/jira/rest/api/2/", "Bearer "),
    };
    let url = format!("{}?{}", request.path, request.query);
    let body = request.json();
    site.requests
        .push(json!({"method": request.method, "url": url.trim_end_matches('?'), "body": body}));
    let path = request
        .path
        .strip_prefix(prefix)
        .unwrap_or(request.path.trim_start_matches("/jira/"));
    let route: Vec<_> = path.split('/').collect();
    let has_scheme = request
        .header("authorization")
        .is_some_and(|it| it.starts_with(scheme));
    if !has_scheme || request.token().as_deref() != Some(TOKEN) || site.token_has_lapsed {
        let reply = as_nobody(&route);
        return match site.tells_of_lapse {
            true => reply.header("x-seraph-loginreason", "AUTHENTICATED_FAILED"),
            false => reply,
        };
    }
    let reply = answer(site, request, &route, &body);
    let reply = reply.unwrap_or_else(|| {
        error(
            404,
            "Issue does not exist or you do not have permission to see it.",
        )
    });
    if matches!(reply.status, 201 | 204) && std::mem::take(&mut site.loses_next_reply) {
        return Reply::page(502);
    }
    reply
}

fn as_nobody(route: &[&str]) -> Reply {
    match route {
        ["search", ..] | ["issue", "bulkfetch"] => Reply::json(200, &json!({"issues": []})),
        ["issue" | "project", _, ..] => error(
            404,
            "It does not exist or you do not have permission to see it.",
        ),
        _ => Reply::text(401, "Client must be authenticated to access this resource."),
    }
}

fn answer(site: &mut Site, request: &Request, route: &[&str], body: &Value) -> Option<Reply> {
    let found = match (request.method.as_str(), route) {
        ("GET", ["myself"]) => user(site, "atlassian"),
        ("GET", ["project", "OPS"]) => {
            let types = [("Sub-task", true), ("Bug", false), ("Task", false)];
            let types = types.map(|(name, subtask)| json!({"id": name.len().to_string(), "name": name, "subtask": subtask}));
            json!({"key": "OPS", "issueTypes": types})
        }
        ("GET", ["project", "OPS", "statuses"]) => json!([{"statuses": STATUSES.map(status)}]),
        ("GET", ["issueLinkType"]) => {
            json!({"issueLinkTypes": (["Blocks", "Relates"].map(link_type))})
        }
        ("POST", ["search"]) if site.is_cloud => {
            return Some(error(410, "The requested API has been removed."));
        }
        ("POST", ["search"]) => return Some(search(site, body)),
        ("POST", ["search", "jql"]) if site.is_cloud => return Some(search(site, body)),
        ("POST", ["issue", "bulkfetch"]) if site.is_cloud => {
            let keys = body["issueIdsOrKeys"]
                .as_array()
                .filter(|it| it.len() <= 100)?;
            let places = keys.iter().filter_map(|key| place_of(site, key.as_str()?));
            json!({"issues": Vec::from_iter(places.map(|it| shown(site, it, &body["fields"].to_string(), false)))})
        }
        ("POST", ["issue"]) => return Some(create(site, &body["fields"])),
        ("POST", ["issueLink"]) => {
            let [inward, outward] =
                ["inwardIssue", "outwardIssue"].map(|it| place_of(site, body[it]["key"].as_str()?));
            let link = (body["type"]["name"].as_str()?.to_owned(), inward? + 1);
            let links = &mut site.issues[outward?].inward;
            links.extend(Some(link).filter(|link| !links.contains(link)));
            return Some(Reply::empty(201));
        }
        ("GET", ["attachment", "content", id] | ["secure", "attachment", id, _]) => {
            let (place, index) = id.split_once("0000")?;
            let images = &site.issues.get(place.parse::<usize>().ok()? - 1)?.images;
            return Some(Reply::file(
                images.get(index.parse::<usize>().ok()?)?.clone(),
            ));
        }
        (_, ["issue", key, rest @ ..]) => {
            return of_issue(site, place_of(site, key)?, request, rest, body);
        }
        _ => return None,
    };
    Some(Reply::json(200, &found))
}

fn of_issue(
    site: &mut Site,
    place: usize,
    request: &Request,
    route: &[&str],
    body: &Value,
) -> Option<Reply> {
    let reachable = (1..)
        .zip(STATUSES)
        .filter(|(_, name)| !site.unreachable.iter().any(|it| it == name));
    let reachable: Vec<(u32, _)> = reachable.collect();
    let expands = |what| request.parameter("expand") == Some(what);
    let found = match (request.method.as_str(), route) {
        ("GET", []) => shown(
            site,
            place,
            request.parameter("fields")?,
            expands("renderedFields"),
        ),
        ("GET", ["transitions"]) => {
            let transition = |(id, name): &(u32, &str)| json!({"id": id.to_string(), "name": "Go", "to": status(name)});
            json!({"transitions": Vec::from_iter(reachable.iter().map(transition))})
        }
        ("POST", ["transitions"]) => {
            let chosen = reachable
                .iter()
                .find(|(id, _)| body["transition"]["id"].as_str() == Some(&id.to_string()));
            let Some((_, name)) = chosen else {
                return Some(error(400, "Transition id is not valid for this issue."));
            };
            site.issues[place].status = (*name).into();
            site.issues[place].resolution = (*name == "Done").then(|| "Done".into());
            return Some(Reply::empty(204));
        }
        ("PUT", ["assignee"]) => {
            let field = if site.is_cloud { "accountId" } else { "name" };
            site.issues[place].assignee =
                (body[field] == user(site, "")[field]).then(|| "Ada".into());
            return Some(Reply::empty(204));
        }
        ("GET", ["remotelink"]) => site.issues[place].remote_links.clone().into(),
        ("POST", ["remotelink"]) => {
            let links = &mut site.issues[place].remote_links;
            links.retain(|old| old["globalId"].is_null() || old["globalId"] != body["globalId"]);
            links.push(body.clone());
            return Some(Reply::json(201, &json!({"id": links.len()})));
        }
        ("GET", ["comment"]) => {
            let comment = |(kind, is_restricted, words): &(&str, bool, String)| {
                let body = text::body(words, site.is_cloud);
                let rendered = expands("renderedBody").then(|| text::rendered(&body));
                let visibility =
                    is_restricted.then(|| json!({"type": "role", "value": "Administrators"}));
                json!({"author": user(site, kind), "body": body, "renderedBody": rendered, "visibility": visibility})
            };
            let mut comments: Vec<_> = site.issues[place].comments.iter().map(comment).collect();
            if request.parameter("orderBy") == Some("-created") {
                comments.reverse();
            }
            json!({"total": comments.len(), "comments": comments})
        }
        _ => return None,
    };
    Some(Reply::json(200, &found))
}

fn search(site: &Site, body: &Value) -> Reply {
    let indexed = &site.issues[..site.indexed.unwrap_or(site.issues.len())];
    let found = match jql::run(body["jql"].as_str().unwrap_or_default(), indexed) {
        Ok(found) => found,
        Err(why) => return error(400, &why),
    };
    let (start, most) = match site.is_cloud {
        true => (
            body["nextPageToken"]
                .as_str()
                .and_then(|it| it.parse().ok()),
            CLOUD_PAGE,
        ),
        false => (body["startAt"].as_u64().map(|it| it as usize), 1_000),
    };
    let start = start.unwrap_or(0);
    let size = most.min(body["maxResults"].as_u64().unwrap_or(50) as usize);
    let renders = body["expand"][0] == "renderedFields";
    let page = found.iter().skip(start).take(size);
    let issues = page.map(|place| shown(site, *place, &body["fields"].to_string(), renders));
    let mut reply = json!({"issues": Vec::from_iter(issues)});
    if !site.is_cloud {
        reply["total"] = found.len().into();
    } else if start + size < found.len() {
        reply["nextPageToken"] = (start + size).to_string().into();
    }
    Reply::json(200, &reply)
}

fn create(site: &mut Site, fields: &Value) -> Reply {
    let summary = fields["summary"].as_str().unwrap_or_default();
    let labels: Vec<String> = serde_json::from_value(fields["labels"].clone()).unwrap_or_default();
    let wrong_field = if !(1..=255).contains(&summary.chars().count()) {
        "summary"
    } else if fields["description"].is_object() != site.is_cloud {
        "description"
    } else if labels.iter().any(|it| it.contains(' ')) {
        "labels"
    } else if fields["project"]["key"] != "OPS" || fields["issuetype"]["id"] == "8" {
        "issuetype"
    } else {
        site.issues.push(Issue {
            summary: summary.into(),
            description: fields["description"].clone(),
            status: STATUSES[0].into(),
            labels,
            ..Issue::default()
        });
        return Reply::json(201, &json!({"key": format!("OPS-{}", site.issues.len())}));
    };
    Reply::json(
        400,
        &json!({"errorMessages": [], "errors": {wrong_field: "It is not valid."}}),
    )
}

fn place_of(site: &Site, key: &str) -> Option<usize> {
    let number: usize = key.strip_prefix("OPS-")?.parse().ok()?;
    (1..=site.issues.len())
        .contains(&number)
        .then(|| number - 1)
}

/// An issue with those of its fields whose names are in `wanted`.
fn shown(site: &Site, place: usize, wanted: &str, renders: bool) -> Value {
    let issue = &site.issues[place];
    let other = |place: usize| json!({"key": format!("OPS-{}", place + 1), "fields": {"status": status(&site.issues[place].status)}});
    let mut links = Vec::new();
    for (outward, it) in site.issues.iter().enumerate() {
        for (kind, inward) in &it.inward {
            if outward == place {
                links.push(json!({"type": link_type(kind), "inwardIssue": other(inward - 1)}));
            } else if inward - 1 == place {
                links.push(json!({"type": link_type(kind), "outwardIssue": other(outward)}));
            }
        }
    }
    let attachment = |index| {
        let id = format!("{}0000{index}", place + 1);
        let content = format!("{}/secure/attachment/{id}/image.png", site.url);
        json!({"id": id, "mimeType": "image/png", "content": content, "author": user(site, "atlassian")})
    };
    let mut fields = json!({
        "summary": issue.summary,
        "description": issue.description,
        "status": status(&issue.status),
        "resolution": issue.resolution.as_ref().map(|name| json!({"name": name})),
        "assignee": issue.assignee.as_ref().map(|name| json!({"displayName": name})),
        "labels": issue.labels,
        "priority": {"name": "Medium"},
        "project": {"key": "OPS"},
        "issuelinks": links,
        "attachment": Vec::from_iter((0..issue.images.len()).map(attachment)),
    });
    fields
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.retain(|name, _| wanted.contains(name.as_str())));
    let rendered = renders.then(|| json!({"description": text::rendered(&issue.description)}));
    json!({"key": format!("OPS-{}", place + 1), "fields": fields, "renderedFields": rendered})
}

fn status(name: &str) -> Value {
    let category = if name == "Done" {
        "done"
    } else {
        "indeterminate"
    };
    json!({"name": name, "statusCategory": {"key": category}})
}

fn link_type(name: &str) -> Value {
    let inward = if name == "Blocks" {
        "is blocked by"
    } else {
        "relates to"
    };
    json!({"name": name, "inward": inward})
}

fn user(site: &Site, kind: &str) -> Value {
    match site.is_cloud {
        true => json!({"accountId": "5b10", "displayName": "Ada", "accountType": kind}),
        false => json!({"name": "ada", "displayName": "Ada"}),
    }
}
