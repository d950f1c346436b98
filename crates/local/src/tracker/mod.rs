//! The trackers: one that reads ticket files, and one that runs a command.

pub(crate) mod command;
pub(crate) mod files;

use std::collections::BTreeMap;

use qrspi_model::{Result, Ticket, TicketId};

/// Tickets by their id. Each has its own result, so that one bad ticket does not spoil the others.
type Tickets = BTreeMap<TicketId, Result<Ticket>>;
