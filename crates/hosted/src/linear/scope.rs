//! Finds the teams, projects, labels and statuses that the settings name.

use qrspi_model::{Error, Result, TicketId};

use super::Linear;
use super::queries::labels::LabelsIssueLabelsNodes as Label;
use super::queries::projects::ProjectsProjectsNodes as Project;
use super::queries::states::StatesWorkflowStatesNodes as State;
use super::queries::teams::TeamsTeamsNodes as Team;
use super::queries::{self as q, labels, projects, states, teams, viewer};
use super::settings::same;

/// What the scope's names stand for. Several projects, or the labels of several teams, may share a name.
pub(super) struct Places {
    /// The teams that can have an issue in scope. There is at least one.
    pub teams: Vec<Team>,
    projects: Vec<Project>,
    labels: Vec<Label>,
}

impl Places {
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
    pub(super) fn places(&self) -> Result<Places> {
        let none = |what: &str, name: &str| {
            Error::usage(format!(
                "Linear has no {what} {name:?} that this key can see"
            ))
            .hint(format!(
                "check the {what}'s name, and that the key's account may see it"
            ))
        };
        let mut teams: Vec<Team> =
            self.all::<q::Teams, _>("/teams", |after| teams::Variables { after })?;
        if let Some(key) = &self.scope.team {
            let hint = format!(
                "name a team by its key, which is one of: {}",
                keys(&teams).join(", ")
            );
            teams.retain(|team| same(&team.key, key));
            if teams.is_empty() {
                return Err(none("team", key).hint(hint));
            }
        }
        let mut places = Places {
            teams: Vec::new(),
            projects: Vec::new(),
            labels: Vec::new(),
        };
        if let Some(name) = &self.scope.project {
            places.projects = self
                .query::<q::Projects>(projects::Variables { name: name.clone() })?
                .projects
                .nodes;
            if places.projects.is_empty() {
                return Err(none("project", name));
            }
            teams.retain(|team| !places.projects_of(team).is_empty());
        }
        if let Some(name) = &self.scope.label {
            let variables = |after| labels::Variables {
                name: name.clone(),
                after,
            };
            places.labels = self.all::<q::Labels, _>("/issueLabels", variables)?;
            if places.labels.is_empty() {
                return Err(none("label", name));
            }
            teams.retain(|team| places.label_of(team).is_some());
        }
        if teams.is_empty() {
            return Err(Error::usage("no team in Linear can have an issue in the tracker's scope")
                .hint("check that the project and the label belong to the team, and that the key may see it"));
        }
        Ok(Places { teams, ..places })
    }

    fn states(&self, teams: &[String]) -> Result<Vec<State>> {
        self.all::<q::States, _>("/workflowStates", |after| states::Variables {
            teams: teams.into(),
            after,
        })
    }

    /// The id of the state called `name`, in the team with this key.
    pub(super) fn state(&self, team: &str, name: &str) -> Result<String> {
        let states = self.states(&[team.into()])?;
        let state = states.iter().find(|state| same(&state.name, name));
        state
            .map(|state| state.id.clone())
            .ok_or_else(|| lacks(team, &[name], &Vec::from_iter(&states)))
    }

    pub(super) fn verify(&self) -> Result<String> {
        let viewer = self.query::<q::Viewer>(viewer::Variables)?.viewer;
        let teams = self.places()?.teams;
        let states = self.states(&keys(&teams))?;
        for team in &teams {
            if format!("{}-1", team.key).parse::<TicketId>().is_err() {
                return Err(Error::usage(format!(
                    "the issues of team {} can't be tickets",
                    team.key
                ))
                .hint(
                    "give the team a key that begins with a letter, or leave it out of the scope",
                ));
            }
            let own: Vec<_> = states
                .iter()
                .filter(|state| state.team.id == team.id)
                .collect();
            let wanted = self
                .statuses
                .active()
                .into_iter()
                .chain([self.statuses.done.as_str()]);
            let missing: Vec<_> = wanted
                .filter(|name| !own.iter().any(|state| same(&state.name, name)))
                .collect();
            if !missing.is_empty() {
                return Err(lacks(&team.key, &missing, &own));
            }
            let is_active = |state: &State| {
                self.statuses
                    .active()
                    .iter()
                    .any(|name| same(&state.name, name))
            };
            let is_final = |state: &State| {
                matches!(state.type_.as_str(), "completed" | "canceled" | "duplicate")
            };
            if let Some(state) = own.iter().find(|state| is_active(state) && is_final(state)) {
                return Err(Error::usage(format!(
                    "in team {}, {:?} is a status that ends an issue",
                    team.key, state.name
                ))
                .hint("move it to the Unstarted or Started category, or name another in the tracker's settings"));
            }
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

fn lacks(team: &str, names: &[&str], states: &[&State]) -> Error {
    let names: Vec<_> = names.iter().map(|name| format!("{name:?}")).collect();
    let present: Vec<_> = states.iter().map(|state| state.name.as_str()).collect();
    Error::usage(format!("team {team} has no status called {}", names.join(" or "))).hint(format!(
        "add it to the team's issue statuses in Linear, or name one of these in the tracker's settings: {}",
        present.join(", ")
    ))
}
