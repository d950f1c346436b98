//! What qrspi reaches over HTTP: the forges GitHub, Gitea and GitLab, and the trackers Linear, Jira,
//! and the issues of GitHub and Gitea.
//!
//! [`registry`] finds a service by its name or by a remote's host, and connects to it. Everything
//! about one service is in its folder.
//!
//! Each client implements the model's blocking traits. Its requests run on a private runtime, so it
//! can be built, called and dropped inside a host's own.

mod authors;
mod discussion;
mod gaps;
pub mod gitea;
pub mod github;
mod gitlab;
mod http;
mod issue_text;
mod jira;
pub mod linear;
mod placeholder;
pub mod registry;
mod remote;
mod service;
mod settings;
mod text;
mod unchanged;
mod webhooks;

pub use self::http::{HttpError, Network, Warn};
pub use remote::Remote;
pub use service::{Connection, ForgeConfig, GitLogin, HostedForge, StatusNames, TrackerConfig};
pub use settings::Settings;
pub use webhooks::read_webhook;
