//! One ticket through the real engine, in a sample repository, with a script for an agent and this code for a reviewer.

use std::path::Path;
use std::process::Command;

use console::style;
use qrspi::config::SandboxMode;
use qrspi::model::{Context, Env, Error, LayerName, Reason, Result, TicketId, Verdict};
use qrspi::{Config, Engine, Health, ReviewRequest, WorkOptions};

use crate::app::App;
use crate::terminal::{hanging, out};

const FILES: [(&str, &str); 4] = [
    ("greet.sh", include_str!("greet.sh")),
    ("test.sh", include_str!("test.sh")),
    (
        ".qrspi/config.toml",
        "verify = \"sh test.sh\"\n\n[agent]\nkind = \"command\"\ncommand = [\"sh\", \"./.qrspi/agent.sh\"]\n",
    ),
    (".qrspi/agent.sh", include_str!("agent.sh")),
];

const TICKET: &str = "greet.sh greets the world, whoever runs it.\n\n## Acceptance criteria\n\n\
    - Given a name, it greets that name.\n- It can shout.";

pub fn run(app: &App) -> Result<()> {
    app.stop_cleanly_on_signal()?;
    let dir = tempfile::Builder::new()
        .prefix("qrspi-demo-")
        .tempdir()
        .context("can't make a temporary folder")?
        .keep();
    // Nothing of the user's takes part: not their git config, their signing key, or their agent.
    let mut env = app.env.clone();
    env.retain(|name| ["PATH", "TMPDIR", "QRSPI_LANDLOCK_ABI"].contains(&name));
    let state = tempfile::Builder::new()
        .prefix("qrspi-")
        .tempdir()
        .context("can't make a temporary folder")?;
    env.set("XDG_STATE_HOME", state.path());
    env.set("GIT_CONFIG_NOSYSTEM", "1");
    make_repository(&dir, &env)?;
    let mut engine = app.builder(dir.clone(), env.clone()).build()?;
    let has_sandbox = engine
        .doctor()
        .iter()
        .all(|finding| finding.subject != "sandbox" || finding.health != Health::Fault);
    if !has_sandbox {
        let mut config = Config::load(&dir)?;
        config.sandbox.mode = SandboxMode::Off;
        engine = app
            .builder(dir.clone(), env.clone())
            .config(config)
            .build()?;
    }
    let ticket = engine.new_ticket("Greet people by name", TICKET)?;
    engine.select(&ticket)?;
    git(&dir, &env, &["add", "--all"])?;
    git(
        &dir,
        &env,
        &[
            "commit",
            "--quiet",
            "--message",
            "Add a greeting, and a ticket to improve it",
        ],
    )?;

    let demo = Demo {
        app,
        engine,
        ticket,
    };
    demo.tell("This is the real engine, on a sample repository. The agent is a shell script with canned answers, not a model, and the demo plays the reviewer.");
    if !has_sandbox {
        demo.tell("No sandbox works here. The demo's script is qrspi's own, so it runs without one. A real agent would not be started; `qrspi doctor` gives the cure.");
    }
    demo.work(
        "The ticket is selected. qrspi writes a design, and opens a PR for it.",
        Reason::Review,
    )?;
    demo.review(
        Verdict::Comment,
        None,
        "What happens when no name is given?",
    )?;
    demo.work("A comment gets one revision, and a reply.", Reason::Review)?;
    demo.review(Verdict::Approve, None, "")?;
    demo.work(
        "With the design approved, the plan is stacked on it.",
        Reason::Review,
    )?;
    demo.review(
        Verdict::RequestChanges,
        Some(LayerName::Design),
        "Call the option --loud, not --shout.",
    )?;
    demo.work(
        "A change request on the design discards what was built on it.",
        Reason::Review,
    )?;
    demo.review(Verdict::Approve, None, "")?;
    demo.work(
        "The plan is written again, from the new design.",
        Reason::Review,
    )?;
    demo.review(Verdict::Approve, None, "")?;
    demo.work(
        "Each slice is implemented, checked by qrspi, and given its own PR.",
        Reason::Review,
    )?;
    demo.review(Verdict::Approve, None, "")?;
    demo.work(
        "Every layer is approved, so the stack lands, from the bottom up.",
        Reason::Done,
    )?;

    let ticket = &demo.ticket;
    let dir = dir.display();
    demo.tell("The repository is yours to explore, or to delete:");
    if !app.json {
        out(format!(
            "  cd {dir}\n  sh greet.sh --loud Ada\n  git log --oneline --graph\n  qrspi log {ticket}\n  qrspi show {ticket} design"
        ));
    }
    Ok(())
}

struct Demo<'a> {
    app: &'a App,
    engine: Engine,
    ticket: TicketId,
}

impl Demo<'_> {
    fn tell(&self, text: &str) {
        if self.app.json {
            crate::terminal::json_line(
                &serde_json::json!({"event": "demo", "detail": text, "repository": self.engine.checkout()}),
            );
        } else {
            out(format!("\n{}", style(hanging("", "", text)).bold()));
        }
    }

    fn typed(&self, command: String) {
        if !self.app.json {
            out(style(format!("$ qrspi {command}")).cyan());
        }
    }

    fn work(&self, story: &str, expected: Reason) -> Result<()> {
        self.tell(story);
        self.typed(format!("work {}", self.ticket));
        let report = self.engine.work(&self.ticket, WorkOptions::default())?;
        super::work::show(self.app, &self.engine, &report);
        let action = &report.view.decision.action;
        if action.wait().is_some_and(|wait| wait.reason == expected) {
            return Ok(());
        }
        let astray = Error::failed(format!("the demo expected `wait: {expected}`")).because(action);
        Err(report
            .gave_up
            .unwrap_or(astray.hint(format!("look in {}", self.engine.checkout().display()))))
    }

    fn review(&self, verdict: Verdict, layer: Option<LayerName>, message: &str) -> Result<()> {
        let flag = match verdict {
            Verdict::Approve => "--approve",
            Verdict::RequestChanges => "--request-changes",
            Verdict::Comment => "--comment",
        };
        let layer_flag = layer.map_or(String::new(), |layer| format!(" --layer {layer}"));
        let message_flag = if message.is_empty() {
            String::new()
        } else {
            format!(" \\\n    -m '{message}'")
        };
        self.typed(format!(
            "review {}{layer_flag} {flag}{message_flag}",
            self.ticket
        ));
        self.engine
            .review(
                &self.ticket,
                &ReviewRequest {
                    verdict,
                    message: message.into(),
                    layer,
                    at: None,
                    head: None,
                },
            )
            .map(drop)
    }
}

fn make_repository(dir: &Path, env: &Env) -> Result<()> {
    let write = || {
        std::fs::create_dir(dir.join(".qrspi"))?;
        FILES
            .iter()
            .try_for_each(|(path, text)| std::fs::write(dir.join(path), text))
    };
    write().context("can't write the sample")?;
    git(dir, env, &["init", "--quiet", "--initial-branch=main"])?;
    git(dir, env, &["config", "user.name", "qrspi demo"])?;
    git(dir, env, &["config", "user.email", "demo@example.com"])
}

fn git(dir: &Path, env: &Env, args: &[&str]) -> Result<()> {
    let output = Command::new("git")
        .args(args)
        .current_dir(dir)
        .env_clear()
        .envs(env.iter())
        .output();
    let output = output
        .context("can't run git")
        .map_err(|error| error.hint("install git 2.39 or later"))?;
    if output.status.success() {
        return Ok(());
    }
    Err(Error::failed("can't make the sample repository")
        .because(String::from_utf8_lossy(&output.stderr)))
}
