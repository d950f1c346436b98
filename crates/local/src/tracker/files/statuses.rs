//! The words that ticket files have for the statuses.

use qrspi_model::TicketStatus;

/// A project's own words for the statuses that qrspi acts on. The usual ones count too.
#[derive(Clone, Debug, Default)]
pub struct StatusWords {
    /// Work may begin.
    pub selected: Option<String>,
    /// It is finished.
    pub done: Option<String>,
    /// It was given up.
    pub cancelled: Option<String>,
}

impl StatusWords {
    pub(super) fn status(&self, written: &str) -> TicketStatus {
        let word = letters_of(written);
        let own = [
            (&self.cancelled, TicketStatus::Cancelled),
            (&self.done, TicketStatus::Done),
            (&self.selected, TicketStatus::Selected),
        ];
        for (name, status) in own {
            if name.as_deref().is_some_and(|name| letters_of(name) == word) {
                return status;
            }
        }
        match word.as_str() {
            "selected" => TicketStatus::Selected,
            "done" | "complete" | "completed" => TicketStatus::Done,
            "cancelled" | "canceled" | "wontdo" | "wontfix" => TicketStatus::Cancelled,
            _ if written.is_empty() => TicketStatus::Other("backlog".into()),
            _ => TicketStatus::Other(written.to_lowercase()),
        }
    }

    /// What is written to select a ticket.
    pub(super) fn selected(&self) -> &str {
        self.selected.as_deref().unwrap_or("selected")
    }
}

/// `To Do`, `to-do` and `TODO` are one word. One with no letters, such as an emoji, stays as it is.
fn letters_of(written: &str) -> String {
    let letters = written
        .to_lowercase()
        .replace(|c: char| !c.is_alphanumeric(), "");
    if letters.is_empty() {
        written.trim().into()
    } else {
        letters
    }
}
