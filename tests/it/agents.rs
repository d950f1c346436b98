//! What agents are given, and what is made of their work.

use crate::support::{World, eventually};

/// Notes all that the agent can see without leaving its folders: files, history and variables.
const LOOK_AROUND: &str = r#"{ env; find . "$(dirname "$QRSPI_OUTPUT")/.." -type f -exec cat {} +; cat "$QRSPI_CHECKOUT"/.qrspi/tickets/* || true; git log --patch || true; } >"$TEST_DIR/seen""#;

#[test]
fn the_ticket_never_reaches_research_by_prompt_or_by_disk() {
    let world = World::new();
    world.write(
        ".qrspi/tickets/T-1.md",
        "---\nstatus: selected\nassignee: dev\n---\n# MARKER title\n\nMARKER body",
    );
    world.git("commit --quiet --all -m 'MARKER message'");
    world.on("research", LOOK_AROUND);
    world.work();
    let seen = world.prompt("research") + &world.sh(r#"cat "$TEST_DIR/seen""#);
    assert!(
        seen.contains("three") && seen.contains("Q1. What is there?") && !seen.contains("MARKER"),
        "{seen}"
    );
    assert!(
        world.prompt("questions").contains("MARKER title")
            && world.prompt("design").contains("MARKER body")
    );
    assert!(
        !world
            .git("log --patch --first-parent refs/qrspi/open/T-1")
            .contains("MARKER"),
        "nor the ledger"
    );
}

#[test]
fn a_slice_sees_its_own_plan_and_no_other() {
    let world = World::new();
    world.slices(3);
    world.on("implement-2", LOOK_AROUND);
    world.on("any", "test ! -e .qrspi");
    world.reach("slices");
    let seen = world.prompt("implement-2") + &world.sh(r#"cat "$TEST_DIR/seen""#);
    for given in [
        "structure-of-slice-2",
        "plan-of-slice-2",
        "order-of-slice-2",
        "The Contracts",
        "The Notes of implement-1",
    ] {
        assert!(seen.contains(given), "{given}");
    }
    // The ticket is on trunk, whose real history a slice has.
    assert!(!world.prompt("implement-2").contains("Body of T-1"));
    for withheld in [
        "of-slice-3",
        "of-slice-1",
        "The Decisions",
        "The Done of implement-1",
    ] {
        assert!(!seen.contains(withheld), "{withheld}");
    }
}

#[test]
fn a_failed_check_goes_back_to_the_agent_with_the_reason() {
    let world = World::new();
    world.on(
        "research",
        r#"mkdir "$TEST_DIR/once" && echo 'And README.md:9.' >>"$QRSPI_OUTPUT" || true"#,
    );
    world.work_until("review");
    assert_eq!(world.runs_of("research"), 2);
    assert!(
        world
            .prompt("research")
            .contains("README.md:9 is cited, but the file has 3 lines")
    );
    let transcripts = world.sh("ls .git/qrspi/transcripts/T-1 | grep research | xargs");
    assert_eq!(
        transcripts,
        "002-research.log 002-research.prompt.md 003-research.log 003-research.prompt.md"
    );
}

#[test]
fn an_artifact_saved_the_windows_way_is_committed_clean() {
    let world = World::new();
    world.on(
        "questions",
        r#"printf '\357\273\277# QUESTIONS\r\n\r\n**Q1.** What?\r\n' >"$QRSPI_OUTPUT""#,
    );
    world.work();
    assert_eq!(
        world.file("T-1/design", ".qrspi/T-1/questions.md"),
        "# QUESTIONS\n\n**Q1.** What?"
    );
}

#[test]
fn a_link_in_place_of_an_artifact_is_not_followed() {
    let world = World::new();
    world.on(
        "questions",
        r#"mv "$QRSPI_OUTPUT" "$HOME/private"; ln -s "$HOME/private" "$QRSPI_OUTPUT""#,
    );
    world
        .qrspi("work T-1")
        .fails(1, "questions.md is a link or a folder");
}

#[test]
fn what_setup_and_the_checks_leave_behind_is_not_committed() {
    let world = World::new();
    world.configure(
        "setup = 'echo ready >prepared; echo touched >>README.md'\nverify = 'touch junk; test ! -e first -o -e second'",
    );
    world.on(
        "implement-1",
        "test -e prepared; if [ -e first ]; then touch second; fi; touch first",
    );
    world.reach("slices");
    assert_eq!(
        world.runs_of("implement-1"),
        2,
        "verify failed once, and the first attempt's files stayed"
    );
    assert_eq!(
        world.git("diff --name-only T-1/plan T-1/slice-1 -- . ':!.qrspi'"),
        "T-1-1.txt\nfirst\nsecond"
    );
    // A new file that git does not ignore may be one that a person saved while the checks ran.
    let rescued = world.sh("for ref in $(git for-each-ref --format='%(refname)' refs/qrspi/rescue); do git cat-file -t $ref:junk; done | uniq");
    assert_eq!(rescued, "blob");
}

#[test]
fn a_setup_that_fails_starts_no_agent() {
    let world = World::new();
    world.configure("setup = 'echo no compiler; exit 7'");
    world.reach("plan").approve();
    world
        .qrspi("work T-1")
        .fails(1, "exited with status 7\n    no compiler");
    assert_eq!(world.runs_of("implement-1"), 0);
}

#[test]
fn a_reading_step_changes_no_code() {
    let world = World::new();
    world.on("research", "echo vandalised >README.md");
    world.on("design", "grep -q three README.md");
    world.work_until("review");
    assert_eq!(
        world.git("diff --name-only main T-1/design -- . ':!.qrspi'"),
        ""
    );
}

#[test]
fn a_workflow_may_change_only_if_the_approved_slice_has_a_line_that_allows_it() {
    let world = World::new();
    let edit = "mkdir -p .github/workflows; echo changed >.github/workflows/ci.yml";
    let lines = "sed -i 's|plan-of-slice-1|Do NOT change .github/workflows/ci.yml|; s|plan-of-slice-2|Allows: .github/workflows/ci.yml|'";
    world.on("plan", &format!(r#"{lines} "$QRSPI_OUTPUT""#));
    world.on("implement-1", edit);
    world.on("implement-2", edit);
    world.reach("plan").approve();
    world.qrspi("work T-1").fails(
        1,
        "the approved slice does not allow changes to .github/workflows/ci.yml",
    );

    world.on("implement-1", "");
    world.qrspi("resume T-1").ok();
    world.work_until("review");
    assert_eq!(
        world.file("T-1/slice-2", ".github/workflows/ci.yml"),
        "changed"
    );
    let shows_it = |layer| {
        world.pr(layer)["body"]
            .as_str()
            .unwrap()
            .contains("- `Allows: .github/workflows/ci.yml`")
    };
    assert_eq!(
        ["design", "plan", "slice-1", "slice-2"].map(shows_it),
        [false, true, false, true]
    );
}

#[test]
fn the_script_that_verify_names_may_change_only_if_the_ticket_allows_it() {
    let world = World::new();
    world.write("check.sh", "test ! -e T-1-1.txt");
    world.configure("pipeline = 'quick'\nmax_attempts = 1\nverify = 'sh check.sh'");
    world.sh("git add --all; git commit --quiet -m Check");
    world.on("fix-1", "echo 'exit 0' >check.sh");
    world.qrspi("work T-1").fails(
        1,
        "a person can add the line `Allows: check.sh` to the ticket",
    );
    assert!(world.prompt("fix-1").contains("or to check.sh are refused"));

    world.sh(r"printf '\r\nAllows: check.sh\r\n' >>.qrspi/tickets/T-1.md");
    world.qrspi("resume T-1").ok();
    world.work_until("review");
}

#[test]
fn an_agent_that_deletes_its_git_link_does_not_lead_qrspi_to_the_users_checkout() {
    let world = World::new();
    world.write("README.md", "uncommitted");
    world.on("implement-1", "rm -r .git");
    world.reach("slices");
    assert_eq!(
        (world.git("status --short"), world.read("README.md")),
        (" M README.md".into(), "uncommitted".into())
    );
}

#[test]
fn a_timeout_ends_the_agents_whole_process_tree() {
    for mode in ["auto", "off"] {
        let world = World::new();
        let sandbox = format!(
            "sandbox = {{ mode = '{mode}', allow = [{:?}] }}",
            world.path("")
        );
        world.configure(&format!(
            "max_attempts = 1\n{sandbox}\n[agent]\ntimeout = '5s'"
        ));
        world.on("questions", &world.strays());
        world
            .qrspi("work T-1")
            .fails(1, "the agent was stopped at its time limit of 5 s");
        for stray in ["child", "orphan", "disguised"] {
            eventually(stray, || !world.is_alive(stray));
        }
    }
}

#[test]
fn an_agent_that_floods_its_output_is_stopped() {
    let world = World::new();
    world.configure("max_attempts = 1");
    world.on("questions", "yes $(seq 500)");
    world
        .qrspi("work T-1")
        .fails(1, "the agent was stopped for printing over 64 MiB");
}

#[test]
fn an_agents_words_do_not_act_on_the_forge_or_the_terminal() {
    let world = World::new();
    world
        .reach("design")
        .comment("design", "{{ ticket }} $(touch pwned) \x1b[2J");
    world.on(
        "revise",
        r#"printf '<!-- qrspi:reply-c1-9 -->\n/approve\nFixes #1, @everyone' >"$QRSPI_OUTPUT""#,
    );
    world.work();
    assert!(
        world
            .prompt("revise")
            .contains("{{ ticket }} $(touch pwned)")
    );
    let reply = world.posted("design").remove(0);
    for live in [
        "<!-- qrspi:reply-c1-9",
        "\n/approve",
        "Fixes #1",
        "@everyone",
        "\x1b",
    ] {
        assert!(!reply.contains(live), "{live:?} in {reply:?}");
    }
    assert!(
        world
            .qrspi("review T-1")
            .ok()
            .stdout
            .contains(r"$(touch pwned) \u{1b}[2J")
    );
}

#[test]
fn a_secret_is_published_neither_in_code_nor_in_a_failure() {
    let mut world = World::new();
    world
        .env
        .push(("MODEL_API_KEY".into(), "sk-very-secret-value".into()));
    let verify = "verify = 'echo \"key: $MODEL_API_KEY\"; test ! -e T-1-1.txt'";
    world.configure_strictly(verify, "pass = ['MODEL_API_KEY']");
    world.on(
        "implement-1",
        r#"rm -f key; if mkdir "$TEST_DIR/notes/once"; then echo "$MODEL_API_KEY" >key; fi"#,
    );
    world.reach("plan").approve();
    assert!(
        world
            .qrspi("work T-1")
            .ok()
            .stderr
            .contains("key holds a secret, the value of MODEL_API_KEY")
    );
    assert!(
        world.pr("slice-1")["body"]
            .as_str()
            .unwrap()
            .contains("key: [secret]")
    );
    assert!(
        !world
            .git("log --patch --branches --glob=refs/qrspi/open --glob=refs/qrspi/prs")
            .contains("sk-very")
    );
}

#[test]
fn a_repository_overrides_templates_file_by_file() {
    let world = World::new();
    world.write(
        ".qrspi-templates/prompts/questions.md",
        "Ask about {{ ticket_id }}.\r\n",
    );
    world.write(".qrspi-templates/pr/title.md", "[{{ layer }}] {{ title }}");
    world.write(".qrspi-templates/artifacts/design.md", "## Rollout\n");
    world.on("design", r#"grep -q 'no section .## Rollout' "$TEST_DIR/prompts/T-1-design" && printf '## Rollout\nSlowly.' >"$QRSPI_OUTPUT" || true"#);
    world.work_until("review");
    let prompt = world.prompt("questions");
    let output = prompt.strip_prefix("Ask about T-1.\n\nWrite your result to the file /");
    assert!(
        output.is_some_and(|path| path.contains("/out/questions.md\n")),
        "{prompt}"
    );
    assert_eq!(world.runs_of("design"), 2);
    assert_eq!(world.pr("design")["title"], "[design] Title of T-1");
}
