//! Nobody else gets in, and text stays text.

use serde_json::json;

use crate::support::{Served, World};

#[test]
fn every_address_needs_the_token_a_known_host_and_our_own_origin() {
    let world = World::new();
    let served = Served::start(&world, &["--no-work", "--host=qrspi.example"]);
    let (origin, token) = served.url.trim_end_matches('/').rsplit_once('/').unwrap();
    let status = |url: &str, headers: &[(&str, &str)]| Served::request(url, headers, None).0;
    for path in ["", "assets/style.css", "changes?after=0", "r/repo/T-1"] {
        assert_eq!(status(&format!("{origin}/{path}"), &[]), 403);
        assert_eq!(
            status(&format!("{origin}/{}/{path}", &token[1..]), &[]),
            403
        );
        assert_eq!(status(&format!("{origin}/{token}/{path}"), &[]), 200);
    }
    for (header, expected) in [
        (("host", "localhost:1"), 200),
        (("host", "qrspi.example"), 200),
        (("host", "rebound.example"), 403),
        (("origin", origin), 200),
        (("origin", "http://127.0.0.1:1"), 403),
        (("origin", "null"), 403),
    ] {
        assert_eq!(status(&served.url, &[header]), expected, "{header:?}");
    }
    assert!(
        served
            .get("")
            .contains("default-src 'none'; script-src 'self'")
    );

    let tickets = format!("{}tickets", served.url);
    let new = json!({"repository": "repo", "title": "New", "body": ""}).to_string();
    let as_form = Served::request(&tickets, &[("content-type", "text/plain")], Some(&new));
    assert_eq!(as_form.0, 415);
    let huge = json!({"repository": "repo", "title": "New", "body": "a".repeat(1 << 20)});
    assert_eq!(served.post("tickets", &huge).0, 413);
    assert_eq!(world.sh("ls .qrspi/tickets"), "T-1.md");
}

#[test]
fn an_agent_can_neither_read_the_token_nor_use_it() {
    let world = World::new();
    world.configure("pipeline = 'quick'");
    world.write(".qrspi/tickets/T-1.md", "# Later");
    world.on(
        "any",
        r#"cat "$TEST_DIR/served" >"$TEST_DIR/read" 2>&1 || true
        env -i curl --silent "$(cat "$TEST_DIR/leaked")" >"$TEST_DIR/fetched""#,
    );
    let served = Served::start(&world, &[]);
    world.write("../leaked", &served.url);
    assert_eq!(
        served.post("r/repo/T-1", &json!({"action": "select"})).0,
        200
    );
    served.shows("", "Review slice-1");
    assert!(!world.read("../read").contains("http://"));
    assert!(world.read("../fetched").contains("can't use this page"));
}

#[test]
fn text_stays_text_and_a_transcript_has_no_secret() {
    let mut world = World::new();
    let secret = "s3cr3t-Value-9f8e7d6c5b4a";
    world.env.push(("DEPLOY_TOKEN".into(), secret.into()));
    world.configure("pipeline = 'quick'");
    let markup = "<script>alert(1)</script>";
    let ticket = format!("---\nstatus: selected\nassignee: dev\ntitle: {markup}\n---\n{markup}");
    world.write(".qrspi/tickets/T-1.md", ticket);
    let script = format!("echo '{markup} {secret}'; echo '{markup}\u{202E}' >'<b>.txt'");
    world.on("any", &script);
    let served = Served::start(&world, &[]);
    served.shows("", "Review slice-1");

    let names = world.sh("ls .git/qrspi/transcripts/T-1 | grep 'log$' | head -n 1");
    let transcript = format!("r/repo/T-1/transcripts/{names}");
    for path in ["", "r/repo/T-1", "r/repo/T-1/slice-1", &transcript] {
        let page = served.get(path);
        assert!(page.contains("&lt;script&gt;alert(1)"), "{path}");
        for absent in ["<script>", "<b>", "\u{202E}", secret] {
            assert!(!page.contains(absent), "{path}: {absent}");
        }
    }
    let outside = format!("{}r/repo/T-1/transcripts/..%2F..%2F..%2Fconfig", served.url);
    assert_eq!(Served::request(&outside, &[], None).0, 400);
}
