//! Text on its way to and from a forge.

use qrspi_model::{Error, Result, Timestamp};
use serde::{Deserialize, Deserializer};

/// The strictest forge refuses a body of more than 65,536 characters.
const LONGEST_BODY: usize = 60_000;
const LONGEST_LAST_LINE: usize = 1_000;
const CUT: &str = "\n\n*(cut short: the forge takes no more)*\n\n";

/// `body`, cut to a length that a forge takes. Its last line stays, since that may close a marked
/// section.
pub(crate) fn truncate_body(body: &str) -> String {
    if body.len() <= LONGEST_BODY {
        return body.into();
    }
    let last = body
        .trim_end()
        .lines()
        .next_back()
        .filter(|line| line.len() <= LONGEST_LAST_LINE)
        .unwrap_or("");
    let kept = body.floor_char_boundary(LONGEST_BODY - CUT.len() - last.len());
    format!("{}{CUT}{last}", &body[..kept])
}

/// A commit message's subject and body.
pub(crate) fn subject_and_body(message: &str) -> (&str, &str) {
    let (subject, body) = message.trim().split_once('\n').unwrap_or((message, ""));
    (subject.trim(), body.trim())
}

/// `text` as one segment of a URL's path, or one value in its query.
pub(crate) fn url_encode(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes())
        .collect::<String>()
        .replace('+', "%20")
}

/// The two halves of `org/name`.
pub(crate) fn team_parts(team: &str) -> Result<(&str, &str)> {
    let parts = team.trim_start_matches('@').split_once('/');
    parts.ok_or_else(|| {
        Error::usage(format!("{team:?} is not a team")).hint("write a team as org/name")
    })
}

/// The people and the teams among `reviewers`, without `author`.
pub(crate) fn people_and_teams(reviewers: &[String], author: &str) -> (Vec<String>, Vec<String>) {
    let names = reviewers
        .iter()
        .map(|name| name.trim_start_matches('@').to_owned());
    names
        .filter(|name| !name.eq_ignore_ascii_case(author))
        .partition(|name| !name.contains('/'))
}

/// A time that is written as in RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(pub Timestamp);

impl Time {
    pub fn now() -> Self {
        Self(Timestamp(jiff::Timestamp::now().as_second()))
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let time: jiff::Timestamp = String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)?;
        Ok(Self(Timestamp(time.as_second())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_body_is_cut_between_characters_and_keeps_its_last_line() {
        for lead in ["", "a", "ab"] {
            let body = truncate_body(&format!("{lead}{}\n<!-- end -->\n", "€".repeat(30_000)));
            assert!((LONGEST_BODY - 3..=LONGEST_BODY).contains(&body.len()));
            assert!(body.ends_with("\n<!-- end -->"));
        }
        assert!(truncate_body(&"x".repeat(100_000)).len() <= LONGEST_BODY);
        assert_eq!(truncate_body("short\n"), "short\n");
    }
}
