//! The embedded tracker: one file per ticket in `.qrspi/tickets/`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use qrspi_git::Repo;
use qrspi_io::text;
use qrspi_model::{
    Context, Error, Link, NewTicket, Progress, Result, Ticket, TicketId, TicketText, Tracker,
};

use crate::ticket_file::{creation_key, parse_ticket, with_field};

/// Tickets in the user's checkout. Progress is never written to them: the ledger has it.
pub struct LocalTracker {
    repo: Arc<Repo>,
    dir: PathBuf,
}

type Files = BTreeMap<TicketId, Vec<PathBuf>>;

/// The id in a name like `t-21` or `T-21-fix-login`.
fn leading_id(name: &str) -> Option<TicketId> {
    let number = name.find('-')? + 1;
    name[..name[number..]
        .find(['-', '_'])
        .map_or(name.len(), |end| number + end)]
        .parse()
        .ok()
}

impl LocalTracker {
    /// The tracker in `repo`'s checkout.
    pub fn new(repo: Arc<Repo>) -> Self {
        Self {
            dir: repo.checkout().join(".qrspi/tickets"),
            repo,
        }
    }

    /// The files that are named for a ticket.
    fn files(&self) -> Result<Files> {
        let entries = match fs::read_dir(&self.dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Files::new()),
            other => other.context(format_args!("can't read {}", self.dir.display()))?,
        };
        let mut files = Files::new();
        for entry in entries.flatten() {
            let name = entry.file_name().to_string_lossy().to_lowercase();
            if let Some(id) = name.strip_suffix(".md").and_then(leading_id) {
                files.entry(id).or_default().push(entry.path());
            }
        }
        Ok(files)
    }

    fn shown<'a>(&self, path: &'a Path) -> std::path::Display<'a> {
        path.strip_prefix(self.repo.checkout())
            .unwrap_or(path)
            .display()
    }

    fn only<'a>(&self, paths: &'a [PathBuf]) -> Result<&'a Path> {
        match paths {
            [path] => Ok(path),
            _ => {
                let names: Vec<_> = paths
                    .iter()
                    .map(|path| self.shown(path).to_string())
                    .collect();
                Err(
                    Error::usage(format!("{} are the same ticket", names.join(" and ")))
                        .hint("rename or delete one"),
                )
            }
        }
    }

    fn faulty(&self, path: &Path, why: String) -> Error {
        Error::usage(format!("{} is not a valid ticket", self.shown(path)))
            .because(why)
            .hint("mend the file, and run again")
    }

    fn load(&self, paths: &[PathBuf]) -> Result<Ticket> {
        let path = self.only(paths)?;
        let ticket = parse_ticket(&text::read(path)?.unwrap_or_default())
            .map_err(|why| self.faulty(path, why))?;
        Ok(Ticket {
            url: Some(self.shown(path).to_string()),
            ..ticket
        })
    }

    fn load_all<'a>(
        &self,
        files: &Files,
        ids: impl Iterator<Item = &'a TicketId>,
    ) -> BTreeMap<TicketId, Result<Ticket>> {
        let with_blockers = |mut ticket: Ticket| {
            for blocker in &mut ticket.blockers {
                blocker.status = files
                    .get(&blocker.id)
                    .and_then(|paths| self.load(paths).ok())
                    .map(|other| other.status);
            }
            ticket
        };
        ids.filter_map(|id| Some((id.clone(), self.load(files.get(id)?).map(with_blockers))))
            .collect()
    }

    /// Sets the fields that `fields` gives, as YAML, in a ticket's front matter.
    fn edit(
        &self,
        id: &TicketId,
        fields: impl FnOnce(&Ticket) -> Vec<(&'static str, String)>,
    ) -> Result<()> {
        let files = self.files()?;
        let paths = files.get(id).ok_or_else(|| id.unknown())?;
        let path = self.only(paths)?;
        let fields = fields(&self.load(paths)?);
        let as_written = fs::read_to_string(path)
            .or_else(|_| text::read(path).map(Option::unwrap_or_default))?;
        let edited = fields.iter().try_fold(as_written, |text, (key, value)| {
            with_field(&text, key, value)
        });
        let edited =
            edited.and_then(|text| parse_ticket(&text::decode(text.as_bytes())?).map(|_| text));
        let edited =
            edited.map_err(|why| self.faulty(path, why).hint("edit its front matter by hand"))?;
        let write = || {
            self.draft(&edited)?
                .persist(path)
                .map_err(|error| error.error)
        };
        write()
            .context(format_args!("can't write {}", path.display()))
            .map(drop)
    }

    fn draft(&self, content: &str) -> std::io::Result<tempfile::NamedTempFile> {
        fs::create_dir_all(&self.dir)?;
        // A temporary file is private unless it is made as any other is.
        let mut file =
            tempfile::Builder::new().make_in(&self.dir, |path| fs::File::create_new(path))?;
        file.write_all(content.as_bytes()).map(|()| file)
    }
}

impl Tracker for LocalTracker {
    fn read(&self, ids: &[TicketId]) -> Result<BTreeMap<TicketId, Result<Ticket>>> {
        Ok(self.load_all(&self.files()?, ids.iter()))
    }

    fn list(&self) -> Result<BTreeMap<TicketId, Result<Ticket>>> {
        let files = self.files()?;
        Ok(self.load_all(&files, files.keys()))
    }

    /// A ticket file stays selected after it has landed, so those are passed over unread.
    fn active(&self) -> Result<BTreeMap<TicketId, Result<Ticket>>> {
        let files = self.files()?;
        let done = self.repo.seen_done()?;
        Ok(self.load_all(&files, files.keys().filter(|id| !done.contains(id))))
    }

    fn create(&self, new: &NewTicket) -> Result<TicketId> {
        let NewTicket {
            key,
            text: TicketText { title, body },
            parent,
        } = new;
        let parent = parent
            .as_ref()
            .map_or(String::new(), |parent| format!("parent: {parent}\n"));
        let content = format!(
            "---\nstatus: backlog\n{parent}created_as: {key}\n---\n# {title}\n\n{}\n",
            body.trim()
        );
        let unfit = |why| {
            Error::usage("can't make the ticket")
                .because(why)
                .hint("give it a title, and under 1 MiB of text")
        };
        text::decode(content.as_bytes())
            .and_then(|text| parse_ticket(&text))
            .map_err(unfit)?;

        let _alone = self.repo.state().lock("tickets")?;
        let files = self.files()?;
        let has_key = |path: &PathBuf| {
            text::read(path)
                .ok()
                .flatten()
                .is_some_and(|text| creation_key(&text) == Some(key))
        };
        if let Some((id, _)) = files.iter().find(|(_, paths)| paths.iter().any(has_key)) {
            return Ok(id.clone());
        }
        // A ticket whose file was deleted still has its ledger, and its id must not come round again.
        let begun = self.repo.fetch_all_ledgers()?.begun_tickets();
        let prefix = files
            .keys()
            .max_by_key(|id| id.number())
            .map_or("T", TicketId::prefix);
        let taken = files
            .keys()
            .chain(&begun)
            .filter(|id| id.prefix() == prefix)
            .map(TicketId::number);
        let id: TicketId =
            format!("{prefix}-{}", u64::from(taken.max().unwrap_or(0)) + 1).parse()?;
        let path = self.dir.join(format!("{id}.md"));
        let write = || {
            self.draft(&content)?
                .persist_noclobber(&path)
                .map_err(|error| error.error)
        };
        write()
            .context(format_args!("can't write {}", path.display()))
            .map(|_| id)
    }

    fn block(&self, id: &TicketId, blocker: &TicketId) -> Result<()> {
        self.edit(id, |ticket| {
            let mut all: Vec<_> = ticket
                .blockers
                .iter()
                .map(|other| other.id.to_string())
                .collect();
            all.extend(Some(blocker.to_string()).filter(|blocker| !all.contains(blocker)));
            vec![("blocked_by", format!("[{}]", all.join(", ")))]
        })
    }

    fn select(&self, id: &TicketId, assignee: &str) -> Result<()> {
        self.edit(id, |ticket| {
            let assignee = serde_norway::to_string(assignee)
                .ok()
                .filter(|_| ticket.assignee.is_none());
            [("status", "selected".into())]
                .into_iter()
                .chain(assignee.map(|yaml| ("assignee", yaml)))
                .collect()
        })
    }

    fn report(&self, _: &TicketId, _: Progress, _: &[Link]) -> Result<()> {
        Ok(())
    }
}
