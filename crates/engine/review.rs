//! A person's verdicts, given through qrspi.

use qrspi_agent::Code;
use qrspi_io::text;
use qrspi_model::{
    Error, LayerName, LayerState, LayerStatus, NewReview, PrRef, PullRequest, Result, ThreadId,
    TicketId, Verdict, is_marked,
};

use crate::{Engine, View};

/// What a hosted forge takes, about.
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

impl View {
    /// The layers with an open PR, bottom first.
    pub fn open_layers(&self) -> impl Iterator<Item = (&LayerStatus, &PrRef, &PullRequest)> {
        let open = self
            .decision
            .layers
            .iter()
            .zip(&self.snapshot.layers)
            .filter(|(layer, _)| layer.state == LayerState::Open);
        open.filter_map(|(layer, facts)| Some((layer, layer.pr.as_ref()?, facts.pr.as_ref()?)))
    }

    /// The layer called `name`, or else every one that is not approved.
    pub fn to_review(
        &self,
        name: Option<LayerName>,
    ) -> Result<Vec<(&LayerStatus, &PrRef, &PullRequest)>> {
        let is_wanted =
            |layer: &LayerStatus| name.map_or(!layer.approved, |name| layer.name == name);
        let wanted: Vec<_> = self
            .open_layers()
            .filter(|(layer, ..)| is_wanted(layer))
            .collect();
        match name {
            Some(name) if wanted.is_empty() => {
                Err(self.nothing_to_review(&format!("{name} has no open PR")))
            }
            _ => Ok(wanted),
        }
    }

    fn nothing_to_review(&self, why: &str) -> Error {
        let ticket = &self.snapshot.ticket;
        let open: Vec<_> = self
            .open_layers()
            .map(|(layer, ..)| layer.name.to_string())
            .collect();
        Error::usage(format!("{ticket}: {why}")).hint(if open.is_empty() {
            format!("`qrspi status {ticket}` shows what comes next")
        } else {
            format!("name a layer with --layer: {}", open.join(", "))
        })
    }

    fn thread(&self, id: &ThreadId) -> Result<&PrRef> {
        let holder = self
            .open_layers()
            .find(|(.., read)| read.threads.iter().any(|thread| thread.id == *id));
        holder.map(|(_, pr, _)| pr).ok_or_else(|| {
            let ticket = &self.snapshot.ticket;
            Error::usage(format!("{ticket} has no thread {id} on an open PR"))
                .hint(format!("`qrspi review {ticket}` shows the threads"))
        })
    }
}

impl Engine {
    /// Gives a review, and says which layers, at which heads, got it.
    pub fn review(&self, ticket: &TicketId, request: &ReviewRequest) -> Result<Vec<LayerStatus>> {
        self.refuse_agents()?;
        check_message(
            &request.message,
            request.verdict == Verdict::Approve && request.at.is_none(),
        )?;
        let view = self.judge(self.snapshot(ticket)?);
        let mut layers = view.to_review(request.layer)?;
        if let Some((path, line)) = &request.at {
            layers = self.holding(&view, request.layer, path, *line)?;
        }
        if layers.is_empty() {
            return Err(view.nothing_to_review("nothing awaits review"));
        }
        if let Some(head) = &request.head {
            layers.retain(|(layer, ..)| layer.head.is_named_by(head));
            if layers.is_empty() {
                let error = Error::usage(format!(
                    "{head} is not the head of a layer that awaits this review"
                ));
                return Err(error.hint(format!(
                    "it may have changed; read it again with `qrspi review {ticket}`"
                )));
            }
        }
        for (layer, pr, read) in &layers {
            let head = layer.head.clone();
            let at = request.at.clone();
            let review = NewReview {
                verdict: request.verdict,
                head,
                body: request.message.trim().into(),
                at,
            };
            if read.author.is_viewer
                && view.snapshot.forge.refuses_self_review
                && request.verdict != Verdict::Comment
            {
                self.review_own(pr, review)?;
            } else {
                self.forge.review(pr, &review)?;
            }
        }
        Ok(layers
            .into_iter()
            .map(|(layer, ..)| layer.clone())
            .collect())
    }

    /// Adds a comment to a thread.
    pub fn reply(&self, ticket: &TicketId, thread: &ThreadId, message: &str) -> Result<()> {
        self.refuse_agents()?;
        check_message(message, false)?;
        self.forge.comment(
            self.judge(self.snapshot(ticket)?).thread(thread)?,
            Some(thread),
            message.trim(),
        )
    }

    /// Marks a thread as settled.
    pub fn resolve_thread(&self, ticket: &TicketId, thread: &ThreadId) -> Result<()> {
        self.refuse_agents()?;
        self.forge
            .resolve_thread(self.judge(self.snapshot(ticket)?).thread(thread)?, thread)
    }

    /// A hosted forge takes no verdict from a PR's author, so it goes as a comment that opens with a command.
    fn review_own(&self, pr: &PrRef, mut review: NewReview) -> Result<()> {
        if !self.policy.solo {
            return Err(Error::usage(format!(
                "PR {} is your own, and the forge takes no verdict from its author",
                pr.number
            ))
            .hint("have somebody else review it, or set `solo = true` in .qrspi/config.toml"));
        }
        let command = match review.verdict {
            Verdict::Approve => format!("/approve {}", review.head.short()),
            _ => "/request-changes".into(),
        };
        review.verdict = Verdict::Comment;
        if review.at.is_some() {
            self.forge.review(pr, &review)?;
            review.at = None;
            review.body = String::new();
        }
        self.forge.review(
            pr,
            &NewReview {
                body: format!("{command}\n\n{}", review.body).trim().into(),
                ..review
            },
        )
    }

    /// The one layer that a comment on `path` is for: the named one, or else the highest that changes the file.
    fn holding<'a>(
        &self,
        view: &'a View,
        name: Option<LayerName>,
        path: &str,
        line: u32,
    ) -> Result<Vec<(&'a LayerStatus, &'a PrRef, &'a PullRequest)>> {
        let objects = self.repo.objects();
        let mut holder = None;
        for open in view
            .open_layers()
            .filter(|(layer, ..)| name.is_none_or(|name| layer.name == name))
        {
            let mut spans = view
                .snapshot
                .layers
                .iter()
                .filter(|facts| facts.name == open.0.name)
                .map(|facts| &facts.span);
            let changed = spans.next().map_or(Ok(Vec::new()), |span| {
                objects.changed_paths(&span.base, &span.head)
            })?;
            if name.is_some() || changed.iter().any(|changed| changed == path) {
                holder = Some(open);
            }
        }
        let lines =
            holder.and_then(|(layer, ..)| self.shelf(&view.snapshot, &layer.head).lines_in(path));
        match lines {
            Some(lines) if (1..=lines).contains(&(line as usize)) => Ok(Vec::from_iter(holder)),
            Some(lines) => Err(Error::usage(format!("{path} has no line {line}"))
                .hint(format!("it has {lines} lines"))),
            None => Err(Error::usage(format!(
                "{} is not a file under review",
                text::one_line(path, 200)
            ))
            .hint(format!(
                "give its path from the repository's root, like {}:3",
                view.snapshot.ticket.artifact("design.md")
            ))),
        }
    }
}

fn check_message(message: &str, may_be_empty: bool) -> Result<()> {
    if message.trim().is_empty() && !may_be_empty {
        return Err(
            Error::usage("the agent needs to be told what you want").hint("say it with -m TEXT")
        );
    }
    if message.len() > MAX_MESSAGE_BYTES {
        return Err(
            Error::usage(format!("the message is over {MAX_MESSAGE_BYTES} bytes"))
                .hint("split it into several comments"),
        );
    }
    if is_marked(message.trim()) {
        return Err(Error::usage(
            "the message opens with qrspi's own marker, and would be ignored",
        )
        .hint("leave that line out"));
    }
    Ok(())
}
