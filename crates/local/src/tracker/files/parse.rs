//! Reads a ticket from Markdown with YAML front matter.
//!
//! An error here is a reason in words, for the caller to put after the file's name.

use std::ops::Range;
use std::sync::LazyLock;

use qrspi_model::{Blocker, Ticket, TicketId};
use regex::{Captures, Regex};
use serde_norway::{Mapping, Value};

use super::front_matter::{self, normalize_key};
use super::names::FileName;
use super::statuses::StatusWords;
use super::title::text_of;

/// The keys whose misspellings are reported.
const MAIN_KEYS: [&str; 5] = ["status", "assignee", "blocked_by", "labels", "priority"];

/// A key that is more like one of [`MAIN_KEYS`] than this is taken for a misspelling of it.
const MISSPELLING_SIMILARITY: f64 = 0.88;

/// The keys that other tools have for `assignee`. They count only where that names nobody.
const ASSIGNEE_KEYS: [&str; 5] = ["assignee", "assignees", "assigned_to", "assigned", "owner"];

/// The keys that people and other tools have for `blocked_by`, as a pattern.
const BLOCKER_KEYS: &str = "(?:is[ _-]?)?blocked[ _-]?(?:by|on)|blockers?|depends(?:[ _-]?(?:up)?on)?|\
    dependenc(?:y|ies)|deps|requires|needs|after|prerequisites?|wait(?:s|ing)[ _-]?(?:on|for)";

static BLOCKER_KEY: LazyLock<Regex> = LazyLock::new(|| regex(&format!("^(?:{BLOCKER_KEYS})$")));

/// The line of such a key. YAML would take a `#2` in it for the start of a comment.
static BLOCKER_LINE: LazyLock<Regex> =
    LazyLock::new(|| regex(&format!(r"(?im)^(?:{BLOCKER_KEYS})[ \t]*:.*$")));

static HASH_NUMBER: LazyLock<Regex> = LazyLock::new(|| regex("#([0-9])"));

/// Front matter that is not at the top, or is TOML.
static STRAY_FRONT_MATTER: LazyLock<Regex> = LazyLock::new(|| {
    let fields = r"(?:[\w -]+[:=].*[\r\n]+)*?";
    regex(&format!(
        r"(?im)^(?:---|\+\+\+)[ \t]*[\r\n]+{fields}(?:status|{BLOCKER_KEYS})[ \t]*[:=]"
    ))
});

/// A value like `@ann` or `#12` with no quotes. YAML refuses the one, and drops the other.
static UNQUOTED: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?m)^([ \t]*(?:[\w -]+:|-)[ \t]+)(\[?(?:@|#[0-9])[^'\r\n]*)"));

/// Deep nesting costs a YAML parser the square of its length.
const MAX_FRONT_MATTER_BYTES: usize = 16 << 10;

/// Reads the ticket in the file called `name`. Its blockers' statuses are left unknown.
pub(super) fn parse_ticket(
    text: &str,
    name: &FileName,
    statuses: &StatusWords,
) -> Result<Ticket, String> {
    let (yaml, markdown) = match front_matter::find(text)? {
        Some(found) => (parse_yaml(text, found.yaml)?, &text[found.end..]),
        None if STRAY_FRONT_MATTER.is_match(text) => {
            let why = "its front matter must be YAML between two lines of ---, at the very top";
            return Err(why.into());
        }
        None => (Mapping::new(), text),
    };
    let key_of = |key: &Value| normalize_key(key.as_str().unwrap_or_default());
    let fields: Vec<_> = yaml.iter().map(|(key, it)| (key_of(key), it)).collect();
    let value_of = |wanted: &str| Some(fields.iter().find(|(key, _)| key == wanted)?.1);

    let title = value_of("title").and_then(scalar).unwrap_or_default();
    let text = text_of(markdown, &title, &name.words)?;
    let mut ticket = Ticket::new(text, statuses.status(""));
    for (key, value) in &fields {
        set_field(&mut ticket, (key, value), &name.id, statuses)?;
    }
    ticket.assignee = ASSIGNEE_KEYS.into_iter().find_map(|key| {
        let first = list_items(value_of(key)?)?.into_iter().next()?;
        Some(
            first
                .trim_start_matches(['[', '@'])
                .trim_end_matches(']')
                .into(),
        )
    });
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
    let yaml = "\n".repeat(lines_before) + &text[range].replace('\u{a0}', " ");
    let without_hashes = |line: &Captures<'_>| HASH_NUMBER.replace_all(&line[0], "$1").into_owned();
    let yaml = BLOCKER_LINE.replace_all(&yaml, without_hashes);
    let yaml = UNQUOTED.replace_all(&yaml, "$1'$2'");
    let fields: Option<Mapping> = serde_norway::from_str(&yaml).map_err(|error| {
        let mut why = format!("its front matter is not `key: value` lines of YAML: {error}");
        if why.contains("mapping values are not allowed") {
            why.push_str("; put a value that has a colon in quotes");
        }
        why
    })?;
    Ok(fields.unwrap_or_default())
}

fn set_field(
    ticket: &mut Ticket,
    (key, value): (&str, &Value),
    own_id: &TicketId,
    statuses: &StatusWords,
) -> Result<(), String> {
    // This is an error only for the keys that qrspi reads.
    let items = list_items(value).ok_or_else(|| {
        format!("`{key}` must be a word or a list of words, with no space after a colon in one")
    });
    match key {
        "status" => ticket.status = statuses.status(&items?.join(" ")),
        "assignee" => drop(items?),
        "project" => {
            let name = items?.join(", ");
            ticket.project = (!name.is_empty()).then_some(name);
        }
        "labels" => ticket.labels.extend(items?),
        "tags" | "label" => ticket.labels.extend(items.unwrap_or_default()),
        "priority" => {
            ticket.priority = match items?.first() {
                Some(word) => parse_priority(word)?,
                None => None,
            };
        }
        _ if BLOCKER_KEY.is_match(key) => {
            if has_fraction(value) {
                return Err(format!(
                    "in `{key}`, YAML reads 4.10 as 4.1; put such a number in quotes"
                ));
            }
            for word in items?.join(" ").split_whitespace() {
                let id = parse_blocker(word, own_id).map_err(|why| format!("in `{key}`, {why}"))?;
                let is_new = |id: &TicketId| ticket.blockers.iter().all(|old| old.id != *id);
                let blocker = id.filter(is_new).map(|id| Blocker { id, status: None });
                ticket.blockers.extend(blocker);
            }
        }
        "pipeline" => {
            for name in items? {
                ticket.labels.push(format!("pipeline:{name}"));
            }
        }
        _ if ASSIGNEE_KEYS.contains(&key) => {}
        _ if has_blockers_inside(value) => {
            return Err(format!(
                "its blockers are inside `{key}`; move them to `blocked_by`"
            ));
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

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is sound")
}

fn has_blockers_inside(value: &Value) -> bool {
    let names_tickets = |(key, value): (&Value, &Value)| {
        let items = list_items(value).unwrap_or_default();
        BLOCKER_KEY.is_match(&normalize_key(key.as_str().unwrap_or_default()))
            && items.iter().any(|item| item.parse::<TicketId>().is_ok())
    };
    value
        .as_mapping()
        .is_some_and(|it| it.iter().any(names_tickets))
}

/// The key that somebody who wrote `unknown` probably meant.
fn intended_key(unknown: &str) -> Option<&'static str> {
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

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn has_fraction(value: &Value) -> bool {
    match value {
        Value::Sequence(values) => values.iter().any(has_fraction),
        other => other.is_f64(),
    }
}

/// Reads `T-2`, or `2` or `#2` with the prefix of `own_id`. A word such as `none` gives no id.
fn parse_blocker(word: &str, own_id: &TicketId) -> Result<Option<TicketId>, String> {
    let word = word.trim_matches(['[', ']', '#']);
    if ["", "-", "none", "n/a", "and"].contains(&word.to_lowercase().as_str()) {
        return Ok(None);
    }
    let id = word.parse().or_else(|error: qrspi_model::Error| {
        let with_prefix = format!("{}-{word}", own_id.prefix());
        with_prefix.parse().map_err(|_| error.to_string())
    });
    id.map(Some)
}

/// Reads a word such as `high`, `P2` or `2`. The word `none` gives no priority.
fn parse_priority(word: &str) -> Result<Option<u32>, String> {
    let word = word.to_lowercase();
    let rank = match word.as_str() {
        "none" | "no priority" => return Ok(None),
        "urgent" | "critical" | "blocker" | "highest" => 1,
        "high" | "major" => 2,
        "medium" | "med" | "normal" => 3,
        "low" | "minor" => 4,
        "lowest" | "trivial" => 5,
        other => other.trim_start_matches('p').parse().map_err(|_| {
            format!("its priority is {word:?}, not a number or urgent, high, medium or low")
        })?,
    };
    Ok(Some(rank))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;
    use qrspi_model::TicketStatus;

    use super::front_matter::with_field;
    use super::*;

    fn parse_named(name: &str, text: &str) -> Result<Ticket, String> {
        super::parse_ticket(
            text,
            &FileName::parse(name).unwrap(),
            &StatusWords::default(),
        )
    }

    fn parse_ticket(text: &str) -> Result<Ticket, String> {
        parse_named("T-1.md", text)
    }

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
            problem("Depends on: soon"),
            "in `depends_on`, \"soon\" is not a ticket id"
        );
        assert!(problem("deps: [4.10]").ends_with("put such a number in quotes"));
        assert!(problem("status: selected\ntitle: a: b").contains("line 3"));
    }

    #[test]
    fn the_spellings_of_other_tools_give_the_same_ticket() {
        let with = |yaml: &str| parse_ticket(&format!("---\n{yaml}\n---\n# Title")).unwrap();
        for (usual, others) in [
            (
                "blocked_by: [T-2, T-3]",
                &[
                    "dependencies:\n  - t-2\n  - T-3",
                    "dependsOn: [2, 3]",
                    "blockers: #2, #3",
                    "blocked_by: [#2, #3]",
                    "deps: [[T-2], [T-3]]\nafter: T-2",
                ][..],
            ),
            ("blocked_by: []", &["blocked_by: none", "dependencies:"]),
            (
                "assignee: ann",
                &[
                    "assignee: @ann",
                    "assignee: [@ann, @bob]",
                    "assignee:\n  - '@ann'",
                    "assignee: []\nassignees: [ann]",
                    "Assigned to:\u{a0}ann",
                    "owner: ann",
                ],
            ),
            ("priority: medium", &["priority: Normal", "priority: P3"]),
            ("labels: [a]", &["tags: a"]),
            ("status: cancelled", &["status: Won't Do"]),
        ] {
            for other in others {
                assert_eq!(with(other), with(usual), "{other}");
            }
        }
    }

    #[test]
    fn the_title_is_the_front_matters_or_a_heading_or_the_names() {
        let read = |text| {
            let text = parse_named("T-1 - Named.md", text).unwrap().text;
            format!("{}|{}", text.title, text.body)
        };
        assert_eq!(
            read("---\ntitle: Real, and whole\n---\n## Description\nBody"),
            "Real, and whole|## Description\nBody"
        );
        assert_eq!(read("---\ntitle: Real\n---\n# Real\nBody"), "Real|Body");
        assert_eq!(read("#\u{a0}Real\nBody"), "Real|Body");
        assert_eq!(read("## Description\nBody"), "Named|## Description\nBody");
        assert_eq!(read("Body"), "Named|Body");
        assert!(parse_ticket("Body").unwrap_err().contains("no heading"));
    }
}
