//! What a request leaves in a trace.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use qrspi_model::{ForgeReader, PrRef};

use crate::World;

#[derive(Clone, Default)]
struct Buffer(Arc<Mutex<Vec<u8>>>);

impl io::Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The lines that `calls` trace, inside a span called `caller`.
fn trace(calls: impl FnOnce()) -> Vec<String> {
    let buffer = Buffer::default();
    let writer = buffer.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_max_level(tracing::Level::DEBUG)
        .with_writer(move || writer.clone())
        .finish();
    // With only one subscriber, `tracing` asks whichever thread reaches a callsite first whether it
    // is wanted, and that may be another test's.
    let _second = tracing::Dispatch::new(tracing_subscriber::fmt().with_writer(io::sink).finish());
    tracing::subscriber::with_default(subscriber, || {
        tracing::debug_span!("caller").in_scope(calls)
    });
    let text = String::from_utf8(buffer.0.lock().clone()).unwrap();
    text.lines().map(str::to_owned).collect()
}

#[test]
fn a_request_is_traced_without_its_token_or_query() {
    let world = World::new();
    let token = world.hub.user("bot").token();
    let text = trace(|| drop(world.client.survey("main").unwrap())).join("\n");
    let span =
        r#"request{service="GitHub" method=GET path="/api/v3/repos/acme/widgets/collaborators"}"#;
    assert!(text.contains(span), "{text}");
    assert!(text.contains("status=200 elapsed="), "{text}");
    for hidden in [token.as_str(), "per_page", "operationName"] {
        assert!(!text.contains(hidden), "{text}");
    }
}

#[test]
fn requests_on_other_threads_are_traced_under_their_caller() {
    let world = World::new();
    let missing_pr = |number| PrRef {
        number,
        id: Some(format!("PR_{number}")),
        url: None,
    };
    let prs: Vec<_> = (1..=200).map(missing_pr).collect();
    let mut lines = trace(|| drop(world.client.read(&prs).unwrap()));
    lines.retain(|line| line.contains("status=200"));
    assert_eq!(lines.len(), 4, "{lines:#?}");
    assert!(
        lines.iter().all(|line| line.contains("caller:request{")),
        "{lines:#?}"
    );
}
