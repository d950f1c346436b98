//! Splits a `Contracts` section into contracts, and tells which of them a slice uses.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

/// The words that come before the name in a declaration.
const KEYWORDS: &str = "abstract async class const def default enum export final fn fun func \
    function impl interface let mod mut new private protected pub public readonly self static \
    struct trait type use val var void";

static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w]+"));

/// A name with its qualifiers, such as `Money::round`, `greet.sh` or `--loud`.
static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r"\w(?:[\w./-]|::)*"));

/// A word of prose that is written as code is: `round(`, `to_cents` or `toCents`.
static CODE_IN_PROSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\w+\(|\w+_\w+|\w*[a-z][A-Z]\w*"));

/// Words such as "slice 2", "slices 1, 2 and 4" or "slices 2-5".
static SLICE_NUMBERS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)\bslices?[\s#-]*[0-9]+(?:(?:\s*(?:,|and|&|to|-|–)\s*)+[0-9]+)*")
});

/// Words such as "every slice", "later slices" or "after slice 1".
static OTHER_SLICES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(?:after|all|any|before|both|each|earlier|every|except|later|next|other)( the)?\s+slices?\b",
    )
});

/// How a contract names the slice that introduces it: "(slice 2)".
static INTRODUCED_IN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\(slice\s+([0-9]{1,3})\)"));

static NUMBER_OR_RANGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"([0-9]{1,3})(?:\s*(?:to|-|–)\s*([0-9]{1,3}))?"));

fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is sound")
}

/// One item of a list, one row of a table, one paragraph, or one declaration in a code block.
#[derive(Default)]
pub(super) struct Contract {
    pub text: String,
    /// What it declares or is about.
    names: BTreeSet<String>,
}

impl Contract {
    /// Whether it may mean the slice at `place`, or that slice's `sections` have one of its names.
    pub fn is_used_by(&self, place: u32, sections: &str) -> bool {
        if self.names_slice(place) || OTHER_SLICES.is_match(&self.text) {
            return true;
        }
        // A slice may speak of what a later one introduces, but it can't use that.
        let is_there_yet = self.introduced_in().is_none_or(|first| first <= place);
        let mut words = WORD.find_iter(sections);
        is_there_yet && words.any(|word| self.names.contains(word.as_str()))
    }

    fn introduced_in(&self) -> Option<u32> {
        INTRODUCED_IN.captures(&self.text)?[1].parse().ok()
    }

    fn names_slice(&self, place: u32) -> bool {
        let mentions = SLICE_NUMBERS.find_iter(&self.text);
        let mut ranges = mentions.flat_map(|it| NUMBER_OR_RANGE.captures_iter(it.as_str()));
        ranges.any(|range| {
            let number = |group| range.get(group)?.as_str().parse::<u32>().ok();
            let first = number(1).unwrap_or(0);
            (first..=number(2).unwrap_or(first)).contains(&place)
        })
    }

    fn add_prose(&mut self, prose: &str) {
        let names = CODE_IN_PROSE.find_iter(prose);
        self.names
            .extend(names.map(|name| name.as_str().trim_end_matches('(').into()));
    }

    /// Takes the first name in a line of `code`. Of a file's name, the ending does not count.
    fn add_code(&mut self, code: &str) {
        let is_keyword = |word: &str| KEYWORDS.split(' ').any(|keyword| keyword == word);
        let mut paths = PATH.find_iter(code).map(|path| path.as_str());
        let Some(path) = paths.find(|path| !is_keyword(path)) else {
            return;
        };
        let file = path.rsplit('/').next().unwrap_or(path);
        let parts = WORD.find_iter(file).map(|part| part.as_str());
        let is_telling = |part: &&str| *part == file || (part.len() > 2 && !is_keyword(part));
        self.names
            .extend(parts.filter(is_telling).map(String::from));
    }
}

/// `text` without what changes when it is saved again, or when slices are numbered anew.
pub(super) fn comparable(text: &str) -> String {
    let unnumbered = SLICE_NUMBERS.replace_all(text, "slice");
    Vec::from_iter(unnumbered.split_whitespace()).join(" ")
}

/// The contracts in the Markdown `section`.
pub(super) fn split(section: &str) -> Vec<Contract> {
    let mut contracts = Vec::new();
    // The contract that is being read, and how many of its tags are open.
    let mut open: Option<(Contract, usize)> = None;
    let mut block: Option<String> = None;
    for (event, span) in Parser::new_ext(section, Options::ENABLE_TABLES).into_offset_iter() {
        match (event, &mut open, &mut block) {
            (Event::Start(Tag::CodeBlock(_)), ..) => block = Some(String::new()),
            (Event::Text(code), _, Some(block)) => block.push_str(&code),
            (Event::End(TagEnd::CodeBlock), open, block) => {
                let code = block.take().unwrap_or_default();
                match open {
                    Some((contract, _)) => code.lines().for_each(|line| contract.add_code(line)),
                    None => contracts.extend(declarations(&code)),
                }
            }
            (Event::Start(Tag::Item | Tag::Paragraph | Tag::TableRow), None, _) => {
                // A list's numbers change when an item is added.
                let text =
                    section[span].trim_start_matches(|c: char| "0123456789.)-*+".contains(c));
                let names = BTreeSet::new();
                let text = text.into();
                open = Some((Contract { text, names }, 1));
            }
            (Event::Start(_), Some((_, depth)), _) => *depth += 1,
            (Event::End(_), Some((_, 1)), _) => contracts.extend(open.take().map(|it| it.0)),
            (Event::End(_), Some((_, depth)), _) => *depth -= 1,
            (Event::Code(code), Some((contract, _)), _) => contract.add_code(&code),
            (Event::Text(prose), Some((contract, _)), _) => contract.add_prose(&prose),
            _ => {}
        }
    }
    contracts
}

/// A declaration begins on a line that is not indented, or with the comments above that.
fn declarations(code: &str) -> Vec<Contract> {
    let mut contracts = Vec::new();
    let mut contract = Contract::default();
    let mut has_code = false;
    for line in code.lines().filter(|line| !line.trim().is_empty()) {
        let goes_on = line.starts_with([' ', '\t', ')', ']', '}']);
        if has_code && !goes_on {
            contracts.push(std::mem::take(&mut contract));
            has_code = false;
        }
        contract.text += line;
        contract.text.push('\n');
        if !line.trim_start().starts_with(['/', '#', '*', '@']) {
            contract.add_code(line);
            has_code = true;
        }
    }
    contracts.push(contract);
    contracts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each contract of `section`, whether slice 2 uses it if it has these `words`.
    fn used(section: &str, words: &str) -> Vec<bool> {
        let contracts = split(section);
        contracts.iter().map(|it| it.is_used_by(2, words)).collect()
    }

    #[test]
    fn a_slice_uses_the_contracts_that_it_names() {
        let list =
            "- `pub fn to_cents(amount: f64)` rounds.\n  - never `panic`\n- `Money::parse`\n";
        assert_eq!(used(list, "Call `to_cents`."), [true, false]);
        assert_eq!(used(list, "Add `Money`, with an amount."), [false, true]);
        assert_eq!(used(list, "Write a pub fn."), [false, false]);

        let block = "```rust\n/// Rounds.\nfn round();\nstruct Bill {\n    total: u32,\n}\n```";
        assert_eq!(used(block, "Print the `Bill`."), [false, true]);
        assert_eq!(used(block, "Call round."), [true, false]);

        let table = "| Name | Does |\n|---|---|\n| `src/tax.rs` | Tax |\n| vat_rate | Rates |";
        assert_eq!(
            used(table, "Edit `src/main.rs`, and vat_rate."),
            [false, true]
        );
    }

    #[test]
    fn a_slice_uses_the_contracts_that_name_it() {
        let section = "A (slice 2).\n\nB (slices 1 and 3).\n\nC (Slices 1-3).\n\nD (slice 20).";
        assert_eq!(used(section, ""), [true, false, true, false]);
        let open = "Every slice after slice 1 logs.\n\nSlice 1 adds it, for all later slices.";
        assert_eq!(used(open, ""), [true, true]);
    }

    #[test]
    fn a_slice_does_not_use_what_a_later_one_introduces() {
        let section = "- `one` (slice 1)\n- `three` (slice 3)\n- `old`, which slice 3 extends";
        assert_eq!(used(section, "one, three and old"), [true, false, true]);
    }

    #[test]
    fn numbering_and_white_space_make_no_difference() {
        let text = |section| comparable(&split(section)[0].text);
        assert_eq!(
            text("1. `a` of slice 2,\r\n   again"),
            text("- `a` of slice 3, again")
        );
        assert_ne!(text("- `a` is 2"), text("- `a` is 3"));
    }
}
