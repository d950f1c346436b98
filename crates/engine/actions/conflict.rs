//! Has the agent resolve a layer's conflict with its new base.

use qrspi_agent::inputs::{self, vars};
use qrspi_git::{Conflict, Merged, TaskResult};
use qrspi_io::text;
use qrspi_model::{Move, Oid, Restack, Result, Span, Task, Work};

use crate::task::assignment::Assignment;
use crate::task::code::{CapturedChanges, CodeWorkspace};
use crate::task::prompts::Prompt;
use crate::task::{ActionError, AttemptError, TicketContext, attempts, verify};

const MAX_COMMITS_SEARCHED: usize = 2000;
const MAX_CAUSES: usize = 10;
const MAX_MESSAGE_BYTES: usize = 2000;

/// Gives a new head for the layer `moving`, on top of `restack.onto`.
pub(super) fn resolve(
    cx: &TicketContext<'_>,
    restack: &Restack,
    moving: &Move,
) -> Result<TaskResult, ActionError> {
    let task = Task::new(moving.layer, Work::Conflict);
    let assignment = Assignment {
        settings: cx.snapshot.active_pipeline().settings_for(&task),
        task,
        attempts_left: restack.attempts_left,
        from: &restack.onto,
        inputs: vec![moving.span.head.as_str().into()],
    };
    attempts::reuse_or_make(cx, &assignment, || {
        let merge = ConflictedMerge::new(cx, restack, moving)?;
        cx.unpublished().hold(&merge.merged.tree)?;
        let code = merge.workspace(cx)?;
        attempts::run(
            cx,
            &assignment,
            &code.workspace,
            &merge.prompt(cx, &code)?,
            || {
                let (changes, result) = verify::capture_and_commit(cx, &code, |changes| {
                    merge.commit(cx, &code, changes)
                })?;
                verify::check(cx, &code, &changes, result)
            },
        )
    })
}

/// A commit's id and message.
fn describe(cx: &TicketContext<'_>, commit: &Oid) -> Result<String> {
    let message = cx.objects.info(commit)?.message;
    Ok(format!(
        "{commit} {}",
        text::head(message.trim(), MAX_MESSAGE_BYTES)
    ))
}

/// A layer merged onto its new base, with conflict markers in it.
struct ConflictedMerge<'a> {
    moving: &'a Move,
    onto: &'a Oid,
    /// The name of the branch that it goes onto, as the markers show it.
    onto_name: String,
    /// The name of its own branch, as the markers show it.
    branch: String,
    merged: Merged,
    artifacts: Vec<ConflictedArtifact>,
}

/// A file under `.qrspi/` that conflicts. The worktree never holds those, so the agent gets it in
/// the artifacts folder.
struct ConflictedArtifact {
    path: String,
    /// Its name in the artifacts folder.
    name: String,
    content: Vec<u8>,
}

impl<'a> ConflictedMerge<'a> {
    fn new(cx: &TicketContext<'_>, restack: &'a Restack, moving: &'a Move) -> Result<Self> {
        let ticket = cx.ticket();
        let onto_name = restack
            .on
            .map_or_else(|| cx.ledger().trunk, |layer| cx.branch(layer));
        let branch = cx.branch(moving.layer);
        let merged = cx
            .objects
            .merge(&moving.span, &restack.onto, [&onto_name, &branch])?;

        let own_folder = ticket.artifact("");
        let mut artifacts = Vec::new();
        for Conflict { path, .. } in &merged.conflicts {
            if let Some(name) = path
                .strip_prefix(&own_folder)
                .or(path.strip_prefix(".qrspi/"))
                && let Some(content) = cx.objects.file(&merged.tree, path)?
            {
                artifacts.push(ConflictedArtifact {
                    path: path.clone(),
                    name: name.into(),
                    content,
                });
            }
        }
        Ok(Self {
            moving,
            onto: &restack.onto,
            onto_name,
            branch,
            merged,
            artifacts,
        })
    }

    fn workspace<'c>(&self, cx: &TicketContext<'c>) -> Result<CodeWorkspace<'c>> {
        let Move { layer, span, .. } = self.moving;
        let files = self
            .artifacts
            .iter()
            .map(|it| (it.name.clone(), it.content.clone()))
            .collect();
        let mut code =
            CodeWorkspace::new(cx, *layer, &self.merged.tree, &span.head, "note.md", files)?;
        code.allowed.extend(
            self.merged
                .conflicts
                .iter()
                .map(|conflict| conflict.path.clone()),
        );
        Ok(code)
    }

    fn prompt(&self, cx: &TicketContext<'_>, code: &CodeWorkspace<'_>) -> Result<Prompt> {
        let values = vars([
            ("layer", self.branch.clone()),
            ("onto", self.onto_name.clone()),
            ("conflicts", self.listing()),
            ("base", describe(cx, &self.moving.span.base)?),
            ("causes", self.causes(cx)?),
            (
                "diff",
                inputs::diff(&cx.objects.diff(&self.moving.span, &[])?),
            ),
            ("done_when", code.done_when().join("\n")),
        ]);
        Ok(Prompt::new("conflict", values))
    }

    /// The commits that have changed the conflicting files since the layer's base, with their
    /// messages.
    fn causes(&self, cx: &TicketContext<'_>) -> Result<String> {
        let base = &self.moving.span.base;
        let between = |base: &Oid, head: &Oid| {
            cx.objects.commits(&Span {
                base: base.clone(),
                head: head.clone(),
            })
        };
        let is_conflicted = |path: &String| self.merged.conflicts.iter().any(|it| it.path == *path);
        // A lower layer's commits that were only replayed changed nothing for this one.
        let mut replayed = Vec::new();
        for commit in between(self.onto, base)? {
            replayed.push(cx.objects.info(&commit)?.message);
        }
        let mut causes = Vec::new();
        let mut commits = between(base, self.onto)?;
        commits.truncate(MAX_COMMITS_SEARCHED);
        // The oldest come first, so that of two with one message it is the older that was replayed.
        for commit in commits.into_iter().rev() {
            let info = cx.objects.info(&commit)?;
            let [parent] = &info.parents[..] else {
                continue;
            };
            if let Some(index) = replayed.iter().position(|it| *it == info.message) {
                replayed.swap_remove(index);
            } else if cx
                .objects
                .changed_paths(parent, &commit)?
                .iter()
                .any(is_conflicted)
            {
                causes.push(describe(cx, &commit)?);
            }
        }
        causes.truncate(MAX_CAUSES);
        Ok(causes.join("\n\n"))
    }

    /// The conflicts, as a Markdown list.
    fn listing(&self) -> String {
        let conflicts = self.merged.conflicts.iter();
        let lines: Vec<_> = conflicts
            .map(|it| format!("- {}: {}", it.path, it.what))
            .collect();
        lines.join("\n")
    }

    /// Makes the layer's new head from what the agent has left, if that resolves every conflict.
    fn commit(
        &self,
        cx: &TicketContext<'_>,
        code: &CodeWorkspace<'_>,
        changes: &CapturedChanges,
    ) -> Result<TaskResult, AttemptError> {
        let mut edited = Vec::new();
        for artifact in &self.artifacts {
            let content = code.workspace.read_artifact(&artifact.name)?;
            cx.refuse_secrets(&artifact.name, &artifact.content, &content)?;
            edited.push((artifact.path.as_str(), content));
        }
        let edits = edited
            .iter()
            .map(|(path, content)| (*path, Some(&content[..])));
        let tree = cx.objects.with_files(Some(&changes.tree), edits)?;
        self.refuse_markers(cx, &tree)?;

        // A deleted or binary file has no markers, and the merge has left one side in its place.
        // If the agent says nothing, it may not have seen that there was a choice to make.
        let note = code.workspace.reply();
        if tree == self.merged.tree && note.is_err() {
            return Err(AttemptError::Unusable(
                "the agent changed nothing, and wrote no note".into(),
            ));
        }
        let note = format!(
            "This layer conflicted with {}, so it needs a new review.\n\n{}\n\n{}",
            self.onto_name,
            self.listing(),
            note.unwrap_or_default()
        );
        let head = cx.objects.replay_as(&self.moving.span, self.onto, &tree)?;
        Ok(TaskResult {
            note: note.trim().into(),
            ..TaskResult::of(head)
        })
    }

    fn refuse_markers(&self, cx: &TicketContext<'_>, tree: &Oid) -> Result<(), AttemptError> {
        let markers = [
            format!("<<<<<<< {}", self.onto_name),
            format!(">>>>>>> {}", self.branch),
        ];
        for Conflict { path, .. } in &self.merged.conflicts {
            let content = cx.objects.file(tree, path)?.unwrap_or_default();
            let text = String::from_utf8_lossy(&content);
            if markers.iter().any(|marker| text.contains(marker)) {
                return Err(AttemptError::Unusable(format!(
                    "{path} still has conflict markers"
                )));
            }
        }
        Ok(())
    }
}
