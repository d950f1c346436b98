use qrspi::StepRequest;
use qrspi::model::Result;

use super::shared::options::TicketArg;
use crate::context::App;
use crate::ui::{json, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    ticket: TicketArg,
    /// The step: research, design, plan, implement, ...
    step: String,
    /// The slice, for a step that several have
    #[arg(long, value_name = "N")]
    slice: Option<u32>,
    /// What to do differently
    #[arg(short, long, value_name = "FEEDBACK", allow_hyphen_values = true)]
    message: Option<String>,
    /// Print what the agent would be given, and run nothing
    #[arg(long)]
    print_prompt: bool,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    let ticket = args.ticket.id()?;
    let engine = app.engine()?;
    let request = StepRequest {
        step: args.step.clone(),
        slice: args.slice,
        feedback: args.message.clone(),
    };
    if args.print_prompt {
        let prompt = engine.step_prompt_text(&ticket, &request)?;
        if app.json {
            json::pretty(&serde_json::json!({"prompt": prompt}));
        } else {
            terminal::out(terminal::safe(prompt.trim_end()));
        }
        return Ok(());
    }
    app.stop_cleanly_on_signal()?;
    engine.step(&ticket, &request)?;
    app.show(&engine, &engine.view(&ticket)?);
    Ok(())
}
