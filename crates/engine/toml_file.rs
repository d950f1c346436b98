//! Reads TOML that a person wrote, and says what is wrong with it in their terms.

use qrspi_io::text;
use qrspi_model::{Error, Result};
use serde::de::DeserializeOwned;

/// Reads the text of the file called `origin`.
pub(crate) fn parse_toml<T: DeserializeOwned>(text: &str, origin: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let number = error
            .span()
            .and_then(|span| text.get(..span.start))
            .map_or(0, |before| before.matches('\n').count());
        let line = text.lines().nth(number).unwrap_or_default();
        let message = error.message();
        let unknown = message
            .split_once(", expected ")
            .filter(|_| message.starts_with("unknown"));
        let hint = match (unknown, line.chars().find(|c| "\u{a0}“”‘’".contains(*c))) {
            (Some(_), _) if belongs_at_top::<T>(line, &error) => {
                "move it above the first [table]".into()
            }
            (Some((_, expected)), _) => format!("qrspi expects {expected}"),
            (_, Some('\u{a0}')) => "the line has a no-break space; type a plain one".into(),
            (_, Some(quote)) => {
                format!("the line has the curly quote {quote}; type a straight one")
            }
            _ => format!("mend the line: {}", text::one_line(line, 120)),
        };
        let problem = unknown
            .map_or(message, |(problem, _)| problem)
            .replacen("field", "key", 1)
            .replacen("variant", "value", 1);
        let problem = problem
            .replace("a sequence", "a list, like [\"a\", \"b\"]")
            .replace("wanted string or table", "expected a word in quotes");
        Error::usage(format!("{origin}:{}: {problem}", number + 1)).hint(hint)
    })
}

/// Whether `line` sets a key that would do outside any table, as one does that is added to the end of a file.
fn belongs_at_top<T: DeserializeOwned>(line: &str, error: &toml::de::Error) -> bool {
    error.message().starts_with("unknown field") && toml::from_str::<T>(line).is_ok()
}
