//! Counts the tickets in a row on which the agent gives up alike. After a few, the resolver starts
//! no more agents in this clone.

use qrspi_git::Repo;
use qrspi_model::{Error, FailuresInARow, Result, Snapshot, Spend};

/// Notes how the agents of one ticket's run have fared.
pub(super) fn note(
    repo: &Repo,
    snapshot: &Snapshot,
    gave_up: Option<&Error>,
    spend: Spend,
) -> Result<()> {
    let state = repo.state();
    if let Some(error) = gave_up {
        let problem = error.causes.join(": ");
        state.change_failures(|it| Some(FailuresInARow::after(it, &snapshot.ticket, &problem)))
    } else if spend.runs > 0 && snapshot.clone.failures.is_some() {
        // Once agents are stopped, only a person starts them again.
        state.change_failures(|so_far| so_far.filter(FailuresInARow::stop_agents))
    } else {
        Ok(())
    }
}
