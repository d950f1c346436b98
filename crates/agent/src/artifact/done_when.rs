//! Reads the ``Done when: `command` `` lines of a slice.

use pulldown_cmark::{Event, Tag, TagEnd};

use crate::markdown::{events, words};

/// The commands in a slice's section; `None` if one `Done when` names several.
pub(crate) fn done_when(body: &str) -> Option<Vec<String>> {
    let mut commands = Vec::new();
    // The words of the line so far.
    let mut line = String::new();
    // The text of the code block that is open.
    let mut block = None;
    // Whether a command was found on this line or in this list, so more code would be a second one.
    let mut has_command = false;
    // Whether this is a list that follows the label.
    let mut in_list = false;
    for event in events(body) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => block = Some(String::new()),
            Event::Text(text) => block.as_mut().unwrap_or(&mut line).push_str(&text),
            Event::Code(_) if has_command => return None,
            Event::Code(code) => {
                if is_label(&line) {
                    has_command = true;
                    commands.push(code.trim().to_owned());
                }
                line.push_str(" code ");
            }
            Event::End(TagEnd::CodeBlock) => {
                if let Some(script) = block.take()
                    && is_label(&line)
                {
                    commands.push(as_one_command(script.trim()));
                }
                line.clear();
            }
            Event::Start(Tag::Strong | Tag::Emphasis)
            | Event::End(TagEnd::Strong | TagEnd::Emphasis) => {}
            // The command may be on the line after its label.
            _ if is_label(&line) => in_list |= matches!(event, Event::Start(Tag::List(_))),
            _ => {
                if matches!(event, Event::End(TagEnd::List(_))) {
                    in_list = false;
                }
                if !in_list {
                    has_command = false;
                }
                line.clear();
            }
        }
    }
    commands.retain(|command| !command.is_empty());
    Some(commands)
}

fn is_label(line: &str) -> bool {
    words(line) == ["done", "when"]
}

/// A script of several lines must fail if any of them does.
fn as_one_command(script: &str) -> String {
    if script.contains('\n') {
        format!("set -e\n{script}")
    } else {
        script.to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::done_when;

    #[test]
    fn done_when_is_read_however_it_is_dressed() {
        for body in [
            "Done when: `make test`",
            "1. edit `a`\n\n- **Done when:** `make test` passes\n- then `b`",
            "step\n**DONE WHEN**: ``make test``",
            "Done when:\n\n```sh\nmake test\n```",
            "### Done when\n\n`make test`",
        ] {
            assert_eq!(done_when(body).unwrap(), ["make test"], "{body}");
        }
        assert!(
            done_when("It is done when `x` works.\n\n```\nDone when: `no`\n```")
                .unwrap()
                .is_empty()
        );
    }

    #[test]
    fn no_part_of_a_done_when_is_dropped() {
        assert_eq!(done_when("Done when: `a` and `b` pass"), None);
        assert_eq!(done_when("Done when:\n\n- `a`\n- `b`"), None);
        assert_eq!(
            done_when("Done when:\n```\na\nb\n```").unwrap(),
            ["set -e\na\nb"]
        );
    }
}
