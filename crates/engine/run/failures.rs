//! Counts the tickets in a row on which the agent gives up alike. After a few, the resolver starts
//! no more agents in this clone.

use qrspi_git::Repo;
use qrspi_model::{FailuresInARow, Result};

use super::work::Report;

/// Notes how the agents of one ticket's run have fared.
pub(super) fn note(repo: &Repo, report: &Report) -> Result<()> {
    let state = repo.state();
    let snapshot = &report.view.snapshot;
    if let Some(error) = &report.gave_up {
        let problem = error.causes.join(": ");
        state.change_failures(|it| Some(FailuresInARow::after(it, &snapshot.ticket, &problem)))
    } else if report.spend.runs > 0 && snapshot.clone.failures.is_some() {
        // Once agents are stopped, only a person starts them again.
        state.change_failures(|so_far| so_far.filter(FailuresInARow::stop_agents))
    } else {
        Ok(())
    }
}
