//! Enough JQL: clauses of `=`, `!=` and `in`, joined by `AND`, and an order by key.

use super::{Issue, STATUSES};

/// The places in `issues` of those that `jql` finds, or Jira's words for why it is wrong.
pub(super) fn run(jql: &str, issues: &[Issue]) -> Result<Vec<usize>, String> {
    let (filter, order) = jql.rsplit_once(" ORDER BY ").unwrap_or((jql, ""));
    let mut found: Vec<_> = (0..issues.len()).collect();
    for clause in filter
        .split(" AND ")
        .map(|it| it.trim_matches(['(', ')', ' ']))
    {
        let mut words = clause.splitn(3, ' ');
        let (Some(field), Some(operator @ ("=" | "!=" | "in")), Some(values)) =
            (words.next(), words.next(), words.next())
        else {
            return Err(format!("Error in the JQL Query: {clause}"));
        };
        let values: Vec<_> = values
            .split(',')
            .map(|it| it.trim_matches(['(', '"', ' ']))
            .collect();
        let known: &[&str] = match field {
            "project" => &["OPS"],
            "status" => &STATUSES,
            "statusCategory" => &["Done"],
            "labels" => &values,
            _ => return Err(format!("Field '{field}' does not exist.")),
        };
        let is_among =
            |value: &str, all: &[&str]| all.iter().any(|it| it.eq_ignore_ascii_case(value));
        if let Some(value) = values.iter().find(|it| !is_among(it, known)) {
            return Err(format!(
                "The value '{value}' does not exist for the field '{field}'."
            ));
        }
        found.retain(|place| {
            let issue = &issues[*place];
            let has_it = match field {
                "project" => true,
                "labels" => issue.labels.iter().any(|it| is_among(it, &values)),
                _ => is_among(&issue.status, &values),
            };
            has_it == (operator != "!=")
        });
    }
    if order.ends_with("DESC") {
        found.reverse();
    }
    Ok(found)
}
