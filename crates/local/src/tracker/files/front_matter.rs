//! Finds and edits the YAML between the two `---` lines that open a ticket's file.

use std::ops::Range;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Where the front matter is in a file.
pub(super) struct FrontMatter {
    /// The bytes between the two `---` lines.
    pub yaml: Range<usize>,
    /// Where the Markdown starts.
    pub end: usize,
}

/// Finds the front matter of `text`, if it has any. Blank lines may come before it.
pub(super) fn find(text: &str) -> Result<Option<FrontMatter>, String> {
    let mut yaml_start = None;
    let mut line_end = 0;
    for line in text.split_inclusive('\n') {
        let line_start = line_end;
        line_end += line.len();
        let line = line.trim_start_matches(BYTE_ORDER_MARK).trim();
        match (yaml_start, line) {
            (None, "") => {}
            (None, "---") => yaml_start = Some(line_end),
            (None, _) => return Ok(None),
            (Some(yaml_start), "---" | "...") => {
                return Ok(Some(FrontMatter {
                    yaml: yaml_start..line_start,
                    end: line_end,
                }));
            }
            (Some(_), _) => {}
        }
    }
    match yaml_start {
        Some(_) => Err("its front matter has no closing ---".into()),
        None => Ok(None),
    }
}

/// `key` as qrspi spells it. People also write `Blocked by`, `blocked-by` and `blockedBy`.
pub(super) fn normalize_key(key: &str) -> String {
    key.trim()
        .to_lowercase()
        .replace([' ', '-'], "_")
        .replace("blockedby", "blocked_by")
}

/// The key that a ticket was created with, if it has one.
pub(super) fn creation_key(text: &str) -> Option<&str> {
    let Ok(Some(front_matter)) = find(text) else {
        return None;
    };
    text[front_matter.yaml]
        .lines()
        .find_map(|line| line.strip_prefix("created_as:"))
        .map(str::trim)
}

/// `text` with `key` set to the YAML `value` in its front matter. All else stays as the person
/// wrote it, comments and line endings too.
pub(super) fn with_field(text: &str, key: &str, value: &str) -> Result<String, String> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let field = format!("{key}: {}{newline}", value.trim_end());
    let Some(FrontMatter { yaml, .. }) = find(text)? else {
        let markdown = text.trim_start_matches(BYTE_ORDER_MARK);
        return Ok(format!("---{newline}{field}---{newline}{markdown}"));
    };

    let mut lines: Vec<_> = text[yaml.clone()].split_inclusive('\n').collect();
    match lines.iter().position(|line| begins_field(line, key)) {
        Some(first) => {
            // The old value may go on, in lines that are indented or are items of a list.
            let further_lines = lines[first + 1..]
                .iter()
                .take_while(|line| line.starts_with([' ', '-']))
                .count();
            lines.splice(first..=first + further_lines, [field.as_str()]);
        }
        None => lines.push(&field),
    }
    let mut edited = text.to_owned();
    edited.replace_range(yaml, &lines.concat());
    Ok(edited)
}

/// Whether `line` begins the top-level field called `key`.
fn begins_field(line: &str, key: &str) -> bool {
    let Some((name, _)) = line.split_once(':') else {
        return false;
    };
    !line.starts_with(' ') && normalize_key(name) == key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setting_a_field_leaves_the_rest_alone() {
        let text = "\u{feff}---\r\n# why\r\nStatus: backlog\r\n---\r\n# Title\r\n";
        let selected = with_field(text, "status", "selected").unwrap();
        let assigned = with_field(&selected, "assignee", "'@ann'").unwrap();
        assert_eq!(
            assigned,
            "\u{feff}---\r\n# why\r\nstatus: selected\r\nassignee: '@ann'\r\n---\r\n# Title\r\n"
        );
    }
}
