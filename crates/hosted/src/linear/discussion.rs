//! An issue's comments, and the images that were uploaded to it.

use std::sync::LazyLock;

use qrspi_model::{Discussion, Result, TicketComment, TicketId};
use regex::Regex;
use url::Url;

use super::queries::{self, discussion};
use super::{API_URL, Linear};
use crate::discussion::{Found, MAX_IMAGE_BYTES};

const UPLOADS: &str = "https://uploads.linear.app/";

static IMAGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"!\[[^\]]*\]\(<?([^\s)>]+)").expect("the pattern is sound"));

impl Linear {
    pub(super) fn read_discussion(&self, id: &TicketId) -> Result<Discussion> {
        let variables = discussion::Variables { id: id.to_string() };
        let issue = self.query::<queries::Discussion>(variables)?.issue;
        let mut nodes = issue.comments.nodes;
        nodes.sort_by(|a, b| a.created_at.cmp(&b.created_at));
        let mut comments = Vec::new();
        for node in nodes {
            let is_direct = node.bot_actor.is_none() && node.external_user.is_none();
            if let Some(member) = node.user.filter(|it| is_direct && !it.app && !it.guest) {
                let images = self.uploads_in(&node.body);
                let comment = TicketComment {
                    author: member.display_name,
                    body: node.body,
                };
                comments.push((comment, images));
            }
        }
        let found = Found {
            images_in_description: self.uploads_in(&issue.description.unwrap_or_default()),
            comments,
            has_older: issue.comments.page_info.has_next_page,
        };
        found.within_limits(|url| {
            self.transport
                .download(url, Some(&self.auth), MAX_IMAGE_BYTES)
        })
    }

    /// The images in `markdown` that are in Linear's own store, which alone may get the token.
    fn uploads_in(&self, markdown: &str) -> Vec<Url> {
        let store = match self.url.as_str() {
            API_URL => Url::parse(UPLOADS),
            other => Url::parse(other).and_then(|api| api.join("/uploads/")),
        };
        let is_in_store = |url: &Url| {
            let store = store.as_ref();
            store.is_ok_and(|store| url.as_str().starts_with(store.as_str()))
        };
        let addresses = IMAGE.captures_iter(markdown);
        let urls = addresses.filter_map(|found| Url::parse(&found[1]).ok());
        urls.filter(is_in_store).collect()
    }
}
