//! Keeps what an agent had done when a usage limit or a budget cut it short, so that the next run goes on from there.

use std::fs;
use std::path::PathBuf;

use qrspi_git::SavedEdits;
use qrspi_io::text;
use qrspi_model::{Context, Result, Span};

use super::Act;
use super::attempts::Assignment;
use crate::workspace::{Workspace, read_plain_file};

impl Act<'_> {
    /// Saves the edits in `workspace`, if there are any.
    pub(super) fn save_edits(
        &self,
        assignment: &Assignment<'_>,
        workspace: &Workspace<'_>,
    ) -> Result<()> {
        let code = self.save_code(assignment, workspace)?;
        let read = |(name, original): &(PathBuf, Vec<u8>)| {
            let content = read_plain_file(&workspace.exchange.join(name))
                .ok()
                .filter(|content| content != original)?;
            Some((name.clone(), text::decode(&content).ok()?))
        };
        let files: Vec<_> = workspace.editable_files.iter().filter_map(read).collect();
        let edits = SavedEdits {
            task: assignment.task.clone(),
            inputs: assignment.inputs.clone(),
            from: assignment.from.clone(),
            code,
            files,
        };
        let has_edits = edits.code.is_some() || !edits.files.is_empty();
        self.engine
            .repo
            .state()
            .set_saved_edits(self.ticket, has_edits.then_some(&edits))
    }

    fn save_code(
        &self,
        assignment: &Assignment<'_>,
        workspace: &Workspace<'_>,
    ) -> Result<Option<Span>> {
        let Some(baseline) = &workspace.baseline else {
            return Ok(None);
        };
        let changes = workspace.worktree.changes()?;
        // No commit can hold these, so the next checkout keeps the whole folder.
        if !changes.nested.is_empty() {
            return Ok(None);
        }
        let captured = workspace.worktree.capture(&changes)?;
        let mut code = None;
        if captured != *baseline {
            let base = self
                .objects
                .record(baseline, &[], "The worktree before the agent")?;
            let message = format!("Unfinished work on {}", assignment.task);
            let head = self
                .objects
                .record(&captured, std::slice::from_ref(&base), &message)?;
            self.keeping().rescue(&head)?;
            code = Some(Span { base, head });
        }
        workspace.worktree.advance(&captured).map(|()| code)
    }

    /// Puts the saved edits of `assignment` into `workspace`, if they still fit. Says whether it did.
    pub(super) fn restore_edits(
        &self,
        assignment: &Assignment<'_>,
        workspace: &Workspace<'_>,
    ) -> Result<bool> {
        let state = self.engine.repo.state();
        let is_for_it = |edits: &SavedEdits| {
            edits.task == *assignment.task
                && edits
                    .inputs
                    .iter()
                    .all(|input| assignment.inputs.contains(input))
        };
        let Some(edits) = state.saved_edits(self.ticket).filter(is_for_it) else {
            return Ok(false);
        };
        // Documents are saved whole, and would undo whatever has been pushed to them since.
        if workspace.artifacts.is_some() && edits.from != *assignment.from {
            return Ok(false);
        }
        if let Some((code, baseline)) = edits.code.zip(workspace.baseline.as_ref()) {
            let merged = self
                .objects
                .has(&code.head)
                .then(|| self.objects.merge_cleanly(&code, baseline));
            let Some(tree) = merged.transpose()?.flatten() else {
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
}
