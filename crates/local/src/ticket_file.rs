//! A ticket as Markdown with YAML front matter.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use qrspi_model::{Blocker, Ticket, TicketStatus, TicketText};
use serde_norway::{Mapping, Value};

const KEYS: [&str; 5] = ["status", "assignee", "blocked_by", "labels", "priority"];

/// Deep nesting costs a YAML parser the square of its length.
const MAX_FRONT_MATTER_BYTES: usize = 16 << 10;

/// Where the YAML between the two `---` lines is, if the file opens with them, and where the Markdown starts.
fn front_matter(text: &str) -> Result<(Option<Range<usize>>, usize), String> {
    let mut lines = text.split_inclusive('\n').scan(0, |at, line| {
        *at += line.len();
        Some((
            line.trim_start_matches('\u{feff}').trim(),
            *at - line.len()..*at,
        ))
    });
    let Some(("---", opening)) = lines.find(|(line, _)| !line.is_empty()) else {
        return Ok((None, 0));
    };
    let (_, closing) = lines
        .find(|(line, _)| matches!(*line, "---" | "..."))
        .ok_or("its front matter has no closing ---")?;
    Ok((Some(opening.end..closing.start), closing.end))
}

fn plain_key(key: &str) -> String {
    key.trim()
        .to_lowercase()
        .replace([' ', '-'], "_")
        .replace("blockedby", "blocked_by")
}

/// Reads a ticket. Its blockers' statuses are left unknown.
pub(crate) fn parse_ticket(text: &str) -> Result<Ticket, String> {
    let (yaml, start) = front_matter(text)?;
    if yaml
        .as_ref()
        .is_some_and(|yaml| yaml.len() > MAX_FRONT_MATTER_BYTES)
    {
        return Err(format!(
            "its front matter is over the limit of {} KiB",
            MAX_FRONT_MATTER_BYTES >> 10
        ));
    }
    // The blank lines in front make the line numbers in errors those of the file.
    let yaml = yaml
        .map(|yaml| "\n".repeat(text[..yaml.start].matches('\n').count()) + &text[yaml])
        .unwrap_or_default();
    let fields: Option<Mapping> = serde_norway::from_str(&yaml).map_err(|error| {
        let cure = if yaml.contains(": @") {
            "; put a value that starts with @ in quotes"
        } else {
            ""
        };
        format!("its front matter is not `key: value` lines of YAML: {error}{cure}")
    })?;

    let mut ticket = Ticket::new(title_and_body(&text[start..])?, status(""));
    for (key, value) in fields.iter().flatten() {
        let key = plain_key(key.as_str().unwrap_or_default());
        let items = || {
            items(value).ok_or_else(|| {
                format!(
                    "`{key}` must be a word or a list of words, with no space after a colon in one"
                )
            })
        };
        match key.as_str() {
            "status" => ticket.status = status(&items()?.join(" ")),
            "assignee" => ticket.assignee = items()?.into_iter().next(),
            "project" => ticket.project = Some(items()?.join(", ")).filter(|name| !name.is_empty()),
            "labels" => ticket.labels.extend(items()?),
            "priority" => {
                ticket.priority = items()?
                    .first()
                    .map(|word| priority(word))
                    .transpose()?
                    .flatten()
            }
            "blocked_by" => {
                for id in items()?.iter().flat_map(|item| item.split_whitespace()) {
                    let id = id
                        .parse()
                        .map_err(|error| format!("in `blocked_by`, {error}"))?;
                    ticket.blockers.push(Blocker { id, status: None });
                }
            }
            "pipeline" => ticket
                .labels
                .extend(items()?.iter().map(|name| format!("pipeline:{name}"))),
            "depends_on" | "depends" | "dependencies" | "requires" | "needs" | "after" => {
                return Err(format!(
                    "its front matter has `{key}`, where qrspi reads `blocked_by`"
                ));
            }
            // Other keys are the user's own. But a slip in `blocked_by` would start work that should wait.
            other => {
                if let Some(meant) = KEYS
                    .iter()
                    .find(|key| strsim::jaro_winkler(key, other) > 0.88)
                {
                    return Err(format!(
                        "its front matter has `{other}`, where qrspi reads `{meant}`"
                    ));
                }
            }
        }
    }
    Ok(ticket)
}

/// A value as a list, whether it is written as one or with commas.
fn items(value: &Value) -> Option<Vec<String>> {
    Some(match value {
        Value::Null => Vec::new(),
        Value::Bool(word) => vec![word.to_string()],
        Value::Number(number) => vec![number.to_string()],
        Value::String(text) => text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(str::to_owned)
            .collect(),
        Value::Sequence(values) => values
            .iter()
            .map(items)
            .collect::<Option<Vec<_>>>()?
            .concat(),
        Value::Mapping(_) | Value::Tagged(_) => return None,
    })
}

fn status(word: &str) -> TicketStatus {
    TicketStatus::named(if word.is_empty() {
        "backlog".into()
    } else {
        word.to_lowercase()
    })
}

fn priority(word: &str) -> Result<Option<u32>, String> {
    let word = word.to_lowercase();
    if word == "none" {
        return Ok(None);
    }
    let named = (1..)
        .zip(["urgent", "high", "medium", "low"])
        .find(|(_, name)| *name == word)
        .map(|(rank, _)| rank);
    let rank = named.or_else(|| word.trim_start_matches('p').parse().ok());
    rank.map(Some).ok_or_else(|| {
        format!("its priority is {word:?}, not a number or urgent, high, medium or low")
    })
}

/// Splits Markdown into its first heading and the rest.
pub fn title_and_body(markdown: &str) -> Result<TicketText, String> {
    let mut events = Parser::new(markdown).into_offset_iter();
    let no_title = "it has no heading, such as `# Add a greeting`, to be its title";
    let (_, heading) = events
        .find(|(event, _)| matches!(event, Event::Start(Tag::Heading { .. })))
        .ok_or(no_title)?;
    let inside = events.take_while(|(event, _)| !matches!(event, Event::End(TagEnd::Heading(_))));
    let words = inside.map(|(event, _)| match event {
        Event::Text(words) | Event::InlineHtml(words) => words.into_string(),
        Event::Code(code) => format!("`{code}`"),
        Event::SoftBreak => " ".into(),
        _ => String::new(),
    });
    let title = qrspi_io::text::one_line(&words.collect::<String>(), 200);
    if title.is_empty() {
        return Err(no_title.into());
    }
    Ok(TicketText {
        title,
        body: [&markdown[..heading.start], &markdown[heading.end..]]
            .concat()
            .trim()
            .into(),
    })
}

/// The key that a ticket was made with, if it has one.
pub(crate) fn creation_key(text: &str) -> Option<&str> {
    text[front_matter(text).ok()?.0?]
        .lines()
        .find_map(|line| line.strip_prefix("created_as:"))
        .map(str::trim)
}

/// `text` with `key` set to the YAML `value` in its front matter. All else stays as the person wrote it, comments and
/// line endings too.
pub(crate) fn with_field(text: &str, key: &str, value: &str) -> Result<String, String> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let field = format!("{key}: {}{newline}", value.trim_end());
    let (Some(yaml), _) = front_matter(text)? else {
        return Ok(format!(
            "---{newline}{field}---{newline}{}",
            text.trim_start_matches('\u{feff}')
        ));
    };
    let mut lines: Vec<_> = text[yaml.clone()].split_inclusive('\n').collect();
    let is_it = |line: &&str| {
        !line.starts_with(' ')
            && line
                .split_once(':')
                .is_some_and(|(name, _)| plain_key(name) == key)
    };
    match lines.iter().position(is_it) {
        Some(index) => {
            let continued = lines[index + 1..]
                .iter()
                .take_while(|line| line.starts_with([' ', '-']))
                .count();
            lines.splice(index..=index + continued, [&*field]);
        }
        None => lines.push(&field),
    }
    Ok([&text[..yaml.start], &lines.concat(), &text[yaml.end..]].concat())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_a_ticket_or_an_error_and_selecting_one_changes_nothing_else(
            lines in prop::collection::vec(select(vec![
                "", "# why", "Status: backlog", "status:\n  - x", "assignee: é", "labels:\n- a\n- b", "blocked_by: [T-2,\n  T-3]",
                "priority: P1", "owner: {status: x}", "\t", "[", "a: &a [*a]", "...",
            ]), 0..5),
            start in select(vec!["", "\n", "\u{feff}"]),
            body in "(# T\n)?.{0,20}",
        ) {
            let text = format!("{start}---\n{}\n---\n{body}", lines.join("\n"));
            if let Ok(before) = parse_ticket(&text) {
                let after = with_field(&text, "status", "selected").and_then(|text| parse_ticket(&text));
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
        let clean = "---\nstatus: selected\nassignee: ann\nblocked_by: [T-2, T-3]\npriority: 2\n---\n# Title\n\nBody";
        let typed = "\n--- \n\nStatus: Selected\nAssignee: [ann]\nBlocked-By: t-2, T-3\npriority: High\nowner: x\n---\nTitle\n===\nBody\n";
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

    #[test]
    fn setting_a_field_leaves_the_rest_alone() {
        let text = "\u{feff}---\r\n# why\r\nStatus: backlog\r\n---\r\n# Title\r\n";
        let selected = with_field(
            &with_field(text, "status", "selected").unwrap(),
            "assignee",
            "'@ann'",
        )
        .unwrap();
        assert_eq!(
            selected,
            "\u{feff}---\r\n# why\r\nstatus: selected\r\nassignee: '@ann'\r\n---\r\n# Title\r\n"
        );
    }
}
