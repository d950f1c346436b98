//! Reads TOML that a person wrote, and says what is wrong with it in their terms.

use qrspi_io::text;
use qrspi_model::{Error, Result};
use serde::de::DeserializeOwned;

const NO_BREAK_SPACE: char = '\u{a0}';
const CURLY_QUOTES: [char; 4] = ['“', '”', '‘', '’'];

/// Reads the text of the file called `origin`.
pub(crate) fn parse_toml<T: DeserializeOwned>(text: &str, origin: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let index = before.map_or(0, |before| before.matches('\n').count());
        let line = text.lines().nth(index).unwrap_or_default();
        let message = error.message();

        let unknown = message
            .split_once(", expected ")
            .filter(|_| message.starts_with("unknown"));
        let (problem, hint) = match unknown {
            Some((problem, _)) if belongs_at_top::<T>(line, message) => {
                (problem, "move it above the first [table]".into())
            }
            Some((problem, expected)) => (problem, format!("qrspi expects {expected}")),
            None => (message, hint_for(line)),
        };
        let message = format!("{origin}:{}: {}", index + 1, in_plain_words(problem));
        Error::usage(message).hint(hint).with_source(error)
    })
}

/// Whether `line` sets a key that is valid outside any table. That happens when a key is added at
/// the end of a file.
fn belongs_at_top<T: DeserializeOwned>(line: &str, message: &str) -> bool {
    message.starts_with("unknown field") && toml::from_str::<T>(line).is_ok()
}

fn hint_for(line: &str) -> String {
    match line
        .chars()
        .find(|c| *c == NO_BREAK_SPACE || CURLY_QUOTES.contains(c))
    {
        Some(NO_BREAK_SPACE) => "the line has a no-break space; type a plain one".into(),
        Some(quote) => format!("the line has the curly quote {quote}; type a straight one"),
        None => format!("mend the line: {}", text::one_line(line, 120)),
    }
}

/// A message of serde's, without the words that only Rust programmers know.
fn in_plain_words(problem: &str) -> String {
    problem
        .replacen("field", "key", 1)
        .replacen("variant", "value", 1)
        .replace("a sequence", "a list, like [\"a\", \"b\"]")
        .replace("wanted string or table", "expected a word in quotes")
}
