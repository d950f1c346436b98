//! Reads a critic's marks.

use std::sync::LazyLock;

use qrspi_io::text;
use qrspi_model::Mark;
use regex::Regex;

/// A line such as `1. PASS: note`. A verdict that does not follow the number at once must be in
/// capitals, since the item's own words may come first.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"(?m)^[^\w\n]*(?i:item\s)?([0-9]{1,4})";
    let verdict = r"(?:[^\w\n]+((?i:pass|fail))(?i:ed)?|\W.*?\b(PASS|FAIL)(?:ED)?)\b";
    let note = r"[^\w\n`]*(.*)$";
    Regex::new(&format!("{number}{verdict}{note}")).expect("the pattern is sound")
});

/// The mark on each item of `checklist`. An item that the critic passed over has none, and one
/// marked twice has the worse.
pub fn marks(reply: &str, checklist: &[String]) -> Vec<Mark> {
    let mut marks = Vec::new();
    for (number, item) in (1..).zip(checklist) {
        let worst = verdicts_on(number, reply).into_iter().min();
        let (passed, note) = worst.unzip();
        marks.push(Mark {
            item: item.clone(),
            passed,
            note: note.unwrap_or_default(),
        });
    }
    marks
}

/// Whether item `number` has passed, and the note, for each line of `reply` that marks it.
fn verdicts_on(number: usize, reply: &str) -> Vec<(bool, String)> {
    let mut verdicts = Vec::new();
    for parts in LINE.captures_iter(reply) {
        let (_, [item, verdict, note]) = parts.extract();
        if item.parse() == Ok(number) {
            let passed = verdict.eq_ignore_ascii_case("pass");
            verdicts.push((passed, text::one_line(note, 300)));
        }
    }
    verdicts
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
