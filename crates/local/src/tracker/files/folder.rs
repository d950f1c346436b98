//! Reads the tickets in one folder, from the checkout and from trunk.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, io};

use qrspi_git::{Repo, Trunk};
use qrspi_io::text;
use qrspi_model::{Context, Error, Result, Ticket, TicketId, TicketStatus};

use super::listing::Listing;
use super::on_trunk::OnTrunk;
use super::statuses::StatusWords;
use crate::tracker::Tickets;

/// The folders, beside that of the tickets or in it, to which other tools move finished ones.
const FINISHED: [&str; 2] = ["completed", "done"];

pub(super) struct Folder<'a> {
    repo: &'a Repo,
    trunk: &'a Trunk,
    statuses: &'a StatusWords,
    pub in_checkout: Listing,
    pub on_trunk: Option<OnTrunk<'a>>,
    /// The folders of finished tickets, once a blocker has been looked for there.
    finished: OnceCell<Vec<Folder<'a>>>,
}

impl<'a> Folder<'a> {
    /// Lists the folder at `path`, which starts at the top of the checkout.
    pub fn list(
        repo: &'a Repo,
        trunk: &'a Trunk,
        statuses: &'a StatusWords,
        path: &str,
    ) -> Result<Self> {
        Ok(Self {
            repo,
            trunk,
            statuses,
            in_checkout: Listing::of(path, names_in(&repo.checkout().join(path))?),
            on_trunk: OnTrunk::read(repo, trunk, statuses, path)?,
            finished: OnceCell::new(),
        })
    }

    fn listings(&self) -> impl Iterator<Item = &Listing> {
        let on_trunk = self.on_trunk.as_ref().map(|trunk| &trunk.listing);
        [&self.in_checkout].into_iter().chain(on_trunk)
    }

    pub fn ids(&self) -> BTreeSet<&TicketId> {
        self.listings().flat_map(Listing::ids).collect()
    }

    /// The paths of the files that may be meant as tickets, and are not named like one.
    pub fn misnamed(&self) -> BTreeSet<String> {
        let is_for_finished =
            |path: &&String| FINISHED.iter().any(|name| Path::new(path).ends_with(name));
        let paths = self.listings().flat_map(|listing| &listing.misnamed);
        paths
            .filter(|path| !is_for_finished(path))
            .cloned()
            .collect()
    }

    /// Reads the checkout's copy of a ticket. Its blockers' statuses are left unknown.
    pub fn load_own(&self, id: &TicketId) -> Option<Result<Ticket>> {
        let read = self.in_checkout.only_file(id, "")?.and_then(|file| {
            let content = text::read(&self.repo.checkout().join(&file.path))?;
            file.parse(&content.unwrap_or_default(), self.statuses)
                .map_err(|why| invalid_ticket(&file.path, why))
        });
        Some(read)
    }

    /// Reads a ticket, if it has a file. Its blockers' statuses are left unknown.
    pub fn load(&self, id: &TicketId) -> Option<Result<Ticket>> {
        let own = self.load_own(id);
        match &self.on_trunk {
            Some(on_trunk) => on_trunk.choose(id, own),
            None => own,
        }
    }

    /// Reads those of `ids` that have a file, with the status of each blocker that can be read.
    pub fn load_all<'i>(&self, ids: impl IntoIterator<Item = &'i TicketId>) -> Tickets {
        // Backlog.md keeps its first prefix in `dependencies` after a project has chosen another.
        let mut listed = self.listings().flat_map(Listing::ids);
        let has_own_prefix = listed.all(|id| id.prefix() != "TASK");
        let mut statuses = BTreeMap::new();
        let mut tickets = Tickets::new();
        for id in ids {
            let Some(mut read) = self.load(id) else {
                continue;
            };
            for blocker in read.iter_mut().flat_map(|ticket| &mut ticket.blockers) {
                if has_own_prefix && blocker.id.prefix() == "TASK" {
                    blocker.id = blocker.id.with_prefix_of(id);
                }
                let known = statuses.entry(blocker.id.clone());
                blocker.status = known.or_insert_with_key(|id| self.status_of(id)).clone();
            }
            tickets.insert(id.clone(), read);
        }
        tickets
    }

    fn status_of(&self, id: &TicketId) -> Option<TicketStatus> {
        let among_finished = || self.finished().iter().find_map(|folder| folder.load(id));
        Some(self.load(id).or_else(among_finished)?.ok()?.status)
    }

    /// The folders of finished tickets. One that can't be read is left out.
    pub fn finished(&self) -> &[Self] {
        self.finished.get_or_init(|| {
            let own = Path::new(&self.in_checkout.folder);
            let parents = own.ancestors().take(2);
            let paths = parents.flat_map(|parent| FINISHED.map(|name| parent.join(name)));
            let list = |path: &str| Self::list(self.repo, self.trunk, self.statuses, path).ok();
            paths.filter_map(|path| list(path.to_str()?)).collect()
        })
    }
}

pub(super) fn invalid_ticket(path: &str, why: String) -> Error {
    Error::usage(format!("{path} is not a valid ticket"))
        .because(why)
        .hint("mend the file, and run again")
}

fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listed => listed.context(format_args!("can't read {}", folder.display()))?,
    };
    let names = entries.flatten().map(|entry| entry.file_name());
    Ok(names.map(|name| name.to_string_lossy().into()).collect())
}
