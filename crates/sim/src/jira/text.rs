//! Text as each kind of server holds it.

use serde_json::{Value, json};

/// Plain `words` as a comment's body.
pub(super) fn body(words: &str, is_cloud: bool) -> Value {
    let paragraph = json!({"type": "paragraph", "content": [{"type": "text", "text": words}]});
    match is_cloud {
        true => json!({"type": "doc", "version": 1, "content": [paragraph]}),
        false => words.into(),
    }
}

/// Wiki markup as HTML, as far as paragraphs and flat lists go. Null for a document.
pub(super) fn rendered(text: &Value) -> Value {
    let block = |block: &str| match block.starts_with("* ") {
        true => {
            let items = block
                .lines()
                .map(|it| format!("<li>{}</li>", it.trim_start_matches("* ")));
            format!("<ul>{}</ul>", String::from_iter(items))
        }
        false => format!("<p>{block}</p>"),
    };
    let html = text
        .as_str()
        .map(|it| String::from_iter(it.replace('<', "&lt;").split("\n\n").map(block)));
    html.into()
}
