//! The kinds of token, and what each lets its account do.

use std::collections::BTreeMap;

/// What a token allows. Its account must have the access too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    /// A classic personal token or an OAuth token, with these scopes.
    Scoped(Vec<String>),
    /// A fine-grained personal token. In a private repository it sees no check runs.
    FineGrained(Grants),
    /// The token of an App's installation.
    App(Grants),
}

/// Permissions by their names in the API, such as `pull_requests`, each `read` or `write`.
pub type Grants = BTreeMap<String, String>;

/// A permission, and whether it must be `write`.
pub(super) type Need = (&'static str, bool);

impl Token {
    /// What `gh auth login` gets when git uses HTTPS.
    pub fn of_gh() -> Self {
        Self::classic("gist read:org repo workflow")
    }

    /// A classic token with these scopes, which have spaces between them.
    pub fn classic(scopes: &str) -> Self {
        Self::Scoped(scopes.split_whitespace().map(str::to_owned).collect())
    }

    /// A fine-grained token with permissions like `contents:write actions:read`.
    pub fn fine_grained(permissions: &str) -> Self {
        Self::FineGrained(grants(permissions))
    }

    /// An App's token with permissions like `contents:write actions:read`.
    pub fn app(permissions: &str) -> Self {
        Self::App(grants(permissions))
    }

    /// Whether it is a token with scopes, and `scope` is not among them.
    pub(super) fn lacks_scope(&self, scope: &str) -> bool {
        matches!(self, Self::Scoped(scopes) if scopes.iter().all(|it| it != scope))
    }

    /// Fails, in GitHub's words, if it has permissions and `need` is not among them.
    pub(super) fn check(&self, (name, must_write): Need) -> Result<(), &'static str> {
        let (grants, refusal) = match self {
            Self::Scoped(_) => return Ok(()),
            Self::FineGrained(it) => (it, "Resource not accessible by personal access token"),
            Self::App(it) => (it, "Resource not accessible by integration"),
        };
        let can_be_granted = name != "checks" || matches!(self, Self::App(_));
        match grants.get(name).map(String::as_str) {
            Some("write") if can_be_granted => Ok(()),
            Some("read") if can_be_granted && !must_write => Ok(()),
            _ => Err(refusal),
        }
    }

    pub(super) fn may_push_workflows(&self) -> bool {
        !self.lacks_scope("workflow") && self.check(("workflows", true)).is_ok()
    }
}

/// Every token may read the metadata.
fn grants(permissions: &str) -> Grants {
    let written = permissions.split_whitespace().chain(["metadata:read"]);
    let pairs = written.map(|it| it.split_once(':').expect("it is written as name:level"));
    pairs.map(|(name, it)| (name.into(), it.into())).collect()
}

/// What reading or calling a GraphQL field needs. The docs have no list for GraphQL, so this is what
/// the matching REST route needs, and what users report.
pub(super) fn needs_of_field(type_name: &str, field: &str, is_issue: bool) -> &'static [Need] {
    match (type_name, field) {
        ("Mutation", _) if is_issue => &[("issues", true)],
        ("Mutation", "mergePullRequest" | "enqueuePullRequest" | "dequeuePullRequest") => {
            &[("contents", true)]
        }
        (
            "Mutation",
            "resolveReviewThread" | "convertPullRequestToDraft" | "markPullRequestReadyForReview",
        ) => &[("pull_requests", true), ("contents", true)],
        ("Mutation", _) => &[("pull_requests", true)],
        ("Repository", "pullRequest" | "pullRequests") | ("PullRequest", "number") => {
            &[("pull_requests", false)]
        }
        ("Repository", "issue" | "issues") => &[("issues", false)],
        ("Repository", "ref" | "object") => &[("contents", false)],
        ("Ref", "branchProtectionRule") => &[("administration", false)],
        ("CheckSuite", "workflowRun") => &[("actions", false)],
        ("Organization", "team") => &[("members", false)],
        _ => &[],
    }
}

/// What a REST route under the repository needs.
pub(super) fn need_of_route(method: &str, route: &[&str]) -> Need {
    let writes = method != "GET";
    match route {
        ["pulls", _, "merge-async", ..] => ("contents", true),
        ["pulls" | "stacks" | "issues", ..] => ("pull_requests", writes),
        ["actions", ..] => ("actions", writes),
        ["commits", _, "status"] => ("statuses", false),
        ["git", ..] => ("contents", writes),
        _ => ("metadata", false),
    }
}
