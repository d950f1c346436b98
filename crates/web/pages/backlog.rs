//! The form for a new ticket, and the tickets of one repository that could be selected.

use minijinja::context;
use qrspi::Listed;
use qrspi::model::{Result, TicketStatus};
use serde::Deserialize;

use super::page::Page;
use crate::web::reply::Problem;
use crate::web::site::{Site, ticket_path};

#[derive(Deserialize)]
pub struct Shown {
    /// The first, unless it is named.
    repository: Option<String>,
}

pub fn page(site: &Site, shown: &Shown) -> Result<Page> {
    let names: Vec<_> = site.repositories.iter().map(|it| &*it.name).collect();
    let name = shown.repository.as_deref().or(names.first().copied());
    let (_, repository) = site.repository(name.unwrap_or_default())?;
    let row = |listed: &Listed| {
        let ticket = listed.ticket.as_ref();
        context! {
            id => listed.id,
            path => ticket_path(repository, &listed.id),
            title => ticket.ok().map(|it| &it.text.title),
            error => ticket.err().map(Problem::from),
        }
    };
    let listed = repository.engine.tickets();
    let rows = listed.iter().flatten().filter(|it| may_be_selected(it));
    let values = context! {
        names,
        repository => repository.name,
        rows => Vec::from_iter(rows.map(row)),
        error => listed.as_ref().err().map(Problem::from),
    };
    Ok(Page::new("backlog.html", values))
}

fn may_be_selected(listed: &Listed) -> bool {
    let status = listed.ticket.as_ref().ok().map(|ticket| &ticket.status);
    listed.state.is_none() && status.is_none_or(|it| matches!(it, TicketStatus::Other(_)))
}
