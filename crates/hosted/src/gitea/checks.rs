//! Commit statuses, and which of them a branch requires.

use std::collections::BTreeMap;

use qrspi_model::{Check, CheckState};

use super::records::Status;

/// The newest status of each context.
pub(super) fn newest(statuses: &[Status]) -> Vec<Check> {
    let mut oldest_first: Vec<_> = statuses.iter().collect();
    oldest_first.sort_by_key(|status| status.id);
    let newest: BTreeMap<_, _> = oldest_first
        .into_iter()
        .map(|status| (&status.context, status))
        .collect();
    let check = |status: &Status| Check {
        id: format!("status-{}", status.id),
        name: status.context.clone(),
        state: match status.status.as_str() {
            "success" | "skipped" => CheckState::Passed,
            // Gitea's own rules take a warning for a failure.
            "failure" | "error" | "warning" => CheckState::Failed,
            _ => CheckState::Pending,
        },
        summary: format!("{}\n{}", status.description, status.target_url)
            .trim()
            .into(),
        rerun: None,
    };
    newest.into_values().map(check).collect()
}

/// The names that `patterns` require: the checks that each matches, or else the pattern itself, as
/// a missing check.
pub(super) fn required(patterns: &[String], checks: &[Check]) -> Vec<String> {
    let mut names = Vec::new();
    for pattern in patterns {
        let before = names.len();
        names.extend(
            checks
                .iter()
                .map(|check| &check.name)
                .filter(|name| may_match(pattern, name))
                .cloned(),
        );
        if names.len() == before {
            names.push(pattern.clone());
        }
    }
    names.sort();
    names.dedup();
    names
}

/// Whether `name` may match a glob. Every wildcard, class and choice is taken as `*`; the merge
/// applies the exact rule.
fn may_match(pattern: &str, name: &str) -> bool {
    // The literal text between the wildcards.
    let mut parts = vec![String::new()];
    let mut depth = 0_u32;
    for character in pattern.chars() {
        match character {
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        match parts.last_mut() {
            Some(part) if depth == 0 && !"*?}]\\".contains(character) => part.push(character),
            _ => parts.push(String::new()),
        }
    }
    let [first, middle @ .., last] = parts.as_slice() else {
        return pattern == name;
    };
    let Some(mut rest) = name
        .strip_prefix(first.as_str())
        .and_then(|rest| rest.strip_suffix(last.as_str()))
    else {
        return false;
    };
    for part in middle {
        match rest.split_once(part.as_str()) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_required_check_is_a_glob() {
        for (pattern, name) in [
            ("ci", "ci"),
            ("*", "x"),
            ("ci / * (push)", "ci / test (push)"),
            ("{a,b}-ci", "b-ci"),
        ] {
            assert!(may_match(pattern, name), "{pattern}");
        }
        for (pattern, name) in [
            ("ci", "ci2"),
            ("ci*", "lint"),
            ("a*b*c", "ac"),
            ("a*a", "a"),
        ] {
            assert!(!may_match(pattern, name), "{pattern}");
        }
    }
}
