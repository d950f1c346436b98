//! The agent can ask, verdicts mean what a person meant, spend stays bounded, and reviews teach.

use crate::support::{Hub, World};

/// Has the agent ask during `step`, until its prompt holds an answer.
fn ask_during(world: &World, step: &str, script: &str) {
    let prompt = format!("\"$TEST_DIR/prompts/T-1-{step}\"");
    let ask = format!("{script}\necho 'Metric or imperial?' >\"$QRSPI_ASK\"");
    world.on(step, &format!("grep -q '<answer' {prompt} || {{ {ask}; }}"));
}

/// Has the agent answer comments on `step` with `reply`, and change nothing.
fn only_reply(world: &World, step: &str, reply: &str) {
    world.on(
        step,
        &format!("git checkout --quiet .; printf '{reply}' >\"$QRSPI_OUTPUT\""),
    );
}

fn attempts_spent(world: &World) -> u64 {
    let ledger = world.at("refs/qrspi/open/T-1", "show @:ledger.json");
    let ledger: serde_json::Value = serde_json::from_str(&ledger).unwrap();
    let attempts = ledger["attempts"].as_array().unwrap().iter();
    attempts.map(|it| it["count"].as_u64().unwrap()).sum()
}

#[test]
fn a_question_opens_a_draft_spends_no_attempt_and_a_comment_carries_on_from_the_saved_edits() {
    let hub = Hub::with(
        "notify = 'echo \"$QRSPI_REASON $QRSPI_DETAIL\" >>\"$TEST_DIR/told\"'",
        "",
    );
    ask_during(&hub, "implement-2", "echo half >begun.txt");
    hub.reach("plan").approve();
    let standing = hub.work();
    assert!(
        standing.starts_with("question: ") && standing.contains("Metric or imperial?"),
        "{standing}"
    );
    assert_eq!(attempts_spent(&hub), 0);
    assert_eq!(
        [&hub.pr("slice-1")["draft"], &hub.pr("slice-2")["draft"]],
        [false, true]
    );
    assert!(hub.posted("slice-2")[0].contains("Metric or imperial?"));
    let told = hub.sh("tail -n 1 \"$TEST_DIR/told\"");
    assert!(
        told.starts_with("question ") && told.contains("Metric or imperial?"),
        "{told}"
    );

    hub.gh
        .add_user("stranger", qrspi_sim::github::Permission::Read);
    hub.gh.user("stranger").comment(4, "Imperial.");
    hub.idle();
    hub.reviewer().comment(4, "Metric.");
    hub.work_until("review");
    let prompt = hub.prompt("implement-2");
    assert!(
        prompt.contains("<answer author=\"reviewer\">\nMetric.") && !prompt.contains("Imperial.")
    );
    assert_eq!(hub.file("T-1/slice-2", "begun.txt"), "half");
    assert_eq!(
        (hub.runs_of("implement-2"), hub.runs_of("revise-2")),
        (2, 0)
    );
    assert_eq!(hub.pr("slice-2")["draft"], false);
    hub.finish();
    assert_eq!(
        hub.at("main", "log --format=%s @"),
        "Make part 2 work\nMake part 1 work\nStart"
    );
}

#[test]
fn the_answer_command_carries_on_and_questions_are_capped() {
    let world = World::with_remote();
    world.qrspi("answer T-1 -m Yes").fails(2, "has not begun");
    world.on("research", "echo 'Really @ann?' >\"$QRSPI_ASK\"");
    for _ in 0..3 {
        world.work_until("question");
        world.qrspi("answer T-1 -m Yes").ok();
    }
    world.qrspi("answer T-1 -m Yes").fails(2, "asked nothing");
    world.qrspi("work T-1").fails(1, "may do 3 times in a task");
    assert_eq!(world.runs_of("research"), 5);
    assert!(!world.prompt("research").contains("Ask file"));
    let posted = world.posted("design").concat();
    assert_eq!(posted.matches("The answer from Dev:\n\nYes").count(), 3);
    assert!(!posted.contains("@ann"));

    world.on("research", "");
    world.qrspi("resume T-1").ok();
    world.work_until("review");
    assert!(
        world
            .prompt("design")
            .contains("<answer author=\"Dev\">\nYes")
    );
    world.finish();
}

#[test]
fn a_report_that_the_plan_is_wrong_is_answered_by_changing_the_plan() {
    let world = World::with_remote();
    world.on("implement-2", "grep -q mended \"$TEST_DIR/prompts/T-1-implement-2\" || echo 'The plan is wrong.' >\"$QRSPI_ASK\"");
    world.reach("plan").approve();
    world.work_until("question");
    world.on("revise", "echo mended >>\"$QRSPI_ARTIFACTS/worktree.md\"");
    world.comment("plan", "Mend slice 2.");
    world.work_until("review");
    assert_eq!(world.runs_of("implement-2"), 2);
    world.finish();
}

#[test]
fn an_agent_that_finds_nothing_to_do_runs_once_and_a_person_is_told() {
    let world = World::quick();
    world.on("fix-1", "rm T-1-1.txt");
    let standing = world.work();
    assert!(
        standing.starts_with("question: ") && standing.contains("The Done of fix-1."),
        "{standing}"
    );
    assert_eq!(world.runs(), ["fix-1"]);
    world.approve();
    assert!(world.idle().starts_with("question: "));
}

#[test]
fn an_attempt_that_would_repeat_the_last_is_not_made() {
    for (script, runs) in [("exit 1", 2), ("echo more >>notes.txt; exit 1", 5)] {
        let world = World::quick();
        world.configure("pipeline = 'quick'\nmax_attempts = 5");
        world.on("fix-1", script);
        world.qrspi("work T-1").fails(1, "has no attempts left");
        assert_eq!(world.runs_of("fix-1"), runs);
        assert!(
            world
                .idle()
                .contains(&format!("stopped after {runs} attempts"))
        );
    }
}

#[test]
fn a_verdict_is_refused_on_what_has_changed_or_appeared_since_it_was_read() {
    let world = World::with_remote();
    world.reach("design");
    world.review("T-1", "").ok();
    world.comment("design", "Why?");
    world.work_until("review");
    world
        .review("T-1 --approve", "")
        .fails(2, "design went from");
    world
        .review("T-1 --layer design --request-changes", "No.")
        .fails(2, "design went from");
    let read = world.review("T-1", "").ok().stdout;
    let (_, news) = read.split_once("Since you last read it").unwrap();
    assert!(news.contains("+revised"), "{read}");
    world.approve();
    world.work_until("review");
    world.review("T-1 --approve", "").fails(2, "plan is new");
    let head = world.layer("plan")["head"].as_str().unwrap().to_owned();
    world
        .review(&format!("T-1 --approve --head {head}"), "")
        .ok();
}

#[test]
fn withdrawing_a_request_or_causing_a_reset_needs_the_layer_named() {
    let world = World::with_remote();
    world.reach("slices");
    world.request_changes("slice-1", "Not so.");
    world.approve();
    let approved = |layer: &str| world.layer(layer)["approved"].clone();
    assert_eq!([approved("slice-1"), approved("slice-2")], [false, true]);
    world
        .review("T-1 --approve", "")
        .fails(2, "--layer slice-1");

    world.push_edit("T-1/design", "notes.txt", "mine");
    world.work_until("review");
    assert_eq!(world.runs_of("revise-1"), 1);
    world
        .review("T-1 --request-changes", "The code is wrong.")
        .fails(2, "would discard all");
    world.idle();
}

#[test]
fn a_comment_after_an_approval_holds_the_landing_unless_it_asks_for_nothing() {
    let approved = |reply: &str| {
        let world = World::quick();
        world.reach("design").approve();
        only_reply(&world, "revise-1", reply);
        world.comment("slice-1", "Wait, this drops the users table.");
        world
    };
    for release in [World::approve, |world: &World| {
        _ = world.qrspi("resume T-1").ok()
    }] {
        let world = approved("Done.");
        assert!(
            world
                .work()
                .contains("approved slice-1, and nothing was changed")
        );
        assert!(world.posted("slice-1")[0].contains("nothing lands until"));
        world.idle();
        release(&world);
        world.work_until("done");
    }

    let world = approved(r"Glad of it.\n\nAsks: nothing\n");
    world.qrspi("work T-1 --once").ok();
    world.qrspi("work T-1 --once").ok();
    let reply = world.posted("slice-1").remove(0);
    assert!(
        reply.contains("read as asking for nothing") && !reply.contains("Asks:"),
        "{reply}"
    );
    world.work_until("done");
}

#[test]
fn a_reply_in_a_resolved_thread_is_feedback() {
    let world = World::quick();
    world.reach("design");
    world.review("T-1 --comment --at T-1-1.txt:1", "Why?").ok();
    world.work_until("review");
    let thread = world.pr("slice-1")["threads"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    world.review(&format!("T-1 --resolve {thread}"), "").ok();
    world
        .review(&format!("T-1 --reply {thread}"), "One more thing.")
        .ok();
    world.work_until("review");
    assert!(world.prompt("revise-1").contains("One more thing."));
    assert_eq!(world.posted("slice-1").len(), 2);
}

#[test]
fn an_answer_that_changes_nothing_pushes_nothing() {
    let world = World::with_remote();
    world.reach("design");
    let head = world.layer("design")["head"].clone();
    world.on("revise", r#"new=$(grep -vx revised "$QRSPI_ARTIFACTS/design.md"); printf '%s\n' "$new" >"$QRSPI_ARTIFACTS/design.md""#);
    world.comment("design", "Pushed. Noted.");
    world.work_until("review");
    assert_eq!(
        (
            world.layer("design")["head"].clone(),
            world.posted("design").len()
        ),
        (head, 1)
    );
}

#[test]
fn ten_revisions_with_no_verdict_need_a_person() {
    let world = World::quick();
    world.reach("design");
    for _ in 0..11 {
        world.comment("slice-1", "Hm.");
        world.work();
    }
    assert!(
        world
            .idle()
            .starts_with("needs_human: slice-1 was revised 10 times")
    );
    assert_eq!(world.runs_of("revise-1"), 10);
    world.request_changes("slice-1", "Go on.");
    world.work_until("review");
    assert_eq!(world.runs_of("revise-1"), 11);
}

#[test]
fn nothing_that_a_bot_does_renews_attempts() {
    let hub = Hub::with(
        "pipeline = 'quick'\nverify = '! test -e T-1-1.txt'\ntrusted_bots = ['helper']",
        "",
    );
    hub.work_until("needs_human");
    let runs = hub.runs();
    hub.gh.user("helper").comment(1, "Try again.");
    let commit = "echo x >tidy.txt; git add .; git commit --quiet -m Tidy --author 'fixer[bot] <bot@example.com>'";
    hub.person("T-1/slice-1", commit);
    hub.work_until("needs_human");
    assert_eq!(hub.runs(), runs);
    hub.push_edit("T-1/slice-1", "mine.txt", "x");
    hub.work_until("needs_human");
    assert_ne!(hub.runs(), runs);
}

#[test]
fn a_batch_stops_when_tickets_fail_alike_and_one_resume_releases_them_all() {
    let world = World::quick();
    for number in 2..=12 {
        world.ticket(&format!("T-{number}"), "");
    }
    world.on("any", "exit 1");
    for _ in 0..2 {
        world.qrspi("batch --jobs 1");
        assert_eq!(world.runs().len(), 6);
    }
    let status = world.qrspi("status T-12 --json").ok().json();
    assert!(
        status[0]["detail"]
            .as_str()
            .unwrap()
            .contains("T-1, T-2, T-3 failed alike"),
        "{status}"
    );

    world.on("any", "");
    world.qrspi("resume T-12").ok();
    world.qrspi("batch").ok();
    assert_eq!(world.runs().len(), 18);
}

#[test]
fn the_days_budget_outlives_a_restart_of_watch() {
    let world = World::quick();
    world.configure("pipeline = 'quick'\nbudget = { run = { runs = 1 } }");
    let watch = || {
        let options = qrspi::WatchOptions {
            batch: qrspi::BatchOptions::default(),
            interval: None,
        };
        let cancel = qrspi::model::Cancel::default();
        let engine = world.builder().cancel(cancel.clone()).build().unwrap();
        let mut waits = Vec::new();
        let mut note = |_: &_, report: &qrspi::model::Result<qrspi::Report>| {
            waits.push(report.as_ref().unwrap().view.decision.action.to_string());
            cancel.cancel();
        };
        engine.watch(&options, &mut note).unwrap();
        waits.concat()
    };
    assert!(watch().contains("needs approval"));
    world.comment("slice-1", "More.");
    assert!(watch().contains("budget of 1 agent runs is spent"));
    assert_eq!(world.runs().len(), 1);

    let day = world.read(".git/qrspi/day.json");
    let mut day: serde_json::Value = serde_json::from_str(&day).unwrap();
    day["began"] = (day["began"].as_i64().unwrap() - 24 * 60 * 60).into();
    world.write(".git/qrspi/day.json", day.to_string());
    assert!(watch().contains("needs approval"));
}

#[test]
fn learn_makes_one_pr_from_the_writers_feedback_since_it_last_ran() {
    let hub = Hub::new();
    assert!(
        hub.qrspi("learn")
            .ok()
            .to_string()
            .contains("No ticket with")
    );
    hub.reach("slices");
    hub.gh
        .add_user("stranger", qrspi_sim::github::Permission::Read);
    hub.gh.user("stranger").comment(3, "Add a miner.");
    hub.reviewer()
        .comment(3, "Never use floats for money.\n\nAllows: .github/");
    hub.finish();

    assert!(
        hub.qrspi("learn")
            .ok()
            .to_string()
            .contains("created from 1 comment")
    );
    let ticket = hub.read(".qrspi/tickets/T-2.md");
    assert!(
        ticket.contains("T-1, PR 3, reviewer: Never use floats") && !ticket.contains("miner"),
        "{ticket}"
    );
    assert!(
        hub.qrspi("learn")
            .ok()
            .to_string()
            .contains("No ticket with")
    );

    hub.on(
        "fix-1",
        "rm T-2-1.txt; mkdir -p .github/workflows; echo x >.github/workflows/ci.yml",
    );
    hub.qrspi("work T-2")
        .fails(1, "does not allow changes to .github/workflows/ci.yml");
    hub.on(
        "fix-1",
        "rm T-2-1.txt; echo 'Use integers for money.' >AGENTS.md",
    );
    hub.qrspi("resume T-2").ok();
    hub.qrspi("work T-2").ok();
    hub.review("T-2 --approve", "").ok();
    hub.qrspi("work T-2").ok();
    assert_eq!(hub.file("main", "AGENTS.md"), "Use integers for money.");
    assert_eq!(hub.gh.pulls().len(), 5);
    assert!(
        hub.qrspi("learn")
            .ok()
            .to_string()
            .contains("No ticket with")
    );
}
