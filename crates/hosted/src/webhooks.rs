//! Checks the signature of a webhook from a forge or Linear, and reads what it is about.

use qrspi_model::{Error, Notice, Origin, Result, Secret, Topic};
use ring::hmac;
use serde_json::Value;

/// Each holds the HMAC-SHA256 of the body, in hexadecimal.
const SIGNATURE_HEADERS: [&str; 4] = [
    "x-hub-signature-256",
    "x-gitea-signature",
    "x-forgejo-signature",
    "linear-signature",
];

/// Holds the secret itself.
const GITLAB_HEADER: &str = "x-gitlab-token";

/// Where a forge's events have the number of their PR.
const PR_FIELDS: [&str; 2] = ["/pull_request/number", "/issue/number"];

/// Where its events about checks have their commit.
const COMMIT_FIELDS: [&str; 4] = [
    "/check_run/head_sha",
    "/check_suite/head_sha",
    "/workflow_run/head_sha",
    "/sha",
];

/// Reads a webhook that one of `secrets` has signed, and refuses any other. `header` gives the value
/// of a header, by its name in lower case. An event that can't concern a ticket gives `None`.
pub fn read_webhook<'a>(
    secrets: &[Secret],
    header: impl Fn(&str) -> Option<&'a str>,
    body: &[u8],
) -> Result<Option<Notice>> {
    let digits = SIGNATURE_HEADERS.into_iter().find_map(&header);
    let signature = digits.and_then(|it| hex::decode(it.trim_start_matches("sha256=")).ok());
    let has_signed = |secret: &Secret| {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes());
        let signature = signature.as_deref().unwrap_or_default();
        match header(GITLAB_HEADER) {
            // Comparing what each of the two signs takes the same time, whatever they are.
            Some(sent) => {
                let expected = hmac::sign(&key, secret.expose().as_bytes());
                hmac::verify(&key, sent.as_bytes(), expected.as_ref()).is_ok()
            }
            None => hmac::verify(&key, body, signature).is_ok(),
        }
    };
    if !secrets.iter().any(has_signed) {
        return Err(
            Error::refused("the webhook's signature is missing or wrong")
                .hint("give the sender the same secret as qrspi"),
        );
    }
    let event = parse(body).unwrap_or_default();
    Ok(if header("linear-signature").is_some() {
        from_linear(&event)
    } else if header(GITLAB_HEADER).is_some() {
        from_gitlab(&event)
    } else if header("x-gitea-event").is_some() {
        from_forge(&event, "GT")
    } else {
        from_forge(&event, "GH")
    })
}

/// A forge sends JSON, or a form with that in its field `payload`.
fn parse(body: &[u8]) -> Option<Value> {
    if body.starts_with(b"payload=") {
        let (_, payload) = url::form_urlencoded::parse(body).next()?;
        return serde_json::from_str(&payload).ok();
    }
    serde_json::from_slice(body).ok()
}

fn from_linear(event: &Value) -> Option<Notice> {
    let id = event["data"]["identifier"].as_str()?.parse().ok()?;
    Some(Notice {
        origin: Origin::Linear,
        topic: Topic::Ticket(id),
    })
}

fn from_gitlab(event: &Value) -> Option<Notice> {
    let project = &event["project"];
    let subject = &event["object_attributes"];
    let topic = match event["object_kind"].as_str()? {
        "merge_request" => Topic::Pr(subject["iid"].as_u64()?),
        "note" => Topic::Pr(event["merge_request"]["iid"].as_u64()?),
        "pipeline" => Topic::Commit(subject["sha"].as_str()?.parse().ok()?),
        "push" => push_to_trunk(event, project)?,
        _ => return None,
    };
    let origin = Origin::Repository(project["path_with_namespace"].as_str()?.into());
    Some(Notice { origin, topic })
}

fn push_to_trunk(event: &Value, repository: &Value) -> Option<Topic> {
    let branch = event["ref"].as_str()?.strip_prefix("refs/heads/")?;
    (repository["default_branch"] == branch).then_some(Topic::Trunk)
}

fn from_forge(event: &Value, ticket_prefix: &str) -> Option<Notice> {
    let repository = &event["repository"];
    let first_of = |fields: &[&str]| fields.iter().find_map(|field| event.pointer(field));
    let is_pr = event["pull_request"].is_object() || event["issue"]["pull_request"].is_object();
    let topic = if let Some(number) = first_of(&PR_FIELDS).and_then(Value::as_u64) {
        if is_pr {
            Topic::Pr(number)
        } else {
            Topic::Ticket(format!("{ticket_prefix}-{number}").parse().ok()?)
        }
    } else if event["ref"].is_string() {
        push_to_trunk(event, repository)?
    } else {
        Topic::Commit(first_of(&COMMIT_FIELDS)?.as_str()?.parse().ok()?)
    };
    let origin = Origin::Repository(repository["full_name"].as_str()?.into());
    Some(Notice { origin, topic })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(name: &'static str, key: &str, body: &str) -> Result<Option<Topic>> {
        let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
        let digits = hex::encode(hmac::sign(&key, body.as_bytes()));
        let header = |asked: &str| (asked == name).then_some(digits.as_str());
        let secrets = ["one", "two"].map(Secret::new);
        Ok(read_webhook(&secrets, header, body.as_bytes())?.map(|notice| notice.topic))
    }

    #[test]
    fn only_a_body_that_one_of_the_secrets_has_signed_is_read() {
        let body = r#"{"type": "Issue", "data": {"identifier": "ENG-7"}}"#;
        let ticket = Topic::Ticket("ENG-7".parse().unwrap());
        assert_eq!(read("linear-signature", "two", body), Ok(Some(ticket)));
        assert!(read("linear-signature", "three", body).is_err());
        assert!(read("x-other", "one", body).is_err());
    }

    #[test]
    fn gitlab_sends_the_secret_itself() {
        let project = json!({"path_with_namespace": "acme/tools/widgets"});
        let event = json!({"object_kind": "note", "merge_request": {"iid": 3}, "project": project});
        let read = |sent: &str| {
            let header = |name: &str| (name == GITLAB_HEADER).then_some(sent);
            read_webhook(&[Secret::new("one")], header, event.to_string().as_bytes())
        };
        let notice = read("one").unwrap().unwrap();
        assert_eq!(notice.topic, Topic::Pr(3));
        assert_eq!(
            notice.origin,
            Origin::Repository("acme/tools/widgets".into())
        );
        assert!(read("on").is_err() && read("").is_err());
    }

    #[test]
    fn a_forges_events_name_their_pr_commit_issue_or_trunk() {
        let commit = "a".repeat(40);
        let checks = Topic::Commit(commit.parse().unwrap());
        let issue = Topic::Ticket("GH-4".parse().unwrap());
        let comment = json!({"issue": {"number": 4, "pull_request": {}}});
        for (mut event, topic) in [
            (json!({"pull_request": {"number": 3}}), Some(Topic::Pr(3))),
            (comment, Some(Topic::Pr(4))),
            (json!({"issue": {"number": 4}}), Some(issue)),
            (json!({"check_run": {"head_sha": commit}}), Some(checks)),
            (json!({"ref": "refs/heads/main"}), Some(Topic::Trunk)),
            (json!({"ref": "refs/heads/other"}), None),
            (json!({"zen": "A ping"}), None),
        ] {
            event["repository"] = json!({"full_name": "acme/widgets", "default_branch": "main"});
            let body = event.to_string();
            assert_eq!(read("x-gitea-signature", "one", &body), Ok(topic.clone()));
            let encoded = url::form_urlencoded::byte_serialize(body.as_bytes());
            let form = format!("payload={}", String::from_iter(encoded));
            assert_eq!(read("x-hub-signature-256", "one", &form), Ok(topic));
        }
    }
}
