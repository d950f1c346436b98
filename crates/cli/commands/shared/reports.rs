//! Shows what came of working tickets.

use qrspi::model::{Error, Result};
use qrspi::{Engine, Report};

use crate::context::App;
use crate::ui::{stack, terminal};

pub const NOTHING_ACTIVE: &str = "No ticket is selected or in flight.\n\
    `qrspi ticket list` shows them all, and `qrspi ticket new` makes one.";

/// Shows where one ticket was left. If it has just landed, it also shows what it cost.
pub fn show(app: &App, engine: &Engine, report: &Report) {
    app.show(engine, &report.view);
    let has_landed = report.actions.contains(&"cleanup");
    let Some(ledger) = report
        .view
        .snapshot
        .ledger()
        .filter(|_| has_landed && !app.json)
    else {
        return;
    };
    stack::draw_spend(ledger);
    if let Some(remote) = engine.remote() {
        terminal::out(format!(
            "  It landed on {}; `git pull` brings it here.",
            terminal::safe(remote)
        ));
    }
}

/// The error that ended the run of a ticket, or that spent its last attempt.
pub fn failure(report: &Result<Report>) -> Option<&Error> {
    match report {
        Ok(report) => report.gave_up.as_ref(),
        Err(error) => Some(error),
    }
}

/// The kinds of action that were taken, each named once; `-` if there were none.
pub fn actions_taken(report: &Report) -> String {
    let mut kinds = Vec::new();
    for action in &report.actions {
        if !kinds.contains(action) {
            kinds.push(*action);
        }
    }
    if kinds.is_empty() {
        "-".into()
    } else {
        kinds.join(", ")
    }
}
