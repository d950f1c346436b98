//! Finds what the token lacks. Each kind shows its rights in another way, and one does not at all.

use qrspi_model::{Error, NewPr, Obstacle, Oid, PrRef, Result};

use super::GitHub;
use super::error::{ACTIONS_HINT, is_forbidden};
use super::queries::{self, newest_pr, viewer};
use super::routes::Route;

const WORKFLOWS: &str = "a slice that changes a workflow can't be pushed";

/// An App's permissions: the name in the API, the level, the name on the page, and what fails
/// without it if tickets can still land.
const APP_NEEDS: [(&str, &str, &str, Option<&str>); 6] = [
    ("contents", "write", "Contents", None),
    ("pull_requests", "write", "Pull requests", None),
    ("actions", "read", "Actions", None),
    (
        "actions",
        "write",
        "Actions",
        Some("a failed check is not run again"),
    ),
    (
        "checks",
        "read",
        "Checks",
        Some("the checks of other apps can't be read"),
    ),
    (
        "statuses",
        "read",
        "Commit statuses",
        Some("commit statuses can't be read"),
    ),
];

impl GitHub {
    pub(super) fn lacking_rights(&self, trunk: &str, trunk_tip: &Oid) -> Result<Vec<Obstacle>> {
        let mut lacking = match &self.installation {
            Some(installation) => {
                let granted = installation.permissions()?;
                lacking_of_app(|name| granted.get(name).map(String::as_str))
            }
            None => self.lacking_of_token(trunk, trunk_tip)?,
        };
        if !lacking.iter().any(|it| it.is_certain) {
            lacking.extend(self.try_newest_pr()?);
        }
        Ok(lacking)
    }

    fn lacking_of_token(&self, trunk: &str, commit: &Oid) -> Result<Vec<Obstacle>> {
        let mut lacking = Vec::new();
        let runs = self.call(Route::Runs { commit, page: 1 })?;
        if let Some(scopes) = runs.header("x-oauth-scopes") {
            let has = |scope: &str| scopes.split(',').any(|it| it.trim() == scope);
            if !has("repo") && !has("public_repo") {
                let cure = "give it the scope `repo`";
                lacking.push(Obstacle::certain("the token can't write", cure));
            }
            if !has("workflow") {
                let cure = "if tickets are to do that, give the token the scope `workflow`";
                lacking.push(Obstacle::possible(WORKFLOWS, cure));
            }
            return Ok(lacking);
        }
        if runs.status == 403 {
            let what = "the token can't read the jobs of Actions";
            lacking.push(Obstacle::certain(what, ACTIONS_HINT));
        }
        if self.call(Route::Statuses { commit })?.status == 403 {
            let cure = "give the token the permission Commit statuses: read";
            lacking.push(Obstacle::possible("commit statuses can't be read", cure));
        }
        // No PR can go from a branch to itself, so this only shows how it is refused.
        let impossible = NewPr {
            head: trunk.into(),
            base: trunk.into(),
            title: "Check that qrspi can open a PR".into(),
            body: String::new(),
            draft: false,
        };
        if self.open_pr(&impossible).is_err_and(|it| is_forbidden(&it)) {
            let cure = "give the token the permission Pull requests: write";
            lacking.push(Obstacle::certain("the token can't open PRs", cure));
        }
        Ok(lacking)
    }

    /// Reads the repository's newest PR, if it has any, as a ticket's are read.
    fn try_newest_pr(&self) -> Result<Option<Obstacle>> {
        let (owner, repo) = self.names();
        let data = self.query::<queries::NewestPr>(newest_pr::Variables { owner, repo })?;
        let nodes = data.repository.and_then(|it| it.pull_requests.nodes);
        let reference = |pr: newest_pr::NewestPrRepositoryPullRequestsNodes| PrRef {
            number: pr.number.unsigned_abs(),
            id: Some(pr.id),
            url: None,
        };
        let prs: Vec<_> = nodes
            .into_iter()
            .flatten()
            .flatten()
            .map(reference)
            .collect();
        if prs.is_empty() {
            // Even a read of no PRs is refused if the query needs a scope that the token lacks.
            return self.read_no_prs().map(|()| None);
        }
        Ok(self.read_all(&prs)?.into_values().find_map(|pr| {
            let what = format!(
                "PR {} can't be read whole ({})",
                pr.number,
                pr.gaps.join("; ")
            );
            Some(Obstacle::possible(what, pr.cure?))
        }))
    }

    /// The name and address by which GitHub knows a commit to be the App's.
    pub(super) fn bot_identity(&self) -> Result<(String, String)> {
        let viewer = self.query::<queries::Viewer>(viewer::Variables)?.viewer;
        let login = viewer.login;
        let id = viewer
            .database_id
            .ok_or_else(|| Error::failed(format!("GitHub shows no id for {login}")))?;
        let host = self.web.host_str().unwrap_or_default();
        let email = format!("{id}+{login}@users.noreply.{host}");
        Ok((login, email))
    }
}

fn lacking_of_app<'a>(level_of: impl Fn(&str) -> Option<&'a str>) -> Vec<Obstacle> {
    let mut lacking = Vec::new();
    for (name, level, shown, loss) in APP_NEEDS {
        if level_of(name).is_some_and(|granted| granted == level || granted == "write") {
            continue;
        }
        let what = format!("the App lacks the permission {shown}: {level}");
        let cure = "add it in the App's settings, and accept it on the installation's page";
        lacking.push(match loss {
            None => Obstacle::certain(what, cure),
            Some(loss) => Obstacle::possible(format!("{what}, so {loss}"), cure),
        });
    }
    lacking
}
