//! Writes to the remote.

use qrspi_model::{Oid, Result};

use crate::program::Git;
use crate::refs::RefUpdate;
use crate::repo::Repo;

const PUSH: [&str; 5] = [
    "push",
    "--atomic",
    "--quiet",
    "--no-follow-tags",
    "--recurse-submodules=no",
];

impl Repo {
    /// Makes all of `updates` on `remote` or none, and then records them in this clone's mirror.
    pub(crate) fn push(&self, remote: &str, updates: &[RefUpdate]) -> Result<()> {
        let git = self.for_push()?;
        if self.common_dir().join("lfs/objects").is_dir() {
            push_large_files(&git, remote, updates)?;
        }

        let mut args = Vec::from(PUSH.map(str::to_owned));
        for RefUpdate { name, old, .. } in updates {
            args.push(format!("--force-with-lease={name}:{}", id_or_empty(old)));
        }
        args.extend(["--".into(), remote.into()]);
        for RefUpdate { name, new, .. } in updates {
            args.push(format!("{}:{name}", id_or_empty(new)));
        }
        git.run(&args)?;

        self.update_mirror(updates)
    }
}

/// Git LFS normally sends its files from a hook, but qrspi runs no hooks.
fn push_large_files(git: &Git, remote: &str, updates: &[RefUpdate]) -> Result<()> {
    let heads: Vec<_> = updates
        .iter()
        .filter(|update| update.branch_name().is_some())
        .filter_map(|update| update.new.as_ref())
        .collect();
    if heads.is_empty() {
        return Ok(());
    }
    let mut args = vec!["lfs", "push", remote];
    args.extend(heads.into_iter().map(Oid::as_str));
    git.run(&args)?;
    Ok(())
}

/// To `git push`, an empty id means that the ref is absent.
fn id_or_empty(id: &Option<Oid>) -> &str {
    id.as_ref().map_or("", Oid::as_str)
}
