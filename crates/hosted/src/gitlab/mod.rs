//! GitLab. Merge requests are read in batches through GraphQL, and written through REST.

mod connect;
mod convert;
mod merge;
mod pipelines;
mod project;
mod read;
mod records;
mod rest;
mod slashes;
mod verdicts;
mod write;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use qrspi_model::{
    Check, Forge, ForgeReader, ForgeTraits, MergeOutcome, MergeRequest, NewPr, NewReview, Obstacle,
    Oid, PrChange, PrRef, PullRequest, Result, Survey, ThreadId, TokenSource, TrunkRules,
};

pub(crate) use self::connect::SERVICE;
use crate::http::Transport;

/// One project on gitlab.com or a self-managed server.
pub(crate) struct GitLab {
    transport: Transport,
    tokens: Arc<dyn TokenSource>,
    /// The server's front page, with no slash at the end.
    url: String,
    /// The project's whole path, with its groups.
    path: String,
    viewer: OnceLock<records::User>,
    /// By user id, whether they could write when last asked.
    writers: Mutex<HashMap<u64, (bool, Instant)>>,
}

impl ForgeReader for GitLab {
    fn traits(&self) -> ForgeTraits {
        ForgeTraits {
            has_checks: true,
            refuses_self_review: true,
            approvals_name_no_commit: true,
            runs_slash_commands: true,
            ..ForgeTraits::default()
        }
    }

    fn read(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, PullRequest>> {
        let read = self.read_all(prs);
        read.map_err(|error| error.while_doing("can't read merge requests"))
    }

    fn team_members(&self, team: &str) -> Result<Vec<String>> {
        let members = self.group_members(team);
        let members =
            members.map_err(|it| it.while_doing(format!("can't list the group {team}")))?;
        Ok(members.into_iter().map(|user| user.username).collect())
    }

    fn find_open(&self, head: &str) -> Result<Option<PrRef>> {
        let open = self.open_with("source_branch", head)?;
        let ours = open
            .iter()
            .find(|it| it.source_project_id == Some(it.project_id));
        Ok(ours.map(records::Brief::reference))
    }

    fn is_targeted(&self, branch: &str) -> Result<bool> {
        Ok(!self.open_with("target_branch", branch)?.is_empty())
    }

    fn check_log(&self, check: &Check) -> Result<String> {
        let log = self.failed_jobs_log(check);
        log.map_err(|error| error.while_doing("can't read the pipeline's log"))
    }

    fn survey(&self, trunk: &str) -> Result<Option<Survey>> {
        let survey = self.read_survey(trunk).map(Some);
        survey.map_err(|error| error.while_doing("can't read the project's settings"))
    }

    fn trunk_rules(&self, _trunk: &str) -> Result<TrunkRules> {
        let rules = self.read_trunk_rules();
        rules.map_err(|error| error.while_doing("can't read the project's settings"))
    }

    fn checks_on(&self, commit: &Oid) -> Result<Vec<String>> {
        self.pipelines_on(commit)
    }

    fn try_token(&self, _trunk: &str, _trunk_tip: &Oid) -> Result<Vec<Obstacle>> {
        let lacking = self.lacking_scope();
        lacking.map_err(|error| error.while_doing("can't try the token"))
    }

    fn allowance(&self) -> Option<f64> {
        self.transport.remaining_share()
    }

    fn can_write(&self, login: &str) -> Result<bool> {
        self.user_named(login)?
            .map_or(Ok(false), |user| self.is_writer(user.id))
    }
}

impl Forge for GitLab {
    fn open(&self, new: &NewPr) -> Result<PrRef> {
        let opened = self.open_request(new);
        opened.map_err(|it| it.while_doing(format!("can't open a merge request for {}", new.head)))
    }

    fn update(&self, pr: &PrRef, change: &PrChange) -> Result<()> {
        self.change(pr, change).map_err(doing("update", pr))
    }

    fn comment(&self, pr: &PrRef, thread: Option<&ThreadId>, body: &str) -> Result<()> {
        self.post_note(pr, thread, body)
            .map_err(doing("comment on", pr))
    }

    fn request_review(&self, pr: &PrRef, reviewers: &[String]) -> Result<()> {
        self.ask_reviewers(pr, reviewers)
            .map_err(doing("ask for a review of", pr))
    }

    fn merge(&self, request: &MergeRequest) -> Result<MergeOutcome> {
        self.merge_request(request)
            .map_err(doing("merge", &request.pr))
    }

    fn label(&self, pr: &PrRef, labels: &[String]) -> Result<()> {
        let fields = serde_json::json!({"add_labels": labels.join(",")});
        self.edit(pr, fields).map(drop).map_err(doing("label", pr))
    }

    fn rerun(&self, pipeline: &str) -> Result<()> {
        let retried = self.retry_pipeline(pipeline);
        retried.map_err(|error| error.while_doing("can't run the pipeline again"))
    }

    fn review(&self, pr: &PrRef, review: &NewReview) -> Result<()> {
        self.submit_review(pr, review).map_err(doing("review", pr))
    }

    fn resolve_thread(&self, pr: &PrRef, thread: &ThreadId) -> Result<()> {
        self.resolve(pr, thread)
            .map_err(doing("resolve a thread of", pr))
    }
}

fn doing(verb: &str, pr: &PrRef) -> impl FnOnce(qrspi_model::Error) -> qrspi_model::Error {
    let message = format!("can't {verb} !{}", pr.number);
    |error| error.while_doing(message)
}
