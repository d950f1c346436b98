//! All printing.

pub mod json;
pub mod notes;
pub mod progress;
pub mod stack;
pub mod terminal;
pub mod trace;
