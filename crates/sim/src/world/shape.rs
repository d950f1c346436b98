//! The pipeline that a world's ticket goes through.

use qrspi_model::{CodeAccess, Input, Pipeline, Source, Stage, Step};

/// What can differ between pipelines, as far as the resolver can tell.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// How many steps the design has; with none, it is left out.
    pub design: usize,
    /// How many steps the plan has; with none, it is left out.
    pub plan: usize,
    /// How many steps each slice has: at least one.
    pub slice: usize,
    /// How many steps follow the last slice.
    pub finish: usize,
    /// Whether the gates of the design and of the plan are deferred.
    pub deferred: [bool; 2],
    /// Whether the plan gives its second slice a `Gate: human` line.
    pub gated: bool,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            design: 3,
            plan: 3,
            slice: 1,
            finish: 1,
            deferred: [false; 2],
            gated: false,
        }
    }
}

impl Shape {
    pub(super) fn pipeline(&self) -> Pipeline {
        let steps = |kind: &str, count: usize, code| {
            let step = |number| {
                let ticket = (kind == "design" || kind == "finish").then(|| Input {
                    variable: "ticket".into(),
                    source: Source::Ticket,
                });
                Step {
                    name: format!("{kind}-{number}"),
                    code,
                    inputs: Vec::from_iter(ticket),
                    ..Step::default()
                }
            };
            (1..=count).map(step).collect()
        };
        Pipeline {
            design: steps("design", self.design, CodeAccess::Read),
            plan: steps("plan", self.plan, CodeAccess::Read),
            slice: steps("slice", self.slice, CodeAccess::Write),
            finish: steps("finish", self.finish, CodeAccess::Read),
            deferred: [Stage::Design, Stage::Plan]
                .into_iter()
                .filter(|stage| self.defers(*stage))
                .collect(),
            ..Pipeline::default()
        }
    }

    pub(super) fn defers(&self, stage: Stage) -> bool {
        self.deferred.get(stage as usize) == Some(&true)
    }

    /// The name of the step that says what the slices are. With none, there is one slice.
    pub(super) fn planner(&self) -> Option<String> {
        [("plan", self.plan), ("design", self.design)]
            .into_iter()
            .find(|(_, count)| *count > 0)
            .map(|(kind, count)| format!("{kind}-{count}"))
    }
}
