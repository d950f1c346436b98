//! Each kind of token, with the rights that the manual lists and with fewer.

use qrspi_sim::github::{Outcome, Permission, Protection, Rules, Switches, Token, Trigger};

use super::Hub;

/// These two are what `docs/forges.md` lists.
const FINE_GRAINED: &str = "contents:write pull_requests:write actions:write statuses:read";
const APP: &str = "contents:write pull_requests:write actions:write statuses:read checks:read";

/// A private repository whose CI fails once on each slice, and whose code a team owns.
fn guarded(keys: &str) -> Hub {
    let hub = Hub::with(keys, "");
    hub.write(".github/CODEOWNERS", "* @acme/core\n");
    hub.share();
    hub.gh.add_team("core", &["reviewer"]);
    hub.gh.set_rules(Rules {
        approvals: 1,
        code_owners: vec!["core".into()],
        required_checks: vec!["ci".into()],
        ..Rules::default()
    });
    hub.gh.workflow("ci", Trigger::AllPulls, |job| {
        if job.branch.contains("slice") && job.attempt == 1 {
            Outcome::Fail("flaky".into())
        } else {
            Outcome::Pass
        }
    });
    hub.over_http()
}

fn quick(token: Token) -> Hub {
    let hub = Hub::with("pipeline = 'quick'", "").over_http();
    hub.gh.set_token("dev", token);
    hub
}

/// Has qrspi log in as an App with these `permissions`.
fn as_app(mut hub: Hub, permissions: &str) -> Hub {
    hub.gh.install_app(7, "qrspi");
    hub.gh.set_token("qrspi[bot]", Token::app(permissions));
    let key = hub.sh("openssl genrsa 2048");
    hub.world.env = vec![
        ("GITHUB_APP_ID".into(), "7".into()),
        ("GITHUB_APP_PRIVATE_KEY".into(), key),
    ];
    let no_app = ("GITHUB_APP_ID".into(), String::new());
    hub.world.reviewer_env.push(no_app);
    hub
}

#[track_caller]
fn lands(hub: &Hub) {
    hub.qrspi("doctor --quick").ok();
    hub.finish();
    hub.assert_landed();
    assert_eq!(hub.runs_of("revise-1"), 0, "a re-run mends the flake");
}

#[test]
fn a_ticket_lands_under_the_login_of_gh() {
    lands(&guarded(""));
}

#[test]
fn a_ticket_lands_under_a_classic_token_with_only_repo() {
    let hub = guarded("");
    hub.gh.set_token("dev", Token::classic("repo"));
    lands(&hub);
}

#[test]
fn a_ticket_lands_under_a_fine_grained_token() {
    let hub = guarded("");
    hub.gh.set_token("dev", Token::fine_grained(FINE_GRAINED));
    lands(&hub);
}

#[test]
fn a_ticket_lands_under_an_app_that_may_not_read_the_rules() {
    let hub = as_app(guarded(""), APP);
    hub.gh.set_switches(Switches {
        rules_are_hidden_from_apps: true,
        ..Switches::default()
    });
    lands(&hub);
}

#[test]
fn a_ticket_lands_under_an_app_and_its_commits_are_the_apps() {
    let hub = as_app(guarded(""), APP);
    hub.sh("git config --global --remove-section user");
    lands(&hub);
    let author = hub.at("refs/qrspi/done/T-1", "log -1 --format='%an %ae' @");
    assert!(author.starts_with("qrspi[bot] 10"), "{author}");
    assert!(author.ends_with("+qrspi[bot]@users.noreply.127.0.0.1"));
}

#[test]
fn a_check_that_a_fine_grained_token_cannot_see_still_holds_the_merge() {
    let hub = quick(Token::fine_grained(FINE_GRAINED));
    hub.gh.workflow("ci", Trigger::AllPulls, |_| Outcome::Pass);
    hub.reach("design").approve();
    hub.gh.set_check_run(1, "scanner", Outcome::Pending);
    assert!(hub.work().ends_with("checks that the token can't read"));

    hub.gh
        .set_check_run(1, "scanner", Outcome::Fail("no".into()));
    hub.qrspi("work T-1").fails(1, "use a classic token");
    assert_eq!(hub.runs().len(), 1);

    hub.gh.set_check_run(1, "scanner", Outcome::Pass);
    hub.work_until("done");
}

#[test]
fn a_token_that_lacks_a_right_is_named_before_any_money_is_spent() {
    for (permissions, cure) in [
        ("contents:write pull_requests:write", "Actions: read"),
        (
            "contents:write pull_requests:read actions:read",
            "Pull requests: write",
        ),
        (
            "contents:read pull_requests:write actions:read",
            "the right to push",
        ),
    ] {
        let hub = quick(Token::fine_grained(permissions));
        let doctor = hub.qrspi("doctor --quick");
        assert!(doctor.stdout.contains(cure), "{doctor}");
        doctor.fails(1, "");
        hub.qrspi("work T-1").fails(1, cure);
        assert_eq!(hub.runs(), [""; 0]);
    }
    let hub = as_app(quick(Token::of_gh()), "contents:write pull_requests:write");
    hub.qrspi("work T-1")
        .fails(1, "lacks the permission Actions");
    assert_eq!(hub.runs(), [""; 0]);
}

#[test]
fn a_right_that_is_taken_away_later_is_an_error_and_is_told_once() {
    let keys = "pipeline = 'quick'\nnotify = 'cat >>$TEST_DIR/told'";
    let hub = as_app(Hub::with(keys, "").over_http(), APP);
    hub.gh.workflow("ci", Trigger::AllPulls, |_| Outcome::Pass);
    hub.reach("design").approve();
    let fewer = Token::app("contents:write pull_requests:write checks:read");
    hub.gh.set_token("qrspi[bot]", fewer);
    for _ in 0..2 {
        hub.qrspi("work T-1").fails(1, "Actions: read");
    }
    assert_eq!(hub.sh("grep -c 'Actions: read' $TEST_DIR/told"), "1");
    assert!(hub.next().starts_with("needs_human: PR 1 can't be read"));
    let listed = hub.qrspi("batch --list --json").ok();
    assert_eq!(listed.stdout, "[]\n");
    assert!(listed.stderr.contains("T-1 needs a person: PR 1"));
}

#[test]
fn writers_who_cannot_be_listed_are_not_taken_for_none() {
    let hub = quick(Token::classic("repo"));
    hub.sh("rm .qrspi/config.toml");
    let written = hub.qrspi("init --forge github").ok().stdout;
    assert!(!written.contains("solo"), "{written}");
    hub.qrspi("doctor --quick").ok();
}

#[test]
fn each_rule_that_would_block_a_ticket_is_named_with_its_cure() {
    let signatures = Rules {
        signatures: true,
        ..Rules::default()
    };
    let locked = Rules {
        restrict_updates: true,
        ..Rules::default()
    };
    let classic = |rules: &Rules| Rules {
        protection: Protection::Classic,
        ..rules.clone()
    };
    for (rules, cure) in [
        (classic(&signatures), "commit.gpgsign"),
        (classic(&locked), "merge each ticket yourself"),
        (signatures, "commit.gpgsign"),
        (locked, "merge each ticket yourself"),
    ] {
        let hub = Hub::ruled(rules);
        hub.gh.add_user("dev", Permission::Admin);
        hub.gh.set_switches(Switches {
            admins_see_no_update_rule: true,
            ..Switches::default()
        });
        assert!(hub.qrspi("doctor --quick").stdout.contains(cure));
        hub.qrspi("work T-1").fails(1, cure);
        assert_eq!(hub.runs(), [""; 0]);
    }
}

#[test]
fn a_limit_on_the_refs_in_one_push_is_named() {
    let hub = quick(Token::of_gh());
    hub.gh.limit_pushes(5);
    let before = hub.sh("git -C ../origin.git for-each-ref");
    let doctor = hub.qrspi("doctor --quick");
    assert!(doctor.stdout.contains("turn off the limit"), "{doctor}");
    assert_eq!(hub.sh("git -C ../origin.git for-each-ref"), before);
}

#[test]
fn an_app_without_workflows_goes_on_after_trunks_workflows_change() {
    let hub = as_app(Hub::new().over_http(), APP);
    let change_workflow = |text: &str| {
        hub.reviewer()
            .commit("main", ".github/workflows/ci.yml", text);
    };
    hub.reach("design").approve();
    change_workflow("one");
    hub.work_until("review");
    hub.approve();
    change_workflow("two");
    hub.finish();
    hub.assert_landed();
}
