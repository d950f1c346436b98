//! Placeholder ids for blockers that have no ticket id here.

use qrspi_model::{Blocker, Result, TicketId};

/// A blocker of which nothing could be read, not even its name.
pub(crate) fn unreadable_blocker() -> Result<Blocker> {
    Ok(Blocker {
        id: "UNKNOWN-0".parse()?,
        status: None,
    })
}

/// An id for issue `number` of `place`, whose name may not be a valid prefix.
pub(crate) fn foreign_id(place: &str, number: u32) -> Result<TicketId> {
    let name: String = place
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .take(31)
        .collect();
    // A prefix begins with a letter, and `GH` would pass for one of this repository's own issues.
    let is_usable = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && !name.eq_ignore_ascii_case("GH");
    let filler = if is_usable { "" } else { "X" };
    format!("{filler}{name}-{number}").parse()
}

#[cfg(test)]
mod tests {
    use super::foreign_id;

    #[test]
    fn any_name_makes_an_id_and_none_passes_for_one_of_our_issues() {
        for (place, id) in [
            ("acme/my-app", "ACMEMYAPP-7"),
            ("601F", "X601F-7"),
            ("g/h", "XGH-7"),
            ("é", "X-7"),
        ] {
            assert_eq!(foreign_id(place, 7).unwrap().to_string(), id);
        }
        assert!(foreign_id(&"9".repeat(200), 7).is_ok());
    }
}
