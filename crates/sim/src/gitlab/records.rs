//! What the project holds.

/// Each account, with its access level. Its id is its place here, counted from 1.
pub const USERS: [(&str, u32); 4] = [
    ("dev", 40),
    ("reviewer", 40),
    ("second", 30),
    ("stranger", 20),
];

/// The project's settings. The default is the free tier's.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Merges are fast-forwards. Otherwise they make a merge commit.
    pub fast_forward: bool,
    /// Every merge is squashed. Otherwise each merge request chooses.
    pub always_squash: bool,
    /// Each head gets a pipeline, which a merge needs to have passed.
    pub has_ci: bool,
    /// How many of the next pipelines fail.
    pub ci_failures: u32,
    /// Only owners may merge into trunk.
    pub only_owners_merge: bool,
    /// Premium: how many approvals a merge needs.
    pub approvals: usize,
    /// Premium: a retarget, or a push that changes the diff, takes all approvals away.
    pub resets_approvals: bool,
    /// Premium: merges go through a train, which moves when [`super::Project::run_train`] is called.
    pub has_trains: bool,
    /// A change request leaves no system note. It is not known whether every version writes one.
    pub silent_change_requests: bool,
    /// Requests do not see pushes, as when GitLab's background jobs lag.
    pub holds_pushes: bool,
    /// How many of the next merges get a 405 for no reason.
    pub spurious_refusals: u32,
}

/// One merge request.
#[derive(Clone, Debug, Default)]
pub struct MergeRequest {
    /// Its number.
    pub iid: usize,
    /// Its title, which says whether it is a draft.
    pub title: String,
    /// Its description.
    pub description: String,
    /// Who opened it.
    pub author: String,
    /// The branch to merge.
    pub source: String,
    /// The branch to merge it into.
    pub target: String,
    /// `opened`, `closed` or `merged`.
    pub state: &'static str,
    /// The head that was last taken in.
    pub head: String,
    /// When it was opened, in seconds since 1970.
    pub created_at: i64,
    /// Whether its merge is to be squashed.
    pub squash: bool,
    /// Whether it is on the train.
    pub is_on_train: bool,
    /// The merge commit, if its merge made one.
    pub merge_commit: Option<String>,
    /// The commit that it was squashed into, if it was.
    pub squash_commit: Option<String>,
    /// Whose approval stands.
    pub approvers: Vec<String>,
    /// Each reviewer, with their state as GraphQL names it.
    pub reviewers: Vec<(String, &'static str)>,
    /// Its labels.
    pub labels: Vec<String>,
    /// Oldest first.
    pub notes: Vec<Note>,
}

/// A comment, or an event.
#[derive(Clone, Debug, Default)]
pub struct Note {
    /// Its id.
    pub id: usize,
    /// Who wrote or caused it.
    pub author: String,
    /// Its text.
    pub body: String,
    /// Whether it is an event.
    pub system: bool,
    /// When it was made, in seconds since 1970.
    pub at: i64,
    /// The id of its discussion.
    pub discussion: String,
    /// Whether it is resolved, if it is in a thread.
    pub resolved: Option<bool>,
    /// The file and line that it is about.
    pub position: Option<(String, u64)>,
}

/// One run of CI. Its id is its place among all, counted from 1.
#[derive(Clone, Debug)]
pub struct Pipeline {
    /// The commit that it ran on.
    pub sha: String,
    /// Whether it has passed.
    pub passed: bool,
}

impl MergeRequest {
    pub(super) fn is_draft(&self) -> bool {
        let title = self.title.to_lowercase();
        ["draft:", "[draft]", "(draft)"]
            .iter()
            .any(|it| title.starts_with(it))
    }

    pub(super) fn set_review_state(&mut self, login: &str, state: &'static str) {
        for reviewer in self.reviewers.iter_mut().filter(|it| it.0 == login) {
            reviewer.1 = state;
        }
    }
}

pub(super) fn id_of(login: &str) -> usize {
    USERS
        .iter()
        .position(|user| user.0 == login)
        .map_or(0, |place| place + 1)
}

pub(super) fn login_of(id: usize) -> Option<&'static str> {
    Some(USERS.get(id.checked_sub(1)?)?.0)
}

pub(super) fn level_of(login: &str) -> u32 {
    USERS
        .iter()
        .find(|user| user.0 == login)
        .map_or(0, |user| user.1)
}
