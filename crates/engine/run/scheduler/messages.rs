//! What the scheduler's threads tell it, and what it tells its host.

use std::time::Instant;

use qrspi_model::{Notice, Result, TicketId};

use crate::run::report::Report;
use crate::view::TicketView;

/// News of one repository.
#[derive(Debug)]
#[non_exhaustive]
pub enum Update {
    /// A sweep has ended. These are all the tickets that it found, those in flight first.
    Swept(Result<Vec<TicketId>>),
    /// How a ticket stands that is being worked, or waits for a free job.
    Seen(Box<TicketView>),
    /// A ticket was left waiting, or has failed.
    Left(TicketId, Box<Result<Report>>),
}

pub(super) enum Message {
    /// From the thread of a read or a job, for the repository at this place.
    News(usize, News),
    Look(usize, Option<TicketId>),
    Notice(Notice),
}

pub(super) enum News {
    /// A ticket has work to do. It is claimed until its job has ended.
    Due(Box<TicketView>, Instant),
    /// How a claimed ticket stood, when a read began at this time.
    Seen(Box<TicketView>, Instant),
    /// A ticket had nothing to do, when a read began at this time.
    Idle(TicketId, Box<Result<Report>>, Instant),
    /// A look found the ticket claimed, and so must be made again.
    Missed(TicketId),
    SweepEnded(Result<Vec<TicketId>>),
    LookEnded,
    JobEnded(TicketId, Box<Result<Report>>),
}
