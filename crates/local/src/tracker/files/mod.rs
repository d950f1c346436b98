//! The embedded tracker: one file for each ticket, in a folder of the repository.

mod folder;
mod front_matter;
mod listing;
mod names;
mod on_trunk;
mod parse;
mod statuses;
mod title;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use qrspi_git::{Repo, Trunk};
use qrspi_io::text;
use qrspi_model::{
    Context, Error, Link, NewTicket, Progress, Result, Ticket, TicketId, TicketText, Tracker,
};
use tempfile::NamedTempFile;

use self::folder::{Folder, invalid_ticket};
use self::front_matter::{creation_key, with_field};
use self::listing::TicketFile;
use self::on_trunk::OnTrunk;
pub use self::statuses::StatusWords;
pub use self::title::title_and_body;
use crate::tracker::Tickets;

/// Tickets in the user's checkout, and on the remote's trunk. Only the checkout is written to, and
/// never with progress, since the ledger has that.
pub struct LocalTracker {
    repo: Arc<Repo>,
    trunk: Arc<Trunk>,
    folder: String,
    statuses: StatusWords,
    /// The misnamed files that a sweep has just seen, so that it need not list the folder twice.
    just_misnamed: Mutex<Option<BTreeSet<String>>>,
}

/// A key of the front matter, and its value as YAML.
type Field = (&'static str, String);

impl Tracker for LocalTracker {
    fn read(&self, ids: &[TicketId]) -> Result<Tickets> {
        Ok(self.folder()?.load_all(ids))
    }

    fn list(&self) -> Result<Tickets> {
        let folder = self.folder()?;
        Ok(folder.load_all(folder.ids()))
    }

    /// A ticket's file stays selected after it has landed, so those files are skipped.
    fn active(&self) -> Result<Tickets> {
        let folder = self.folder()?;
        *self.just_misnamed.lock() = Some(folder.misnamed());
        let done = self.repo.seen_done()?;
        let not_done = folder.ids().into_iter().filter(|id| !done.contains(id));
        Ok(folder.load_all(not_done))
    }

    fn passed_over(&self) -> Result<Vec<String>> {
        let why = "is not read; a ticket is a file in that folder with a name like T-1.md or \
                   `T-1 Some words.md`";
        let seen = self.just_misnamed.lock().take();
        let paths = match seen {
            Some(paths) => paths,
            None => self.folder()?.misnamed(),
        };
        Ok(paths.iter().map(|path| format!("{path} {why}")).collect())
    }

    fn reads_checkout(&self) -> bool {
        true
    }

    fn has_own_status(&self, id: &TicketId) -> bool {
        let Ok(folder) = self.folder() else {
            return true;
        };
        let status = |read: Option<Result<Ticket>>| Some(read?.ok()?.status);
        let differs = |trunk: &OnTrunk<'_>| status(trunk.load(id)) != status(folder.load(id));
        folder.on_trunk.as_ref().is_some_and(differs)
    }

    fn create(&self, new: &NewTicket) -> Result<TicketId> {
        let _lock = self.repo.state().lock("tickets")?;
        for file in self.folder()?.in_checkout.files() {
            if self.was_created_as(file, &new.key) {
                return Ok(file.id().clone());
            }
        }
        let id = self.next_id()?;
        let file = TicketFile::new(&self.folder, &id);
        let content = new_file_content(new);
        self.validate(&file, &content).map_err(|why| {
            Error::usage("can't make the ticket")
                .because(why)
                .hint("give it a title, and under 1 MiB of text")
        })?;
        self.write_new(&file, &content)
            .context(format_args!("can't write {}", file.path))?;
        Ok(id)
    }

    fn block(&self, id: &TicketId, blocker: &TicketId) -> Result<()> {
        self.edit(id, |ticket| {
            let mut ids: Vec<_> = ticket
                .blockers
                .iter()
                .map(|old| old.id.to_string())
                .collect();
            let new = blocker.to_string();
            if !ids.contains(&new) {
                ids.push(new);
            }
            vec![("blocked_by", format!("[{}]", ids.join(", ")))]
        })
    }

    fn select(&self, id: &TicketId, assignee: &str) -> Result<()> {
        self.edit(id, |ticket| {
            let mut fields = vec![("status", self.statuses.selected())];
            if ticket.assignee.is_none() {
                fields.push(("assignee", assignee));
            }
            let as_yaml = |(key, value)| Some((key, serde_norway::to_string(value).ok()?));
            fields.into_iter().filter_map(as_yaml).collect()
        })
    }

    fn report(&self, _: &TicketId, _: Progress, _: &[Link]) -> Result<()> {
        Ok(())
    }
}

impl LocalTracker {
    /// The tracker in `folder` of `repo`'s checkout, and of `trunk` if there is a remote.
    pub fn new(repo: Arc<Repo>, trunk: Arc<Trunk>, folder: String, statuses: StatusWords) -> Self {
        Self {
            repo,
            trunk,
            folder,
            statuses,
            just_misnamed: Mutex::default(),
        }
    }

    fn folder(&self) -> Result<Folder<'_>> {
        Folder::list(&self.repo, &self.trunk, &self.statuses, &self.folder)
    }

    /// The id for a new ticket, with the prefix of the file that has the highest number.
    fn next_id(&self) -> Result<TicketId> {
        // A ticket whose file was deleted still has its ledger, so its id must not be used again.
        let begun = self.repo.fetch_all_ledgers()?.begun_tickets();
        let folder = self.folder()?;
        let mut ids = folder.ids();
        ids.extend(folder.finished().iter().flat_map(Folder::ids));
        let highest = ids.iter().max_by_key(|id| id.number());
        let prefix = highest.map_or("T", |id| id.prefix());
        let last_number = ids
            .iter()
            .copied()
            .chain(&begun)
            .filter(|id| id.prefix() == prefix)
            .map(TicketId::number)
            .max()
            .unwrap_or(0);
        format!("{prefix}-{}", u64::from(last_number) + 1).parse()
    }

    /// Sets, in a ticket's front matter, the fields that `fields_for` gives for the ticket.
    fn edit(&self, id: &TicketId, fields_for: impl FnOnce(&Ticket) -> Vec<Field>) -> Result<()> {
        let folder = self.folder()?;
        let own = folder
            .in_checkout
            .only_file(id, "")
            .zip(folder.load_own(id));
        let Some((file, ticket)) = own else {
            return Err(match folder.load(id) {
                Some(_) => Error::usage(format!("the file of {id} is not in this checkout"))
                    .hint("pull trunk, and run again"),
                None => id.unknown(),
            });
        };
        let file = file?;
        let path = self.repo.checkout().join(&file.path);
        // A file in UTF-8 keeps its line endings and byte-order mark. One in UTF-16, or whose lines
        // end in a lone CR, is converted.
        let content = match fs::read_to_string(&path) {
            Ok(as_written) if !as_written.replace("\r\n", "").contains('\r') => as_written,
            _ => text::read(&path)?.unwrap_or_default(),
        };
        let edited = self
            .with_fields(file, content, &fields_for(&ticket?))
            .map_err(|why| invalid_ticket(&file.path, why).hint("edit its front matter by hand"))?;
        self.overwrite(file, &edited)
            .context(format_args!("can't write {}", file.path))
    }

    /// `content` with `fields` set, unless that leaves no valid ticket.
    fn with_fields(
        &self,
        file: &TicketFile,
        mut content: String,
        fields: &[Field],
    ) -> Result<String, String> {
        for (key, value) in fields {
            content = with_field(&content, key, value)?;
        }
        self.validate(file, &content)?;
        Ok(content)
    }

    /// Fails, with the reason, if `file` could not be read as a ticket when it holds `content`.
    fn validate(&self, file: &TicketFile, content: &str) -> Result<(), String> {
        file.parse(&text::decode(content.as_bytes())?, &self.statuses)?;
        Ok(())
    }

    fn was_created_as(&self, file: &TicketFile, key: &str) -> bool {
        let Ok(Some(content)) = text::read(&self.repo.checkout().join(&file.path)) else {
            return false;
        };
        creation_key(&content) == Some(key)
    }

    fn write_new(&self, file: &TicketFile, content: &str) -> io::Result<()> {
        let path = self.repo.checkout().join(&file.path);
        self.temp_file_with(content)?.persist_noclobber(path)?;
        Ok(())
    }

    fn overwrite(&self, file: &TicketFile, content: &str) -> io::Result<()> {
        let path = self.repo.checkout().join(&file.path);
        self.temp_file_with(content)?.persist(path)?;
        Ok(())
    }

    /// A ticket is written to a temporary file first, so that no reader sees a part of it.
    fn temp_file_with(&self, content: &str) -> io::Result<NamedTempFile> {
        let dir = self.repo.checkout().join(&self.folder);
        fs::create_dir_all(&dir)?;
        // This gives it the usual permissions. By default only its owner could read it.
        let mut file = tempfile::Builder::new().make_in(&dir, |path| File::create_new(path))?;
        file.write_all(content.as_bytes())?;
        Ok(file)
    }
}

fn new_file_content(new: &NewTicket) -> String {
    let mut fields = String::from("status: backlog\n");
    if let Some(parent) = &new.parent {
        fields += &format!("parent: {parent}\n");
    }
    fields += &format!("created_as: {}\n", new.key);
    let TicketText { title, body } = &new.text;
    format!("---\n{fields}---\n# {title}\n\n{}\n", body.trim())
}
