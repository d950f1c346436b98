//! Writes the titles and descriptions of a ticket's PRs.

use qrspi_agent::inputs::vars;
use qrspi_agent::{Highlights, Vars, embedded, summary};
use qrspi_io::text;
use qrspi_model::{
    ChangeRequestMode, Forge, Found, LandingMode, Layer, LayerName, LayerState, Ledger, NewPr, Oid,
    PlanFacts, PrChange, Result, Rule, Tracker,
};
use qrspi_persist::ArtifactStore;

use crate::task::{TicketContext, code};

/// qrspi keeps what is between these up to date, and leaves alone what people write around them.
const BEGIN: &str = "<!-- qrspi:begin -->";
const END: &str = "<!-- qrspi:end -->";

const MAX_TITLE_LENGTH: usize = 200;
const MAX_SUMMARY_BYTES: usize = 15_000;
const MAX_HIGHLIGHT_BYTES: usize = 4_000;
const MAX_LOGS_BYTES: usize = 12_000;

/// Rewrites the descriptions that are out of date. A title is never rewritten, so a person's edit
/// to it stays.
pub(super) fn update_all(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    tracker: &dyn Tracker,
) -> Result<()> {
    let mut layers = cx.ledger().layers;
    layers.retain(|layer| {
        cx.snapshot
            .layer(layer.name)
            .is_some_and(|it| it.found == Found::Alone)
    });
    let prs: Vec<_> = layers.iter().filter_map(|layer| layer.pr.clone()).collect();
    if prs.is_empty() {
        return Ok(());
    }
    let read = forge.open_descriptions(&prs)?;
    for layer in &layers {
        let Some(pr_ref) = &layer.pr else { continue };
        let Some(present) = read.get(&pr_ref.number) else {
            continue;
        };
        let present = present.replace("\r\n", "\n");
        let wanted = body(cx, forge, tracker, layer.name, &present)?;
        if wanted.trim() != present.trim() {
            forge.update(pr_ref, &PrChange::Body(wanted))?;
        }
    }
    Ok(())
}

pub(super) fn title(cx: &TicketContext<'_>, layer: LayerName) -> Result<String> {
    let title = cx
        .runner
        .project
        .templates
        .render("pr/title.md", &names(cx, &cx.ledger(), layer))?;
    Ok(text::one_line(&title, MAX_TITLE_LENGTH))
}

/// The description of the PR of `layer`, keeping what people have added to the `present` one.
pub(super) fn body(
    cx: &TicketContext<'_>,
    forge: &dyn Forge,
    tracker: &dyn Tracker,
    layer: LayerName,
    present: &str,
) -> Result<String> {
    let ledger = cx.ledger();
    let (Some(record), Some(facts)) = (ledger.layer(layer), cx.snapshot.layer(layer)) else {
        return Ok(present.into());
    };
    let pipeline = &ledger.pipeline;
    let stage = layer.stage();
    let head = &facts.span.head;
    let place = cx.snapshot.plan.place_of(layer);
    let sources = cx.sources(place.map_or(head, |_| cx.snapshot.documents_or(head)));
    let prefix = forge.traits().command_prefix();
    let is_solo = cx.snapshot.policy.solo && forge.traits().refuses_self_review;

    let mut values = names(cx, &ledger, layer);
    values.extend(opening(cx, &ledger, record, head));
    values.extend(vars([
        ("stage", stage.to_string()),
        (
            "summary",
            excerpt(
                cx,
                &summary(pipeline, layer, place, &|name| sources.get(name)),
            ),
        ),
        (
            "pr_summary",
            excerpt(cx, &embedded(&whole_change(cx, layer).unwrap_or_default())),
        ),
        (
            "failure",
            record
                .failing
                .as_deref()
                .map(text::fenced)
                .unwrap_or_default(),
        ),
        (
            "checklist",
            text::head(&checklist(record), MAX_SUMMARY_BYTES),
        ),
        (
            "next",
            pipeline
                .after(stage)
                .map(|next| next.to_string())
                .unwrap_or_default(),
        ),
        ("deferred", flag(pipeline.deferred.contains(&stage))),
        ("reference", tracker.reference(cx.ticket())),
        ("stack", stack_map(cx, &ledger, Some(layer))),
        ("files", artifact_list(cx, layer, head)),
        ("logs", logs(cx, layer, head)),
        (
            "commit_message",
            record
                .message
                .as_deref()
                .map(text::fenced)
                .unwrap_or_default(),
        ),
        ("whole_message", whole_message(&ledger, layer)),
        (
            "whole",
            flag(cx.snapshot.policy.landing == LandingMode::Whole),
        ),
        (
            "landing",
            flag(
                ledger
                    .landing
                    .as_ref()
                    .is_some_and(|it| it.layers.len() > 1 && it.is_on_branch_of(layer)),
            ),
        ),
        ("solo_request", format!("{prefix}request-changes")),
        (
            "solo_approve",
            if is_solo {
                format!("{prefix}approve {}", head.short())
            } else {
                String::new()
            },
        ),
    ]));
    let text = cx.runner.project.templates.render("pr/body.md", &values)?;
    let ours = format!("{BEGIN}\n{text}{}\n{END}", protected_paths(cx, layer, head));
    Ok(spliced(present, &ours))
}

/// The variables for what the reviewer of `layer` reads first.
fn opening(cx: &TicketContext<'_>, ledger: &Ledger, layer: &Layer, head: &Oid) -> Vars {
    let store = ArtifactStore::new(&cx.runner.repo, cx.snapshot, head);
    let artifacts = store.of_layer(layer.name).unwrap_or_default();
    let texts: Vec<_> = artifacts.iter().map(|(_, text)| text.as_str()).collect();
    let highlights = Highlights::of(&texts);
    let part = |text: &str| cx.sanitize(&text::head(text, MAX_HIGHLIGHT_BYTES));
    let mut questions = ledger.questions.iter();
    let question = questions.rfind(|it| it.is_waiting() && it.task.layer == layer.name);
    let replaced = cx.snapshot.replaced_by(layer.name);
    let amends = cx.snapshot.policy.change_request == ChangeRequestMode::Amend;
    let replaces = replaced
        .and_then(|(_, old)| old.pr.as_ref())
        .map(|pr| match pr.url {
            Some(_) => format!("#{}", pr.number),
            None => format!("PR {}", pr.number),
        });
    vars([
        ("decisions", part(&highlights.decisions)),
        ("open_questions", part(&highlights.open_questions)),
        ("diagram", part(&highlights.diagram)),
        ("changed", part(&highlights.done)),
        ("look_closely", part(&highlights.look_closely)),
        ("summary_is_old", flag(layer.summary_is_old)),
        ("checks", part(&passed_checks(cx, ledger, layer, head))),
        (
            "question",
            question.map(|it| it.text.clone()).unwrap_or_default(),
        ),
        ("replaces", replaces.unwrap_or_default()),
        ("amends", flag(amends)),
    ])
}

/// The commands that qrspi has seen pass on the slice `layer` as it stands, as a Markdown list.
fn passed_checks(cx: &TicketContext<'_>, ledger: &Ledger, layer: &Layer, head: &Oid) -> String {
    let mut steps = ledger.pipeline.slice.iter();
    let has_run = steps.any(|it| it.checks.contains(&Rule::Commands)) && ledger.is_built(layer);
    let has_passed = has_run && !layer.untested && layer.failing.is_none();
    let brief = has_passed.then(|| code::brief(cx, layer.name, head).ok()?);
    let Some(mut commands) = brief.flatten().map(|brief| brief.done_when) else {
        return String::new();
    };
    commands.extend(cx.runner.project.config.verify.clone());
    commands.dedup();
    let item = |it: &String| format!("- `` {} ``", text::one_line(it, MAX_TITLE_LENGTH));
    Vec::from_iter(commands.iter().map(item)).join("\n")
}

/// The PR of a landing that has one of its own, on `branch`.
pub(super) fn landing_pr(cx: &TicketContext<'_>, tracker: &dyn Tracker, branch: String) -> NewPr {
    let ledger = cx.ledger();
    let ticket = cx.ticket();
    let title = format!("{ticket}: {}", cx.sanitize(cx.title));
    let body = format!(
        "This holds all of {ticket}, as it is to land. Each part was reviewed and approved in a pull \
         request of its own:\n\n{}\n\n{}",
        stack_map(cx, &ledger, None),
        tracker.reference(ticket)
    );
    NewPr {
        head: branch,
        base: ledger.trunk,
        title: text::one_line(title.trim_end_matches([':', ' ']), MAX_TITLE_LENGTH),
        body: body.trim().into(),
        draft: false,
    }
}

/// The message of a commit that holds all slices. The top one of several shows it.
fn whole_message(ledger: &Ledger, layer: LayerName) -> String {
    let is_top = ledger.layers.last().is_some_and(|top| top.name == layer);
    let is_one_of_several = first_slice(ledger).is_some_and(|first| first != layer);
    let message = ledger
        .message
        .as_deref()
        .filter(|_| is_top && is_one_of_several);
    message.map(text::fenced).unwrap_or_default()
}

fn first_slice(ledger: &Ledger) -> Option<LayerName> {
    let mut names = ledger.layers.iter().map(|layer| layer.name);
    names.find(|name| name.slice().is_some())
}

/// A template's variables are all text, and an empty one is false.
fn flag(is_set: bool) -> String {
    if is_set { "yes" } else { "" }.into()
}

/// `present`, with `ours` in place of qrspi's earlier part of it, or else after it.
fn spliced(present: &str, ours: &str) -> String {
    if let Some((before, rest)) = present.split_once(BEGIN)
        && let Some((_, after)) = rest.split_once(END)
    {
        return format!("{before}{ours}{after}");
    }
    format!("{}\n\n{ours}", present.trim()).trim_start().into()
}

fn excerpt(cx: &TicketContext<'_>, text: &str) -> String {
    cx.sanitize(&text::head(text.trim(), MAX_SUMMARY_BYTES))
}

/// The summary of all slices. The top slice holds it, and the first slice's PR shows it,
/// unless the code has changed since it was written.
fn whole_change(cx: &TicketContext<'_>, layer: LayerName) -> Option<String> {
    let ledger = cx.ledger();
    let step = ledger.pipeline.finish.first()?;
    if first_slice(&ledger) != Some(layer) || ledger.stale_steps.contains(&step.name) {
        return None;
    }
    cx.sources(&cx.snapshot.layers.last()?.span.head)
        .get(&step.writes)
}

/// The critics' marks, as a Markdown list.
fn checklist(layer: &Layer) -> String {
    let mut lines = Vec::new();
    for (step, marks) in &layer.marks {
        for mark in marks {
            let verdict = match mark.passed {
                Some(true) => "passed",
                Some(false) => "**failed**",
                None => "not marked",
            };
            let line = format!("- {step}, {verdict}: {} {}", mark.item, mark.note);
            lines.push(line.trim_end().to_owned());
        }
    }
    lines.join("\n")
}

/// A slice's logs, each folded away. The summary of all slices is shown elsewhere.
fn logs(cx: &TicketContext<'_>, layer: LayerName, head: &Oid) -> String {
    if layer.slice().is_none() {
        return String::new();
    }
    let store = ArtifactStore::new(&cx.runner.repo, cx.snapshot, head);
    let mut logs = store.of_layer(layer).unwrap_or_default();
    let summary = cx.snapshot.active_pipeline().finish.first();
    logs.retain(|(name, _)| summary.is_none_or(|step| step.writes != *name));
    let share = MAX_LOGS_BYTES / logs.len().max(1);
    let folded = logs.iter().map(|(name, log)| {
        let log = cx.sanitize(&text::head(embedded(log).trim(), share));
        format!("<details>\n<summary>{name}</summary>\n\n{log}\n\n</details>")
    });
    Vec::from_iter(folded).join("\n")
}

/// The paths of the documents of `layer`. A slice has none.
fn artifact_list(cx: &TicketContext<'_>, layer: LayerName, head: &Oid) -> String {
    if layer.slice().is_some() {
        return String::new();
    }
    let store = ArtifactStore::new(&cx.runner.repo, cx.snapshot, head);
    let artifacts = store.of_layer(layer).unwrap_or_default();
    let paths = artifacts
        .iter()
        .map(|(name, _)| cx.ticket().artifact(&format!("{name}.md")));
    paths
        .map(|path| format!("- `{path}`"))
        .collect::<Vec<_>>()
        .join("\n")
}

/// The `Allows:` lines that a reviewer of `layer` should see: a slice's own, or all those that a
/// plan holds. They are not left to the template, which a repository may have replaced.
fn protected_paths(cx: &TicketContext<'_>, layer: LayerName, head: &Oid) -> String {
    let pipeline = cx.snapshot.active_pipeline();
    let holds_plan = pipeline
        .plan_step()
        .is_some_and(|step| pipeline.steps(layer.stage()).contains(step));
    let slices = match &cx.snapshot.plan {
        plan @ PlanFacts::Slices(_) if holds_plan => plan.layers().collect(),
        _ => vec![layer],
    };
    let mut lines = String::new();
    for slice in slices {
        let Ok(Some(brief)) = code::brief(cx, slice, head) else {
            continue;
        };
        let whose = if holds_plan {
            format!(" ({slice})")
        } else {
            String::new()
        };
        for path in brief.allows {
            lines += &format!("\n- `Allows: {}`{whose}", path.replace('`', ""));
        }
    }
    if lines.is_empty() {
        return lines;
    }
    format!(
        "\n\n### Protected paths\n\n\
         These lines let the agent change files that it otherwise may not:\n{}",
        cx.sanitize(&lines)
    )
}

/// The variables that both the title and the description get.
fn names(cx: &TicketContext<'_>, ledger: &Ledger, layer: LayerName) -> Vars {
    let plan = &cx.snapshot.plan;
    let mut titles: Vec<_> = plan
        .slices()
        .map(|(_, it)| cx.sanitize(&it.title))
        .collect();
    if titles.is_empty() {
        titles.clone_from(&ledger.slices);
    }
    let (slice, slices, slice_title) = match plan.place_of(layer) {
        Some(place) => {
            let count = titles.len().max(place as usize);
            let title = titles.get(place as usize - 1).cloned().unwrap_or_default();
            (place.to_string(), count.to_string(), title)
        }
        None => Default::default(),
    };
    vars([
        ("ticket_id", cx.ticket().to_string()),
        ("title", cx.sanitize(cx.title)),
        ("layer", layer.to_string()),
        ("slice", slice),
        ("slices", slices),
        ("slice_title", slice_title),
    ])
}

/// The whole stack as a numbered list, with `this` layer marked.
fn stack_map(cx: &TicketContext<'_>, ledger: &Ledger, this: Option<LayerName>) -> String {
    let mut lines = Vec::new();
    for (index, layer) in ledger.layers.iter().enumerate() {
        let name = layer.name;
        // A hosted forge shows a PR's title in place of its number, and the title names the layer.
        let link = match &layer.pr {
            Some(pr) if pr.url.is_some() => format!("#{}", pr.number),
            Some(pr) => format!("{name}, PR {}", pr.number),
            None => name.to_string(),
        };
        let entry = match cx.decision.layer(name).map(|status| status.state) {
            _ if Some(name) == this => format!("**{name} ← this pull request**"),
            Some(LayerState::Landed) => format!("{link} (landed)"),
            Some(LayerState::Absorbed(lower)) => format!("{link} (merged into {lower})"),
            _ => link,
        };
        lines.push(format!("{}. {entry}", index + 1));
    }
    lines.join("\n")
}
