//! Prints JSON.

use qrspi::model::{LayerState, LayerStatus};
use qrspi::{Engine, TicketView};
use serde::Serialize;
use serde_json::{Value, json};

use super::terminal;

pub fn pretty(value: &impl Serialize) {
    print(&serde_json::to_string_pretty(value).unwrap_or_default());
}

pub fn line(value: &impl Serialize) {
    print(&serde_json::to_string(value).unwrap_or_default());
}

/// Prints the object `fields` as an event that only the command line has.
pub fn event(engine: &Engine, name: &str, mut fields: Value) {
    fields["event"] = name.into();
    fields["repository"] = engine.checkout().to_string_lossy().into();
    fields["at"] = qrspi_git::now().0.into();
    line(&fields);
}

/// A ticket as `status --json` has it.
pub fn status(view: &TicketView) -> Value {
    let action = &view.decision.action;
    let ledger = view.snapshot.ledger();
    json!({
        "ticket": view.snapshot.ticket,
        "title": view.title,
        "worktree": view.worktree.as_ref().map(|path| path.to_string_lossy()),
        "action": action.name(),
        "reason": action.wait().map(|wait| wait.reason),
        "detail": action.to_string(),
        "causes": action.wait().map_or(&[][..], |wait| &wait.causes),
        "layers": view.decision.layers.iter().map(layer).collect::<Vec<_>>(),
        "pipeline": view.snapshot.active_pipeline().name,
        "spend_by_task": ledger.map_or(&[][..], |ledger| &ledger.spend_by_task),
        "spend": ledger.map(|ledger| ledger.spend).unwrap_or_default(),
    })
}

fn layer(layer: &LayerStatus) -> Value {
    json!({
        "name": layer.name,
        "branch": layer.branch,
        "head": layer.head,
        "pr": layer.pr.as_ref().map(|pr| pr.number),
        "url": layer.pr.as_ref().and_then(|pr| pr.url.as_ref()),
        "approved": layer.approved,
        "landed": layer.state == LayerState::Landed,
    })
}

/// JSON demands an escape for only some of the characters that a terminal acts on. This escapes the
/// rest too.
fn print(json: &str) {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if terminal::is_control(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    terminal::out(escaped);
}
