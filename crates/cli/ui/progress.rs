//! Draws events: live on a terminal, as plain lines elsewhere, or as JSON.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use qrspi::model::{Event, EventKind, TicketId};

use super::json;
use super::terminal::{self, hanging_err, indent_like, safe};

/// How much of a live line says what is running. The rest shows its activity.
const LABEL_WIDTH: usize = 56;

pub struct Progress {
    json: bool,
    screen: MultiProgress,
    /// The live line of each ticket that is running.
    lines: Mutex<BTreeMap<TicketId, ProgressBar>>,
}

impl Progress {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            screen: MultiProgress::new(),
            lines: Mutex::default(),
        }
    }

    pub fn show(&self, event: &Event) {
        if self.json {
            return json::line(event);
        }
        let is_live = !self.screen.is_hidden();
        match &event.kind {
            EventKind::Acting { ticket, detail, .. }
            | EventKind::Running { ticket, detail, .. }
                if is_live =>
            {
                self.relabel(ticket, detail);
            }
            EventKind::Activity { ticket, detail } if is_live => {
                self.live_line(ticket).set_message(safe(detail))
            }
            EventKind::Running { ticket, detail, .. } => self.print(Some(ticket), "…", detail),
            EventKind::Did { ticket, detail, .. } => {
                self.print(Some(ticket), style("✓").for_stderr().green(), detail)
            }
            EventKind::Warning { ticket, detail } => {
                self.print(ticket.as_ref(), style("!").for_stderr().yellow(), detail)
            }
            EventKind::Stopped { ticket } => {
                if let Some(line) = self.lines.lock().remove(ticket) {
                    line.finish_and_clear();
                }
            }
            _ => {}
        }
    }

    /// Runs `print` with the live lines out of its way.
    pub fn suspend<T>(&self, print: impl FnOnce() -> T) -> T {
        self.screen.suspend(print)
    }

    /// Takes down the live lines, before a result is printed.
    pub fn clear(&self) {
        for line in std::mem::take(&mut *self.lines.lock()).values() {
            line.finish_and_clear();
        }
    }

    fn relabel(&self, ticket: &TicketId, detail: &str) {
        let label = format!("{ticket}  {}", safe(detail).replace('\n', " "));
        let line = self.live_line(ticket);
        line.set_prefix(console::truncate_str(&label, LABEL_WIDTH, "…").into_owned());
        line.set_message("");
        line.reset_elapsed();
    }

    fn live_line(&self, ticket: &TicketId) -> ProgressBar {
        let new_line = || {
            let template = "{spinner:.cyan} {prefix} {elapsed:.dim} {wide_msg:.dim}";
            let style = ProgressStyle::with_template(template).expect("the template is sound");
            let line = self
                .screen
                .add(ProgressBar::new_spinner().with_style(style));
            line.enable_steady_tick(Duration::from_millis(120));
            line
        };
        self.lines
            .lock()
            .entry(ticket.clone())
            .or_insert_with(new_line)
            .clone()
    }

    fn print(&self, ticket: Option<&TicketId>, mark: impl Display, detail: &str) {
        let start = match ticket {
            Some(ticket) => format!("{mark} {ticket}  "),
            None => format!("{mark} "),
        };
        let line = hanging_err(&start, &indent_like(&start), &safe(detail));
        self.suspend(|| terminal::err(line));
    }
}
