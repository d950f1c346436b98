//! A tracker of the host's own: a text file with lines like `[ ] T-1 Greet people by name`.
//!
//! ```text
//! cd your-clone; tracker todo.txt
//! ```
//!
//! Each line that is not ticked is worked until it must wait, and is ticked when it has landed.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use qrspi::model::{
    Context, Error, Link, NewTicket, Progress, Result, Ticket, TicketId, TicketStatus, TicketText,
    Tracker,
};
use qrspi::{BatchOptions, Engine};

struct TodoList(PathBuf);

impl TodoList {
    fn text(&self) -> Result<String> {
        fs::read_to_string(&self.0).context("can't read the list")
    }
}

fn parse(line: &str) -> Option<(TicketId, Result<Ticket>)> {
    let (mark, rest) = line.strip_prefix('[')?.split_once("] ")?;
    let (id, title) = rest.split_once(' ')?;
    let status = if mark == " " {
        TicketStatus::Selected
    } else {
        TicketStatus::Done
    };
    let ticket = Ticket::new(
        TicketText {
            title: title.into(),
            body: String::new(),
        },
        status,
    );
    // A ticket begins only when it is selected and assigned.
    Some((
        id.parse().ok()?,
        Ok(Ticket {
            assignee: Some("the list's owner".into()),
            ..ticket
        }),
    ))
}

impl Tracker for TodoList {
    fn list(&self) -> Result<BTreeMap<TicketId, Result<Ticket>>> {
        Ok(self.text()?.lines().filter_map(parse).collect())
    }

    fn read(&self, ids: &[TicketId]) -> Result<BTreeMap<TicketId, Result<Ticket>>> {
        Ok(self
            .list()?
            .into_iter()
            .filter(|(id, _)| ids.contains(id))
            .collect())
    }

    fn report(&self, id: &TicketId, progress: Progress, _: &[Link]) -> Result<()> {
        if progress != Progress::Done {
            return Ok(());
        }
        fs::write(
            &self.0,
            self.text()?
                .replace(&format!("[ ] {id} "), &format!("[x] {id} ")),
        )
        .context("can't tick it")
    }

    // Only `ticket new`, `ticket select` and `feature` need the rest.
    fn create(&self, _: &NewTicket) -> Result<TicketId> {
        Err(Error::refused("add a line to the list"))
    }

    fn block(&self, _: &TicketId, _: &TicketId) -> Result<()> {
        Err(Error::refused("the list has no blockers"))
    }

    fn select(&self, _: &TicketId, _: &str) -> Result<()> {
        Err(Error::refused("a line is selected unless it is ticked"))
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let list = TodoList(
        std::env::args_os()
            .nth(1)
            .ok_or("usage: tracker FILE")?
            .into(),
    );
    let engine = Engine::builder(std::env::current_dir()?, std::env::vars_os().collect())
        .tracker(Arc::new(list))
        .build()?;
    for (ticket, report) in engine.batch(&BatchOptions::default())? {
        println!("{ticket}: {}", report?.view.decision.action);
    }
    Ok(())
}
