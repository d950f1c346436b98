//! Keeps text from acting on a forge.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The text on which a forge acts.
static TRIGGERS: LazyLock<Regex> = LazyLock::new(|| {
    let closing = r"\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|complet(?:e[sd]?|ing)|implement(?:s|ed|ing)?|reopen(?:s|ed)?)[\s:*_`\[(]+(?:[\w.-]+/[\w.-]+)?(?:[#!][0-9]|https?://|[a-z][a-z0-9]*-[0-9])";
    let mention = r"\B@[a-z0-9]|&(?:#0*64|#x0*40|commat);";
    let marker = r"<!--";
    let command = r"(?m:^[ \t]*/(?:approve|request-changes))";
    let ci = r"\[(?:skip[ -]ci|ci[ -]skip|no[ -]ci|skip[ -]actions|actions[ -]skip)\]|skip-checks:";
    Regex::new(&format!("(?i){closing}|{mention}|{marker}|{command}|{ci}"))
        .expect("the pattern is sound")
});

/// Terminal escapes, and control characters other than a newline or a tab.
static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]|[\p{Cc}\u{202a}-\u{202e}\u{2066}-\u{2069}--[\n\t]]")
        .expect("the pattern is sound")
});

/// `text` as it may go into a PR or a commit message: it closes no issue, mentions nobody, skips no
/// checks, and can't pass for a marker or a verdict.
pub fn sanitize(text: &str) -> String {
    let visible = ESCAPES.replace_all(text, "");
    let broken = TRIGGERS.replace_all(&visible, |found: &Captures<'_>| break_up(&found[0]));
    broken.into_owned()
}

/// Puts a space of no width after the first visible character, which leaves `trigger` readable.
fn break_up(trigger: &str) -> String {
    let mut rest = trigger.trim_start().chars();
    rest.next();
    let (start, end) = trigger.split_at(trigger.len() - rest.as_str().len());
    format!("{start}\u{200b}{end}")
}

#[cfg(test)]
mod tests {
    use super::sanitize;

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
            assert_eq!(sanitize(text).replace('\u{200b}', "|"), expected);
        }
    }

    #[test]
    fn ordinary_text_is_untouched() {
        let text = "This fixes the parser; see #12, or write to ann@example.com.\n\tDone.";
        assert_eq!(sanitize(text), text);
    }
}
