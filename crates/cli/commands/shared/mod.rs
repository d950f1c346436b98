//! What several commands have in common.

pub mod dialogue;
pub mod manual;
pub mod options;
pub mod reports;
