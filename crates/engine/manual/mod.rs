//! What a person does to a ticket with a command. The resolver's `request` judges most of it.

mod prune;
mod requests;
mod review;
mod undo;
mod whole_review;

pub use self::review::ReviewRequest;
pub use self::whole_review::WholeReview;
