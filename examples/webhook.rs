//! A bot that takes GitHub's webhooks, and works the ticket that each review belongs to.
//!
//! ```text
//! cd your-clone; WEBHOOK_SECRET=... GH_TOKEN=... webhook 127.0.0.1:8080
//! ```
//!
//! Send it `pull_request_review`, `pull_request_review_comment` and `issue_comment`, as JSON. A delivery only says
//! where to look: qrspi reads the reviews itself. Tickets still begin with `qrspi batch`.

use std::sync::mpsc;

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use qrspi::model::{Env, Result};
use qrspi::{Engine, WorkOptions};
use ring::hmac;
use serde_json::Value;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut env: Env = std::env::vars_os().collect();
    let key = hmac::Key::new(
        hmac::HMAC_SHA256,
        env.get("WEBHOOK_SECRET")
            .ok_or("set WEBHOOK_SECRET")?
            .as_bytes(),
    );
    env.retain(|name| name != "WEBHOOK_SECRET");
    let engine = Engine::builder(std::env::current_dir()?, env)
        .events(|event| eprintln!("{event:?}"))
        .build()?;

    // GitHub waits only seconds for an answer, and the engine's calls block, so they have a
    // thread of their own.
    let (queue, reviewed) = mpsc::channel();
    std::thread::spawn(move || {
        for pr in reviewed {
            println!(
                "PR {pr}: {}",
                work(&engine, pr).unwrap_or_else(|error| error.to_string())
            );
        }
    });
    let receive = async move |headers: HeaderMap, body: Bytes| {
        if !is_signed(&key, &headers, &body) {
            return StatusCode::UNAUTHORIZED;
        }
        let event: Value = serde_json::from_slice(&body).unwrap_or_default();
        match event["pull_request"]["number"]
            .as_u64()
            .or(event["issue"]["number"].as_u64())
            .map(|pr| queue.send(pr))
        {
            Some(Ok(())) => StatusCode::ACCEPTED,
            Some(Err(_)) => StatusCode::SERVICE_UNAVAILABLE,
            None => StatusCode::NO_CONTENT,
        }
    };
    let listener = tokio::net::TcpListener::bind(
        std::env::args()
            .nth(1)
            .ok_or("usage: webhook ADDRESS:PORT")?,
    )
    .await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(
        listener,
        axum::Router::new().route("/", axum::routing::post(receive)),
    )
    .await?)
}

/// The comparison takes the same time however much of a signature is right.
fn is_signed(key: &hmac::Key, headers: &HeaderMap, body: &[u8]) -> bool {
    let digits = headers
        .get("x-hub-signature-256")
        .and_then(|value| value.as_bytes().strip_prefix(b"sha256="));
    digits
        .and_then(|digits| hex::decode(digits).ok())
        .is_some_and(|signature| hmac::verify(key, body, &signature).is_ok())
}

fn work(engine: &Engine, pr: u64) -> Result<String> {
    let Some(ticket) = engine.ticket_of(pr)? else {
        return Ok("not ours".into());
    };
    Ok(format!(
        "{ticket}: {}",
        engine
            .work(&ticket, WorkOptions::default())?
            .view
            .decision
            .action
    ))
}
