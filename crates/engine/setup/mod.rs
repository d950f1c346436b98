//! Puts an engine together, writes a first config, and checks a set-up.

mod builder;
mod doctor;
mod init;
mod misplaced;
mod toolchain;
mod wiring;

pub use self::builder::Builder;
pub use self::doctor::{DoctorOptions, Finding, Health};
