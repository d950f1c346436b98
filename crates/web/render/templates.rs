//! The page's templates. Every value in them is escaped, unless a filter here has made it HTML.

use minijinja::{Environment, HtmlEscape, Value};
use qrspi::model::{Context, Result};

use super::markdown;
use super::visible::visible;

const SOURCES: [(&str, &str); 8] = [
    ("backlog.html", include_str!("../templates/backlog.html")),
    ("error.html", include_str!("../templates/error.html")),
    ("inbox.html", include_str!("../templates/inbox.html")),
    ("layout.html", include_str!("../templates/layout.html")),
    ("parts.html", include_str!("../templates/parts.html")),
    ("review.html", include_str!("../templates/review.html")),
    ("ticket.html", include_str!("../templates/ticket.html")),
    (
        "transcript.html",
        include_str!("../templates/transcript.html"),
    ),
];

pub struct Templates(Environment<'static>);

impl Templates {
    /// `root` is what every path of the site begins with.
    pub fn new(root: &str) -> Self {
        let mut templates = Environment::new();
        templates.set_trim_blocks(true);
        templates.set_lstrip_blocks(true);
        for (name, source) in SOURCES {
            let added = templates.add_template(name, source);
            added.expect("the template is sound");
        }
        templates.add_global("root", Value::from_safe_string(root.into()));
        templates.add_filter("markdown", |text: &str| markdown::to_html(text));
        templates.add_filter("visible", |text: &str| visible(text).into_owned());
        templates.add_filter("words", words);
        templates.add_test("web_address", |value: Value| {
            let text = value.as_str().unwrap_or_default();
            text.starts_with("https://") || text.starts_with("http://")
        });
        Self(templates)
    }

    pub fn render(&self, name: &str, values: Value) -> Result<String> {
        let rendered = self.0.get_template(name).and_then(|it| it.render(values));
        rendered.context("can't draw the page")
    }
}

/// One of qrspi's messages, with what it has in backticks as code.
fn words(text: &str) -> Value {
    let text = visible(text);
    let piece = |(index, piece)| match index % 2 {
        0 => HtmlEscape(piece).to_string(),
        _ => format!("<code>{}</code>", HtmlEscape(piece)),
    };
    Value::from_safe_string(text.split('`').enumerate().map(piece).collect())
}
