//! Gathers the values that each page's template draws.

pub mod backlog;
pub mod inbox;
mod page;
pub mod review;
mod standing;
pub mod ticket;

pub use self::page::Page;
