//! Hands the documents of a design or plan to an agent to edit in place, and checks its edits.

use std::collections::BTreeMap;

use qrspi_agent::inputs::{self, vars};
use qrspi_agent::{Evidence, Vars, check_artifact};
use qrspi_io::text;
use qrspi_model::{CodeAccess, LayerName, Oid, Result, Source, Step};

use super::commands;
use super::context::TicketContext;
use super::errors::AttemptError;
use super::sources::StepSources;
use super::workspace::{Workspace, WorkspaceSpec};

/// The text of each artifact, by its name.
type Documents = BTreeMap<String, String>;

/// A workspace for editing the documents of one layer.
pub(crate) struct DocumentWorkspace<'a> {
    pub workspace: Workspace<'a>,
    /// The steps that wrote them.
    pub steps: Vec<Step>,
    head: Oid,
    before: Documents,
}

impl<'a> DocumentWorkspace<'a> {
    /// Sets out the documents of `layer` as its commit `head` has them.
    pub fn new(cx: &TicketContext<'a>, layer: LayerName, head: &Oid) -> Result<Self> {
        let ledger = cx.ledger();
        let mut steps = ledger.pipeline.steps(layer.stage()).to_vec();
        steps.retain(|step| ledger.has_finished(layer, &step.name));
        let before = documents_of(&steps, &cx.sources(head));
        let files = before.iter();
        let artifacts = files.map(|(name, text)| (file_of(name), text.clone().into_bytes()));
        let workspace = cx.workspace(WorkspaceSpec {
            code: CodeAccess::Read,
            start: Some(head),
            output: "reply.md",
            artifacts: artifacts.collect(),
        })?;
        Ok(Self {
            workspace,
            steps,
            head: head.clone(),
            before,
        })
    }

    /// The prompt's `files`, and as `earlier` the design's documents that they were written from.
    pub fn values(&self, cx: &TicketContext<'_>) -> Vars {
        let is_input = |earlier: &&Step| {
            let mut inputs = self.steps.iter().flat_map(|step| &step.inputs);
            let names_it = |source: &Source| matches!(source, Source::Artifact { name, .. } if *name == earlier.writes);
            !self.steps.contains(earlier) && inputs.any(|input| names_it(&input.source))
        };
        let design = cx.snapshot.active_pipeline().design.iter();
        let earlier = documents_of(design.filter(is_input), &cx.sources(&self.head));
        let files: Vec<_> = self.steps.iter().map(|it| file_of(&it.writes)).collect();
        vars([
            ("files", files.join(", ")),
            ("earlier", inputs::tagged(&earlier)),
        ])
    }

    /// The layer's tree with the edited documents, if they pass their steps' checks.
    pub fn checked_tree(&self, cx: &TicketContext<'_>) -> Result<Oid, AttemptError> {
        let before = &self.before;
        let after = &self.read_edited()?;
        let sources = cx.sources(&self.head);
        let current = |name: &str| after.get(name).cloned().or_else(|| sources.get(name));
        let evidence = Evidence {
            pipeline: cx.snapshot.active_pipeline(),
            artifact: &current,
            code: &sources,
        };
        let mut edits = Vec::new();
        for step in &self.steps {
            let old = before[&step.writes].as_bytes();
            let new = after[&step.writes].as_bytes();
            // Sliced documents must agree with each other, so any edit has them all checked.
            let may_disagree = step.sliced && after != before;
            if old == new && !may_disagree {
                continue;
            }
            let file = file_of(&step.writes);
            cx.refuse_secrets(&file, old, new)?;
            let template = cx.runner.project.templates.artifact(&step.writes)?;
            let checked = check_artifact(step, &template, new, &evidence)
                .map_err(|why| format!("{file}: {why}"))?;
            if old != new {
                edits.push((cx.ticket().artifact(&file), checked));
            }
        }
        let edits = edits
            .iter()
            .map(|(path, text)| (path.as_str(), Some(text.as_bytes())));
        Ok(cx.objects.with_files(Some(&self.head), edits)?)
    }

    /// The documents as the agent has left them, with `format` run on those that it changed.
    fn read_edited(&self) -> Result<Documents, AttemptError> {
        let workspace = &self.workspace;
        let read = |name: &str| {
            let file = file_of(name);
            text::decode(&workspace.read_artifact(&file)?).map_err(|why| format!("{file}: {why}"))
        };
        let mut edited = Vec::new();
        for (name, text) in &self.before {
            if read(name)? != *text {
                let path = workspace.artifact_path(&file_of(name));
                edited.push(path.display().to_string());
            }
        }
        commands::format(workspace, &edited)?;
        let names = self.before.keys();
        names.map(|name| Ok((name.clone(), read(name)?))).collect()
    }
}

fn file_of(artifact: &str) -> String {
    format!("{artifact}.md")
}

/// A document that a person deleted or spoiled is handed over empty, for the agent to write again.
pub(super) fn documents_of<'s>(
    steps: impl IntoIterator<Item = &'s Step>,
    sources: &StepSources<'_>,
) -> Documents {
    let document = |step: &Step| {
        let text = sources.get(&step.writes).unwrap_or_default();
        (step.writes.clone(), text)
    };
    steps.into_iter().map(document).collect()
}
