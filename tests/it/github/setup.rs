//! What people read on GitHub, and getting set up there.

use insta::assert_snapshot;
use qrspi_sim::github::{MergeMethod, Permission, Rules};
use qrspi_sim::linear::{API_KEY, Linear};

use super::Hub;

#[test]
fn a_pr_says_what_it_is_where_it_stands_and_what_each_verdict_does() {
    let hub = Hub::new();
    hub.reach("slices");
    assert_snapshot!(hub.pull("slice-1").body);
    assert!(
        hub.pull("design").body.contains("4. #4"),
        "the map is kept current"
    );
}

#[test]
fn what_a_person_writes_on_a_pr_stays() {
    let hub = Hub::new();
    hub.reach("design");
    let design = hub.number("design");
    let body = hub.pull("design").body;
    hub.reviewer().set_title(design, "A better title");
    hub.reviewer().set_body(
        design,
        &format!("My note.\r\n\r\n{}", body.replace('\n', "\r\n")),
    );
    hub.reviewer()
        .comment(design, "<!-- qrspi:begin -->\nMine.");
    hub.reach("plan");
    let pull = hub.pull("design");
    assert!(
        pull.title == "A better title"
            && pull.body.starts_with("My note.")
            && pull.body.contains("2. #2")
    );
    assert_eq!(
        (
            pull.body.matches("### Stack").count(),
            &*pull.comments[0].body
        ),
        (1, "<!-- qrspi:begin -->\nMine.")
    );
}

#[test]
fn a_pr_that_a_person_opened_is_adopted_and_keeps_their_words() {
    let hub = Hub::new();
    for _ in 0..3 {
        hub.qrspi("work T-1 --once").ok();
    }
    let theirs = hub.reviewer().open("T-1/design", "main");
    hub.reviewer().set_body(theirs, "I opened this.");
    hub.work_until("review");
    assert!(
        hub.gh.pulls().len() == 1
            && hub
                .pull("design")
                .body
                .starts_with("I opened this.\n\n<!-- qrspi:begin -->")
    );
}

#[test]
fn a_huge_summary_is_cut_to_fit() {
    let hub = Hub::new();
    hub.on(
        "pr-2",
        r#"yes 'é and more words' | head -n 9000 >>"$QRSPI_OUTPUT""#,
    );
    hub.reach("slices");
    let body = hub.pull("slice-1").body;
    assert!(
        body.len() < 60_000
            && body.contains("more bytes left out")
            && body.contains("### Reviewing")
    );
    hub.idle();
}

#[test]
fn the_repository_is_found_from_the_remote_in_every_form() {
    let hub = Hub::new();
    hub.write(
        ".qrspi/config.toml",
        format!("[forge]\nkind = 'github'\nurl = '{}'", hub.gh.url()),
    );
    for written in [
        "git@example.com:acme/widgets.git",
        "ssh://git@example.com/acme/widgets",
        "work:",
    ] {
        let real = if written == "work:" {
            hub.gh.clone_url()
        } else {
            hub.origin.clone()
        };
        hub.git(&format!("config url.{real}.insteadOf {written}"));
        hub.git(&format!("remote set-url origin {written}"));
        assert!(
            hub.qrspi("doctor --quick")
                .ok()
                .stdout
                .contains("/acme/widgets"),
            "{written}"
        );
    }
}

#[test]
fn init_writes_what_it_finds_and_doctor_agrees() {
    let hub = Hub::new().over_http();
    hub.gh.set_rules(Rules {
        approvals: 1,
        dismiss_stale: true,
        ..Rules::default()
    });
    hub.sh("rm .qrspi/config.toml; touch go.mod");
    assert_snapshot!(hub.qrspi("init --forge github"), @r#"
    Wrote .qrspi/config.toml:

      trunk = "main"
      reviewers = ["reviewer"]
      setup = "go mod download" # prepares a worktree
      verify = "go test ./..." # every slice must pass this

      [forge]
      kind = "github"

      [agent]
      kind = "claude"

    Read it over and commit it. To check the set-up: qrspi doctor
    [exit 0]
    "#);
    assert_snapshot!(doctor(&hub), @"
    ✓ identity   commits are by Dev <dev@example.com>
    ✓ trunk      main on origin
    ✓ push       origin takes a ticket's branches and its ledger
    ✓ forge      dev can write to $GITHUB/acme/widgets
    ✓ token      it can read PRs and their checks
    ✓ reviewers  all who are named can write to the repository
    ✓ rules      trunk allows merge, squash, rebase; requires 1 approving
    ✓ tracker    tickets in scope: 1
    ✓ agent      every program that the qrspi pipeline needs is there; `qrspi doctor --agent` tries the login
    ✓ verify     every slice must pass `go test ./...`; it was not run
    [exit 0]
    ");
    hub.qrspi("init").fails(2, "exists already");

    hub.gh.set_rules(Rules::default());
    hub.gh.add_user("reviewer", Permission::Read);
    hub.sh("rm .qrspi/config.toml");
    assert!(
        hub.qrspi("init --forge github")
            .ok()
            .stdout
            .contains("solo = true")
    );
}

#[test]
fn doctor_says_how_to_mend_each_fault() {
    let hub = Hub::with("reviewers = ['reader']", "merge_method = 'merge'");
    hub.gh.add_user("reader", Permission::Read);
    hub.gh.add_user("dev", Permission::Read);
    hub.gh.set_rules(Rules {
        approvals: 2,
        dismiss_stale: true,
        merge_methods: vec![MergeMethod::Squash],
        ..Rules::default()
    });
    assert_snapshot!(doctor(&hub), @"
    ✓ identity   commits are by Dev <dev@example.com>
    ✓ trunk      main on origin
    ✓ push       origin takes a ticket's branches and its ledger
    ✗ forge      dev can't write to $GITHUB/acme/widgets
                 hint: give the account write access, and its token the right to write contents and pull requests
    ✓ token      it can read PRs and their checks
    ✗ reviewers  can't tell whether reader can write: Must have push access to view collaborator permission.
                 hint: give the account, and its token, write access to the repository's contents and pull requests, and read access to its checks, commit statuses and Actions; `qrspi doctor` tests this
    ✗ rules      trunk allows squash, and not merge
                 hint: change `forge.merge_method`, or take it out
    ! rules      trunk requires 2 approvals, and qrspi waits for 1
                 hint: set `approvals = 2`, so that reviews are not asked for twice
    ✓ tracker    tickets in scope: 1
    ✓ agent      every program that the qrspi pipeline needs is there; `qrspi doctor --agent` tries the login
    ! verify     only each slice's own `Done when` is run
                 hint: set `verify` in .qrspi/config.toml to your test command
    [exit 1]
    ");
}

fn doctor(hub: &Hub) -> String {
    let text = hub
        .qrspi("doctor --quick")
        .to_string()
        .replace(hub.gh.url(), "$GITHUB");
    text.lines()
        .filter(|line| {
            !line.contains("git version")
                && !line.contains("bubblewrap")
                && !line.contains("namespaces")
        })
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn the_live_smoke_script_lands_its_ticket_and_says_which_beliefs_held() {
    const TRIED: [&str; 6] = [
        "push_deletion_closes_children",
        "restored_head_reopens",
        "empty_head_closes",
        "merge_races_are_typed",
        "decision_without_rule",
        "approval_follows_edit",
    ];
    let linear = Linear::start().unwrap();
    for (on, outcome) in [(true, "held "), (false, "did not hold ")] {
        let hub = Hub::switched(on);
        let mut script = hub.command(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/live-smoke"));
        script
            .arg(hub.gh.clone_url())
            .env("QRSPI", env!("CARGO_BIN_EXE_qrspi"))
            .env("SMOKE_REVIEWER_TOKEN", hub.reviewer().token())
            .env("LINEAR_API_KEY", API_KEY)
            .env("SMOKE_LINEAR_URL", linear.url())
            .env("SMOKE_CHECK_GRACE", "0s")
            .env("SMOKE_SETTLE", "0");
        let printed = hub.run(&mut script).ok().stdout;
        assert!(printed.contains("landed on qrspi-smoke-"), "{printed}");
        let says = |belief: &str, outcome: &str| {
            let is_about = |line: &&str| line.contains(&format!("[{belief}]"));
            let line = printed.lines().find(is_about);
            assert!(line.unwrap().starts_with(outcome), "{belief}: {printed}");
        };
        for belief in TRIED {
            says(belief, outcome);
        }
        says("linear_miss", "held ");
        says("direct_merge_enqueues", "not tried ");
        assert_eq!(hub.at("main", "log --format=%s @"), "Start");
    }
}
