//! Has a second agent, with a fresh context, mark a step's result against its checklist.

use qrspi_agent::inputs::{self, vars};
use qrspi_agent::{Vars, critic};
use qrspi_git::TaskResult;
use qrspi_model::{AgentEnd, Build, CodeAccess, ErrorKind, Mark, Span, Spend};

use super::Act;
use super::attempts::Fault;
use crate::prompts::Prompt;
use crate::workspace::WorkspaceSpec;

impl Act<'_> {
    /// `product` with its marks, unless an item failed. The critic sees what the step was `given`, and no more.
    ///
    /// A critic that can't be run, or says nothing of use, leaves its items unmarked. It never holds work back by that.
    pub(super) fn criticised(
        &self,
        build: &Build,
        given: &Vars,
        product: TaskResult,
    ) -> Result<TaskResult, Fault> {
        let step = &build.step;
        let task = build.task();
        let engine = self.engine;
        if step.checklist.is_empty() {
            return Ok(product);
        }
        let mut reply = String::new();
        if self.may_start_agent(&step.settings) {
            let code = if step.code == CodeAccess::None {
                step.code
            } else {
                CodeAccess::Read
            };
            let workspace = self.workspace(WorkspaceSpec::new(code, None, "marks.md"))?;
            let change = Span {
                base: build.span.head.clone(),
                head: product.head.clone(),
            };
            let numbered = (1..)
                .zip(&step.checklist)
                .map(|(number, item): (u32, _)| format!("{number}. {item}\n"));
            let values = vars([
                ("step", step.name.clone()),
                ("inputs", inputs::tagged(given)),
                (
                    "result",
                    engine
                        .shelf(self.snapshot, &product.head)
                        .get(&step.artifact(build.layer))
                        .unwrap_or_default(),
                ),
                ("diff", inputs::diff(&self.objects.code_diff(&change)?)),
                ("checklist", numbered.collect::<String>().trim_end().into()),
            ]);
            let prompt = Prompt {
                preface: engine.preface(&step.context, &[])?,
                ..Prompt::new("critic", values)
            };
            let prompt = engine.render(
                self.ticket,
                &prompt,
                workspace.output.display().to_string(),
                String::new(),
            )?;

            let before = (step.code == CodeAccess::Write)
                .then(|| workspace.worktree.capture_now())
                .transpose()?;
            self.session.note(|ledger| {
                ledger.charge(
                    &task,
                    Spend {
                        runs: 1,
                        ..Spend::default()
                    },
                )
            });
            self.running(format!("critic: {task}"));
            match self.run_at(&workspace, &task, "critic", &prompt, &step.settings) {
                Ok((AgentEnd::Finished, _)) => reply = workspace.reply().unwrap_or_default(),
                Err(error) if error.kind != ErrorKind::Cancelled => {
                    self.warn(format!("the critic could not be run: {error}"))
                }
                _ => {}
            }
            before
                .map(|before| workspace.worktree.restore(&before))
                .transpose()?;
        }
        let marks = critic::marks(&reply, &step.checklist)
            .into_iter()
            .map(|mark| Mark {
                note: self.public(&mark.note),
                ..mark
            });
        let product = TaskResult {
            marks: marks.collect(),
            ..product
        };
        if product.marks.iter().any(|mark| mark.passed.is_none()) {
            self.warn(format!(
                "the critic left part of the checklist of {task} unmarked"
            ));
        }
        let failed: Vec<_> = product
            .marks
            .iter()
            .filter(|mark| mark.passed == Some(false))
            .map(|mark| format!("- {} {}", mark.item, mark.note))
            .collect();
        if failed.is_empty() {
            return Ok(product);
        }
        let problem = format!(
            "a critic failed {} of {} checklist items\n{}",
            failed.len(),
            step.checklist.len(),
            failed.join("\n")
        );
        Err(Fault::Flawed(problem, Box::new(product)))
    }
}
