//! Reads a ticket's id, and the words after it, from the name of its file.

use std::sync::LazyLock;

use qrspi_model::TicketId;
use regex::Regex;

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    let id = r"[a-z][a-z0-9]*-[0-9]+(?:\.[0-9]+)*";
    let pattern = format!(r"(?i)^(?<id>{id})(?:[^\p{{L}}\p{{N}}]+(?<words>.*))?\.(?:md|markdown)$");
    Regex::new(&pattern).expect("the pattern is sound")
});

/// What a name like `t-21.md` or `T-21 - Fix the login.md` says.
pub(super) struct FileName {
    pub id: TicketId,
    /// The words after the id, with spaces between them.
    pub words: String,
}

impl FileName {
    pub fn parse(name: &str) -> Option<Self> {
        let parts = NAME.captures(name)?;
        let words = parts.name("words").map_or("", |words| words.as_str());
        let words = if words.contains(' ') {
            words.into()
        } else {
            words.replace(['-', '_'], " ")
        };
        Some(Self {
            id: parts["id"].parse().ok()?,
            words,
        })
    }
}

/// Whether nobody would take the file called `name` for a ticket.
pub(super) fn is_plainly_no_ticket(name: &str) -> bool {
    name.starts_with('.') || name.ends_with('~') || name.eq_ignore_ascii_case("readme.md")
}

#[cfg(test)]
mod tests {
    use super::FileName;

    #[test]
    fn words_may_follow_the_id() {
        let read = |name| FileName::parse(name).map(|it| format!("{}|{}", it.id, it.words));
        for (name, expected) in [
            ("t-2.MD", "T-2|"),
            (
                "T-2 - Repot the well-fed ferns.md",
                "T-2|Repot the well-fed ferns",
            ),
            ("T-2_repot_ferns.markdown", "T-2|repot ferns"),
            ("T-2. Repot.md", "T-2|Repot"),
            ("job-2.01 - Repot-ferns.md", "JOB-2.1|Repot ferns"),
            ("T-2-3-ferns.md", "T-2|3 ferns"),
        ] {
            assert_eq!(read(name).as_deref(), Some(expected));
        }
        for name in ["T-2.txt", "T-2b.md", "ferns.md", "2-ferns.md"] {
            assert_eq!(read(name), None, "{name}");
        }
    }
}
