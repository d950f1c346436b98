//! `reset`: one write that marks the later layers as discarded. `submit` then closes their PRs and deletes their
//! branches.

use qrspi_model::{Reset, Result};
use qrspi_persist::LeaseMode;

use super::Act;
use super::publish::owe_descriptions;

impl Act<'_> {
    pub(super) fn reset(&self, reset: &Reset) -> Result<()> {
        let Reset { to, by, discard } = reset;
        let names: Vec<_> = discard.iter().rev().map(ToString::to_string).collect();
        let discarding = if names.is_empty() {
            String::new()
        } else {
            format!(", discarding {}", names.join(", "))
        };
        let message = format!("reset to the {to} for {by}{discarding}");
        let cause = self
            .decision
            .layers
            .iter()
            .find(|standing| standing.name.stage() == *to)
            .and_then(|standing| standing.pr.as_ref());
        let cause = cause.map_or(String::new(), |pr| format!(" (#{})", pr.number));
        let why = self.public(&format!(
            "{by} requested changes on the {to}{cause}, which it is built on. Once the {to} is approved again, this \
             layer is rebuilt in a new pull request, keeping what still holds"
        ));
        self.session
            .write(LeaseMode::Release, &message, &[], |ledger| {
                ledger.begun = *to;
                ledger
                    .attempts
                    .retain(|attempts| attempts.task.layer.stage() <= *to);
                ledger.discard(discard, &why);
                owe_descriptions(ledger);
            })?;
        self.did(message);
        Ok(())
    }
}
