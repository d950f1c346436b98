//! The titles and descriptions of a ticket's PRs.

use qrspi_agent::inputs::vars;
use qrspi_agent::{Vars, summary};
use qrspi_io::text;
use qrspi_model::{Found, LayerName, LayerState, Ledger, Oid, PlanFacts, PrChange, Result};

use super::Act;

/// qrspi keeps what is between these up to date, and leaves alone whatever people write around them.
const BEGIN: &str = "<!-- qrspi:begin -->";
const END: &str = "<!-- qrspi:end -->";

const MAX_SUMMARY_BYTES: usize = 15_000;

impl Act<'_> {
    /// Rewrites the descriptions that are out of date. A title is never rewritten, so a person's edit to it stays.
    pub(super) fn describe(&self) -> Result<()> {
        let ledger = self.session.ledger();
        let is_live = |name| {
            self.facts(name)
                .is_some_and(|facts| facts.found == Found::Alone)
        };
        let live = ledger.layers.iter().filter(|layer| is_live(layer.name));
        let (layers, prs): (Vec<_>, Vec<_>) = live
            .filter_map(|layer| Some((layer.name, layer.pr.clone()?)))
            .unzip();
        if prs.is_empty() {
            return Ok(());
        }
        let read = self.engine.forge.read(&prs)?;
        for (layer, pr) in layers.into_iter().zip(&prs) {
            let Some(read) = read.get(&pr.number).filter(|read| read.is_open()) else {
                continue;
            };
            let present = read.body.replace("\r\n", "\n");
            let body = self.pr_body(layer, &present)?;
            if body.trim() != present.trim() {
                self.engine.forge.update(pr, &PrChange::Body(body))?;
            }
        }
        Ok(())
    }

    pub(super) fn pr_title(&self, layer: LayerName) -> Result<String> {
        let title = self
            .engine
            .templates
            .render("pr/title.md", &self.naming(&self.session.ledger(), layer))?;
        Ok(text::one_line(&title, 200))
    }

    /// The description of `layer`'s PR, keeping what people have added to the `present` one.
    pub(super) fn pr_body(&self, layer: LayerName, present: &str) -> Result<String> {
        let ledger = self.session.ledger();
        let (Some(facts), Some(top)) = (self.facts(layer), self.snapshot.layers.last()) else {
            return Ok(present.into());
        };
        let shelf = self.engine.shelf(self.snapshot, &facts.span.head);
        let top_shelf = self.engine.shelf(self.snapshot, &top.span.head);
        let excerpt = |text: &str| self.public(&text::head(text.trim(), MAX_SUMMARY_BYTES));
        let whole_change = ledger
            .pipeline
            .finish
            .first()
            .filter(|_| layer == LayerName::Slice(1));
        let whole_change = whole_change
            .and_then(|step| top_shelf.get(&step.writes))
            .unwrap_or_default();
        let marks = ledger
            .layer(layer)
            .into_iter()
            .flat_map(|layer| &layer.marks)
            .flat_map(|(step, marks)| {
                marks.iter().map(move |mark| {
                    let verdict = mark.passed.map_or("not marked", |passed| {
                        if passed { "passed" } else { "**failed**" }
                    });
                    format!("- {step}, {verdict}: {} {}", mark.item, mark.note)
                        .trim_end()
                        .to_owned()
                })
            });
        let is_deferred = ledger.pipeline.deferred.contains(&layer.stage());
        let failure = ledger
            .layer(layer)
            .and_then(|layer| layer.failing.as_deref());
        let files = self
            .engine
            .artifacts(self.snapshot, layer)
            .unwrap_or_default();
        let files = files
            .iter()
            .map(|(name, _)| format!("- `{}`", self.ticket.artifact(&format!("{name}.md"))));
        let is_solo = self.snapshot.policy.solo && self.engine.forge.traits().refuses_self_review;

        let mut values = self.naming(&ledger, layer);
        values.extend(vars([
            ("stage", layer.stage().to_string()),
            (
                "summary",
                excerpt(&summary(&ledger.pipeline, layer, &|name| shelf.get(name))),
            ),
            ("pr_summary", excerpt(&qrspi_agent::embedded(&whole_change))),
            ("failure", failure.map(text::fenced).unwrap_or_default()),
            (
                "checklist",
                text::head(&marks.collect::<Vec<_>>().join("\n"), MAX_SUMMARY_BYTES),
            ),
            (
                "next",
                ledger
                    .pipeline
                    .after(layer.stage())
                    .map(|next| next.to_string())
                    .unwrap_or_default(),
            ),
            (
                "deferred",
                if is_deferred {
                    "yes".into()
                } else {
                    String::new()
                },
            ),
            ("reference", self.engine.tracker.reference(self.ticket)),
            ("stack", self.stack_map(&ledger, layer)),
            ("files", files.collect::<Vec<_>>().join("\n")),
            (
                "solo_approve",
                if is_solo {
                    format!("/approve {}", facts.span.head.short())
                } else {
                    String::new()
                },
            ),
        ]));
        let ours = format!(
            "{BEGIN}\n{}{}\n{END}",
            self.engine.templates.render("pr/body.md", &values)?,
            self.allows(layer, &facts.span.head)
        );
        Ok(
            match present
                .split_once(BEGIN)
                .and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)))
            {
                Some((before, after)) => format!("{before}{ours}{after}"),
                None => format!("{}\n\n{ours}", present.trim()).trim_start().into(),
            },
        )
    }

    /// The `Allows:` lines that a reviewer of `layer` should see: a slice's own, or all those that a plan holds. They
    /// are not left to the template, which a repository may have replaced.
    fn allows(&self, layer: LayerName, head: &Oid) -> String {
        let pipeline = self.session.ledger().pipeline;
        let holds_plan = pipeline
            .plan_step()
            .is_some_and(|step| pipeline.steps(layer.stage()).contains(step));
        let slices: Vec<_> = match &self.snapshot.plan {
            PlanFacts::Slices(slices) if holds_plan => {
                (1..).take(slices.len()).map(LayerName::Slice).collect()
            }
            _ => vec![layer],
        };
        let mut lines = String::new();
        for slice in slices {
            let whose = if holds_plan {
                format!(" ({slice})")
            } else {
                String::new()
            };
            for path in self
                .brief(slice, head)
                .ok()
                .flatten()
                .map(|brief| brief.allows)
                .unwrap_or_default()
            {
                lines += &format!("\n- `Allows: {}`{whose}", path.replace('`', ""));
            }
        }
        if lines.is_empty() {
            return lines;
        }
        format!(
            "\n\n### Protected paths\n\nThese lines let the agent change files that it otherwise may not:\n{}",
            self.public(&lines)
        )
    }

    fn naming(&self, ledger: &Ledger, layer: LayerName) -> Vars {
        let slice = layer.slice();
        vars([
            ("ticket_id", self.ticket.to_string()),
            ("title", self.public(self.title)),
            ("layer", layer.to_string()),
            (
                "slice",
                slice.map(|number| number.to_string()).unwrap_or_default(),
            ),
            (
                "slices",
                slice
                    .map(|number| ledger.slices.len().max(number as usize).to_string())
                    .unwrap_or_default(),
            ),
            (
                "slice_title",
                slice
                    .and_then(|number| ledger.slices.get(number as usize - 1))
                    .cloned()
                    .unwrap_or_default(),
            ),
        ])
    }

    fn stack_map(&self, ledger: &Ledger, this: LayerName) -> String {
        let lines = (1..).zip(&ledger.layers).map(|(place, layer): (u32, _)| {
            let name = layer.name;
            // A hosted forge shows a PR's title in place of its number, and the title names the layer.
            let shown = match &layer.pr {
                Some(pr) if pr.url.is_some() => format!("#{}", pr.number),
                Some(pr) => format!("{name}, PR {}", pr.number),
                None => name.to_string(),
            };
            match self
                .decision
                .layers
                .iter()
                .find(|standing| standing.name == name)
                .map(|standing| standing.state)
            {
                _ if name == this => format!("{place}. **{name} ← this pull request**"),
                Some(LayerState::Landed) => format!("{place}. {shown} (landed)"),
                Some(LayerState::Absorbed(lower)) => {
                    format!("{place}. {shown} (merged into {lower})")
                }
                _ => format!("{place}. {shown}"),
            }
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}
