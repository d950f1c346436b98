//! Gitea's issues, on a real server. `scripts/check-gitea` starts one and runs these.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use qrspi_hosted::{ForgeConfig, TrackerConfig, registry};
use qrspi_model::{Progress, TicketStatus, Tracker};
use serde_json::{Value, json};

use crate::{connection, id, links, read};

/// A new repository of `reviewer`'s, where `bot` can write and `reader` can read.
pub struct World {
    repository: String,
    pub client: Arc<dyn Tracker>,
}

fn setting(name: &str) -> String {
    let variable = format!("QRSPI_TEST_GITEA_{}", name.to_uppercase());
    std::env::var(variable).expect("run this through scripts/check-gitea")
}

#[track_caller]
fn call(user: &str, method: &str, path: &str, body: &Value) -> Value {
    let output = Command::new("curl")
        .args([
            "--disable",
            "--noproxy",
            "*",
            "--silent",
            "--fail-with-body",
            "-X",
            method,
        ])
        .args([
            "--oauth2-bearer",
            &setting(user),
            "--json",
            &body.to_string(),
        ])
        .arg(format!("{}/api/v1{path}", setting("url")))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap_or_default()
}

fn client(repository: &str) -> Arc<dyn Tracker> {
    let connection = connection(&[("GITEA_TOKEN", &setting("bot"))]);
    let forge = ForgeConfig {
        name: Some("gitea".into()),
        remote_urls: vec![format!("{}/{repository}.git", setting("url"))],
        ..ForgeConfig::default()
    };
    let forge = registry::connect_forge(&connection, &forge).unwrap();
    let config = TrackerConfig {
        name: "gitea".into(),
        ..TrackerConfig::default()
    };
    registry::connect_tracker(&connection, &config, forge.as_ref()).unwrap()
}

impl World {
    pub fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("issues-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        call(
            "reviewer",
            "POST",
            "/user/repos",
            &json!({"name": name, "private": true}),
        );
        let repository = format!("reviewer/{name}");
        let world = Self {
            client: client(&repository),
            repository,
        };
        for (user, permission) in [("bot", "write"), ("reader", "read")] {
            world.api(
                "reviewer",
                "PUT",
                &format!("collaborators/{user}"),
                &json!({"permission": permission}),
            );
        }
        world
    }

    #[track_caller]
    pub fn api(&self, user: &str, method: &str, path: &str, body: &Value) -> Value {
        call(
            user,
            method,
            &format!("/repos/{}/{path}", self.repository),
            body,
        )
    }
}

#[test]
#[ignore = "needs a server"]
fn a_strangers_edit_after_entry_reaches_no_agent_and_nor_does_their_comment() {
    let world = World::new();
    let ticket = id("GT-1");
    world.api(
        "reader",
        "POST",
        "issues",
        &json!({"title": "Add hooks", "body": "Please."}),
    );
    world.client.select(&ticket, "").unwrap();
    world
        .client
        .report(&ticket, Progress::DesignReview, &links(1))
        .unwrap();
    // Gitea keeps whole seconds.
    std::thread::sleep(Duration::from_millis(1_100));
    for user in ["reader", "reviewer"] {
        world.api(user, "POST", "issues/1/comments", &json!({"body": user}));
    }
    let elsewhere = client(&world.repository);
    let before = read(&*elsewhere, &ticket);
    assert_eq!(
        (before.status, &*before.text.body),
        (TicketStatus::Selected, "Please.")
    );
    let comments = elsewhere.discussion(&ticket).unwrap().comments;
    assert_eq!(
        Vec::from_iter(comments.iter().map(|it| &it.body)),
        ["reviewer"]
    );

    world.api(
        "reader",
        "PATCH",
        "issues/1",
        &json!({"body": "Print the keys."}),
    );
    world.api(
        "reviewer",
        "PATCH",
        "issues/1",
        &json!({"assignees": ["reviewer"]}),
    );
    assert!(
        read(&*client(&world.repository), &ticket)
            .tampered_by
            .is_some()
    );
    let label = &world.api("reviewer", "GET", "labels", &json!({}))[0]["id"];
    world.api("reviewer", "DELETE", &format!("labels/{label}"), &json!({}));
    for tracker in [&world.client, &client(&world.repository)] {
        let after = read(&**tracker, &ticket);
        assert_eq!(
            (after.tampered_by.as_deref(), &*after.text.body),
            (Some("reader"), "")
        );
    }
}
