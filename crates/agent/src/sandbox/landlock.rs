//! Confines with Landlock, which needs no privilege and nothing installed.
//!
//! Landlock only grants, and a grant holds for a whole subtree. So to keep `~/.ssh` closed, the
//! home folder itself is not granted, and each of its other entries is.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{fs, io, thread};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, LandlockStatus, PathBeneath,
    PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use super::rules::{Access, Rules};

/// The devices that any program may write to.
const DEVICES: [&str; 8] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
];

/// Semaphores and shared memory are files in this folder.
const SHARED_MEMORY: &str = "/dev/shm";

/// The newest version of Landlock that both the kernel and this program know; zero if there is
/// none.
pub(super) fn kernel_abi() -> i32 {
    let restrict = || {
        Ruleset::default()
            .handle_access(AccessFs::from_all(ABI::V1))?
            .create()?
            .restrict_self()
    };
    match thread::spawn(restrict).join() {
        Ok(Ok(status)) => match status.landlock {
            LandlockStatus::Available { effective_abi, .. } => effective_abi as i32,
            _ => 0,
        },
        _ => 0,
    }
}

/// Starts `command` confined. The restriction binds the calling thread and its children for good,
/// so a thread that does nothing else applies it.
pub(super) fn spawn(command: &mut Command, rules: &Rules, abi: i32) -> io::Result<Child> {
    let grants = grants(rules);
    let confine_and_spawn = || {
        restrict_this_thread(&grants, ABI::from(abi)).map_err(io::Error::other)?;
        // Root's capabilities would let it read qrspi's environment, among much else.
        let none = CapabilitySet::empty();
        set_capabilities(
            None,
            CapabilitySets {
                effective: none,
                permitted: none,
                inheritable: none,
            },
        )?;
        command.spawn()
    };
    thread::scope(|scope| scope.spawn(confine_and_spawn).join())
        .unwrap_or_else(|_| Err(io::Error::other("Landlock could not be set up")))
}

fn restrict_this_thread(grants: &[(PathBuf, Access)], abi: ABI) -> Result<(), RulesetError> {
    let all = AccessFs::from_all(abi);
    // Connecting to a socket, such as a database's, counts as reading it.
    let read = AccessFs::from_read(abi) | (all & AccessFs::ResolveUnix);
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(all)?;
    if !Scope::from_all(abi).is_empty() {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let mut ruleset = ruleset.create()?;

    let rights_of = |access| if access == Access::Write { all } else { read };
    let grants = grants
        .iter()
        .map(|(path, access)| (path.as_path(), rights_of(*access)));
    // Tools list the folders above their own, and those hold hidden ones. So names can be listed
    // everywhere.
    for (path, rights) in grants.chain([(Path::new("/"), BitFlags::from(AccessFs::ReadDir))]) {
        let rights = if path.is_dir() {
            rights
        } else {
            rights & AccessFs::from_file(abi)
        };
        if let Ok(opened) = PathFd::new(path) {
            ruleset = ruleset.add_rule(PathBeneath::new(opened, rights))?;
        }
    }
    ruleset.restrict_self().map(drop)
}

/// The subtrees to grant, so that none holds anything with less access.
fn grants(rules: &Rules) -> Vec<(PathBuf, Access)> {
    let mut grants = Vec::from(DEVICES.map(|device| (PathBuf::from(device), Access::Write)));
    if let Ok(shared) = Path::new(SHARED_MEMORY).canonicalize()
        && !rules.paths().any(|path| path.starts_with(&shared))
    {
        grants.push((shared, Access::Write));
    }

    let ruled: Vec<_> = rules.iter().collect();
    let mut pending: Vec<_> = ruled.iter().map(|(path, _)| path.to_path_buf()).collect();
    pending.push("/".into());
    while let Some(path) = pending.pop() {
        let access = rules.inherited(&path);
        let holds_less = |(inner, its_access): &(&Path, Access)| {
            inner.starts_with(&path) && *its_access != access && *its_access != Access::Write
        };
        if access == Access::Hidden {
            continue;
        }
        if !ruled.iter().any(holds_less) {
            grants.push((path, access));
            continue;
        }
        for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
            // A link needs no grant: access to it is that of its target.
            let needs_grant = entry.file_type().is_ok_and(|kind| !kind.is_symlink());
            let entry = entry.path();
            let has_own_rule = ruled.iter().any(|(path, _)| *path == entry);
            if needs_grant && !has_own_rule {
                pending.push(entry);
            }
        }
    }
    grants
}
