//! The binary, end to end, with real git and a scripted agent.

#[path = "../support/mod.rs"]
mod support;

mod acp;
mod actions;
mod agents;
mod amending;
mod backends;
mod bad_input;
mod commands;
mod confinement;
mod cost;
mod gate;
mod github;
mod gitlab;
mod hooks;
mod housekeeping;
mod intake;
mod landing;
mod library;
mod manual;
mod observing;
mod pinned;
mod pipelines;
mod promises;
mod reference;
mod remotes;
mod replay;
mod repositories;
mod serve;
mod soak;
mod staging;
mod steering;
mod stored;
mod ticket_files;
mod trunk;
mod worktrees;

mod local {
    use crate::support::World;

    crate::journeys!(World::new());
    crate::forge_contract!(World::new());
}

mod local_with_remote {
    use crate::support::World;

    crate::journeys!(World::with_remote());
    crate::forge_contract!(World::with_remote());
}
