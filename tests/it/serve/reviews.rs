//! Reading and reviewing through the page's own calls.

use serde_json::{Value, json};

use crate::support::{Hub, Served, World};

/// A review of `layer` as it now stands, with `fields` in place of the usual ones.
fn review(world: &World, layer: &str, fields: &Value) -> Value {
    let mut review = json!({
        "head": world.layer(layer)["head"], "verdict": "comment", "message": "",
        "comments": [], "replies": [], "resolved": [], "discards": [],
    });
    for (name, value) in fields.as_object().unwrap() {
        review[name] = value.clone();
    }
    review
}

fn on_line(line: u32, body: &str) -> Value {
    json!({"path": ".qrspi/T-1/design.md", "line": line, "body": body})
}

#[test]
fn comments_and_a_verdict_go_as_one_review_or_not_at_all() {
    let mut hub = Hub::new();
    hub.reach("design");
    let own = Served::start(&hub, &["--no-work"]);
    assert!(!own.get("r/repo/T-1/design").contains("value=\"approve\""));
    let approval = review(&hub, "design", &json!({"verdict": "approve"}));
    assert_eq!(own.post("r/repo/T-1/design", &approval).0, 400);
    drop(own);

    hub.world.env = hub.reviewer_env.clone();
    let served = Served::start(&hub, &["--no-work"]);
    let send = |fields: Value| served.post("r/repo/T-1/design", &review(&hub, "design", &fields));
    let with_lines = |last| {
        let comments = [on_line(1, "One."), on_line(last, "Two.")];
        json!({"verdict": "request_changes", "message": "All.", "comments": comments})
    };
    assert!(send(with_lines(999)).1.contains("has no line 999"));
    assert_eq!(hub.pr("design")["reviews"], json!([]));
    assert_eq!(send(with_lines(3)).0, 200);
    let pr = hub.pr("design");
    let counts = ["reviews", "threads"].map(|list| pr[list].as_array().unwrap().len());
    assert_eq!(counts, [1, 2]);

    let thread = &pr["threads"][0]["id"];
    for _twice in 0..2 {
        let sent = send(json!({"replies": [[thread, "Never mind."]], "resolved": [thread]}));
        assert_eq!(sent.0, 200, "{}", sent.1);
    }
    let thread = &hub.pr("design")["threads"][0];
    assert_eq!(thread["comments"].as_array().unwrap().len(), 2);
    assert_eq!(thread["resolved"], true);
}

#[test]
fn a_verdict_is_refused_if_the_head_has_moved_or_it_would_discard_more_than_was_said() {
    let world = World::with_remote();
    world.reach("plan");
    let served = Served::start(&world, &["--no-work"]);
    assert!(
        served
            .get("r/repo/T-1/design")
            .contains("This discards plan,")
    );
    let fields = json!({"verdict": "request_changes", "message": "No.", "discards": ["plan"]});
    let request = review(&world, "design", &fields);
    world.approve();
    world.work_until("review");
    let (status, reply) = served.post("r/repo/T-1/design", &request);
    assert!(status == 409 && reply.contains("slice-2"), "{reply}");

    let approval = review(&world, "slice-2", &json!({"verdict": "approve"}));
    world.push_edit("T-1/slice-2", "more.txt", "more");
    assert_eq!(served.post("r/repo/T-1/slice-2", &approval).0, 409);
    assert_eq!(world.layer("slice-2")["approved"], false);
}

#[test]
fn what_is_new_since_a_review_leaves_a_restack_out() {
    let world = World::with_remote();
    world.reach("slices");
    world.qrspi("review T-1 --layer slice-2 --approve").ok();
    world.push_edit("T-1/slice-1", "below.txt", "below");
    world.work();
    let served = Served::start(&world, &["--no-work"]);
    let news = "r/repo/T-1/slice-2?show=new";
    assert!(served.get(news).contains("Nothing has changed since"));

    world.push_edit("T-1/slice-2", "own.txt", "own");
    served.post("refresh", &json!({}));
    let page = served.shows(news, "own.txt");
    assert!(!page.contains("below.txt") && !page.contains("T-1-2.txt"));
}

#[test]
fn a_huge_diff_is_paged_and_no_line_or_file_is_left_out_in_silence() {
    let world = World::quick();
    let script = r"seq -f 'row-%g.' 17000 >long.txt; printf 'a\0' >b.bin; ln -s long.txt link
        git mv README.md moved.md; seq 800000 >wide.txt";
    world.reach("design");
    world.person(
        "T-1/slice-1",
        &format!("{script}; git add --all; git commit -qm More"),
    );
    let served = Served::start(&world, &["--no-work"]);
    let pages = [1, 2, 3].map(|page| served.get(&format!("r/repo/T-1/slice-1?page={page}")));
    assert_eq!(
        pages.each_ref().map(|it| it.contains("Next page")),
        [true, true, false]
    );
    assert!(
        served
            .get("r/repo/T-1/slice-1?page=9")
            .contains("Page 3, the last")
    );
    let all = pages.concat();
    assert_eq!(all.matches("<td>row-").count(), 17_000);
    for note in [
        "binary, from 0 to 2",
        "a symbolic link",
        "was README.md",
        "over 4 MiB",
    ] {
        assert!(all.contains(note), "{note}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn names_and_lines_that_are_not_text_do_not_look_alike() {
    let world = World::quick();
    world.reach("design");
    let script = r#"printf 'a\376\n' >"$(printf 'b\377')"; echo c >"$(printf 'd\ne')"
        git rm --quiet README.md; git add --all; git commit -qm More"#;
    world.person("T-1/slice-1", script);
    let page = Served::start(&world, &["--no-work"]).get("r/repo/T-1/slice-1");
    for shown in ["a⟨0xFE⟩", r"b\xff", "d⟨U+000A⟩e"] {
        assert!(page.contains(shown), "{shown}");
    }
    assert_eq!(page.matches("data-no-threads").count(), 3);
}

#[test]
fn undo_and_abandon_say_what_they_would_do_before_they_do_it() {
    let world = World::quick();
    world.reach("design");
    let served = Served::start(&world, &["--no-work"]);
    let steer = |body: Value| {
        let (status, reply) = served.post("r/repo/T-1", &body);
        assert_eq!(status, 200, "{reply}");
        serde_json::from_str::<Value>(reply.split_once("\r\n\r\n").unwrap().1).unwrap()
    };
    steer(json!({"action": "pause"}));
    assert!(world.next().starts_with("paused"));
    steer(json!({"action": "resume"}));
    for (action, outcome) in [("undo", "paused"), ("abandon", "closed")] {
        let before = world.refs();
        let question = steer(json!({"action": action, "confirmed": "Something else?"}));
        assert_eq!(world.refs(), before);
        steer(json!({"action": action, "confirmed": question["confirm"]}));
        assert!(world.next().starts_with(outcome), "{}", world.next());
    }
}
