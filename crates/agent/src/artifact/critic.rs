//! Reads a critic's marks.

use std::sync::LazyLock;

use qrspi_model::Mark;
use regex::Regex;

use qrspi_io::text;

static LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^[^\w\n]*(?i:item\s)?([0-9]{1,4})(?:[^\w\n]+((?i:pass|fail))(?i:ed)?|\W.*?\b(PASS|FAIL)(?:ED)?)\b[^\w\n`]*(.*)$").expect("the pattern is sound")
});

/// The mark on each item of `checklist`. An item that the critic passed over has none, and one marked twice has the
/// worse.
pub fn marks(reply: &str, checklist: &[String]) -> Vec<Mark> {
    let lines: Vec<_> = LINE.captures_iter(reply).collect();
    let mark = |(number, item): (usize, &String)| {
        let own = lines.iter().filter(|line| line[1].parse() == Ok(number));
        let worst = own
            .map(|line| {
                (
                    line.get(2)
                        .or(line.get(3))
                        .is_some_and(|word| word.as_str().eq_ignore_ascii_case("pass")),
                    text::one_line(&line[4], 300),
                )
            })
            .min();
        Mark {
            item: item.clone(),
            passed: worst.as_ref().map(|(passed, _)| *passed),
            note: worst.unwrap_or_default().1,
        }
    };
    (1..).zip(checklist).map(mark).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn silence_is_not_a_pass() {
        let marks = super::marks(
            "- **1. Passed** - fine\n**Item 3:** PASS\n3. Tests pass — FAIL: `x` is missing",
            &["a", "b", "c"].map(String::from),
        );
        let read: Vec<_> = marks
            .iter()
            .map(|mark| (mark.passed, &*mark.note))
            .collect();
        assert_eq!(
            read,
            [
                (Some(true), "fine"),
                (None, ""),
                (Some(false), "`x` is missing")
            ]
        );
    }
}
