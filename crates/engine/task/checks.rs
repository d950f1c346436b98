//! Runs the checks that judge a slice, in a checkout that no agent has touched.

use qrspi_model::{Oid, Result, TicketId};

use super::commands::{self, CommandFailure};
use super::runner::Runner;
use super::workspace::Workspace;

/// The first of the checks to fail.
pub(crate) struct FailedCheck {
    pub failure: CommandFailure,
    /// The command, if it is a slice's `Done when`, which trunk is not meant to pass.
    pub done_when: Option<String>,
    /// Whether `setup` or `verify` fails, be it first or as well. Trunk may then be the cause.
    pub may_be_trunks: bool,
}

impl FailedCheck {
    /// A failure of something that trunk is meant to pass too.
    fn of_repository(failure: CommandFailure) -> Self {
        Self {
            failure,
            done_when: None,
            may_be_trunks: true,
        }
    }
}

/// What to run after `setup`, and on what.
pub(crate) struct Checks<'a> {
    pub tree: &'a Oid,
    pub done_when: &'a [String],
    pub with_verify: bool,
    /// Whether `.qrspi/` is checked out too. An agent never sees it, so its work is judged without.
    pub with_documents: bool,
}

impl<'a> Checks<'a> {
    /// `done_when` and `verify`, on the code of `tree`.
    pub fn of_code(tree: &'a Oid, done_when: &'a [String]) -> Self {
        Self {
            tree,
            done_when,
            with_verify: true,
            with_documents: false,
        }
    }

    /// The same on all of `tree`, with its documents, as CI would run them on trunk.
    pub fn as_on_trunk(tree: &'a Oid, done_when: &'a [String]) -> Self {
        Self {
            with_documents: true,
            ..Self::of_code(tree, done_when)
        }
    }
}

/// Whether there is anything to run, given these `done_when` commands.
pub(crate) fn are_any(runner: &Runner, done_when: &[String]) -> bool {
    let config = &runner.project.config;
    !done_when.is_empty() || config.verify.is_some() || config.setup.is_some()
}

/// Runs `setup`, and then `checks`.
///
/// All that earlier runs made is removed first, but for build caches. So only what is committed can
/// make the checks pass.
pub(crate) fn run(
    runner: &Runner,
    ticket: &TicketId,
    trunk: &str,
    checks: &Checks<'_>,
) -> Result<Option<FailedCheck>> {
    let Checks {
        tree, done_when, ..
    } = *checks;
    if !are_any(runner, done_when) {
        return Ok(None);
    }
    let verify = runner
        .project
        .config
        .verify
        .as_ref()
        .filter(|_| checks.with_verify);
    let workspace = Workspace::for_checks(runner, ticket, trunk, tree, checks.with_documents)?;
    if let Err(error) = workspace.worktree.fill_submodules() {
        let report = runner.secrets.redact(&error.to_string());
        let failure = CommandFailure {
            report,
            status: None,
            denial: None,
        };
        return Ok(Some(FailedCheck::of_repository(failure)));
    }
    let prepared = commands::prepare(&workspace, tree)?;
    let outcome = match prepared.setup_failure {
        Some(failure) => Ok(Some(FailedCheck::of_repository(failure))),
        None => first_to_fail(&workspace, done_when, verify),
    };
    workspace.worktree.end_checks(&prepared.files)?;
    outcome
}

fn first_to_fail(
    workspace: &Workspace<'_>,
    done_when: &[String],
    verify: Option<&String>,
) -> Result<Option<FailedCheck>> {
    let run_verify = || verify.map_or(Ok(None), |verify| commands::check(workspace, verify));
    for command in done_when.iter().filter(|command| Some(*command) != verify) {
        if let Some(failure) = commands::check(workspace, command)? {
            return Ok(Some(FailedCheck {
                failure,
                done_when: Some(command.clone()),
                // A trunk that does not build fails a slice's own commands too.
                may_be_trunks: run_verify()?.is_some(),
            }));
        }
    }
    Ok(run_verify()?.map(FailedCheck::of_repository))
}
