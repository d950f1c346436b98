//! Confines a program to the files that its job needs.
//!
//! [`Rules`] say what it may do with each path, and a [`Sandbox`] enforces them: bubblewrap where
//! that works, else Landlock, and `sandbox-exec` on macOS. None of them limits the network.

mod bubblewrap;
#[cfg(target_os = "linux")]
mod landlock;
mod links;
pub(crate) mod places;
mod probe;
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
        if cfg!(target_os = "macos") {
            let cure = "run qrspi outside any other sandbox, since those can't nest";
            seatbelt::probe().map_err(|why| no_sandbox(why, cure))?;
            return Ok(Self::Seatbelt);
        }
        let no_bubblewrap = match bubblewrap::probe(env) {
            Ok(program) => return Ok(Self::Bubblewrap(program)),
            Err(why) => why,
        };
        let cure = "install bubblewrap (`apt install bubblewrap`) and allow user namespaces, or \
                    use a kernel with Landlock (5.13 or later)";
        Self::detect_landlock(env, no_bubblewrap).map_err(|why| no_sandbox(why, cure))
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
        const LEAVE_A_PROCESS: &str =
            "leave a process running, if it detaches it at once and clears its environment";
        match self {
            Self::Bubblewrap(_) => Vec::new(),
            Self::Seatbelt => vec!["ask the keychain for your logins", LEAVE_A_PROCESS],
            Self::Landlock { abi, .. } => {
                let mut gaps = vec![
                    "list the names of your files, and change their modes and times",
                    LEAVE_A_PROCESS,
                ];
                if *abi < 9 {
                    gaps.push("reach the sockets of Docker, the SSH agent and D-Bus");
                }
                if *abi < 6 {
                    gaps.push("signal your other processes");
                }
                if *abi < 3 {
                    gaps.push("empty a file that it can't write to");
                }
                gaps
            }
        }
    }

    /// The words to put before a command line, to have it confined by `rules`. `named` are the
    /// paths that the command or its environment mention.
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

fn no_sandbox(why: String, cure: &str) -> Error {
    let hint = format!(
        "{cure}; or, to let agents read and write all that you can, set `sandbox.mode = \"off\"` \
         in .qrspi/config.toml"
    );
    Error::usage("there is no sandbox to run agents in")
        .because(why)
        .hint(hint)
}
