//! Keeps text from acting on a forge.

use std::borrow::Cow;
use std::sync::LazyLock;

use qrspi_model::TicketId;
use regex::{Captures, Regex};

/// The text on which a forge acts.
static TRIGGERS: LazyLock<Regex> = LazyLock::new(|| {
    let closing = r"\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|complet(?:e[sd]?|ing)|implement(?:s|ed|ing)?|reopen(?:s|ed)?)[\s:*_`\[(]+(?:[\w.-]+/[\w.-]+)?(?<reference>[#!][0-9]|https?://|(?<key>[a-z][a-z0-9]*-[0-9]+))";
    let mention = r"\B@[a-z0-9]|&(?:#0*64|#x0*40|commat);";
    let marker = r"<!--";
    let command = r"(?m:^[ \t]*(?:/|qrspi )(?:approve|request-changes))";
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
    let visible = without_escapes(text);
    let broken = TRIGGERS.replace_all(&visible, |found: &Captures<'_>| break_up(&found[0]));
    broken.into_owned()
}

/// The same for a commit message of `ticket`, whose first words a hook or a changelog may read. So
/// `fix(T-1): round` and `Fix utf-8 decoding` stay as they are, and of `Fixes #2` the number is broken.
pub fn sanitize_message(text: &str, ticket: &TicketId) -> String {
    let is_other_ticket = |key: &str| {
        key.parse()
            .is_ok_and(|id: TicketId| id.prefix() == ticket.prefix() && id != *ticket)
    };
    let visible = without_escapes(text);
    let broken = TRIGGERS.replace_all(&visible, |found: &Captures<'_>| {
        match (found.name("reference"), found.name("key")) {
            (_, Some(key)) if !is_other_ticket(key.as_str()) => found[0].to_owned(),
            (Some(reference), _) => {
                let words = &found[0][..found[0].len() - reference.len()];
                format!("{words}{}", break_up(reference.as_str()))
            }
            _ => break_up(&found[0]),
        }
    });
    broken.into_owned()
}

pub(crate) fn without_escapes(text: &str) -> Cow<'_, str> {
    ESCAPES.replace_all(text, "")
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
    use super::{sanitize, sanitize_message};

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

    #[test]
    fn a_commit_message_keeps_its_first_words_and_closes_nothing_else() {
        let ticket = "T-1".parse().unwrap();
        let shown = |text| sanitize_message(text, &ticket).replace('\u{200b}', "|");
        for harmless in [
            "fix(T-1): round",
            "fix: utf-8 decoding",
            "Implement SHA-256",
        ] {
            assert_eq!(shown(harmless), harmless);
        }
        assert_eq!(
            shown("Fixes #2, closes t-12 [skip ci] @ann"),
            "Fixes #|2, closes t|-12 [|skip ci] @|ann"
        );
    }
}
