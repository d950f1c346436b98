//! All printing. Text from tickets, reviewers and agents is shown as text, and a closed pipe is quiet.

use std::io::Write;

use console::{Term, style};
use qrspi::model::Error;

/// Whether a terminal would act on `c`.
fn acts(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with each character that a terminal would act on spelled out.
pub fn safe(text: impl ToString) -> String {
    let text = text
        .to_string()
        .replace("\r\n", "\n")
        .replace('\u{200b}', "");
    text.chars()
        .map(|c| {
            if acts(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Prints a line on standard output. Anything in it from outside has been through [`safe`].
pub fn out(line: impl std::fmt::Display) {
    // Work must not stop halfway because a reader has gone.
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// Prints a line on standard error.
pub fn err(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// Prints the start of a line on standard error, for the user to finish.
pub fn prompt(start: &str) {
    let _ = write!(std::io::stderr(), "{start}");
}

pub fn json(value: &impl serde::Serialize) {
    out_json(&serde_json::to_string_pretty(value).unwrap_or_default());
}

pub fn json_line(value: &impl serde::Serialize) {
    out_json(&serde_json::to_string(value).unwrap_or_default());
}

/// JSON demands an escape for only some of the characters that a terminal acts on.
fn out_json(json: &str) {
    let escaped = |part: &str| match part.chars().next_back().filter(|last| acts(*last)) {
        Some(last) => format!(
            "{}\\u{:04x}",
            &part[..part.len() - last.len_utf8()],
            u32::from(last)
        ),
        None => part.into(),
    };
    out(json.split_inclusive(acts).map(escaped).collect::<String>());
}

/// `text` after `first`, with its further lines after `rest`. On a terminal it is wrapped between words, but never
/// inside `backticks`, so that a command can be copied.
pub fn hanging(first: &str, rest: &str, text: &str) -> String {
    wrapped(&Term::stdout(), first, rest, text)
}

/// [`hanging`], for standard error.
pub fn hanging_err(first: &str, rest: &str, text: &str) -> String {
    wrapped(&Term::stderr(), first, rest, text)
}

fn wrapped(term: &Term, first: &str, rest: &str, text: &str) -> String {
    let width = term
        .size_checked()
        .map_or(usize::MAX / 2, |(_, columns)| usize::from(columns).min(120));
    let glued = text
        .split('`')
        .enumerate()
        .map(|(index, part)| part.replace(' ', if index % 2 == 1 { "\u{a0}" } else { " " }));
    let options = textwrap::Options::new(width)
        .initial_indent(first)
        .subsequent_indent(rest)
        .break_words(false);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&glued.collect::<Vec<_>>().join("`"), options).replace('\u{a0}', " ")
}

pub fn report(error: &Error) {
    let label = |word: &str| style(word.to_owned()).for_stderr().bold();
    err(hanging_err(
        &format!("{} ", label("error:").red()),
        "  ",
        &safe(&error.message),
    ));
    for cause in error.causes.iter().filter(|cause| !cause.is_empty()) {
        err(hanging_err("  caused by: ", "    ", &safe(cause)));
    }
    if let Some(hint) = &error.hint {
        err(hanging_err(
            &format!("{} ", label("hint:").cyan()),
            "  ",
            &safe(hint),
        ));
    }
}

pub fn duration(seconds: u64) -> String {
    humantime::format_duration(std::time::Duration::from_secs(seconds)).to_string()
}

/// Rows in columns. The last column is not padded, and wraps under itself.
pub fn table<const N: usize>(rows: &[[String; N]]) {
    let width = |column: usize| {
        rows.iter()
            .map(|row| console::measure_text_width(&row[column]))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..N - 1).map(width).collect();
    for row in rows {
        let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
        let start: String = cells
            .map(|(cell, width)| {
                format!(
                    "{}  ",
                    console::pad_str(cell, *width, console::Alignment::Left, None)
                )
            })
            .collect();
        out(hanging(
            &start,
            &" ".repeat(console::measure_text_width(&start)),
            &row[N - 1],
        )
        .trim_end());
    }
}
