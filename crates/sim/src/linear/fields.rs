//! The fields of each type, and the filtering and paging of connections.

use serde_json::{Value, json};

use super::Switches;
use super::workspace::Workspace;

pub(super) const DEFAULT_PAGE: u64 = 50;
const LARGEST_PAGE: u64 = 250;
/// The one account that is an app.
pub(super) const APP: &str = "robot";

/// A failure's message, from which its code follows.
pub(super) type Answer<T> = Result<T, String>;

/// What a field resolves to. A number is an index into the workspace.
#[derive(Clone)]
pub(super) enum Node {
    Leaf(Value),
    List(Vec<Node>),
    Query,
    Mutation,
    User(String),
    Team(String),
    State(usize),
    Project(usize),
    Label(usize),
    Issue(usize),
    Relation(usize),
    /// A type's name, and fields that take no arguments.
    Record(&'static str, Vec<(&'static str, Node)>),
}

pub(super) fn leaf(value: impl serde::Serialize) -> Node {
    Node::Leaf(json!(value))
}

fn optional(node: Option<Node>) -> Node {
    node.unwrap_or(Node::Leaf(Value::Null))
}

pub(super) fn not_found<T>(kind: &str) -> Answer<T> {
    Err(format!("Entity not found: {kind}"))
}

pub(super) fn invalid<T>() -> Answer<T> {
    Err("Argument Validation Error".into())
}

fn comment((index, (author, body)): (usize, &(String, String))) -> Node {
    let writer = match author.as_str() {
        "customer" => {
            let outsider = Node::Record("ExternalUser", vec![("id", leaf("external-1"))]);
            ("externalUser", outsider)
        }
        _ => ("user", Node::User(author.clone())),
    };
    let created_at = leaf(format!("2020-01-01T00:00:00.{index:03}Z"));
    let fields = vec![("body", leaf(body)), ("createdAt", created_at), writer];
    Node::Record("Comment", fields)
}

/// The workspace, as one account sees it.
pub(super) struct View<'a> {
    pub workspace: &'a Workspace,
    pub viewer: &'a str,
    pub switches: Switches,
}

impl View<'_> {
    /// The visible issue with this UUID or identifier.
    pub fn find(&self, id: &Value) -> Answer<usize> {
        let index = self.workspace.find(id.as_str().unwrap_or_default());
        match index {
            Some(index) if self.shows(index) => Ok(index),
            _ => not_found("Issue"),
        }
    }

    fn shows(&self, issue: usize) -> bool {
        self.workspace.shows(&self.workspace.issues[issue].team)
    }

    pub fn field(&self, node: &Node, field: &str, args: &Value) -> Answer<Node> {
        let all = self.workspace;
        let teams = |keys: &[String]| {
            self.page(
                "TeamConnection",
                args,
                keys.iter()
                    .filter(|key| all.shows(key))
                    .cloned()
                    .map(Node::Team),
            )
        };
        let states = |admits: &dyn Fn(&String) -> bool| {
            let states = (0..all.states.len()).filter(|&index| admits(&all.states[index].team));
            self.page("WorkflowStateConnection", args, states.map(Node::State))
        };
        Ok(match (node, field) {
            (Node::Query, "viewer") => Node::User(self.viewer.into()),
            (Node::Query, "issue") => Node::Issue(self.find(&args["id"])?),
            (Node::Query, "issues") => {
                let is_listed = |index: &usize| {
                    args["includeArchived"] == true || !all.issues[*index].is_archived()
                };
                let issues = (0..all.issues.len())
                    .rev()
                    .filter(|index| self.shows(*index))
                    .filter(is_listed);
                self.page("IssueConnection", args, issues.map(Node::Issue))?
            }
            (Node::Query, "teams") => teams(&all.teams)?,
            (Node::Query, "workflowStates") => states(&|team| all.shows(team))?,
            (Node::Query, "projects") => self.page(
                "ProjectConnection",
                args,
                (0..all.projects.len()).map(Node::Project),
            )?,
            (Node::Query, "issueLabels") => self.page(
                "IssueLabelConnection",
                args,
                (0..all.labels.len()).map(Node::Label),
            )?,
            (Node::User(name), "id") => leaf(format!("user-{name}")),
            (Node::User(name), "displayName") => leaf(name),
            (Node::User(name), "app") => leaf(name == APP),
            (Node::User(name), "guest") => leaf(name == "guest"),
            (Node::Label(_), "isGroup") => leaf(false),
            (Node::Team(key), "id") => leaf(format!("team-{key}")),
            (Node::Team(key), "key") => leaf(key),
            (Node::Team(key), "states") => states(&|team| team == key)?,
            (Node::State(index), "id") => leaf(format!("state-{index}")),
            (Node::State(index), "name") => leaf(&all.states[*index].name),
            (Node::State(index), "type") => leaf(&all.states[*index].kind),
            (Node::State(index), "team") => Node::Team(all.states[*index].team.clone()),
            (Node::Project(index), "id") => leaf(format!("project-{index}")),
            (Node::Project(index), "name") => leaf(&all.projects[*index].name),
            (Node::Project(index), "teams") => teams(&all.projects[*index].teams)?,
            (Node::Label(index), "id") => leaf(format!("label-{index}")),
            (Node::Label(index), "name") => leaf(&all.labels[*index].name),
            (Node::Label(index), "team") => {
                optional(all.labels[*index].team.clone().map(Node::Team))
            }
            (Node::Relation(index), "id") => leaf(&all.relations[*index].id),
            (Node::Relation(index), "type") => leaf(&all.relations[*index].kind),
            (Node::Relation(index), "issue" | "relatedIssue") => {
                let relation = &all.relations[*index];
                let end = if field == "issue" {
                    relation.issue
                } else {
                    relation.related
                };
                if self.shows(end) {
                    Node::Issue(end)
                } else {
                    not_found("Issue")?
                }
            }
            (Node::Issue(index), _) => self.issue(*index, field, args)?,
            (Node::Record(_, fields), _) => optional(
                fields
                    .iter()
                    .find(|(name, _)| *name == field)
                    .map(|one| one.1.clone()),
            ),
            _ => return Err(format!("The simulator does not implement `{field}`.")),
        })
    }

    fn issue(&self, index: usize, field: &str, args: &Value) -> Answer<Node> {
        let all = self.workspace;
        let issue = &self.workspace.issues[index];
        Ok(match field {
            "id" => leaf(&issue.uuid),
            "identifier" => leaf(issue.identifier()),
            "previousIdentifiers" => {
                Node::List(issue.previous_identifiers.iter().map(leaf).collect())
            }
            "number" => leaf(f64::from(issue.number)),
            "title" => leaf(&issue.title),
            "description" => leaf(&issue.description),
            "url" => leaf(format!(
                "https://linear.example/acme/issue/{}",
                issue.identifier()
            )),
            "priority" => leaf(f64::from(issue.priority)),
            "archivedAt" => leaf(issue.is_archived().then_some("2020-01-01T00:00:00.000Z")),
            "trashed" => leaf(issue.trashed.then_some(true)),
            "state" => optional(all.state_of(issue).map(Node::State)),
            "team" => Node::Team(issue.team.clone()),
            "project" => optional(all.project_of(issue).map(Node::Project)),
            "parent" => optional(
                issue
                    .parent
                    .as_ref()
                    .and_then(|parent| all.find(parent))
                    .map(Node::Issue),
            ),
            "assignee" => optional(issue.assignee.clone().map(Node::User)),
            "delegate" => optional(issue.delegate.clone().map(Node::User)),
            "labels" => {
                let labels = issue
                    .labels
                    .iter()
                    .filter_map(|name| all.label_for(issue, name));
                self.page("IssueLabelConnection", args, labels.map(Node::Label))?
            }
            "comments" => {
                let newest_first = issue.comments.iter().enumerate().rev();
                self.page("CommentConnection", args, newest_first.map(comment))?
            }
            "attachments" => {
                let record = |(title, url): &(String, String)| {
                    Node::Record(
                        "Attachment",
                        vec![("title", leaf(title)), ("url", leaf(url))],
                    )
                };
                self.page(
                    "AttachmentConnection",
                    args,
                    issue.attachments.iter().map(record),
                )?
            }
            "relations" | "inverseRelations" => {
                let relations = all.relations.iter().enumerate().filter(|(_, one)| {
                    let (near, far) = if field == "relations" {
                        (one.issue, one.related)
                    } else {
                        (one.related, one.issue)
                    };
                    near == index && (self.switches.hidden_relations_fail || self.shows(far))
                });
                self.page(
                    "IssueRelationConnection",
                    args,
                    relations.map(|(index, _)| Node::Relation(index)),
                )?
            }
            _ => return Err(format!("The simulator does not implement `{field}`.")),
        })
    }

    /// The page that `args` asks for, of the nodes that pass its filter.
    fn page(
        &self,
        type_name: &'static str,
        args: &Value,
        nodes: impl Iterator<Item = Node>,
    ) -> Answer<Node> {
        let first = match args["first"].as_u64() {
            Some(first @ 1..=LARGEST_PAGE) => first as usize,
            None if args["first"].is_null() => DEFAULT_PAGE as usize,
            _ => return invalid(),
        };
        let start = match args["after"].as_str() {
            Some(cursor) => match cursor.strip_prefix(type_name).map(str::parse) {
                Some(Ok(start)) => start,
                _ => return invalid(),
            },
            None => 0,
        };
        let mut nodes = nodes
            .filter(|node| self.passes(node, &args["filter"]))
            .skip(start);
        let page: Vec<_> = nodes.by_ref().take(first).collect();
        let cursor = (!page.is_empty()).then(|| format!("{type_name}{}", start + page.len()));
        let info = vec![
            ("hasNextPage", leaf(nodes.next().is_some())),
            ("endCursor", leaf(cursor)),
        ];
        Ok(Node::Record(
            type_name,
            vec![
                ("nodes", Node::List(page)),
                ("pageInfo", Node::Record("PageInfo", info)),
            ],
        ))
    }

    /// Whether `node` meets every condition in `filter`.
    fn passes(&self, node: &Node, filter: &Value) -> bool {
        let mut conditions = filter.as_object().into_iter().flatten();
        conditions.all(|(key, wanted)| self.meets(node, key, wanted))
    }

    /// Whether `node` meets one condition. Its `key` is an operator, or else the name of a field.
    fn meets(&self, node: &Node, key: &str, wanted: &Value) -> bool {
        let mut each = wanted.as_array().into_iter().flatten();
        match (node, key) {
            (_, "and") => each.all(|filter| self.passes(node, filter)),
            (_, "or") => each.any(|filter| self.passes(node, filter)),
            (Node::Leaf(value), "eq") => value == wanted,
            (Node::Leaf(value), "eqIgnoreCase") => {
                value.as_str().map(str::to_lowercase) == wanted.as_str().map(str::to_lowercase)
            }
            (Node::Leaf(value), "in" | "nin") => {
                let is_same = |one: &Value| {
                    one == value || (one.is_number() && one.as_f64() == value.as_f64())
                };
                each.any(is_same) == (key == "in")
            }
            (Node::List(nodes), "some") => nodes.iter().any(|node| self.passes(node, wanted)),
            (_, "some") => self
                .field(node, "nodes", &Value::Null)
                .is_ok_and(|nodes| self.meets(&nodes, key, wanted)),
            _ => self
                .field(node, key, &json!({"first": LARGEST_PAGE}))
                .is_ok_and(|node| self.passes(&node, wanted)),
        }
    }
}
