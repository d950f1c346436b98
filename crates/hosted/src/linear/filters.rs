//! Which issues to ask for.

use qrspi_model::TicketId;

use super::Scope;
use super::queries::issues::{
    IssueFilter, IssueIDComparator, IssueLabelCollectionFilter, IssueLabelFilter,
    NullableProjectFilter, NumberComparator, StringComparator, TeamFilter, WorkflowStateFilter,
};

fn called(name: &str) -> Option<StringComparator> {
    Some(StringComparator {
        eq_ignore_case: Some(name.into()),
        ..Default::default()
    })
}

pub(super) fn unfinished() -> WorkflowStateFilter {
    let finished = ["completed", "canceled", "duplicate"]
        .map(String::from)
        .into();
    let type_ = Some(StringComparator {
        nin: Some(finished),
        ..Default::default()
    });
    WorkflowStateFilter {
        type_,
        ..Default::default()
    }
}

pub(super) fn named(names: &[&str]) -> WorkflowStateFilter {
    let each = names.iter().map(|name| WorkflowStateFilter {
        name: called(name),
        ..Default::default()
    });
    WorkflowStateFilter {
        or: Some(each.collect()),
        ..Default::default()
    }
}

pub(super) fn within(scope: &Scope, state: WorkflowStateFilter) -> IssueFilter {
    let labelled = |name| IssueLabelCollectionFilter {
        some: Some(IssueLabelFilter { name: called(name) }),
    };
    IssueFilter {
        team: scope
            .team
            .as_deref()
            .map(|key| TeamFilter { key: called(key) }),
        project: scope
            .project
            .as_deref()
            .map(|name| NullableProjectFilter { name: called(name) }),
        labels: scope.label.as_deref().map(labelled),
        state: Some(state),
        ..Default::default()
    }
}

/// There is no filter by identifier, so this goes by team and number. `ids` must be sorted.
pub(super) fn identified(ids: &[&TicketId]) -> IssueFilter {
    let mut teams = Vec::new();
    for ids in ids.chunk_by(|one, other| one.prefix() == other.prefix()) {
        let numbers = ids.iter().map(|id| id.number().into()).collect();
        let in_team = IssueFilter {
            team: Some(TeamFilter {
                key: called(ids[0].prefix()),
            }),
            ..Default::default()
        };
        let has_number = IssueFilter {
            number: Some(NumberComparator { in_: Some(numbers) }),
            ..Default::default()
        };
        teams.push(IssueFilter {
            and: Some(vec![in_team, has_number]),
            ..Default::default()
        });
    }
    IssueFilter {
        or: Some(teams),
        ..Default::default()
    }
}

pub(super) fn with_uuids(uuids: Vec<String>) -> IssueFilter {
    IssueFilter {
        id: Some(IssueIDComparator { in_: Some(uuids) }),
        ..Default::default()
    }
}
