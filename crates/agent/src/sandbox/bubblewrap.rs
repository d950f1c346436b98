//! Confines with bubblewrap, which mounts the machine read-only and then each rule over it.
//!
//! The program has its own list of processes, so it can't read qrspi's environment, and all that it
//! starts dies with it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use qrspi_model::Env;

use super::probe::try_prefix;
use super::rules::{Access, Rules};

/// Many programs write here whatever `TMPDIR` says, so each run gets its own.
const SHARED_TEMP_FOLDERS: [&str; 2] = ["/tmp", "/dev/shm"];

#[derive(Clone, Copy, PartialEq)]
enum Mount {
    Rule(Access),
    /// An empty folder that can be written to.
    Private,
}

/// Bubblewrap's path if it works here, and else why not.
pub(super) fn probe(env: &Env) -> Result<PathBuf, String> {
    let program = which::which_in("bwrap", env.get("PATH"), "/")
        .map_err(|_| "bubblewrap is not installed")?;
    let trial = try_prefix(&prefix(&program, &Rules::default(), &[]));
    trial
        .map(|()| program)
        .map_err(|words| format!("bubblewrap does not work here ({words})"))
}

pub(super) fn prefix(program: &Path, rules: &Rules, named: &[&Path]) -> Vec<OsString> {
    let mut words = vec![program.as_os_str().to_owned()];
    let mut add = |option: &str, paths: &[&Path]| {
        words.push(option.into());
        words.extend(paths.iter().map(|path| path.as_os_str().to_owned()));
    };
    add("--ro-bind", &[Path::new("/"), Path::new("/")]);
    add("--dev", &[Path::new("/dev")]);
    add("--proc", &[Path::new("/proc")]);

    let mounts = mounts(rules, named);
    let mut hidden_folders = Vec::new();
    for (path, mount) in &mounts {
        match mount {
            // A path may be gone by now, such as another ticket's temporary folder.
            Mount::Rule(Access::Write) => add("--dev-bind-try", &[path, path]),
            Mount::Rule(Access::Read) => add("--ro-bind-try", &[path, path]),
            Mount::Private => add("--tmpfs", &[path]),
            Mount::Rule(Access::Hidden) if path.is_dir() => {
                add("--tmpfs", &[path]);
                hidden_folders.push(path);
            }
            Mount::Rule(Access::Hidden) => add("--dev-bind", &[Path::new("/dev/null"), path]),
        }
    }
    // This comes last, since the mounts inside a hidden folder need their places made in it.
    for path in hidden_folders {
        add("--remount-ro", &[path]);
    }
    words.extend(
        [
            "--unshare-pid",
            "--die-with-parent",
            "--new-session",
            "--cap-drop",
            "ALL",
            "--",
        ]
        .map(OsString::from),
    );
    words
}

/// What to mount, each after the folders that hold it.
fn mounts(rules: &Rules, named: &[&Path]) -> BTreeMap<PathBuf, Mount> {
    let mut mounts = BTreeMap::new();
    for shared in SHARED_TEMP_FOLDERS {
        let Ok(shared) = Path::new(shared).canonicalize() else {
            continue;
        };
        // A project or a tool may live there. Whatever is named stays in sight, as it would
        // anywhere else.
        for path in rules.paths().chain(named.iter().copied()) {
            if let Some(top) = path.ancestors().find(|path| path.parent() == Some(&shared))
                && top.symlink_metadata().is_ok_and(|found| found.is_dir())
            {
                mounts.insert(top.to_owned(), Mount::Rule(rules.inherited(top)));
            }
        }
        mounts.insert(shared, Mount::Private);
    }
    // A mount can't be renamed.
    for folder in rules.folders_to_pin() {
        mounts.insert(folder.to_owned(), Mount::Rule(Access::Write));
    }
    for (path, access) in rules.iter() {
        mounts.insert(path.to_owned(), Mount::Rule(access));
    }
    mounts
}
