//! The files and processes that the other crates share.
//!
//! [`text`] reads what people and models save. [`process`] runs a program to its end or its
//! deadline, and leaves none of its processes behind. [`folders`] deletes what such programs make.
//! [`url`] finds the login in an address.

pub mod folders;
pub mod process;
pub mod text;
pub mod url;
