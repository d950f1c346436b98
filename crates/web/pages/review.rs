//! One layer, to read and to review.

use minijinja::{Value, context};
use qrspi::model::{Comment, Error, LayerName, Result, Span, Thread};
use qrspi::{OpenLayer, TicketView};
use serde::Deserialize;

use super::page::Page;
use super::standing;
use crate::ui::notes;
use crate::web::render::{diff, markdown};
use crate::web::site::Addressed;

#[derive(Deserialize)]
pub struct Shown {
    #[serde(default)]
    show: Part,
    /// The page of the diff, counted from 1.
    page: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    /// The documents rendered, and a diff of the rest.
    #[default]
    All,
    /// A diff of everything.
    Source,
    /// A diff from what the user last reviewed.
    New,
}

pub fn page(ticket: &Addressed<'_>, layer: LayerName, shown: &Shown) -> Result<Page> {
    let engine = ticket.engine();
    let view = ticket.view()?;
    let snapshot = &view.snapshot;
    let record = snapshot.ledger().and_then(|ledger| ledger.layer(layer));
    let open = open_layer(&view, layer);
    let span = snapshot.span_of(layer).ok_or_else(|| {
        Error::usage(format!("{} has no {layer}", ticket.id)).hint("it may have been discarded")
    })?;
    let news = match open {
        Some(open) => engine.since_last_review(&view, open)?,
        None => None,
    };
    let (part, diffed) = match (shown.show, &news) {
        (Part::New, Some(news)) => (Part::New, news),
        (Part::New, None) => (Part::All, span),
        (part, _) => (part, span),
    };

    let mut files = engine.file_changes(diffed)?;
    files.retain(|file| file.path() != snapshot.ticket.revision_log(layer));
    let mut documents = Vec::new();
    let artifacts = engine.artifacts(snapshot, layer)?;
    // The last document of a layer is the one that decides.
    for (name, text) in artifacts.iter().rev().filter(|_| part == Part::All) {
        let path = snapshot.ticket.artifact(&format!("{name}.md"));
        // A slice's logs are not in its commits, and so take no comment on a line.
        let is_committed = files.extract_if(.., |it| it.path() == path).count() > 0;
        let blocks = markdown::blocks(text);
        documents.push(context! { name, path, blocks, is_committed });
    }

    let values = context! {
        path => ticket.path(),
        repository => ticket.repository.name,
        checkout => engine.checkout().to_string_lossy(),
        id => ticket.id,
        title => view.title,
        layer,
        layers => standing::of_layers(&view),
        head => span.head,
        standing => standing(&view, layer),
        part,
        has_news => news.as_ref().map(|Span { base, head }| base != head),
        documents,
        diff => diff::page(engine, &files, shown.page.unwrap_or(1))?,
        message => record.and_then(|it| it.message.as_ref()),
        failing => record.and_then(|it| it.failing.as_ref()),
        marks => record.map(|it| &it.marks),
        pr => open.map(|open| conversation(&view, open)),
    };
    Ok(Page::new("review.html", values))
}

/// Words that change when the page of `layer` is out of date: its head, and how much was said.
pub fn standing(view: &TicketView, layer: LayerName) -> String {
    match open_layer(view, layer) {
        Some(open) => format!("{} {}", open.status.head, open.pr.all_comments().count()),
        None => "closed".into(),
    }
}

fn open_layer(view: &TicketView, layer: LayerName) -> Option<OpenLayer<'_>> {
    view.open_layers().find(|open| open.status.name == layer)
}

fn conversation(view: &TicketView, open: OpenLayer<'_>) -> Value {
    let layer = open.status.name;
    let record = view.snapshot.ledger().and_then(|it| it.layer(layer));
    let changed_at = record.and_then(|it| it.latest()).map(|it| it.at);
    let thread = |thread: &Thread| {
        // A line that was named before the last change may since have moved.
        let begun_at = thread.comments.first().map(|first| first.at);
        let is_placed = begun_at >= changed_at && !thread.anchor.is_in_base;
        context! {
            id => thread.id,
            place => thread.place(),
            path => thread.path,
            line => thread.line.filter(|_| is_placed),
            resolved => thread.resolved,
            comments => Vec::from_iter(thread.comments.iter().map(|it| said(it, ""))),
        }
    };
    context! {
        number => open.pr.number,
        url => open.pr_ref.url,
        takes_verdict => view.takes_verdict(open),
        may_resolve => !view.snapshot.forge.resolves_only_on_page,
        discards => view.discarded_by_change_request(layer),
        comments => Vec::from_iter(notes::conversation(open.pr).into_iter().map(|it| said(it.0, it.1))),
        threads => Vec::from_iter(open.pr.threads.iter().map(thread)),
    }
}

fn said(comment: &Comment, verb: &str) -> Value {
    context! { by => comment.author.login, at => comment.at, text => comment.text(), verb }
}
