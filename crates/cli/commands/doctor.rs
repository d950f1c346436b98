use console::style;
use qrspi::model::Result;
use qrspi::{DoctorOptions, Finding, Health};

use crate::context::{App, Outcome};
use crate::ui::json;
use crate::ui::terminal::{self, safe};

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
    let options = DoctorOptions {
        run_commands: !args.quick,
        run_agent: args.agent,
    };
    let findings = app.engine()?.doctor_with(options);
    app.cancel.check()?;
    app.progress.clear();
    if app.json {
        json::pretty(&findings);
    } else {
        terminal::table(findings.iter().map(row));
    }
    let has_fault = findings
        .iter()
        .any(|finding| finding.health == Health::Fault);
    Ok(if has_fault {
        Outcome::Failed
    } else {
        Outcome::Fine
    })
}

fn row(finding: &Finding) -> [String; 2] {
    let mark = match finding.health {
        Health::Fine => style("✓").green(),
        Health::Note => style("!").yellow(),
        Health::Fault => style("✗").red(),
    };
    let mut text = finding.detail.clone();
    if let Some(hint) = &finding.hint {
        text += &format!("\nhint: {hint}");
    }
    [format!("{mark} {}", finding.subject), safe(text)]
}
