//! The `qrspi` program. It parses arguments, calls the engine, and draws what comes back. It
//! decides nothing.

mod args;
mod commands;
mod context;
mod ui;
#[cfg(feature = "web")]
#[path = "../web/mod.rs"]
mod web;

use std::process::ExitCode;

use qrspi::model::ErrorKind;

use crate::args::Cli;
use crate::context::{App, Outcome};

fn main() -> ExitCode {
    let cli = Cli::parse_or_exit();
    let app = App::new(&cli.dir, cli.json);
    let outcome =
        ui::trace::start(cli.verbose, &app.env, &app.progress).and_then(|()| cli.command.run(&app));
    app.progress.clear();
    match outcome {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Failed) => ExitCode::FAILURE,
        Err(error) => {
            // Ctrl-C reaches git too, whose complaint is then beside the point.
            let error = app.cancel.check().err().unwrap_or(error);
            ui::terminal::report(&error);
            ExitCode::from(if error.kind == ErrorKind::Usage { 2 } else { 1 })
        }
    }
}
