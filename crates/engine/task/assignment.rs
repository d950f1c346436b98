//! One task, as it is handed to an agent.

use qrspi_model::{Oid, Settings, Task};

pub(crate) struct Assignment<'a> {
    pub task: Task,
    pub attempts_left: u32,
    pub settings: Settings,
    /// The commit that the result is made on.
    pub from: &'a Oid,
    /// What the result is made from. A saved result is of use while all of its inputs are among
    /// these. They are stored in the clone, so their form stays the same.
    pub inputs: Vec<String>,
}
