//! An issue's comments, and the images that were uploaded to it.

use std::sync::LazyLock;

use qrspi_model::{Discussion, Result, TicketComment, TicketId, is_marked};
use regex::Regex;
use serde::Deserialize;
use url::Url;

use super::Issues;
use super::records::Actor;
use crate::discussion::{Found, MAX_IMAGE_BYTES};
use crate::github::queries::{IssueDiscussion, issue_discussion};

/// Where GitHub keeps uploaded images. Their addresses are signed or public, and get no token.
const STORES: [&str; 2] = [
    "https://private-user-images.githubusercontent.com/",
    "https://user-images.githubusercontent.com/",
];

/// The same, as paths on the server itself.
const PATHS: [&str; 2] = ["/user-attachments/assets/", "/storage/user/"];

/// GitHub wrote the HTML, so its tags have one form, and a `<` in people's text is escaped.
static IMAGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"<img\b[^>]*?\ssrc="([^"]+)""#).expect("the pattern is sound"));

#[derive(Deserialize)]
struct Issue {
    #[serde(rename = "bodyHTML")]
    html: String,
    comments: Comments,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Comments {
    total_count: usize,
    nodes: Vec<Comment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Comment {
    author: Option<Actor>,
    body: String,
    #[serde(rename = "bodyHTML")]
    html: String,
    is_minimized: bool,
}

impl Issues {
    pub(super) fn read_discussion(&self, id: &TicketId) -> Result<Discussion> {
        let (owner, repo) = self.github.names();
        let variables = issue_discussion::Variables {
            owner,
            repo,
            number: id.number().into(),
        };
        let issue: Issue = self.query_part::<IssueDiscussion, _>(variables, "/issue")?;
        let has_older = issue.comments.total_count > issue.comments.nodes.len();
        let mut comments = Vec::new();
        for node in issue.comments.nodes {
            if let Some(author) = node.author.filter(|it| it.kind == "User")
                && !node.is_minimized
                && !is_marked(&node.body)
                && self.trusts(Some(&author))?
            {
                let comment = TicketComment {
                    author: author.login,
                    body: node.body,
                };
                comments.push((comment, self.uploads_in(&node.html)));
            }
        }
        let found = Found {
            images_in_description: self.uploads_in(&issue.html),
            comments,
            has_older,
        };
        found.within_limits(|url| {
            let github = &self.github;
            let is_own_server = url.origin() == github.web.origin();
            let credentials = is_own_server.then_some(&*github.credentials);
            github.transport.download(url, credentials, MAX_IMAGE_BYTES)
        })
    }

    fn uploads_in(&self, html: &str) -> Vec<Url> {
        let is_upload = |url: &Url| {
            let is_own_server = url.origin() == self.github.web.origin();
            STORES.iter().any(|store| url.as_str().starts_with(store))
                || (is_own_server && PATHS.iter().any(|path| url.path().starts_with(path)))
        };
        let addresses = IMAGE.captures_iter(html);
        let urls = addresses.filter_map(|found| Url::parse(&found[1].replace("&amp;", "&")).ok());
        urls.filter(is_upload).collect()
    }
}
