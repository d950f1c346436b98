//! What an agent is told: a step's inputs, the template that they fill in, and the repository's own
//! instructions.

pub mod inputs;
pub mod instructions;
pub(crate) mod templates;
