//! GitLab runs a line of a note or a description as a command if it starts with a slash and a
//! word. So each such line gets a backslash when it is posted, and loses it when it is read.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::truncate_body;

static TO_ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^(\\*/\w)"));
static ESCAPED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^\\(\\*/\w)"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is sound")
}

/// GitLab drops carriage returns and trims the text before it looks, so that is done first.
pub(super) fn escape(text: &str) -> String {
    let text = truncate_body(text.replace('\r', "").trim());
    TO_ESCAPE.replace_all(&text, r"\$1").into_owned()
}

pub(super) fn unescape(text: &str) -> String {
    ESCAPED.replace_all(text, "$1").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_is_a_command_and_the_text_reads_back() {
        let text = "/merge\na /b\n\\/c\n//d\n```\n/close\n```";
        assert_eq!(
            escape(text),
            "\\/merge\na /b\n\\\\/c\n//d\n```\n\\/close\n```"
        );
        assert_eq!(unescape(&escape(text)), text);
        assert_eq!(escape(" /merge\n\r/close"), "\\/merge\n\\/close");
    }
}
