//! Finds a ticket's title.

use std::ops::Range;

use pulldown_cmark::{Event, HeadingLevel, Parser, Tag, TagEnd};
use qrspi_io::text;
use qrspi_model::TicketText;

const MAX_TITLE_CHARS: usize = 200;

/// The headings that begin a section, and say nothing of the ticket.
const SECTIONS: [&str; 4] = ["description", "summary", "overview", "context"];

const NO_TITLE: &str = "it has no heading, such as `# Add a greeting`, to be its title";

struct Heading {
    level: HeadingLevel,
    words: String,
    range: Range<usize>,
}

/// Splits Markdown into its first heading and the rest.
pub fn title_and_body(markdown: &str) -> Result<TicketText, String> {
    text_of(markdown, "", "")
}

/// The title is the front matter's, or else the first heading, or else the words in the file's name.
pub(super) fn text_of(
    markdown: &str,
    in_front_matter: &str,
    in_name: &str,
) -> Result<TicketText, String> {
    // Some keyboards type a no-break space after `#`, which Markdown does not take for a space.
    let markdown = markdown.replace("#\u{a0}", "# ");
    let heading = first_heading(&markdown);
    let is_section = |it: &&Heading| {
        it.level != HeadingLevel::H1 && SECTIONS.contains(&it.words.to_lowercase().as_str())
    };
    let words = |it: &Heading| it.words.clone();
    let choices = [
        Some(text::one_line(in_front_matter, MAX_TITLE_CHARS)),
        heading.as_ref().filter(|it| !is_section(it)).map(words),
        Some(text::one_line(in_name, MAX_TITLE_CHARS)),
        heading.as_ref().map(words),
    ];
    let mut choices = choices.into_iter().flatten();
    let title = choices.find(|it| !it.is_empty()).ok_or(NO_TITLE)?;

    let mut body = markdown;
    if let Some(heading) = heading.filter(|heading| heading.words == title) {
        body.replace_range(heading.range, "");
    }
    let body = body.trim().into();
    Ok(TicketText { title, body })
}

fn first_heading(markdown: &str) -> Option<Heading> {
    let mut events = Parser::new(markdown).into_offset_iter();
    let (level, range) = events.find_map(|(event, range)| match event {
        Event::Start(Tag::Heading { level, .. }) => Some((level, range)),
        _ => None,
    })?;
    let mut words = String::new();
    for (event, _) in events {
        match event {
            Event::End(TagEnd::Heading(_)) => break,
            Event::Text(text) | Event::InlineHtml(text) => words.push_str(&text),
            Event::Code(code) => words.push_str(&format!("`{code}`")),
            Event::SoftBreak => words.push(' '),
            _ => {}
        }
    }
    let words = text::one_line(&words, MAX_TITLE_CHARS);
    Some(Heading {
        level,
        words,
        range,
    })
}
