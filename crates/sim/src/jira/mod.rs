//! A simulated Jira on loopback, as Cloud or as Data Center. It has the one project `OPS`.

mod jql;
mod routes;
mod text;

use std::io;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use crate::http::{self, Server};

/// The token of the account `Ada`. Cloud takes it with any address as the user.
pub const TOKEN: &str = "jira-simulated-token";

/// The workflow's statuses. The last is of the category `done`.
pub const STATUSES: [&str; 6] = [
    "Backlog",
    "Selected for Development",
    "Design Review",
    "Plan Review",
    "Code Review",
    "Done",
];

/// The server. It stops when this is dropped.
pub struct Jira {
    site: Arc<Mutex<Site>>,
    _server: Server,
}

/// All that the server holds, for a test to read and change.
#[derive(Default)]
pub struct Site {
    /// The site's front page.
    pub url: String,
    /// Otherwise it is Data Center, under the path `/jira`.
    pub is_cloud: bool,
    /// `OPS-1` comes first.
    pub issues: Vec<Issue>,
    /// While this is set, searches see only so many issues.
    pub indexed: Option<usize>,
    /// The token is no longer good, and a request that has it is served as nobody's.
    pub token_has_lapsed: bool,
    /// Whether such a request gets a header that says so.
    pub tells_of_lapse: bool,
    /// No transition leads to these statuses.
    pub unreachable: Vec<String>,
    /// The next write takes effect, and its reply is lost.
    pub loses_next_reply: bool,
    /// Every request so far, as `{method, url, body}`.
    pub requests: Vec<Value>,
}

/// One issue.
#[derive(Clone, Default)]
pub struct Issue {
    /// Its title.
    pub summary: String,
    /// A document on Cloud, and wiki markup on Data Center.
    pub description: Value,
    /// One of [`STATUSES`].
    pub status: String,
    /// How it has ended.
    pub resolution: Option<String>,
    /// The name of whoever has it.
    pub assignee: Option<String>,
    /// Its labels.
    pub labels: Vec<String>,
    /// The type of each link to it, and the number of its inward issue.
    pub inward: Vec<(String, usize)>,
    /// Its remote links, as they were posted.
    pub remote_links: Vec<Value>,
    /// Each comment's kind of account, whether it is restricted, and its words.
    pub comments: Vec<(&'static str, bool, String)>,
    /// The content of each attached image.
    pub images: Vec<Vec<u8>>,
}

impl Jira {
    /// Starts serving on a free port.
    pub fn start(is_cloud: bool) -> io::Result<Self> {
        let (listener, url) = http::listen()?;
        let site = Arc::new(Mutex::new(Site {
            url: if is_cloud { url } else { url + "/jira" },
            is_cloud,
            ..Site::default()
        }));
        let shared = site.clone();
        let server = Server::start(listener, move |it| routes::serve(&mut shared.lock(), it))?;
        Ok(Self {
            site,
            _server: server,
        })
    }

    /// The site. No request is served while this is held.
    pub fn site(&self) -> MutexGuard<'_, Site> {
        self.site.lock()
    }
}
