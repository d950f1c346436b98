//! Tells whether a connection on this machine was made by an agent. Only Linux shows that.

use std::fs;
use std::path::PathBuf;

use super::tree::processes_of_agents;

/// Whether an agent, or a command that runs an agent's code, may have made the TCP connection from
/// the port `from` to the port `to`.
pub fn is_from_agent(from: u16, to: u16) -> bool {
    let agents = processes_of_agents();
    if agents.is_empty() {
        return false;
    }
    let open_files: Vec<PathBuf> = agents
        .iter()
        .flat_map(|id| fs::read_dir(format!("/proc/{id}/fd")))
        .flatten()
        .flatten()
        .flat_map(|file| fs::read_link(file.path()))
        .collect();
    // A socket that its owner has closed already has no inode, and may have been anybody's.
    let is_suspect =
        |inode: &String| inode == "0" || open_files.contains(&format!("socket:[{inode}]").into());
    inodes_of(from, to).iter().any(is_suspect)
}

fn inodes_of(from: u16, to: u16) -> Vec<String> {
    let [from, to] = [from, to].map(|port| format!(":{port:04X}"));
    let mut inodes = Vec::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        for row in fs::read_to_string(table).unwrap_or_default().lines() {
            let columns: Vec<_> = row.split_whitespace().collect();
            if let [_, own, other, _, _, _, _, _, _, inode, ..] = columns[..]
                && own.ends_with(&from)
                && other.ends_with(&to)
            {
                inodes.push(inode.into());
            }
        }
    }
    inodes
}
