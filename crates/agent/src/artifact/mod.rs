//! Reads and checks what an agent writes: documents, plans, replies and a critic's marks.

pub(crate) mod check;
pub(crate) mod citations;
pub(crate) mod commit_message;
mod contracts;
pub mod critic;
mod done_when;
pub(crate) mod outline;
pub(crate) mod plan;
mod questions;
pub(crate) mod reply;
pub(crate) mod summary;

pub(crate) use self::done_when::done_when;
