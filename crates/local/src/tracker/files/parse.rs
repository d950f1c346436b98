//! Reads a ticket from Markdown with YAML front matter.
//!
//! An error here is a reason in words, for the caller to put after the file's name.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use qrspi_model::{Blocker, Ticket, TicketStatus, TicketText};
use serde_norway::{Mapping, Value};

use super::front_matter::{self, normalize_key};

/// The keys whose misspellings are reported.
const MAIN_KEYS: [&str; 5] = ["status", "assignee", "blocked_by", "labels", "priority"];

/// A key that is more like one of [`MAIN_KEYS`] than this is taken for a misspelling of it.
const MISSPELLING_SIMILARITY: f64 = 0.88;

/// What other tools call `blocked_by`.
const BLOCKED_BY_SYNONYMS: [&str; 6] = [
    "depends_on",
    "depends",
    "dependencies",
    "requires",
    "needs",
    "after",
];

/// Deep nesting costs a YAML parser the square of its length.
const MAX_FRONT_MATTER_BYTES: usize = 16 << 10;

const MAX_TITLE_CHARS: usize = 200;

/// Reads a ticket. Its blockers' statuses are left unknown.
pub(super) fn parse_ticket(text: &str) -> Result<Ticket, String> {
    let (fields, markdown) = match front_matter::find(text)? {
        Some(found) => (parse_yaml(text, found.yaml)?, &text[found.end..]),
        None => (Mapping::new(), text),
    };
    let mut ticket = Ticket::new(title_and_body(markdown)?, parse_status(""));
    for (key, value) in &fields {
        let key = normalize_key(key.as_str().unwrap_or_default());
        set_field(&mut ticket, &key, value)?;
    }
    Ok(ticket)
}

/// Parses the `range` of `text` that holds its front matter.
fn parse_yaml(text: &str, range: Range<usize>) -> Result<Mapping, String> {
    if range.len() > MAX_FRONT_MATTER_BYTES {
        let kibibytes = MAX_FRONT_MATTER_BYTES >> 10;
        return Err(format!(
            "its front matter is over the limit of {kibibytes} KiB"
        ));
    }
    // Blank lines in front make the line numbers in errors those of the file.
    let lines_before = text[..range.start].matches('\n').count();
    let yaml = "\n".repeat(lines_before) + &text[range];
    let fields: Option<Mapping> = serde_norway::from_str(&yaml).map_err(|error| {
        let mut why = format!("its front matter is not `key: value` lines of YAML: {error}");
        if yaml.contains(": @") {
            why.push_str("; put a value that starts with @ in quotes");
        }
        why
    })?;
    Ok(fields.unwrap_or_default())
}

fn set_field(ticket: &mut Ticket, key: &str, value: &Value) -> Result<(), String> {
    // This is an error only for the keys that qrspi reads.
    let items = list_items(value).ok_or_else(|| {
        format!("`{key}` must be a word or a list of words, with no space after a colon in one")
    });
    match key {
        "status" => ticket.status = parse_status(&items?.join(" ")),
        "assignee" => ticket.assignee = items?.first().cloned(),
        "project" => {
            let name = items?.join(", ");
            ticket.project = (!name.is_empty()).then_some(name);
        }
        "labels" => ticket.labels.extend(items?),
        "priority" => {
            ticket.priority = match items?.first() {
                Some(word) => parse_priority(word)?,
                None => None,
            };
        }
        "blocked_by" => {
            for word in items?.join(" ").split_whitespace() {
                let id = word
                    .parse()
                    .map_err(|error| format!("in `blocked_by`, {error}"))?;
                ticket.blockers.push(Blocker { id, status: None });
            }
        }
        "pipeline" => {
            for name in items? {
                ticket.labels.push(format!("pipeline:{name}"));
            }
        }
        // Other keys are the user's own. But a slip in `blocked_by` would start work too soon.
        _ => {
            if let Some(meant) = intended_key(key) {
                return Err(format!(
                    "its front matter has `{key}`, where qrspi reads `{meant}`"
                ));
            }
        }
    }
    Ok(())
}

/// The key that somebody who wrote `unknown` probably meant.
fn intended_key(unknown: &str) -> Option<&'static str> {
    if BLOCKED_BY_SYNONYMS.contains(&unknown) {
        return Some("blocked_by");
    }
    MAIN_KEYS
        .into_iter()
        .find(|key| strsim::jaro_winkler(key, unknown) > MISSPELLING_SIMILARITY)
}

/// A value as a list, whether it is written as one or with commas. `None` if it has a mapping or a
/// tag in it.
fn list_items(value: &Value) -> Option<Vec<String>> {
    let mut items = Vec::new();
    match value {
        Value::Null => {}
        Value::Bool(word) => items.push(word.to_string()),
        Value::Number(number) => items.push(number.to_string()),
        Value::String(text) => {
            for item in text.split(',').map(str::trim) {
                if !item.is_empty() {
                    items.push(item.to_owned());
                }
            }
        }
        Value::Sequence(values) => {
            for value in values {
                items.extend(list_items(value)?);
            }
        }
        Value::Mapping(_) | Value::Tagged(_) => return None,
    }
    Some(items)
}

fn parse_status(word: &str) -> TicketStatus {
    let name = if word.is_empty() { "backlog" } else { word };
    TicketStatus::named(name.to_lowercase())
}

/// Reads a word such as `high`, `P2` or `2`. The word `none` gives no priority.
fn parse_priority(word: &str) -> Result<Option<u32>, String> {
    let word = word.to_lowercase();
    let rank = match word.as_str() {
        "none" => return Ok(None),
        "urgent" => 1,
        "high" => 2,
        "medium" => 3,
        "low" => 4,
        other => other.trim_start_matches('p').parse().map_err(|_| {
            format!("its priority is {word:?}, not a number or urgent, high, medium or low")
        })?,
    };
    Ok(Some(rank))
}

/// Splits Markdown into its first heading and the rest.
pub fn title_and_body(markdown: &str) -> Result<TicketText, String> {
    let no_title = "it has no heading, such as `# Add a greeting`, to be its title";
    let mut events = Parser::new(markdown).into_offset_iter();
    let (_, heading) = events
        .find(|(event, _)| matches!(event, Event::Start(Tag::Heading { .. })))
        .ok_or(no_title)?;

    let mut title = String::new();
    for (event, _) in events {
        match event {
            Event::End(TagEnd::Heading(_)) => break,
            Event::Text(words) | Event::InlineHtml(words) => title.push_str(&words),
            Event::Code(code) => title.push_str(&format!("`{code}`")),
            Event::SoftBreak => title.push(' '),
            _ => {}
        }
    }
    let title = qrspi_io::text::one_line(&title, MAX_TITLE_CHARS);
    if title.is_empty() {
        return Err(no_title.into());
    }

    let mut body = markdown.to_owned();
    body.replace_range(heading, "");
    let body = body.trim().into();
    Ok(TicketText { title, body })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::front_matter::with_field;
    use super::*;

    /// Lines of front matter, both valid and not.
    const LINES: &[&str] = &[
        "",
        "# why",
        "Status: backlog",
        "status:\n  - x",
        "assignee: é",
        "labels:\n- a\n- b",
        "blocked_by: [T-2,\n  T-3]",
        "priority: P1",
        "owner: {status: x}",
        "\t",
        "[",
        "a: &a [*a]",
        "...",
    ];

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_is_a_ticket_or_an_error_and_selecting_one_changes_nothing_else(
            lines in prop::collection::vec(select(LINES), 0..5),
            start in select(vec!["", "\n", "\u{feff}"]),
            body in "(# T\n)?.{0,20}",
        ) {
            let text = format!("{start}---\n{}\n---\n{body}", lines.join("\n"));
            if let Ok(before) = parse_ticket(&text) {
                let selected = with_field(&text, "status", "selected");
                let after = selected.and_then(|text| parse_ticket(&text));
                prop_assert_eq!(after, Ok(Ticket { status: TicketStatus::Selected, ..before }));
            }
        }
    }

    #[test]
    fn front_matter_past_its_limit_is_refused_unread() {
        let problem =
            parse_ticket(&format!("---\na: {}\n---\n# Title", "[".repeat(500_000))).unwrap_err();
        assert_eq!(problem, "its front matter is over the limit of 16 KiB");
    }

    #[test]
    fn front_matter_is_read_as_people_type_it() {
        let clean = "---\nstatus: selected\nassignee: ann\nblocked_by: [T-2, T-3]\n\
                     priority: 2\n---\n# Title\n\nBody";
        let typed = "\n--- \n\nStatus: Selected\nAssignee: [ann]\nBlocked-By: t-2, T-3\n\
                     priority: High\nowner: x\n---\nTitle\n===\nBody\n";
        assert_eq!(parse_ticket(typed), parse_ticket(clean));
        assert_eq!(parse_ticket(clean).unwrap().blockers.len(), 2);
    }

    #[test]
    fn a_slip_that_would_drop_a_blocker_is_named() {
        let problem = |yaml| parse_ticket(&format!("---\n{yaml}\n---\n# Title")).unwrap_err();
        assert_eq!(
            problem("blocked: T-2"),
            "its front matter has `blocked`, where qrspi reads `blocked_by`"
        );
        assert_eq!(
            problem("Depends on: T-2"),
            "its front matter has `depends_on`, where qrspi reads `blocked_by`"
        );
        assert_eq!(
            problem("blocked_by: 2"),
            "in `blocked_by`, \"2\" is not a ticket id"
        );
        assert!(problem("status: selected\nassignee: @ann").contains("line 3"));
    }
}
