//! GitHub failing, limiting and lagging.

use qrspi_sim::github::{Fault, Limit};

use super::Hub;

#[test]
fn a_write_that_applies_and_then_fails_is_not_made_twice() {
    let hub = Hub::new();
    let work_through = |mutation: &str| {
        hub.gh.fail(mutation, Fault::AppliesThenBadGateway);
        hub.qrspi("work T-1").fails(1, "502");
        hub.work()
    };
    work_through("createPullRequest");
    hub.comment("design", "Why?");
    work_through("addComment");
    let thread =
        hub.reviewer()
            .start_thread(hub.number("design"), ".qrspi/T-1/design.md", 1, "And this?");
    work_through("addPullRequestReviewThreadReply");
    assert_eq!(
        (
            hub.gh.pulls().len(),
            hub.posted("design").len(),
            hub.runs_of("revise")
        ),
        (1, 2, 2)
    );

    hub.reviewer().resolve(thread);
    hub.reach("slices").approve();
    work_through("mergePullRequest");
    hub.assert_landed();
}

#[test]
fn a_pr_or_branch_that_github_does_not_show_yet_is_waited_for() {
    let hub = Hub::new();
    hub.gh.fail("createPullRequest", Fault::BranchMissing);
    hub.gh.fail_times("nodes", Fault::NewPullMissing, 2);
    hub.qrspi("work T-1");
    hub.work_until("review");
    assert_eq!(hub.gh.pulls().len(), 1);
}

#[test]
fn a_short_rate_limit_is_waited_out_in_view_and_a_long_one_ends_the_run() {
    let hub = Hub::new();
    hub.reach("design").approve();
    hub.gh
        .fail("nodes", Fault::Limit(Limit::Primary { reset_in: 3000 }));
    assert!(
        hub.qrspi("work T-1")
            .fails(1, "rate limit")
            .stderr
            .contains("hint:")
    );
    hub.gh.fail(
        "createPullRequest",
        Fault::Limit(Limit::Secondary {
            status: 403,
            retry_after: Some(1),
        }),
    );
    assert!(hub.qrspi("work T-1").ok().stderr.contains("rate limit"));
    assert_eq!(hub.gh.pulls().len(), 2);
}

#[test]
fn an_apps_token_that_expires_during_a_run_is_renewed_for_git_too() {
    let mut hub = Hub::new().over_http();
    hub.gh.install_app(7, "qrspi");
    hub.sh(r#"openssl genrsa -out "$HOME/app.pem" 2048 2>/dev/null"#);
    let key = hub.path("home/app.pem").display().to_string();
    hub.world.env = vec![
        ("GITHUB_APP_ID".into(), "7".into()),
        ("GITHUB_APP_PRIVATE_KEY".into(), key),
    ];
    hub.world
        .reviewer_env
        .push(("GITHUB_APP_ID".into(), String::new()));
    // So short a life is always near its end, as an hour's is after a long step.
    hub.gh
        .set_token_lifetime(std::time::Duration::from_secs(30));
    let qrspi = hub.work_until_stuck_in("research");
    hub.gh.expire_tokens();
    hub.let_go(qrspi).ok();

    hub.comment("design", "Why?");
    hub.work();
    hub.idle();
    assert_eq!(
        (hub.runs_of("research"), hub.runs_of("revise")),
        (1, 1),
        "it knows its own reply, whatever a bot is called"
    );
}

#[test]
fn a_wrong_or_missing_token_is_a_clear_error_and_no_token_is_ever_shown() {
    let mut hub = Hub::new().over_http();
    hub.reach("design");
    let token = hub.world.env.remove(0).1;
    assert_eq!(
        hub.sh(&format!(r#"grep -rl {token} .git "$HOME" || true"#)),
        ""
    );
    hub.git(&format!("remote set-url origin {}", hub.origin));
    hub.qrspi("work T-1")
        .fails(2, "there is no token for GitHub");
    hub.qrspi("ticket list").ok();

    hub.world
        .env
        .push(("GITHUB_TOKEN".into(), "ghp_not_a_good_token".into()));
    let run = hub.qrspi("work T-1").to_string();
    assert!(
        run.contains("hint: set GH_TOKEN") && !run.contains("ghp_not"),
        "{run}"
    );

    hub.world.env.clear();
    std::fs::write(
        hub.path("bin/gh"),
        format!("#!/bin/sh\n[ \"$1 $2\" = 'auth token' ] && echo {token}"),
    )
    .unwrap();
    hub.work_until("review");
}

#[test]
fn a_forks_pr_from_a_branch_of_the_same_name_is_not_ours() {
    let hub = Hub::new();
    for _ in 0..3 {
        hub.qrspi("work T-1 --once").ok();
    }
    let theirs = hub.gh.user("outsider").open_from_fork("T-1/design", "main");
    hub.reviewer().approve(theirs);
    hub.work_until("review");
    assert_ne!(hub.layer("design")["pr"], theirs);
}
