//! The calls of the protocol.

use std::collections::BTreeSet;

use qrspi_model::{Error, Link, NewTicket, Progress, Result, TicketId, Tracker};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::CommandTracker;
use super::listing::Listing;
use super::reply::{bad_reply, printable, reported_error};
use crate::tracker::Tickets;

const PROTOCOL_VERSION: u32 = 1;

#[derive(Deserialize)]
struct IdReply {
    id: TicketId,
}

#[derive(Deserialize)]
struct TextReply {
    text: String,
}

impl Tracker for CommandTracker {
    fn read(&self, ids: &[TicketId]) -> Result<Tickets> {
        let ids = BTreeSet::from_iter(ids);
        if ids.is_empty() {
            return Ok(Tickets::new());
        }
        let mut listing = self.call_for_tickets("read", json!({ "ids": ids }))?;
        let mut tickets = Tickets::new();
        for id in ids {
            if let Some(ticket) = listing.tickets.remove(id) {
                tickets.insert(id.clone(), ticket);
            } else if let Some(error) = &listing.bad_id {
                // The entry with no valid id may be this ticket.
                tickets.insert(id.clone(), Err(error.clone()));
            }
        }
        Ok(tickets)
    }

    fn list(&self) -> Result<Tickets> {
        self.call_for_tickets("list", json!({}))?.into_tickets()
    }

    fn active(&self) -> Result<Tickets> {
        match self.call_if_supported("active", json!({}))? {
            Some(reply) => Listing::parse(reply, "active").into_tickets(),
            None => self.list(),
        }
    }

    fn create(&self, new: &NewTicket) -> Result<TicketId> {
        let reply: IdReply = self.call("create", json!(new))?;
        Ok(reply.id)
    }

    fn block(&self, id: &TicketId, blocker: &TicketId) -> Result<()> {
        self.call::<Value>("block", json!({ "id": id, "blocker": blocker }))?;
        Ok(())
    }

    fn select(&self, id: &TicketId, assignee: &str) -> Result<()> {
        self.call::<Value>("select", json!({ "id": id, "assignee": assignee }))?;
        Ok(())
    }

    fn report(&self, id: &TicketId, progress: Progress, links: &[Link]) -> Result<()> {
        let arguments = json!({ "id": id, "progress": progress, "links": links });
        self.call_if_supported::<Value>("report", arguments)?;
        Ok(())
    }

    fn reference(&self, id: &TicketId) -> String {
        let reply = self.call_if_supported("reference", json!({ "id": id }));
        let Ok(Some(TextReply { text })) = reply else {
            return String::new();
        };
        printable(&text).lines().next().unwrap_or_default().into()
    }

    fn check(&self) -> Result<String> {
        let reply = self.call_if_supported("check", json!({}))?;
        let listing = self.call_for_tickets("list", json!({}))?;
        if let Some(error) = listing.bad_id {
            return Err(error);
        }
        let summary = format!("{} tickets in scope", listing.tickets.len());
        if let Some(error) = listing.tickets.into_values().find_map(Result::err) {
            return Err(error);
        }
        Ok(match reply {
            Some(TextReply { text }) => format!("{}; {summary}", printable(&text)),
            None => summary,
        })
    }
}

impl CommandTracker {
    fn call_for_tickets(&self, name: &str, arguments: Value) -> Result<Listing> {
        let reply = self.call(name, arguments)?;
        Ok(Listing::parse(reply, name))
    }

    /// Makes a call that the program must support.
    fn call<T: DeserializeOwned>(&self, name: &str, arguments: Value) -> Result<T> {
        self.call_if_supported(name, arguments)?.ok_or_else(|| {
            Error::usage(format!("the tracker command does not support `{name}`"))
                .hint("add that call to the program, or do this in the tracker itself")
        })
    }

    /// Makes a call. `None` means that the program does not support it.
    fn call_if_supported<T: DeserializeOwned>(
        &self,
        name: &str,
        arguments: Value,
    ) -> Result<Option<T>> {
        let mut request = arguments;
        request["version"] = PROTOCOL_VERSION.into();
        request["call"] = name.into();
        self.send(&request)
            .map_err(|error| error.while_doing(format!("the tracker command failed on `{name}`")))
    }

    fn send<T: DeserializeOwned>(&self, request: &Value) -> Result<Option<T>> {
        let reply = self.run(request)?;
        if let Some(error) = reported_error(&reply) {
            return Err(error);
        }
        if reply["unsupported"] == true {
            return Ok(None);
        }
        T::deserialize(reply).map(Some).map_err(bad_reply)
    }
}
