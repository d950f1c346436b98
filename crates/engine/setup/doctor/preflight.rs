//! The checks that a clone makes before it first spends money. They cost a few requests.

use qrspi_model::{Error, Result, Snapshot};

use super::finding::Health;
use super::{check_git, forge};
use crate::config::CONFIG_PATH;
use crate::engine::Engine;

impl Engine {
    /// Fails if the ticket in `snapshot` has not begun, and could not land from this clone. Once the
    /// checks have passed, the clone does not make them again.
    pub(crate) fn preflight(&self, snapshot: &Snapshot) -> Result<()> {
        let state = self.repo().state();
        if snapshot.record.is_some()
            || self.project.config.preflight == Some(false)
            || state.has_passed_preflight()
        {
            return Ok(());
        }
        check_git(self.repo())?;
        for finding in forge::check_for_landing(&self.services, &self.project)? {
            let hint = finding.hint.unwrap_or_default();
            match finding.health {
                Health::Fine => {}
                Health::Note => {
                    let warning = format!("{}; {hint}", finding.detail);
                    self.warnings
                        .begin(&self.reporter, &finding.detail, warning);
                }
                Health::Fault => {
                    return Err(Error::failed("no ticket could land from this clone")
                        .because(finding.detail)
                        .hint(format!(
                            "{hint}; `qrspi doctor` checks the rest, and `preflight = false` in \
                             {CONFIG_PATH} begins regardless"
                        )));
                }
            }
        }
        state.pass_preflight()
    }
}
