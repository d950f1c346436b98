//! GitHub: github.com, Enterprise Cloud on `ghe.com`, and Enterprise Server.

mod actions;
mod app;
mod batch;
mod checks;
mod connect;
mod convert;
mod error;
mod graphql;
mod issues;
mod merge;
mod pages;
mod queries;
mod read;
mod repository;
mod routes;
mod rules;
mod runs;
mod stacks;
mod token;
mod write;

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use qrspi_model::{
    Check, Forge, ForgeReader, ForgeTraits, LineComment, MergeOutcome, MergeRequest, NewPr,
    NewReview, Obstacle, Oid, PrChange, PrRef, PullRequest, RecentChanges, Result, Secret, Survey,
    ThreadId, TokenSource, TrunkRules,
};
use url::Url;

use crate::http::{Api, Credentials, Reply, Transport};
pub(crate) use connect::SERVICE;
pub use issues::Issues;
use routes::{Rest, Route};

const API: Api = Api {
    headers: &[("x-github-api-version", "2022-11-28")],
    reports_rate_limit: error::reports_rate_limit,
    ..Api::new(
        "GitHub",
        "set GH_TOKEN to a token that has not expired, or run `gh auth login`",
    )
};

/// What [`GitHub::new`] takes.
pub type Settings = crate::Settings<Auth>;

/// Who to be on GitHub.
#[derive(Clone)]
pub enum Auth {
    /// Whoever these tokens belong to.
    Token(Arc<dyn TokenSource>),
    /// A GitHub App. Its installation on the repository is found, and its token renewed, as needed.
    App {
        /// The App's id, or its client id.
        id: String,
        /// Its private key, in PEM form.
        key: Secret,
    },
}

/// One repository on GitHub.
pub struct GitHub {
    transport: Arc<Transport>,
    credentials: Arc<dyn Credentials>,
    tokens: Arc<dyn TokenSource>,
    /// Set if the login is an App's.
    installation: Option<Arc<app::Installation>>,
    web: Url,
    graphql_url: String,
    rest: Rest,
    repository_id: OnceLock<String>,
    /// Whether the server's schema has native stacks, once a reply has shown it.
    has_stacks: OnceLock<bool>,
    /// When the server was last probed for stacks without an answer.
    probed_at: Mutex<Option<Instant>>,
    passed_jobs: actions::PassedJobs,
}

impl GitHub {
    /// Makes a client. Nothing is sent yet.
    pub fn new(settings: Settings) -> Result<Self> {
        let web = settings.web_url()?;
        let (root, graphql_url) = api_urls(&web);
        let api = match settings.auth {
            Auth::Token(_) => API,
            Auth::App { .. } => Api {
                login_hint: app::LOGIN_HINT,
                ..API
            },
        };
        let transport = Arc::new(Transport::new(api, &web, settings.network)?);
        let rest = Rest {
            root,
            owner: settings.owner,
            repo: settings.repo,
        };
        let credentials: Arc<dyn Credentials>;
        let tokens: Arc<dyn TokenSource>;
        let mut of_app = None;
        match settings.auth {
            Auth::Token(source) => {
                credentials = Arc::new(source.clone());
                tokens = source;
            }
            Auth::App { id, key } => {
                let installation =
                    app::Installation::new(transport.clone(), rest.clone(), id, &key)?;
                let installation = Arc::new(installation);
                credentials = installation.clone();
                tokens = installation.clone();
                of_app = Some(installation);
            }
        }
        Ok(Self {
            transport,
            credentials,
            tokens,
            installation: of_app,
            web,
            graphql_url,
            rest,
            repository_id: OnceLock::new(),
            has_stacks: OnceLock::new(),
            probed_at: Mutex::default(),
            passed_jobs: actions::PassedJobs::default(),
        })
    }

    /// The tokens that this client uses, for git to use too, as the password of the user
    /// `x-access-token`.
    pub fn tokens(&self) -> Arc<dyn TokenSource> {
        self.tokens.clone()
    }

    /// The last known share, from 0 to 1, that is left of the scarcest rate limit. `None` if none
    /// has been seen.
    pub fn remaining_share(&self) -> Option<f64> {
        self.transport.remaining_share()
    }

    fn call(&self, route: Route<'_>) -> Result<Reply> {
        self.transport
            .send(&self.rest.request(route), &*self.credentials)
    }
}

/// The root of the REST API, and the GraphQL endpoint.
fn api_urls(web: &Url) -> (String, String) {
    let host = web.host_str().unwrap_or_default();
    let host = host
        .strip_prefix("www.")
        .or(host.strip_prefix("api."))
        .unwrap_or(host);
    if host == "github.com" || host.ends_with(".ghe.com") {
        (
            format!("https://api.{host}"),
            format!("https://api.{host}/graphql"),
        )
    } else {
        let server = web.origin().ascii_serialization();
        (format!("{server}/api/v3"), format!("{server}/api/graphql"))
    }
}

impl ForgeReader for GitHub {
    fn traits(&self) -> ForgeTraits {
        ForgeTraits {
            has_checks: true,
            moves_approvals: true,
            refuses_self_review: true,
            has_stacks: self.probe(),
            resolves_only_on_page: false,
            ..ForgeTraits::default()
        }
    }

    fn read(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, PullRequest>> {
        self.read_all(prs)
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
        self.open_from(head)
            .map_err(|error| error.while_doing(format!("can't look for the PR of {head}")))
    }

    fn is_targeted(&self, branch: &str) -> Result<bool> {
        let prs = self
            .open_into(branch)
            .map_err(|error| error.while_doing(format!("can't list PRs into {branch}")))?;
        Ok(prs.total_count > 0)
    }

    fn check_log(&self, check: &Check) -> Result<String> {
        self.log_tail(check)
            .map_err(|error| error.while_doing(format!("can't read the log of {}", check.name)))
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

    fn checks_on(&self, commit: &Oid) -> Result<Vec<String>> {
        self.names_of_checks(commit).map_err(|error| {
            error.while_doing(format!("can't list the checks of {}", commit.short()))
        })
    }

    fn unlisted_checks(&self, commit: &Oid) -> Result<Vec<Check>> {
        self.runs_without_jobs(commit).map_err(|error| {
            error.while_doing(format!("can't list the runs of {}", commit.short()))
        })
    }

    fn try_token(&self, trunk: &str, trunk_tip: &Oid) -> Result<Vec<Obstacle>> {
        self.lacking_rights(trunk, trunk_tip)
            .map_err(|error| error.while_doing("can't try the token"))
    }

    fn allowance(&self) -> Option<f64> {
        self.remaining_share()
    }

    fn can_write(&self, login: &str) -> Result<bool> {
        self.permission(login)
            .map_err(|error| error.while_doing(format!("can't tell whether {login} can write")))
    }
}

impl Forge for GitHub {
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
        let route = Route::AddLabels {
            pr: pr.number,
            labels,
        };
        self.call(route)
            .and_then(Reply::ok)
            .map(drop)
            .map_err(|error| error.while_doing(format!("can't label #{}", pr.number)))
    }

    fn rerun(&self, rerun: &str) -> Result<()> {
        self.rerun_failed(rerun)
            .map_err(|error| error.while_doing("can't run the failed checks again"))
    }

    fn link_stack(&self, prs: &[PrRef]) -> Result<()> {
        self.link(prs)
            .map_err(|error| error.while_doing("can't link the PRs into a stack"))
    }

    fn review(&self, pr: &PrRef, review: &NewReview) -> Result<()> {
        self.review_with(pr, review, &[])
    }

    fn review_with(&self, pr: &PrRef, review: &NewReview, comments: &[LineComment]) -> Result<()> {
        self.submit_review(pr, review, comments)
            .map_err(|error| error.while_doing(format!("can't review #{}", pr.number)))
    }

    fn resolve_thread(&self, pr: &PrRef, thread: &ThreadId) -> Result<()> {
        let resolved = self.mutate::<queries::Resolve>(queries::resolve::Variables {
            thread: thread.0.clone(),
        });
        resolved
            .map(drop)
            .map_err(|error| error.while_doing(format!("can't resolve a thread of #{}", pr.number)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_server_has_its_api_in_its_own_place() {
        for (web, rest, graphql) in [
            (
                "github.com",
                "https://api.github.com",
                "https://api.github.com/graphql",
            ),
            (
                "https://www.github.com/",
                "https://api.github.com",
                "https://api.github.com/graphql",
            ),
            (
                "https://acme.ghe.com",
                "https://api.acme.ghe.com",
                "https://api.acme.ghe.com/graphql",
            ),
            (
                "http://u:p@example.com:81",
                "http://example.com:81/api/v3",
                "http://example.com:81/api/graphql",
            ),
        ] {
            let web = crate::Settings::new(web, "acme", "widgets", ())
                .web_url()
                .unwrap();
            assert_eq!(api_urls(&web), (rest.into(), graphql.into()));
        }
    }
}
