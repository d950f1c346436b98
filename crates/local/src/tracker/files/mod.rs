//! The embedded tracker: one file for each ticket, in `.qrspi/tickets/`.

mod front_matter;
mod on_trunk;
mod parse;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use qrspi_git::{Repo, Trunk};
use qrspi_io::text;
use qrspi_model::{
    Context, Error, Link, NewTicket, Progress, Result, Ticket, TicketId, TicketText, Tracker,
};
use tempfile::NamedTempFile;

use self::front_matter::{creation_key, with_field};
use self::on_trunk::OnTrunk;
use self::parse::parse_ticket;
pub use self::parse::title_and_body;
use crate::tracker::Tickets;

const FOLDER: &str = ".qrspi/tickets";

/// Tickets in the user's checkout, and on the remote's trunk. Only the checkout is written to, and
/// never with progress, since the ledger has that.
pub struct LocalTracker {
    repo: Arc<Repo>,
    trunk: Arc<Trunk>,
    dir: PathBuf,
}

/// The files that are named for each ticket. More than one is an error of that ticket alone.
type Files = BTreeMap<TicketId, Vec<PathBuf>>;

/// A key of the front matter, and its value as YAML.
type Field = (&'static str, String);

impl Tracker for LocalTracker {
    fn read(&self, ids: &[TicketId]) -> Result<Tickets> {
        Ok(self.places()?.load_all(ids))
    }

    fn list(&self) -> Result<Tickets> {
        let places = self.places()?;
        Ok(places.load_all(places.ids()))
    }

    /// A ticket's file stays selected after it has landed, so those files are skipped.
    fn active(&self) -> Result<Tickets> {
        let places = self.places()?;
        let done = self.repo.seen_done()?;
        let not_done = places.ids().into_iter().filter(|id| !done.contains(id));
        Ok(places.load_all(not_done))
    }

    fn reads_checkout(&self) -> bool {
        true
    }

    fn has_own_status(&self, id: &TicketId) -> bool {
        let Ok(places) = self.places() else {
            return true;
        };
        let status = |read: Option<Result<Ticket>>| Some(read?.ok()?.status);
        let differs = |trunk: &OnTrunk<'_>| status(trunk.load(id)) != status(places.load(id));
        places.on_trunk.as_ref().is_some_and(differs)
    }

    fn create(&self, new: &NewTicket) -> Result<TicketId> {
        let content = new_file_content(new);
        validate(&content).map_err(|why| {
            Error::usage("can't make the ticket")
                .because(why)
                .hint("give it a title, and under 1 MiB of text")
        })?;

        let _lock = self.repo.state().lock("tickets")?;
        let files = self.files()?;
        for (id, paths) in &files {
            if paths.iter().any(|path| was_created_as(path, &new.key)) {
                return Ok(id.clone());
            }
        }
        let id = self.next_id()?;
        let path = self.dir.join(format!("{id}.md"));
        self.write_new(&path, &content)
            .context(format_args!("can't write {}", path.display()))?;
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
            let mut fields = vec![("status", "selected".into())];
            if ticket.assignee.is_none()
                && let Ok(yaml) = serde_norway::to_string(assignee)
            {
                fields.push(("assignee", yaml));
            }
            fields
        })
    }

    fn report(&self, _: &TicketId, _: Progress, _: &[Link]) -> Result<()> {
        Ok(())
    }
}

impl LocalTracker {
    /// The tracker in `repo`'s checkout, and on `trunk` if there is a remote.
    pub fn new(repo: Arc<Repo>, trunk: Arc<Trunk>) -> Self {
        Self {
            dir: repo.checkout().join(FOLDER),
            repo,
            trunk,
        }
    }

    fn places(&self) -> Result<Places<'_>> {
        Ok(Places {
            tracker: self,
            files: self.files()?,
            on_trunk: OnTrunk::read(&self.repo, &self.trunk)?,
        })
    }

    fn files(&self) -> Result<Files> {
        let entries = match fs::read_dir(&self.dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Files::new()),
            listed => listed.context(format_args!("can't read {}", self.dir.display()))?,
        };
        let mut files = Files::new();
        for entry in entries.flatten() {
            if let Some(id) = id_of_file(&entry.file_name().to_string_lossy()) {
                files.entry(id).or_default().push(entry.path());
            }
        }
        Ok(files)
    }

    /// The one file of a ticket. It fails if several `paths` are named for that ticket.
    fn only_file<'a>(&self, paths: &'a [PathBuf]) -> Result<&'a Path> {
        if let [path] = paths {
            return Ok(path);
        }
        let names: Vec<_> = paths.iter().map(|path| self.relative(path)).collect();
        let message = format!("{} are the same ticket", names.join(" and "));
        Err(Error::usage(message).hint("rename or delete one"))
    }

    /// Reads a ticket. Its blockers' statuses are left unknown.
    fn load(&self, paths: &[PathBuf]) -> Result<Ticket> {
        let path = self.only_file(paths)?;
        let content = text::read(path)?.unwrap_or_default();
        let mut ticket = parse_ticket(&content).map_err(|why| self.invalid_ticket(path, why))?;
        ticket.url = Some(self.relative(path));
        Ok(ticket)
    }

    /// The id for a new ticket, with the prefix of the file that has the highest number.
    fn next_id(&self) -> Result<TicketId> {
        // A ticket whose file was deleted still has its ledger, so its id must not be used again.
        let begun = self.repo.fetch_all_ledgers()?.begun_tickets();
        let places = self.places()?;
        let ids = places.ids();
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
        let files = self.files()?;
        let Some(paths) = files.get(id) else {
            return Err(match self.places()?.load(id) {
                Some(_) => Error::usage(format!("the file of {id} is not in this checkout"))
                    .hint("pull trunk, and run again"),
                None => id.unknown(),
            });
        };
        let path = self.only_file(paths)?;
        let fields = fields_for(&self.load(paths)?);
        // A file in UTF-8 keeps its line endings and byte-order mark. One in UTF-16 is converted.
        let content = match fs::read_to_string(path) {
            Ok(as_written) => as_written,
            Err(_) => text::read(path)?.unwrap_or_default(),
        };
        let edited = with_fields(content, &fields).map_err(|why| {
            self.invalid_ticket(path, why)
                .hint("edit its front matter by hand")
        })?;
        self.overwrite(path, &edited)
            .context(format_args!("can't write {}", path.display()))
    }

    fn write_new(&self, path: &Path, content: &str) -> io::Result<()> {
        self.temp_file_with(content)?.persist_noclobber(path)?;
        Ok(())
    }

    fn overwrite(&self, path: &Path, content: &str) -> io::Result<()> {
        self.temp_file_with(content)?.persist(path)?;
        Ok(())
    }

    /// A ticket is written to a temporary file first, so that no reader sees a part of it.
    fn temp_file_with(&self, content: &str) -> io::Result<NamedTempFile> {
        fs::create_dir_all(&self.dir)?;
        // This gives it the usual permissions. By default only its owner could read it.
        let mut file =
            tempfile::Builder::new().make_in(&self.dir, |path| File::create_new(path))?;
        file.write_all(content.as_bytes())?;
        Ok(file)
    }

    /// `path` from the top of the checkout, as it is shown to people.
    fn relative(&self, path: &Path) -> String {
        let relative = path.strip_prefix(self.repo.checkout()).unwrap_or(path);
        relative.display().to_string()
    }

    fn invalid_ticket(&self, path: &Path, why: String) -> Error {
        Error::usage(format!("{} is not a valid ticket", self.relative(path)))
            .because(why)
            .hint("mend the file, and run again")
    }
}

/// The places that tickets are read from.
struct Places<'a> {
    tracker: &'a LocalTracker,
    files: Files,
    on_trunk: Option<OnTrunk<'a>>,
}

impl Places<'_> {
    fn ids(&self) -> BTreeSet<&TicketId> {
        let on_trunk = self.on_trunk.iter().flat_map(OnTrunk::ids);
        self.files.keys().chain(on_trunk).collect()
    }

    /// Reads a ticket, if it has a file. Its blockers' statuses are left unknown.
    fn load(&self, id: &TicketId) -> Option<Result<Ticket>> {
        let own = self.files.get(id).map(|paths| self.tracker.load(paths));
        match &self.on_trunk {
            Some(on_trunk) => on_trunk.choose(id, own),
            None => own,
        }
    }

    /// Reads those of `ids` that have a file, with the status of each blocker that can be read.
    fn load_all<'i>(&self, ids: impl IntoIterator<Item = &'i TicketId>) -> Tickets {
        let mut tickets = Tickets::new();
        for id in ids {
            let Some(mut read) = self.load(id) else {
                continue;
            };
            for blocker in read.iter_mut().flat_map(|ticket| &mut ticket.blockers) {
                let other = self.load(&blocker.id).and_then(Result::ok);
                blocker.status = other.map(|other| other.status);
            }
            tickets.insert(id.clone(), read);
        }
        tickets
    }
}

/// The id in a name like `t-21.md` or `T-21-fix-login.md`.
fn id_of_file(name: &str) -> Option<TicketId> {
    let name = name.to_lowercase();
    let name = name.strip_suffix(".md")?;
    let (prefix, rest) = name.split_once('-')?;
    let number = rest.split(['-', '_']).next()?;
    format!("{prefix}-{number}").parse().ok()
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

fn was_created_as(path: &Path, key: &str) -> bool {
    let Ok(Some(content)) = text::read(path) else {
        return false;
    };
    creation_key(&content) == Some(key)
}

/// `content` with `fields` set, unless that leaves no valid ticket.
fn with_fields(mut content: String, fields: &[Field]) -> Result<String, String> {
    for (key, value) in fields {
        content = with_field(&content, key, value)?;
    }
    validate(&content)?;
    Ok(content)
}

/// Fails, with the reason, if a file that holds `content` could not be read as a ticket.
fn validate(content: &str) -> Result<(), String> {
    parse_ticket(&text::decode(content.as_bytes())?)?;
    Ok(())
}
