//! What a person does to a ticket with a command. The resolver's `request` judges most of it.

mod prune;
mod requests;
mod review;
mod undo;

pub use self::review::ReviewRequest;
