//! Rate limits, cancellation, proxies, redirects and servers that fail.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use qrspi_hosted::HttpError;
use qrspi_model::{Cancel, Check, CheckState, ErrorKind, Forge, ForgeReader};
use qrspi_sim::github::{Fault, Limit};

use crate::{World, token};

/// A server on loopback that answers one request, then stops. Gives its URL, and the request's head
/// in lower case.
fn serve_once(status_and_headers: &str, body: &str) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let reply = format!(
        "HTTP/1.1 {status_and_headers}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let (sender, heads) = channel();
    std::thread::spawn(move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let mut head = String::new();
        while stream.read_line(&mut head).unwrap() > 2 {}
        let head = head.to_lowercase();
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        stream
            .read_exact(&mut vec![0; length.unwrap_or(0)])
            .unwrap();
        let _ = sender.send(head);
        stream.get_mut().write_all(reply.as_bytes()).unwrap();
    });
    (url, heads)
}

#[test]
fn a_short_rate_limit_is_waited_out_aloud_and_the_write_made_once() {
    let secondary = |status| Limit::Secondary {
        status,
        retry_after: Some(1),
    };
    let limits = [
        Limit::Primary { reset_in: 1 },
        Limit::PrimaryCoded { reset_in: 1 },
        Limit::SecondaryUntilReset { reset_in: 1 },
        secondary(200),
        secondary(403),
        secondary(429),
    ];
    std::thread::scope(|scope| {
        for limit in limits {
            scope.spawn(move || {
                let world = World::new();
                let pr = world.open("a", "main");
                let began = Instant::now();
                world.hub.fail("addComment", Fault::Limit(limit));
                world.client.comment(&pr, None, "hi").unwrap();
                world.hub.fail("/permission", Fault::Limit(limit));
                assert!(world.client.can_write("bot").unwrap());
                assert!(began.elapsed() >= Duration::from_secs(2));
                assert_eq!(world.hub.pull(pr.number).comments.len(), 1);
                assert_eq!(world.warnings.lock().len(), 2);
            });
        }
    });
}

#[test]
fn a_long_rate_limit_says_when_to_try_again() {
    let world = World::new();
    let pr = world.open("a", "main");
    let client =
        world.client_with(|settings| settings.network.longest_wait = Duration::from_secs(30));
    for (limit, when) in [
        (Limit::Primary { reset_in: 1_770 }, "in 30 min"),
        (
            Limit::Secondary {
                status: 403,
                retry_after: None,
            },
            "in 60 s",
        ),
        (Limit::TooQuickly, "in 60 s"),
    ] {
        world.hub.fail("addComment", Fault::Limit(limit));
        let error = client.comment(&pr, None, "hi").unwrap_err();
        assert!(
            error.kind == ErrorKind::Transient && error.to_string().contains(when),
            "{error:?}"
        );
        assert!(matches!(
            error.find_source(),
            Some(HttpError::RateLimited { .. })
        ));
    }
}

#[test]
fn cancelling_ends_a_wait() {
    let world = World::new();
    let cancel = Cancel::default();
    let client = world.client_with(|settings| {
        settings.network.cancel = cancel.clone();
        settings.network.warn = std::sync::Arc::new(move |_| cancel.cancel());
    });
    world
        .hub
        .fail("*", Fault::Limit(Limit::Primary { reset_in: 200 }));
    assert_eq!(
        client.find_open("a").unwrap_err().kind,
        ErrorKind::Cancelled
    );
}

#[test]
fn cancelling_ends_a_read_that_is_under_way() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cancel = Cancel::default();
    let client = World::new().client_with(|settings| {
        settings.url = format!("http://{}", listener.local_addr().unwrap());
        settings.network.cancel = cancel.clone();
    });
    let read = std::thread::spawn(move || client.find_open("a"));
    let _unanswered = listener.accept().unwrap();
    let began = Instant::now();
    cancel.cancel();
    assert_eq!(read.join().unwrap().unwrap_err().kind, ErrorKind::Cancelled);
    assert!(began.elapsed() < Duration::from_secs(30));
}

#[test]
fn a_request_names_qrspi_and_the_version_of_the_api() {
    let (url, heads) = serve_once("200 OK", r#"{"permission": "read"}"#);
    let client = World::new().client_with(|settings| settings.url = url);
    client.can_write("bot").unwrap();
    let head = heads.recv().unwrap();
    assert!(head.contains("user-agent: qrspi/"), "{head}");
    assert!(head.contains("x-github-api-version: 2022-11-28"), "{head}");
}

#[test]
fn requests_go_through_the_proxy_unless_the_host_is_exempt() {
    let world = World::new();
    let (proxy, heads) = serve_once("200 OK", r#"{"permission": "read"}"#);
    let exempt = world.client_with(|settings| {
        settings.network.proxy = Some(proxy.clone());
        settings.network.no_proxy = Some("127.0.0.1".into());
    });
    assert!(exempt.can_write("bot").unwrap());
    assert!(
        !world
            .client_with(|settings| settings.network.proxy = Some(proxy))
            .can_write("bot")
            .unwrap()
    );
    assert!(
        heads
            .recv()
            .unwrap()
            .starts_with(&format!("get {}/api/v3/", world.hub.url()))
    );
}

#[test]
fn the_token_does_not_follow_a_log_to_another_server() {
    let (storage, at_storage) = serve_once("200 OK", "the log");
    let (api, at_api) = serve_once(&format!("302 Found\r\nlocation: {storage}/blob"), "");
    let client = World::new().client_with(|settings| settings.url = api);
    let check = Check {
        id: "job-1".into(),
        name: "test".into(),
        state: CheckState::Failed,
        summary: "".into(),
        rerun: None,
    };
    assert_eq!(client.check_log(&check).unwrap(), "the log");
    assert!(
        at_api.recv().unwrap().contains("authorization")
            && !at_storage.recv().unwrap().contains("authorization")
    );
}

#[test]
fn a_token_that_the_server_quotes_is_not_shown() {
    let (url, _) = serve_once(
        "401 Unauthorized",
        r#"{"message": "ghp_secret is not a token"}"#,
    );
    let client = World::new().client_with(|settings| {
        settings.url = url;
        settings.auth = token("ghp_secret");
    });
    assert!(
        client
            .find_open("a")
            .unwrap_err()
            .to_string()
            .ends_with("*** is not a token")
    );
}

#[test]
fn a_server_that_is_gone_is_a_transient_error_with_a_hint() {
    let url = format!(
        "http://{}",
        TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
    );
    let error = World::new()
        .client_with(|settings| settings.url = url.clone())
        .find_open("a")
        .unwrap_err();
    assert!(error.kind == ErrorKind::Transient && error.hint.is_some());
    assert!(matches!(
        error.find_source(),
        Some(HttpError::Unreachable(_))
    ));
    assert!(
        error
            .to_string()
            .contains(&format!("can't reach GitHub at {url}")),
        "{error}"
    );
}

#[test]
fn a_client_is_built_used_and_dropped_inside_a_hosts_runtime() {
    let world = World::new();
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(async {
            assert_eq!(world.client_with(|_| {}).find_open("a").unwrap(), None);
        });
}
