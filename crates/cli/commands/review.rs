use console::style;
use qrspi::model::{
    Comment, Error, LayerName, LayerStatus, PullRequest, Result, ReviewState, Rule, ThreadId,
    TicketId, Verdict,
};
use qrspi::{Engine, ReviewRequest, View};
use serde_json::json;

use super::TicketArg;
use crate::app::App;
use crate::terminal::{self, hanging, out, safe};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("verdict"), group = clap::ArgGroup::new("words").multiple(true))]
pub struct Args {
    #[command(flatten)]
    ticket: TicketArg,
    /// Only this layer: design, plan, slice-1, ...
    #[arg(long, value_name = "NAME")]
    layer: Option<String>,
    /// Approve it as it stands
    #[arg(long, groups = ["verdict", "words"])]
    approve: bool,
    /// Have it changed; on a design or plan, this discards what is built on it
    #[arg(long, groups = ["verdict", "words"])]
    request_changes: bool,
    /// Say something, with no verdict
    #[arg(long, groups = ["verdict", "words"])]
    comment: bool,
    /// Add to a thread
    #[arg(long, value_name = "ID", groups = ["verdict", "words"], conflicts_with_all = ["at", "head"])]
    reply: Option<String>,
    /// Mark a thread as settled
    #[arg(long, value_name = "ID", group = "verdict", conflicts_with_all = ["message", "at", "head"])]
    resolve: Option<String>,
    /// What you want to say
    #[arg(
        short,
        long,
        value_name = "TEXT",
        requires = "words",
        allow_hyphen_values = true
    )]
    message: Option<String>,
    /// Say it about one line, which starts a thread there
    #[arg(long, value_name = "PATH:LINE", requires = "words")]
    at: Option<String>,
    /// Refuse if the layer is no longer at this commit, the one that you read
    #[arg(long, value_name = "COMMIT", requires = "words")]
    head: Option<String>,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    let ticket = args.ticket.id()?;
    let layer = args.layer.as_deref().map(str::parse).transpose()?;
    let verdicts = [
        (args.approve, Verdict::Approve),
        (args.request_changes, Verdict::RequestChanges),
        (args.comment, Verdict::Comment),
    ];
    let verdict = verdicts
        .into_iter()
        .find_map(|(given, verdict)| given.then_some(verdict));
    let engine = app.engine()?;
    let message = args.message.clone().unwrap_or_default();
    let said: Vec<_> = match (verdict, &args.reply, &args.resolve) {
        (Some(verdict), ..) => {
            let at = args.at.as_deref().map(place).transpose()?;
            let layers = engine.review(
                &ticket,
                &ReviewRequest {
                    verdict,
                    message,
                    layer,
                    at,
                    head: args.head.clone(),
                },
            )?;
            let verb = match verdict {
                Verdict::Approve => "approved",
                Verdict::RequestChanges => "requested changes on",
                Verdict::Comment => "commented on",
            };
            layers
                .iter()
                .map(|layer| format!("{verb} {} at {}", layer.name, layer.head.short()))
                .collect()
        }
        (_, Some(id), _) => engine
            .reply(&ticket, &ThreadId(id.clone()), &message)
            .map(|()| vec![format!("replied in {id}")])?,
        (_, _, Some(id)) => engine
            .resolve_thread(&ticket, &ThreadId(id.clone()))
            .map(|()| vec![format!("resolved {id}")])?,
        _ => return show(app, &engine, &ticket, layer),
    };
    said.iter().for_each(|detail| app.did(&ticket, detail));
    app.advise(format!("To carry on: qrspi work {ticket}"));
    Ok(())
}

fn place(text: &str) -> Result<(String, u32)> {
    let parts = text.rsplit_once(':').and_then(|(path, line)| {
        Some((path.trim_start_matches("./").to_owned(), line.parse().ok()?))
    });
    parts.ok_or_else(|| {
        Error::usage(format!("{text:?} is not a file and line"))
            .hint("write it like --at src/main.rs:12")
    })
}

fn show(app: &App, engine: &Engine, ticket: &TicketId, name: Option<LayerName>) -> Result<()> {
    let view = engine.view(ticket)?;
    let waiting = view.to_review(name)?;
    // An approved layer with an open thread still needs its reviewer.
    let is_shown = |layer: &LayerStatus| {
        waiting
            .iter()
            .any(|(waiting, ..)| waiting.name == layer.name)
            || (name.is_none() && !layer.causes.is_empty())
    };
    let layers: Vec<_> = view
        .open_layers()
        .filter(|(layer, ..)| is_shown(layer))
        .collect();
    if app.json {
        let entry = |(layer, _, pr): &(&LayerStatus, _, &PullRequest)| json!({"layer": layer.name, "head": layer.head, "pr": pr});
        terminal::json(&Vec::from_iter(layers.iter().map(entry)));
        return Ok(());
    }
    if layers.is_empty() {
        out(format!("Nothing in {ticket} awaits review.\n"));
        crate::stack::draw(&view);
        return Ok(());
    }
    for (layer, _, pr) in &layers {
        let heading = format!(
            "{} (PR {}, {} at {})",
            safe(&pr.title),
            pr.number,
            layer.name,
            layer.head.short()
        );
        out(style(hanging("━━ ", "   ", &heading)).bold());
        content(engine, &view, layer)?;
        conversation(pr);
        out("");
    }
    let several = if layers.len() > 1 {
        " Each goes to every layer above, unless you add --layer NAME."
    } else {
        ""
    };
    out(hanging("", "", &format!("Your verdict:{several}")));
    for verdict in [
        "--approve",
        "--request-changes -m TEXT",
        "--comment -m TEXT [--at PATH:LINE]",
    ] {
        out(format!("  qrspi review {ticket} {verdict}"));
    }
    Ok(())
}

/// Prints all that an approval of `layer` would cover, or says where to read it.
fn content(engine: &Engine, view: &View, layer: &LayerStatus) -> Result<()> {
    let ticket = &view.snapshot.ticket;
    let artifacts = engine.artifacts(&view.snapshot, layer.name)?;
    let steps = view
        .snapshot
        .record
        .iter()
        .flat_map(|record| record.ledger.pipeline.steps(layer.name.stage()));
    let decisive = steps
        .max_by_key(|step| step.checks.contains(&Rule::DoneWhen))
        .map(|step| &step.writes);
    let (main, others): (Vec<_>, Vec<_>) = artifacts
        .iter()
        .partition(|(name, _)| layer.name.slice().is_some() || Some(name) == decisive);
    for (name, text) in main {
        out(style(format!("\n── {}", ticket.artifact(&format!("{name}.md")))).cyan());
        out(safe(text.trim_end()));
    }
    if !others.is_empty() {
        let names: Vec<_> = others.iter().map(|(name, _)| name.as_str()).collect();
        out(style(format!(
            "\n── Also in this layer: {} (`qrspi show {ticket} NAME`)",
            names.join(", ")
        ))
        .cyan());
    }
    if let Some(patch) = engine
        .patch(&view.snapshot, layer.name)?
        .filter(|patch| !patch.is_empty())
    {
        out(style("\n── Changes").cyan());
        super::show::print_patch(&patch);
    }
    let recorded = view
        .snapshot
        .record
        .as_ref()
        .and_then(|record| record.ledger.layer(layer.name));
    for (step, marks) in recorded.iter().flat_map(|layer| &layer.marks) {
        out(style(format!(
            "\n── Checklist of {step} (model-labelled, and no approval)"
        ))
        .cyan());
        for mark in marks {
            let verdict =
                mark.passed.map_or(
                    "not marked",
                    |passed| if passed { "passed" } else { "FAILED" },
                );
            out(hanging(
                "- ",
                "  ",
                safe(format!("{verdict}: {} {}", mark.item, mark.note)).trim_end(),
            ));
        }
    }
    let failure = recorded.and_then(|layer| layer.failing.as_ref());
    if let Some(failure) = failure {
        out(style("\n── This is a draft, because its checks fail").red());
        out(safe(failure));
    }
    Ok(())
}

fn conversation(pr: &PullRequest) {
    let say = |comment: &Comment, verb: &str| {
        out(format!("{} {verb}", style(safe(&comment.author.login)).bold()).trim_end());
        if !comment.text().is_empty() {
            out(hanging("    ", "    ", &safe(comment.text())));
        }
    };
    let reviews = pr.reviews.iter().filter_map(|review| {
        let verb = match review.state {
            ReviewState::Approved => "approved",
            ReviewState::ChangesRequested => "requested changes",
            ReviewState::Dismissed | ReviewState::Lapsed => "gave a review that was dismissed",
            ReviewState::Commented if review.comment.body.is_empty() => return None,
            ReviewState::Commented => "",
        };
        Some((&review.comment, verb))
    });
    let mut said: Vec<_> = reviews
        .chain(pr.comments.iter().map(|comment| (comment, "")))
        .collect();
    said.sort_by_key(|(comment, _)| comment.at);
    if !said.is_empty() {
        out(style("\n── Conversation").cyan());
        said.into_iter()
            .for_each(|(comment, verb)| say(comment, verb));
    }
    for thread in &pr.threads {
        let state = if thread.resolved { "resolved" } else { "open" };
        out(style(format!(
            "\n── Thread {} at {} ({state})",
            safe(&thread.id),
            safe(thread.place())
        ))
        .cyan());
        thread
            .comments
            .iter()
            .filter(|_| !thread.resolved)
            .for_each(|comment| say(comment, ""));
    }
}
