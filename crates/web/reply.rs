//! Runs the engine's calls, which block, and turns their errors into replies.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use qrspi::model::{Error, ErrorKind, Result};
use serde::Serialize;

/// An error, as the page shows it.
#[derive(Serialize)]
pub(super) struct Problem {
    message: String,
    hint: Option<String>,
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        Self {
            message: error.to_string(),
            hint: error.hint.clone(),
        }
    }
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|_| {
        Err(Error::failed("qrspi hit a fault of its own").hint("please report it"))
    })
}

pub(super) fn json(outcome: Result<impl Serialize>) -> Response {
    match outcome {
        Ok(value) => Json(value).into_response(),
        Err(error) => (status_of(&error), Json(Problem::from(&error))).into_response(),
    }
}

pub(super) fn status_of(error: &Error) -> StatusCode {
    match error.kind {
        ErrorKind::Usage | ErrorKind::Refused => StatusCode::BAD_REQUEST,
        ErrorKind::Stale => StatusCode::CONFLICT,
        ErrorKind::Transient | ErrorKind::Cancelled => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
