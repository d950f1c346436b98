//! The forge contract, whole tickets and what is peculiar to GitLab, on its simulator.

use qrspi::model::PrRef;
use qrspi_sim::gitlab::{GitLab, PATH, Settings, token};
use qrspi_sim::jira::{self, Jira};

use crate::support::{World, fixture};

/// A world whose remote is on GitLab. qrspi is `dev` there, and `reviewer` can write.
pub struct Lab {
    pub world: World,
    pub server: GitLab,
}

impl std::ops::Deref for Lab {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Lab {
    pub fn new() -> Self {
        Self::with("", Settings::default())
    }

    pub fn with(keys: &str, settings: Settings) -> Self {
        let mut world = World::with_remote();
        let server = GitLab::start(&world.origin).unwrap();
        server.project().settings = settings;
        world.env.push(("GITLAB_TOKEN".into(), token("dev")));
        world.reviewer_env = vec![("GITLAB_TOKEN".into(), token("reviewer"))];
        let url = server.project().url.clone();
        world.forge =
            format!("kind = 'gitlab'\nurl = '{url}'\nrepository = '{PATH}'\ncheck_grace = '0s'");
        world.configure(keys);
        Self { world, server }
    }

    /// With a ticket of one slice in review, as `!1`.
    fn in_review(settings: Settings) -> Self {
        let lab = Self::with("pipeline = 'quick'", settings);
        lab.work_until("review");
        lab
    }

    fn notes_with(&self, words: &str) -> usize {
        let notes = self.server.project().get(1).notes.clone();
        notes
            .iter()
            .filter(|note| note.body.contains(words))
            .count()
    }
}

// The project fixes how a merge is made, so the clause on merge methods has a test of its own below.
crate::forge_contract!(Lab::new();
    an_opened_pr_reads_back_and_is_found_by_its_branch,
    a_pr_is_changed_closed_and_reopened,
    a_review_names_its_author_and_its_commit,
    a_reply_is_read_back_with_its_marker,
    a_merge_needs_the_expected_head_and_base
);
crate::journeys!(Lab::with(
    "",
    Settings {
        fast_forward: true,
        ..Settings::default()
    }
));

#[test]
fn a_ticket_goes_from_jira_through_an_acp_agent_to_landed() {
    let mut lab = Lab::new();
    let jira = Jira::start(true).unwrap();
    lab.world.speaks_acp = true;
    for (name, value) in [
        ("JIRA_EMAIL", "ada@example.com"),
        ("JIRA_API_TOKEN", jira::TOKEN),
    ] {
        lab.world.env.push((name.into(), value.into()));
    }
    let url = jira.site().url.clone();
    lab.configure(&format!(
        "pipeline = 'quick'\n[tracker]\nkind = 'jira'\nurl = '{url}'\nproject = 'OPS'"
    ));
    lab.qrspi("ticket new --title Greet --body Kindly --select")
        .ok();
    lab.qrspi("doctor").ok();
    lab.qrspi("batch").ok();
    assert_eq!(jira.site().issues[0].status, "Code Review");
    assert_eq!(jira.site().issues[0].remote_links.len(), 1);
    assert!(lab.server.project().approve("reviewer", 1));
    lab.qrspi("batch").ok();
    assert_eq!(lab.file("main", "OPS-1-1.txt"), "works");
    assert_eq!(jira.site().issues[0].status, "Done");
}

#[test]
fn an_approval_counts_only_if_it_was_given_well_after_the_last_change() {
    let lab = Lab::in_review(Settings::default());
    assert!(lab.server.project().approve("reviewer", 1));
    lab.push_edit("T-1/slice-1", "unseen.txt", "unseen");
    assert!(lab.work().starts_with("review: slice-1 changed"));
    assert!(lab.idle().starts_with("review:"));
    assert_eq!(lab.notes_with("does not count"), 1);

    let approve_again = |seconds_from_now: i64| {
        let mut project = lab.server.project();
        project.unapprove("reviewer", 1);
        assert!(project.approve("reviewer", 1));
        project.get(1).notes.last_mut().unwrap().at += seconds_from_now;
    };
    approve_again(120);
    lab.work_until("review");
    assert_eq!(lab.notes_with("does not count"), 2);
    approve_again(181);
    lab.work_until("done");
}

#[test]
fn an_approval_of_another_diff_or_of_a_head_that_came_and_went_does_not_count() {
    let retarget = "changed target branch from `main` to `other`";
    for (before, after) in [
        (retarget, "added ~1 label"),
        ("added ~1 label", "added 1 commit"),
    ] {
        let lab = Lab::in_review(Settings::default());
        let mut project = lab.server.project();
        project.comment("second", 1, before).unwrap().system = true;
        assert!(project.approve("reviewer", 1));
        project.comment("second", 1, after).unwrap().system = true;
        drop(project);
        lab.work_until("review");
        lab.finish();
    }
}

#[test]
fn the_approval_of_its_author_or_of_a_stranger_does_not_count() {
    let lab = Lab::in_review(Settings::default());
    assert!(lab.server.project().approve("dev", 1));
    lab.server
        .project()
        .comment("stranger", 1, "approved this merge request");
    lab.server.project().comment("dev", 1, "qrspi approve");
    assert!(lab.idle().starts_with("review:"));
}

#[test]
fn a_change_request_holds_whether_or_not_it_leaves_a_note() {
    for silent_change_requests in [false, true] {
        let lab = Lab::in_review(Settings {
            silent_change_requests,
            ..Settings::default()
        });
        lab.server.project().approve("second", 1);
        lab.server.project().request_changes("reviewer", 1);
        lab.work_until("review");
        assert_eq!(lab.server.project().get(1).state, "opened");
    }
}

#[test]
fn nothing_that_is_posted_runs_as_a_command_and_a_solo_verdict_counts() {
    let mut lab = Lab::with("pipeline = 'quick'\nsolo = true", Settings::default());
    lab.world.reviewer_env.clear();
    lab.on(
        "any",
        r#"printf '\n/merge\n\r/close\n/approve\n' >>"$QRSPI_OUTPUT""#,
    );
    lab.work_until("review");
    let description = lab.server.project().get(1).description.clone();
    assert!(
        description.contains("`qrspi approve ") && description.contains("`qrspi request-changes`")
    );
    lab.request_changes("slice-1", "/close\n/merge");
    lab.work_until("review");
    assert_eq!(lab.runs_of("revise-1"), 1);
    lab.finish();
    assert_eq!(lab.server.project().quick_actions, [""; 0]);
}

#[test]
fn a_ticket_lands_under_each_way_of_merging() {
    let usual = Settings::default;
    for settings in [
        Settings {
            fast_forward: true,
            ..usual()
        },
        Settings {
            always_squash: true,
            fast_forward: true,
            ..usual()
        },
        Settings {
            always_squash: true,
            ..usual()
        },
        Settings {
            has_ci: true,
            spurious_refusals: 1,
            ..usual()
        },
        Settings {
            approvals: 1,
            resets_approvals: true,
            ..usual()
        },
    ] {
        let lab = Lab::with("", settings);
        lab.reach("slices").finish();
        assert_eq!(lab.file("main", "T-1-2.txt"), "works");
    }
}

#[test]
fn a_train_is_joined_once_and_waited_for() {
    let lab = Lab::in_review(Settings {
        has_trains: true,
        ..Settings::default()
    });
    lab.approve();
    lab.work_until("merge");
    lab.idle();
    lab.server.project().run_train();
    lab.work_until("done");
}

#[test]
fn a_pipeline_that_fails_twice_goes_to_the_agent_with_its_log() {
    let lab = Lab::with(
        "pipeline = 'quick'",
        Settings {
            has_ci: true,
            ci_failures: 2,
            ..Settings::default()
        },
    );
    lab.work_until("review");
    assert!(lab.prompt("revise-1").contains("job 2 failed"));
    lab.finish();
}

#[test]
fn init_finds_the_server_and_the_subgroups_in_the_remotes_address() {
    let lab = Lab::new();
    let url = lab.server.project().url.clone();
    let url = url.replace("://", &format!("://dev:{}@", token("dev")));
    lab.git(&format!("remote set-url origin {url}/{PATH}.git"));
    lab.sh("rm .qrspi/config.toml");
    lab.qrspi("init").ok();
    assert!(lab.read(".qrspi/config.toml").contains("kind = \"gitlab\""));
    lab.sh("rm .qrspi/config.toml");
    lab.qrspi("init --forge gitlab").ok();
    assert!(lab.read(".qrspi/config.toml").contains("reviewer\""));
}

#[test]
fn a_sweep_of_200_waiting_tickets_costs_at_most_50_requests() {
    let lab = Lab::new();
    let mut ledgers = fixture::stacks(&lab, 200, 3);
    let mut project = lab.server.project();
    for ledger in &mut ledgers {
        let mut base = "main".to_owned();
        for layer in &mut ledger.layers {
            let branch = ledger.ticket.branch(layer.name);
            let head = layer.latest().unwrap().span.head.to_string();
            let iid = project
                .open("dev", [&branch, &base], "A title", &head)
                .unwrap();
            if layer.name.slice().is_none() {
                project.approve("reviewer", iid);
            }
            let (number, id, url) = (iid as u64, None, None);
            layer.pr = Some(PrRef { number, id, url });
            base = branch;
        }
    }
    drop(project);
    fixture::store(&lab, "open", &ledgers);
    let events = lab.qrspi("batch --json").ok().events();
    assert_eq!(
        events.iter().filter(|it| it["reason"] == "review").count(),
        200
    );
    let project = lab.server.project();
    assert!(
        project.requests <= 50 && project.writes == 0,
        "{} requests",
        project.requests
    );
}

#[test]
#[ignore = "needs glab; scripts/check-glab runs it"]
fn gitlabs_own_client_can_list_comment_approve_and_merge() {
    let lab = Lab::in_review(Settings::default());
    let url = lab.server.project().url.clone();
    let host = url.trim_start_matches("http://");
    let config = format!(
        "check_update: false\ntelemetry: false\nhost: localhost\nhosts:\n  localhost:\n    \
         api_host: {host}\n    api_protocol: http\n    token: {}\n",
        token("reviewer")
    );
    lab.write("../home/glab/config.yml", config);
    lab.sh("chmod 600 ../home/glab/config.yml");
    let glab = |args: &str| {
        let mut command = lab.command(&std::env::var("GLAB").unwrap());
        command
            .args(args.split(' '))
            .args(["--repo", &format!("localhost/{PATH}")]);
        command
            .env("GLAB_CONFIG_DIR", lab.path("home/glab"))
            .env_remove("GITLAB_TOKEN");
        // Whatever it would send elsewhere goes to the simulator, which refuses it.
        lab.run(command.env("HTTPS_PROXY", &url)).ok().stdout
    };
    assert!(glab("mr list").contains("T-1/slice-1"));
    glab("mr note 1 --message Why?");
    lab.work_until("review");
    assert!(lab.prompt("revise-1").contains("Why?"));
    glab("mr approve 1");
    assert_eq!(lab.server.project().get(1).approvers, ["reviewer"]);
    glab("mr merge 1 --yes");
    lab.work_until("done");
}

#[test]
fn the_smoke_test_can_drive_gitlab_and_jira() {
    let lab = Lab::new();
    let jira = Jira::start(false).unwrap();
    let tracker = format!(
        "kind = 'jira'\nproject = 'OPS'\nurl = '{}'",
        jira.site().url
    );
    let repository = format!("{}/{PATH}.git", lab.server.project().url);
    let mut smoke = lab.command(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/live-smoke"));
    smoke.arg(repository).env("QRSPI", &lab.qrspi).envs([
        ("SMOKE_FORGE", "gitlab"),
        ("SMOKE_TRACKER", &tracker),
        ("SMOKE_CHECK_GRACE", "0s"),
        ("JIRA_API_TOKEN", jira::TOKEN),
    ]);
    assert!(lab.run(&mut smoke).ok().stdout.contains("OPS-1 landed on"));
    assert_eq!(jira.site().issues[0].status, "Done");
}
