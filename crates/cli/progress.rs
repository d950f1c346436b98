//! Draws events: live on a terminal, as plain lines elsewhere, or as JSON.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use qrspi::model::{Event, TicketId};

use crate::terminal::{self, hanging_err, safe};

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
            return terminal::json_line(event);
        }
        let is_live = !self.screen.is_hidden();
        match event {
            Event::Acting { ticket, detail, .. } | Event::Running { ticket, detail } if is_live => {
                self.live(ticket, |line| {
                    line.set_prefix(
                        console::truncate_str(
                            &format!("{ticket}  {}", safe(detail).replace('\n', " ")),
                            56,
                            "…",
                        )
                        .into_owned(),
                    );
                    line.set_message("");
                    line.reset_elapsed();
                })
            }
            Event::Activity { ticket, detail } if is_live => {
                self.live(ticket, |line| line.set_message(safe(detail)))
            }
            Event::Running { ticket, detail } => self.print(Some(ticket), "…", detail),
            Event::Did { ticket, detail } => self.print(
                Some(ticket),
                &style("✓").for_stderr().green().to_string(),
                detail,
            ),
            Event::Warning { ticket, detail } => self.print(
                ticket.as_ref(),
                &style("!").for_stderr().yellow().to_string(),
                detail,
            ),
            Event::Stopped { ticket } => {
                let line = self
                    .lines
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .remove(ticket);
                line.iter().for_each(ProgressBar::finish_and_clear);
            }
            _ => {}
        }
    }

    /// Runs `print` with the live lines out of its way.
    pub fn apart(&self, print: impl FnOnce()) {
        self.screen.suspend(print);
    }

    /// Takes down the live lines, before a result is printed.
    pub fn clear(&self) {
        let lines = std::mem::take(&mut *self.lines.lock().unwrap_or_else(PoisonError::into_inner));
        lines.values().for_each(ProgressBar::finish_and_clear);
    }

    fn live(&self, ticket: &TicketId, update: impl FnOnce(&ProgressBar)) {
        let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        update(lines.entry(ticket.clone()).or_insert_with(|| {
            let style = ProgressStyle::with_template(
                "{spinner:.cyan} {prefix} {elapsed:.dim} {wide_msg:.dim}",
            );
            let line = self
                .screen
                .add(ProgressBar::new_spinner().with_style(style.expect("the template is sound")));
            line.enable_steady_tick(Duration::from_millis(120));
            line
        }));
    }

    fn print(&self, ticket: Option<&TicketId>, mark: &str, detail: &str) {
        let start = format!(
            "{mark} {}",
            ticket.map_or(String::new(), |ticket| format!("{ticket}  "))
        );
        let line = hanging_err(
            &start,
            &" ".repeat(console::measure_text_width(&start)),
            &safe(detail),
        );
        self.screen.suspend(|| terminal::err(line));
    }
}
