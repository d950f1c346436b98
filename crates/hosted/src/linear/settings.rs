//! What the Linear client is told.

use std::sync::Arc;

use qrspi_model::{Progress, TokenSource};

use crate::http::Network;

/// Linear's own GraphQL endpoint.
pub const API_URL: &str = "https://api.linear.app/graphql";

/// What [`Linear::new`](super::Linear::new) takes.
#[derive(Clone)]
pub struct Settings {
    /// The GraphQL endpoint.
    pub url: String,
    /// Who to act as.
    pub auth: Auth,
    /// Which issues are listed, and where new ones go.
    pub scope: Scope,
    /// What the workspace calls each status.
    pub statuses: Statuses,
    /// How to use the network. No call waits more than five seconds for a rate limit, whatever this
    /// allows, and writes are not paced unless it says so.
    pub network: Network,
}

impl Settings {
    /// Settings for all of a workspace on Linear itself, with the default statuses.
    pub fn new(auth: Auth) -> Self {
        Self {
            url: API_URL.into(),
            auth,
            scope: Scope::default(),
            statuses: Statuses::default(),
            network: Network::default(),
        }
    }
}

/// Who to be on Linear. It refuses either kind of token if sent as the other.
#[derive(Clone)]
pub enum Auth {
    /// A personal API key.
    ApiKey(Arc<dyn TokenSource>),
    /// An OAuth access token, of a person or an app.
    OAuth(Arc<dyn TokenSource>),
}

/// The issues that match all that is given, in any letter case. An issue asked for by id need not
/// be among them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// A team's key, such as `ENG`.
    pub team: Option<String>,
    /// A project's name.
    pub project: Option<String>,
    /// A label's name.
    pub label: Option<String>,
}

/// The names of the statuses that qrspi reads and sets, in any letter case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statuses {
    /// Lets work begin. The default is `Selected`.
    pub selected: String,
    /// The default is `Design Review`.
    pub design_review: String,
    /// The default is `Plan Review`.
    pub plan_review: String,
    /// The default is `Code Review`.
    pub code_review: String,
    /// The default is `Done`.
    pub done: String,
}

impl Default for Statuses {
    fn default() -> Self {
        Self {
            selected: "Selected".into(),
            design_review: "Design Review".into(),
            plan_review: "Plan Review".into(),
            code_review: "Code Review".into(),
            done: "Done".into(),
        }
    }
}

impl Statuses {
    pub(super) fn name(&self, progress: Progress) -> &str {
        match progress {
            Progress::DesignReview => &self.design_review,
            Progress::PlanReview => &self.plan_review,
            Progress::CodeReview => &self.code_review,
            Progress::Done => &self.done,
        }
    }

    /// Those of a ticket that is selected or under way.
    pub(super) fn active(&self) -> [&str; 4] {
        [
            &self.selected,
            &self.design_review,
            &self.plan_review,
            &self.code_review,
        ]
    }
}

/// Whether two names differ only in letter case.
pub(super) fn same_name(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}
