//! Runs the simulated GitHub until it is stopped, and prints shell `export` lines that say how to
//! reach it.
//!
//! ```text
//! cargo run -p qrspi-sim --example github [-- --repo PATH]
//! ```
//!
//! `PATH` is a bare repository, which is made if it does not exist. Without it one is made in a
//! temporary directory. Pull requests are kept in memory only.

use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, io, thread};

use qrspi_sim::github::{GitHub, OWNER, REPO};

fn main() -> ExitCode {
    let repo = match &env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => None,
        [flag, path] if flag == "--repo" => Some(PathBuf::from(path)),
        _ => {
            eprintln!("usage: github [--repo PATH]");
            return ExitCode::from(2);
        }
    };
    let Err(error) = serve(repo);
    eprintln!("error: can't start the simulator\n  caused by: {error}");
    ExitCode::FAILURE
}

fn serve(repo: Option<PathBuf>) -> io::Result<std::convert::Infallible> {
    let path = match repo {
        Some(path) => path,
        None => tempfile::Builder::new()
            .prefix("qrspi-github-")
            .tempdir()?
            .keep()
            .join(format!("{REPO}.git")),
    };
    let github = if path.exists() {
        GitHub::start(&path)
    } else {
        GitHub::create(&path)
    }?;
    for (name, value) in [
        ("SIM_URL", github.url().to_owned()),
        ("SIM_REPO", format!("{OWNER}/{REPO}")),
        ("SIM_CLONE_URL", github.clone_url()),
        ("SIM_PATH", github.path().display().to_string()),
        ("SIM_AUTHOR_TOKEN", github.user("author").token()),
        ("SIM_REVIEWER_TOKEN", github.user("reviewer").token()),
    ] {
        println!("export {name}='{}'", value.replace('\'', r"'\''"));
    }
    eprintln!(
        "The accounts are `author` and `reviewer`; git takes a token as the password. Stop with Ctrl-C."
    );
    loop {
        thread::park();
    }
}
