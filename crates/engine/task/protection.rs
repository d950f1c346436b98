//! Refuses an agent's changes to protected paths, unless a person has allowed them.

use qrspi_agent::hooks::paths_in_checkout;
use qrspi_agent::protected::{CheckScripts, Protection, Tree, is_allowed, is_qrspis_own};
use qrspi_git::Objects;
use qrspi_model::Oid;

use super::context::TicketContext;
use super::hooks;
use super::known_secrets::encrypts;

/// Fails, with words for the agent, if one of the `changed` paths is protected and not `allowed`.
/// `before` and `after` are the trees that they changed between.
pub(super) fn refuse_protected(
    cx: &TicketContext<'_>,
    changed: &[String],
    allowed: &[String],
    before: &Oid,
    after: &Oid,
) -> Result<(), String> {
    let runner = cx.runner;
    let config = &runner.project.config;
    let protection = Protection {
        scripts: CheckScripts::named_by(config.setup.iter().chain(&config.verify)),
        hooks: paths_in_checkout(&hooks::folder(runner), runner.repo.checkout()),
        has_encryption: runner
            .repo
            .filter_commands()
            .any(|(name, _)| encrypts(name)),
    };
    let before = GitTree {
        objects: &cx.objects,
        id: before,
    };
    let after = GitTree {
        objects: &cx.objects,
        id: after,
    };
    let protected = protection.protected_among(changed, &before, &after);

    // An agent that could edit ticket files could select its own work.
    let tickets = format!("{}/", config.tracker.folder().to_lowercase());
    let is_locked = |path: &str| is_qrspis_own(path) || path.to_lowercase().starts_with(&tickets);
    let mut refused: Vec<_> = changed.iter().map(String::as_str).collect();
    refused
        .retain(|path| is_locked(path) || (protected.contains(path) && !is_allowed(path, allowed)));
    let Some(first) = refused.first() else {
        return Ok(());
    };

    let (authority, place) = match cx.snapshot.active_pipeline().plan_step() {
        Some(_) => ("the approved slice", "the plan's slice"),
        None => ("the ticket", "the ticket"),
    };
    let mut problem = format!(
        "{authority} does not allow changes to {}; undo them",
        refused.join(", ")
    );
    if !is_locked(first) {
        problem += &format!(" (a person can add the line `Allows: {first}` to {place})");
    }
    Err(problem)
}

/// The files of a commit or tree, for [`Protection`] to read.
struct GitTree<'a> {
    objects: &'a Objects<'a>,
    id: &'a Oid,
}

impl Tree for GitTree<'_> {
    fn paths(&self) -> Vec<String> {
        self.objects.paths(self.id).unwrap_or_default()
    }

    fn real_path(&self, path: &str) -> Option<String> {
        self.objects.follow_links(self.id, path).ok()?
    }

    fn content(&self, path: &str) -> Option<Vec<u8>> {
        self.objects.file(self.id, path).ok()?
    }
}
