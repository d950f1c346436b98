//! The addresses of the site. What changes anything is a POST of JSON, and is in `calls`.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use minijinja::context;
use qrspi::model::Result;
use serde::Deserialize;

use super::calls;
use super::pages::{self, Page};
use super::render::{colors, templates::Templates};
use super::reply::{self, Problem, blocking};
use super::site::Site;

const MAX_BODY_BYTES: usize = 1 << 20;

/// A browser that waits for a change is answered after this long regardless.
const LONGEST_WAIT: Duration = Duration::from_secs(25);

const SCRIPT: &str = "text/javascript";

/// The name, type and content of each.
const ASSETS: [(&str, &str, &str); 8] = [
    ("style.css", "text/css", include_str!("assets/style.css")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("shared.js", SCRIPT, include_str!("assets/shared.js")),
    ("page.js", SCRIPT, include_str!("assets/page.js")),
    ("review.js", SCRIPT, include_str!("assets/review.js")),
    ("drafts.js", SCRIPT, include_str!("assets/drafts.js")),
    ("lines.js", SCRIPT, include_str!("assets/lines.js")),
    ("colors.js", SCRIPT, include_str!("assets/colors.js")),
];

type Shared = State<Arc<Site>>;
type Drawing = Extension<Arc<Templates>>;
type Three = Path<(String, String, String)>;

pub(super) fn router(site: Arc<Site>, root: &str) -> Router {
    Router::new()
        .route("/", get(inbox))
        .route("/backlog", get(backlog))
        .route("/assets/{name}", get(asset))
        .route("/changes", get(changes))
        .route("/refresh", post(calls::refresh))
        .route("/tickets", post(calls::new_ticket))
        .route("/r/{repository}/colors", get(colors))
        .route("/r/{repository}/{ticket}", get(ticket).post(calls::steer))
        .route(
            "/r/{repository}/{ticket}/transcripts/{name}",
            get(transcript),
        )
        .route(
            "/r/{repository}/{ticket}/{layer}",
            get(review).post(calls::review),
        )
        .route("/r/{repository}/{ticket}/{layer}/standing", get(standing))
        .layer(Extension(Arc::new(Templates::new(root))))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(site)
}

async fn inbox(site: Shared, templates: Drawing) -> Response {
    draw(site, templates, |site| Ok(pages::inbox::page(site))).await
}

async fn backlog(
    site: Shared,
    templates: Drawing,
    Query(shown): Query<pages::backlog::Shown>,
) -> Response {
    draw(site, templates, move |site| {
        pages::backlog::page(site, &shown)
    })
    .await
}

async fn ticket(site: Shared, templates: Drawing, Path(path): Path<(String, String)>) -> Response {
    let page = move |site: &Site| pages::ticket::page(&site.ticket(&path.0, &path.1)?);
    draw(site, templates, page).await
}

async fn transcript(site: Shared, templates: Drawing, Path(path): Three) -> Response {
    let page =
        move |site: &Site| pages::ticket::transcript(&site.ticket(&path.0, &path.1)?, &path.2);
    draw(site, templates, page).await
}

async fn review(
    site: Shared,
    templates: Drawing,
    Path((repository, ticket, layer)): Three,
    Query(shown): Query<pages::review::Shown>,
) -> Response {
    let page = move |site: &Site| {
        pages::review::page(&site.ticket(&repository, &ticket)?, layer.parse()?, &shown)
    };
    draw(site, templates, page).await
}

async fn standing(State(site): Shared, Path((repository, ticket, layer)): Three) -> Response {
    let read = move || {
        let view = site.ticket(&repository, &ticket)?.view()?;
        Ok(pages::review::standing(&view, layer.parse()?))
    };
    reply::json(blocking(read).await)
}

async fn colors(
    State(site): Shared,
    Path(repository): Path<String>,
    Query(file): Query<colors::File>,
) -> Response {
    let read = move || colors::of(&site.repository(&repository)?.1.engine, file);
    reply::json(blocking(read).await)
}

async fn asset(Path(name): Path<String>) -> Response {
    let Some((_, kind, content)) = ASSETS.into_iter().find(|asset| asset.0 == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    // The token in their address is new for each start, and so for each release.
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CACHE_CONTROL, "private, max-age=86400"),
    ];
    (headers, content).into_response()
}

#[derive(Deserialize)]
struct Seen {
    after: u64,
}

/// Answers with the board's version, once that is newer than the one seen.
async fn changes(State(site): Shared, Query(seen): Query<Seen>) -> Json<u64> {
    let mut versions = site.board.versions();
    let change = versions.wait_for(|version| *version != seen.after);
    let _ = tokio::time::timeout(LONGEST_WAIT, change).await;
    Json(*versions.borrow())
}

async fn draw(
    State(site): Shared,
    Extension(templates): Drawing,
    page: impl FnOnce(&Site) -> Result<Page> + Send + 'static,
) -> Response {
    let drawn = blocking(move || {
        // This is read first, so that a change while the page is drawn is not missed.
        let version = *site.board.versions().borrow();
        let (status, page) = match page(&site) {
            Ok(page) => (StatusCode::OK, page),
            Err(error) => {
                let values = context! { error => Problem::from(&error) };
                (reply::status_of(&error), Page::new("error.html", values))
            }
        };
        let values = context! { version, ..page.values };
        Ok((status, Html(templates.render(page.template, values)?)))
    });
    match drawn.await {
        Ok(page) => page.into_response(),
        Err(error) => (reply::status_of(&error), error.to_string()).into_response(),
    }
}
