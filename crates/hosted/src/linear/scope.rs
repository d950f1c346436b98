//! Finds the teams, projects, labels and statuses that the settings name.

use qrspi_model::{Error, Result, TicketId};

use super::Linear;
use super::queries::labels::LabelsIssueLabelsNodes as Label;
use super::queries::projects::ProjectsProjectsNodes as Project;
use super::queries::states::StatesWorkflowStatesNodes as State;
use super::queries::teams::TeamsTeamsNodes as Team;
use super::queries::{self, labels, projects, states, teams, viewer};
use super::settings::same_name;

/// What the scope's names stand for. Several projects, or the labels of several teams, may share a
/// name.
pub(super) struct ResolvedScope {
    /// The teams that can have an issue in scope. There is at least one.
    pub teams: Vec<Team>,
    projects: Vec<Project>,
    labels: Vec<Label>,
}

impl ResolvedScope {
    pub fn projects_of(&self, team: &Team) -> Vec<String> {
        let has_team = |project: &&Project| {
            project
                .teams
                .nodes
                .iter()
                .any(|member| member.id == team.id)
        };
        self.projects
            .iter()
            .filter(has_team)
            .map(|project| project.id.clone())
            .collect()
    }

    /// The team's own label, or the workspace's.
    pub fn label_of(&self, team: &Team) -> Option<String> {
        let is_usable =
            |label: &&Label| label.team.as_ref().is_none_or(|owner| owner.id == team.id);
        self.labels
            .iter()
            .find(is_usable)
            .map(|label| label.id.clone())
    }
}

impl Linear {
    /// Fails if a name matches nothing, or if no issue could match them all.
    pub(super) fn resolve_scope(&self) -> Result<ResolvedScope> {
        let not_found = |what: &str, name: &str| {
            Error::usage(format!(
                "Linear has no {what} {name:?} that this key can see"
            ))
            .hint(format!(
                "check the {what}'s name, and that the key's account may see it"
            ))
        };
        let mut teams: Vec<Team> =
            self.all::<queries::Teams, _>("/teams", |after| teams::Variables { after })?;
        if let Some(key) = &self.scope.team {
            let hint = format!(
                "name a team by its key, which is one of: {}",
                keys(&teams).join(", ")
            );
            teams.retain(|team| same_name(&team.key, key));
            if teams.is_empty() {
                return Err(not_found("team", key).hint(hint));
            }
        }
        let mut scope = ResolvedScope {
            teams: Vec::new(),
            projects: Vec::new(),
            labels: Vec::new(),
        };
        if let Some(name) = &self.scope.project {
            scope.projects = self
                .query::<queries::Projects>(projects::Variables { name: name.clone() })?
                .projects
                .nodes;
            if scope.projects.is_empty() {
                return Err(not_found("project", name));
            }
            teams.retain(|team| !scope.projects_of(team).is_empty());
        }
        if let Some(name) = &self.scope.label {
            let variables = |after| labels::Variables {
                name: name.clone(),
                after,
            };
            scope.labels = self.all::<queries::Labels, _>("/issueLabels", variables)?;
            // No issue can have a group of labels.
            scope.labels.retain(|label| !label.is_group);
            if scope.labels.is_empty() {
                return Err(not_found("label", name));
            }
            teams.retain(|team| scope.label_of(team).is_some());
        }
        if teams.is_empty() {
            return Err(
                Error::usage("no team in Linear can have an issue in the tracker's scope").hint(
                    "check that the project and the label belong to the team, and that \
                    the key may see it",
                ),
            );
        }
        Ok(ResolvedScope { teams, ..scope })
    }

    fn states(&self, teams: &[String]) -> Result<Vec<State>> {
        self.all::<queries::States, _>("/workflowStates", |after| states::Variables {
            teams: teams.into(),
            after,
        })
    }

    /// The id of the state called `name`, in the team with this key.
    pub(super) fn state(&self, team: &str, name: &str) -> Result<String> {
        let states = self.states(&[team.into()])?;
        let state = states.iter().find(|state| same_name(&state.name, name));
        state
            .map(|state| state.id.clone())
            .ok_or_else(|| missing_statuses(team, &[name], &Vec::from_iter(&states)))
    }

    /// Fails unless the team with this key, and these `states`, can hold tickets.
    fn check_team(&self, key: &str, states: &[&State]) -> Result<()> {
        if format!("{key}-1").parse::<TicketId>().is_err() {
            let message = format!("the issues of team {key} can't be tickets");
            let hint =
                "give the team a key that begins with a letter, or leave it out of the scope";
            return Err(Error::usage(message).hint(hint));
        }
        let active = self.statuses.active();
        let mut missing = active.to_vec();
        missing.push(&self.statuses.done);
        missing.retain(|name| !states.iter().any(|state| same_name(&state.name, name)));
        if !missing.is_empty() {
            return Err(missing_statuses(key, &missing, states));
        }
        for state in states {
            let is_active = active.iter().any(|name| same_name(&state.name, name));
            let is_final = matches!(state.type_.as_str(), "completed" | "canceled" | "duplicate");
            if is_active && is_final {
                let name = &state.name;
                let message = format!("in team {key}, {name:?} is a status that ends an issue");
                let hint = "move it to the Unstarted or Started category, or name another in the \
                            tracker's settings";
                return Err(Error::usage(message).hint(hint));
            }
        }
        Ok(())
    }

    pub(super) fn check_setup(&self) -> Result<String> {
        let viewer = self.query::<queries::Viewer>(viewer::Variables)?.viewer;
        let teams = self.resolve_scope()?.teams;
        let states = self.states(&keys(&teams))?;
        for team in &teams {
            let own: Vec<_> = states
                .iter()
                .filter(|state| state.team.id == team.id)
                .collect();
            self.check_team(&team.key, &own)?;
        }
        Ok(format!(
            "logged in to Linear as {}; every status is there in {}",
            viewer.display_name,
            keys(&teams).join(", ")
        ))
    }
}

pub(super) fn keys(teams: &[Team]) -> Vec<String> {
    teams.iter().map(|team| team.key.clone()).collect()
}

fn missing_statuses(team: &str, names: &[&str], states: &[&State]) -> Error {
    let names: Vec<_> = names.iter().map(|name| format!("{name:?}")).collect();
    let present: Vec<_> = states.iter().map(|state| state.name.as_str()).collect();
    Error::usage(format!(
        "team {team} has no status called {}",
        names.join(" or ")
    ))
    .hint(format!(
        "add it to the team's issue statuses in Linear, or name one of these in the \
         tracker's settings: {}",
        present.join(", ")
    ))
}
