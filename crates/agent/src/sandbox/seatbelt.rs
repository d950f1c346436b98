//! Confines with macOS's `sandbox-exec`. In its profile, the last rule that matches wins.

use std::ffi::OsString;
use std::path::Path;

use super::probe::try_prefix;
use super::rules::{Access, Rules};

const PROGRAM: &str = "/usr/bin/sandbox-exec";

const BASE: &str = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write* (regex #"^/dev/(null|zero|random|urandom|tty.*|ptmx|dtracehelper|fd/.*)$"))
(deny appleevent-send)
(deny signal)
(allow signal (target same-sandbox))
"#;

/// Fails, saying why, unless it works here.
pub(super) fn probe() -> Result<(), String> {
    try_prefix(&prefix(&Rules::default()))
        .map_err(|words| format!("sandbox-exec does not work here ({words})"))
}

pub(super) fn prefix(rules: &Rules) -> Vec<OsString> {
    let mut words = vec![OsString::from(PROGRAM)];
    let mut profile = BASE.to_owned();
    // A path goes in as a parameter, so that nothing in it can be read as part of the profile.
    let mut parameter = |path: &Path| {
        let name = format!("P{}", words.len() / 2);
        let mut definition = OsString::from(format!("{name}="));
        definition.push(path);
        words.extend(["-D".into(), definition]);
        format!("(param \"{name}\")")
    };
    for (path, access) in rules.iter() {
        let subtree = format!("(subpath {})", parameter(path));
        let socket = format!("network-outbound (remote unix-socket {subtree})");
        profile += &match access {
            Access::Write => {
                format!("(allow file-read-data file-write* {subtree})\n(allow {socket})\n")
            }
            Access::Read => {
                format!("(allow file-read-data {subtree})\n(deny file-write* {subtree})\n")
            }
            Access::Hidden => {
                format!("(deny file-read-data file-write* {subtree})\n(deny {socket})\n")
            }
        };
    }
    for folder in rules.folders_to_pin() {
        profile += &format!("(deny file-write-unlink (literal {}))\n", parameter(folder));
    }
    words.extend(["-p".into(), profile.into(), "--".into()]);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deeper_rule_comes_later_and_no_path_is_in_the_profile() {
        let root = tempfile::tempdir().unwrap();
        let inner = root.path().join("a \" b");
        std::fs::create_dir(&inner).unwrap();
        let mut rules = Rules::default();
        rules.set(Access::Write, [&inner]);
        rules.set(Access::Hidden, [root.path()]);

        let words: Vec<_> = prefix(&rules)
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
            .collect();
        assert_eq!(
            words[4],
            format!("P1={}", inner.canonicalize().unwrap().display())
        );
        let own_rules: Vec<_> = words[6]
            .strip_prefix(BASE)
            .unwrap()
            .lines()
            .step_by(2)
            .collect();
        assert_eq!(
            own_rules,
            [
                r#"(deny file-read-data file-write* (subpath (param "P0")))"#,
                r#"(allow file-read-data file-write* (subpath (param "P1")))"#
            ]
        );
    }
}
