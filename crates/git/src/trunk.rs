//! Finds the branch that work lands on.

use qrspi_model::{Error, Oid, Result, TicketId};

use crate::refs::{BRANCHES, Refs};
use crate::repo::Repo;

const USUAL_NAMES: [&str; 4] = ["main", "master", "trunk", "develop"];

impl Repo {
    /// The branch that work lands on, unless the config says otherwise.
    ///
    /// That is the remote's default branch; or else a branch with a usual name; or else the one
    /// that is checked out.
    pub fn detect_trunk(&self) -> Result<String> {
        if let Some(branch) = self.remote_default_branch()? {
            return Ok(branch);
        }
        if let Some(branch) = self.branch_with_usual_name()? {
            return Ok(branch);
        }
        match self
            .git
            .ask(&["symbolic-ref", "--quiet", "--short", "HEAD"])?
        {
            Some(branch) if !is_layer(&branch) => Ok(branch),
            _ => Err(Error::usage("can't tell which branch is trunk")
                .hint("set `trunk` in .qrspi/config.toml")),
        }
    }

    /// The tip of `trunk`, which must exist.
    pub fn trunk_tip(&self, refs: &Refs, trunk: &str) -> Result<Oid> {
        if let Some(tip) = refs.branch(trunk) {
            return Ok(tip.clone());
        }
        let error = if let Some(remote) = self.remote() {
            let message = format!("the remote {remote} has no branch {trunk} to land on");
            Error::usage(message).hint(format!(
                "push it (`git push {remote} {trunk}`), or set `trunk` in .qrspi/config.toml"
            ))
        } else if refs.under(BRANCHES).next().is_none() {
            Error::usage("this repository has no commits yet")
                .hint("make a first commit, such as `git commit --allow-empty -m Start`")
        } else {
            Error::usage(format!("there is no branch {trunk} to land on"))
                .hint("set `trunk` in .qrspi/config.toml to one that `git branch` lists")
        };
        Err(error)
    }

    fn branch_with_usual_name(&self) -> Result<Option<String>> {
        let format = "--format=%(refname:lstrip=2)";
        let branches = self.git.run(&["for-each-ref", format, "refs/heads"])?;
        let configured = self.setting("init.defaultbranch");
        let mut names = configured.into_iter().chain(USUAL_NAMES);
        let found = names.find(|name| branches.lines().any(|branch| branch == *name));
        Ok(found.map(str::to_owned))
    }
}

/// Whether `branch` is named like a ticket's layer, such as `T-1/design`.
fn is_layer(branch: &str) -> bool {
    branch
        .split_once('/')
        .is_some_and(|(ticket, _)| ticket.parse::<TicketId>().is_ok())
}
