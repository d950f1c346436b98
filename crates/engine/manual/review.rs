//! Carries out `qrspi review`: a person's verdicts and comments, given through qrspi.

use std::collections::BTreeMap;

use qrspi_io::text;
use qrspi_model::{
    Error, Granted, LayerName, LayerStatus, LineComment, NewReview, Oid, PrRef, Request, Result,
    Shown, Span, ThreadId, TicketId, Verdict, VerdictRequest, is_marked,
};
use qrspi_persist::ArtifactStore;

use super::requests::{ask, unexpected_grant};
use crate::engine::Engine;
use crate::view::{OpenLayer, TicketView};

/// This is about what a hosted forge takes.
const MAX_MESSAGE_BYTES: usize = 60_000;

/// A review to give.
#[derive(Clone, Debug)]
pub struct ReviewRequest {
    /// What the reviewer decides.
    pub verdict: Verdict,
    /// What they write.
    pub message: String,
    /// The layer; if none, every one that waits for review.
    pub layer: Option<LayerName>,
    /// The file and line that the message is about.
    pub at: Option<(String, u32)>,
    /// The head that they read, or its start. The review is refused if the layer has moved on.
    pub head: Option<String>,
}

impl Engine {
    /// Gives a review, and says which layers got it, at which heads.
    pub fn review(&self, ticket: &TicketId, request: &ReviewRequest) -> Result<Vec<LayerStatus>> {
        self.runner.refuse_agents()?;
        let may_be_empty = request.verdict == Verdict::Approve && request.at.is_none();
        let body = self.checked_message(&request.message, may_be_empty)?;
        let view = self.read(ticket)?;
        let layers = self.layers_to_review(&view, request)?;
        for open in &layers {
            let review = NewReview {
                verdict: request.verdict,
                head: open.status.head.clone(),
                body: body.clone(),
                at: request.at.clone(),
            };
            self.submit(&view, *open, review, &[])?;
        }
        Ok(layers.iter().map(|open| open.status.clone()).collect())
    }

    /// Notes that the user has been shown `layers` as `view` has them. Their later verdict is then
    /// refused if its layer has changed or appeared since.
    pub fn note_shown(&self, view: &TicketView, layers: &[LayerName]) -> Result<()> {
        let earlier = self.shown(view);
        let is_first_time = earlier.is_none();
        let mut shown = earlier.unwrap_or_default();
        for (status, facts) in view.decision.layers.iter().zip(&view.snapshot.layers) {
            if layers.contains(&status.name) || (is_first_time && status.pr.is_some()) {
                let head = facts.span.head.clone();
                let content = facts.content.clone();
                shown.insert(status.name, Shown { head, content });
            }
        }
        self.repo()
            .state()
            .set_shown(&view.snapshot.ticket, &self.reviewer(), shown)
    }

    /// The patch to the documents of `layer` since the user was last shown it; empty if they never
    /// were.
    pub fn news_in_documents(&self, view: &TicketView, layer: LayerName) -> Result<String> {
        let objects = self.repo().objects();
        let shown = self.shown(view).and_then(|mut all| all.remove(&layer));
        let heads = shown.zip(view.snapshot.layer(layer));
        let Some((shown, now)) = heads.filter(|(shown, _)| objects.has(&shown.head)) else {
            return Ok(String::new());
        };
        let documents_at = |head: &Oid| {
            let texts = ArtifactStore::new(self.repo(), &view.snapshot, head).of_layer(layer)?;
            let texts: Vec<_> = texts
                .iter()
                .map(|(name, text)| (format!("{name}.md"), text))
                .collect();
            let files = texts
                .iter()
                .map(|(name, text)| (name.as_str(), Some(text.as_bytes())));
            objects.with_files(None, files)
        };
        let span = Span {
            base: documents_at(&shown.head)?,
            head: documents_at(&now.span.head)?,
        };
        objects.diff(&span, &[])
    }

    /// Adds a comment to a thread.
    pub fn reply(&self, ticket: &TicketId, thread: &ThreadId, message: &str) -> Result<()> {
        self.runner.refuse_agents()?;
        let body = self.checked_message(message, false)?;
        let view = self.read(ticket)?;
        self.services
            .forge
            .comment(pr_with_thread(&view, thread)?, Some(thread), &body)
    }

    /// Marks a thread as settled.
    pub fn resolve_thread(&self, ticket: &TicketId, thread: &ThreadId) -> Result<()> {
        self.runner.refuse_agents()?;
        let view = self.read(ticket)?;
        self.services
            .forge
            .resolve_thread(pr_with_thread(&view, thread)?, thread)
    }

    pub(super) fn layers_to_review<'a>(
        &self,
        view: &'a TicketView,
        request: &ReviewRequest,
    ) -> Result<Vec<OpenLayer<'a>>> {
        let mut layers = view.to_review(request.layer)?;
        if let Some((path, line)) = &request.at {
            layers = vec![self.layer_with_line(view, request.layer, path, *line)?];
        }
        if layers.is_empty() {
            return Err(view.nothing_to_review("nothing awaits review"));
        }
        if let Some(head) = &request.head {
            layers.retain(|open| open.status.head.is_named_by(head));
            if layers.is_empty() {
                let ticket = &view.snapshot.ticket;
                let message = format!("{head} is not the head of a layer that awaits this review");
                return Err(Error::usage(message).hint(format!(
                    "it may have changed; read it again with `qrspi review {ticket}`"
                )));
            }
        }
        let asked = Request::Verdict(VerdictRequest {
            verdict: request.verdict,
            layers: layers.iter().map(|open| open.status.name).collect(),
            reviewer: self.reviewer(),
            is_named: request.layer.is_some(),
            // A reviewer who names the head has said what they read.
            shown: self.shown(view).filter(|_| request.head.is_none()),
        });
        let Granted::Layers(granted) = ask(view, &asked)? else {
            return Err(unexpected_grant());
        };
        layers.retain(|open| granted.contains(&open.status.name));
        if request.verdict != Verdict::Comment
            && let Some(own) = layers.iter().find(|open| !view.takes_verdict(**open))
        {
            let number = own.pr_ref.number;
            let message =
                format!("PR {number} is your own, and the forge takes no verdict from its author");
            return Err(Error::usage(message)
                .hint("have somebody else review it, or set `solo = true` in .qrspi/config.toml"));
        }
        Ok(layers)
    }

    fn shown(&self, view: &TicketView) -> Option<BTreeMap<LayerName, Shown>> {
        self.repo()
            .state()
            .shown(&view.snapshot.ticket, &self.reviewer())
    }

    /// Several people may review from one clone.
    pub(crate) fn reviewer(&self) -> String {
        self.repo()
            .identity()
            .map(|it| it.email)
            .unwrap_or_default()
    }

    /// The layer that a comment on a line of `path` is for: the one called `name`, or else the
    /// highest that changes the file.
    pub(super) fn layer_with_line<'a>(
        &self,
        view: &'a TicketView,
        name: Option<LayerName>,
        path: &str,
        line: u32,
    ) -> Result<OpenLayer<'a>> {
        let objects = self.repo().objects();
        let mut found = None;
        for open in view.open_layers() {
            let is_meant = match name {
                Some(name) => open.status.name == name,
                None => objects
                    .changed_paths(&open.span.base, &open.span.head)?
                    .iter()
                    .any(|it| it == path),
            };
            if is_meant {
                found = Some(open);
            }
        }
        let line_count = |open: OpenLayer<'_>| {
            ArtifactStore::new(self.repo(), &view.snapshot, &open.status.head).line_count(path)
        };
        let Some((open, lines)) = found.zip(found.and_then(line_count)) else {
            let example = view.snapshot.ticket.artifact("design.md");
            return Err(Error::usage(format!(
                "{} is not a file under review",
                text::one_line(path, 200)
            ))
            .hint(format!(
                "give its path from the repository's root, like {example}:3"
            )));
        };
        if !(1..=lines).contains(&(line as usize)) {
            return Err(Error::usage(format!("{path} has no line {line}"))
                .hint(format!("it has {lines} lines")));
        }
        Ok(open)
    }

    pub(super) fn submit(
        &self,
        view: &TicketView,
        open: OpenLayer<'_>,
        mut review: NewReview,
        comments: &[LineComment],
    ) -> Result<()> {
        let forge = &self.services.forge;
        if review.verdict == Verdict::Comment || !view.is_own_pr(open) {
            return forge.review_with(open.pr_ref, &review, comments);
        }
        // A hosted forge takes no verdict from a PR's author, so it goes as a comment that opens
        // with a command. That does not count inside a thread, so threads go first, by themselves.
        let prefix = view.snapshot.forge.command_prefix();
        let command = match review.verdict {
            Verdict::Approve => format!("{prefix}approve {}", review.head.short()),
            _ => format!("{prefix}request-changes"),
        };
        let (summary, comments) = review.parts(comments);
        let body = format!("{command}\n\n{summary}").trim().into();
        review = NewReview {
            verdict: Verdict::Comment,
            body: String::new(),
            at: None,
            ..review
        };
        if !comments.is_empty() {
            forge.review_with(open.pr_ref, &review, &comments)?;
        }
        forge.review(open.pr_ref, &NewReview { body, ..review })
    }

    /// `message` as it is posted.
    pub(super) fn checked_message(&self, message: &str, may_be_empty: bool) -> Result<String> {
        if message.len() > MAX_MESSAGE_BYTES {
            return Err(
                Error::usage(format!("the message is over {MAX_MESSAGE_BYTES} bytes"))
                    .hint("split it into several comments"),
            );
        }
        let message = message.trim();
        if message.is_empty() && !may_be_empty {
            return Err(Error::usage("the agent needs to be told what you want")
                .hint("say it with -m TEXT"));
        }
        if is_marked(message) {
            return Err(Error::usage(
                "the message opens with qrspi's own marker, and would be ignored",
            )
            .hint("leave that line out"));
        }
        Ok(self.runner.redact_and_warn(message))
    }
}

fn pr_with_thread<'a>(view: &'a TicketView, id: &ThreadId) -> Result<&'a PrRef> {
    let has_it = |open: &OpenLayer<'_>| open.pr.threads.iter().any(|thread| thread.id == *id);
    let open = view.open_layers().find(has_it).ok_or_else(|| {
        let ticket = &view.snapshot.ticket;
        Error::usage(format!("{ticket} has no thread {id} on an open PR"))
            .hint(format!("`qrspi review {ticket}` shows the threads"))
    })?;
    Ok(open.pr_ref)
}
