//! What a person can do from the page. Each is one call of the engine, as a command is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{Path, State};
use axum::response::Response;
use qrspi::WholeReview;
use qrspi::model::{LayerName, LineComment, Oid, Result, ThreadId, TicketId, Verdict};
use serde::{Deserialize, Serialize};

use super::reply::{self, blocking};
use super::site::{Addressed, Site, ticket_path};

/// How long a reply waits for the board to show what was done.
const CATCH_UP: Duration = Duration::from_secs(3);

/// What the browser is to do next.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Next {
    /// Go to this path.
    Open(String),
    /// Ask this, and on a yes send the call again, with `confirmed` set to it.
    Confirm(String),
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(super) enum Steering {
    Select,
    Pause,
    Resume,
    Answer { message: String },
    Undo { confirmed: Option<String> },
    Abandon { confirmed: Option<String> },
}

#[derive(Deserialize)]
pub(super) struct SentReview {
    head: Oid,
    verdict: Verdict,
    message: String,
    comments: Vec<LineComment>,
    replies: Vec<(ThreadId, String)>,
    resolved: Vec<ThreadId>,
    discards: Vec<LayerName>,
}

#[derive(Deserialize)]
pub(super) struct NewTicket {
    repository: String,
    title: String,
    body: String,
    /// Present if the box was ticked.
    select: Option<String>,
}

/// What a call has done.
struct Done {
    next: Next,
    /// The ticket that it changed, with its repository's place.
    changed: Option<(usize, TicketId)>,
}

impl Done {
    fn changed(ticket: &Addressed<'_>) -> Self {
        Self {
            next: Next::Open(ticket.path()),
            changed: Some((ticket.place, ticket.id.clone())),
        }
    }
}

pub(super) async fn refresh(State(site): State<Arc<Site>>) -> Json<()> {
    for place in 0..site.repositories.len() {
        site.waker.look(place, None);
    }
    Json(())
}

pub(super) async fn steer(
    State(site): State<Arc<Site>>,
    Path((repository, ticket)): Path<(String, String)>,
    Json(steering): Json<Steering>,
) -> Response {
    call(site, move |site| {
        let ticket = site.ticket(&repository, &ticket)?;
        if let Some(question) = unconfirmed(&ticket, &steering)? {
            let next = Next::Confirm(question);
            return Ok(Done {
                next,
                changed: None,
            });
        }
        let engine = ticket.engine();
        let id = &ticket.id;
        match steering {
            Steering::Select => engine.select(id)?,
            Steering::Pause => engine.pause(id)?,
            Steering::Resume => _ = engine.resume(id)?,
            Steering::Answer { message } => engine.answer(id, &message)?,
            Steering::Undo { .. } => _ = engine.undo(id, false)?,
            Steering::Abandon { .. } => _ = engine.abandon(id, false)?,
        }
        Ok(Done::changed(&ticket))
    })
    .await
}

/// The question to ask first, unless the user has said yes to these very words.
fn unconfirmed(ticket: &Addressed<'_>, steering: &Steering) -> Result<Option<String>> {
    let engine = ticket.engine();
    let id = &ticket.id;
    let (question, confirmed) = match steering {
        Steering::Undo { confirmed } => {
            let last = engine.undo(id, true)?;
            (format!("Undo “{last}”, and pause {id}?"), confirmed)
        }
        Steering::Abandon { confirmed } => {
            let mut question = format!("Abandon {id}?");
            let layers = engine.abandon(id, true)?;
            if !layers.is_empty() {
                let layers = LayerName::list(&layers);
                question += &format!(" The PRs and branches of {layers} go; the commits are kept.");
            }
            (question, confirmed)
        }
        _ => return Ok(None),
    };
    Ok((confirmed.as_ref() != Some(&question)).then_some(question))
}

pub(super) async fn review(
    State(site): State<Arc<Site>>,
    Path((repository, ticket, layer)): Path<(String, String, String)>,
    Json(sent): Json<SentReview>,
) -> Response {
    call(site, move |site| {
        let ticket = site.ticket(&repository, &ticket)?;
        let review = WholeReview {
            layer: layer.parse()?,
            head: sent.head,
            verdict: sent.verdict,
            message: sent.message,
            comments: sent.comments,
            replies: sent.replies,
            resolved: sent.resolved,
            discards: sent.discards,
        };
        let outcome = ticket.engine().send_review(&ticket.id, &review);
        // A refusal may mean that the board is behind.
        outcome.inspect_err(|_| site.waker.look(ticket.place, Some(&ticket.id)))?;
        Ok(Done::changed(&ticket))
    })
    .await
}

pub(super) async fn new_ticket(
    State(site): State<Arc<Site>>,
    Json(new): Json<NewTicket>,
) -> Response {
    call(site, move |site| {
        let (place, repository) = site.repository(&new.repository)?;
        let id = repository.engine.new_ticket(&new.title, &new.body)?;
        let next = Next::Open(ticket_path(repository, &id));
        if new.select.is_none() {
            return Ok(Done {
                next,
                changed: None,
            });
        }
        let selected = repository.engine.select(&id);
        selected.map_err(|error| error.while_doing(format!("{id} was made, but not selected")))?;
        let changed = Some((place, id));
        Ok(Done { next, changed })
    })
    .await
}

/// Runs `work`, has the scheduler look at what it changed, and replies once the board shows that.
async fn call(
    site: Arc<Site>,
    work: impl FnOnce(&Site) -> Result<Done> + Send + 'static,
) -> Response {
    let shared = site.clone();
    let done = blocking(move || work(&shared)).await;
    if let Ok(Done {
        changed: Some((place, ticket)),
        ..
    }) = &done
    {
        let asked_at = Some(Instant::now());
        let mut versions = site.board.versions();
        site.waker.look(*place, Some(ticket));
        let is_behind = || site.board.entry(*place, ticket).and_then(|it| it.updated) < asked_at;
        let catch_up = async { while is_behind() && versions.changed().await.is_ok() {} };
        let _ = tokio::time::timeout(CATCH_UP, catch_up).await;
    }
    reply::json(done.map(|done| done.next))
}
