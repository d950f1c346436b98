//! Keeps text from acting on a forge.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Each of these is broken by a character of no width after its first, which leaves it readable.
static LIVE: LazyLock<Regex> = LazyLock::new(|| {
    let closing = r"\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|complet(?:e[sd]?|ing)|implement(?:s|ed|ing)?|reopen(?:s|ed)?)[\s:*_`\[(]+(?:[\w.-]+/[\w.-]+)?(?:[#!][0-9]|https?://|[a-z][a-z0-9]*-[0-9])";
    let mention = r"\B@[a-z0-9]|&(?:#0*64|#x0*40|commat);";
    let marker = r"<!--";
    let command = r"(?m:^[ \t]*/(?:approve|request-changes))";
    let ci = r"\[(?:skip[ -]ci|ci[ -]skip|no[ -]ci|skip[ -]actions|actions[ -]skip)\]|skip-checks:";
    Regex::new(&format!("(?i){closing}|{mention}|{marker}|{command}|{ci}"))
        .expect("the pattern is sound")
});

static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]|[\p{Cc}\u{202a}-\u{202e}\u{2066}-\u{2069}--[\n\t]]")
        .expect("the pattern is sound")
});

/// `text` as it may go into a PR or a commit message: it closes no issue, mentions nobody, skips no checks, and can't
/// pass for a marker or a verdict.
pub fn defuse(text: &str) -> String {
    let broken = |found: &Captures<'_>| {
        let found = &found[0];
        let first = found.trim_start().chars().next().map_or(0, char::len_utf8);
        let (before, after) = found.split_at(found.len() - found.trim_start().len() + first);
        format!("{before}\u{200b}{after}")
    };
    LIVE.replace_all(&ESCAPES.replace_all(text, ""), broken)
        .into_owned()
}

#[cfg(test)]
mod tests {
    use super::defuse;

    #[test]
    fn what_would_act_is_broken() {
        for (text, expected) in [
            ("Fixes #12, closes: a/b#3", "F|ixes #12, c|loses: a/b#3"),
            (
                "resolved ENG-4 and fix https://x/issues/1",
                "r|esolved ENG-4 and f|ix https://x/issues/1",
            ),
            ("cc @ann and @org/team", "cc @|ann and @|org/team"),
            (
                "<!-- qrspi:x -->\n /approve",
                "<|!-- qrspi:x -->\n /|approve",
            ),
            ("[skip ci] \x1b[31mred\x07", "[|skip ci] red"),
            ("clo\x00ses #1", "c|loses #1"),
        ] {
            assert_eq!(defuse(text).replace('\u{200b}', "|"), expected);
        }
    }

    #[test]
    fn ordinary_text_is_untouched() {
        let text = "This fixes the parser; see #12, or write to ann@example.com.\n\tDone.";
        assert_eq!(defuse(text), text);
    }
}
