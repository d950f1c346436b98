//! The tickets of every repository, by who acts next.

use minijinja::context;
use serde::Serialize;

use super::page::Page;
use super::standing::{self, Standing};
use crate::web::reply::Problem;
use crate::web::site::{Site, ticket_path};

#[derive(Serialize)]
struct Row<'a> {
    path: String,
    repository: &'a str,
    id: String,
    title: &'a str,
    standing: Standing,
}

pub fn page(site: &Site) -> Page {
    let board = site.board.repositories();
    let mut rows = Vec::new();
    let mut warnings = Vec::new();
    let mut read_at = Vec::new();
    let broken = site.broken.iter();
    let mut troubles: Vec<_> = broken.map(|it| (&it.0, Problem::from(&it.1))).collect();
    for (place, repository) in site.repositories.iter().enumerate() {
        let Some(tickets) = board.get(&place) else {
            continue;
        };
        let name = &repository.name;
        read_at.extend(tickets.read_at);
        troubles.extend(tickets.error.iter().map(|it| (name, it.into())));
        warnings.extend(tickets.warnings.iter().map(|line| (name, line)));
        rows.extend(tickets.entries.iter().map(|(id, entry)| Row {
            path: ticket_path(repository, id),
            repository: name,
            id: id.to_string(),
            title: entry.view.as_ref().map_or("", |view| &view.title),
            standing: standing::of_ticket(entry, site.works),
        }));
    }
    rows.sort_by_key(|row| row.standing.since);
    let rows_for = |actor| Vec::from_iter(rows.iter().filter(|it| it.standing.actor == actor));
    let swept = board
        .values()
        .filter(|it| it.read_at.is_some() || it.error.is_some());
    let values = context! {
        you => rows_for("you"),
        agent => rows_for("agent"),
        other => rows_for("other"),
        ended => rows_for("ended"),
        is_empty => rows.is_empty(),
        is_reading => swept.count() < site.repositories.len(),
        has_several => site.repositories.len() + site.broken.len() > 1,
        works => site.works,
        read_at => read_at.iter().min(),
        troubles,
        warnings,
    };
    Page::new("inbox.html", values)
}
