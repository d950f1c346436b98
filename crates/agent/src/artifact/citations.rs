//! Checks that the `path:line` citations in an artifact point at real lines.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::markdown::prose;

/// In backticks a path may hold spaces and brackets; outside them it may not.
static CITATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"`([^`:\n]+):([0-9]{1,9})(?:[-–][0-9]{1,9})?`|([^\s`'\x22(\[,;<]+?):([0-9]{1,9})(?:[-–][0-9]{1,9})?\b")
        .expect("the pattern is sound")
});

/// What is plainly meant as a path: unlike an address, an image and tag, or a time of day.
static FILE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[\w.-][\w./-]*\w(\.[A-Za-z][A-Za-z0-9]{0,7})$").expect("the pattern is sound")
});

/// The most problems that are reported.
const MAX_PROBLEMS: usize = 20;

/// The most files that a shortened path is tried against.
const MAX_CANDIDATES: usize = 200;

/// The code that citations point into.
pub trait Code {
    /// How many lines a file has, if there is such a file.
    fn lines_in(&self, path: &str) -> Option<usize>;
    /// Every file and submodule.
    fn paths(&self) -> Vec<String>;
}

/// What is wrong with the citations in `text`.
pub(crate) fn problems(text: &str, code: &dyn Code) -> Vec<String> {
    let text = prose(text);
    // Listing every path is slow, and is needed only for a citation that is not plainly right.
    let paths = LazyCell::new(|| code.paths());
    let mut problems = Vec::new();
    for (path, line) in citations(&text) {
        let lines = code.lines_in(path);
        let lines = match lines {
            Some(count) if line <= count => lines,
            _ => lines.max(lines_in_shortened(path, &paths, code)),
        };
        match lines {
            Some(count) if (1..=count).contains(&line) => {}
            Some(count) => {
                problems.push(format!(
                    "{path}:{line} is cited, but the file has {count} lines"
                ));
            }
            None if should_be_a_file(path, &paths) => problems.push(format!(
                "{path}:{line} is cited, but there is no such file; paths start at the \
                 repository's root"
            )),
            None => {}
        }
        if problems.len() == MAX_PROBLEMS {
            break;
        }
    }
    problems
}

/// The path and line of each citation. Of a range it gives only the start, since models often end
/// one a little past the end of the file.
fn citations(text: &str) -> BTreeSet<(&str, usize)> {
    let mut citations = BTreeSet::new();
    for parts in CITATION.captures_iter(text) {
        let (_, [path, line]) = parts.extract();
        if let Ok(line) = line.parse() {
            citations.insert((path.trim_start_matches("./"), line));
        }
    }
    citations
}

/// The length of the longest file whose path ends in `path`. A path is often shortened once it has
/// been given in full.
fn lines_in_shortened(path: &str, paths: &[String], code: &dyn Code) -> Option<usize> {
    let ending = format!("/{path}");
    let candidates = paths.iter().filter(|whole| whole.ends_with(&ending));
    let candidates = candidates.take(MAX_CANDIDATES);
    candidates.filter_map(|whole| code.lines_in(whole)).max()
}

/// Whether `path`, which is none of `paths`, is plainly meant as one of them.
fn should_be_a_file(path: &str, paths: &[String]) -> bool {
    // A submodule's files are not among the commit's, so they can't be checked.
    let is_under = |submodule: &String| {
        let rest = path.strip_prefix(submodule);
        rest.is_some_and(|rest| rest.starts_with('/'))
    };
    if paths.iter().any(is_under) || path.eq_ignore_ascii_case("node.js") {
        return false;
    }
    let Some(parts) = FILE_NAME.captures(path) else {
        return false;
    };
    // With no folder, only its extension tells a file from a host and its port.
    let extension = &parts[1];
    path.contains('/') || paths.iter().any(|other| other.ends_with(extension))
}

#[cfg(test)]
pub(crate) mod tests {
    /// Three files of ten lines.
    pub struct Sample;

    impl super::Code for Sample {
        fn lines_in(&self, path: &str) -> Option<usize> {
            self.paths().contains(&path.to_owned()).then_some(10)
        }

        fn paths(&self) -> Vec<String> {
            ["src/a_b.rs", "Makefile", "app/[id]/my page.tsx"]
                .map(String::from)
                .into()
        }
    }

    fn problems(text: &str) -> Vec<String> {
        super::problems(text, &Sample)
    }

    #[test]
    fn real_lines_pass_and_what_only_looks_like_a_citation_is_left_alone() {
        let text = "See src/a_b.rs:10, `a_b.rs:2`, redis.svc:6379, (./Makefile:1-11) and `app/[id]/my page.tsx:4`. It serves http://example.com:8080, \
                    `db.internal:5432` and 127.0.0.1:80 from node:20 at 12:30.\n```\nerror at gone.rs:1\n```";
        assert_eq!(problems(text), [""; 0]);
    }

    #[test]
    fn a_missing_file_or_line_is_named() {
        assert_eq!(
            problems("`Makefile:11-12` and src/gone.rs:3."),
            [
                "Makefile:11 is cited, but the file has 10 lines",
                "src/gone.rs:3 is cited, but there is no such file; paths start at the repository's root"
            ]
        );
    }
}
