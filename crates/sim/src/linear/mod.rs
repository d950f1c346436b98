//! A stateful Linear on loopback.
//!
//! [`Linear`] executes GraphQL against the schema. A test seeds teams and issues, injects a
//! [`Fault`], and looks at the result as an [`Issue`]. The behaviour follows Linear's documentation
//! and its users' reports; where those leave doubt there are [`Switches`].

mod cost;
mod execute;
mod fields;
mod http;
mod mutations;
mod reply;
mod settings;
mod workspace;

use std::io;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

pub use settings::{Counters, Fault, Limit, Switches};
pub use workspace::Issue;

use crate::http::{Server, listen};
use workspace::{Label, Project, Relation, Workspace};

/// The personal API key of the person `alice`.
pub const API_KEY: &str = "lin_api_simulated";
/// An OAuth token of `alice`.
pub const OAUTH_TOKEN: &str = "lin_oauth_simulated";
/// The OAuth token of the app `robot`, which can be a delegate but not an assignee.
pub const APP_TOKEN: &str = "lin_oauth_simulated_app";

/// One simulated workspace, at first with no teams. It stops when dropped.
///
/// Issues are named by identifier, present or past. A call that names something unknown panics.
pub struct Linear {
    shared: Shared,
    url: String,
    _server: Server,
}

#[derive(Default)]
struct Service {
    workspace: Workspace,
    switches: Switches,
    counters: Counters,
    /// Each fault, the field that it waits for, and how many more requests it will hit.
    faults: Vec<(String, Fault, usize)>,
    is_down: bool,
    /// How many more requests are allowed, if a test has set that.
    requests_left: Option<u64>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Service>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Service> {
        self.0.lock()
    }
}

impl Linear {
    /// Starts serving on a free port.
    pub fn start() -> io::Result<Self> {
        let shared = Shared::default();
        let (listener, root) = listen()?;
        let url = format!("{root}/graphql");
        let served = shared.clone();
        let server = Server::start(listener, move |it| http::route(&mut served.lock(), it))?;
        Ok(Self {
            shared,
            url,
            _server: server,
        })
    }

    /// The GraphQL endpoint, `http://127.0.0.1:PORT/graphql`.
    pub fn url(&self) -> &str {
        &self.url
    }

    fn with<T>(&self, call: impl FnOnce(&mut Workspace) -> T) -> T {
        call(&mut self.shared.lock().workspace)
    }

    /// Makes a team with the statuses of a new one: Backlog, Todo, In Progress, Done, Canceled and
    /// Duplicate.
    pub fn add_plain_team(&self, key: &str) {
        self.with(|workspace| workspace.teams.push(key.into()));
        for (name, kind) in [
            ("Backlog", "backlog"),
            ("Todo", "unstarted"),
            ("In Progress", "started"),
            ("Done", "completed"),
            ("Canceled", "canceled"),
            ("Duplicate", "duplicate"),
        ] {
            self.add_state(key, name, kind);
        }
    }

    /// Makes a team that also has Selected, Design Review, Plan Review and Code Review.
    pub fn add_team(&self, key: &str) {
        self.add_plain_team(key);
        self.add_state(key, "Selected", "unstarted");
        for name in ["Design Review", "Plan Review", "Code Review"] {
            self.add_state(key, name, "started");
        }
    }

    /// Gives a team a status of the type `kind`, such as `started`.
    pub fn add_state(&self, team: &str, name: &str, kind: &str) {
        let state = workspace::State {
            team: team.into(),
            name: name.into(),
            kind: kind.into(),
        };
        self.with(|workspace| workspace.states.push(state));
    }

    /// Makes a project of these teams.
    pub fn add_project(&self, name: &str, teams: &[&str]) {
        let project = Project {
            name: name.into(),
            teams: teams.iter().map(|&team| team.into()).collect(),
        };
        self.with(|workspace| workspace.projects.push(project));
    }

    /// Makes a label of one team, or of the workspace.
    pub fn add_label(&self, name: &str, team: Option<&str>) {
        self.with(|workspace| {
            workspace.labels.push(Label {
                name: name.into(),
                team: team.map(Into::into),
            })
        });
    }

    /// Makes an issue in the backlog, and returns its identifier.
    pub fn add_issue(&self, team: &str, title: &str) -> String {
        self.with(|workspace| workspace.add_issue(None, team, title).identifier())
    }

    /// Changes an issue. Its status and project must exist, and labels that don't are made.
    pub fn edit(&self, id: &str, change: impl FnOnce(&mut Issue)) {
        self.with(|workspace| {
            let index = workspace.index(id);
            change(&mut workspace.issues[index]);
            let issue = workspace.issues[index].clone();
            assert!(
                workspace.state_of(&issue).is_some(),
                "{} has no status {}",
                issue.team,
                issue.state
            );
            assert_eq!(
                workspace.project_of(&issue).is_some(),
                issue.project.is_some(),
                "there is no such project"
            );
            for name in &issue.labels {
                if workspace.label_for(&issue, name).is_none() {
                    workspace.labels.push(Label {
                        name: name.clone(),
                        team: None,
                    });
                }
            }
        });
    }

    /// Moves an issue to another team, and returns its new identifier.
    pub fn move_issue(&self, id: &str, team: &str) -> String {
        let number = self.with(|workspace| workspace.next_number(team));
        self.edit(id, |issue| {
            issue.previous_identifiers.push(issue.identifier());
            issue.team = team.into();
            issue.number = number;
        });
        self.issue(id).identifier()
    }

    /// Says that `id` `blocks`, is a `duplicate` of, or is `related` or `similar` to `other`.
    pub fn relate(&self, id: &str, kind: &str, other: &str) {
        self.with(|workspace| {
            let relation = Relation {
                id: workspace.new_uuid(),
                kind: kind.into(),
                issue: workspace.index(id),
                related: workspace.index(other),
            };
            workspace.relations.push(relation);
        });
    }

    /// Stores a file, and gives its address, which needs the same login as the API.
    pub fn upload(&self, bytes: &[u8]) -> String {
        let uploads = &mut self.shared.lock().workspace.uploads;
        uploads.push(bytes.into());
        let path = format!("/uploads/{}", uploads.len() - 1);
        self.url().replace("/graphql", &path)
    }

    /// Makes a team private, so that no token sees it or its issues.
    pub fn hide_team(&self, key: &str) {
        self.with(|workspace| workspace.hidden.push(key.into()));
    }

    /// The issue as it stands.
    pub fn issue(&self, id: &str) -> Issue {
        self.with(|workspace| workspace.issues[workspace.index(id)].clone())
    }

    /// Every issue, oldest first.
    pub fn issues(&self) -> Vec<Issue> {
        self.with(|workspace| workspace.issues.clone())
    }

    /// The identifiers of the issues that block `id`, one for each relation.
    pub fn blockers(&self, id: &str) -> Vec<String> {
        self.with(|workspace| {
            let index = workspace.index(id);
            let blocking = workspace
                .relations
                .iter()
                .filter(|one| one.related == index && one.kind == "blocks");
            blocking
                .map(|relation| workspace.issues[relation.issue].identifier())
                .collect()
        })
    }

    /// Chooses among the behaviours that are in doubt.
    pub fn set_switches(&self, switches: Switches) {
        self.shared.lock().switches = switches;
    }

    /// While down, every request gets a 503.
    pub fn set_down(&self, is_down: bool) {
        self.shared.lock().is_down = is_down;
    }

    /// Allows only so many more requests, of 1,500 an hour. With `None`, the default, they never
    /// run out.
    pub fn set_requests_left(&self, requests: Option<u64>) {
        self.shared.lock().requests_left = requests;
    }

    /// Injects a fault into the next request that has the root field `target`, or into any if that
    /// is `*`.
    pub fn fail(&self, target: &str, fault: Fault) {
        self.fail_times(target, fault, 1);
    }

    /// Like [`fail`](Self::fail), for the next `times` matching requests.
    pub fn fail_times(&self, target: &str, fault: Fault, times: usize) {
        self.shared
            .lock()
            .faults
            .push((target.into(), fault, times));
    }

    /// Withdraws the faults that have not fired yet.
    pub fn clear_faults(&self) {
        self.shared.lock().faults.clear();
    }

    /// What the server has been asked for.
    pub fn counters(&self) -> Counters {
        self.shared.lock().counters
    }

    /// Starts the counters again from zero.
    pub fn reset_counters(&self) {
        self.shared.lock().counters = Counters::default();
    }
}
