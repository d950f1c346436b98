//! Tells the tracker where a ticket stands. A failure stops no work, and a later run tries again.

use qrspi_model::{Cause, LayerStatus, Link, Progress, TicketId, TicketStatus};

use crate::reporter::Reporter;
use crate::services::Services;
use crate::view::TicketView;

/// The name under which the clone remembers what the tracker was last sent.
const LISTENER: &str = "tracker";

pub(super) fn update(services: &Services, reporter: &Reporter, view: &TicketView) {
    let id = &view.snapshot.ticket;
    let ticket = view.snapshot.tracker.ticket();
    let Some(progress) = view.decision.progress else {
        return;
    };
    let wait = view.decision.action.wait();
    let was_cancelled = wait.is_some_and(|wait| wait.causes.contains(&Cause::Cancelled));
    if was_cancelled || ticket.is_some_and(|ticket| ticket.status == TicketStatus::Cancelled) {
        return;
    }
    let link = |layer: &LayerStatus| {
        let url = layer.pr.as_ref()?.url.clone()?;
        Some(Link {
            title: format!("{id} {}", layer.name),
            url,
        })
    };
    let links: Vec<_> = view.decision.layers.iter().filter_map(link).collect();
    // Another integration may have moved the ticket, most often to done, and it is moved back. But
    // once it has landed, its status is the team's to set.
    let shown = ticket.and_then(|ticket| ticket.progress);
    let was_moved = progress != Progress::Done && shown.is_some_and(|shown| shown != progress);
    send(services, reporter, id, progress, &links, was_moved);
}

/// Tells the tracker of a ticket that landed while it could not be reached.
pub(super) fn mark_done(services: &Services, reporter: &Reporter, ticket: &TicketId) {
    send(services, reporter, ticket, Progress::Done, &[], false);
}

fn send(
    services: &Services,
    reporter: &Reporter,
    ticket: &TicketId,
    progress: Progress,
    links: &[Link],
    even_if_sent: bool,
) {
    let state = services.repo.state();
    let key = key_of(progress, links);
    if !even_if_sent && state.last_sent(LISTENER, ticket).as_ref() == Some(&key) {
        return;
    }
    let sent = services.tracker.report(ticket, progress, links);
    if let Err(error) = sent.and_then(|()| state.set_last_sent(LISTENER, ticket, &key)) {
        reporter.warn(
            ticket,
            format!("the tracker was not updated, and will be tried again: {error}"),
        );
    }
}

/// What makes two updates the same. It is stored in the clone, so its form stays the same.
fn key_of(progress: Progress, links: &[Link]) -> String {
    let newest = links.last().map_or("", |link| &link.url);
    match progress {
        Progress::DesignReview => format!("DesignReview {newest}"),
        Progress::PlanReview => format!("PlanReview {newest}"),
        Progress::CodeReview => format!("CodeReview {newest}"),
        Progress::Done => "Done ".into(),
    }
}
