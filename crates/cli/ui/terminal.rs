//! Prints text. What comes from tickets, reviewers and agents is shown as text, and a closed pipe
//! is quiet.

use std::fmt::Display;
use std::io::Write;

use console::{Alignment, Term, measure_text_width, pad_str, style};
use qrspi::model::Error;

const MAX_WIDTH: usize = 120;
const NO_BREAK_SPACE: &str = "\u{a0}";

/// Whether a terminal would act on `c`, and not just show it.
pub(super) fn is_control(c: char) -> bool {
    let changes_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    (c.is_control() && c != '\n' && c != '\t') || changes_direction
}

/// `text` with each character that a terminal would act on spelled out.
pub fn safe(text: impl ToString) -> String {
    let mut shown = String::new();
    for c in text.to_string().replace("\r\n", "\n").chars() {
        match c {
            // qrspi puts these into posted text, to keep mentions from firing.
            '\u{200b}' => {}
            c if is_control(c) => shown.extend(c.escape_default()),
            c => shown.push(c),
        }
    }
    shown
}

/// Prints a line on standard output. Anything in it from outside has been through [`safe`].
pub fn out(line: impl Display) {
    // Work must not stop halfway because a reader has gone.
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// Prints a line on standard error.
pub fn err(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// Prints the start of a line on standard error, for the user to finish.
pub fn prompt(start: impl Display) {
    let _ = write!(std::io::stderr(), "{start}");
}

/// `text` after `first`, with its further lines after `rest`. On a terminal it is wrapped between
/// words, but never inside `backticks`, so that a command can be copied.
pub fn hanging(first: &str, rest: &str, text: &str) -> String {
    wrapped(&Term::stdout(), first, rest, text)
}

/// [`hanging`], for standard error.
pub fn hanging_err(first: &str, rest: &str, text: &str) -> String {
    wrapped(&Term::stderr(), first, rest, text)
}

fn wrapped(term: &Term, first: &str, rest: &str, text: &str) -> String {
    let width = match term.size_checked() {
        Some((_, columns)) => usize::from(columns).min(MAX_WIDTH),
        None => usize::MAX / 2,
    };
    let mut parts: Vec<_> = text.split('`').map(str::to_owned).collect();
    for in_backticks in parts.iter_mut().skip(1).step_by(2) {
        *in_backticks = in_backticks.replace(' ', NO_BREAK_SPACE);
    }
    let options = textwrap::Options::new(width)
        .initial_indent(first)
        .subsequent_indent(rest)
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&parts.join("`"), options).replace(NO_BREAK_SPACE, " ")
}

/// As many spaces as `text` is wide.
pub fn indent_like(text: &str) -> String {
    " ".repeat(measure_text_width(text))
}

pub fn report(error: &Error) {
    let label = |word| style(word).for_stderr().bold();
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

/// Prints rows in columns. An empty column is left out. The last one wraps under itself.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| measure_text_width(&row[column]))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..N - 1).map(width).collect();
    for row in &rows {
        let mut start = String::new();
        for (cell, &width) in row.iter().zip(&widths).filter(|(_, width)| **width > 0) {
            start += &pad_str(cell, width, Alignment::Left, None);
            start += "  ";
        }
        out(hanging(&start, &indent_like(&start), &row[N - 1]).trim_end());
    }
}

/// Prints a patch, in colour.
pub fn patch(patch: &str) {
    for line in safe(patch).lines() {
        out(match line.chars().next() {
            Some('+') => style(line).green(),
            Some('-') => style(line).red(),
            Some('d') => style(line).bold(),
            _ => style(line),
        });
    }
}
