//! The demo of the page: a few tickets, each left in another state.

use std::path::Path;

use qrspi::model::{Result, TicketId, Verdict};
use qrspi::{BatchOptions, Builder, ReviewRequest};

use super::sample::Sample;
use crate::commands::serve;
use crate::context::App;
use crate::ui::terminal;

const CONFIG: &str = r#"verify = "sh test.sh"
watch.settle = "0s"
agent.command = ["sh", "./.qrspi/agent.sh"]
"#;

const SELECTED: &str = "status: selected\nassignee: demo@example.com";

/// The title and the further front matter of each, from T-1 on.
const TICKETS: [(&str, &str); 6] = [
    ("Thank people by name", ""),
    ("Welcome newcomers", ""),
    ("Cheer people on", ""),
    ("Remind people of the time", ""),
    ("Say goodbye", "blocked_by: T-2"),
    ("Congratulate the winner", "status: backlog"),
];

pub fn run(app: &App) -> Result<()> {
    let mut files = vec![
        (".qrspi/config.toml".to_owned(), CONFIG.to_owned()),
        (
            ".qrspi/agent.sh".into(),
            include_str!("served-agent.sh").into(),
        ),
    ];
    for (number, (title, more)) in (1..).zip(TICKETS) {
        let status = if more.starts_with("status") {
            ""
        } else {
            SELECTED
        };
        let text = format!(
            "---\n{status}\n{more}\n---\n# {title}\n\nAdd a script for this, beside greet.sh.\n\n\
             ## Acceptance criteria\n\n- Given a name, it speaks to that name.\n"
        );
        files.push((format!(".qrspi/tickets/T-{number}.md"), text));
    }
    let sample = Sample::make(app, &files)?;
    sample.commit("Add a greeting, and tickets for more")?;
    terminal::err(
        "This is the real engine, on a sample repository. The agent is a shell script with canned \
         answers, not a model. Preparing the tickets…",
    );
    prepare(sample.builder(app).events(drop))?;
    terminal::err(format!("The repository is {}.", sample.dir.display()));
    let args = serve::Args::on_any_port(&sample.dir);
    serve::serve(app, &args, &|_: &Path| sample.builder(app))
}

/// Leaves T-1 with a design to review, T-2 with its code, and T-3 with a question.
fn prepare(builder: Builder) -> Result<()> {
    let engine = builder.build()?;
    let tickets = ["T-1", "T-2", "T-3"].map(str::parse::<TicketId>);
    let tickets: Vec<_> = tickets.into_iter().collect::<Result<_>>()?;
    let work = || {
        let options = BatchOptions {
            tickets: tickets.clone(),
            jobs: tickets.len(),
            ..BatchOptions::default()
        };
        let mut reports = engine.batch(&options)?.into_iter();
        reports.try_for_each(|(_, report)| report.map(drop))
    };
    let approval = ReviewRequest {
        verdict: Verdict::Approve,
        message: String::new(),
        layer: None,
        at: None,
        head: None,
    };
    for _stage in ["design", "plan"] {
        work()?;
        for ticket in &tickets[1..] {
            engine.review(ticket, &approval)?;
        }
    }
    work()
}
