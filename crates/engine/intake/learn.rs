//! Makes a ticket that turns what reviewers said on landed tickets into lasting rules.

use std::collections::{BTreeMap, BTreeSet};

use qrspi_agent::inputs::vars;
use qrspi_io::text;
use qrspi_model::{
    Change, Error, ErrorKind, Feedback, Ledger, PrRef, PullRequest, Result, TicketId, TicketText,
};
use qrspi_persist::LeaseMode;
use qrspi_resolver::from_writers;

use crate::actions::new_writer;
use crate::engine::Engine;
use crate::writes::Writes;

/// A hosted tracker takes about 65,000 characters in a ticket.
const MAX_COMMENTS_BYTES: usize = 50_000;
const MAX_COMMENT_LENGTH: usize = 600;

/// How many tickets' PRs are read at a time.
const TICKETS_PER_READ: usize = 20;

/// What [`Engine::learn`] has made.
#[derive(Clone, Debug)]
pub struct Lesson {
    /// The new ticket.
    pub ticket: TicketId,
    /// The landed tickets whose reviews it holds.
    pub from: Vec<TicketId>,
    /// How many comments it holds.
    pub comments: usize,
    /// How many more landed tickets are left for the next time, since they did not fit.
    pub left: usize,
}

impl Engine {
    /// Makes and begins a one-PR ticket that proposes rules for `AGENTS.md`, from the writers'
    /// feedback on the tickets that have landed since this last did. `None` if there is no such
    /// feedback.
    pub fn learn(&self) -> Result<Option<Lesson>> {
        self.services.require_known_forge()?;
        let pipeline = self.project.pipeline("quick")?.clone();
        let unlearned = self.unlearned_ledgers()?;
        let (from, comments) = self.comments_on(&unlearned)?;
        if comments.is_empty() {
            return Ok(None);
        }

        let names: Vec<_> = from.iter().map(TicketId::to_string).collect();
        let values = vars([
            ("tickets", names.join(", ")),
            ("comments", comments.join("\n")),
        ]);
        let markdown = self.project.templates.render("learn.md", &values)?;
        let text: TicketText = qrspi_local::title_and_body(&markdown).map_err(|why| {
            Error::usage("can't make the ticket")
                .because(why)
                .hint("start .qrspi-templates/learn.md with `# ` and a title")
        })?;
        // After a crash, the same tickets give the same key, and so no second ticket.
        let hash = self
            .repo()
            .objects()
            .fingerprint(names.join(" ").as_bytes())?;
        let ticket = self.create_once(format!("learn-{}", &hash.as_str()[..16]), &text, None)?;

        let ledger = Ledger::new(ticket.clone(), self.services.trunk()?, pipeline);
        let writes = Writes::immediate(&self.services);
        let writer = new_writer(&self.runner, &writes, &self.project.policy, ledger, None)?;
        let change = Change::LearningBegun { from: from.clone() };
        writer.publish(LeaseMode::Release, change, &[])?;
        self.select(&ticket)?;
        Ok(Some(Lesson {
            ticket,
            left: unlearned.len() - from.len(),
            comments: comments.len(),
            from,
        }))
    }

    /// The ledgers of the landed tickets that no ticket has learned from, and that are no lessons
    /// themselves.
    fn unlearned_ledgers(&self) -> Result<Vec<Ledger>> {
        let refs = self.repo().fetch_all_ledgers()?;
        let objects = self.repo().objects();
        let mut learned = BTreeSet::new();
        let mut landed = Vec::new();
        for ticket in refs.begun_tickets() {
            let Some(record) = objects.ledger(&refs, &ticket)? else {
                continue;
            };
            learned.extend(record.ledger.learned_from.iter().cloned());
            if record.done && record.ledger.learned_from.is_empty() {
                landed.push(record.ledger);
            }
        }
        landed.retain(|ledger| !learned.contains(&ledger.ticket));
        Ok(landed)
    }

    /// The first of the tickets of `ledgers` whose comments fit in a ticket, and those comments as
    /// the items of a list.
    fn comments_on(&self, ledgers: &[Ledger]) -> Result<(Vec<TicketId>, Vec<String>)> {
        let mut tickets = Vec::new();
        let mut all: Vec<String> = Vec::new();
        let size = |items: &[String]| items.iter().map(String::len).sum::<usize>();
        for some in ledgers.chunks(TICKETS_PER_READ) {
            let wanted: Vec<_> = some.iter().flat_map(prs_of).cloned().collect();
            let prs = self.services.forge.read(&wanted)?;
            for ledger in some {
                let mut items = self.items_of(ledger, &prs)?;
                if size(&all) + size(&items) > MAX_COMMENTS_BYTES && !all.is_empty() {
                    return Ok((tickets, all));
                }
                while size(&items) > MAX_COMMENTS_BYTES {
                    items.pop();
                }
                tickets.push(ledger.ticket.clone());
                all.extend(items);
            }
        }
        Ok((tickets, all))
    }

    fn items_of(&self, ledger: &Ledger, prs: &BTreeMap<u64, PullRequest>) -> Result<Vec<String>> {
        let mut items = Vec::new();
        for pr in prs_of(ledger).filter_map(|it| prs.get(&it.number)) {
            if !pr.gaps.is_empty() {
                let message = format!("PR {} could not be read whole", pr.number);
                return Err(Error::new(ErrorKind::Transient, message).hint("run again"));
            }
            for Feedback {
                author,
                text,
                thread,
                ..
            } in from_writers(&self.project.policy, pr)
            {
                let place = thread
                    .map(|it| format!(", at {}", it.place))
                    .unwrap_or_default();
                let said = text::one_line(&self.runner.secrets.redact(&text), MAX_COMMENT_LENGTH);
                // On one line and after a label, no comment can pass for an `Allows:` line.
                let item = format!(
                    "{}, PR {}, {author}{place}: {said}",
                    ledger.ticket, pr.number
                );
                let item = text::one_line(&item, usize::MAX);
                items.push(format!("> - {}", self.runner.secrets.sanitize(&item)));
            }
        }
        Ok(items)
    }
}

/// The PRs of a ticket, those that a reset closed too.
fn prs_of(ledger: &Ledger) -> impl Iterator<Item = &PrRef> {
    let replaced = ledger.replaced.values().flat_map(|old| &old.pr);
    replaced.chain(ledger.layers.iter().flat_map(|layer| &layer.pr))
}
