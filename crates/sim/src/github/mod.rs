//! A stateful GitHub on loopback, over a real bare repository.
//!
//! [`GitHub`] serves GraphQL, REST and git in the layout of Enterprise Server. A test plays the
//! people through [`User`], sets the repository's [`Rules`], injects a [`Fault`], and looks at the
//! result as a [`PullRequest`]. The behaviour follows GitHub's documentation and its users'
//! reports; where those leave doubt there are [`Switches`].

mod counters;
mod faults;
mod graphql;
mod http;
mod inspect;
mod issues;
mod people;
mod reply;
mod service;
mod settings;
mod tokens;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub use counters::Counters;
pub use faults::{Fault, Limit};
pub use inspect::PullRequest;
pub use people::{Draft, User};
pub use service::ci::{Job, Outcome, Trigger};
pub use service::issues::{Issue, IssueState};
pub use service::records::{Comment, Event, PullState, Review, ReviewState, Thread};
pub use settings::{MergeMethod, Permission, Protection, Rules, Switches};
pub use tokens::{Grants, Token};

use crate::git::{self, Git};
use crate::http::{Server, listen};
use service::Service;

/// The organisation that owns the repository.
pub const OWNER: &str = "acme";
/// The repository's name.
pub const REPO: &str = "widgets";

/// Where the images that people have put in their text are.
const UPLOADS: &str = "/user-attachments/assets/";

/// One simulated GitHub with one private repository, `acme/widgets`. It stops when dropped.
///
/// Every call, like every request, first takes notice of what was pushed since the last one. A call
/// that GitHub would refuse panics with GitHub's message.
pub struct GitHub {
    shared: Shared,
    url: String,
    path: PathBuf,
    _server: Server,
}

/// The service, as shared between the test and the server's threads.
#[derive(Clone)]
struct Shared(Arc<Mutex<Service>>);

impl Shared {
    fn with<T>(&self, call: impl FnOnce(&mut Service) -> T) -> T {
        let mut service = self.0.lock();
        service.catch_up();
        let result = call(&mut service);
        service.write_pull_refs();
        result
    }
}

impl GitHub {
    /// Serves the bare repository at `path`, whose `HEAD` names trunk.
    ///
    /// This changes the repository's config to act as GitHub's does, and adds a `post-receive`
    /// hook, unless there is one, so that pushes straight to the path can be told apart.
    pub fn start(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref().canonicalize()?;
        let git = Git::adopt(&path)?;
        let (listener, url) = listen()?;
        let shared = Shared(Arc::new(Mutex::new(Service::new(git, url.clone()))));
        let served = shared.clone();
        let server = Server::start(listener, move |request| http::route(&served, request))?;
        Ok(Self {
            shared,
            url,
            path,
            _server: server,
        })
    }

    /// Makes a bare repository at `path` with one commit on `main`, and serves it.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        Git::init(path.as_ref())?;
        Self::start(path)
    }

    /// The server's root, `http://127.0.0.1:PORT`. The APIs are at `/api/graphql` and `/api/v3`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Where git reaches the repository over HTTP, with a token as the password.
    pub fn clone_url(&self) -> String {
        format!("{}/{OWNER}/{REPO}.git", self.url)
    }

    /// The bare repository.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The account with this login, made with write access if it is new. A login that ends in
    /// `[bot]` is a bot's.
    pub fn user(&self, login: &str) -> User<'_> {
        let mut service = self.shared.0.lock();
        if service.accounts.get(login).is_none() {
            service.accounts.set(login, Permission::Write);
        }
        User::new(self, login)
    }

    /// Makes an account, or changes its permission.
    pub fn add_user(&self, login: &str, permission: Permission) -> User<'_> {
        self.shared
            .with(|service| service.accounts.set(login, permission));
        User::new(self, login)
    }

    /// Makes a team of the organisation. Members who have no account get one, with write access.
    pub fn add_team(&self, slug: &str, members: &[&str]) {
        let members = members
            .iter()
            .map(|login| self.user(login).login().to_owned())
            .collect();
        self.shared
            .with(|service| service.accounts.teams.insert(slug.to_owned(), members));
    }

    /// Installs a GitHub App that acts as `slug[bot]` with write access, and returns the
    /// installation's id.
    pub fn install_app(&self, app_id: u64, slug: &str) -> u64 {
        self.shared
            .with(|service| service.accounts.install(app_id, slug))
    }

    /// Changes what the token of the account `login` allows. A person's is at first that of `gh`, and
    /// an App's has every permission that qrspi can use.
    pub fn set_token(&self, login: &str, token: Token) {
        self.shared
            .with(|service| service.accounts.tokens.insert(login.into(), token));
    }

    /// Refuses a push that updates more than `limit` refs.
    pub fn limit_pushes(&self, limit: usize) {
        self.shared.with(|service| service.git.limit_pushes(limit));
    }

    /// Stores an image, and gives the address that a comment would have for it.
    pub fn upload(&self, bytes: &[u8]) -> String {
        self.shared.with(|service| {
            service.uploads.push(bytes.into());
            format!("{}{}{}", service.url, UPLOADS, service.uploads.len())
        })
    }

    /// While queued, the runs of triggered workflows show in the Actions API, and have no jobs.
    pub fn queue_runs(&self, queue: bool) {
        self.shared.with(|service| {
            service.ci.shows_waiting = queue;
            service.ci.held = queue;
            service.start_runs();
        });
    }

    /// Has each workflow's new run cancel the one in progress. A push of a PR's base and head
    /// together starts two, and here it is the newer that dies, before it has a job.
    pub fn cancel_in_progress(&self) {
        self.shared
            .with(|service| service.ci.cancels_in_progress = true);
    }

    /// Reports a check run on a PR's head, as an App other than Actions does.
    pub fn set_check_run(&self, number: u64, name: &str, outcome: Outcome) {
        self.shared
            .with(|service| service.report(number, name, outcome, true));
    }

    /// Sets how long installation tokens issued from now on will last. The default is an hour.
    pub fn set_token_lifetime(&self, lifetime: Duration) {
        self.shared
            .with(|service| service.accounts.token_lifetime = lifetime.as_secs().cast_signed());
    }

    /// Expires every installation token issued so far.
    pub fn expire_tokens(&self) {
        self.shared.with(|service| service.accounts.expire_tokens());
    }

    /// Lets every account read the repository.
    pub fn make_public(&self) {
        self.shared.with(|service| service.accounts.public = true);
    }

    /// Sets the repository's merge settings and trunk's protection.
    pub fn set_rules(&self, rules: Rules) {
        self.shared.with(|service| service.rules = rules);
    }

    /// Chooses among the behaviours that are in doubt.
    pub fn set_switches(&self, switches: Switches) {
        self.shared.with(|service| service.switches = switches);
    }

    /// Sets each account's hourly allowance, of GraphQL points and of REST requests. The default is
    /// 5,000.
    pub fn set_rate_limit(&self, limit: u64) {
        self.shared
            .with(|service| service.accounts.hourly_limit = limit);
    }

    /// Adds this much to every request, git's too, as a network would: it holds up no other
    /// request.
    pub fn set_latency(&self, latency: Duration) {
        self.shared.with(|service| service.latency = latency);
    }

    /// Makes mergeability `UNKNOWN` for this many requests after a PR is opened, or its head or
    /// base moves.
    pub fn set_unknown_reads(&self, requests: u32) {
        self.shared.with(|service| service.unknown_reads = requests);
    }

    /// Adds a workflow of one job, whose check is called `name`. It runs when a PR is opened,
    /// pushed to or reopened, unless the PR has a conflict. `decide` runs inside the simulator, so
    /// it must not call back into it.
    pub fn workflow(
        &self,
        name: &str,
        trigger: Trigger,
        decide: impl FnMut(&Job<'_>) -> Outcome + Send + 'static,
    ) {
        self.shared
            .with(|service| service.ci.add_workflow(name, trigger, Box::new(decide)));
    }

    /// Ends every pending job with `outcome`.
    pub fn finish_checks(&self, outcome: Outcome) {
        self.shared
            .with(|service| service.ci.finish(&outcome, service.now));
    }

    /// While held, triggered workflows do not show, so a commit looks as it does in a repository
    /// without CI.
    pub fn hold_checks(&self, hold: bool) {
        self.shared.with(|service| {
            service.ci.held = hold;
            service.start_runs();
        });
    }

    /// Reports a commit status on a PR's head, as a CI service outside Actions does.
    pub fn set_status(&self, number: u64, context: &str, outcome: Outcome) {
        self.shared
            .with(|service| service.report(number, context, outcome, false));
    }

    /// Merges the front of the merge queue, and returns the PRs merged: none if it is empty or the
    /// entry was ejected.
    pub fn advance_queue(&self) -> Vec<u64> {
        self.shared.with(Service::advance_queue)
    }

    /// Ejects a PR from the merge queue, along with those above it in its native stack.
    pub fn eject(&self, number: u64, reason: &str) {
        self.shared.with(|service| service.eject(number, reason));
    }

    /// While held, asynchronous merges stay pending. Otherwise one is pending for one more request
    /// or call.
    pub fn hold_async_merges(&self, hold: bool) {
        self.shared.with(|service| service.async_merges_held = hold);
    }

    /// Makes reviews forget commits that were force-pushed away, as they do once GitHub has
    /// collected those.
    pub fn collect_commits(&self) {
        self.shared.with(Service::collect_commits);
    }

    /// Injects a fault into the next request that matches `target`: the name of a GraphQL field
    /// anywhere in the operation, part of a REST or git path if it starts with `/`, or `*` for any
    /// API request.
    pub fn fail(&self, target: &str, fault: Fault) {
        self.fail_times(target, fault, 1);
    }

    /// Like [`fail`](Self::fail), for the next `times` matching requests.
    pub fn fail_times(&self, target: &str, fault: Fault, times: usize) {
        self.shared
            .with(|service| service.faults.add(target, fault, times));
    }

    /// Withdraws the faults that have not fired yet.
    pub fn clear_faults(&self) {
        self.shared
            .with(|service| service.faults = Default::default());
    }

    /// Makes many branches with one git process. Each is `(name, parent branch)`, and gets one
    /// commit that adds the file `NAME.txt`. A parent may be an earlier entry.
    pub fn seed_branches(&self, branches: &[(impl AsRef<str>, impl AsRef<str>)]) {
        self.shared.with(|service| {
            let edits = branches.iter().map(|(name, parent)| git::Edit {
                branch: name.as_ref(),
                parent: Some(format!("refs/heads/{}", parent.as_ref())),
                path: format!("{}.txt", name.as_ref()),
                text: name.as_ref(),
            });
            service.git.import("seed", edits);
            service.scan_branches(None);
        });
    }

    /// Runs `calls` without asking git for changes before each one, so that opening and reviewing a
    /// thousand PRs takes two git processes. `refs/pull/*` are written at the end.
    pub fn seed<T>(&self, calls: impl FnOnce() -> T) -> T {
        self.shared.with(|service| service.seeding = true);
        let result = calls();
        self.shared.with(|service| service.seeding = false);
        result
    }
}
