//! Confines a program to the files that its job needs.
//!
//! [`Rules`] say what it may do with each path, and a [`Sandbox`] enforces them: bubblewrap where that works, else
//! Landlock, and `sandbox-exec` on macOS. None of them limits the network.

mod bubblewrap;
#[cfg(target_os = "linux")]
mod landlock;
mod links;
pub(crate) mod places;
mod rules;
mod seatbelt;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use qrspi_model::{Env, Error, Result};

pub use self::rules::{Access, Rules};

/// A way of confining programs that works on this machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sandbox {
    /// Bubblewrap, at this path.
    Bubblewrap(PathBuf),
    /// The kernel's Landlock.
    Landlock {
        /// The version of its interface that is used.
        abi: i32,
        /// Why bubblewrap, which holds more, is not used.
        no_bubblewrap: String,
    },
    /// macOS's `sandbox-exec`.
    Seatbelt,
}

impl Sandbox {
    /// Finds the best that works here.
    pub fn detect(env: &Env) -> Result<Self> {
        let (found, cure) = if cfg!(target_os = "macos") {
            (
                seatbelt::probe().map(|()| Self::Seatbelt),
                "run qrspi outside any other sandbox, since those can't nest",
            )
        } else {
            let cure = "install bubblewrap (`apt install bubblewrap`) and allow user namespaces, or use a kernel with \
                        Landlock (5.13 or later)";
            (
                bubblewrap::probe(env)
                    .map(Self::Bubblewrap)
                    .or_else(|why| Self::detect_landlock(env, why)),
                cure,
            )
        };
        found.map_err(|why| {
            Error::usage("there is no sandbox to run agents in").because(why).hint(format!(
                "{cure}; or, to let agents read and write all that you can, set `sandbox.mode = \"off\"` in \
                 .qrspi/config.toml"
            ))
        })
    }

    fn detect_landlock(env: &Env, no_bubblewrap: String) -> Result<Self, String> {
        #[cfg(target_os = "linux")]
        let kernel_abi = landlock::kernel_abi();
        #[cfg(not(target_os = "linux"))]
        let kernel_abi = 0;
        let pinned = env
            .get("QRSPI_LANDLOCK_ABI")
            .and_then(|abi| abi.parse().ok());
        match kernel_abi.min(pinned.unwrap_or(i32::MAX)) {
            ..=0 => Err(format!("{no_bubblewrap}, and the kernel has no Landlock")),
            abi => Ok(Self::Landlock { abi, no_bubblewrap }),
        }
    }

    /// What it is called.
    pub fn name(&self) -> String {
        match self {
            Self::Bubblewrap(_) => "bubblewrap".into(),
            Self::Landlock { abi, .. } => format!("Landlock (ABI {abi})"),
            Self::Seatbelt => "sandbox-exec".into(),
        }
    }

    /// What a confined program can still do, that another back end would stop.
    pub fn gaps(&self) -> Vec<&'static str> {
        const STRAYS: &str =
            "leave a process running, if it detaches it at once and clears its environment";
        match self {
            Self::Bubblewrap(_) => Vec::new(),
            Self::Seatbelt => vec!["ask the keychain for your logins", STRAYS],
            Self::Landlock { abi, .. } => {
                let gaps = [
                    (
                        i32::MAX,
                        "list the names of your files, and change their modes and times",
                    ),
                    (i32::MAX, STRAYS),
                    (9, "reach the sockets of Docker, the SSH agent and D-Bus"),
                    (6, "signal your other processes"),
                    (3, "empty a file that it can't write to"),
                ];
                gaps.into_iter()
                    .filter(|(closed_by, _)| abi < closed_by)
                    .map(|(_, gap)| gap)
                    .collect()
            }
        }
    }

    /// The words to put before a command line, to have it confined by `rules`. `named` are the paths that the command
    /// or its environment mention.
    pub(crate) fn prefix(&self, rules: &Rules, named: &[&Path]) -> Vec<OsString> {
        match self {
            Self::Bubblewrap(program) => bubblewrap::prefix(program, rules, named),
            Self::Seatbelt => seatbelt::prefix(rules),
            Self::Landlock { .. } => Vec::new(),
        }
    }

    /// Starts `command`, which has the [`Sandbox::prefix`] for `rules`.
    pub(crate) fn spawn(&self, command: &mut Command, rules: &Rules) -> io::Result<Child> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Landlock { abi, .. } => landlock::spawn(command, rules, *abi),
            #[cfg(not(target_os = "linux"))]
            Self::Landlock { .. } => Err(io::Error::other(format!(
                "only Linux can enforce {rules:?} with Landlock"
            ))),
            Self::Bubblewrap(_) | Self::Seatbelt => command.spawn(),
        }
    }
}

/// Runs `prefix` on a command that does nothing. If that fails, gives its words.
fn try_prefix(prefix: &[OsString]) -> Result<(), String> {
    let Some((program, arguments)) = prefix.split_first() else {
        return Ok(());
    };
    let mut trial = Command::new(program);
    trial
        .args(arguments)
        .args(["/bin/sh", "-c", ":"])
        .current_dir("/")
        .env_clear();
    match trial.output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(String::from_utf8_lossy(&output.stderr).trim().into()),
        Err(error) => Err(error.to_string()),
    }
}
