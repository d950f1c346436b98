//! Takes one ticket through the real engine, in a sample repository. A script plays the agent, and
//! this code plays the reviewer.

mod sample;
#[cfg(feature = "web")]
mod served;

use console::style;
use qrspi::model::{Error, LayerName, Reason, Result, TicketId, Verdict};
use qrspi::{Engine, ReviewRequest, WorkOptions};
use serde_json::json;

use self::sample::Sample;
use super::shared::reports;
use crate::context::App;
use crate::ui::json;
use crate::ui::terminal::hanging;

const FILES: [(&str, &str); 2] = [
    (
        ".qrspi/config.toml",
        "verify = \"sh test.sh\"\n\n[agent]\nkind = \"command\"\ncommand = [\"sh\", \"./.qrspi/agent.sh\"]\n",
    ),
    (".qrspi/agent.sh", include_str!("agent.sh")),
];

const TICKET: &str = "greet.sh greets the world, whoever runs it.\n\n## Acceptance criteria\n\n\
    - Given a name, it greets that name.\n- It can shout.";

#[derive(clap::Args)]
pub struct Args {
    /// Serve the page instead, with a few tickets for you to review
    #[cfg(feature = "web")]
    #[arg(long)]
    serve: bool,
}

#[cfg_attr(not(feature = "web"), expect(unused_variables))]
pub fn run(app: &App, args: &Args) -> Result<()> {
    app.stop_cleanly_on_signal()?;
    #[cfg(feature = "web")]
    if args.serve {
        return served::run(app);
    }
    let sample = Sample::make(app, &FILES)?;
    let engine = sample.builder(app).build()?;
    let ticket = engine.new_ticket("Greet people by name", TICKET)?;
    engine.select(&ticket)?;
    sample.commit("Add a greeting, and a ticket to improve it")?;

    let demo = Demo {
        app,
        engine,
        ticket,
    };
    demo.tell(
        "This is the real engine, on a sample repository. The agent is a shell script with canned \
         answers, not a model, and the demo plays the reviewer.",
    );
    if !sample.has_sandbox() {
        demo.tell(
            "No sandbox works here. The demo's script is qrspi's own, so it runs without one. A \
             real agent would not be started; `qrspi doctor` gives the cure.",
        );
    }
    demo.play()?;
    demo.tell("The repository is yours to explore, or to delete:");
    let ticket = &demo.ticket;
    app.advise(format!("  cd {}", sample.dir.display()));
    app.advise("  sh greet.sh --loud Ada\n  git log --oneline --graph");
    app.advise(format!(
        "  qrspi log {ticket}\n  qrspi show {ticket} design"
    ));
    Ok(())
}

struct Demo<'a> {
    app: &'a App,
    engine: Engine,
    ticket: TicketId,
}

impl Demo<'_> {
    fn play(&self) -> Result<()> {
        let until_review = |story| self.work(story, Reason::Review);
        let approve = || self.review(Verdict::Approve, None, "");
        until_review("The ticket is selected. qrspi writes a design, and opens a PR for it.")?;
        self.review(
            Verdict::Comment,
            None,
            "What happens when no name is given?",
        )?;
        until_review("A comment gets one revision, and a reply.")?;
        approve()?;
        until_review("With the design approved, the plan is stacked on it.")?;
        approve()?;
        self.work(
            "Each slice is built, checked by qrspi, and given its own PR. The agent may stop to ask.",
            Reason::Question,
        )?;
        self.answer("Yes, the name too.")?;
        until_review("With the answer, the agent carries on.")?;
        self.review(Verdict::Approve, Some(LayerName::Slice(1)), "")?;
        let request = "Call the option --loud, not --shout.";
        self.review(Verdict::Comment, Some(LayerName::Design), request)?;
        until_review(
            "A late change to the design amends the plan and slice 2 in place. Slice 1 is not \
             touched, and keeps its approval.",
        )?;
        approve()?;
        self.work(
            "Every layer is approved, so qrspi tests the merge, and lands it whole.",
            Reason::Done,
        )
    }

    fn tell(&self, text: &str) {
        if self.app.json {
            json::event(&self.engine, "demo", json!({"detail": text}));
        }
        self.app
            .advise(format!("\n{}", style(hanging("", "", text)).bold()));
    }

    /// Shows the command that a user would have typed.
    fn echo(&self, command: &str) {
        self.app.advise(style(format!("$ qrspi {command}")).cyan());
    }

    fn work(&self, story: &str, expected: Reason) -> Result<()> {
        self.tell(story);
        self.echo(&format!("work {}", self.ticket));
        let report = self.engine.work(&self.ticket, WorkOptions::default())?;
        reports::show(self.app, &self.engine, &report);
        let action = &report.view.decision.action;
        if action.wait().is_some_and(|wait| wait.reason == expected) {
            return Ok(());
        }
        let unexpected = Error::failed(format!("the demo expected `wait: {expected}`"))
            .because(action)
            .hint(format!("look in {}", self.engine.checkout().display()));
        Err(report.gave_up.unwrap_or(unexpected))
    }

    fn answer(&self, message: &str) -> Result<()> {
        self.echo(&format!("answer {} -m '{message}'", self.ticket));
        self.engine.answer(&self.ticket, message)
    }

    fn review(&self, verdict: Verdict, layer: Option<LayerName>, message: &str) -> Result<()> {
        let mut command = format!("review {}", self.ticket);
        if let Some(layer) = layer {
            command += &format!(" --layer {layer}");
        }
        command += match verdict {
            Verdict::Approve => " --approve",
            Verdict::RequestChanges => " --request-changes",
            Verdict::Comment => " --comment",
        };
        if !message.is_empty() {
            command += &format!(" \\\n    -m '{message}'");
        }
        self.echo(&command);
        let request = ReviewRequest {
            verdict,
            message: message.into(),
            layer,
            at: None,
            head: None,
        };
        self.engine.review(&self.ticket, &request)?;
        Ok(())
    }
}
