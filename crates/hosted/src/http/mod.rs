//! HTTP as every hosted service needs it. Nothing in this folder knows any one service.
//!
//! A service describes itself as an [`Api`], and sends each [`Request`] through its [`Transport`],
//! which holds the rules for retries and rate limits and gives back a [`Reply`].

mod api;
mod client;
mod error;
mod limits;
mod network;
pub(crate) mod paging;
pub(crate) mod parallel;
mod reply;
mod request;
mod transport;

pub(crate) use api::{Api, Credentials};
pub use error::HttpError;
pub(crate) use error::{ACCESS_HINT, UNKNOWN_OUTCOME_HINT, try_later};
pub(crate) use limits::Allowance;
pub use network::{Network, Warn};
pub(crate) use reply::Reply;
pub(crate) use request::{Effect, Keep, Request};
pub(crate) use reqwest::Method;
pub(crate) use transport::Transport;
