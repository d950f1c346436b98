//! A tracker that is a program of the user's. The protocol's reference is `examples/tracker-command/README.md`.

mod program;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use qrspi_model::{
    Blocker, Cancel, Env, Error, ErrorKind, Link, NewTicket, Progress, Result, Ticket, TicketId,
    TicketStatus, TicketText, Tracker,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const VERSION: u32 = 1;
/// How much of what the program says of a failure is shown.
const SHOWN: u64 = 2_000;
const PROTOCOL_HINT: &str =
    "mend the program: it must print one JSON object, and send anything else to standard error";

type Tickets = BTreeMap<TicketId, Result<Ticket>>;

/// Runs a program for each call, with one JSON request on its standard input and one JSON reply on its output.
#[derive(Clone)]
pub struct CommandTracker {
    /// The program and its arguments. No shell reads them. A program with a `/` in its name is found from `dir`.
    pub command: Vec<String>,
    /// Where it runs.
    pub dir: PathBuf,
    /// All of its environment.
    pub env: Env,
    /// How long one call may take.
    pub timeout: Duration,
    /// Stops a call.
    pub cancel: Cancel,
}

impl CommandTracker {
    /// Makes a call that the program must know.
    fn call<T: DeserializeOwned>(&self, name: &str, arguments: Value) -> Result<T> {
        self.offer(name, arguments)?.ok_or_else(|| {
            Error::usage(format!("the tracker command does not support `{name}`"))
                .hint("add that call to the program, or do this in the tracker itself")
        })
    }

    /// Makes a call. `None` means that the program does not know it.
    fn offer<T: DeserializeOwned>(&self, name: &str, mut request: Value) -> Result<Option<T>> {
        request["version"] = VERSION.into();
        request["call"] = name.into();
        let reply = self.run(&request).and_then(|reply| {
            if let Some(error) = stated_error(&reply) {
                return Err(error);
            }
            let is_known = reply["unsupported"] != true;
            is_known
                .then(|| T::deserialize(reply).map_err(bad_reply))
                .transpose()
        });
        reply.map_err(|error| error.while_doing(format!("the tracker command failed on `{name}`")))
    }
}

fn printable(text: &str) -> String {
    text.trim()
        .chars()
        .filter(|c| !c.is_control() || *c == '\n')
        .take(SHOWN as usize)
        .collect()
}

fn bad_reply(why: impl ToString) -> Error {
    Error::failed("can't understand its reply")
        .because(printable(&why.to_string()))
        .hint(PROTOCOL_HINT)
}

/// The failure that a reply, or one ticket in it, reports.
fn stated_error(object: &Value) -> Option<Error> {
    let stated = object.get("error").filter(|error| !error.is_null())?;
    let kind = if object["retry"] == true {
        ErrorKind::Transient
    } else {
        ErrorKind::Failed
    };
    let message = printable(
        &stated
            .as_str()
            .map_or_else(|| stated.to_string(), Into::into),
    );
    let mut error = Error::new(kind, message);
    error.hint = object["hint"].as_str().map(printable);
    Some(error)
}

#[derive(Deserialize)]
struct Listing {
    tickets: Vec<Value>,
}

/// An unknown field is refused, since a misspelt `blockers` would otherwise let work begin.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    #[serde(rename = "id")]
    _id: TicketId,
    title: String,
    body: Option<String>,
    status: String,
    assignee: Option<String>,
    blockers: Option<Vec<BlockerEntry>>,
    labels: Option<Vec<String>>,
    priority: Option<u32>,
    url: Option<String>,
    project: Option<String>,
    progress: Option<Progress>,
    tampered_by: Option<String>,
}

#[derive(Deserialize)]
struct BlockerEntry {
    id: TicketId,
    status: Option<String>,
}

impl From<Entry> for Ticket {
    fn from(entry: Entry) -> Self {
        let text = TicketText {
            title: entry.title,
            body: entry.body.unwrap_or_default(),
        };
        let blockers = entry.blockers.into_iter().flatten();
        Self {
            assignee: entry.assignee.filter(|name| !name.trim().is_empty()),
            blockers: blockers
                .map(|other| Blocker {
                    id: other.id,
                    status: other.status.map(TicketStatus::named),
                })
                .collect(),
            labels: entry.labels.unwrap_or_default(),
            priority: entry.priority,
            url: entry.url,
            project: entry.project,
            progress: entry.progress,
            tampered_by: entry.tampered_by.clone(),
            ..Self::new(
                if entry.tampered_by.is_none() {
                    text
                } else {
                    TicketText::default()
                },
                TicketStatus::named(entry.status),
            )
        }
    }
}

impl Listing {
    /// The tickets, and the fault of the first entry that has no id to go under.
    fn sorted(self, call: &str) -> (Tickets, Option<Error>) {
        let mut tickets = Tickets::new();
        let mut nameless = None;
        for entry in self.tickets {
            let faulty = |which: &dyn ToString, why: String| {
                Error::failed(format!(
                    "the tracker command's reply to `{call}` has a bad ticket, {}",
                    which.to_string()
                ))
                .because(printable(&why))
                .hint("mend the program, or the ticket")
            };
            match TicketId::deserialize(&entry["id"]) {
                Err(why) => drop(
                    nameless.get_or_insert_with(|| faulty(&"with no sound id", why.to_string())),
                ),
                Ok(id) => {
                    let ticket = match stated_error(&entry) {
                        Some(error) => {
                            Err(error.while_doing(format!("the tracker command can't read {id}")))
                        }
                        None if tickets.contains_key(&id) => {
                            Err(faulty(&id, "it is there twice".into()))
                        }
                        None => Entry::deserialize(entry)
                            .map(Ticket::from)
                            .map_err(|why| faulty(&id, why.to_string())),
                    };
                    tickets.insert(id, ticket);
                }
            }
        }
        (tickets, nameless)
    }

    /// The tickets of a list. If no entry has an id, the program is wrong, and the queue is not empty.
    fn listed(self, call: &str) -> Result<Tickets> {
        match self.sorted(call) {
            (tickets, Some(error)) if tickets.is_empty() => Err(error),
            (tickets, _) => Ok(tickets),
        }
    }
}

#[derive(Deserialize)]
struct Created {
    id: TicketId,
}

#[derive(Deserialize)]
struct Said {
    text: String,
}

impl Tracker for CommandTracker {
    fn read(&self, ids: &[TicketId]) -> Result<Tickets> {
        let ids = BTreeSet::from_iter(ids);
        if ids.is_empty() {
            return Ok(Tickets::new());
        }
        let (tickets, nameless) = self
            .call::<Listing>("read", json!({ "ids": ids }))?
            .sorted("read");
        // An entry with no id may be any ticket that seems to be missing.
        let answer = |id| {
            tickets
                .get(id)
                .cloned()
                .or_else(|| nameless.clone().map(Err))
        };
        Ok(ids
            .into_iter()
            .filter_map(|id| Some((id.clone(), answer(id)?)))
            .collect())
    }

    fn list(&self) -> Result<Tickets> {
        self.call::<Listing>("list", json!({}))?.listed("list")
    }

    fn active(&self) -> Result<Tickets> {
        self.offer::<Listing>("active", json!({}))?
            .map_or_else(|| self.list(), |listing| listing.listed("active"))
    }

    fn create(&self, new: &NewTicket) -> Result<TicketId> {
        Ok(self.call::<Created>("create", json!(new))?.id)
    }

    fn block(&self, id: &TicketId, blocker: &TicketId) -> Result<()> {
        self.call::<Value>("block", json!({ "id": id, "blocker": blocker }))
            .map(drop)
    }

    fn select(&self, id: &TicketId, assignee: &str) -> Result<()> {
        self.call::<Value>("select", json!({ "id": id, "assignee": assignee }))
            .map(drop)
    }

    fn report(&self, id: &TicketId, progress: Progress, links: &[Link]) -> Result<()> {
        self.offer::<Value>(
            "report",
            json!({ "id": id, "progress": progress, "links": links }),
        )
        .map(drop)
    }

    fn reference(&self, id: &TicketId) -> String {
        let said = self
            .offer::<Said>("reference", json!({ "id": id }))
            .ok()
            .flatten();
        said.and_then(|said| printable(&said.text).lines().next().map(Into::into))
            .unwrap_or_default()
    }

    fn check(&self) -> Result<String> {
        let said = self.offer::<Said>("check", json!({}))?;
        let (tickets, nameless) = self.call::<Listing>("list", json!({}))?.sorted("list");
        let found = format!("{} tickets in scope", tickets.len());
        match nameless.or(tickets.into_values().find_map(Result::err)) {
            Some(error) => Err(error),
            None => Ok(said.map_or(found.clone(), |said| {
                format!("{}; {found}", printable(&said.text))
            })),
        }
    }
}
