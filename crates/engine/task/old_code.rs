//! Starts the rebuilding of a slice from the code that a reset threw away.

use qrspi_agent::inputs::vars;
use qrspi_model::{Build, Result};

use super::code::CodeWorkspace;
use super::context::TicketContext;
use super::protection;

/// Puts into `code` those files of the discarded slice that still apply. Gives what the agent is
/// told of that; nothing, if no file does.
pub(crate) fn apply(
    cx: &TicketContext<'_>,
    build: &Build,
    code: &CodeWorkspace<'_>,
) -> Result<String> {
    let has_begun = cx
        .ledger()
        .layer(build.layer)
        .is_some_and(|it| !it.steps.is_empty());
    let Some((_, old)) = cx.snapshot.replaced_by(build.layer).filter(|_| !has_begun) else {
        return Ok(String::new());
    };
    let merged = cx.objects.merge(&old.span, &code.start, ["new", "old"])?;
    let mut paths = cx.objects.changed_paths(&code.start, &merged.tree)?;
    paths.retain(|path| !path.starts_with(".qrspi/"));
    let is_protected = |path: &String| {
        let paths = std::slice::from_ref(path);
        protection::refuse_protected(cx, paths, &code.allowed, &code.start, &merged.tree).is_err()
    };
    let conflicts = |path: &String| merged.conflicts.iter().any(|it| it.path == *path);
    let (left_out, kept): (Vec<_>, Vec<_>) = paths
        .into_iter()
        .partition(|it| conflicts(it) || is_protected(it));
    if kept.is_empty() {
        return Ok(String::new());
    }
    let files = cx
        .objects
        .with_paths_of(&code.prepared.files, &merged.tree, &kept)?;
    code.workspace.worktree.write_files(&files)?;
    let values = vars([("left_out", left_out.join(", "))]);
    cx.runner
        .project
        .templates
        .render("prompts/old-code.md", &values)
}
