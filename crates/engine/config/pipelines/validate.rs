//! Refuses a pipeline that could not run to its end.

use qrspi_agent::{Templates, has_section};
use qrspi_model::{CodeAccess, Error, Pipeline, Result, Rule, Source, Step};

/// What is wrong with a step, and what to do about it.
struct Problem {
    why: String,
    hint: String,
}

fn problem(why: impl Into<String>, hint: impl Into<String>) -> Result<(), Problem> {
    Err(Problem {
        why: why.into(),
        hint: hint.into(),
    })
}

/// Checks the pipeline that was read from the file called `origin`.
pub(super) fn check(pipeline: &Pipeline, templates: &Templates, origin: &str) -> Result<()> {
    if !pipeline
        .slice
        .iter()
        .any(|step| step.code == CodeAccess::Write)
    {
        return Err(Error::usage(format!("{origin}: no step writes code"))
            .hint("add one with `code = \"write\"` under [[implement.steps]]"));
    }
    let steps: Vec<_> = pipeline.all_steps().collect();
    for (index, step) in steps.iter().enumerate() {
        let place = Place {
            pipeline,
            step,
            earlier: &steps[..index],
            is_document: index < pipeline.design.len() + pipeline.plan.len(),
        };
        if let Err(Problem { why, hint }) = place
            .check_step()
            .and_then(|()| place.check_inputs(templates))
        {
            return Err(
                Error::usage(format!("{origin}: the step {:?} {why}", step.name)).hint(hint),
            );
        }
        templates.check_step(step)?;
    }
    Ok(())
}

/// A step, and where it stands in its pipeline.
struct Place<'a> {
    pipeline: &'a Pipeline,
    step: &'a Step,
    earlier: &'a [&'a Step],
    /// Whether it is a step of the design or the plan.
    is_document: bool,
}

impl Place<'_> {
    fn check_step(&self) -> Result<(), Problem> {
        let step = self.step;
        let has = |rule| step.checks.contains(&rule);
        let writes_code = step.code == CodeAccess::Write;
        if self
            .earlier
            .iter()
            .any(|other| other.name == step.name || other.writes == step.writes)
        {
            return problem(
                "has the name or the template of an earlier one",
                "give each step its own",
            );
        }
        if writes_code && !step.per_slice {
            return problem(
                "writes code outside a slice",
                "move it to [[implement.steps]], or set `code = \"read\"`",
            );
        }
        let checks_code = has(Rule::Changes) || has(Rule::Commands);
        if (checks_code && !writes_code) || (step.only_if_failing && !has(Rule::Commands)) {
            return problem(
                "has a check that it can't act on",
                "`changes` and `commands` need `code = \"write\"`, and `only_if_failing` needs \
                 `commands`",
            );
        }
        let is_the_plan =
            step.sliced && self.is_document && self.pipeline.plan_step() == Some(step);
        if has(Rule::DoneWhen) && !is_the_plan {
            return problem(
                "can't be the plan",
                "one step of the design or plan has `done_when`, and its template has \
                 `## Slice N: <title>`",
            );
        }
        Ok(())
    }

    fn check_inputs(&self, templates: &Templates) -> Result<(), Problem> {
        let inputs = &self.step.inputs;
        for (index, input) in inputs.iter().enumerate() {
            if inputs[..index]
                .iter()
                .any(|other| other.variable == input.variable)
            {
                return problem(
                    format!("has two inputs called {}", input.variable),
                    "rename one, like \"other=NAME\"",
                );
            }
            match &input.source {
                Source::Diff if self.is_document => {
                    return problem("is given `diff` before there is any code", "take it out");
                }
                Source::Ticket | Source::Diff => {}
                Source::Artifact {
                    name,
                    section,
                    previous,
                } => {
                    self.check_artifact(name, *previous)?;
                    check_section(name, section.as_deref(), templates)?;
                }
            }
        }
        Ok(())
    }

    /// Checks that the artifact called `name` exists by the time that the step runs.
    fn check_artifact(&self, name: &str, of_previous_slice: bool) -> Result<(), Problem> {
        let Some(writer) = self.pipeline.writer(name) else {
            let mut known = vec!["ticket", "diff"];
            known.extend(self.earlier.iter().map(|other| other.writes.as_str()));
            return problem(
                format!("has the unknown input {name:?}"),
                format!("it can be given {}", known.join(", ")),
            );
        };
        if of_previous_slice && !(writer.per_slice && self.step.per_slice) {
            return problem(
                format!("asks for the previous slice's {name}"),
                "`previous/` is for a slice's step, and for what a slice's step writes",
            );
        }
        if !of_previous_slice && !self.earlier.contains(&writer) {
            return problem(
                format!("needs {name}, which is not written before it: that is a cycle"),
                "put each step after those that it is given",
            );
        }
        Ok(())
    }
}

fn check_section(
    artifact: &str,
    section: Option<&str>,
    templates: &Templates,
) -> Result<(), Problem> {
    match section {
        Some(section)
            if !has_section(&templates.artifact(artifact).unwrap_or_default(), section) =>
        {
            problem(
                format!("asks for a section {section:?} that {artifact} does not have"),
                format!("see artifacts/{artifact}.md"),
            )
        }
        _ => Ok(()),
    }
}
