//! What Linear keeps. Nothing is ever removed, so an index names a record for good.

/// An issue as it stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Issue {
    /// Its title.
    pub title: String,
    /// Its description.
    pub description: Option<String>,
    /// The name of its status.
    pub state: String,
    /// The person it is assigned to.
    pub assignee: Option<String>,
    /// The app that it is delegated to.
    pub delegate: Option<String>,
    /// From 1, urgent, to 4, low; 0 is none.
    pub priority: u8,
    /// The name of its project.
    pub project: Option<String>,
    /// The names of its labels.
    pub labels: Vec<String>,
    /// The identifier of its parent.
    pub parent: Option<String>,
    /// The title and URL of each attachment.
    pub attachments: Vec<(String, String)>,
    /// The author and text of each comment, oldest first. `guest` is a guest, `robot` an app, and
    /// `customer` somebody outside who wrote through an integration.
    pub comments: Vec<(String, String)>,
    /// Lists leave it out unless they are asked for archived issues.
    pub archived: bool,
    /// It is in the bin, and so archived too.
    pub trashed: bool,
    pub(super) uuid: String,
    pub(super) team: String,
    pub(super) number: u32,
    pub(super) previous_identifiers: Vec<String>,
}

impl Issue {
    /// Its present identifier, such as `ENG-1`.
    pub fn identifier(&self) -> String {
        format!("{}-{}", self.team, self.number)
    }

    pub(super) fn is_archived(&self) -> bool {
        self.archived || self.trashed
    }
}

pub(super) struct State {
    pub team: String,
    pub name: String,
    pub kind: String,
}

pub(super) struct Project {
    pub name: String,
    pub teams: Vec<String>,
}

pub(super) struct Label {
    pub name: String,
    pub team: Option<String>,
}

pub(super) struct Relation {
    pub id: String,
    pub kind: String,
    pub issue: usize,
    pub related: usize,
}

#[derive(Default)]
pub(super) struct Workspace {
    /// The keys of the teams.
    pub teams: Vec<String>,
    pub hidden: Vec<String>,
    pub states: Vec<State>,
    pub projects: Vec<Project>,
    pub labels: Vec<Label>,
    pub issues: Vec<Issue>,
    pub relations: Vec<Relation>,
    pub uploads: Vec<Vec<u8>>,
    /// The last number given out in each team.
    numbers: std::collections::HashMap<String, u32>,
    last_id: u64,
}

impl Workspace {
    pub fn new_uuid(&mut self) -> String {
        self.last_id += 1;
        format!("00000000-0000-4000-8000-{:012x}", self.last_id)
    }

    pub fn next_number(&mut self, team: &str) -> u32 {
        assert!(
            self.teams.iter().any(|key| key == team),
            "there is no team {team}"
        );
        *self
            .numbers
            .entry(team.into())
            .and_modify(|last| *last += 1)
            .or_insert(1)
    }

    pub fn add_issue(&mut self, uuid: Option<String>, team: &str, title: &str) -> &mut Issue {
        let uuid = uuid.unwrap_or_else(|| self.new_uuid());
        let number = self.next_number(team);
        let team = team.into();
        let title = title.into();
        let state = "Backlog".into();
        self.issues.push(Issue {
            uuid,
            team,
            number,
            title,
            state,
            ..Issue::default()
        });
        self.issues.last_mut().expect("it was just added")
    }

    /// The issue with this UUID or identifier, present or past.
    pub fn find(&self, id: &str) -> Option<usize> {
        let identifier = id.to_uppercase();
        self.issues.iter().position(|issue| {
            issue.uuid == id
                || issue.identifier() == identifier
                || issue.previous_identifiers.contains(&identifier)
        })
    }

    pub fn index(&self, id: &str) -> usize {
        self.find(id)
            .unwrap_or_else(|| panic!("there is no issue {id}"))
    }

    pub fn shows(&self, team: &String) -> bool {
        !self.hidden.contains(team)
    }

    pub fn state_of(&self, issue: &Issue) -> Option<usize> {
        self.states
            .iter()
            .position(|state| state.team == issue.team && state.name == issue.state)
    }

    pub fn project_of(&self, issue: &Issue) -> Option<usize> {
        self.projects
            .iter()
            .position(|project| Some(&project.name) == issue.project.as_ref())
    }

    pub fn label_for(&self, issue: &Issue, name: &str) -> Option<usize> {
        self.labels.iter().position(|label| {
            label.name == name && label.team.iter().all(|team| *team == issue.team)
        })
    }
}
