//! Reads the ticket files on the remote's trunk, which a checkout may be far behind.

use std::cell::OnceCell;

use qrspi_git::{Objects, Refs, Repo, Trunk, open_ref};
use qrspi_io::text;
use qrspi_model::{Error, Oid, Result, Ticket, TicketId, TicketStatus};

use super::listing::{Listing, TicketFile};
use super::statuses::StatusWords;

/// The ticket files on the remote's trunk, as it was last fetched.
pub(super) struct OnTrunk<'a> {
    repo: &'a Repo,
    objects: Objects<'a>,
    refs: Refs,
    name: String,
    tip: Oid,
    statuses: &'a StatusWords,
    pub listing: Listing,
    /// The commit at which the checkout left trunk, once that is needed.
    fork: OnceCell<Option<Oid>>,
}

impl<'a> OnTrunk<'a> {
    /// `None` if there is no remote, or its trunk has not been fetched.
    pub fn read(
        repo: &'a Repo,
        trunk: &Trunk,
        statuses: &'a StatusWords,
        folder: &str,
    ) -> Result<Option<Self>> {
        if repo.remote().is_none() {
            return Ok(None);
        }
        let refs = repo.refs()?;
        let name = trunk.name_in(repo, &refs)?;
        let Some(tip) = refs.branch(&name).cloned() else {
            return Ok(None);
        };
        let objects = repo.objects();
        let listing = Listing::of(folder, objects.names_in(&tip, folder)?);
        Ok(Some(Self {
            repo,
            objects,
            refs,
            name,
            tip,
            statuses,
            listing,
            fork: OnceCell::new(),
        }))
    }

    /// The ticket as trunk has it, if it does.
    pub fn load(&self, id: &TicketId) -> Option<Result<Ticket>> {
        let file = self.listing.only_file(id, &format!(" on {}", self.name))?;
        file.and_then(|file| self.load_at(&self.tip, file))
            .transpose()
    }

    /// The ticket that counts, given the checkout's `own` copy of it.
    ///
    /// That is trunk's, unless the copy has edits that trunk lacks and the ticket has not begun. A
    /// cancellation counts from either side, and so does a copy that is too broken to tell.
    pub fn choose(&self, id: &TicketId, own: Option<Result<Ticket>>) -> Option<Result<Ticket>> {
        let (own, shared) = match (own, self.load(id)) {
            (Some(own), Some(shared)) if own != shared => (own, shared),
            (own, shared) => return own.or(shared),
        };
        let is_cancelled = |read: &Result<Ticket>| {
            read.as_ref()
                .is_ok_and(|it| it.status == TicketStatus::Cancelled)
        };
        let at_fork = own.as_ref().ok().and_then(|own| self.at_fork(own));
        let is_only_behind = at_fork.is_some() && at_fork.as_ref() == own.as_ref().ok();
        if is_cancelled(&shared) || is_only_behind {
            return Some(shared);
        }
        let has_begun = self.refs.get(&open_ref(id)).is_some();
        Some(match (own, shared) {
            (own, _) if own.is_err() || is_cancelled(&own) => own,
            (_, shared) if has_begun => shared,
            (Ok(own), Ok(shared)) => Ok(with_news(own, shared, at_fork.as_ref())),
            (own, _) => own,
        })
    }

    /// The checkout's `own` ticket as trunk had it when the checkout left trunk.
    fn at_fork(&self, own: &Ticket) -> Option<Ticket> {
        let fork = self
            .fork
            .get_or_init(|| self.repo.fork_of_checkout(&self.tip).ok().flatten());
        let file = TicketFile::at(own.url.as_deref()?)?;
        self.load_at(fork.as_ref()?, &file).ok()?
    }

    fn load_at(&self, commit: &Oid, file: &TicketFile) -> Result<Option<Ticket>> {
        let path = &file.path;
        let Some(bytes) = self.objects.file(commit, path)? else {
            return Ok(None);
        };
        let parsed = text::decode(&bytes).and_then(|content| file.parse(&content, self.statuses));
        parsed.map(Some).map_err(|why| {
            Error::usage(format!("{path} on {} is not a valid ticket", self.name))
                .because(why)
                .hint("mend the file, push it, and run again")
        })
    }
}

/// The checkout's `own` edit of a ticket, with the blockers and words that trunk has gained since
/// the `earlier` version which was edited.
fn with_news(mut own: Ticket, shared: Ticket, earlier: Option<&Ticket>) -> Ticket {
    for blocker in shared.blockers {
        let was_there = earlier.is_some_and(|it| it.blockers.contains(&blocker));
        if !was_there && !own.blockers.contains(&blocker) {
            own.blockers.push(blocker);
        }
    }
    if earlier.is_some_and(|earlier| earlier.text == own.text) {
        own.text = shared.text;
    }
    own
}
