//! `revise`: answers feedback and mends failed checks, with one more commit.

use std::collections::BTreeMap;

use qrspi_agent::inputs::{self, vars};
use qrspi_agent::{Evidence, answers, check_artifact};
use qrspi_git::TaskResult;
use qrspi_io::text;
use qrspi_model::{CodeAccess, Feedback, Oid, OutboxItem, Result, Revise, Stage, Step};

use super::attempts::Assignment;
use super::code::CapturedChanges;
use super::publish::owe_review;
use super::{Act, Acted};
use crate::prompts::Prompt;
use crate::workspace::{Workspace, WorkspaceSpec};

const MAX_LOG_BYTES: usize = 12_000;

impl Act<'_> {
    pub(super) fn revise(&self, revise: &Revise) -> Acted {
        let layer = revise.task.layer;
        let head = &revise.span.head;
        let mut inputs: Vec<_> = revise
            .feedback
            .iter()
            .map(|feedback| feedback.id.to_string())
            .collect();
        // A result that answers nobody is only good for the head whose failure it mends.
        inputs.extend(inputs.is_empty().then(|| head.to_string()));
        inputs.push(format!("answer only: {}", revise.answer_only));
        let assignment = Assignment {
            task: &revise.task,
            attempts_left: revise.attempts_left,
            settings: self.stage_settings(&revise.task),
            from: head,
            inputs,
        };
        let product = self.produce(&assignment, || match layer.stage() {
            Stage::Implement => self.revise_code(revise, &assignment),
            _ => self.revise_documents(revise, &assignment),
        })?;

        let changed = self
            .objects
            .changed_paths(head, &product.head)?
            .iter()
            .any(|path| *path != self.ticket.revision_log(layer));
        let message = match (changed, product.replies.is_empty()) {
            (true, _) => format!("revise {layer} ({})", product.head.short()),
            (false, false) => format!("answer on {layer}, with no change"),
            (false, true) => format!("check {layer} again, with no change"),
        };
        let recorded = self.session.ledger().layer(layer).cloned();
        let (pr, on) = recorded.map_or((None, None), |layer| {
            (
                layer.pr.clone(),
                layer.latest().and_then(|latest| latest.on),
            )
        });
        Ok(self.publish(
            &revise.task,
            &product,
            (&revise.span.base, on, Some(head)),
            &message,
            |ledger| {
                for (id, answer) in &product.replies {
                    let Some((feedback, pr)) = revise
                        .feedback
                        .iter()
                        .find(|feedback| feedback.id == *id)
                        .zip(pr.clone())
                    else {
                        continue;
                    };
                    let thread = feedback.thread.as_ref().map(|thread| thread.id.clone());
                    let text = self.reply_text(feedback, answer, changed.then_some(&product.head));
                    ledger.owe(OutboxItem::Comment {
                        pr,
                        thread,
                        key: format!("reply-{id}"),
                        text,
                    });
                    ledger.handled.insert(id.clone());
                }
                if changed {
                    // They were about the version before.
                    ledger
                        .layer_mut(layer)
                        .into_iter()
                        .for_each(|layer| layer.marks.clear());
                }
                let is_settled = self
                    .decision
                    .layers
                    .iter()
                    .any(|standing| standing.name == layer && standing.approved);
                if product.failing.is_none() && (changed || !is_settled) {
                    owe_review(ledger, layer, &revise.reviewers);
                }
            },
        )?)
    }

    /// An answer as it is posted. What it says of the commit comes from qrspi, and not from the agent.
    fn reply_text(&self, feedback: &Feedback, answer: &str, new_head: Option<&Oid>) -> String {
        let quote = match (&feedback.thread, text::one_line(&feedback.text, 160)) {
            (Some(_), _) => String::new(),
            (None, said) if said.is_empty() => {
                format!("> {} requested changes\n\n", feedback.author)
            }
            (None, said) => format!("> {}: {said}\n\n", feedback.author),
        };
        let outcome = new_head.map_or("Nothing was changed.".into(), |head| {
            format!("Revised in {}.", head.short())
        });
        format!(
            "{}\n\n_{outcome}_",
            self.public(&format!("{quote}{answer}"))
        )
    }

    /// A revision is given the context files that the steps of its stage name.
    fn revision_prompt(
        &self,
        name: &str,
        steps: &[Step],
        values: qrspi_agent::Vars,
    ) -> Result<Prompt> {
        let context: Vec<_> = steps
            .iter()
            .flat_map(|step| step.context.iter().cloned())
            .collect();
        Ok(Prompt {
            preface: self.engine.preface(&context, &[])?,
            ..Prompt::new(name, values)
        })
    }

    fn revise_documents(&self, revise: &Revise, assignment: &Assignment<'_>) -> Acted<TaskResult> {
        let stage = revise.task.layer.stage();
        let head = &revise.span.head;
        let pipeline = &self.session.ledger().pipeline;
        let shelf = self.engine.shelf(self.snapshot, head);
        let steps = pipeline.steps(stage);
        // One that a person deleted or spoiled is handed over empty, for the agent to write again.
        let read = |steps: &[Step]| {
            BTreeMap::from_iter(steps.iter().map(|step| {
                (
                    step.writes.clone(),
                    shelf.get(&step.writes).unwrap_or_default(),
                )
            }))
        };
        let before = read(steps);
        let files = Vec::from_iter(steps.iter().map(|step| format!("{}.md", step.writes)));
        let artifacts = before
            .iter()
            .map(|(name, text)| (format!("{name}.md"), text.clone().into_bytes()))
            .collect();
        let workspace = self.workspace(WorkspaceSpec {
            code: CodeAccess::Read,
            start: Some(head),
            output: "reply.md",
            artifacts,
        })?;

        let is_given = |earlier: &&Step| {
            steps.iter().flat_map(|step| &step.inputs).any(
                |input| matches!(&input.source, qrspi_model::Source::Artifact { name, .. } if *name == earlier.writes),
            )
        };
        let earlier: Vec<_> = pipeline
            .design
            .iter()
            .filter(|_| stage > Stage::Design)
            .filter(is_given)
            .cloned()
            .collect();
        let values = vars([
            ("stage", stage.to_string()),
            ("ticket", inputs::ticket(&shelf)),
            ("files", files.join(", ")),
            ("earlier", inputs::tagged(&read(&earlier))),
            ("feedback", inputs::feedback(&revise.feedback)),
            ("failures", self.check_logs(revise)),
        ]);
        let prompt = self.revision_prompt(
            if revise.answer_only {
                "answer"
            } else {
                "revise-document"
            },
            steps,
            values,
        )?;
        self.attempt(assignment, &workspace, &prompt, || {
            let answered = self.answered(revise, &workspace)?;
            if revise.answer_only {
                return Ok(answered);
            }
            let edited = |name: &String| {
                text::decode(&workspace.artifact(&format!("{name}.md"))?)
                    .map_err(|why| format!("{name}.md: {why}"))
            };
            let touched = before
                .iter()
                .filter(|(name, text)| edited(name).is_ok_and(|edited| edited != **text));
            self.format(
                &workspace,
                &Vec::from_iter(touched.map(|(name, _)| {
                    workspace
                        .artifact_path(&format!("{name}.md"))
                        .display()
                        .to_string()
                })),
            )?;
            let after = before
                .keys()
                .map(|name| Ok((name.clone(), edited(name)?)))
                .collect::<Result<BTreeMap<_, _>, String>>()?;

            let current = |name: &str| after.get(name).cloned().or_else(|| shelf.get(name));
            let evidence = Evidence {
                pipeline,
                artifact: &current,
                code: &shelf,
            };
            let is_edited = |step: &Step| before[&step.writes] != after[&step.writes];
            let mut edits = Vec::new();
            // Sliced files must agree with each other, so any edit has them all checked.
            for step in steps
                .iter()
                .filter(|step| is_edited(step) || (step.sliced && after != before))
            {
                let file = format!("{}.md", step.writes);
                let text = after[&step.writes].as_bytes();
                self.refuse_secrets(&file, before[&step.writes].as_bytes(), text)?;
                let checked = check_artifact(
                    step,
                    &self.engine.templates.artifact(&step.writes)?,
                    text,
                    &evidence,
                );
                let checked = checked.map_err(|why| format!("{file}: {why}"))?;
                edits.extend(is_edited(step).then(|| (self.ticket.artifact(&file), checked)));
            }
            let tree = self.objects.with_files(
                Some(head),
                edits
                    .iter()
                    .map(|(path, text)| (&**path, Some(text.as_bytes()))),
            )?;
            Ok(self.commit_revision(revise, &tree, answered, &self.revision_message(revise)?)?)
        })
    }

    fn revise_code(&self, revise: &Revise, assignment: &Assignment<'_>) -> Acted<TaskResult> {
        let layer = revise.task.layer;
        let head = &revise.span.head;
        let ledger = self.session.ledger();
        let code = self.code_workspace(layer, [head, head], "reply.md", Vec::new())?;
        let mut failure = None;
        if ledger
            .layer(layer)
            .is_some_and(|layer| layer.failing.is_some())
        {
            // A person's commit may have mended it already.
            let done_when = code
                .brief
                .as_ref()
                .map_or(&[][..], |brief| &brief.done_when);
            failure = self
                .run_checks(head, done_when)?
                .map(|failure| failure.command.explained());
            code.workspace.worktree.restore(&code.prepared)?;
            if failure.is_none() && revise.feedback.is_empty() && revise.failed_checks.is_empty() {
                return self.leave(&code.workspace, TaskResult::of(head.clone()));
            }
        }
        let message = self.require_hooks(&revise.task, &code, &self.revision_message(revise)?)?;
        let pipeline = &ledger.pipeline;
        let shelf = self.engine.shelf(self.snapshot, head);
        let built_from = pipeline
            .slice
            .first()
            .and_then(|step| inputs::for_step(pipeline, step, layer, &shelf).ok());
        let mut values = code
            .brief
            .as_ref()
            .map(|brief| brief.vars.clone())
            .unwrap_or_default();
        values.extend(vars([
            ("brief", inputs::tagged(&built_from.unwrap_or_default())),
            ("diff", inputs::diff(&self.objects.code_diff(&revise.span)?)),
            ("feedback", inputs::feedback(&revise.feedback)),
            (
                "failures",
                [failure.clone().unwrap_or_default(), self.check_logs(revise)]
                    .join("\n\n")
                    .trim()
                    .into(),
            ),
        ]));
        self.attempt(
            assignment,
            &code.workspace,
            &self.revision_prompt("revise-code", &pipeline.slice, values)?,
            || {
                let answered = self.answered(revise, &code.workspace)?;
                let commit = |changes: &CapturedChanges| {
                    Ok(self.commit_revision(revise, &changes.tree, answered.clone(), &message)?)
                };
                let (changes, product) = self.take_and_commit(&code, commit)?;
                if changes.changed || failure.is_some() {
                    self.checked(&code, &changes, product)
                } else {
                    Ok(product)
                }
            },
        )
    }

    /// The agent's words, with the head as it was.
    fn answered(&self, revise: &Revise, workspace: &Workspace<'_>) -> Result<TaskResult, String> {
        let unchanged = TaskResult::of(revise.span.head.clone());
        if revise.feedback.is_empty() {
            return Ok(TaskResult {
                note: workspace.reply().unwrap_or_default(),
                ..unchanged
            });
        }
        Ok(TaskResult {
            replies: answers(&workspace.reply()?, &revise.feedback)?,
            ..unchanged
        })
    }

    /// `answered` with a commit of `tree` and of the revision log. Where nothing else has changed, the log alone is
    /// not worth somebody's approval, and the replies are the record.
    fn commit_revision(
        &self,
        revise: &Revise,
        tree: &Oid,
        answered: TaskResult,
        message: &str,
    ) -> Result<TaskResult> {
        let layer = revise.task.layer;
        let head = &revise.span.head;
        let is_changed = self.objects.tree(head)? != *tree;
        let has_approval = self
            .decision
            .layers
            .iter()
            .any(|standing| standing.name == layer && !standing.approvers.is_empty());
        if !is_changed && (has_approval || revise.feedback.is_empty()) {
            return Ok(answered);
        }
        let entry = |(feedback, (_, answer)): (&Feedback, &(_, String))| {
            let place = feedback
                .thread
                .as_ref()
                .map_or(String::new(), |thread| format!(", at `{}`", thread.place));
            let said = text::head(&feedback.text, 4000)
                .lines()
                .map(|line| format!("> {line}\n"))
                .collect::<String>();
            format!("**{}**{place}:\n\n{said}\n{answer}\n\n", feedback.author)
        };
        let entries = revise
            .feedback
            .iter()
            .zip(&answered.replies)
            .map(entry)
            .collect::<String>()
            + &answered.note;
        let outcome = if is_changed { "changed" } else { "unchanged" };
        let values = vars([
            ("layer", layer.to_string()),
            ("outcome", outcome.into()),
            ("entries", self.engine.secrets().redact(entries.trim())),
        ]);
        let path = self.ticket.revision_log(layer);
        let entry = self.engine.templates.render("revision-log.md", &values)?;
        let log = format!(
            "{}\n\n{entry}\n",
            String::from_utf8_lossy(&self.objects.file(head, &path)?.unwrap_or_default())
                .trim_end()
        );
        let tree = self
            .objects
            .with_files(Some(tree), [(&*path, Some(log.trim_start().as_bytes()))])?;
        Ok(TaskResult {
            head: self
                .objects
                .commit(&tree, std::slice::from_ref(head), message)?,
            ..answered
        })
    }

    fn revision_message(&self, revise: &Revise) -> Result<String> {
        let authors: std::collections::BTreeSet<_> = revise
            .feedback
            .iter()
            .map(|feedback| &*feedback.author)
            .collect();
        let values = vars([
            ("ticket_id", self.ticket.to_string()),
            ("layer", revise.task.layer.to_string()),
            (
                "reviewers",
                self.public(&Vec::from_iter(authors).join(", ")),
            ),
        ]);
        self.engine.templates.render("commits/revise.md", &values)
    }

    fn check_logs(&self, revise: &Revise) -> String {
        let logs = revise.failed_checks.iter().take(10).map(|check| {
            let log = self
                .engine
                .forge
                .check_log(check)
                .unwrap_or_else(|error| format!("(its log can't be read: {error})"));
            format!(
                "The check {} failed:\n{}",
                check.name,
                text::tail(&self.engine.secrets().redact(&log), MAX_LOG_BYTES)
            )
        });
        logs.collect::<Vec<_>>().join("\n\n")
    }
}
