//! Turns Jira's text into Markdown, by way of HTML.
//!
//! The result must not change while nobody edits the text, since a change is feedback. Cloud's own
//! HTML shows the status of each issue that is linked, so its document tree is rendered here.

use std::sync::LazyLock;

use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, Options};
use regex::Regex;
use serde_json::Value;

/// Data Center strikes out the key of an issue once that is resolved, and has its title in the link.
static ISSUE_LINK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)<a [^>]*data-issue-key="([^"]*)"[^>]*>.*?</a>"#)
        .expect("the pattern is sound")
});

/// `stored` is a document on Cloud. On Data Center it is wiki markup, and `rendered` its HTML.
pub(super) fn convert(stored: &Value, rendered: &Value) -> String {
    let html = match (stored, rendered.as_str()) {
        (Value::Object(_), _) => to_html(stored),
        (_, Some(html)) => ISSUE_LINK.replace_all(html, "$1").into_owned(),
        _ => return stored.as_str().unwrap_or_default().into(),
    };
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder().options(options).build();
    converter.convert(html.as_str()).unwrap_or(html)
}

/// A node of a kind that is not known here still gives its text.
fn to_html(node: &Value) -> String {
    let attribute = |name: &str| escape(node["attrs"][name].as_str().unwrap_or_default());
    let children = node["content"].as_array().into_iter().flatten();
    let inner: String = children.clone().map(to_html).collect();
    let tag = match node["type"].as_str().unwrap_or_default() {
        "text" => return marked_text(node),
        "hardBreak" => return "<br>".into(),
        "rule" => return "<hr>".into(),
        "mention" | "status" | "emoji" => return attribute("text"),
        "date" => return date(&attribute("timestamp")),
        "inlineCard" | "blockCard" | "embedCard" => return attribute("url"),
        "media" | "mediaInline" => return format!("(attached: {})", attribute("alt")),
        "expand" | "nestedExpand" => return format!("<p>{}</p>{inner}", attribute("title")),
        "taskItem" if attribute("state") == "DONE" => return format!("<li>(done) {inner}</li>"),
        "codeBlock" => {
            let language = attribute("language");
            return format!("<pre><code class=\"language-{language}\">{inner}</code></pre>");
        }
        // A lone paragraph would make the list a loose one.
        "listItem" if children.count() == 1 && node["content"][0]["type"] == "paragraph" => {
            let text = inner.trim_start_matches("<p>").trim_end_matches("</p>");
            return format!("<li>{text}</li>");
        }
        "heading" => &format!(
            "h{}",
            node["attrs"]["level"].as_u64().unwrap_or(1).clamp(1, 6)
        ),
        "paragraph" => "p",
        "bulletList" | "taskList" | "decisionList" => "ul",
        "orderedList" => "ol",
        "listItem" | "taskItem" | "decisionItem" => "li",
        "blockquote" | "panel" => "blockquote",
        "table" => "table",
        "tableRow" => "tr",
        "tableHeader" => "th",
        "tableCell" => "td",
        _ => "div",
    };
    format!("<{tag}>{inner}</{tag}>")
}

fn marked_text(node: &Value) -> String {
    let mut html = escape(node["text"].as_str().unwrap_or_default());
    for mark in node["marks"].as_array().into_iter().flatten() {
        html = match mark["type"].as_str().unwrap_or_default() {
            tag @ ("strong" | "em" | "code") => format!("<{tag}>{html}</{tag}>"),
            "strike" => format!("(struck out: {html})"),
            "link" => {
                let address = escape(mark["attrs"]["href"].as_str().unwrap_or_default());
                format!("<a href=\"{address}\">{html}</a>")
            }
            _ => html,
        };
    }
    html
}

fn date(milliseconds: &str) -> String {
    let time = milliseconds
        .parse()
        .ok()
        .map(jiff::Timestamp::from_millisecond);
    time.and_then(Result::ok)
        .map(|it| it.strftime("%F").to_string())
        .unwrap_or_default()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::jira::from_markdown::to_document;

    #[test]
    fn markdown_comes_back_from_a_document_as_it_went_in() {
        let markdown = "## Why\n\nA **bold** `<b>` and a [link](https://example.com/a).\n\n\
                        1. one\n2. two\n\n```sh\nls *\n```\n\n> Quoted.";
        assert_eq!(convert(&to_document(markdown), &Value::Null), markdown);
    }

    #[test]
    fn an_unknown_node_keeps_its_words_and_a_linked_issue_is_only_its_key() {
        let unknown = json!({"type": "novelty", "content": [{"type": "text", "text": "Kept"}]});
        assert_eq!(convert(&unknown, &Value::Null), "Kept");
        let link = r#"<p>See <a href="/browse/A-1" title="Old" data-issue-key="A-1"><del>A-1</del></a></p>"#;
        assert_eq!(convert(&json!("See A-1"), &json!(link)), "See A-1");
    }
}
