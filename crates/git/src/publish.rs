//! Changes the shared refs: by a push if there is a remote, and else in this clone.

use qrspi_model::{Error, ErrorKind, Result};

use crate::program::{GitError, GitErrorKind};
use crate::refs::{LOCAL_PRS, RefUpdate, Refs};
use crate::remote::RETRY_PAUSES;
use crate::repo::Repo;

/// Whether `error` says that the remote's own rules declined a push, though nothing had moved.
pub fn is_declined(error: &Error) -> bool {
    error.kind == ErrorKind::Failed && GitError::kind_of(error) == Some(GitErrorKind::Declined)
}

impl Repo {
    /// Makes all of `updates` or none. If a ref is not what was expected, the error is
    /// [`Stale`](qrspi_model::ErrorKind::Stale).
    pub fn publish(&self, updates: &[RefUpdate]) -> Result<()> {
        let Some(remote) = &self.remote else {
            self.check_not_checked_out(updates)?;
            return self
                .update_refs(updates)
                .or_else(|failure| self.diagnose(updates, failure));
        };
        let push = || {
            self.push(remote, updates)
                .or_else(|failure| self.diagnose(updates, failure))
        };
        for pause in RETRY_PAUSES {
            match push() {
                // The remote can be read, and has none of it.
                Err(error) if is_worth_another_push(&error) => self.limits.cancel.sleep(pause)?,
                outcome => return outcome,
            }
        }
        push()
    }

    /// Learns from the refs what became of `updates`, since git's words differ by version and
    /// server. It succeeds if they were all made, as when only the server's answer was lost.
    fn diagnose(&self, updates: &[RefUpdate], failure: Error) -> Result<()> {
        let names: Vec<_> = updates
            .iter()
            .map(|update| update.branch_name().unwrap_or(&update.name))
            .collect();
        let mut failure = failure.while_doing(format!("can't publish {}", names.join(", ")));
        let refs = match self.fetch_updated_refs(updates) {
            Ok(refs) => refs,
            Err(unreadable) => {
                failure.hint = unreadable.hint;
                return Err(failure.with_kind(unreadable.kind));
            }
        };

        let is_made = |update: &RefUpdate| refs.get(&update.name) == update.new.as_ref();
        if updates.iter().all(is_made) {
            return Ok(());
        }
        for update in updates {
            if refs.get(&update.name) != update.old.as_ref() {
                return Err(Error::stale(format!("{} moved meanwhile", update.name)));
            }
        }
        if failure.hint.is_none() {
            failure.hint = Some(cure_for(&failure, updates).into());
        }
        Err(failure)
    }

    /// Fetches, and reads the refs that `updates` name.
    fn fetch_updated_refs(&self, updates: &[RefUpdate]) -> Result<Refs> {
        let names: Vec<_> = updates.iter().map(|update| update.name.as_str()).collect();
        self.fetch_refs(&[&LOCAL_PRS[..], &names].concat())?;
        self.list_refs(&names)
    }

    /// Fails if `updates` would move a branch that a person has checked out.
    fn check_not_checked_out(&self, updates: &[RefUpdate]) -> Result<()> {
        let branches: Vec<_> = updates.iter().filter_map(RefUpdate::branch_name).collect();
        if branches.is_empty() {
            return Ok(());
        }
        let refs = self.refs()?;
        for branch in branches {
            if let Some(checkout) = refs.checkout_of(branch) {
                let message = format!("{branch} is checked out in {}", checkout.display());
                let hint = "switch to another branch there, and run again";
                return Err(Error::stale(message).hint(hint));
            }
        }
        Ok(())
    }
}

fn is_worth_another_push(error: &Error) -> bool {
    error.kind == ErrorKind::Failed && GitError::kind_of(error) == Some(GitErrorKind::Other)
}

/// What to do about a remote that would not take `updates`, though nothing had moved.
fn cure_for(failure: &Error, updates: &[RefUpdate]) -> &'static str {
    let creates_branch =
        |update: &RefUpdate| update.branch_name().is_some() && update.old.is_none();
    match GitError::kind_of(failure) {
        Some(GitErrorKind::Denied) => {
            "give the account, and its token or key, the right to push; finished work is kept"
        }
        Some(GitErrorKind::Declined) if updates.iter().any(creates_branch) => {
            "if the remote has a rule on the names of branches, set `branch` in .qrspi/config.toml, \
             like \"agents/{ticket}/{layer}\"; or else mend what git reports; finished work is kept"
        }
        Some(GitErrorKind::Declined) if updates.iter().all(|it| it.branch_name().is_none()) => {
            "qrspi keeps its records in refs under refs/qrspi/, so the remote must take those, and \
             not only branches and tags; mend that, or whatever else git reports"
        }
        _ => "mend what git reports and run again; finished work is kept",
    }
}
