//! Claude Code and Codex, played by a script that prints what they do. `scripts/check-agents` runs
//! the real ones.

use std::process::Stdio;

use crate::support::{World, eventually};

const LOG: &str =
    r#"echo works >done.txt; printf '## Done\n## Deviations\n## Notes\n' >"$QRSPI_OUTPUT""#;
const FINISHED: &str = r#"echo '{"type":"result","is_error":false,"total_cost_usd":1.5}'"#;

/// A one-step pipeline whose agent of `kind` notes its arguments and variables, and then runs
/// `script`.
fn playing(kind: &str, keys: &str, script: &str) -> World {
    let world = World::quick();
    let notes = r#"echo "$QRSPI_TICKET $QRSPI_STEP" >>"$TEST_DIR/runs"; cat >"$TEST_DIR/prompts/T-1-last"
        printf '%s\n' "$@" >"$TEST_DIR/arguments"; env >"$TEST_DIR/variables""#;
    world.write("agent.sh", format!("{notes}\n. \"$TEST_DIR/on/any\""));
    world.on("any", script);
    let agent = format!("[agent]\nkind = '{kind}'\ncommand = ['sh', './agent.sh']\n");
    let (top, own) = keys.split_once("[agent]").unwrap_or((keys, ""));
    let config = format!(
        "pipeline = 'quick'\nsandbox.allow = [{:?}]\n{top}\n{agent}{own}",
        world.path("")
    );
    world.write(".qrspi/config.toml", config);
    world
}

fn claude_error(kind: &str) -> String {
    format!(
        r#"echo '{{"type":"assistant","error":"{kind}"}}'; echo '{{"type":"result","is_error":true,"total_cost_usd":0.2}}'; exit 1"#
    )
}

fn codex_error(message: &str) -> String {
    format!(
        r#"echo '{{"type":"item.started"}}'; echo '{{"type":"turn.failed","error":{{"message":"{message}"}}}}'; exit 1"#
    )
}

fn attempts(world: &World) -> u64 {
    let ledger = &world.qrspi("status T-1 --snapshot").ok().json()["record"]["ledger"];
    ledger["attempts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|attempts| attempts["count"].as_u64().unwrap())
        .sum()
}

#[test]
fn an_error_of_the_account_or_the_service_spends_no_attempt() {
    let claude = [
        "cloud_credential_error",
        "oauth_org_not_allowed",
        "account_on_hold",
        "verification_required",
        "overloaded",
        "server_error",
    ];
    let codex = [
        "unexpected status 403",
        "request timed out",
        "error while reading the server response",
    ];
    let refusal_to_start = || "echo bad flag >&2; exit 1".to_owned();
    for (kind, scripts) in [
        ("claude", claude.map(claude_error).to_vec()),
        ("codex", codex.map(codex_error).to_vec()),
    ] {
        let world = playing(kind, "", "");
        for script in scripts.into_iter().chain([refusal_to_start()]) {
            world.on("any", &script);
            world.work_until("agent_unavailable");
            assert_eq!(attempts(&world), 0, "{script}");
            world.qrspi("resume T-1").ok();
        }
    }
}

#[test]
fn a_run_that_times_out_is_interrupted_and_charged() {
    let script = r#"trap 'echo "{\"type\":\"result\",\"is_error\":true,\"total_cost_usd\":2.5}"; exit 0' INT
        for _ in 1 2; do echo '{"type":"assistant","message":{"id":"a","usage":{"input_tokens":70}}}'; done; sleep 600"#;
    let world = playing(
        "claude",
        "max_attempts = 1\nbudget.ticket.usd = 7\n[agent]\ntimeout = '3s'",
        script,
    );
    world
        .qrspi("work T-1")
        .fails(1, "stopped at its time limit");
    let spend = &world.status()["spend"];
    assert_eq!((&spend["usd"], &spend["tokens"]), (&2.5.into(), &70.into()));

    world.on("any", &format!("{LOG}; {FINISHED}"));
    world.qrspi("resume T-1").ok();
    world.work_until("review");
    assert_eq!(
        world.sh("grep -h -e budget -e ^BASH_DEFAULT ../arguments ../variables"),
        "--max-budget-usd=4.50\nBASH_DEFAULT_TIMEOUT_MS=1800000"
    );
}

#[test]
fn a_run_that_a_signal_ends_is_charged_and_spends_no_attempt() {
    let reports = r#"trap 'echo "{\"type\":\"result\",\"is_error\":true,\"total_cost_usd\":2.5}"; exit 0' INT"#;
    for (kind, usd) in [("claude", 2.5), ("codex", 0.0), ("command", 0.0)] {
        let script = format!(r#"{reports}; sleep 1; touch "$TEST_DIR/began"; sleep 600"#);
        let world = playing(kind, "max_attempts = 1", &script);
        let mut command = world.qrspi_command(&["work", "T-1"]);
        let mut qrspi = command.stderr(Stdio::null()).spawn().unwrap();
        eventually("the agent is at work", || world.path("began").exists());
        world.sh(&format!("kill {}", qrspi.id()));
        assert_eq!(qrspi.wait().unwrap().code(), Some(1));

        let status = world.status();
        assert_eq!(status["spend"]["usd"], usd, "{kind}");
        assert_ne!(status["spend"]["seconds"], 0, "{kind}");
        assert_eq!(status["action"], "advance", "{status}");
    }
}

#[test]
fn a_step_that_a_limit_cut_short_carries_on_from_its_saved_edits() {
    let world = World::quick();
    world.configure("pipeline = 'quick'\nsetup = 'date +%N >prepared'");
    world.on("fix-1", r#"echo half >half.txt; rm README.md; exit 75"#);
    world.work_until("agent_unavailable");
    world.on("fix-1", "");
    world.qrspi("resume T-1").ok();
    assert!(!world.qrspi("work T-1").ok().stderr.contains("warning"));
    assert!(
        world
            .prompt("fix-1")
            .contains("An earlier run of this task stopped")
    );
    assert_eq!(
        world.at("T-1/slice-1", "diff --name-status main @ -- . ':!.qrspi'"),
        "D\tREADME.md\nA\tT-1-1.txt\nA\thalf.txt"
    );
}

#[test]
fn a_revision_of_a_document_that_was_cut_short_keeps_its_edits() {
    let world = World::new();
    world.reach("design").comment("design", "More.");
    world.on("revise", "exit 75");
    world.work_until("agent_unavailable");
    world.on("revise", "");
    world.qrspi("resume T-1").ok();
    world.work_until("review");
    assert!(
        world
            .file("T-1/design", ".qrspi/T-1/design.md")
            .ends_with("revised\nrevised")
    );
}

#[test]
fn an_outage_holds_only_its_own_agent_and_model() {
    let world = World::quick();
    world.on("any", r#"[ "${QRSPI_MODEL:-}" = small ] || exit 75"#);
    world.work_until("agent_unavailable");
    world.idle();
    world.configure("pipeline = 'quick'\n[agent]\nmodel = 'small'");
    world.work_until("review");
}

#[test]
fn a_limit_that_overage_covers_does_not_set_the_time_of_a_later_outage() {
    let limit = r#"echo '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":4102444800,"isUsingOverage":OVERAGE}}'"#;
    for (overage, error, is_short) in [
        ("true", "rate_limit", true),
        ("false", "server_error", true),
        ("false", "rate_limit", false),
    ] {
        let world = playing(
            "claude",
            "",
            &format!(
                "{}; {}",
                limit.replace("OVERAGE", overage),
                claude_error(error)
            ),
        );
        assert_eq!(
            world.work().contains("run again in 5 min"),
            is_short,
            "{overage} {error}"
        );
    }
}

#[test]
fn a_subscription_is_not_outranked_by_a_stray_key_and_costs_no_dollars() {
    let mut world = playing("claude", "", &format!("{LOG}; {FINISHED}"));
    world.env.push((
        "ANTHROPIC_API_KEY".into(),
        "a-stray-key-for-some-tool".into(),
    ));
    world.sh(r#"mkdir ~/.claude; echo '{"claudeAiOauth":{"subscriptionType":"max"}}' >~/.claude/.credentials.json"#);
    world.work_until("review");
    assert_eq!(
        world.sh("grep -c -e stray -e budget ../arguments ../variables || true"),
        "../arguments:0\n../variables:0"
    );
    assert_eq!(world.status()["spend"]["usd"], 0.0);
}

#[test]
fn the_agent_alone_gets_its_providers_login_and_that_is_a_secret() {
    let look =
        r#"{ echo "$AWS_SECRET_ACCESS_KEY|$OPENAI_API_KEY"; cat ~/.aws/credentials; } 2>/dev/null"#;
    let leak = format!(
        r#"{LOG}; {look} >"$TEST_DIR/by-agent"; rm -f leak; ! mkdir "$TEST_DIR/once" || cp ~/.aws/credentials leak; {FINISHED}"#
    );
    let mut world = playing(
        "claude",
        &format!("verify = '{look} >\"$TEST_DIR/by-verify\"; true'"),
        &leak,
    );
    world.sh(
        "mkdir ~/.aws; echo 'aws_secret_access_key = in-the-file-of-logins' >~/.aws/credentials",
    );
    let variables = [
        ("CLAUDE_CODE_USE_BEDROCK", "1"),
        ("AWS_SECRET_ACCESS_KEY", "in-a-variable"),
        ("OPENAI_API_KEY", "of-another"),
    ];
    world
        .env
        .extend(variables.map(|(name, value)| (name.into(), value.into())));
    assert!(
        world
            .qrspi("work T-1")
            .ok()
            .stderr
            .contains("leak holds a secret")
    );
    assert_eq!(
        world.sh("cat ../by-agent ../by-verify"),
        "in-a-variable|\naws_secret_access_key = in-the-file-of-logins\n|"
    );
}

#[test]
fn instructions_and_skills_are_trunks_and_never_hold_a_ticket() {
    let script = format!(
        r#"cat "$(grep instructions.md "$TEST_DIR/arguments")" >"$TEST_DIR/given"; {LOG}; {FINISHED}"#
    );
    let world = playing("claude", "", &script);
    world.write(
        ".agents/skills/release/SKILL.md",
        "---\r\nname: release\r\ndescription: >\r\n  Cuts a\r\n  release.\r\n---\r\n",
    );
    world.sh("echo 'Use tabs. See @docs/style.md and @.qrspi/tickets/T-1.md' >AGENTS.md; ln -s AGENTS.md CLAUDE.md");
    world.sh("mkdir docs .claude; echo 'Be brief.' >docs/style.md; ln -s ../.agents/skills .claude/skills");
    world.share();
    world.write("AGENTS.md", "Not on trunk.");
    world.work_until("review");
    let given = world.sh("cat ../given");
    let count = |text: &str| given.matches(text).count();
    assert_eq!(
        [
            "Use tabs.",
            "Be brief.",
            "SKILL.md): Cuts a release.",
            "Body of T-1",
            "Not on trunk"
        ]
        .map(count),
        [1, 1, 1, 0, 0]
    );
}

#[test]
fn codex_starts_only_the_servers_that_the_config_names() {
    let finished = format!(r#"{LOG}; echo '{{"type":"turn.completed","usage":{{}}}}'"#);
    let world = playing("codex", "[agent]\nmcp = ['docs']", &finished);
    world.qrspi("work T-1").fails(
        2,
        "`agent.mcp` names the server \"docs\", which is not defined",
    );
    world.sh(
        r#"printf '[mcp_servers.docs]\ncommand = "a"\n[mcp_servers."my.mail"]\ncommand = "b"' >~/.codex/config.toml"#,
    );
    world.work_until("review");
    assert_eq!(
        world.sh("grep ^mcp_servers ../arguments"),
        r#"mcp_servers={ docs = { default_tools_approval_mode = "approve", enabled = true }, "my.mail" = { enabled = false } }"#
    );
}

#[test]
fn doctor_tries_the_login_only_when_asked() {
    let world = playing("claude", "", &claude_error("authentication_failed"));
    world.qrspi("doctor").ok();
    assert!(world.runs().is_empty());
    assert!(
        world
            .qrspi("doctor --agent")
            .fails(1, "")
            .stdout
            .contains("Claude Code is not logged in")
    );
    world.on(
        "any",
        &format!(r#"echo ready >"$QRSPI_OUTPUT"; {FINISHED}"#),
    );
    assert!(world.qrspi("doctor --agent").ok().stdout.contains("$1.50"));
}
