//! The headings of a Markdown document, and the text under each.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use regex::Regex;

/// How `CLAUDE.md` brings in another file.
static IMPORT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)(?:^|\s)@([\w./-]*\w)").expect("the pattern is sound"));

pub(crate) struct Document<'a> {
    text: &'a str,
    pub headings: Vec<Heading>,
}

pub(crate) struct Heading {
    pub level: HeadingLevel,
    /// Its words, without markup.
    pub title: String,
    span: Range<usize>,
}

pub(crate) fn events(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS)
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut headings: Vec<Heading> = Vec::new();
        let mut in_heading = false;
        let mut quotes = 0;
        for (event, span) in events(text).into_offset_iter() {
            match event {
                Event::Start(Tag::BlockQuote(_)) => quotes += 1,
                Event::End(TagEnd::BlockQuote(_)) => quotes -= 1,
                Event::Start(Tag::Heading { level, .. }) if quotes == 0 => {
                    headings.push(Heading {
                        level,
                        title: String::new(),
                        span,
                    });
                    in_heading = true;
                }
                Event::End(TagEnd::Heading(_)) => in_heading = false,
                Event::Text(words) | Event::Code(words) | Event::InlineHtml(words)
                    if in_heading =>
                {
                    headings
                        .last_mut()
                        .into_iter()
                        .for_each(|heading| heading.title.push_str(&words));
                }
                _ => {}
            }
        }
        Self { text, headings }
    }

    /// The text under heading number `index`: up to the next that is no deeper, or that `ends_it` whatever its level.
    pub fn body(&self, index: usize, ends_it: impl Fn(&Heading) -> bool) -> &'a str {
        let heading = &self.headings[index];
        let next = self.headings[index + 1..]
            .iter()
            .find(|next| next.level <= heading.level || ends_it(next));
        self.text[heading.span.end..next.map_or(self.text.len(), |next| next.span.start)].trim()
    }

    /// The heading called `name`, in any letter case and at any level. It may be numbered, or go on after the name.
    /// Words may come before the name too, as in "Discovered Patterns", if only one heading can be meant.
    pub fn find(&self, name: &str) -> Option<usize> {
        let name = words(name);
        let titles: Vec<_> = self
            .headings
            .iter()
            .map(|heading| words(&heading.title))
            .collect();
        let exact = titles.iter().rposition(|title| *title == name);
        let by_start = || titles.iter().position(|title| title.starts_with(&name));
        exact
            .or_else(by_start)
            .or_else(|| self.only_heading_with(&name, &titles))
    }

    fn only_heading_with(&self, name: &[String], titles: &[Vec<String>]) -> Option<usize> {
        let has_name =
            |title: &[String]| (0..title.len()).any(|start| title[start..].starts_with(name));
        // A question or a slice may well have the word in its title, and is not that section.
        let is_section = |index: &usize| {
            let is_item =
                |word: &String| word == "slice" || word == "not" || is_question_label(word);
            let is_document_title = *index == 0 && self.headings[0].level == HeadingLevel::H1;
            !is_document_title
                && !titles[*index].iter().any(is_item)
                && !self.headings[*index].title.ends_with('?')
        };
        let mut candidates = (0..titles.len())
            .filter(|index| has_name(&titles[*index]))
            .filter(is_section);
        let only = candidates.next()?;
        candidates.next().is_none().then_some(only)
    }

    /// The text under the heading called `name`.
    pub fn section(&self, name: &str) -> Option<&'a str> {
        self.find(name).map(|index| self.body(index, |_| false))
    }
}

/// Whether `word` is like `q2`.
fn is_question_label(word: &str) -> bool {
    word.strip_prefix('q')
        .is_some_and(|number| number.parse::<u32>().is_ok())
}

/// The words of `text` in lower case, from the first that is not a number.
pub(crate) fn words(text: &str) -> Vec<String> {
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words
        .skip_while(|word| word.chars().all(|c| c.is_ascii_digit()))
        .map(str::to_lowercase)
        .collect()
}

/// `text` without the code fence that models sometimes put around a whole file.
pub fn unfenced(text: &str) -> &str {
    let is_markdown = matches!(
        events(text).next(),
        Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language)))) if matches!(&*language, "markdown" | "md" | "toml")
    );
    let inside = || {
        text.trim()
            .split_once('\n')?
            .1
            .rsplit_once('\n')
            .filter(|(_, last)| last.starts_with("```"))
    };
    inside()
        .filter(|_| is_markdown)
        .map_or(text, |(inside, _)| inside)
}

/// The YAML between the two lines of dashes that `text` opens with; empty if there is none.
pub(crate) fn front_matter(text: &str) -> String {
    let mut events = events(text);
    match (events.next(), events.next()) {
        (Some(Event::Start(Tag::MetadataBlock(_))), Some(Event::Text(yaml))) => yaml.into_string(),
        _ => String::new(),
    }
}

/// The paths that an agent's instructions import, as `@docs/rules.md` does.
pub(crate) fn imports(text: &str) -> impl Iterator<Item = &str> {
    let found = IMPORT.captures_iter(text);
    found.filter_map(|parts| Some(parts.get(1)?.as_str()))
}

/// The first paragraph of `text`, as it is written.
pub(crate) fn first_paragraph(text: &str) -> &str {
    let is_prose = |event: &Event<'_>| matches!(event, Event::Start(Tag::Paragraph | Tag::List(_)));
    events(text)
        .into_offset_iter()
        .find(|(event, _)| is_prose(event))
        .map_or("", |(_, span)| text[span].trim())
}

/// The words of `text` that are outside code blocks.
pub(crate) fn prose(text: &str) -> String {
    let mut prose = String::new();
    let mut in_block = false;
    for event in events(text) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_block = true,
            Event::End(TagEnd::CodeBlock) => in_block = false,
            Event::Text(words) if !in_block => prose.push_str(&words),
            Event::Code(code) => prose.extend(["`", &code, "`"]),
            _ => prose.push('\n'),
        }
    }
    prose
}
