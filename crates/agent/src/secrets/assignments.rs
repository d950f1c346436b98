//! Finds the names and values in a file of settings.

use std::sync::LazyLock;

use regex::Regex;

/// A name and its value, as a shell, JSON, YAML, TOML, INI or XML file or a `.netrc` writes them.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"(?<name>[\w.-]+)["']?[ \t]*(?:=|:[ \t]|:\B|>)|\b(?<netrc>password)[ \t]"#;
    let value =
        r#""(?<double>[^"]+)"|'(?<single>[^']+)'|(?<bare>[^\s"'<{\[/][^\s<]*|/[^\s</][^\s<]*)"#;
    Regex::new(&format!(r"(?:{name})[ \t]*(?:{value})")).expect("the pattern is sound")
});

/// The start of a line that sets one variable, up to its value. One that is commented out counts,
/// since an old password may still be good.
static LINE_START: LazyLock<Regex> = LazyLock::new(|| {
    let variable = r"(?:#+[ \t]*)?(?:export[ \t]+)?(?<name>[\w.-]+)[ \t]*=";
    let yaml_key = r"(?<key>[\w.-]+):[ \t]";
    Regex::new(&format!(r"(?m)^[ \t]*(?:{variable}|{yaml_key})[ \t]*"))
        .expect("the pattern is sound")
});

/// A value in quotes, which may have several lines.
static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^(?:"((?s:\\.|[^"\\])*)"|'([^']*)'|`([^`]*)`)"#).expect("the pattern is sound")
});

/// A value that only names another variable.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\$(?:\{\w+\}|[A-Z_]+)$").expect("the pattern is sound"));

/// Each name on `line`, with its value. A value that is not in quotes ends at a space or a tag.
pub(super) fn within_line(line: &str) -> Vec<(&str, &str)> {
    let mut assignments = Vec::new();
    for parts in ASSIGNMENT.captures_iter(line) {
        let first_of = |groups: &[&str]| groups.iter().find_map(|group| parts.name(group));
        if let Some(name) = first_of(&["name", "netrc"])
            && let Some(value) = first_of(&["double", "single", "bare"])
            && !REFERENCE.is_match(value.as_str())
        {
            assignments.push((name.as_str(), value.as_str()));
        }
    }
    assignments
}

/// The name that each line of `text` starts with, and its whole value, as in a `.env` file. The
/// programs that load such files disagree about `#` and `\`, so a name may come with several.
pub(super) fn whole_values(text: &str) -> Vec<(&str, String)> {
    let mut assignments = Vec::new();
    for parts in LINE_START.captures_iter(text) {
        let Some(name) = parts.name("name").or(parts.name("key")) else {
            continue;
        };
        for value in readings(&text[parts.get_match().end()..]) {
            if !REFERENCE.is_match(&value) {
                assignments.push((name.as_str(), value));
            }
        }
    }
    assignments
}

/// The ways to read the value that `rest` starts with.
fn readings(rest: &str) -> Vec<String> {
    if let Some(parts) = QUOTED.captures(rest) {
        let (_, [written]) = parts.extract();
        return vec![written.to_owned(), unescape(written)];
    }
    let line = rest.lines().next().unwrap_or_default();
    let before = |mark: &str| line.split(mark).next().unwrap_or(line).trim().to_owned();
    vec![before(" #"), before("#")]
}

fn unescape(written: &str) -> String {
    let mut value = String::new();
    let mut characters = written.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            value.push(character);
            continue;
        }
        match characters.next() {
            Some('n') => value.push('\n'),
            escaped => value.extend(escaped),
        }
    }
    value
}
