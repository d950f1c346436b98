//! Has the agent resolve a layer's conflict with its new base.

use qrspi_agent::inputs::{self, vars};
use qrspi_git::{Conflict, TaskResult};
use qrspi_model::{Move, Oid, Restack, Result, Task, Work};

use super::attempts::{Assignment, Fault};
use super::code::CapturedChanges;
use super::{Act, Acted};
use crate::prompts::Prompt;

impl Act<'_> {
    /// Gives a new head for the layer `moving`, on `restack.onto`.
    pub(super) fn resolve_conflict(
        &self,
        restack: &Restack,
        moving: &Move,
    ) -> Acted<(Task, TaskResult)> {
        let task = Task {
            layer: moving.layer,
            work: Work::Conflict,
        };
        let inputs = vec![moving.span.head.to_string()];
        let assignment = Assignment {
            task: &task,
            attempts_left: restack.attempts_left,
            settings: self.stage_settings(&task),
            from: &restack.onto,
            inputs,
        };
        let product = self.produce(&assignment, || {
            self.run_conflict(restack, moving, &assignment)
        })?;
        Ok((task, product))
    }

    fn run_conflict(
        &self,
        restack: &Restack,
        moving: &Move,
        assignment: &Assignment<'_>,
    ) -> Acted<TaskResult> {
        let onto = restack.on.map_or_else(
            || self.session.ledger().trunk,
            |layer| self.ticket.branch(layer),
        );
        let branch = self.ticket.branch(moving.layer);
        let merged = self
            .objects
            .merge(&moving.span, &restack.onto, [&onto, &branch])?;

        // The worktree never holds `.qrspi/`, so those files are handed over beside it.
        let own_folder = self.ticket.artifact("");
        let handed_name = |path: &str| {
            path.strip_prefix(&own_folder)
                .or_else(|| path.strip_prefix(".qrspi/"))
                .map(str::to_owned)
        };
        let mut handed = Vec::new();
        for Conflict { path, .. } in &merged.conflicts {
            if let Some((name, content)) =
                handed_name(path).zip(self.objects.file(&merged.tree, path)?)
            {
                handed.push((path, name, content));
            }
        }
        let artifacts = handed
            .iter()
            .map(|(_, name, content)| (name.clone(), content.clone()))
            .collect();
        let mut code = self.code_workspace(
            moving.layer,
            [&merged.tree, &moving.span.head],
            "note.md",
            artifacts,
        )?;
        code.allowed.extend(
            merged
                .conflicts
                .iter()
                .map(|conflict| conflict.path.clone()),
        );

        let listed: String = merged
            .conflicts
            .iter()
            .map(|conflict| format!("- {}: {}\n", conflict.path, conflict.what))
            .collect();
        let values = vars([
            ("layer", branch.clone()),
            ("onto", onto.clone()),
            ("conflicts", listed.trim_end().into()),
            ("diff", inputs::diff(&self.objects.diff(&moving.span, &[])?)),
            (
                "done_when",
                code.brief
                    .as_ref()
                    .map(|brief| brief.done_when.join("\n"))
                    .unwrap_or_default(),
            ),
        ]);
        let commit = |changes: &CapturedChanges| {
            let mut edited = Vec::new();
            for (path, name, before) in &handed {
                let after = code.workspace.artifact(name)?;
                self.refuse_secrets(name, before, &after)?;
                edited.push((path.as_str(), after));
            }
            let tree = self.objects.with_files(
                Some(&changes.tree),
                edited.iter().map(|(path, text)| (*path, Some(&text[..]))),
            )?;
            let note = code.workspace.reply();
            self.check_resolved(&merged.conflicts, &tree, [&onto, &branch])?;
            // A deleted or binary file has no markers, and the merge left one side in its place. Silence is not a
            // choice.
            if tree == merged.tree && note.is_err() {
                return Err(Fault::Unusable(
                    "the agent changed nothing, and wrote no note".into(),
                ));
            }
            let note = format!(
                "This layer conflicted with {onto}, so it needs a new review.\n\n{}\n\n{}",
                listed.trim_end(),
                note.unwrap_or_default()
            );
            let head = self.objects.replay_as(&moving.span, &restack.onto, &tree)?;
            Ok(TaskResult {
                note: note.trim().into(),
                ..TaskResult::of(head)
            })
        };
        self.attempt(
            assignment,
            &code.workspace,
            &Prompt::new("conflict", values),
            || {
                let (changes, product) = self.take_and_commit(&code, commit)?;
                self.checked(&code, &changes, product)
            },
        )
    }

    fn check_resolved(
        &self,
        conflicts: &[Conflict],
        tree: &Oid,
        [ours, theirs]: [&str; 2],
    ) -> Result<(), Fault> {
        let markers = [format!("<<<<<<< {ours}"), format!(">>>>>>> {theirs}")];
        for Conflict { path, .. } in conflicts {
            let content = self.objects.file(tree, path)?.unwrap_or_default();
            if String::from_utf8_lossy(&content)
                .lines()
                .any(|line| markers.iter().any(|marker| line.contains(marker)))
            {
                return Err(format!("{path} still has conflict markers").into());
            }
        }
        Ok(())
    }
}
