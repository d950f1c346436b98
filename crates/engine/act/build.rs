//! `design`, `plan` and `advance`: one step of the pipeline.

use qrspi_agent::inputs::vars;
use qrspi_agent::{Evidence, Vars, check_artifact};
use qrspi_git::TaskResult;
use qrspi_model::{Build, CodeAccess, Error, Oid, PlanFacts, Result, Rule};
use qrspi_persist::replay_stack;

use super::attempts::{Assignment, Fault};
use super::{Act, Acted};
use crate::prompts::Prompt;
use crate::workspace::{Workspace, WorkspaceSpec};

impl Act<'_> {
    pub(super) fn build(&self, build: &Build) -> Acted {
        let layer = build.layer;
        let step = &build.step;
        let stage = build.layer.stage();
        self.engine.check_agent(&step.settings)?;
        let old_tip = self.tip_to_replace(build)?;
        self.session
            .note(|ledger| ledger.begun = ledger.begun.max(stage));
        if let Some(restack) = &build.catch_up {
            let moved = replay_stack(&self.objects, restack, None)?;
            return Ok(self.publish_moves(
                &moved,
                &format!("catch up with trunk for the {stage} stage"),
                |_| {},
            )?);
        }

        let (prompt, given) =
            self.engine
                .step_prompt(self.snapshot, &self.session.ledger(), build)?;
        let inputs = vec![
            self.objects
                .fingerprint(format!("{:?}", prompt.values).as_bytes())?
                .to_string(),
        ];
        let task = build.task();
        let settings = step.settings.clone();
        let assignment = Assignment {
            task: &task,
            attempts_left: build.attempts_left,
            settings,
            from: &build.span.head,
            inputs,
        };
        let mut product = self.produce(&assignment, || {
            self.run_step(build, &assignment, prompt, &given)
        })?;

        if !step.checks.contains(&Rule::Commands) && product.failing.is_none() {
            // Nothing has shown the layer's commands to pass, if they did not before.
            product.failing = self
                .session
                .ledger()
                .layer(layer)
                .and_then(|layer| layer.failing.clone());
        }
        let but = if product.failing.is_some() {
            ", though its checks fail"
        } else {
            ""
        };
        let message = format!("finish {task}{but} ({})", product.head.short());
        Ok(self.publish(
            &task,
            &product,
            (&build.span.base, build.on, old_tip.as_ref()),
            &message,
            |ledger| {
                if let Some(layer) = ledger.layer_mut(layer) {
                    layer.steps.retain(|name| *name != step.name);
                    layer.steps.push(step.name.clone());
                    layer.marks.retain(|(name, _)| *name != step.name);
                    layer.marks.extend(
                        (!product.marks.is_empty())
                            .then(|| (step.name.clone(), product.marks.clone())),
                    );
                }
                if let (Some(_), PlanFacts::Slices(slices)) = (layer.slice(), &self.snapshot.plan) {
                    ledger.slices = slices
                        .iter()
                        .map(|slice| self.public(&slice.title))
                        .collect();
                }
            },
        )?)
    }

    fn run_step(
        &self,
        build: &Build,
        assignment: &Assignment<'_>,
        mut prompt: Prompt,
        given: &Vars,
    ) -> Acted<TaskResult> {
        let step = &build.step;
        let head = &build.span.head;
        let output = format!("{}.md", step.artifact(build.layer));
        let message = self.commit_message(
            build,
            prompt.values.get("slice_title").map_or("", String::as_str),
        )?;
        let commit = |tree: &Oid, artifact: String, message: &str| {
            let tree = self.objects.with_files(
                Some(tree),
                [(&*self.ticket.artifact(&output), Some(artifact.as_bytes()))],
            )?;
            self.objects
                .commit(&tree, std::slice::from_ref(head), message)
                .map(TaskResult::of)
        };

        if step.code != CodeAccess::Write {
            let workspace = self.workspace(WorkspaceSpec::new(step.code, Some(head), &output))?;
            return self.attempt(assignment, &workspace, &prompt, || {
                self.criticised(
                    build,
                    given,
                    commit(head, self.artifact(build, &workspace, head)?, &message)?,
                )
            });
        }
        let code = self.code_workspace(build.layer, [head, head], &output, Vec::new())?;
        self.require_setup(&code)?;
        let message = self.require_hooks(assignment.task, &code, &message)?;
        if step.only_if_failing {
            let done_when = code
                .brief
                .as_ref()
                .map_or(&[][..], |brief| &brief.done_when);
            let failure = self.run_checks(head, done_when)?;
            code.workspace.worktree.restore(&code.prepared)?;
            let Some(failure) = failure else {
                let log = "The slice's commands passed, so no agent was run.\n";
                return self.leave(&code.workspace, commit(head, log.into(), &message)?);
            };
            prompt
                .values
                .insert("failures".into(), failure.command.explained());
        }
        self.attempt(assignment, &code.workspace, &prompt, || {
            code.workspace.written()?;
            let (changes, mut product) = self.take_and_commit(&code, |changes| {
                Ok(commit(
                    &changes.tree,
                    self.artifact(build, &code.workspace, &changes.tree)?,
                    &message,
                )?)
            })?;
            // A step that is run again may find its work done.
            let is_first = self
                .objects
                .changed_paths(&build.span.base, head)?
                .iter()
                .all(|path| path.starts_with(".qrspi/"));
            if step.checks.contains(&Rule::Changes) && !changes.changed && is_first {
                let problem = format!("the agent changed no file{}", code.ignored_note(&changes));
                return Err(Fault::Flawed(
                    problem.clone(),
                    Box::new(TaskResult {
                        failing: Some(problem),
                        ..product
                    }),
                ));
            }
            if step.checks.contains(&Rule::Commands) {
                product = self.checked(&code, &changes, product)?;
            }
            self.criticised(build, given, product)
        })
    }

    /// The ticket's title is left out of the commits below the code, where a step that is not given it could look.
    fn commit_message(&self, build: &Build, slice_title: &str) -> Result<String> {
        let is_code = build.step.code == CodeAccess::Write;
        let values = vars([
            ("ticket_id", self.ticket.to_string()),
            (
                "title",
                if is_code {
                    self.public(self.title)
                } else {
                    String::new()
                },
            ),
            ("step", build.step.name.clone()),
            ("code", if is_code { "yes".into() } else { String::new() }),
            (
                "slice",
                build
                    .layer
                    .slice()
                    .map(|number| number.to_string())
                    .unwrap_or_default(),
            ),
            ("slice_title", self.public(slice_title)),
        ]);
        self.engine.templates.render("commits/step.md", &values)
    }

    /// The step's artifact, checked against the code in `tree`.
    fn artifact(
        &self,
        build: &Build,
        workspace: &Workspace<'_>,
        tree: &Oid,
    ) -> Result<String, Fault> {
        let step = &build.step;
        let file = format!("{}.md", build.step.artifact(build.layer));
        workspace.written()?;
        self.format(workspace, &[workspace.output.display().to_string()])?;
        let written = workspace.written()?;
        let template = self.engine.templates.artifact(&step.writes)?;
        self.refuse_secrets(&file, &[], &written)?;
        let shelf = self.engine.shelf(self.snapshot, tree);
        let pipeline = &self.session.ledger().pipeline;
        let evidence = Evidence {
            pipeline,
            artifact: &|name| shelf.get(name),
            code: &shelf,
        };
        Ok(check_artifact(step, &template, &written, &evidence)
            .map_err(|why| format!("{file}: {why}"))?)
    }

    /// What the layer's branch must hold when it is published. Fails, before any agent runs, if its name is taken.
    fn tip_to_replace(&self, build: &Build) -> Result<Option<Oid>> {
        if let Some(facts) = self.facts(build.layer) {
            return Ok(facts.branch.clone());
        }
        let refs = self.engine.repo.refs()?;
        let branch = self.ticket.branch(build.layer);
        let taken = |name: &str, why: &str| {
            let rename = match self.engine.repo.remote() {
                None => format!("git branch -m {name} old-{name}"),
                Some(remote) => {
                    format!(
                        "git fetch {remote} && git push {remote} {remote}/{name}:refs/heads/old-{name} :{name}"
                    )
                }
            };
            let cause = format!("a branch named {name} exists, and {why}");
            Error::failed(format!("can't make the branch {branch}"))
                .because(cause)
                .hint(format!("rename it: {rename}"))
        };
        if refs.branch(&self.ticket.to_string()).is_some() {
            return Err(taken(&self.ticket.to_string(), "git can't hold both"));
        }
        let discarded = self
            .session
            .ledger()
            .discarded
            .remove(&build.layer)
            .map(|span| span.head);
        match refs.branch(&branch) {
            Some(tip) if Some(tip) != discarded.as_ref() => {
                Err(taken(&branch, "it holds work that qrspi has no record of"))
            }
            tip => Ok(tip.cloned()),
        }
    }
}
