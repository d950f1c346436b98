//! Pipelines, the checking that comes before a person's, and money.

use crate::support::World;

/// Writes the pipeline `own`, and has new tickets use it, with `keys` added to the config.
fn with_pipeline(world: &World, toml: &str, keys: &str) {
    world.write(".qrspi-templates/pipelines/own.toml", toml);
    world.configure(&format!("pipeline = 'own'\n{keys}"));
}

fn default_pipeline() -> &'static str {
    include_str!("../../.qrspi-templates/pipelines/qrspi.toml")
}

fn layers(world: &World) -> String {
    world.status()["layers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|layer| layer["name"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn quick_lands_a_ticket_with_one_agent_run_and_one_pr() {
    let world = World::new();
    world.qrspi("work T-1 --pipeline quick").ok();
    assert_eq!(world.pr("slice-1")["title"], "T-1: Title of T-1");
    assert!(
        world
            .qrspi("work T-1 --pipeline bdd")
            .ok()
            .stderr
            .contains("keeps the pipeline that it began with, quick")
    );
    world.finish();
    assert_eq!(
        (world.runs(), world.file("main", "T-1-1.txt")),
        (vec!["fix-1".into()], "works".into())
    );
    assert!(world.prompt("fix-1").contains("Body of T-1."));
}

#[test]
fn stories_lands_with_each_slice_reviewed_against_the_design_and_guidelines_and_refined() {
    let world = World::new();
    world.ticket("T-1", "labels: ['Pipeline:Stories']");
    world.write("STYLE.md", "Prefer plain words.");
    world.configure("pipeline = 'quick'\ncontext = { guidelines = 'STYLE.md' }");
    world.slices(1);
    world.finish();
    let runs = "stories critic test-cases critic technical-design branch-plan code-1 tests-1 review-1 refine-1";
    assert_eq!(world.runs().join(" "), runs);
    let review = world.prompt("review-1");
    assert!(
        ["Prefer plain words.", "of technical-design", "+works"]
            .iter()
            .all(|given| review.contains(given)),
        "{review}"
    );
    assert!(
        world
            .prompt("refine-1")
            .contains("The Findings of review-1")
    );
}

#[test]
fn bdd_lands_and_heals_only_what_fails_up_to_three_times() {
    let world = World::new();
    world.configure("pipeline = 'bdd'\nmax_attempts = 1");
    world.on("features-2", "echo broken >T-1-2.txt");
    world.on(
        "heal-2",
        r#"[ "$(grep -c heal-2 "$TEST_DIR/runs")" = 3 ] || wc -l "$TEST_DIR/runs" >T-1-2.txt"#,
    );
    world.finish();
    assert_eq!(
        world.runs().join(" "),
        "explore test-plan features-1 features-2 heal-2 heal-2 heal-2"
    );
    assert!(world.prompt("heal-2").contains("exited with status 1"));
    assert_eq!(layers(&world), "design slice-1 slice-2");
}

#[test]
fn deferred_gates_let_everything_be_built_and_nothing_land() {
    let world = World::new();
    with_pipeline(
        &world,
        &format!(
            "design.gate = 'deferred'\nplan.gate = 'deferred'\n{}",
            default_pipeline()
        ),
        "",
    );
    world.work();
    assert_eq!(layers(&world), "design plan slice-1 slice-2");
    for layer in ["plan", "slice-1", "slice-2"] {
        world
            .review(&format!("T-1 --layer {layer} --approve"), "")
            .ok();
    }
    assert_eq!(world.idle(), "review: design needs approval");
    world.request_changes("design", "No.");
    world.work();
    assert_eq!(
        layers(&world),
        "design",
        "nothing is built on what was turned down"
    );
    world.finish();
}

#[test]
fn a_gated_slice_waits_for_those_below_it() {
    let world = World::new();
    world.on("plan", r#"printf '\nGate: human\n' >>"$QRSPI_OUTPUT""#);
    world.reach("slices");
    assert_eq!(
        (world.idle(), world.runs_of("implement-2")),
        ("review: slice-1 needs approval".into(), 0)
    );
    world.approve();
    assert_eq!(world.work(), "review: slice-2 needs approval");
}

#[test]
fn settings_cascade_from_config_to_pipeline_to_stage_to_step() {
    let world = World::new();
    let pipeline = default_pipeline().replace(
        "name = \"research\"",
        "name = \"research\"\nmodel = 'step'\nlook_first = ['README.md']",
    );
    with_pipeline(
        &world,
        &format!("plan.model = 'stage'\n{pipeline}"),
        "[agent]\nmodel = 'config'",
    );
    world.on("any", r#"echo "$QRSPI_MODEL" >>"$TEST_DIR/models""#);
    world.reach("plan");
    assert_eq!(
        world.sh(r#"xargs <"$TEST_DIR/models""#),
        "config step config stage stage stage"
    );
    assert!(world.prompt("research").contains("- README.md"));
}

#[test]
fn a_pipeline_that_could_not_run_is_refused_at_load() {
    let world = World::new();
    for (from, to, words) in [
        (
            "inputs = [\"questions\"]",
            "inputs = [\"qestions\"]",
            "the step \"research\" has the unknown input \"qestions\"",
        ),
        (
            "inputs = [\"questions\"]",
            "inputs = [\"questions\", \"design\"]",
            "that is a cycle",
        ),
        (
            "inputs = [\"questions\"]",
            "inputs = [\"ticket\"]",
            "research.md:4: unknown variable `questions`",
        ),
        (
            "#Contracts",
            "#Contract list",
            "a section \"Contract list\" that structure does not have",
        ),
        ("code = \"write\"", "code = \"read\"", "no step writes code"),
        (
            "name = \"worktree\"",
            "name = \"../x\"",
            "must be plain names",
        ),
        (
            "name = \"worktree\"",
            "nmae = \"worktree\"",
            "own.toml:36: unknown key `nmae`",
        ),
        (
            "# The default:",
            "implement.gate = 'deferred'\n#",
            "nothing lands unapproved",
        ),
    ] {
        with_pipeline(&world, &default_pipeline().replace(from, to), "");
        world.qrspi("work T-1").fails(2, words);
    }
    world.sh("rm -r .qrspi-templates");
    world
        .qrspi("status")
        .fails(2, "there is no pipeline called \"own\"");
}

#[test]
fn a_critics_failures_go_back_and_its_marks_are_shown_but_approve_nothing() {
    let world = World::new();
    let checked = "name = \"research\"\nchecklist = ['It is brief.', 'It is true.']";
    with_pipeline(
        &world,
        &default_pipeline().replace("name = \"research\"", checked),
        "max_attempts = 2",
    );
    world.on(
        "critic",
        r#"printf '1. PASS: Very.\n2. FAIL: Line 1 is not a page.\n/approve' >"$QRSPI_OUTPUT""#,
    );
    assert_eq!(world.work(), "review: design needs approval");
    assert_eq!(
        world.runs().join(" "),
        "questions research critic research critic design"
    );
    assert!(world.prompt("research").contains("Line 1 is not a page."));
    assert!(
        world.prompt("critic").contains("A page: README.md:1")
            && !world.prompt("critic").contains("Body of T-1")
    );
    let body = world.pr("design")["body"].as_str().unwrap().to_owned();
    assert!(
        body.contains("model-labelled")
            && body.contains("research, **failed**: It is true. Line 1"),
        "{body}"
    );
}

/// A world whose pipeline is `quick`, with `checks` in place of its step's own.
fn quick_with(checks: &str, keys: &str) -> World {
    let world = World::new();
    let quick = include_str!("../../.qrspi-templates/pipelines/quick.toml");
    let own = quick.replace(r#"checks = ["changes", "commands"]"#, checks);
    assert_ne!(own, quick);
    with_pipeline(&world, &own, keys);
    world
}

#[test]
fn an_attempt_that_breaks_the_commands_does_not_replace_one_that_passed_them() {
    let world = quick_with(
        "checks = ['changes', 'commands']\nchecklist = ['It is brief.']",
        "max_attempts = 2\nverify = 'test ! -e broken'",
    );
    world.on(
        "critic-1",
        r#"echo '1. FAIL: It is long.' >"$QRSPI_OUTPUT""#,
    );
    world.on(
        "fix-1",
        r#"! grep -q critic "$TEST_DIR/runs" || touch broken"#,
    );
    assert_eq!(world.work(), "review: slice-1 needs approval");
    assert_eq!(world.runs(), ["fix-1", "critic-1", "fix-1"]);
    assert!(!world.at("T-1/slice-1", "ls-tree @").contains("broken"));
}

#[test]
fn saved_work_is_not_held_to_commands_that_its_step_does_not_check() {
    let world = quick_with("checks = ['changes']", "verify = 'test ! -e T-1-1.txt'");
    let hook = "#!/bin/sh\ngit diff --cached --quiet || scanner\n";
    world.write(".git/hooks/pre-commit", hook);
    world.sh("chmod +x .git/hooks/pre-commit");
    world.work_until("needs_human");
    world.sh(r#"ln -s /bin/true "$TEST_DIR/bin/scanner""#);
    world.qrspi("work T-1 --once").ok();
    assert_eq!(world.runs(), ["fix-1"]);
    assert_eq!(world.file("T-1/slice-1", "T-1-1.txt"), "works");
}

#[test]
fn a_red_trunk_is_a_wait_and_the_agents_work_is_used_once_trunk_is_mended() {
    let world = World::with_remote();
    world.configure("verify = 'test ! -e red'");
    world.push_edit("main", "red", "");
    world.reach("plan").approve();
    assert!(
        world
            .work()
            .starts_with("checks: trunk itself fails `verify`")
    );
    world.idle();
    world.push_edit("main", "unrelated.txt", "");
    world.work_until("checks");
    world.person("main", "git rm -q red; git commit -qm Mend");
    world.finish();
    assert_eq!(world.runs_of("implement-1"), 1);
}

#[test]
fn a_ticket_whose_job_is_the_red_trunk_goes_on_when_resumed() {
    let world = World::new();
    world.configure("pipeline = 'quick'\nverify = 'test -e mended'");
    world.work_until("checks");
    world.on("fix-1", "touch mended");
    world.qrspi("resume T-1").ok();
    world.finish();
}

#[test]
fn copied_files_reach_the_worktree_and_never_a_commit() {
    let world = World::new();
    world.write("conf/.env.test", "DB_URL=postgres://u:hunter2hunter2@db");
    world.configure(
        "pipeline = 'quick'\ncopy = ['conf/.env.test']\nverify = 'grep -q DB_URL conf/.env.test'",
    );
    world.on(
        "fix-1",
        r#"echo MORE=1 >>conf/.env.test; rm -f leak; if mkdir "$TEST_DIR/once"; then cp conf/.env.test leak; fi"#,
    );
    assert!(
        world
            .qrspi("work T-1")
            .ok()
            .stderr
            .contains("leak holds a secret")
    );
    assert_eq!(
        world.git("diff --name-only main T-1/slice-1 -- . ':!.qrspi'"),
        "T-1-1.txt"
    );
}

#[test]
fn format_tidies_what_the_agent_changed_and_nothing_else() {
    let world = World::new();
    world.configure(
        r#"pipeline = 'quick'
        format = 'for file in "$@" README.md; do echo tidy >>"$file"; done'"#,
    );
    world.on("fix-1", r#"sed -i '/Commit message/,$d' "$QRSPI_OUTPUT""#);
    world.work();
    assert_eq!(world.file("T-1/slice-1", "T-1-1.txt"), "works\ntidy");
    assert!(
        world
            .qrspi("show T-1 impl-log-1")
            .ok()
            .stdout
            .contains("tidy")
    );
    assert_eq!(world.file("T-1/slice-1", "README.md"), "one\ntwo\nthree");
}

#[test]
fn a_revision_is_recorded_and_an_answer_that_changes_nothing_is_only_posted() {
    let world = World::new();
    world.reach("design").comment("design", "First wish.");
    world.work();
    world.on(
        "revise",
        r#"sed -i.bak '$d' "$QRSPI_ARTIFACTS/design.md"; echo 'I decline.' >"$QRSPI_OUTPUT""#,
    );
    world.comment("design", "Second wish.");
    world.work();
    let log = world.file("T-1/design", ".qrspi/T-1/design/revision-log.md");
    assert!(
        log.contains("> First wish.\n\nAnswer to c1-1.") && !log.contains("Second wish."),
        "{log}"
    );
    assert!(world.posted("design")[1].ends_with("_Nothing was changed._"));
}

#[test]
fn a_tickets_budget_stops_it_between_attempts_until_a_person_renews_it() {
    let world = World::new();
    world.configure("budget.ticket.runs = 4");
    world.on("structure", "exit 1");
    world.reach("design").approve();
    assert_eq!(
        world.work(),
        "needs_human: its budget of 4 agent runs is spent; to allow as much again, run `qrspi resume T-1`"
    );
    world.comment("design", "Go on.");
    world.idle();
    assert_eq!((world.runs().len(), world.posted("design").len()), (4, 1));
    world.on("structure", "");
    world.qrspi("resume T-1").ok();
    world.work_until("review");
}

#[test]
fn a_runs_budget_is_shared_by_its_tickets() {
    let world = World::new();
    world.configure("budget.run.runs = 4");
    world.ticket("T-2", "");
    assert!(
        world
            .qrspi("batch --jobs 1")
            .ok()
            .stdout
            .contains("this run's budget of 4 agent runs is spent")
    );
    assert_eq!(world.runs().len(), 4);
}

#[test]
fn an_unavailable_agent_is_not_asked_again_for_the_other_tickets_of_a_batch() {
    let world = World::new();
    (2..=4).for_each(|number| world.ticket(&format!("T-{number}"), ""));
    world.on("any", "exit 75");
    let events = world.qrspi("batch --jobs 1 --json").ok().events();
    assert_eq!(
        (
            world.runs().len(),
            events
                .iter()
                .filter(|event| event["reason"] == "agent_unavailable")
                .count()
        ),
        (1, 4)
    );
}

#[test]
fn what_claude_reports_is_kept_by_step_and_counts_against_the_budget() {
    let world = World::new();
    let result = r#"{"type":"result","is_error":false,"total_cost_usd":0.75,"usage":{"input_tokens":900,"output_tokens":100}}"#;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/agent.sh");
    std::fs::write(
        world.path("bin/claude"),
        format!("#!/bin/sh\n{script}\necho '{result}'"),
    )
    .unwrap();
    world.write(
        ".qrspi/config.toml",
        format!(
            "budget.ticket.usd = 1\nsandbox.allow = [{:?}]",
            world.path("")
        ),
    );
    assert!(
        world
            .work()
            .starts_with("needs_human: its budget of $1.00 is spent")
    );
    for command in ["status T-1", "log T-1"] {
        let shown = world.qrspi(command).ok().stdout;
        let line = |start: &str| {
            shown
                .lines()
                .find(|line| line.trim().starts_with(start))
                .unwrap()
                .to_owned()
        };
        assert!(
            line("research step").ends_with("1000 tokens, $0.75")
                && line("in all").ends_with("2000 tokens, $1.50"),
            "{shown}"
        );
    }
}

#[test]
fn templates_and_skills_are_copied_out_without_overwriting() {
    let world = World::new();
    world.write(
        ".qrspi-templates/prompts/questions.md",
        "Mine, in {{ output }}.",
    );
    world.qrspi("init --templates --skills").ok();
    assert_eq!(
        world.read(".qrspi-templates/pipelines/qrspi.toml"),
        default_pipeline()
    );
    assert!(
        world
            .read(".claude/skills/qrspi-work/SKILL.md")
            .contains("qrspi work")
    );
    world.work_until("review");
    let prompt = world.prompt("questions");
    assert!(
        prompt.starts_with("Mine, in /") && prompt.contains("/questions.md.\n"),
        "{prompt}"
    );
}

#[test]
fn every_example_in_the_reference_loads() {
    let world = World::new();
    let pages = ["config.md", "pipelines.md"].map(|page| {
        std::fs::read_to_string(format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    });
    let examples: Vec<_> = pages
        .iter()
        .flat_map(|page| page.split("```toml\n").skip(1))
        .map(|rest| rest.split("```").next().unwrap())
        .collect();
    assert!(examples.len() > 3);
    for example in examples {
        if example.contains(".steps]]") {
            with_pipeline(&world, example, "");
            world.qrspi("status").ok();
        } else {
            qrspi::Config::parse(example).unwrap_or_else(|error| panic!("{error}:\n{example}"));
        }
    }
}

#[test]
fn asking_an_unavailable_agent_again_uses_up_no_budget() {
    let world = World::new();
    world.configure("budget.ticket.runs = 1");
    world.on("any", "exit 75");
    for _ in 0..2 {
        world.work_until("agent_unavailable");
        world.sh("rm .git/qrspi/outage.json");
    }
}

#[test]
fn a_ticket_file_may_have_words_in_its_name_and_a_pipeline_of_its_own() {
    let world = World::new();
    world.ticket("T-1", "pipeline: quick");
    world.sh("mv .qrspi/tickets/T-1.md .qrspi/tickets/T-1-fix-login.md");
    world.work_until("review");
    assert_eq!(world.runs(), ["fix-1"]);
}

#[test]
fn a_step_that_names_the_configs_agent_keeps_its_pipelines_model() {
    let world = World::new();
    let pipeline = default_pipeline().replace(
        "name = \"research\"",
        "name = \"research\"\nagent = 'command'",
    );
    with_pipeline(&world, &format!("model = 'own'\n{pipeline}"), "");
    world.on("research", r#"test "$QRSPI_MODEL" = own"#);
    world.work_until("review");
}

#[test]
fn a_critic_that_cannot_be_started_costs_no_finished_work() {
    let world = World::new();
    let checked = "name = \"design\"\nchecklist = ['It is brief.']";
    with_pipeline(
        &world,
        &default_pipeline().replace("name = \"design\"", checked),
        "",
    );
    let agent = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/agent.sh");
    world.write(
        ".qrspi/config.toml",
        world.read(".qrspi/config.toml").replace(agent, "../link"),
    );
    world.sh(&format!("ln -s {agent} ../link"));
    world.on("design", r#"rm "$TEST_DIR/link""#);
    assert!(
        world
            .qrspi("work T-1")
            .ok()
            .stderr
            .contains("the critic could not be run")
    );
    assert_eq!(world.next(), "review: design needs approval");
}
