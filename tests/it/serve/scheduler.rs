//! Several repositories in one process, and webhooks.

use ring::hmac;
use serde_json::json;

use crate::support::{Hub, Served, World, eventually};

/// A second repository for the agent of `world`, with the one ticket `U-1`.
fn neighbour(world: &World) -> String {
    world.sh(
        "git clone --quiet . ../other; cd ../other; git remote remove origin
        cp ../repo/.qrspi/config.toml .qrspi; git mv .qrspi/tickets/T-1.md .qrspi/tickets/U-1.md
        git commit --quiet --all -m Other",
    );
    world.path("other").display().to_string()
}

fn with_tickets(keys: &str, count: u32) -> (World, String) {
    let world = World::new();
    world.configure(&format!("pipeline = 'quick'\n{keys}"));
    let other = neighbour(&world);
    for number in 2..=count {
        world.ticket(&format!("T-{number}"), "");
    }
    (world, other)
}

#[test]
fn a_busy_repository_does_not_take_every_job() {
    let (world, other) = with_tickets("", 4);
    let _served = Served::start(&world, &[".", &other, "--jobs=1"]);
    eventually("all have run", || world.runs().len() == 5);
    let runs = world.read("../runs");
    let place = runs.lines().position(|run| run.starts_with("U-1"));
    assert!(place.unwrap() <= 2, "{runs}");
}

#[test]
fn a_long_run_a_hung_remote_and_a_broken_config_hold_up_nothing_else() {
    let (world, other) = with_tickets("", 2);
    world.on(
        "any",
        r#"[ "$QRSPI_TICKET" != T-1 ] || { echo Thinking; sleep 600; }"#,
    );
    world.sh("git clone --quiet . ../hung; git clone --quiet . ../broken
        echo 'nonsense =' >../broken/.qrspi/config.toml
        git -C ../hung config remote.origin.uploadpack 'sleep 600; true'");
    let served = Served::start(&world, &["../hung", "../broken", ".", &other]);
    served.shows("r/repo/T-1", "Thinking");
    served.shows("r/repo/T-2", "Review slice-1");
    served.shows("r/other/U-1", "Review slice-1");
    assert!(
        served
            .get("")
            .contains("<strong>broken</strong> can't be read")
    );
}

#[test]
fn the_days_budget_is_shared_and_part_of_it_is_kept_for_each_repository() {
    let (world, other) = with_tickets("budget.run.runs = 4", 5);
    world.write("../other/.qrspi/tickets/U-1.md", "# Later");
    let served = Served::start(&world, &[".", &other, "--jobs=1"]);
    served.shows("r/repo/T-5", "is spent");
    assert_eq!(world.runs().len(), 3);
    served.post("r/other/U-1", &json!({"action": "select"}));
    served.shows("r/other/U-1", "Review slice-1");
    assert_eq!(world.runs().len(), 4);
}

#[test]
fn a_signed_webhook_is_a_reason_to_look_and_nothing_more() {
    let mut hub = Hub::new();
    hub.reach("design");
    hub.qrspi("serve --listen=127.0.0.1:0 --webhooks=127.0.0.1:0")
        .fails(2, "needs a secret");
    let secret = ("QRSPI_WEBHOOK_SECRET".into(), "linears ours".into());
    hub.world.env.push(secret);
    let served = Served::start(&hub, &["--webhooks=127.0.0.1:0"]);
    served.shows("", "Review design");
    let event = json!({
        "repository": {"full_name": "Acme/widgets"},
        "pull_request": {"number": 1},
        "review": {"state": "approved"},
    });
    let deliver = |secret: &str| {
        let body = event.to_string();
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let signature = format!("sha256={}", hex::encode(hmac::sign(&key, body.as_bytes())));
        let headers = [("x-hub-signature-256", signature.as_str())];
        Served::request(&served.webhooks, &headers, Some(&body)).0
    };
    assert_eq!(deliver("wrong"), 401);
    hub.gh.reset_counters();
    assert_eq!(deliver("ours"), 200);
    eventually("it looks", || hub.gh.counters().requests > 0);
    assert_eq!(hub.layer("design")["approved"], false);

    hub.approve();
    deliver("ours");
    served.shows("", "Review plan");
    assert_eq!(Served::request(&served.webhooks, &[], None).0, 405);
}

#[test]
fn a_clone_is_served_only_once() {
    let world = World::new();
    world
        .qrspi("serve --listen=127.0.0.1:0 . .")
        .fails(2, "the same clone");
}

#[test]
fn a_first_run_can_be_paused_and_goes_on_when_resumed_from_the_terminal() {
    let world = World::quick();
    let gate = world.path("gate").display().to_string();
    let script = format!("echo Thinking; until [ -e {gate} ]; do sleep 0.1; done");
    world.on("any", &script);
    let served = Served::start(&world, &[]);
    let page = served.shows("r/repo/T-1", "Thinking");
    assert!(page.contains(">Pause<") && !page.contains("Abandon"));
    let (status, reply) = served.post("r/repo/T-1", &json!({"action": "pause"}));
    assert_eq!(status, 200, "{reply}");
    served.shows("r/repo/T-1", "Pausing");
    world.write("../gate", "");
    served.shows("r/repo/T-1", "Abandon");
    world.qrspi("resume T-1").ok();
    served.post("refresh", &json!({}));
    served.shows("r/repo/T-1", "Review slice-1");
    assert_eq!(world.runs().len(), 1);
}
