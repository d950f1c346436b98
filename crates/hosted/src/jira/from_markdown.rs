//! Turns Markdown into Cloud's document tree, and that into Data Center's wiki markup.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use serde_json::{Value, json};

pub(super) fn to_document(markdown: &str) -> Value {
    let mut open = vec![json!({"type": "doc", "version": 1, "content": []})];
    let mut marks = Vec::new();
    for event in Parser::new(markdown) {
        let text =
            |text: &str, marks: &[Value]| json!({"type": "text", "text": text, "marks": marks});
        let node = match event {
            Event::Start(tag) => {
                match mark_for(&tag) {
                    Some(mark) => marks.push(mark),
                    None => open.push(block_for(&tag)),
                }
                continue;
            }
            Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link | TagEnd::Image) => {
                marks.pop();
                continue;
            }
            Event::End(_) => finished(open.pop().unwrap_or_default()),
            // Code takes no other mark but a link.
            Event::Code(code) => text(&code, &[json!({"type": "code"})]),
            Event::Text(it) | Event::Html(it) | Event::InlineHtml(it) => text(&it, &marks),
            Event::SoftBreak => text(" ", &[]),
            Event::HardBreak => json!({"type": "hardBreak"}),
            Event::Rule => json!({"type": "rule"}),
            _ => continue,
        };
        if let Some(parent) = open.last_mut() {
            add(parent, node);
        }
    }
    open.swap_remove(0)
}

fn mark_for(tag: &Tag<'_>) -> Option<Value> {
    Some(match tag {
        Tag::Emphasis => json!({"type": "em"}),
        Tag::Strong => json!({"type": "strong"}),
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
            json!({"type": "link", "attrs": {"href": **dest_url}})
        }
        _ => return None,
    })
}

fn block_for(tag: &Tag<'_>) -> Value {
    let mut block = match tag {
        Tag::Heading { level, .. } => json!({"type": "heading", "attrs": {"level": *level as u8}}),
        Tag::CodeBlock(CodeBlockKind::Fenced(language)) if !language.is_empty() => {
            json!({"type": "codeBlock", "attrs": {"language": **language}})
        }
        Tag::CodeBlock(_) => json!({"type": "codeBlock"}),
        Tag::List(Some(_)) => json!({"type": "orderedList"}),
        Tag::List(None) => json!({"type": "bulletList"}),
        Tag::Item => json!({"type": "listItem"}),
        Tag::BlockQuote(_) => json!({"type": "blockquote"}),
        _ => json!({"type": "paragraph"}),
    };
    block["content"] = json!([]);
    block
}

/// Jira refuses an item or a quote with nothing in it.
fn finished(mut block: Value) -> Value {
    if holds_blocks(&block) && children(&block).next().is_none() {
        block["content"] = json!([{"type": "paragraph", "content": []}]);
    }
    block
}

fn holds_blocks(node: &Value) -> bool {
    node["type"] == "listItem" || node["type"] == "blockquote"
}

/// Jira takes only paragraphs, lists and code in an item or a quote.
fn add(parent: &mut Value, mut node: Value) {
    let is_strict = holds_blocks(parent);
    let Some(siblings) = parent["content"].as_array_mut() else {
        return;
    };
    match node["type"].as_str().unwrap_or_default() {
        "text" if node["text"] == "" => {}
        "text" | "hardBreak" if is_strict => {
            if siblings
                .last()
                .is_none_or(|last| last["type"] != "paragraph")
            {
                siblings.push(json!({"type": "paragraph", "content": []}));
            }
            siblings
                .last_mut()
                .into_iter()
                .for_each(|last| add(last, node.take()));
        }
        "heading" if is_strict => {
            siblings.push(json!({"type": "paragraph", "content": node["content"]}))
        }
        "blockquote" if is_strict => siblings.extend(children(&node).cloned()),
        "rule" if is_strict => {}
        _ => siblings.push(node),
    }
}

fn children(node: &Value) -> impl Iterator<Item = &Value> {
    node["content"].as_array().into_iter().flatten()
}

pub(super) fn to_wiki(markdown: &str) -> String {
    wiki(&to_document(markdown), "").trim().into()
}

/// `bullets` are those of the lists that `node` is in, like `*#`.
fn wiki(node: &Value, bullets: &str) -> String {
    let within = |bullets: &str| String::from_iter(children(node).map(|it| wiki(it, bullets)));
    let end = if bullets.is_empty() { "\n" } else { "" };
    match node["type"].as_str().unwrap_or_default() {
        "text" => wiki_text(node),
        "hardBreak" => "\\\\ ".into(),
        "rule" => "----\n\n".into(),
        "heading" => format!("h{}. {}\n\n", node["attrs"]["level"], within(bullets)),
        "paragraph" => format!("{}\n{end}", within(bullets)),
        "bulletList" => within(&format!("{bullets}*")) + end,
        "orderedList" => within(&format!("{bullets}#")) + end,
        "listItem" => format!("{bullets} {}", within(bullets)),
        "blockquote" => format!("{{quote}}\n{}{{quote}}\n\n", within("")),
        "codeBlock" => {
            let code = String::from_iter(children(node).filter_map(|it| it["text"].as_str()));
            format!("{{noformat}}\n{code}{{noformat}}\n{end}")
        }
        _ => within(bullets),
    }
}

fn wiki_text(node: &Value) -> String {
    let mut text = String::new();
    for character in node["text"].as_str().unwrap_or_default().chars() {
        if "*_{}[]|!^~".contains(character) {
            text.push('\\');
        }
        text.push(character);
    }
    for mark in node["marks"].as_array().into_iter().flatten() {
        text = match (mark["type"].as_str(), mark["attrs"]["href"].as_str()) {
            (_, Some(address)) => format!("[{text}|{address}]"),
            (Some("strong"), _) => format!("*{text}*"),
            (Some("em"), _) => format!("_{text}_"),
            _ => format!("{{{{{text}}}}}"),
        };
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn wiki_markup_keeps_the_structure_and_calls_no_macro() {
        let wiki = super::to_wiki("## A\n\n`b` {c}\n\n- d\n  1. **e**\n- f");
        assert_eq!(wiki, "h2. A\n\n{{b}} \\{c\\}\n\n* d\n*# *e*\n* f");
    }
}
