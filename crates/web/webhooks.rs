//! Takes webhooks. One can only make the scheduler look sooner.

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use qrspi::model::Secret;
use qrspi::{Waker, read_webhook};

const MAX_BODY_BYTES: usize = 2 << 20;

pub(super) fn router(waker: Waker, secrets: Vec<Secret>) -> Router {
    let receive = async move |headers: HeaderMap, body: Bytes| {
        let header = |name: &str| headers.get(name)?.to_str().ok();
        match read_webhook(&secrets, header, &body) {
            Ok(notice) => {
                notice.into_iter().for_each(|it| waker.notice(it));
                // Linear takes no other status for a success.
                (StatusCode::OK, String::new())
            }
            Err(error) => (StatusCode::UNAUTHORIZED, error.to_string()),
        }
    };
    Router::new()
        .fallback(post(receive))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}
