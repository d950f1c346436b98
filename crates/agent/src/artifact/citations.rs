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
    let paths = LazyCell::new(|| code.paths());
    let cited = CITATION.captures_iter(&text).filter_map(|parts| {
        let at = if parts.get(1).is_some() { 1 } else { 3 };
        let path = parts.get(at)?.as_str().trim_start_matches("./");
        // Only a range's start is checked. Models often end one a little past the end of the file.
        let first_line: usize = parts.get(at + 1)?.as_str().parse().ok()?;
        Some((path, first_line))
    });
    let problem = |(path, line): (&str, usize)| {
        // A path is often shortened once it has been given in full.
        let ending = format!("/{path}");
        let shortened = || {
            paths
                .iter()
                .filter(|whole| whole.ends_with(&ending))
                .take(200)
                .filter_map(|whole| code.lines_in(whole))
                .max()
        };
        if let Some(lines) = code
            .lines_in(path)
            .filter(|lines| line <= *lines)
            .or_else(|| shortened().max(code.lines_in(path)))
        {
            return (!(1..=lines).contains(&line))
                .then(|| format!("{path}:{line} is cited, but the file has {lines} lines"));
        }
        // A submodule's files are not among the commit's, so they can't be checked.
        if paths.iter().any(|submodule| {
            path.strip_prefix(submodule)
                .is_some_and(|rest| rest.starts_with('/'))
        }) {
            return None;
        }
        // With no folder, only its ending tells a file from a host and its port.
        let extension = FILE_NAME.captures(path)?.get(1)?.as_str();
        let is_file = path.contains('/')
            || (!path.eq_ignore_ascii_case("node.js")
                && paths.iter().any(|other| other.ends_with(extension)));
        is_file
            .then(|| format!("{path}:{line} is cited, but there is no such file; paths start at the repository's root"))
    };
    cited
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(problem)
        .take(20)
        .collect()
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
