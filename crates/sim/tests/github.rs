//! The simulated GitHub behaves as GitHub does, seen over raw HTTP and through the git program.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use apollo_compiler::Schema;
use apollo_compiler::schema::ExtendedType;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use qrspi_sim::github::MergeMethod::{Merge, Rebase, Squash};
use qrspi_sim::github::PullState::{Closed, Merged, Open};
use qrspi_sim::github::{
    Event, Fault, GitHub, Limit, Outcome, Permission, Protection, ReviewState, Rules, Switches,
    Trigger,
};
use serde_json::{Value, json};

const REPO: &str = "/api/v3/repos/acme/widgets";

struct Reply {
    status: u16,
    head: String,
    text: String,
    json: Value,
}

/// A GitHub where `me` has opened #1 from `a` to `main` and #2 from `b` to `a`.
struct Site {
    gh: GitHub,
    dir: tempfile::TempDir,
}

impl Site {
    fn with(set_up: impl FnOnce(&GitHub)) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let gh = GitHub::create(dir.path().join("remote.git")).unwrap();
        set_up(&gh);
        gh.seed_branches(&[("a", "main"), ("b", "a")]);
        gh.user("me").open("a", "main");
        gh.user("me").open("b", "a");
        Self { gh, dir }
    }

    fn new() -> Self {
        Self::with(|_| {})
    }

    fn send(&self, token: &str, method: &str, path: &str, body: &Value) -> Reply {
        let mut stream = TcpStream::connect(self.gh.url().trim_start_matches("http://")).unwrap();
        let body = body.to_string();
        let headers = format!(
            "host: sim\r\nuser-agent: test\r\nconnection: close\r\nauthorization: Bearer {token}"
        );
        let request = format!(
            "{method} {path} HTTP/1.1\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, text) = reply.split_once("\r\n\r\n").unwrap();
        let json = serde_json::from_str(text).unwrap_or_default();
        Reply {
            status: head[9..12].parse().unwrap(),
            head: head.into(),
            text: text.into(),
            json,
        }
    }

    fn rest(&self, method: &str, path: &str, body: Value) -> Reply {
        self.send(
            &self.gh.user("me").token(),
            method,
            &format!("{REPO}{path}"),
            &body,
        )
    }

    fn graphql(&self, query: &str) -> Reply {
        self.send(
            &self.gh.user("me").token(),
            "POST",
            "/api/graphql",
            &json!({"query": query}),
        )
    }

    fn read(&self, number: u64, fields: &str) -> Value {
        let reply = self.graphql(&format!(
            r#"{{ node(id: "PR_{number}") {{ ... on PullRequest {{ {fields} }} }} }}"#
        ));
        assert_eq!(reply.json["errors"], Value::Null);
        reply.json["data"]["node"].clone()
    }

    /// Runs a mutation on a PR, and returns the error's message, which is empty if there is none.
    fn mutate(&self, name: &str, number: u64, input: &str) -> String {
        let query = format!(
            r#"mutation {{ {name}(input: {{pullRequestId: "PR_{number}" {input}}}) {{ __typename }} }}"#
        );
        self.graphql(&query).json["errors"][0]["message"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    /// Runs git in a scratch directory, and says whether it succeeded.
    fn git(&self, args: &str) -> bool {
        let mut git = Command::new("git");
        git.env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("GIT_CONFIG_NOSYSTEM", "1");
        git.env("GIT_TERMINAL_PROMPT", "0").args([
            "-c",
            "user.name=Me",
            "-c",
            "user.email=me@example.invalid",
        ]);
        git.current_dir(self.dir.path())
            .args(args.split(' '))
            .output()
            .unwrap()
            .status
            .success()
    }

    fn in_clone(&self, commands: &[&str]) {
        assert!(self.dir.path().join("clone").exists() || self.git("clone remote.git clone"));
        commands
            .iter()
            .for_each(|command| assert!(self.git(&format!("-C clone {command}")), "{command}"));
    }
}

#[test]
fn git_over_http_needs_a_token_and_is_counted() {
    let site = Site::new();
    let url = |token: &str| {
        site.gh
            .clone_url()
            .replace("://", &format!("://x:{token}@"))
    };
    assert!(!site.git(&format!("clone {} clone", url("wrong"))));
    assert!(site.git(&format!("clone {} clone", url(&site.gh.user("me").token()))));
    site.in_clone(&[
        "fetch origin refs/pull/2/head",
        "push origin FETCH_HEAD:refs/heads/c",
    ]);
    assert_eq!(site.gh.tip("c"), site.gh.tip("b"));
    assert_eq!(
        (site.gh.counters().fetches, site.gh.counters().pushes),
        (2, 1)
    );
    assert!(!site.git("-C clone push -f origin HEAD:refs/pull/1/head"));
    let reader = site.gh.add_user("reader", Permission::Read).token();
    assert!(!site.git(&format!("-C clone push {} HEAD:refs/heads/d", url(&reader))));
}

#[test]
fn each_force_push_is_seen_and_a_rebase_may_carry_the_approval() {
    for follows in [true, false] {
        let site = Site::with(|gh| gh.set_switches(Switches::all(follows)));
        site.gh.user("ann").approve(1);
        site.gh.user("ann").commit("main", "other", "x");
        site.in_clone(&[
            "checkout a",
            "rebase main",
            "push -f",
            "commit --amend -m again",
            "push -f",
        ]);
        let pull = site.read(
            1,
            "headRefOid reviews(last: 1) { nodes { commit { oid } } }
            timelineItems(first: 9, itemTypes: [HEAD_REF_FORCE_PUSHED_EVENT]) { filteredCount }",
        );
        assert_eq!(pull["timelineItems"]["filteredCount"], 2);
        assert_eq!(
            pull["reviews"]["nodes"][0]["commit"]["oid"] == pull["headRefOid"],
            follows
        );
    }
}

#[test]
fn a_head_that_its_base_contains_is_merged() {
    let site = Site::new();
    site.in_clone(&["push origin origin/b:refs/heads/a"]);
    assert_eq!(
        (site.gh.pull(1).state, site.gh.pull(2).state),
        (Open, Merged)
    );
}

#[test]
fn a_branch_moved_without_a_push_is_noticed() {
    let site = Site::new();
    assert!(site.git("-C remote.git update-ref -d refs/heads/b"));
    assert_eq!(
        site.gh.pull(2).events,
        [Event::HeadDeleted("b".into()), Event::Closed]
    );
}

#[test]
fn deleting_a_base_closes_its_children_but_auto_delete_retargets_them() {
    let site = Site::new();
    let old = site.gh.tip("a").unwrap();
    site.gh.user("ann").merge(1, Squash);
    site.in_clone(&["push origin :a"]);
    assert_eq!(
        site.gh.pull(2).events,
        [Event::BaseDeleted("a".into()), Event::Closed]
    );
    assert!(
        site.mutate("updatePullRequest", 2, r#"baseRefName: "main""#)
            .contains("closed pull request")
    );
    assert!(site.mutate("reopenPullRequest", 2, "").contains("deleted"));
    site.gh.user("me").set_branch("a", &old);
    assert_eq!(site.mutate("reopenPullRequest", 2, ""), "");

    let site = Site::with(|gh| {
        gh.set_rules(Rules {
            auto_delete: true,
            ..Rules::default()
        })
    });
    site.gh.user("ann").merge(1, Merge);
    assert_eq!(
        (
            site.gh.pull(2).state,
            site.gh.pull(2).base.as_str(),
            site.gh.tip("a")
        ),
        (Open, "main", None)
    );
}

#[test]
fn a_branch_rewritten_while_closed_does_not_reopen() {
    let site = Site::new();
    site.gh.user("ann").close(2);
    site.in_clone(&["checkout b", "commit --amend -m again", "push -f"]);
    assert!(
        site.mutate("reopenPullRequest", 2, "")
            .contains("force-pushed or recreated")
    );
}

#[test]
fn trunks_rules_govern_only_what_is_based_on_it() {
    let site = Site::with(|gh| {
        let required_checks = vec!["ci".into()];
        gh.set_rules(Rules {
            approvals: 1,
            dismiss_stale: true,
            required_checks,
            ..Rules::default()
        });
        gh.workflow("ci", Trigger::TrunkOnly, |_| Outcome::Pass);
    });
    let standing = |number| site.read(number, "reviewDecision mergeStateStatus");
    site.gh.user("ann").approve(2);
    site.gh.add_user("reader", Permission::Read).approve(1);
    assert_eq!(
        standing(1),
        json!({"reviewDecision": "REVIEW_REQUIRED", "mergeStateStatus": "BLOCKED"})
    );
    assert_eq!(
        standing(2),
        json!({"reviewDecision": null, "mergeStateStatus": "CLEAN"})
    );
    assert!(
        site.mutate("addPullRequestReview", 1, "event: APPROVE")
            .contains("your own pull request")
    );
    assert!(
        site.mutate("mergePullRequest", 1, "")
            .contains("At least 1 approving review")
    );

    site.gh.user("ann").approve(1);
    assert!(
        site.mutate("mergePullRequest", 1, r#"expectedHeadOid: "0""#)
            .starts_with("Head branch was modified")
    );
    assert_eq!(
        site.mutate("mergePullRequest", 1, "mergeMethod: SQUASH"),
        ""
    );
    assert_eq!(site.gh.file("main", "a.txt").unwrap(), "a");

    site.gh.user("me").retarget(2, "main");
    assert_eq!(site.gh.pull(2).reviews[0].state, ReviewState::Dismissed);
    site.gh.user("ann").approve(2);
    assert!(
        site.mutate("mergePullRequest", 2, "")
            .contains("\"ci\" is expected"),
        "a retarget starts no workflow"
    );
    site.gh.user("me").commit("b", "b.txt", "edited");
    assert_eq!(standing(2)["reviewDecision"], "REVIEW_REQUIRED");
}

#[test]
fn mergeability_is_unknown_at_first() {
    let site = Site::with(|gh| gh.set_unknown_reads(2));
    site.gh.user("ann").commit("main", "a.txt", "different");
    let reads =
        [(); 3].map(|()| site.read(1, "mergeable mergeStateStatus")["mergeStateStatus"].clone());
    assert_eq!(reads, ["UNKNOWN", "UNKNOWN", "DIRTY"]);
}

#[test]
fn a_reply_is_a_review_unless_a_pending_one_hides_it() {
    let site = Site::new();
    site.gh.user("ann").start_thread(1, "a.txt", 1, "Why?");
    let id = site.read(1, "reviewThreads(first: 1) { nodes { id } }")["reviewThreads"]["nodes"][0]
        ["id"]
        .clone();
    let reply = || {
        let input = format!(r#"{{pullRequestReviewThreadId: {id}, body: "Because"}}"#);
        let query = format!(
            "mutation {{ r: addPullRequestReviewThreadReply(input: {input}) {{ comment {{ state }} }} }}"
        );
        site.graphql(&query).json["data"]["r"]["comment"]["state"].clone()
    };
    assert_eq!(
        (reply(), site.gh.pull(1).reviews.len()),
        (json!("SUBMITTED"), 2)
    );
    site.gh.user("me").review(1).leave_pending();
    assert_eq!(reply(), "PENDING");
    let fields = "... on PullRequestReviewThread { comments { totalCount } }";
    let query = json!({"query": format!("{{ node(id: {id}) {{ {fields} }} }}")});
    let seen = site.send(&site.gh.user("ann").token(), "POST", "/api/graphql", &query);
    assert_eq!(seen.json["data"]["node"]["comments"]["totalCount"], 2);
}

#[test]
fn connections_are_paged_limited_and_priced() {
    let site = Site::new();
    site.gh
        .add_user("stranger", Permission::None)
        .open_from_fork("a", "main");
    let pulls = |args: &str, fields: &str| {
        let repository = r#"repository(owner: "acme", name: "widgets")"#;
        site.graphql(&format!(
            "{{ rateLimit {{ cost }} r: {repository} {{ p: pullRequests({args}) {{ {fields} }} }} }}"
        ))
        .json
    };
    let first = pulls(r#"headRefName: "a", first: 1"#, "pageInfo { endCursor }");
    let args = format!(
        r#"headRefName: "a", first: 1, after: {}"#,
        first["data"]["r"]["p"]["pageInfo"]["endCursor"]
    );
    let second = pulls(
        &args,
        "pageInfo { hasNextPage } nodes { isCrossRepository }",
    );
    assert_eq!(
        second["data"]["r"]["p"],
        json!({"pageInfo": {"hasNextPage": false}, "nodes": [{"isCrossRepository": true}]})
    );

    let threads =
        "nodes { reviewThreads(first: 100) { nodes { comments(first: 100) { nodes { id } } } } }";
    assert_eq!(pulls("first: 10", threads)["data"]["rateLimit"]["cost"], 10);
    assert_eq!(
        pulls("first: 50", threads)["errors"][0]["type"],
        "MAX_NODE_LIMIT_EXCEEDED"
    );
    assert_eq!(
        pulls("first: 101", "nodes { id }")["errors"][0]["type"],
        "EXCESSIVE_PAGINATION"
    );
    assert_eq!(
        pulls("states: OPEN", "nodes { id }")["errors"][0]["type"],
        "MISSING_PAGINATION_BOUNDARIES"
    );
}

#[test]
fn errors_come_with_http_200_and_a_type() {
    let site = Site::new();
    let reply = site.graphql(
        r#"{ repository(owner: "acme", name: "nope") { id } nodes(ids: ["PR_1", "PR_9"]) { id } }"#,
    );
    assert_eq!(
        (reply.status, &reply.json["data"]),
        (
            200,
            &json!({"repository": null, "nodes": [{"id": "PR_1"}, null]})
        )
    );
    assert!(
        reply.json["errors"]
            .as_array()
            .unwrap()
            .iter()
            .all(|error| error["type"] == "NOT_FOUND")
    );
    let input = r#"{repositoryId: "R_1", baseRefName: "main", headRefName: "a", title: "Again"}"#;
    let reply = site.graphql(&format!(
        "mutation {{ createPullRequest(input: {input}) {{ pullRequest {{ id }} }} }}"
    ));
    assert_eq!(
        reply.json["data"],
        json!({"createPullRequest": {"pullRequest": null}})
    );
    assert!(reply.text.contains("A pull request already exists"));
    assert!(
        site.mutate(
            "updatePullRequest",
            1,
            &format!("body: {:?}", "x".repeat(65_537))
        )
        .contains("too long")
    );
}

#[test]
fn faults_fire_on_their_target_as_often_as_asked() {
    let site = Site::new();
    site.gh.fail("closePullRequest", Fault::BadGateway);
    site.gh
        .fail("closePullRequest", Fault::AppliesThenBadGateway);
    let close = || {
        site.graphql(
            r#"mutation { closePullRequest(input: {pullRequestId: "PR_2"}) { __typename } }"#,
        )
        .status
    };
    assert_eq!((close(), site.gh.pull(2).state), (502, Open));
    assert_eq!((close(), site.gh.pull(2).state), (502, Closed));

    site.gh
        .fail_times("nodes", Fault::TimeoutAbove(1), usize::MAX);
    assert_eq!(
        site.graphql(r#"{ nodes(ids: ["PR_1", "PR_2"]) { id } }"#)
            .status,
        502
    );
    site.gh.fail("reviews", Fault::PartialData);
    let reply = site.graphql(
        r#"{ nodes(ids: ["PR_1"]) { ... on PullRequest { number reviews { totalCount } } } }"#,
    );
    assert_eq!(
        reply.json["data"]["nodes"][0],
        json!({"number": 1, "reviews": null})
    );
    assert_eq!(
        reply.json["errors"][0]["path"],
        json!(["nodes", 0, "reviews"])
    );

    site.gh
        .fail("*", Fault::Limit(Limit::Primary { reset_in: 5 }));
    let reply = site.graphql("{ viewer { login } }");
    assert!(
        reply.status == 200
            && reply.text.contains("RATE_LIMITED")
            && reply.head.contains("remaining: 0")
    );
    site.gh.fail(
        "/permission",
        Fault::Limit(Limit::Secondary {
            status: 403,
            retry_after: Some(3),
        }),
    );
    assert!(
        site.rest("GET", "/collaborators/me/permission", Value::Null)
            .head
            .contains("retry-after: 3")
    );
    assert_eq!(
        site.rest("GET", "/collaborators/me/permission", Value::Null)
            .json["permission"],
        "write"
    );
}

#[test]
fn a_failed_job_has_a_log_and_can_be_run_again() {
    let flaky = |job: &qrspi_sim::github::Job<'_>| match job.attempt {
        1 => Outcome::Fail(format!("bad {}", job.file("a.txt").unwrap())),
        _ => Outcome::Pass,
    };
    let site = Site::with(|gh| gh.workflow("ci", Trigger::AllPulls, flaky));
    let fields = "statusCheckRollup { state contexts(first: 9) { nodes {
        ... on CheckRun { databaseId checkSuite { workflowRun { databaseId } } } } } }";
    let check = site.read(1, fields)["statusCheckRollup"]["contexts"]["nodes"][0].clone();
    let redirect = site.rest(
        "GET",
        &format!("/actions/jobs/{}/logs", check["databaseId"]),
        Value::Null,
    );
    let location = redirect
        .head
        .split(site.gh.url())
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap();
    assert!(
        site.send("", "GET", location, &Value::Null)
            .text
            .contains("Z bad a\n")
    );
    let rerun = format!(
        "/actions/runs/{}/rerun-failed-jobs",
        check["checkSuite"]["workflowRun"]["databaseId"]
    );
    assert_eq!(site.rest("POST", &rerun, json!({})).status, 201);
    assert_eq!(
        site.read(1, fields)["statusCheckRollup"]["state"],
        "SUCCESS"
    );
}

#[test]
fn the_queue_merges_or_ejects() {
    let site = Site::with(|gh| {
        gh.set_rules(Rules {
            merge_queue: Some(Rebase),
            ..Rules::default()
        })
    });
    assert!(
        site.mutate("mergePullRequest", 1, "")
            .contains("merge queue")
    );
    assert_eq!(site.mutate("enqueuePullRequest", 1, ""), "");
    site.gh.eject(1, "failed_checks");
    assert_eq!(
        site.read(1, "state isInMergeQueue"),
        json!({"state": "OPEN", "isInMergeQueue": false})
    );
    site.gh.user("ann").commit("main", "other", "x");
    assert_eq!(site.mutate("enqueuePullRequest", 1, ""), "");
    assert_eq!(site.gh.advance_queue(), [1]);
    assert!(site.gh.file("main", "a.txt").is_some() && site.gh.file("main", "other").is_some());
}

#[test]
fn a_native_stack_merges_only_asynchronously_and_its_rest_is_rebased() {
    let site = Site::new();
    site.gh.seed_branches(&[("c", "b")]);
    site.gh.user("me").open("c", "b");
    assert_eq!(
        site.rest("POST", "/stacks", json!({"pull_requests": [1, 3]}))
            .status,
        422
    );
    assert_eq!(
        site.rest("POST", "/stacks", json!({"pull_requests": [1, 2, 3]}))
            .status,
        201
    );
    assert!(
        site.mutate("mergePullRequest", 1, "")
            .contains("asynchronous merge")
    );
    assert!(
        site.mutate("updatePullRequest", 2, r#"baseRefName: "main""#)
            .contains("part of a stack")
    );

    let accepted = site.rest(
        "PUT",
        "/pulls/2/merge-async",
        json!({"merge_method": "squash"}),
    );
    assert_eq!((accepted.status, site.gh.pull(2).state), (202, Open));
    let poll = format!(
        "/pulls/2/merge-async/{}",
        accepted.json["details"]["uuid"].as_str().unwrap()
    );
    assert_eq!(
        site.rest("GET", &poll, Value::Null).json["details"]["sha"],
        site.gh.tip("main").unwrap()
    );
    assert_eq!(
        site.gh
            .pulls()
            .iter()
            .map(|pull| pull.state)
            .collect::<Vec<_>>(),
        [Merged, Merged, Open]
    );
    assert_eq!(
        site.read(3, "baseRefName commits { totalCount }"),
        json!({"baseRefName": "main", "commits": {"totalCount": 1}})
    );
    assert_eq!(
        site.rest("POST", "/stacks/1/unstack", Value::Null).status,
        200
    );
}

#[test]
fn a_server_without_stacks_knows_neither_the_fields_nor_the_routes() {
    let site = Site::with(|gh| gh.set_switches(Switches::all(false)));
    let reply =
        site.graphql(r#"{ node(id: "PR_1") { ... on PullRequest { number stack { id } } } }"#);
    assert!(
        reply.json.get("data").is_none()
            && reply
                .text
                .contains("Field 'stack' doesn't exist on type 'PullRequest'")
    );
    assert_eq!(site.rest("GET", "/stacks", Value::Null).status, 404);
}

#[test]
fn an_app_trades_a_jwt_for_a_token_that_expires() {
    let site = Site::new();
    site.gh.install_app(7, "helper");
    let now = jiff::Timestamp::now().as_second();
    let jwt = |life: i64| {
        let parts = [
            json!({"alg": "RS256"}),
            json!({"iss": 7, "iat": now - 60, "exp": now + life}),
            json!("signature"),
        ];
        parts
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".")
    };
    let installation = |life| {
        site.send(
            &jwt(life),
            "GET",
            &format!("{REPO}/installation"),
            &Value::Null,
        )
    };
    assert_eq!(installation(900).status, 401);
    let path = format!(
        "/api/v3/app/installations/{}/access_tokens",
        installation(540).json["id"]
    );
    let token = site.send(&jwt(540), "POST", &path, &json!({})).json["token"]
        .as_str()
        .unwrap()
        .to_owned();
    let viewer = || {
        site.send(
            &token,
            "POST",
            "/api/graphql",
            &json!({"query": "{ viewer { login } }"}),
        )
    };
    assert_eq!(viewer().json["data"]["viewer"]["login"], "helper[bot]");
    assert_eq!(
        site.send(&token, "GET", "/api/v3/user", &Value::Null)
            .status,
        403
    );
    site.gh.user("helper[bot]").comment(1, "Hello");
    let comments = site.read(
        1,
        "comments(first: 1) { nodes { author { __typename login } } }",
    );
    assert_eq!(
        comments["comments"]["nodes"][0]["author"],
        json!({"__typename": "Bot", "login": "helper"})
    );
    site.gh.expire_tokens();
    assert_eq!(viewer().status, 401);
}

#[test]
fn a_thousand_pull_requests_are_seeded_and_read_in_batches() {
    let site = Site::new();
    let parent = |n: u64| {
        if n.is_multiple_of(5) {
            "main".into()
        } else {
            format!("s{}", n - 1)
        }
    };
    let branches: Vec<_> = (0..1000).map(|n| (format!("s{n}"), parent(n))).collect();
    site.gh.seed_branches(&branches);
    let me = site.gh.user("me");
    let ids: Vec<_> = site.gh.seed(|| {
        branches
            .iter()
            .map(|(head, base)| format!("PR_{}", me.open(head, base)))
            .collect()
    });
    for ids in ids.chunks(100) {
        let fields = "mergeStateStatus reviews(last: 9) { totalCount } commits(last: 1) { nodes { commit { oid } } }";
        let reply = site.graphql(&format!(
            "{{ nodes(ids: {ids:?}) {{ ... on PullRequest {{ {fields} }} }} }}"
        ));
        assert_eq!(reply.json["data"]["nodes"][99]["mergeStateStatus"], "CLEAN");
    }
    let counters = site.gh.counters();
    assert_eq!(
        (counters.requests, counters.points, counters.writes),
        (10, 20, 0)
    );
}

/// Selects every field of a type, and of the types below it, without going round in circles or back
/// to the PR.
fn every_field(schema: &Schema, path: &[&str]) -> String {
    let name = path[path.len() - 1];
    let below = |next: &str| every_field(schema, &[path, &[next]].concat());
    let selections: Vec<_> = match &schema.types[name] {
        ExtendedType::Object(object) => (object.fields.values())
            .filter(|field| !path.contains(&field.ty.inner_named_type().as_str()))
            .map(|field| {
                let arguments = match field.name.as_str() {
                    _ if field.argument_by_name("first").is_some() => "(first: 20)",
                    "isRequired" => "(pullRequestNumber: 1)",
                    "pullRequest" if name == "Repository" => "(number: 1)",
                    "issue" => "(number: 3)",
                    "label" if name == "Repository" => r#"(name: "bug")"#,
                    "ref" => r#"(qualifiedName: "refs/heads/main")"#,
                    _ => "",
                };
                format!(
                    "{name}_{0}: {0}{arguments} {1}",
                    field.name,
                    below(field.ty.inner_named_type())
                )
            })
            .collect(),
        ExtendedType::Union(union) => union
            .members
            .iter()
            .map(|member| format!("... on {} {}", member.name, below(member)))
            .collect(),
        ExtendedType::Interface(interface) => {
            interface.fields.keys().map(ToString::to_string).collect()
        }
        _ => return String::new(),
    };
    format!("{{ {} }}", selections.join(" "))
}

#[test]
fn every_field_of_the_schema_resolves() {
    let schema = Schema::parse(
        include_str!("../../hosted/src/github/schema.graphql"),
        "schema",
    )
    .unwrap();
    for protection in [Protection::Ruleset, Protection::Classic] {
        let site = Site::with(|gh| {
            gh.add_user("me", Permission::Admin);
            gh.add_team("core", &["ann"]);
            gh.workflow("ci", Trigger::AllPulls, |_| Outcome::Pass);
            let code_owners = vec!["core".into()];
            let required_checks = vec!["ci".into()];
            gh.set_rules(Rules {
                protection,
                code_owners,
                required_checks,
                merge_queue: Some(Squash),
                ..Rules::default()
            });
        });
        let ann = site.gh.user("ann");
        site.in_clone(&["checkout b", "commit --amend -m again", "push -f"]);
        ann.retarget(2, "main");
        ann.retarget(2, "a");
        ann.close(2);
        ann.reopen(2);
        ann.stack(&[1, 2]);
        ann.resolve(ann.start_thread(1, "a.txt", 1, "Why?"));
        ann.comment(1, "Hello");
        ann.dismiss(ann.approve(1), "Too soon");
        ann.approve(1);
        ann.approve(2);
        site.gh.set_status(1, "external", Outcome::Pending);
        ann.merge(1, Squash);
        site.gh.advance_queue();
        ann.approve(2);
        ann.merge(2, Squash);
        ann.request_review(2, "acme/core");
        ann.label(ann.open_issue("Add webhooks", ""), "bug");
        ann.rename_issue(3, "Add hooks");
        ann.edit_issue(3, "Please.");
        ann.assign(3, "ann");
        let fields = every_field(&schema, &["Repository"])
            .replace("pullRequests(first: 20)", "pullRequests(first: 2)");
        let reply = site.graphql(&format!(
            r#"{{ repository(owner: "acme", name: "widgets") {fields} }}"#
        ));
        assert_eq!(reply.json["errors"], Value::Null);
    }
}
