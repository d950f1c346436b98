//! Runs the checks that judge a slice, in a checkout that no agent has touched.

use qrspi_model::{Oid, Result, TicketId};

use super::commands::{self, CommandFailure};
use super::runner::Runner;
use super::workspace::Workspace;

/// The first of the checks to fail.
pub(crate) struct FailedCheck {
    pub failure: CommandFailure,
    /// Whether it is the slice's own `Done when`, which trunk is not meant to pass.
    pub is_done_when: bool,
}

/// Runs `setup`, `done_when` and `verify` on the code of `tree`.
///
/// All that earlier runs made is removed first, but for build caches. So only what is committed can
/// make the checks pass.
pub(crate) fn run(
    runner: &Runner,
    ticket: &TicketId,
    trunk: &str,
    tree: &Oid,
    done_when: &[String],
) -> Result<Option<FailedCheck>> {
    let config = &runner.project.config;
    if done_when.is_empty() && config.verify.is_none() && config.setup.is_none() {
        return Ok(None);
    }
    let workspace = Workspace::for_checks(runner, ticket, trunk, tree)?;
    if let Err(error) = workspace.worktree.fill_submodules() {
        let report = runner.secrets.redact(&error.to_string());
        let failure = CommandFailure {
            report,
            status: None,
            denial: None,
        };
        return Ok(Some(FailedCheck {
            failure,
            is_done_when: false,
        }));
    }
    let prepared = commands::prepare(&workspace, tree)?;
    let outcome = match prepared.setup_failure {
        Some(failure) => Ok(Some(FailedCheck {
            failure,
            is_done_when: false,
        })),
        None => first_to_fail(&workspace, done_when, config.verify.as_ref()),
    };
    workspace.worktree.restore_quietly(&prepared.files)?;
    workspace.worktree.advance(tree)?;
    outcome
}

fn first_to_fail(
    workspace: &Workspace<'_>,
    done_when: &[String],
    verify: Option<&String>,
) -> Result<Option<FailedCheck>> {
    let is_done_when = |command: &String| Some(command) != verify;
    for command in done_when
        .iter()
        .filter(|command| is_done_when(command))
        .chain(verify)
    {
        if let Some(failure) = commands::check(workspace, command)? {
            return Ok(Some(FailedCheck {
                failure,
                is_done_when: is_done_when(command),
            }));
        }
    }
    Ok(None)
}
