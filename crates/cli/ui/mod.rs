//! All printing.

pub mod json;
pub mod progress;
pub mod stack;
pub mod terminal;
pub mod trace;
