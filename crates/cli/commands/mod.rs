//! A file for each command, holding its arguments and its function.

pub mod abandon;
pub mod answer;
pub mod batch;
pub mod cleanup;
pub mod completions;
pub mod demo;
pub mod doctor;
pub mod feature;
pub mod init;
pub mod learn;
pub mod log;
pub mod man;
pub mod pause;
pub mod resolve;
pub mod resume;
pub mod review;
#[cfg(feature = "web")]
pub mod serve;
pub mod shared;
pub mod show;
pub mod status;
pub mod step;
pub mod ticket;
pub mod undo;
pub mod watch;
pub mod work;
