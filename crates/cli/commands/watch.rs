use std::collections::BTreeMap;
use std::time::Duration;

use qrspi::WatchOptions;
use qrspi::model::Result;

use crate::app::App;
use crate::{stack, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    batch: super::batch::Sweep,
    /// The time between sweeps, like 2m [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    interval: Option<Duration>,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    let (builder, batch) = args.batch.prepare(app)?;
    let engine = builder.settling().build()?;
    app.stop_cleanly_on_signal()?;
    terminal::err("Watching. Ctrl-C stops.");
    let mut shown = BTreeMap::new();
    engine.watch(
        &WatchOptions {
            batch,
            interval: args.interval,
        },
        &mut |ticket, report| {
            // Causes, unlike their words, don't change as time passes.
            let standing = match report {
                Ok(report) => format!(
                    "{:?}",
                    report.view.decision.action.wait().map(|wait| &wait.causes)
                ),
                Err(error) => error.to_string(),
            };
            let has_acted = report
                .as_ref()
                .is_ok_and(|report| !report.actions.is_empty());
            if shown.insert(ticket.clone(), standing.clone()) == Some(standing) && !has_acted {
                return;
            }
            app.progress.apart(|| {
                match report {
                    Ok(report) if app.json => terminal::json_line(&stack::as_event(&report.view)),
                    Ok(report) => terminal::out(super::batch::summary(ticket, report)),
                    Err(_) => {}
                }
                super::batch::failure(report)
                    .into_iter()
                    .for_each(|error| terminal::report(&super::named(ticket, error)));
            });
        },
    )
}
