//! An agent that speaks ACP. `scripts/check-agents` runs real ones.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{World, eventually};

fn with_plan(keys: &str, plan: &Value) -> World {
    let mut world = World::new();
    world.speaks_acp = true;
    world.configure(keys);
    world.write("../acp.json", plan.to_string());
    world
}

fn sent(world: &World) -> Vec<Value> {
    let log = world.read("../acp.log");
    log.lines().flat_map(serde_json::from_str).collect()
}

#[test]
fn a_ticket_lands_with_the_model_chosen_the_activity_shown_and_the_cost_counted() {
    let world = with_plan("pipeline = 'quick'\n[agent]\nmodel = 'large'", &json!({}));
    let events = world.qrspi("work T-1 --json").ok().events();
    assert!(events.iter().any(|it| it["detail"] == "Run the script"));
    assert_eq!(world.status()["spend"]["usd"], 0.25);
    let choice = &sent(&world)[2]["params"];
    assert_eq!([&choice["configId"], &choice["value"]], ["brain", "large"]);
    world.finish();
}

#[test]
fn permissions_go_by_what_the_step_may_do_with_the_code() {
    let asks = json!([
        ["read", "README.md"],
        ["edit", "$QRSPI_OUTPUT"],
        ["edit", "README.md"],
        ["execute", ""],
        ["edit", "../elsewhere"],
        ["read", "$TEST_DIR/repo/.qrspi/tickets/T-1.md"],
    ]);
    for (pipeline, allowed) in [("qrspi", 2), ("quick", 4)] {
        let world = with_plan(&format!("pipeline = '{pipeline}'"), &json!({"asks": asks}));
        world.qrspi("work T-1 --once").ok();
        let sent = sent(&world);
        let answers = sent
            .iter()
            .filter_map(|it| it["result"]["outcome"]["optionId"].as_str());
        let expected = [
            vec!["allow_once"; allowed],
            vec!["reject_once"; 6 - allowed],
        ];
        assert_eq!(Vec::from_iter(answers), expected.concat(), "{pipeline}");
    }
}

#[test]
fn a_missing_login_or_a_limit_spends_no_attempt_and_any_other_error_does() {
    for (method, code, message, reason) in [
        ("session/new", -32000, "Log in", "agent_unavailable"),
        (
            "session/prompt",
            -32603,
            "Quota exceeded",
            "agent_unavailable",
        ),
        ("session/prompt", -32603, "at cli.js:401:17", "needs_human"),
        ("session/prompt", -32700, "Bad JSON", "needs_human"),
    ] {
        let plan = json!({"errors": {method: {"code": code, "message": message}}});
        let world = with_plan("pipeline = 'quick'", &plan);
        world.qrspi("work T-1");
        let next = world.next();
        assert!(
            next.starts_with(reason) && !next.contains(message),
            "{next}"
        );
    }
}

#[test]
fn a_turn_is_cancelled_at_its_time_limit_at_its_budget_and_on_a_signal() {
    let was_cancelled = |world: &World| sent(world).last().unwrap()["method"] == "session/cancel";
    for (keys, cost, why) in [
        (
            "max_attempts = 1\n[agent]\ntimeout = '5s'",
            1,
            "its time limit",
        ),
        ("max_attempts = 1\nbudget.ticket.usd = 2", 3, "its budget"),
    ] {
        let world = with_plan(keys, &json!({"stalls": true, "cost": cost}));
        world.qrspi("work T-1").fails(1, why);
        assert!(was_cancelled(&world));
        assert_eq!(world.status()["spend"]["usd"], f64::from(cost));
    }

    let world = with_plan("", &json!({"stalls": true, "cost": 1}));
    world.write("../acp.log", "");
    let mut command = world.qrspi_command(&["work", "T-1"]);
    let mut qrspi = command.stderr(Stdio::null()).spawn().unwrap();
    eventually("it is prompted", || sent(&world).len() == 3);
    world.sh(&format!("kill {}", qrspi.id()));
    qrspi.wait().unwrap();
    assert!(was_cancelled(&world));
    assert_eq!(world.status()["spend"]["usd"], 1.0);
}

#[test]
fn an_agent_that_ignores_the_end_of_its_budget_is_killed() {
    let plan = json!({"is_deaf": true, "cost": 3});
    let world = with_plan("max_attempts = 1\nbudget.ticket.usd = 2", &plan);
    world.qrspi("work T-1").fails(1, "its budget");
}

#[test]
fn no_part_of_a_secret_shows_where_a_long_line_is_cut() {
    let secret = "sk-dummy-9fQ2xLr7Tb4Wm1Zc8Hv5Kd3Ny6Pa0Ej";
    let plan = json!({"title": format!("{} {secret}", "a".repeat(170))});
    let mut world = with_plan("pipeline = 'quick'", &plan);
    world.env.push(("OPENAI_API_KEY".into(), secret.into()));
    let printed = world.qrspi("work T-1 --json").ok().stdout;
    assert!(printed.contains("aaa [secret]") && !printed.contains("9fQ2"));
}
