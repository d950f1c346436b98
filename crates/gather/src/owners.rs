//! Finds who owns the files that each layer changes, by trunk's `CODEOWNERS`.

use std::collections::{BTreeMap, BTreeSet};

use codeowners_rs::RuleSet;
use qrspi_git::Objects;
use qrspi_model::{LayerFacts, LayerName, Oid, Result};

/// GitHub uses the first of these that exists.
const PLACES: [&str; 3] = [".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"];

/// For each of `layers`, the distinct lists of owners of the files that it changes, but for the
/// paths that are `left_off`. A list is empty where the owners can't be told.
pub(crate) fn of_layers<'a>(
    objects: &Objects<'_>,
    trunk: &Oid,
    layers: impl Iterator<Item = &'a LayerFacts>,
    left_off: &[String],
) -> Result<BTreeMap<LayerName, Vec<Vec<String>>>> {
    let rules = read_rules(objects, trunk)?;
    let mut all = BTreeMap::new();
    for layer in layers {
        let mut paths = objects.changed_paths(&layer.span.base, &layer.span.head)?;
        paths.retain(|path| !left_off.contains(path));
        let lists: BTreeSet<_> = paths
            .iter()
            .filter_map(|path| match &rules {
                Some(rules) => owners_of(rules, path),
                None => Some(Vec::new()),
            })
            .collect();
        all.insert(layer.name, Vec::from_iter(lists));
    }
    Ok(all)
}

/// The rules in trunk's file; `None` if it has none, or one with a line that can't be read.
fn read_rules(objects: &Objects<'_>, trunk: &Oid) -> Result<Option<RuleSet>> {
    for place in PLACES {
        if let Some(bytes) = objects.file(trunk, place)? {
            return Ok(parse(&bytes));
        }
    }
    Ok(None)
}

fn parse(bytes: &[u8]) -> Option<RuleSet> {
    let parsed = codeowners_rs::parse(&qrspi_io::text::decode(bytes).ok()?);
    parsed.errors.is_empty().then(|| parsed.into_ruleset())
}

/// The people and teams who own `path`, unless nobody does.
fn owners_of(rules: &RuleSet, path: &str) -> Option<Vec<String>> {
    let owners = rules.owners(path)?.iter();
    let name = |owner: &codeowners_rs::Owner| owner.value.trim_start_matches('@').to_owned();
    Some(owners.map(name).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_rule_that_matches_gives_the_owners_however_the_file_was_saved() {
        let text = "# Owners\n*  @acme/all\n\n/api/ @ann bob@example.com # both\n/api/free/\n";
        let as_on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        for text in [text, &as_on_windows] {
            let rules = parse(text.as_bytes()).unwrap();
            let owners = |path| owners_of(&rules, path).map(|owners| owners.join(" "));
            assert_eq!(owners("README.md").unwrap(), "acme/all");
            assert_eq!(owners("api/v1/users.rs").unwrap(), "ann bob@example.com");
            assert_eq!(owners("api/free/notes.txt"), None);
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let pieces = [
            "*", "**", "/", "?", "\\", "[", "]", "!", "#", " ", "\n", "@", "a", "é", ".", "\0", "(",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = || String::from_iter((0..rng.usize(..9)).flat_map(|_| rng.choice(pieces)));
        let mut owned = 0;
        for _ in 0..5000 {
            let rules = parse(format!("{} @ann\n", text()).as_bytes());
            let path = text();
            owned += usize::from(rules.is_some_and(|rules| owners_of(&rules, &path).is_some()));
        }
        assert!(owned > 0);
    }
}
