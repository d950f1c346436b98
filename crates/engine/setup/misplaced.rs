//! Finds a `.qrspi` folder that is below the top of the checkout, where it would not be read.

use std::path::{Path, PathBuf};

use qrspi_git::Repo;
use qrspi_model::{Error, Result};

const CONTENTS: [&str; 2] = [".qrspi/config.toml", ".qrspi/tickets"];

/// Fails if the user is in a subfolder that has its own `.qrspi`, or only a subfolder has one.
pub(super) fn refuse(repo: &Repo, dir: &Path) -> Result<()> {
    let top = repo.checkout();
    let found = match around(top, dir) {
        None if !top.join(".qrspi").exists() => anywhere(repo)?,
        found => found,
    };
    let Some(folder) = found else {
        return Ok(());
    };
    let folder = folder.join(".qrspi");
    let message = format!(
        "{} is not read, since it belongs at the top of the repository",
        folder.display()
    );
    Err(Error::usage(message).hint(format!(
        "move it to {}, and have `setup` and `verify` start with a `cd`; or, if it is another \
         project's, make a .qrspi there and run qrspi from there",
        top.join(".qrspi").display()
    )))
}

/// The nearest such folder from `dir` upwards, as a path from `top`.
fn around(top: &Path, dir: &Path) -> Option<PathBuf> {
    let dir = dir.canonicalize().ok()?;
    let has_one = |folder: &&Path| {
        *folder != Path::new("") && CONTENTS.iter().any(|it| top.join(folder).join(it).exists())
    };
    let mut folders = dir.strip_prefix(top).ok()?.ancestors();
    folders.find(has_one).map(Path::to_owned)
}

fn anywhere(repo: &Repo) -> Result<Option<PathBuf>> {
    let patterns = CONTENTS.map(|path| format!("*/{path}*"));
    let mut args = vec!["ls-files", "-z", "-co", "--exclude-standard", "--"];
    args.extend(patterns.iter().map(String::as_str));
    let git = repo.git().clone().with_var("GIT_LITERAL_PATHSPECS", "0");
    let paths = git.ask(&args)?.unwrap_or_default();
    Ok(paths.split_once("/.qrspi/").map(|(it, _)| it.into()))
}
