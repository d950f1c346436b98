//! Whose word counts on GitHub, and for what.

use qrspi_sim::github::{Fault, Outcome, Permission, Rules, Switches, Trigger};

use super::Hub;

#[test]
fn strangers_have_no_voice() {
    let hub = Hub::new();
    hub.reach("plan");
    for stranger in [
        hub.gh.add_user("reader", Permission::Read),
        hub.gh.user("helper[bot]"),
    ] {
        stranger.approve(hub.number("plan"));
        stranger.request_changes(hub.number("design"), "STRANGE");
        stranger.comment(hub.number("plan"), "STRANGE");
        stranger.start_thread(hub.number("plan"), ".qrspi/T-1/plan.md", 1, "STRANGE");
    }
    assert_eq!(hub.idle(), "review: plan needs approval");

    let thread = hub.pull("plan").threads[0].id;
    hub.reviewer().reply(thread, "A fair point.");
    hub.work();
    assert!(
        hub.prompt("revise").contains("A fair point.") && !hub.prompt("revise").contains("STRANGE")
    );
    hub.reviewer().resolve(thread);
    hub.finish();
}

#[test]
fn a_trusted_bot_is_heard_but_never_approves_and_its_rounds_are_capped() {
    let hub = Hub::with("trusted_bots = ['linter[bot]']", "");
    hub.reach("design");
    let bot = hub.gh.user("linter[bot]");
    let design = hub.number("design");
    bot.approve(design);
    assert!(hub.idle().starts_with("review: design needs approval"));
    for _ in 0..5 {
        bot.comment(design, "One more nit.");
        hub.work();
    }
    assert_eq!(hub.runs_of("revise"), 3);
    assert!(
        hub.idle()
            .starts_with("needs_human: repairing design stopped after 3 attempts")
    );
}

#[test]
fn approved_slices_do_not_land_over_a_dismissed_design_and_no_earlier_approval_revives() {
    let hub = Hub::new();
    hub.reach("slices").approve();
    let latest = hub.reviewer().approve(hub.number("design"));
    hub.gh.user("lead").dismiss(latest, "Not yet.");
    assert_eq!(hub.idle(), "review: design needs approval");
}

#[test]
fn an_answered_change_request_starts_nothing_more_even_as_the_head_moves() {
    let hub = Hub::with("reviewers = ['reviewer', 'lead']", "");
    hub.gh.user("lead");
    hub.reach("design");
    assert_eq!(hub.pull("design").requested.len(), 2);
    // That lead has yet to answer does not hold up the revision.
    hub.request_changes("design", "No.");
    hub.work();
    assert!(
        hub.pull("design")
            .requested
            .contains(&"reviewer".to_owned()),
        "review is asked for again"
    );
    hub.idle();
    hub.reviewer().commit("T-1/design", "other.txt", "more");
    hub.gh.user("lead").approve(hub.number("design"));
    assert_eq!(
        hub.idle(),
        "review: reviewer requested changes on design and has been answered; it needs their approval"
    );
    assert_eq!(hub.runs_of("revise"), 1);
}

#[test]
fn an_approval_that_github_moves_onto_a_force_pushed_edit_does_not_count() {
    let hub = Hub::new();
    hub.gh.set_switches(Switches {
        approval_follows_edit: true,
        ..Switches::default()
    });
    hub.reach("design").approve();
    hub.person(
        "T-1/design",
        "echo sly >>.qrspi/T-1/design.md; git commit --quiet --amend --no-edit --all",
    );
    assert_eq!(
        hub.pr("design")["reviews"][0]["commit"],
        hub.layer("design")["head"],
        "GitHub did move it"
    );
    assert_eq!(
        hub.idle(),
        "review: design changed after it was approved, and needs approval"
    );
}

#[test]
fn approvers_narrow_whose_approval_counts() {
    let hub = Hub::with("approvers = { design = ['acme/architects'] }", "");
    let lead = hub.gh.user("lead");
    hub.gh.add_team("architects", &["lead"]);
    hub.reach("design").approve();
    assert_eq!(
        hub.idle(),
        "review: design needs approval from acme/architects"
    );
    assert!(hub.pull("design").requested[0].ends_with("architects"));
    lead.approve(hub.number("design"));
    hub.finish();
}

#[test]
fn an_author_with_nobody_to_review_is_told_so() {
    let hub = Hub::new();
    assert!(
        hub.work()
            .contains("the PR of design is your own, and the forge won't let you approve it")
    );
    hub.qrspi("review T-1 --approve")
        .fails(2, "set `solo = true`");
    hub.gh.user("dev").comment(hub.number("design"), "/approve");
    hub.idle();
}

#[test]
fn a_solo_author_gives_verdicts_in_words() {
    let hub = Hub::with("solo = true", "");
    hub.reach("design");
    let dev = hub.gh.user("dev");
    let design = hub.number("design");
    assert!(
        hub.pull("design")
            .body
            .contains(&format!("/approve {}", &hub.pull("design").head_oid[..7]))
    );
    dev.comment(design, "/approve");
    assert!(hub.idle().contains("a plain comment must name the head"));
    hub.qrspi("review T-1 --request-changes -m Shorter").ok();
    hub.work();
    assert!(hub.prompt("revise").contains("Shorter"));

    dev.commit("T-1/design", "note.txt", "by hand");
    hub.work();
    let line = format!("/approve {}", &hub.pull("design").head_oid[..7]);
    assert!(hub.pull("design").body.contains(&line));
    // Within one second, the order of a review and a comment can't be known.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let approval = dev.comment(design, &line);
    assert!(hub.next().starts_with("plan:"));
    dev.edit(approval, &format!("{line}\nEdited."));
    assert_eq!(hub.idle(), "review: design needs approval");

    for _ in 0..3 {
        std::thread::sleep(std::time::Duration::from_millis(1100));
        hub.qrspi("review T-1 --approve").ok();
        hub.work();
    }
    hub.assert_landed();
}

#[test]
fn a_thread_past_the_first_page_holds_the_gate() {
    let hub = Hub::new();
    hub.reach("design").approve();
    let reviewer = hub.reviewer();
    let design = hub.number("design");
    let start = |text| reviewer.start_thread(design, ".qrspi/T-1/design.md", 1, text);
    hub.gh
        .seed(|| (0..110).for_each(|_| reviewer.resolve(start("Settled."))));
    start("The last.");
    hub.work_until("review");
    assert!(hub.prompt("revise").contains("The last."));
    assert!(hub.idle().contains("thread"));
}

#[test]
fn in_doubt_wait_when_a_read_is_partial_or_our_own_login_is_unknown() {
    for field in ["reviewThreads", "viewerDidAuthor"] {
        let hub = Hub::new();
        hub.reach("design").approve();
        hub.reviewer().comment(hub.number("design"), "Outstanding.");
        hub.gh.fail_times(field, Fault::Forbidden, 1000);
        let before = (hub.refs(), hub.runs());
        let run = hub.qrspi("work T-1");
        assert!(
            run.code == Some(1) || run.stdout.contains("wait: incomplete"),
            "{run}"
        );
        assert_eq!((hub.refs(), hub.runs()), before);
        hub.gh.clear_faults();
        hub.work();
        assert_eq!(hub.runs_of("revise"), 1);
    }
}

#[test]
fn a_reply_is_not_hidden_in_the_accounts_own_draft_review() {
    let hub = Hub::new();
    hub.reach("design");
    let dev = hub.gh.user("dev");
    let design = hub.number("design");
    hub.reviewer()
        .start_thread(design, ".qrspi/T-1/design.md", 1, "Why?");
    dev.review(design)
        .thread(".qrspi/T-1/design.md", 3, "A half-written thought")
        .leave_pending();
    hub.qrspi("work T-1").fails(1, "pending review");
    dev.submit_pending(design, qrspi_sim::github::ReviewState::Commented, "");
    hub.work();
    assert_eq!((hub.posted("design").len(), hub.runs_of("revise")), (2, 2));
}

#[test]
fn checks_are_a_pass_only_after_the_grace_period() {
    let mut hub = Hub::with("pipeline = 'quick'", "check_grace = '1h'");
    hub.work();
    hub.approve();
    assert!(hub.idle().starts_with("checks: slice-1 was just pushed"));
    hub.gh.set_status(1, "ci", Outcome::Pending);
    assert_eq!(hub.idle(), "checks: checks are running on slice-1: ci");
    hub.gh.set_status(1, "ci", Outcome::Pass);
    assert!(hub.idle().starts_with("checks: slice-1 was just pushed"));
    hub.world.forge = hub.forge.replace("1h", "0s");
    hub.configure("");
    hub.work_until("done");
}

#[test]
fn a_required_check_that_never_starts_is_named() {
    let hub = Hub::ruled(Rules {
        required_checks: vec!["build".into()],
        ..Rules::default()
    });
    hub.configure("pipeline = 'quick'");
    hub.work();
    hub.approve();
    assert_eq!(
        hub.idle(),
        "checks: required checks have not started on slice-1: build; see that CI runs them"
    );
}

#[test]
fn a_flaky_check_is_run_again_once_and_needs_no_agent() {
    let hub = Hub::new();
    hub.gh.workflow("ci", Trigger::AllPulls, |job| {
        if job.attempt == 1 {
            Outcome::Fail("flake".into())
        } else {
            Outcome::Pass
        }
    });
    hub.finish();
    assert!(hub.runs().iter().all(|run| !run.starts_with("revise")));
}

#[test]
fn a_failing_check_goes_to_the_agent_with_its_log_within_the_attempts() {
    let hub = Hub::new();
    hub.gh.workflow("lint", Trigger::AllPulls, |job| {
        match job.file("T-1-2.txt") {
            Some(text) if !text.contains("mended") => Outcome::Fail("line 1 is untidy".into()),
            _ => Outcome::Pass,
        }
    });
    hub.reach("plan").approve();
    hub.work_until("needs_human");
    assert!(
        hub.prompt("revise-2").contains("The check lint failed:")
            && hub.prompt("revise-2").contains("line 1 is untidy")
    );
    hub.idle();
    assert_eq!(hub.runs_of("revise-2"), 3);

    hub.on("revise-2", "echo mended >>T-1-2.txt");
    hub.comment("slice-2", "It wants the word mended.");
    hub.finish();
}
