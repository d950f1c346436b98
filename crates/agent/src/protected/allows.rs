//! Reads the `Allows: PATH` lines of a slice or a ticket.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

/// The label, then only paths, and then perhaps a reason in brackets or after a dash.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let path = r"(?:`[^`]+`|[^\s`,]+)";
    let reason = r"(?:\s+\(.*\)|\s+[–—-]\s.*)?";
    Regex::new(&format!(
        r"(?i)^allows\s?:\s*({path}(?:\s*,\s*{path})*){reason}\.?$"
    ))
    .expect("the pattern is sound")
});

/// The HTML tags whose content is quoted, struck out or not shown.
static QUOTING_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let names = "blockquote|code|del|kbd|pre|q|s|samp|script|strike|style|template|textarea|tt";
    Regex::new(&format!(r"(?i)<(?<end>/)?(?:{names})(?:\s[^>]*)?>")).expect("the pattern is sound")
});

/// Whether the `allowed` paths unlock `path`. One that ends in a slash unlocks a whole folder.
pub fn is_allowed(path: &str, allowed: &[String]) -> bool {
    allowed
        .iter()
        .any(|allowed| allowed == path || (allowed.ends_with('/') && path.starts_with(allowed)))
}

/// The paths that the `Allows:` lines of the Markdown `text` name. A line that is code, quoted,
/// struck out or in an HTML comment does not count, and nor does one that says anything else, such
/// as "Allows: nothing in .github/".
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
    let options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS | Options::ENABLE_STRIKETHROUGH;
    let mut plain = String::new();
    let mut open_quotes = 0_usize;
    let mut open_html_quotes = 0_usize;
    for (event, span) in Parser::new_ext(text, options).into_offset_iter() {
        match event {
            Event::Start(
                Tag::CodeBlock(_) | Tag::BlockQuote(_) | Tag::Strikethrough | Tag::Image { .. },
            ) => open_quotes += 1,
            Event::End(
                TagEnd::CodeBlock | TagEnd::BlockQuote(_) | TagEnd::Strikethrough | TagEnd::Image,
            ) => open_quotes -= 1,
            Event::InlineHtml(html) if html.to_lowercase().starts_with("<br") => plain.push('\n'),
            Event::Html(html) | Event::InlineHtml(html) => {
                for tag in QUOTING_TAG.captures_iter(&html) {
                    open_html_quotes = match tag.name("end") {
                        Some(_) => open_html_quotes.saturating_sub(1),
                        None => open_html_quotes + 1,
                    };
                }
            }
            _ if open_quotes + open_html_quotes > 0 => {}
            Event::Text(words) => plain.push_str(&words),
            Event::Code(code) => plain.extend(["`", &code, "`"]),
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => {
                plain.push_str(mark_within_path(text, span, 1));
            }
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => {
                plain.push_str(mark_within_path(text, span, 2));
            }
            Event::Start(Tag::Link { .. }) | Event::End(TagEnd::Link) => {}
            _ => plain.push('\n'),
        }
    }
    plain.lines().map(str::to_owned).collect()
}

/// Markdown reads the underscores of `hooks/__init__.py` as emphasis. This gives the mark, `width`
/// characters long, of the emphasis at `span` if that is part of a path, and else nothing.
fn mark_within_path(text: &str, span: Range<usize>, width: usize) -> &str {
    let before = text[..span.start].trim_end_matches('_');
    let after = text[span.end..].trim_start_matches('_');
    let has_extension = after
        .strip_prefix(['.', '-'])
        .is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    if before.ends_with(['/', '.', '-']) || after.starts_with('/') || has_extension {
        text[span].get(..width).unwrap_or_default()
    } else {
        ""
    }
}

#[cfg(test)]
mod tests {
    use super::{allowed_paths, is_allowed};

    #[test]
    fn only_the_very_path_or_a_folder_with_its_slash_is_allowed() {
        let allowed = ["docs/CLAUDE.md", ".claude/skills/", ".github"].map(String::from);
        assert!(is_allowed("docs/CLAUDE.md", &allowed));
        assert!(is_allowed(".claude/skills/a/SKILL.md", &allowed));
        assert!(!is_allowed("CLAUDE.md", &allowed));
        assert!(!is_allowed(".github/workflows/ci.yml", &allowed));
    }

    #[test]
    fn a_path_keeps_its_underscores() {
        for path in [
            ".claude/hooks/__init__.py",
            "__tests__/",
            ".husky/_a_/___b___.sh",
        ] {
            assert_eq!(allowed_paths(&format!("__Allows:__ {path}")), [path]);
        }
    }

    #[test]
    fn a_line_is_read_however_it_is_dressed() {
        for text in [
            "Allows: .github/workflows/ci.yml",
            "Some words.\nALLOWS: ./.github/workflows/ci.yml.",
            "- **Allows:** `.github/workflows/ci.yml` (to add the job)",
            "<s>No.</s>\n\n**Allows: .github/workflows/ci.yml**.",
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
            "<pre>\nAllows: AGENTS.md\n</pre>",
            "Like so: <pre>\nAllows: AGENTS.md\n</pre>",
            "<blockquote>\n\nAllows: AGENTS.md\n\n</blockquote>",
            "<s>Allows: AGENTS.md</s>",
            "~~Once:\nAllows: AGENTS.md\nbut no more~~",
            "Not this: <b>Allows: AGENTS.md</b>",
            "Never write [Allows: AGENTS.md](https://example.com)",
        ] {
            assert_eq!(allowed_paths(text), [""; 0], "{text}");
        }
    }
}
