use console::style;
use qrspi::model::Result;
use qrspi::{DoctorOptions, Finding, Health};

use crate::app::{App, Outcome};
use crate::terminal::{self, safe};

#[derive(clap::Args)]
pub struct Args {
    /// Do not run `setup`, `verify` or the clone's hooks
    #[arg(long)]
    quick: bool,
    /// Also try the agent's login, with one tiny run
    #[arg(long)]
    agent: bool,
}

pub fn run(app: &App, args: &Args) -> Result<Outcome> {
    app.stop_cleanly_on_signal()?;
    let findings = app.engine()?.doctor_with(DoctorOptions {
        run_commands: !args.quick,
        run_agent: args.agent,
    });
    app.cancel.check()?;
    app.progress.clear();
    let row = |finding: &Finding| {
        let mark = match finding.health {
            Health::Fine => style("✓").green(),
            Health::Note => style("!").yellow(),
            Health::Fault => style("✗").red(),
        };
        let hint = finding
            .hint
            .as_ref()
            .map_or(String::new(), |hint| format!("\nhint: {hint}"));
        [
            format!("{mark} {}", finding.subject),
            safe(format!("{}{hint}", finding.detail)),
        ]
    };
    if app.json {
        terminal::json(&findings);
    } else {
        terminal::table(&Vec::from_iter(findings.iter().map(row)));
    }
    Ok(
        if findings
            .iter()
            .any(|finding| finding.health == Health::Fault)
        {
            Outcome::Failed
        } else {
            Outcome::Fine
        },
    )
}
