//! Renders Markdown so that a reviewer sees all that an agent would read. HTML in it is shown as
//! text, an image as a link, and a block that would lose words as its source.

use std::ops::Range;

use minijinja::Value;
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, html};
use serde::Serialize;

use super::visible::visible;

/// The longest name of a language, after a fence, that is left out.
const MAX_LANGUAGE_LETTERS: usize = 10;

/// What can be commented on: a paragraph, a heading, a table, or an item of a list.
#[derive(Serialize)]
pub struct Block {
    /// The line where it starts.
    line: usize,
    html: Value,
}

pub fn to_html(markdown: &str) -> Value {
    let blocks = blocks(markdown);
    let parts = blocks.iter().filter_map(|block| block.html.as_str());
    Value::from_safe_string(parts.collect())
}

pub fn blocks(markdown: &str) -> Vec<Block> {
    let markdown = markdown
        .trim_start_matches('\u{FEFF}')
        .replace("\r\n", "\n");
    let markdown = visible(&markdown);
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut blocks = Blocks::of(&markdown);
    let mut events = Vec::new();
    let mut depth = 0;
    // The list whose items are being taken apart, with the number of its next item.
    let mut list: Option<Option<u64>> = None;
    for (event, range) in Parser::new_ext(&markdown, options).into_offset_iter() {
        match (&event, depth) {
            (Event::Start(Tag::List(first)), 0) => {
                list = Some(*first);
                continue;
            }
            (Event::End(TagEnd::List(_)), 0) => {
                list = None;
                continue;
            }
            (Event::Start(_), _) => depth += 1,
            (Event::End(_), _) => depth -= 1,
            _ => {}
        }
        events.push(as_text(event));
        if depth == 0 {
            if let Some(number) = &mut list {
                events.insert(0, Event::Start(Tag::List(*number)));
                events.push(Event::End(TagEnd::List(number.is_some())));
                *number = number.map(|number| number + 1);
            }
            blocks.add(range, std::mem::take(&mut events));
        }
    }
    blocks.add_skipped(markdown.len());
    blocks.all
}

struct Blocks<'a> {
    markdown: &'a str,
    sanitizer: ammonia::Builder<'static>,
    all: Vec<Block>,
    /// Where the last block ended, and the line that this is on.
    end: (usize, usize),
}

impl<'a> Blocks<'a> {
    fn of(markdown: &'a str) -> Self {
        let mut sanitizer = ammonia::Builder::default();
        // A link within the site would carry its token along.
        sanitizer.url_relative(ammonia::UrlRelative::Deny);
        Self {
            markdown,
            sanitizer,
            all: Vec::new(),
            end: (0, 1),
        }
    }

    fn add(&mut self, range: Range<usize>, events: Vec<Event<'_>>) {
        self.add_skipped(range.start);
        let line = self.advance(range.start);
        self.advance(range.end);
        let source = &self.markdown[range];
        let events = with_targets_shown(events);
        let html = if letters_shown(&events) < letters(source) {
            as_source(source)
        } else {
            let mut raw = String::new();
            html::push_html(&mut raw, events.into_iter());
            Value::from_safe_string(self.sanitizer.clean(&raw).to_string())
        };
        self.all.push(Block { line, html });
    }

    /// Adds what lies between two blocks and renders as nothing, such as a link's definition.
    fn add_skipped(&mut self, until: usize) {
        let skipped = self.markdown.get(self.end.0..until).unwrap_or_default();
        let text = skipped.trim_start();
        if !text.is_empty() {
            let line = self.advance(until - text.len());
            let html = as_source(text);
            self.all.push(Block { line, html });
        }
    }

    /// Moves on to `offset`, and gives its line.
    fn advance(&mut self, offset: usize) -> usize {
        let (from, line) = self.end;
        if let Some(passed) = self.markdown.get(from..offset) {
            self.end = (offset, line + passed.matches('\n').count());
        }
        self.end.1
    }
}

fn as_source(text: &str) -> Value {
    let escaped = minijinja::HtmlEscape(text.trim_end());
    Value::from_safe_string(format!("<pre>{escaped}</pre>"))
}

/// Writes the target of a link after its text, unless it is a web address.
fn with_targets_shown(events: Vec<Event<'_>>) -> Vec<Event<'_>> {
    let mut targets = Vec::new();
    let show = |event| match event {
        Event::Start(Tag::Link { ref dest_url, .. }) => {
            let is_web = dest_url.starts_with("https://") || dest_url.starts_with("http://");
            targets.push((!is_web).then(|| format!(" ({dest_url})")));
            is_web.then_some(event)
        }
        Event::End(TagEnd::Link) => match targets.pop().flatten() {
            Some(target) => Some(Event::Text(target.into())),
            None => Some(event),
        },
        other => Some(other),
    };
    events.into_iter().filter_map(show).collect()
}

/// How many letters of the source a reader of `events` is told.
fn letters_shown(events: &[Event<'_>]) -> usize {
    let shown = |pair: &[Event<'_>]| match (&pair[0], &pair[1]) {
        (Event::Text(text) | Event::Code(text), _) => letters(text),
        (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))), _) => {
            letters(info).min(MAX_LANGUAGE_LETTERS)
        }
        // There is nothing to point at.
        (Event::Start(Tag::Link { .. }), Event::End(TagEnd::Link)) => 0,
        (
            Event::Start(Tag::Link {
                link_type,
                dest_url,
                id,
                ..
            }),
            _,
        ) => match link_type {
            LinkType::Inline => letters(dest_url),
            LinkType::Reference => letters(id),
            _ => 0,
        },
        _ => 0,
    };
    events.windows(2).map(shown).sum()
}

fn letters(text: &str) -> usize {
    text.chars().filter(|it| it.is_alphabetic()).count()
}

fn as_text(event: Event<'_>) -> Event<'_> {
    match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Image {
            link_type,
            dest_url,
            title,
            id,
        }) => Event::Start(Tag::Link {
            link_type,
            dest_url,
            title,
            id,
        }),
        Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_paragraph_and_item_has_the_line_where_it_starts() {
        let blocks =
            blocks("# A\r\n\r\nb\r\nc\r\n\r\n3. d\r\n   - e\r\n4. f\r\n\r\n[x]: /hidden\r\n");
        let lines = blocks.iter().map(|block| block.line);
        assert_eq!(Vec::from_iter(lines), [1, 3, 6, 8, 10]);
        assert!(blocks[3].html.to_string().starts_with("<ol start=\"4\">"));
        assert!(blocks[4].html.to_string().contains("hidden"));
    }

    #[test]
    fn no_word_is_lost_in_rendering() {
        for markdown in [
            "| a |\n|---|\n| b | secret |",
            "```rust and a secret\nb\n```",
            "> a\n>\n> [secret]: https://example.com",
            "- a\n\n  [b]: https://example.com 'secret'",
            "a [](https://example.com/secret)",
            "[a](secret.md)",
            "[a](https://example.com 'secret')",
        ] {
            let html = to_html(markdown).to_string();
            let text = ammonia::Builder::empty().clean(&html).to_string();
            assert!(text.contains("secret"), "{html}");
        }
        let usual = "1. *a* [b](https://example.com) [c](c.md) <https://example.com>\n\n\
                     ```typescript\nd\n```\n\n| e |\n|---|\n| `f` |";
        let html = to_html(usual).to_string();
        for present in ["<em>a", "c (c.md)", "<code>d", "<table>"] {
            assert!(html.contains(present), "{present}: {html}");
        }
    }

    #[test]
    fn nothing_runs_loads_or_hides() {
        let markdown = "<script>a</script>\n\n<!-- b --> \u{202E}\n\n\
                        ![c](https://example.com/c.png) [d](javascript:d) [e](../e)";
        let html = to_html(markdown).to_string();
        for absent in ["<script", "<img", "href=\"j", "href=\".", "\u{202E}"] {
            assert!(!html.contains(absent), "{absent}: {html}");
        }
        assert!(html.contains("&lt;!-- b --&gt; ⟨U+202E⟩"), "{html}");
    }
}
