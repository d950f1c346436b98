//! Saves what an agent had done when it stopped to ask, or a usage limit or a budget cut it short,
//! so that the next run goes on from there.

use std::fs;
use std::path::PathBuf;

use qrspi_git::SavedEdits;
use qrspi_io::text;
use qrspi_model::{Context, Oid, Result, Span, Task};

use super::assignment::Assignment;
use super::context::TicketContext;
use super::workspace::{Workspace, read_plain_file};

/// Saves the edits in `workspace`, if there are any.
pub(super) fn save(
    cx: &TicketContext<'_>,
    assignment: &Assignment<'_>,
    workspace: &Workspace<'_>,
) -> Result<()> {
    let edits = SavedEdits {
        task: assignment.task.clone(),
        inputs: assignment.inputs.clone(),
        from: assignment.from.clone(),
        code: save_code(cx, assignment, workspace)?,
        files: edited_files(workspace),
    };
    let has_edits = edits.code.is_some() || !edits.files.is_empty();
    cx.runner
        .repo
        .state()
        .set_saved_edits(cx.ticket(), has_edits.then_some(&edits))
}

/// Forgets the saved edits, if they are those of `task`. Another task's may wait for an answer.
pub(super) fn forget(cx: &TicketContext<'_>, task: &Task) -> Result<()> {
    let state = cx.runner.repo.state();
    match state.saved_edits(cx.ticket()) {
        Some(edits) if edits.task != *task => Ok(()),
        _ => state.set_saved_edits(cx.ticket(), None),
    }
}

/// Puts the saved edits of `assignment` into `workspace`, if they still fit. Says whether it did.
pub(super) fn restore(
    cx: &TicketContext<'_>,
    assignment: &Assignment<'_>,
    workspace: &Workspace<'_>,
) -> Result<bool> {
    let Some(edits) = cx.runner.repo.state().saved_edits(cx.ticket()) else {
        return Ok(false);
    };
    let is_for_it = edits.task == assignment.task
        && edits.inputs.iter().all(|it| assignment.inputs.contains(it));
    // Documents are saved whole, and would undo whatever has been pushed to them since.
    let is_outdated = workspace.artifacts.is_some() && edits.from != *assignment.from;
    if !is_for_it || is_outdated {
        return Ok(false);
    }
    if let Some(code) = &edits.code
        && let Some(baseline) = &workspace.baseline
    {
        let Some(tree) = merged(cx, code, baseline)? else {
            return Ok(false);
        };
        workspace.worktree.write_files(&tree)?;
    }
    for (name, text) in edits.files {
        fs::write(workspace.exchange.join(name), text)
            .context("can't put back the agent's saved edits")?;
    }
    Ok(true)
}

/// The output and the documents that the agent has changed.
pub(super) fn edited_files(workspace: &Workspace<'_>) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    for (name, original) in &workspace.editable_files {
        if let Ok(content) = read_plain_file(&workspace.exchange.join(name))
            && content != *original
            && let Ok(text) = text::decode(&content)
        {
            files.push((name.clone(), text));
        }
    }
    files
}

/// Commits the worktree's files before and after the agent's edits, if it made any.
fn save_code(
    cx: &TicketContext<'_>,
    assignment: &Assignment<'_>,
    workspace: &Workspace<'_>,
) -> Result<Option<Span>> {
    let Some(baseline) = &workspace.baseline else {
        return Ok(None);
    };
    let changes = workspace.worktree.changes()?;
    // No commit can hold a nested repository, so the next checkout rescues the whole folder.
    if !changes.nested.is_empty() {
        return Ok(None);
    }
    let captured = workspace.worktree.capture(&changes)?;
    let mut code = None;
    if captured != *baseline {
        let base = cx
            .objects
            .record(baseline, &[], "The worktree before the agent")?;
        let message = format!("Unfinished work on {}", assignment.task);
        let head = cx
            .objects
            .record(&captured, std::slice::from_ref(&base), &message)?;
        cx.unpublished().rescue(&head)?;
        code = Some(Span { base, head });
    }
    workspace.worktree.advance(&captured)?;
    Ok(code)
}

/// `baseline` with the saved `code`; `None` if they conflict, or git has dropped the commits.
fn merged(cx: &TicketContext<'_>, code: &Span, baseline: &Oid) -> Result<Option<Oid>> {
    if cx.objects.has(&code.head) {
        cx.objects.merge_cleanly(code, baseline)
    } else {
        Ok(None)
    }
}
