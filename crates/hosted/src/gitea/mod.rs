//! Gitea, and Forgejo as far as its API is the same.

mod access;
mod merge;
mod read;
mod records;
mod reviews;
mod write;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use http::Method;
use qrspi_model::{
    Error, ErrorKind, Forge, ForgeReader, ForgeTraits, MergeOutcome, MergeRequest, NewPr,
    NewReview, Oid, PrChange, PrRef, PullRequest, Result, Survey, ThreadId, TokenSource,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::text::escaped;
use crate::transport::{Reply, Request, Service, Transport};

const SERVICE: Service = Service {
    name: "Gitea",
    login_hint: "set GITEA_TOKEN to a token from Settings > Applications, with the scopes write:repository, \
                 write:issue, read:user and read:organization",
};
const PAGE: usize = 50;
const MOST_PAGES: usize = 2_000;
/// How often a repository is read again while its first push is in Gitea's queue. This waits about half a minute.
const FIRST_PUSH_RETRIES: u32 = 17;

/// What [`Gitea::new`] takes.
pub type Settings = crate::Settings<Arc<dyn TokenSource>>;

/// One repository on a Gitea or Forgejo server.
pub struct Gitea {
    transport: Transport,
    tokens: Arc<dyn TokenSource>,
    api: String,
    owner: String,
    repo: String,
    viewer: OnceLock<String>,
    /// Set once Gitea no longer calls the repository empty.
    has_commits: OnceLock<()>,
    /// The heads that a merge found to be behind their base, by PR. Only an administrator can read that rule.
    behind: Mutex<HashMap<u64, Oid>>,
}

impl Gitea {
    /// Makes a client. Nothing is sent yet.
    pub fn new(settings: Settings) -> Result<Self> {
        let web = settings.web_url()?;
        Ok(Self {
            transport: Transport::new(SERVICE, &web, settings.network)?,
            tokens: settings.auth,
            api: format!("{}/api/v1", web.as_str().trim_end_matches('/')),
            owner: settings.owner,
            repo: settings.repo,
            viewer: OnceLock::new(),
            has_commits: OnceLock::new(),
            behind: Mutex::default(),
        })
    }

    /// The tokens that this client uses, for git to use too, as the password of any user name.
    pub fn tokens(&self) -> Arc<dyn TokenSource> {
        self.tokens.clone()
    }

    /// The API's path for `rest` within the repository.
    fn at(&self, rest: impl std::fmt::Display) -> String {
        format!(
            "/repos/{}/{}{rest}",
            escaped(&self.owner),
            escaped(&self.repo)
        )
    }

    fn send(&self, method: Method, path: &str, body: Option<Value>) -> Result<Reply> {
        self.transport.send(
            &Request::new(method, format!("{}{path}", self.api), body),
            &self.tokens,
        )
    }

    fn fetch(&self, path: &str) -> Result<Reply> {
        self.send(Method::GET, path, None)
    }

    /// `reply` if it is a success. A 404 says little, so it is checked for meaning that there is no repository.
    fn accepted(&self, reply: Reply) -> Result<Reply> {
        if reply.status == 404 {
            self.repository()?;
        }
        reply.ok()
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.accepted(self.fetch(path)?)?.parse()
    }

    fn write(&self, method: Method, path: &str, body: Value) -> Result<Reply> {
        self.accepted(self.send(method, path, Some(body))?)
    }

    /// A list that comes whole. An empty one may be written as null.
    fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let reply = self.accepted(self.fetch(path)?)?;
        if reply.text().trim() == "null" {
            Ok(Vec::new())
        } else {
            reply.parse()
        }
    }

    /// Every page of a list. A short page is not the last: the server may cap its size, or hide some of its items.
    fn pages<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let joint = if path.contains('?') { '&' } else { '?' };
        for page in 1..=MOST_PAGES {
            let reply =
                self.accepted(self.fetch(&format!("{path}{joint}limit={PAGE}&page={page}"))?)?;
            let found: Vec<T> = reply.parse()?;
            let is_empty = found.is_empty();
            let total = reply.number("x-total-count");
            items.extend(found);
            let is_past_total = total.is_none_or(|total| (page * PAGE) as u64 >= total);
            if total.is_some_and(|total| items.len() as u64 >= total) || (is_empty && is_past_total)
            {
                return Ok(items);
            }
        }
        Err(Error::failed("Gitea's list has no end"))
    }

    fn repository(&self) -> Result<records::Repository> {
        let reply = self.fetch(&self.at(""))?;
        if reply.status == 404 {
            let message = format!(
                "Gitea has no repository {}/{} that this token can see",
                self.owner, self.repo
            );
            return Err(Error::failed(message)
                .hint("check `forge.url` and the remote's URL, and the account's access"));
        }
        reply.parse()
    }

    /// Waits until Gitea has taken in the first push. Before that, it answers 500 for a branch and 404 for any PR call.
    fn await_first_push(&self) -> Result<()> {
        let mut tries = 0;
        while self.has_commits.get().is_none() && self.repository()?.empty {
            if tries == FIRST_PUSH_RETRIES {
                return Err(Error::new(ErrorKind::Transient, "Gitea still shows the repository as empty")
                    .hint("try again; if it stays so, ask an administrator to look at Gitea's push_update queue"));
            }
            self.transport.back_off(tries)?;
            tries += 1;
        }
        self.has_commits.get_or_init(|| ());
        Ok(())
    }

    fn pull(&self, pr: &PrRef) -> Result<records::Pull> {
        self.get(&self.at(format_args!("/pulls/{}", pr.number)))
    }

    fn open_pulls(&self, filter: &str) -> Result<Vec<records::Pull>> {
        self.await_first_push()?;
        self.pages(&self.at(format_args!("/pulls?state=open&sort=oldest{filter}")))
    }
}

impl ForgeReader for Gitea {
    fn traits(&self) -> ForgeTraits {
        ForgeTraits {
            has_checks: true,
            moves_approvals: false,
            refuses_self_review: true,
            has_stacks: false,
        }
    }

    fn read(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, PullRequest>> {
        self.read_all(prs)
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
        let open = self.open_pulls(&format!("&base_branch={}", escaped(branch)));
        let open =
            open.map_err(|error| error.while_doing(format!("can't list PRs into {branch}")))?;
        Ok(open.iter().any(|pull| pull.base.label == branch))
    }

    fn survey(&self, trunk: &str) -> Result<Option<Survey>> {
        self.look_around(trunk)
            .map(Some)
            .map_err(|error| error.while_doing("can't read the repository's settings"))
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
        self.create(new)
            .map_err(|error| error.while_doing(format!("can't open a PR for {}", new.head)))
    }

    fn update(&self, pr: &PrRef, change: &PrChange) -> Result<()> {
        self.change(pr, change)
            .map_err(|error| error.while_doing(format!("can't update #{}", pr.number)))
    }

    fn comment(&self, pr: &PrRef, thread: Option<&ThreadId>, body: &str) -> Result<()> {
        self.post(pr, thread, body)
            .map_err(|error| error.while_doing(format!("can't comment on #{}", pr.number)))
    }

    fn request_review(&self, pr: &PrRef, reviewers: &[String]) -> Result<()> {
        self.ask(pr, reviewers)
            .map_err(|error| error.while_doing(format!("can't ask for a review of #{}", pr.number)))
    }

    fn merge(&self, request: &MergeRequest) -> Result<MergeOutcome> {
        self.land(request)
            .map_err(|error| error.while_doing(format!("can't merge #{}", request.pr.number)))
    }

    fn review(&self, pr: &PrRef, review: &NewReview) -> Result<()> {
        self.submit(pr, review)
            .map_err(|error| error.while_doing(format!("can't review #{}", pr.number)))
    }

    fn resolve_thread(&self, pr: &PrRef, thread: &ThreadId) -> Result<()> {
        self.resolve(pr, thread)
            .map_err(|error| error.while_doing(format!("can't resolve a thread of #{}", pr.number)))
    }
}
