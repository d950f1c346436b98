//! Gitea, and Forgejo as far as its API is the same.

mod access;
mod checks;
mod connect;
mod convert;
mod issues;
mod merge;
mod read;
mod records;
mod rest;
mod reviews;
mod rules;
mod timeline;
mod write;

use parking_lot::Mutex;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use qrspi_model::{
    Forge, ForgeReader, ForgeTraits, LineComment, MergeOutcome, MergeRequest, NewPr, NewReview,
    Obstacle, Oid, PrChange, PrRef, PullRequest, RecentChanges, Result, Survey, ThreadId,
    TokenSource, TrunkRules,
};

use crate::http::{Api, Transport};
use crate::text::url_encode;
pub(crate) use connect::SERVICE;

const API: Api = Api::new(
    "Gitea",
    "set GITEA_TOKEN to a token from Settings > Applications, with the scopes write:repository, \
     write:issue, read:user and read:organization",
);

/// What [`Gitea::new`] takes.
pub type Settings = crate::Settings<Arc<dyn TokenSource>>;

/// One repository on a Gitea or Forgejo server.
pub struct Gitea {
    transport: Transport,
    tokens: Arc<dyn TokenSource>,
    api_url: String,
    owner: String,
    repo: String,
    viewer: OnceLock<String>,
    page_size: Mutex<Option<usize>>,
    /// Set once Gitea has said that the repository is a person's, and so has no teams.
    is_personal: OnceLock<()>,
    /// Set once Gitea no longer calls the repository empty.
    has_commits: OnceLock<()>,
    /// The heads that a merge found to be behind their base, by PR. Only an administrator can read
    /// that rule.
    behind: Mutex<HashMap<u64, Oid>>,
}

impl Gitea {
    /// Makes a client. Nothing is sent yet.
    pub fn new(settings: Settings) -> Result<Self> {
        let web = settings.web_url()?;
        Ok(Self {
            transport: Transport::new(API, &web, settings.network)?,
            tokens: settings.auth,
            api_url: format!("{}/api/v1", web.as_str().trim_end_matches('/')),
            owner: settings.owner,
            repo: settings.repo,
            viewer: OnceLock::new(),
            page_size: Mutex::default(),
            is_personal: OnceLock::new(),
            has_commits: OnceLock::new(),
            behind: Mutex::default(),
        })
    }

    /// The tokens that this client uses, for git to use too, as the password of any user name.
    pub fn tokens(&self) -> Arc<dyn TokenSource> {
        self.tokens.clone()
    }
}

impl ForgeReader for Gitea {
    fn traits(&self) -> ForgeTraits {
        ForgeTraits {
            has_checks: true,
            moves_approvals: false,
            refuses_self_review: true,
            has_stacks: false,
            resolves_only_on_page: true,
            ..ForgeTraits::default()
        }
    }

    fn read(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, PullRequest>> {
        self.read_all(prs)
            .map_err(|error| error.while_doing("can't read pull requests"))
    }

    fn open_descriptions(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, String>> {
        self.descriptions(prs)
            .map_err(|error| error.while_doing("can't read pull requests"))
    }

    fn recent_changes(&self) -> Result<Option<RecentChanges>> {
        self.recently_changed()
            .map(Some)
            .map_err(|error| error.while_doing("can't read pull requests"))
    }

    fn team_members(&self, team: &str) -> Result<Vec<String>> {
        self.members(team)
            .map_err(|error| error.while_doing(format!("can't list the team {team}")))
    }

    fn find_open(&self, head: &str) -> Result<Option<PrRef>> {
        let open = self
            .open_pulls("")
            .map_err(|error| error.while_doing(format!("can't look for the PR of {head}")))?;
        let is_ours = |pull: &&records::Pull| {
            pull.head.label == head && pull.head.repo_id == pull.base.repo_id
        };
        Ok(open.iter().find(is_ours).map(records::Pull::reference))
    }

    fn is_targeted(&self, branch: &str) -> Result<bool> {
        // Older servers ignore the filter.
        let open = self.open_pulls(&format!("&base_branch={}", url_encode(branch)));
        let open =
            open.map_err(|error| error.while_doing(format!("can't list PRs into {branch}")))?;
        Ok(open.iter().any(|pull| pull.base.label == branch))
    }

    fn survey(&self, trunk: &str) -> Result<Option<Survey>> {
        self.read_survey(trunk)
            .map(Some)
            .map_err(|error| error.while_doing("can't read the repository's settings"))
    }

    fn trunk_rules(&self, trunk: &str) -> Result<TrunkRules> {
        self.read_trunk_rules(trunk)
            .map_err(|error| error.while_doing(format!("can't read the rules of {trunk}")))
    }

    fn counted_approvers(&self, pr: &PrRef) -> Result<Vec<String>> {
        self.official_approvers(pr.number)
            .map_err(|error| error.while_doing(format!("can't read the reviews of #{}", pr.number)))
    }

    fn checks_on(&self, commit: &Oid) -> Result<Vec<String>> {
        let statuses = self.statuses(commit).map_err(|error| {
            error.while_doing(format!("can't list the checks of {}", commit.short()))
        })?;
        Ok(checks::newest(&statuses)
            .into_iter()
            .map(|check| check.name)
            .collect())
    }

    fn try_token(&self, _: &str, _: &Oid) -> Result<Vec<Obstacle>> {
        self.lacking_scopes()
            .map_err(|error| error.while_doing("can't try the token"))
    }

    fn can_write(&self, login: &str) -> Result<bool> {
        let can_write = self
            .roster()
            .and_then(|roster| self.is_writer(&roster, login.trim_start_matches('@')));
        can_write
            .map_err(|error| error.while_doing(format!("can't tell whether {login} can write")))
    }
}

impl Forge for Gitea {
    fn open(&self, new: &NewPr) -> Result<PrRef> {
        self.open_pr(new)
            .map_err(|error| error.while_doing(format!("can't open a PR for {}", new.head)))
    }

    fn update(&self, pr: &PrRef, change: &PrChange) -> Result<()> {
        self.update_pr(pr, change)
            .map_err(|error| error.while_doing(format!("can't update #{}", pr.number)))
    }

    fn comment(&self, pr: &PrRef, thread: Option<&ThreadId>, body: &str) -> Result<()> {
        self.post_comment(pr, thread, body)
            .map_err(|error| error.while_doing(format!("can't comment on #{}", pr.number)))
    }

    fn request_review(&self, pr: &PrRef, reviewers: &[String]) -> Result<()> {
        self.request_reviews(pr, reviewers)
            .map_err(|error| error.while_doing(format!("can't ask for a review of #{}", pr.number)))
    }

    fn merge(&self, request: &MergeRequest) -> Result<MergeOutcome> {
        self.merge_pr(request)
            .map_err(|error| error.while_doing(format!("can't merge #{}", request.pr.number)))
    }

    fn label(&self, pr: &PrRef, labels: &[String]) -> Result<()> {
        self.add_labels(pr, labels)
            .map_err(|error| error.while_doing(format!("can't label #{}", pr.number)))
    }

    fn review(&self, pr: &PrRef, review: &NewReview) -> Result<()> {
        self.review_with(pr, review, &[])
    }

    fn review_with(&self, pr: &PrRef, review: &NewReview, comments: &[LineComment]) -> Result<()> {
        self.submit_review(pr, review, comments)
            .map_err(|error| error.while_doing(format!("can't review #{}", pr.number)))
    }

    fn resolve_thread(&self, pr: &PrRef, thread: &ThreadId) -> Result<()> {
        self.resolve(pr, thread)
            .map_err(|error| error.while_doing(format!("can't resolve a thread of #{}", pr.number)))
    }
}
