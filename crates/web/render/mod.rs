//! Turns text from tickets, agents and code into HTML in which it is still only text.

pub mod colors;
pub mod diff;
pub mod markdown;
pub mod templates;
mod visible;
