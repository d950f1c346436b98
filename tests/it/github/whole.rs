//! Landing a ticket whole, in its top PR.

use qrspi_sim::github::{MergeMethod, Outcome, Protection, PullState, Rules, Trigger};

use super::Hub;
use crate::support::{Passing, relay};

/// The landing's head is in the PR of slice 2, where a check that only trunk's PRs get is running.
fn offered(hub: Hub) -> Hub {
    hub.reach("slices").approve();
    hub.gh
        .workflow("ci", Trigger::TrunkOnly, |_| Outcome::Pending);
    assert_eq!(hub.work(), "checks: checks are running on slice-2: ci");
    hub
}

fn subjects(hub: &Hub) -> Vec<String> {
    let log = hub.at("main", "log --topo-order --format=%s @");
    log.lines().map(str::to_owned).collect()
}

fn refuse_force_pushes(hub: &Hub) {
    hub.git(&format!(
        "-C {} config receive.denyNonFastForwards true",
        hub.origin
    ));
}

#[test]
fn each_merge_method_lands_it_in_one_merge_and_the_lower_prs_say_where() {
    let slices = ["Make part 2 work", "Make part 1 work", "Start"];
    let merged = [&["Merge T-1: Title of T-1"], &slices[..]].concat();
    for (method, expected) in [
        (MergeMethod::Rebase, &slices[..]),
        (MergeMethod::Merge, &merged),
        (MergeMethod::Squash, &["T-1: Title of T-1", "Start"]),
    ] {
        let hub = Hub::ruled(Rules {
            merge_methods: vec![method],
            approvals: 1,
            ..Rules::default()
        });
        hub.reach("slices").approve();
        hub.work_until("done");
        assert_eq!(subjects(&hub), expected);
        let trailers = hub.at("main", "log -1 --format='%(trailers)' @");
        assert_eq!(
            trailers,
            "Ticket: T-1\nPull-request: #4\nApproved-by: reviewer"
        );
        assert_eq!(hub.pull("slice-2").state, PullState::Merged);
        for lower in ["design", "plan", "slice-1"].map(|layer| hub.pull(layer)) {
            assert_eq!(lower.state, PullState::Closed);
            assert!(
                lower.comments[0]
                    .body
                    .contains("has landed on `main` with the rest of T-1, in #4")
            );
        }
        assert_eq!(hub.branches(), ["main"]);
    }
}

#[test]
fn one_branch_moves_however_many_slices_there_are() {
    let hub = Hub::new();
    hub.slices(20);
    hub.reach("slices").approve();
    hub.reviewer()
        .commit("main", "elsewhere.txt", "trunk moves");
    hub.work_until("done");
    assert_eq!((hub.force_pushes(), subjects(&hub).len()), (1, 22));
}

#[test]
fn a_strict_trunk_costs_one_more_approval_under_either_reading_of_github() {
    for (on, protection) in [(true, Protection::Ruleset), (false, Protection::Classic)] {
        let hub = Hub::switched(on);
        hub.gh.set_rules(Rules {
            protection,
            approvals: 1,
            dismiss_stale: true,
            required_checks: vec!["build".into()],
            up_to_date: true,
            auto_delete: true,
            linear_history: true,
            ..Rules::default()
        });
        hub.gh
            .workflow("build", Trigger::TrunkOnly, |_| Outcome::Pass);
        hub.reach("slices").approve();
        hub.reviewer()
            .commit("main", "elsewhere.txt", "trunk moves");
        hub.work_until("review");
        assert!(
            hub.idle()
                .starts_with("review: main requires 1 approval of what is merged")
        );
        let top = hub.pull("slice-2");
        assert_eq!(
            (&*top.base, top.requested, top.comments.len()),
            ("main", vec!["reviewer".into()], 1)
        );
        assert!(top.body.contains("**T-1 is landing.**"));

        hub.approve();
        hub.work();
        hub.assert_landed();
    }
}

#[test]
fn a_ticket_of_one_pr_costs_no_new_approval() {
    let hub = Hub::with("pipeline = 'quick'", "");
    hub.gh.set_rules(Rules {
        approvals: 1,
        dismiss_stale: true,
        ..Rules::default()
    });
    hub.work();
    hub.comment("slice-1", "More.");
    hub.work();
    hub.approve();
    hub.reviewer()
        .commit("main", "elsewhere.txt", "trunk moves");
    hub.work_until("done");
    assert_eq!((hub.force_pushes(), subjects(&hub).len()), (0, 3));
}

#[test]
fn a_head_stays_when_trunk_moves_unless_it_must_be_up_to_date() {
    for (up_to_date, force_pushes) in [(false, 1), (true, 2)] {
        let hub = Hub::ruled(Rules {
            up_to_date,
            ..Rules::default()
        });
        hub.configure(r#"verify = 'ls elsewhere.txt >>"$TEST_DIR/seen" || true'"#);
        let hub = offered(hub);
        hub.reviewer()
            .commit("main", "elsewhere.txt", "trunk moves");
        for _ in 0..force_pushes {
            hub.gh.finish_checks(Outcome::Pass);
            hub.work();
        }
        hub.assert_landed();
        assert_eq!(
            (hub.force_pushes(), hub.sh("cat ../seen")),
            (force_pushes, "elsewhere.txt".into())
        );
    }
}

#[test]
fn an_owner_who_approved_only_another_layer_is_asked_to_approve_the_whole() {
    let hub = Hub::ruled(Rules {
        code_owners: vec!["owner".into()],
        ..Rules::default()
    });
    let owner = hub.gh.user("owner");
    hub.write(".github/CODEOWNERS", "/T-1-1.txt @owner\n");
    hub.share();
    hub.reach("slices").approve();
    owner.approve(hub.number("slice-2"));
    let standing = hub.work();
    assert!(
        standing.starts_with("review: main requires a code owner's approval of slice-1"),
        "{standing}"
    );
    assert!(hub.pull("slice-2").requested.contains(&"owner".into()));
    // An approval in the second of a push could have been moved there.
    std::thread::sleep(std::time::Duration::from_secs(1));
    owner.approve(hub.number("slice-2"));
    hub.work_until("done");
}

#[test]
fn a_queue_is_joined_once_and_what_it_merged_is_tested_if_trunk_had_moved() {
    let hub = Hub::ruled(Rules {
        merge_queue: Some(MergeMethod::Rebase),
        ..Rules::default()
    });
    hub.configure(
        r#"verify = '! test -e clash.txt -a -e T-1-2.txt'
        notify = 'echo "$QRSPI_DETAIL" >../told'"#,
    );
    hub.reach("slices").approve();
    hub.work();
    hub.reviewer().commit("main", "clash.txt", "");
    assert_eq!(hub.idle(), "merge: slice-2 is in the merge queue");
    assert_eq!(hub.gh.advance_queue(), [4]);

    let problem = "what was merged is not what was tested";
    assert!(hub.work().contains(problem));
    assert!(hub.sh("cat ../told").contains(problem));
    assert!(
        hub.pull("slice-2").comments[0]
            .body
            .contains("T-1 needs a person")
    );
    hub.idle();
}

#[test]
fn an_objection_holds_a_landing_and_a_revision_puts_the_stack_back() {
    let hub = offered(Hub::with("", "check_wait = '0s'"));
    hub.request_changes("slice-1", "Not so.");
    hub.gh.finish_checks(Outcome::Pass);
    hub.work_until("review");
    let top = hub.pull("slice-2");
    assert_eq!(
        (&*top.base, top.body.contains("is landing")),
        ("T-1/slice-1", false)
    );
    assert_eq!(hub.layer("slice-2")["approved"], true);
    assert_eq!(hub.gh.file("main", "T-1-2.txt"), None);

    hub.approve();
    hub.work();
    hub.gh.finish_checks(Outcome::Pass);
    hub.work_until("done");
    assert_eq!(hub.file("main", "T-1-1.txt"), "works\nrevised");
}

#[test]
fn a_commit_on_the_landings_head_is_kept_and_needs_approval() {
    let hub = offered(Hub::with("", "check_wait = '0s'"));
    hub.push_edit("T-1/slice-2", "mine.txt", "mine");
    assert!(
        hub.work()
            .starts_with("review: slice-2 changed after it was approved")
    );
    let own_commits = hub.at(
        "T-1/slice-2",
        &format!("log --format=%an {}..@", hub.pull("slice-1").head_oid),
    );
    assert_eq!(
        (&*own_commits, &*hub.file("T-1/slice-2", "mine.txt")),
        ("Person\nDev", "mine")
    );
}

#[test]
fn a_landing_that_a_person_merges_has_landed_even_if_they_rebased_it() {
    for rebases in [false, true] {
        let hub = offered(Hub::new());
        if rebases {
            hub.reviewer()
                .commit("main", "elsewhere.txt", "trunk moves");
            hub.person("T-1/slice-2", "git rebase --quiet origin/main");
        }
        hub.reviewer().merge(4, MergeMethod::Squash);
        let trunk = hub.gh.tip("main");
        hub.work();
        hub.assert_landed();
        assert_eq!(
            (hub.gh.tip("main"), hub.branches()),
            (trunk, vec!["main".into()])
        );
    }
}

#[test]
fn a_remote_that_refuses_force_pushes_gets_a_squash_or_else_a_new_pr() {
    for (method, commits, prs) in [(MergeMethod::Squash, 2, 4), (MergeMethod::Rebase, 3, 5)] {
        let hub = Hub::ruled(Rules {
            merge_methods: vec![method],
            ..Rules::default()
        });
        refuse_force_pushes(&hub);
        hub.reach("slices").comment("slice-1", "More.");
        hub.finish();
        hub.assert_landed();
        assert_eq!(
            (
                subjects(&hub).len(),
                hub.gh.pulls().len(),
                hub.force_pushes()
            ),
            (commits, prs, 0)
        );
        assert_eq!(hub.gh.file("main", ".qrspi/T-1/plan.md"), None);
        assert_eq!(hub.branches(), ["main"]);
    }
}

#[test]
fn a_comment_on_a_landings_own_pr_is_answered_there() {
    let hub = Hub::ruled(Rules {
        merge_methods: vec![MergeMethod::Rebase],
        ..Rules::default()
    });
    refuse_force_pushes(&hub);
    let hub = offered(hub);
    hub.reviewer().comment(5, "Why?");
    hub.work_until("review");
    let own = hub.gh.pull(5);
    assert!(own.comments[1].body.contains("Answer to"), "{own:#?}");
    assert_eq!(own.state, PullState::Closed, "its content has changed");
}

#[test]
fn a_check_that_ran_on_the_last_head_is_waited_for() {
    let hub = Hub::with("pipeline = 'quick'", "");
    hub.work();
    hub.gh.set_status(1, "tests", Outcome::Fail("no".into()));
    hub.work_until("review");
    hub.approve();
    hub.gh.set_status(1, "lint", Outcome::Pass);
    assert_eq!(
        hub.idle(),
        "checks: checks that ran on the last head of slice-1 have 10 min more to start: tests"
    );
    hub.gh.set_status(1, "tests", Outcome::Pass);
    hub.work_until("done");
}

#[test]
fn checks_that_are_always_red_are_ignored_or_get_their_label_and_hold_no_document() {
    let hub = Hub::with(
        "",
        "ignore_checks = ['Preview *']\nlabels = ['no changelog']",
    );
    hub.gh.workflow("preview (web)", Trigger::AllPulls, |_| {
        Outcome::Fail("no".into())
    });
    hub.gh.workflow("spelling", Trigger::AllPulls, |job| {
        match job.branch.contains("slice") {
            true => Outcome::Pass,
            false => Outcome::Fail("no".into()),
        }
    });
    hub.finish();
    assert_eq!(
        hub.runs().iter().find(|run| run.starts_with("revise")),
        None
    );
    assert!(
        hub.gh
            .pulls()
            .iter()
            .all(|pull| pull.labels == ["no changelog"])
    );
}

#[test]
fn init_asks_an_unknown_server_what_it_is_and_sends_it_no_token() {
    let hub = Hub::new();
    let seen = std::sync::Arc::new(std::sync::Mutex::new(String::new()));
    let relay = relay(hub.gh.url().trim_start_matches("http://"), {
        let seen = seen.clone();
        move |passing| {
            if let Passing::Request(bytes) = passing
                && bytes.starts_with(b"GET /api/")
            {
                *seen.lock().unwrap() += &String::from_utf8_lossy(bytes).to_lowercase();
            }
            true
        }
    });
    let token = hub.gh.user("dev").token();
    hub.git(&format!(
        "remote set-url origin http://dev:{token}@{relay}/acme/widgets.git"
    ));
    hub.sh("rm .qrspi/config.toml");
    assert!(hub.qrspi("init").ok().stdout.contains("kind = \"github\""));
    let seen = seen.lock().unwrap();
    assert!(
        seen.contains("/api/v3/meta") && !seen.contains("authorization"),
        "{seen}"
    );
}
