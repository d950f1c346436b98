//! Reads Markdown: a document's headings, the text under each, and its prose.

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
                    if let Some(heading) = headings.last_mut() {
                        heading.title.push_str(&words);
                    }
                }
                _ => {}
            }
        }
        Self { text, headings }
    }

    /// The text under heading number `index`. It goes up to the next heading that is no deeper, or
    /// for whose number `ends_it` holds.
    pub fn body(&self, index: usize, ends_it: impl Fn(usize) -> bool) -> &'a str {
        let start = self.headings[index].span.end;
        self.text[start..self.end_of(index, ends_it)].trim()
    }

    /// The whole text, without heading number `index` and what is under it.
    pub fn without(&self, index: usize) -> String {
        let before = &self.text[..self.headings[index].span.start];
        let after = &self.text[self.end_of(index, |_| false)..];
        format!("{before}{after}").trim_end().into()
    }

    /// The whole text, with `body` under heading number `index`.
    pub fn with_body(&self, index: usize, body: &str) -> String {
        let before = self.text[..self.headings[index].span.end].trim_end();
        let after = &self.text[self.end_of(index, |_| false)..];
        format!("{before}\n\n{body}\n\n{after}")
            .trim_end()
            .to_owned()
            + "\n"
    }

    fn end_of(&self, index: usize, ends_it: impl Fn(usize) -> bool) -> usize {
        let level = self.headings[index].level;
        let mut later = index + 1..self.headings.len();
        let next = later.find(|next| self.headings[*next].level <= level || ends_it(*next));
        next.map_or(self.text.len(), |next| self.headings[next].span.start)
    }

    /// The heading called `name`, in any letter case and at any level. It may be numbered, or go on
    /// after the name. Words may come before the name too, as in "Discovered Patterns", if only one
    /// heading can be meant.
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
        let mut candidates = Vec::new();
        for (index, title) in titles.iter().enumerate() {
            let has_name = (0..title.len()).any(|start| title[start..].starts_with(name));
            if has_name && self.may_be_section(index, title) {
                candidates.push(index);
            }
        }
        match candidates[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// The document's title, a question or a slice may well have a section's name among its words,
    /// and is not that section. Nor is a heading with "not" in it.
    fn may_be_section(&self, index: usize, title: &[String]) -> bool {
        let heading = &self.headings[index];
        let is_document_title = index == 0 && heading.level == HeadingLevel::H1;
        let rules_it_out =
            |word: &String| word == "slice" || word == "not" || is_question_label(word);
        !is_document_title && !heading.title.ends_with('?') && !title.iter().any(rules_it_out)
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
    if let Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language)))) = events(text).next()
        && matches!(&*language, "markdown" | "md" | "toml")
        && let Some((_, after_first_line)) = text.trim().split_once('\n')
        && let Some((inside, last_line)) = after_first_line.rsplit_once('\n')
        && last_line.starts_with("```")
    {
        return inside;
    }
    text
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

/// The first Mermaid block of `text`, with its fences.
pub(crate) fn diagram(text: &str) -> Option<&str> {
    let is_diagram = |event: &Event<'_>| matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(it))) if &**it == "mermaid");
    let (_, span) = events(text)
        .into_offset_iter()
        .find(|it| is_diagram(&it.0))?;
    Some(text[span].trim())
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
