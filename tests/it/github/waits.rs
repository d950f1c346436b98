//! What GitHub does around a merge, and the waits that must not pass in silence.

use qrspi_sim::github::{Fault, Outcome, Rules, Trigger};

use super::Hub;

const NOTIFY: &str = "pipeline = 'quick'\nnotify = 'cat >>$TEST_DIR/told'";

fn told_on_pr(hub: &Hub, words: &str) -> usize {
    let comments = hub.pull("slice-1").comments;
    comments.iter().filter(|it| it.body.contains(words)).count()
}

#[test]
fn a_blocked_merge_is_told_once_everywhere() {
    let hub = Hub::with(NOTIFY, "");
    hub.gh.set_rules(Rules {
        message_contains: Some("Signed-off-by".into()),
        ..Rules::default()
    });
    hub.reach("design").approve();
    hub.work_until("merge");
    hub.idle();
    let words = "main requires a pattern in commit messages";
    assert_eq!(told_on_pr(&hub, words), 1);
    assert_eq!(hub.sh(&format!("grep -c '{words}' $TEST_DIR/told")), "1");
    assert!(hub.qrspi("batch --list").ok().stderr.contains(words));
}

#[test]
fn a_required_check_that_never_starts_is_told_once() {
    let hub = Hub::with(NOTIFY, "check_wait = '0s'");
    hub.gh.set_rules(Rules {
        required_checks: vec!["renamed".into()],
        ..Rules::default()
    });
    hub.reach("design").approve();
    crate::support::eventually("it is overdue", || hub.work().contains("overdue"));
    hub.idle();
    assert_eq!(
        told_on_pr(&hub, "checks are overdue on slice-1: renamed"),
        1
    );
    assert_eq!(hub.sh("grep -c overdue $TEST_DIR/told"), "1");
}

#[test]
fn a_passing_refusal_is_tried_again_and_spends_nothing() {
    for words in ["Pull Request is not mergeable", "Merge already in progress"] {
        let hub = Hub::with("pipeline = 'quick'\nmax_attempts = 1", "");
        hub.reach("design").approve();
        hub.gh
            .fail_times("mergePullRequest", Fault::Recomputing(words), 5);
        hub.work_until("done");
    }
}

#[test]
fn a_stack_merge_that_stays_pending_spends_nothing() {
    let hub = Hub::with("max_attempts = 1", "native_stack = true");
    hub.reach("slices").approve();
    hub.gh.hold_async_merges(true);
    hub.qrspi("work T-1").fails(1, "still merging");
    assert!(hub.next().starts_with("land:"));
    hub.gh.hold_async_merges(false);
    hub.work_until("done");
}

#[test]
fn a_run_that_has_no_job_yet_is_waited_for_though_a_bot_has_passed() {
    let hub = Hub::with("pipeline = 'quick'", "");
    hub.gh.workflow("ci", Trigger::AllPulls, |_| Outcome::Pass);
    hub.gh.queue_runs(true);
    hub.reach("design").approve();
    hub.gh.set_status(1, "bot", Outcome::Pass);
    assert_eq!(hub.work(), "checks: checks are running on slice-1: ci");
    for _ in 0..2 {
        hub.gh.queue_runs(false);
        hub.work();
    }
    assert!(hub.next().starts_with("done:"));
}

#[test]
fn a_run_that_its_twin_cancelled_is_started_again() {
    let hub = Hub::new().in_layers();
    hub.gh.workflow("ci", Trigger::AllPulls, |_| Outcome::Pass);
    hub.gh.cancel_in_progress();
    hub.gh.set_rules(Rules {
        required_checks: vec!["ci".into()],
        ..Rules::default()
    });
    hub.reach("slices");
    hub.comment("slice-1", "Tidy this.");
    hub.finish();
    hub.assert_landed();
    assert_eq!(hub.runs_of("revise-2"), 0);
}

#[test]
fn a_comment_names_all_its_lines_and_their_side() {
    let hub = Hub::with("pipeline = 'quick'\ntrusted_bots = ['Copilot']", "");
    hub.reach("design");
    let review = hub.reviewer().review(1);
    let review = review.thread("README.md", 3, "Join these.");
    let review = review.spanning_from(1, false);
    let review = review.thread("README.md", 2, "Why is this gone?");
    review.spanning_from(2, true).comment("");
    let copilot = hub.gh.user("copilot-pull-request-reviewer[bot]");
    copilot.start_thread(1, "T-1-1.txt", 1, "A typo.");
    hub.work();
    let prompt = hub.prompt("revise-1");
    for place in [
        "README.md:1-3\">\nJoin",
        "README.md:2 (before the change)\">\nWhy",
        "T-1-1.txt:1\">\nA typo.",
    ] {
        assert!(prompt.contains(place), "{place} in {prompt}");
    }
}

#[test]
fn many_pending_checks_are_a_count_and_a_few_names() {
    let hub = Hub::with("pipeline = 'quick'", "");
    hub.reach("design").approve();
    for number in 10..80 {
        let name = format!("job-{number}");
        hub.gh.set_status(1, &name, Outcome::Pending);
    }
    assert_eq!(
        hub.next(),
        "checks: checks are running on slice-1: job-10, job-11, job-12 and 67 more"
    );
}

#[test]
fn with_github_down_the_reading_commands_show_what_the_clone_has() {
    let hub = Hub::new();
    hub.reach("design").comment("design", "Why so?");
    let before = hub.next();
    hub.gh.fail_times("*", Fault::BadGateway, 1_000);
    assert_eq!(hub.next(), before);
    let review = hub.qrspi("review T-1").ok();
    assert!(review.stdout.contains("Why so?"));
    assert!(review.stderr.contains("this is what the clone has"));
    hub.review("T-1 --approve", "").fails(1, "502");
    hub.qrspi("work T-1").fails(1, "502");
}

#[test]
fn the_steps_that_get_the_ticket_get_its_comments_and_images() {
    let hub = Hub::new();
    hub.configure("tracker.kind = 'github'");
    let image = hub.gh.upload(b"\x89PNG\r\n\x1a\n and so on");
    let writer = hub.reviewer();
    let issue = writer.open_issue("Greet", &format!("Like this: ![]({image})"));
    writer.label(issue, "qrspi");
    writer.assign(issue, "dev");
    writer.comment_on_issue(issue, "In French, too.");
    hub.on(
        "design",
        r#"cp "${QRSPI_OUTPUT%/*}/ticket-image-1.png" "$TEST_DIR""#,
    );
    hub.qrspi("work GH-1").ok();

    let prompt = |step: &str| hub.sh(&format!("cat $TEST_DIR/prompts/GH-1-{step}"));
    assert!(prompt("design").contains("<comment author=\"reviewer\">\nIn French, too."));
    assert!(!prompt("design").contains("jwt"));
    assert!(!prompt("research").contains("French"));
    assert!(hub.path("ticket-image-1.png").is_file());
}

#[test]
fn a_forge_that_never_answers_holds_no_reading_command() {
    let mut hub = Hub::new();
    hub.reach("design");
    let before = hub.next();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    hub.world.forge = hub.forge.replace(hub.gh.url(), &url);
    hub.configure("");
    assert_eq!(hub.next(), before);
}
