//! Finds the branch that work lands on.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use qrspi_model::{Error, Oid, Result, TicketId};

use crate::objects::commits::now;
use crate::refs::{BRANCHES, Refs};
use crate::repo::Repo;

const USUAL_NAMES: [&str; 4] = ["main", "master", "trunk", "develop"];

/// How long a detected name is relied on. A remote's default branch can change under a long run.
const DETECT_AGAIN_AFTER: Duration = Duration::from_secs(5 * 60);

/// The branch that new tickets land on.
pub struct Trunk {
    configured: Option<String>,
    detected: Mutex<Option<(String, Instant)>>,
}

impl Trunk {
    /// The branch that the config names, or else the one that is detected when it is first needed.
    pub fn new(configured: Option<String>) -> Self {
        Self {
            configured,
            detected: Mutex::default(),
        }
    }

    /// Its name.
    pub fn name(&self, repo: &Repo) -> Result<String> {
        if let Some(name) = &self.configured {
            return Ok(name.clone());
        }
        let mut detected = self.detected.lock();
        if let Some((name, at)) = &*detected
            && at.elapsed() < DETECT_AGAIN_AFTER
        {
            return Ok(name.clone());
        }
        let name = repo.detect_trunk()?;
        *detected = Some((name.clone(), Instant::now()));
        Ok(name)
    }

    /// The name that it had when the remote was last asked, however long ago that was.
    pub fn likely_name(&self, repo: &Repo) -> Result<String> {
        let known = self.configured.clone();
        match known.or_else(|| repo.state().default_branch()) {
            Some(name) => Ok(name),
            None => self.name(repo),
        }
    }

    /// Relies on the name that another process has lately detected. That will do for tickets in
    /// flight, whose ledgers name their own trunk.
    pub fn recall(&self, repo: &Repo) {
        let state = repo.state();
        let age = state.default_branch_asked_at().map(|at| at.until(now()));
        let at = age.and_then(|age| Instant::now().checked_sub(Duration::from_secs(age)));
        let mut detected = self.detected.lock();
        if detected.is_none() {
            *detected = state.default_branch().zip(at);
        }
    }

    /// Its name, which is detected again if `refs` show that it has been renamed.
    pub fn name_in(&self, repo: &Repo, refs: &Refs) -> Result<String> {
        let is_gone = |(name, _): &mut (String, Instant)| refs.branch(name).is_none();
        self.detected.lock().take_if(is_gone);
        self.name(repo)
    }
}

impl Repo {
    /// The branch that work lands on, unless the config says otherwise.
    ///
    /// That is the remote's default branch; or else a branch with a usual name; or else the one
    /// that is checked out.
    fn detect_trunk(&self) -> Result<String> {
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
        let error = if let Some(outage) = self.offline_because() {
            outage
        } else if let Some(remote) = self.remote() {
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

    /// The same, as it was last fetched.
    pub fn fetched_trunk_tip(&self, trunk: &str) -> Result<Oid> {
        match self.branches_like(trunk)?.branch(trunk) {
            Some(tip) => Ok(tip.clone()),
            None => self.trunk_tip(&self.refs()?, trunk),
        }
    }

    /// The newest commit that the checkout shares with `commit`, if there is one.
    pub fn fork_of_checkout(&self, commit: &Oid) -> Result<Option<Oid>> {
        let fork = self.git.ask(&["merge-base", "HEAD", commit.as_str()])?;
        fork.map(|fork| fork.parse()).transpose()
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
