//! Puts how a ticket and its layers stand into words.

use qrspi::model::{Cause, Check, LayerName, LayerState, LayerStatus, Reason, Spend, Timestamp};
use qrspi::{Actor, TicketView};
use serde::Serialize;

use crate::ui::notes::{Tone, notes_on};
use crate::web::board::Entry;
use crate::web::reply::Problem;

#[derive(Serialize)]
pub(super) struct Standing {
    /// Who acts next.
    pub actor: &'static str,
    label: &'static str,
    /// Its causes, or what is being done.
    lines: Vec<String>,
    error: Option<Problem>,
    is_running: bool,
    /// The layer to review next, if that is what it waits for.
    review: Option<LayerName>,
    is_asking: bool,
    may_resume: bool,
    pub since: Option<Timestamp>,
    cost: String,
}

#[derive(Serialize)]
pub(super) struct Layer<'a> {
    name: LayerName,
    title: Option<&'a str>,
    head: &'a str,
    number: Option<u64>,
    url: Option<&'a str>,
    is_open: bool,
    is_settled: bool,
    notes: Vec<(Tone, String)>,
    checks: &'a [Check],
}

pub(super) fn of_ticket(entry: &Entry, works: bool) -> Standing {
    let view = entry.view.as_deref();
    let wait = view.and_then(|view| view.decision.action.wait());
    let actor = entry.actor();
    let (label, lines) = match (view, wait, &entry.running) {
        (None, ..) => ("Failed", Vec::new()),
        _ if entry.error.is_some() => ("Failed", Vec::new()),
        (_, None, Some(running)) => ("Working", vec![running.clone()]),
        (_, Some(wait), Some(running)) if wait.reason == Reason::Paused => {
            let note = "It runs to its end, and is published when you resume.";
            ("Pausing", vec![running.clone(), note.into()])
        }
        (Some(view), None, None) => {
            let who = if works { "qrspi" } else { "`qrspi work`" };
            (
                "Ready",
                vec![format!("{who} will {}", view.decision.action)],
            )
        }
        (Some(view), ..) if let Some((_, asked)) = view.question() => {
            (label_of(Reason::Question), vec![asked.into()])
        }
        (_, Some(wait), _) => {
            let lines = wait.detail.lines().map(String::from);
            (label_of(wait.reason), lines.collect())
        }
    };
    let is_for_review =
        |it: &&Cause| it.needs_person() && matches!(it.reason(), Reason::Review | Reason::Threads);
    let needs_review = |it: &&LayerStatus| it.causes.iter().any(|cause| is_for_review(&cause));
    let awaits_review =
        wait.is_some_and(|it| matches!(it.reason, Reason::Review | Reason::Threads));
    let layers = view.filter(|_| awaits_review).map(|it| &it.decision.layers);
    let ledger = view.and_then(|view| view.snapshot.ledger());
    Standing {
        actor: match actor {
            Actor::Person => "you",
            Actor::Agent => "agent",
            Actor::Other => "other",
            Actor::Nobody => "ended",
        },
        label,
        lines,
        error: entry.error.as_ref().map(Problem::from),
        is_running: entry.running.is_some(),
        review: layers.and_then(|it| Some(it.iter().find(needs_review)?.name)),
        is_asking: view.and_then(TicketView::question).is_some(),
        may_resume: wait.is_some_and(|it| it.causes.iter().any(Cause::yields_to_resume)),
        since: entry.since,
        cost: ledger.map(|it| brief_cost(it.spend)).unwrap_or_default(),
    }
}

pub(super) fn of_layers(view: &TicketView) -> Vec<Layer<'_>> {
    let layers = view.decision.layers.iter();
    layers.map(|status| of_layer(view, status)).collect()
}

fn of_layer<'a>(view: &'a TicketView, status: &'a LayerStatus) -> Layer<'a> {
    let facts = view.snapshot.layer(status.name);
    let pr = facts.and_then(|facts| facts.pr.as_ref());
    let slice = view.snapshot.plan.slice(status.name);
    Layer {
        name: status.name,
        title: slice.map(|slice| slice.title.as_str()),
        head: status.head.short(),
        number: status.pr.as_ref().map(|pr| pr.number),
        url: status.pr.as_ref().and_then(|pr| pr.url.as_deref()),
        is_open: status.state == LayerState::Open,
        is_settled: status.state == LayerState::Landed || !status.awaits_approval(),
        notes: notes_on(view, status),
        checks: pr.map_or(&[], |pr| &pr.checks),
    }
}

fn label_of(reason: Reason) -> &'static str {
    match reason {
        Reason::EntryBlocked => "Not started",
        Reason::Paused => "Paused",
        Reason::Closed => "Closed",
        Reason::Incomplete => "Reading",
        Reason::Busy => "Working",
        Reason::Question => "Question",
        Reason::NeedsHuman => "Stuck",
        Reason::AgentUnavailable => "Agent unavailable",
        Reason::Review => "Review",
        Reason::Threads => "Open thread",
        Reason::Checks => "Checks",
        Reason::Merge => "Merge",
        Reason::Done => "Landed",
    }
}

fn brief_cost(spend: Spend) -> String {
    match spend.runs {
        _ if spend.usd > 0.0 => format!("${:.2}", spend.usd),
        0 => String::new(),
        1 => "1 run".into(),
        runs => format!("{runs} runs"),
    }
}
