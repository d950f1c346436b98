//! Reads the `Allows: PATH` lines of a slice or a ticket.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Tag, TagEnd};
use regex::Regex;

use crate::markdown::events;

/// The label, then only paths, and then perhaps a reason in brackets or after a dash.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let path = r"(?:`[^`]+`|[^\s`,]+)";
    let reason = r"(?:\s+\(.*\)|\s+[–—-]\s.*)?";
    Regex::new(&format!(
        r"(?i)^allows\s?:\s*({path}(?:\s*,\s*{path})*){reason}\.?$"
    ))
    .expect("the pattern is sound")
});

/// The paths that the `Allows:` lines of the Markdown `text` name. A line in a code block, a quotation or an HTML
/// comment does not count, and nor does one that says anything else, such as "Allows: nothing in .github/".
pub fn allowed_paths(text: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for line in plain_lines(text) {
        let Some(parts) = LINE.captures(line.trim()) else {
            continue;
        };
        for path in parts[1].split(',') {
            let path = path
                .trim()
                .trim_end_matches('.')
                .trim_matches('`')
                .trim_start_matches("./");
            if !path.is_empty() && !["none", "nothing", "n/a"].contains(&&*path.to_lowercase()) {
                paths.push(path.to_owned());
            }
        }
    }
    paths.sort();
    paths.dedup();
    paths
}

/// The lines of `text` that its author says in their own voice, without emphasis.
fn plain_lines(text: &str) -> Vec<String> {
    let mut plain = String::new();
    let mut quoted_depth = 0;
    for event in events(text) {
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::BlockQuote(_)) => quoted_depth += 1,
            Event::End(TagEnd::CodeBlock | TagEnd::BlockQuote(_)) => quoted_depth -= 1,
            _ if quoted_depth > 0 => {}
            Event::Text(words) => plain.push_str(&words),
            Event::Code(code) => plain.extend(["`", &code, "`"]),
            Event::Start(Tag::Strong | Tag::Emphasis)
            | Event::End(TagEnd::Strong | TagEnd::Emphasis) => {}
            _ => plain.push('\n'),
        }
    }
    plain.lines().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::allowed_paths;

    #[test]
    fn a_line_is_read_however_it_is_dressed() {
        for text in [
            "Allows: .github/workflows/ci.yml",
            "Some words.\nALLOWS: ./.github/workflows/ci.yml.",
            "- **Allows:** `.github/workflows/ci.yml` (to add the job)",
            "1. Allows: .github/workflows/ci.yml — for the new job",
        ] {
            assert_eq!(allowed_paths(text), [".github/workflows/ci.yml"], "{text}");
        }
        assert_eq!(
            allowed_paths("Allows: `my check.sh`, AGENTS.md"),
            ["AGENTS.md", "my check.sh"]
        );
    }

    #[test]
    fn nothing_but_a_plain_yes_allows_a_path() {
        for text in [
            "Do NOT change .github/workflows/ci.yml",
            "Load AGENTS.md",
            "This never allows: AGENTS.md",
            "Allows: nothing, least of all AGENTS.md",
            "Allows: none",
            "```\nAllows: AGENTS.md\n```",
            "> Allows: AGENTS.md",
            "<!--\nAllows: AGENTS.md\n-->",
        ] {
            assert_eq!(allowed_paths(text), [""; 0], "{text}");
        }
    }
}
