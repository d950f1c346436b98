//! The forge contract, and whole tickets, against a real Gitea. `scripts/check-gitea` starts one
//! and runs this.

mod support;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use support::World;

/// A world whose remote is a new repository of `reviewer`'s, where `bot` can write and `reader` can
/// read.
struct Server {
    world: World,
    url: String,
    repository: String,
}

impl std::ops::Deref for Server {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

fn setting(name: &str) -> String {
    std::env::var(format!("QRSPI_TEST_GITEA_{}", name.to_uppercase()))
        .expect("run this through scripts/check-gitea")
}

impl Server {
    fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!(
            "test-{}-{}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        );
        let mut server = Self {
            world: World::new(),
            url: setting("url"),
            repository: format!("reviewer/{name}"),
        };
        server.call(
            "reviewer",
            "POST",
            "/user/repos",
            &json!({"name": name, "private": true, "default_branch": "main"}),
        );
        for (user, permission) in [("bot", "write"), ("reader", "read")] {
            server.api(
                "reviewer",
                "PUT",
                &format!("collaborators/{user}"),
                &json!({"permission": permission}),
            );
        }
        let address = format!("{}/{}.git", server.url, server.repository);
        let world = &mut server.world;
        world.connect(&address.replace("://", &format!("://reviewer:{}@", setting("reviewer"))));
        world.git(&format!("remote set-url origin {address}"));
        world.env.push(("GITEA_TOKEN".into(), setting("bot")));
        world.reviewer_env = vec![("GITEA_TOKEN".into(), setting("reviewer"))];
        world.forge = "kind = 'gitea'\ncheck_grace = '0s'".into();
        world.configure("reviewers = ['reviewer']");
        server
    }

    /// The same, where a ticket is one step and one PR.
    fn quick() -> Self {
        let server = Self::new();
        server.configure("reviewers = ['reviewer']\npipeline = 'quick'");
        server
    }

    #[track_caller]
    fn try_call(&self, user: &str, method: &str, path: &str, body: &Value) -> support::Run {
        let mut curl = self.command("curl");
        curl.args([
            "--silent",
            "--fail-with-body",
            "-X",
            method,
            &format!("{}/api/v1{path}", self.url),
        ]);
        curl.args([
            "-H",
            &format!("Authorization: token {}", setting(user)),
            "-H",
            "Content-Type: application/json",
        ]);
        self.run(curl.args(["-d", &body.to_string()]))
    }

    #[track_caller]
    fn call(&self, user: &str, method: &str, path: &str, body: &Value) -> Value {
        serde_json::from_str(&self.try_call(user, method, path, body).ok().stdout)
            .unwrap_or_default()
    }

    #[track_caller]
    fn api(&self, user: &str, method: &str, path: &str, body: &Value) -> Value {
        self.call(
            user,
            method,
            &format!("/repos/{}/{path}", self.repository),
            body,
        )
    }

    fn pull_path(&self, layer: &str) -> String {
        format!("pulls/{}", self.layer(layer)["pr"])
    }

    fn set_status(&self, layer: &str, state: &str) {
        let path = format!("statuses/{}", self.layer(layer)["head"].as_str().unwrap());
        self.api(
            "reviewer",
            "POST",
            &path,
            &json!({"context": "ci", "state": state, "description": "line 1 is untidy"}),
        );
    }

    /// Runs qrspi while Gitea calls the repository empty, as it does until its queue has taken in
    /// the first push.
    fn during_first_push(&self, args: &[&str]) -> support::Run {
        let name = self.repository.rsplit('/').next().unwrap();
        let mark = |is_empty: &str| {
            let script = "import sqlite3, sys\nwith sqlite3.connect(sys.argv[1], 60) as db: \
                          db.execute('update repository set is_empty = ? where name = ?', sys.argv[2:])";
            self.run(self.command("python3").args([
                "-c",
                script,
                &setting("database"),
                is_empty,
                name,
            ]))
            .ok();
        };
        let is_empty = || {
            self.call(
                "bot",
                "GET",
                &format!("/repos/{}", self.repository),
                &json!({}),
            )["empty"]
                == true
        };
        support::eventually("the real queue is through", || !is_empty());
        mark("1");
        assert!(is_empty());
        std::thread::scope(|scope| {
            let run = scope.spawn(|| self.run(&mut self.qrspi_command(args)));
            // Longer than a failed read is tried again for.
            std::thread::sleep(Duration::from_secs(5));
            mark("0");
            run.join().unwrap()
        })
    }

    /// Submits one of the web pages' forms, for what the API lacks.
    fn form(&self, path: &str, fields: &str) {
        self.sh(&format!(
            r#"jar=$HOME/cookies; web() {{ curl --silent --fail --output /dev/null -b "$jar" -c "$jar" "$@"; }}
            csrf() {{ awk '$6 == "_csrf" {{ print $7 }}' "$jar"; }}
            web {url}/user/login
            web {url}/user/login -d "_csrf=$(csrf)&user_name=reviewer&password=qrspi-test-password"
            web {url}/{repository}
            web {url}/{repository}/{path} -d "_csrf=$(csrf)&{fields}""#,
            url = self.url,
            repository = self.repository,
        ));
    }
}

// Gitea starts three programs for each push, so only what a server could change is tried here, on
// small stacks.
journeys!(Server::new(); a_comment_gets_one_revision_and_one_reply, a_change_request_on_the_design_discards_what_is_built_on_it);
forge_contract!(Server::new());

/// Has qrspi reach the server through a relay that acts as later releases do. It gives a timeline's
/// first 30 rows unless a page is named, and counts the calls to reply in a thread.
fn as_later_release(server: &mut Server) -> Arc<AtomicU32> {
    let replies = Arc::new(AtomicU32::new(0));
    let count = replies.clone();
    let relay = support::rewriting_relay(&server.url.replace("http://", ""), move |request| {
        let text = String::from_utf8_lossy(request);
        if text.contains("/replies HTTP/") {
            count.fetch_add(1, Ordering::Relaxed);
        }
        match text.contains("/timeline HTTP/") {
            true => text.replacen("/timeline ", "/timeline?page=1 ", 1).into(),
            false => request.into(),
        }
    });
    let repository = &server.repository;
    server.world.forge += &format!("\nurl = 'http://{relay}'\nrepository = '{repository}'");
    let address = format!("http://{relay}/{repository}.git");
    server.git(&format!("remote set-url origin {address}"));
    server.configure("pipeline = 'quick'");
    replies
}

#[test]
fn an_objection_far_down_the_timeline_is_seen() {
    let mut server = Server::quick();
    let replies = as_later_release(&mut server);
    server.work();
    server.approve();
    // Line comments fill pages of the timeline, and are then left out of them.
    let notes = vec![json!({"path": "T-1-1.txt", "new_position": 1, "body": "Hm."}); 110];
    let review = json!({"event": "COMMENT", "comments": notes});
    server.api("reader", "POST", "pulls/1/reviews", &review);
    let objection = json!({"body": "Wait, this drops the users table."});
    server.api("reviewer", "POST", "issues/1/comments", &objection);
    assert!(server.next().starts_with("revise:"));

    let at = "T-1 --layer slice-1 --comment --at T-1-1.txt:1";
    server.review(at, "And this?").ok();
    server.work();
    assert!(server.prompt("revise-1").contains("drops the users table"));
    assert_eq!(
        replies.load(Ordering::Relaxed),
        1,
        "the newer call is tried first"
    );
    server.approve();
    assert!(
        server.next().ends_with("resolve it on the PR"),
        "{}",
        server.next()
    );
}

#[test]
fn a_failing_status_is_repaired() {
    let server = Server::quick();
    server.work();
    server.approve();
    server.set_status("slice-1", "pending");
    assert_eq!(server.idle(), "checks: checks are running on slice-1: ci");
    server.set_status("slice-1", "failure");
    server.work_until("review");
    assert!(server.prompt("revise-1").contains("line 1 is untidy"));
    server.approve();
    assert!(server.idle().ends_with("min more to start: ci"));
    server.set_status("slice-1", "success");
    server.work_until("done");
}

#[test]
fn a_reviewers_own_commit_needs_approval_and_lands() {
    let server = Server::quick();
    server.work();
    server.approve();
    server.push_edit("T-1/slice-1", "extra.txt", "mine");
    assert!(
        server
            .work()
            .starts_with("review: slice-1 changed after it was approved")
    );
    server.finish();
    let message = server.at("main", "log --format=%B @ -- extra.txt");
    assert!(message.contains("Co-authored-by: Person"), "{message}");
}

#[test]
fn a_readers_verdicts_have_no_effect() {
    let server = Server::new();
    server.reach("plan");
    server.api(
        "reader",
        "POST",
        &format!("{}/reviews", server.pull_path("plan")),
        &json!({"event": "APPROVED"}),
    );
    let objection = json!({"event": "REQUEST_CHANGES", "body": "No."});
    server.api(
        "reader",
        "POST",
        &format!("{}/reviews", server.pull_path("design")),
        &objection,
    );
    assert_eq!(server.idle(), "review: plan needs approval from reviewer");
}

#[test]
fn a_conversation_goes_on_in_its_thread_until_it_is_resolved_in_the_browser() {
    let server = Server::new();
    server
        .reach("design")
        .review("T-1 --comment --at .qrspi/T-1/design.md:3", "First.")
        .ok();
    server.work();
    let thread = server.pr("design")["threads"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    server
        .review(&format!("T-1 --reply {thread}"), "Second.")
        .ok();
    server.work();
    assert_eq!(
        (server.runs_of("revise"), server.posted("design").len()),
        (2, 2)
    );
    server.approve();
    server
        .review(&format!("T-1 --resolve {thread}"), "")
        .fails(1, "/pulls/1");
    for thread in server.pr("design")["threads"].as_array().unwrap() {
        let note = thread["id"].as_str().unwrap().rsplit('-').next().unwrap();
        server.form(
            "issues/resolve_conversation",
            &format!("origin=timeline&action=Resolve&comment_id={note}"),
        );
    }
    assert_eq!(server.work(), "review: plan needs approval from reviewer");
}

#[test]
fn a_pr_merged_by_hand_is_landed_and_its_branch_may_go() {
    let server = Server::new();
    server.reach("plan");
    let merge = format!(
        "/repos/{}/{}/merge",
        server.repository,
        server.pull_path("design")
    );
    let merged = (0..50).any(|_| {
        std::thread::sleep(Duration::from_millis(200));
        server
            .try_call(
                "reviewer",
                "POST",
                &merge,
                &json!({"Do": "squash", "delete_branch_after_merge": true}),
            )
            .code
            == Some(0)
    });
    assert!(merged);
    assert_eq!(server.work(), "review: plan needs approval from reviewer");
    assert_eq!(
        (
            &server.layer("design")["landed"],
            &server.pr("plan")["base"]
        ),
        (&true.into(), &"main".into())
    );
    assert_eq!(
        server.at("T-1/plan", "rev-list --count @"),
        "5",
        "the squashed commits do not come back"
    );
}

#[test]
fn a_squash_lands_on_a_protected_trunk_that_dismisses_stale_approvals_and_must_be_up_to_date() {
    let mut server = Server::new();
    server.world.forge += "\nmerge_method = 'squash'";
    server.configure("reviewers = ['reviewer']");
    let rules = json!({
        "rule_name": "main", "required_approvals": 1, "dismiss_stale_approvals": true, "block_on_outdated_branch": true,
        "block_on_rejected_reviews": true, "enable_push": true,
    });
    server.api("reviewer", "POST", "branch_protections", &rules);
    server.slices(1);
    // Gitea keeps an approval unless a file is like neither the last head's nor the base's.
    server.on("implement-1", "sed -i 1s/one/first/ README.md");
    server.reach("slices").approve();
    server.push_edit("main", "README.md", "one\\ntwo\\nthird\\n");

    // Gitea dismisses the top PR's approval some seconds after the push, and would merge before.
    let standing = server.work();
    assert!(
        standing.starts_with("review: main requires 1 approval"),
        "{standing}"
    );
    assert_eq!(server.posted("slice-1").len(), 1, "it is asked for once");
    server.approve();
    server.work_until("done");
    assert_eq!(
        server.at("main", "log --format=%s @"),
        "Make part 1 work\nBy hand\nStart"
    );
    assert_eq!(server.branches(), ["main"]);
}

#[test]
fn an_approval_that_was_given_on_another_base_does_not_pass_for_a_listed_approvers() {
    let server = Server::new();
    server.api(
        "reviewer",
        "PUT",
        "collaborators/reader",
        &json!({"permission": "write"}),
    );
    let rules = json!({
        "rule_name": "main", "required_approvals": 1,
        "enable_approvals_whitelist": true, "approvals_whitelist_username": ["reviewer"],
    });
    server.api("reviewer", "POST", "branch_protections", &rules);
    server.slices(1);
    server.reach("slices");
    let reviews = format!("{}/reviews", server.pull_path("slice-1"));
    server.api("reader", "POST", &reviews, &json!({"event": "APPROVED"}));
    let standing = server.work();
    assert!(
        standing
            .starts_with("review: main requires 1 approval, from those whom it counts, of slice-1"),
        "{standing}"
    );
    server.approve();
    server.work_until("done");
}

#[test]
fn a_rule_that_refuses_force_pushes_to_the_layers_keeps_nothing_from_landing() {
    let server = Server::new();
    server.api(
        "reviewer",
        "POST",
        "branch_protections",
        &json!({"rule_name": "T-*/*", "enable_push": true}),
    );
    server.slices(1);
    server.finish();
    assert_eq!(
        server.at("main", "log --format=%s @"),
        "Make part 1 work\nStart"
    );
    assert_eq!(
        server.at("main", "ls-tree --name-only @:.qrspi/T-1"),
        "design.md"
    );
}

#[test]
fn a_pr_gets_its_labels_and_one_that_does_not_exist_is_a_warning() {
    let mut server = Server::new();
    server.api(
        "reviewer",
        "POST",
        "labels",
        &json!({"name": "agent", "color": "#5319e7"}),
    );
    server.world.forge += "\nlabels = ['agent', 'missing']";
    server.configure("pipeline = 'quick'");
    assert!(
        server
            .qrspi("work T-1")
            .ok()
            .stderr
            .contains("there is no label \"missing\"")
    );
    assert_eq!(
        server.api("reviewer", "GET", "issues/1/labels", &json!({}))[0]["name"],
        "agent"
    );
}

#[test]
fn comments_past_the_first_page_are_read() {
    let server = Server::quick();
    server.work();
    let reviews = format!("{}/reviews", server.pull_path("slice-1"));
    for _ in 0..55 {
        server.api(
            "reader",
            "POST",
            &reviews,
            &json!({"event": "COMMENT", "body": "Noise."}),
        );
    }
    server.request_changes("slice-1", "The last word.");
    server.work();
    assert!(server.prompt("revise-1").contains("The last word."));
}

#[test]
fn a_wrong_token_or_repository_is_a_clear_error_and_the_next_run_carries_on() {
    let server = Server::quick();
    server.work();
    server.approve();
    let mut wrong = server.world.clone();
    wrong.env = vec![("GITEA_TOKEN".into(), "0123456789abcdef".into())];
    assert!(
        !wrong
            .qrspi("work T-1")
            .fails(1, "GITEA_TOKEN")
            .stderr
            .contains("0123456789abcdef")
    );

    wrong = server.world.clone();
    wrong.forge += "\nrepository = 'reviewer/no-such'";
    wrong.configure("");
    let run = wrong.qrspi("work T-1").to_string();
    assert!(
        run.contains("reviewer/no-such") && run.contains("hint:") && !run.ends_with("[exit 0]"),
        "{run}"
    );
    server.configure("");
    server.finish();
}

#[test]
fn a_server_that_stops_mid_run_is_a_clear_error_and_the_next_run_carries_on() {
    let mut server = Server::new();
    // The other tests need the server, so this one reaches it through a relay, which goes down
    // while the agent runs.
    let up = Arc::new(AtomicBool::new(true));
    let relay = support::relay(server.url.trim_start_matches("http://"), {
        let up = up.clone();
        move |_| up.load(Ordering::SeqCst)
    });
    server.git(&format!(
        "remote set-url origin http://{relay}/{}.git",
        server.repository
    ));
    server.world.forge += &format!("\nurl = 'http://{relay}'");
    server.configure("max_attempts = 1");
    let qrspi = server.work_until_stuck_in("design");
    up.store(false, Ordering::SeqCst);
    let run = server.let_go(qrspi).fails(1, "can't publish");
    assert!(run.stderr.contains("hint:"), "{run}");
    up.store(true, Ordering::SeqCst);
    server.work_until("review");
    assert_eq!(server.runs(), ["questions", "research", "design"]);
}

#[test]
fn init_and_doctor_read_the_server() {
    let server = Server::new();
    server.sh("rm .qrspi/config.toml");
    server.git(&format!("remote set-url origin {}", server.origin));
    assert!(
        server
            .qrspi("init")
            .ok()
            .stdout
            .contains("kind = \"gitea\"")
    );
    server.sh("rm .qrspi/config.toml");
    assert!(
        server
            .during_first_push(&["init", "--forge", "gitea"])
            .ok()
            .stdout
            .contains("reviewers = [\"reviewer\"]")
    );
    assert!(
        server
            .qrspi("doctor")
            .ok()
            .stdout
            .contains("bot can write to")
    );
    server.configure("reviewers = ['reader']");
    assert!(
        server
            .qrspi("doctor")
            .stdout
            .contains("reader can't write to the repository")
    );
}

#[test]
fn a_pr_is_opened_though_the_server_lags_behind_the_first_push() {
    let server = Server::quick();
    server.during_first_push(&["work", "T-1"]).ok();
    assert_eq!(
        server.idle(),
        "review: slice-1 needs approval from reviewer"
    );
}

#[test]
fn a_ticket_goes_from_an_issue_to_landed() {
    let server = Server::new();
    server.configure("pipeline = 'quick'\ntracker.kind = 'gitea'");
    let issue = json!({"title": "Greet", "body": "Kindly."});
    server.api("reader", "POST", "issues", &issue);
    server.qrspi("ticket select GT-1").ok();
    server.qrspi("doctor").ok();
    server.qrspi("batch").ok();
    server.review("GT-1 --approve", "Good.").ok();
    support::eventually("it has landed", || {
        server.qrspi("batch").ok();
        server.api("reader", "GET", "issues/1", &json!({}))["state"] == "closed"
    });
    assert_eq!(server.file("main", "GT-1-1.txt"), "works");
    let listed = server.qrspi("status GT-1").ok().stdout;
    assert!(listed.contains("everything is on trunk"), "{listed}");
}

/// Has qrspi reach the API through a relay, and gives the first line of each request so far.
fn noting_requests(server: &mut Server) -> impl Fn() -> Vec<String> + use<> {
    let (sender, requests) = std::sync::mpsc::channel();
    let relay = support::relay(&server.url.replace("http://", ""), move |passing| {
        if let support::Passing::Request(bytes) = passing
            && let Some(line) = String::from_utf8_lossy(bytes).lines().next()
            && line.contains(" /api/v1/")
        {
            let _ = sender.send(line.to_owned());
        }
        true
    });
    let repository = &server.repository;
    server.world.forge += &format!("\nurl = 'http://{relay}'\nrepository = '{repository}'");
    server.git(&format!(
        "remote set-url origin http://{relay}/{repository}.git"
    ));
    move || requests.try_iter().collect()
}

/// The requests and the round trips of git that one ticket takes.
fn cost_of_a_whole_ticket() -> (Vec<String>, usize) {
    let mut server = Server::new();
    let requests = noting_requests(&mut server);
    server.configure("reviewers = ['reviewer']");
    let calls = server.git_calls(|| server.finish());
    (requests(), calls.round_trips())
}

#[test]
fn a_whole_ticket_takes_330_requests_and_40_round_trips() {
    // Gitea takes in a push in the background. While it is slow to, qrspi has to read again.
    let mut requests = Vec::new();
    for _try in 0..5 {
        let round_trips;
        (requests, round_trips) = cost_of_a_whole_ticket();
        println!("{} requests, {round_trips} round trips", requests.len());
        if requests.len() <= 330 && round_trips <= 40 {
            return;
        }
    }
    panic!("{}", requests.join("\n"));
}

#[test]
fn a_sweep_of_a_watch_over_10_idle_tickets_takes_15_requests() {
    let mut server = Server::new();
    let requests = noting_requests(&mut server);
    server.configure("pipeline = 'quick'");
    for number in 2..=10 {
        server.ticket(&format!("T-{number}"), "");
    }
    server.qrspi("batch").ok();
    // Gitea's clock counts in seconds, so a PR that has only just changed is read again.
    std::thread::sleep(Duration::from_secs(2));

    let mut costs = Vec::new();
    let mut due = Vec::new();
    server.watch_idly(|update| {
        match update {
            qrspi::Update::Swept(_) => {
                costs.push(requests().len());
                if costs.len() == 3 {
                    let review = json!({"event": "APPROVED"});
                    server.api("reviewer", "POST", "pulls/3/reviews", &review);
                }
            }
            qrspi::Update::Left(_, report) => {
                let action = report.unwrap().view.decision.action;
                due.extend(action.wait().is_none().then_some(costs.len()));
            }
            _ => {}
        }
        costs.len() < 4
    });
    println!("{costs:?}");
    assert!(costs[1..].iter().all(|cost| *cost <= 15), "{costs:?}");
    assert_eq!(due, [3], "an approval is seen in the next sweep");
}
