//! Small questions about the repository: its settings, its people and its open PRs.

use qrspi_model::{Error, ErrorKind, MergeMethod, PrRef, Result, Survey, TrunkRules};
use serde::Deserialize;

use super::GitHub;
use super::error::incomplete;
use super::graphql::all_nodes;
use super::queries::repository::{
    RepositoryPermission as Permission, RepositoryRepository as Details,
};
use super::queries::{
    self, locate, open_from, open_into, protection, repository, team_members, viewer,
};
use super::routes::Route;
use super::rules::Rules;
use crate::http::paging::next_page;
use crate::text::team_parts;

/// The methods that the repository and a branch's rules both allow, in order of preference.
pub(super) fn methods(details: &Details, rules: &Rules) -> Vec<MergeMethod> {
    let methods = [
        (MergeMethod::Merge, details.merge_commit_allowed),
        (MergeMethod::Squash, details.squash_merge_allowed),
        (MergeMethod::Rebase, details.rebase_merge_allowed),
    ];
    let allowed = methods
        .into_iter()
        .filter(|(method, allowed)| *allowed && !rules.forbidden.contains(method));
    allowed.map(|(method, _)| method).collect()
}

impl GitHub {
    pub(super) fn names(&self) -> (String, String) {
        (self.rest.owner.clone(), self.rest.repo.clone())
    }

    pub(super) fn details(&self, branch: &str) -> Result<Details> {
        let (owner, repo) = self.names();
        let branch = format!("refs/heads/{branch}");
        let data = self.query::<queries::Repository>(repository::Variables {
            owner,
            repo,
            branch,
        })?;
        data.repository.ok_or_else(|| self.no_repository())
    }

    /// The repository's settings, and the rules of `branch`. A branch that does not exist has none.
    pub(super) fn branch(&self, branch: &str) -> Result<(Details, Rules)> {
        let details = self.details(branch)?;
        let Some(found) = &details.ref_ else {
            return Ok((details, Rules::default()));
        };
        let mut results = self.rules(std::slice::from_ref(&found.id));
        let mut rules = results.pop().ok_or_else(incomplete)??;
        if details.viewer_permission == Some(Permission::ADMIN)
            && let Some(rule) = self.protection(branch)?
        {
            rules.add_protection(rule);
        }
        Ok((details, rules))
    }

    /// How a PR stands at this moment.
    pub(super) fn locate(&self, pr: &PrRef) -> Result<locate::Located> {
        let missing = || Error::refused(format!("there is no PR #{}", pr.number));
        let (owner, repo) = self.names();
        let number = i32::try_from(pr.number).map_err(|_| missing())?.into();
        let mut tries = 0;
        loop {
            let variables = locate::Variables {
                owner: owner.clone(),
                repo: repo.clone(),
                number,
            };
            match self.query::<queries::Locate>(variables) {
                // A PR that is known to exist may take a moment to show.
                Err(error) if error.kind == ErrorKind::Refused && pr.id.is_some() && tries < 3 => {
                    self.transport.back_off(tries)?;
                    tries += 1;
                }
                data => {
                    let repository = data?.repository.ok_or_else(|| self.no_repository())?;
                    return repository.pull_request.ok_or_else(missing);
                }
            }
        }
    }

    pub(super) fn node_id(&self, pr: &PrRef) -> Result<String> {
        match &pr.id {
            Some(id) => Ok(id.clone()),
            None => Ok(self.locate(pr)?.id),
        }
    }

    pub(super) fn open_from(&self, head: &str) -> Result<Option<PrRef>> {
        let mut after = None;
        loop {
            let (owner, repo) = self.names();
            let variables = open_from::Variables {
                owner,
                repo,
                head: head.into(),
                after: after.clone(),
            };
            let found = self
                .query::<queries::OpenFrom>(variables)?
                .repository
                .ok_or_else(|| self.no_repository())?;
            let page = found.pull_requests;
            // A fork's branch may have the same name.
            if let Some(pr) = all_nodes(page.nodes)?
                .into_iter()
                .find(|pr| !pr.is_cross_repository)
            {
                return Ok(Some(PrRef {
                    number: pr.number.unsigned_abs(),
                    id: Some(pr.id),
                    url: Some(pr.url),
                }));
            }
            after = next_page(
                page.page_info.has_next_page,
                page.page_info.end_cursor,
                after.as_ref(),
            )?;
            if after.is_none() {
                return Ok(None);
            }
        }
    }

    pub(super) fn open_into(
        &self,
        base: &str,
    ) -> Result<open_into::OpenIntoRepositoryPullRequests> {
        let (owner, repo) = self.names();
        let data = self.query::<queries::OpenInto>(open_into::Variables {
            owner,
            repo,
            base: base.into(),
        })?;
        Ok(data
            .repository
            .ok_or_else(|| self.no_repository())?
            .pull_requests)
    }

    pub(super) fn members(&self, team: &str) -> Result<Vec<String>> {
        let (org, slug) = team_parts(team)?;
        let unseen = || {
            Error::usage("it does not exist, or this token may not see it").hint(
                "check its name, and let the token read the organisation's members \
                    (the scope read:org)",
            )
        };
        let mut members = Vec::new();
        let mut after = None;
        loop {
            let variables = team_members::Variables {
                org: org.into(),
                slug: slug.into(),
                after: after.clone(),
            };
            let data = match self.query::<queries::TeamMembers>(variables) {
                Err(error) if error.kind == ErrorKind::Refused => return Err(unseen()),
                data => data?,
            };
            let page = data
                .organization
                .and_then(|org| org.team)
                .ok_or_else(unseen)?
                .members;
            members.extend(
                all_nodes(page.nodes)?
                    .into_iter()
                    .map(|member| member.login),
            );
            after = next_page(
                page.page_info.has_next_page,
                page.page_info.end_cursor,
                after.as_ref(),
            )?;
            if after.is_none() {
                return Ok(members);
            }
        }
    }

    pub(super) fn permission(&self, login: &str) -> Result<bool> {
        #[derive(Deserialize)]
        struct Access {
            permission: String,
        }

        let reply = self.call(Route::Permission {
            login: login.trim_start_matches('@'),
        })?;
        if reply.status == 404 {
            // Unless it says that there is no such user, it may be the repository that is missing.
            if !reply.mentions("is not a user") {
                self.details("HEAD")?;
            }
            return Ok(false);
        }
        Ok(matches!(
            reply.parse::<Access>()?.permission.as_str(),
            "admin" | "maintain" | "write"
        ))
    }

    pub(super) fn read_survey(&self, trunk: &str) -> Result<Survey> {
        let (details, rules) = self.branch(trunk)?;
        let login = self
            .query::<queries::Viewer>(viewer::Variables)?
            .viewer
            .login;
        let viewer_is_bot = login.ends_with("[bot]");
        let merge_queue = self.has_merge_queue(trunk, &rules)?;
        let writers = self.writers()?;
        let writers_are_hidden = writers.is_none();
        let mut other_writers = writers.unwrap_or_default();
        other_writers.retain(|writer| !writer.eq_ignore_ascii_case(&login));
        let can_write = match &details.viewer_permission {
            Some(Permission::ADMIN | Permission::MAINTAIN | Permission::WRITE) => true,
            Some(_) => false,
            // GitHub does not show an App its permission here.
            None => viewer_is_bot,
        };
        Ok(Survey {
            other_writers,
            viewer: login.trim_end_matches("[bot]").into(),
            viewer_is_bot,
            can_write,
            methods: methods(&details, &rules),
            required_approvals: rules.approvals,
            code_owners: rules.code_owners,
            dismisses_stale: rules.dismisses_stale || rules.last_push,
            writers_are_hidden,
            requires_signatures: rules.signatures,
            obstacles: rules.obstacles(),
            merge_queue,
            required_checks: rules.checks,
        })
    }

    pub(super) fn read_trunk_rules(&self, trunk: &str) -> Result<TrunkRules> {
        let (details, rules) = self.branch(trunk)?;
        Ok(TrunkRules {
            methods: methods(&details, &rules),
            merge_queue: self.has_merge_queue(trunk, &rules)?,
            approvals: rules.approvals,
            code_owners: rules.code_owners,
            ..TrunkRules::default()
        })
    }

    /// A queue that classic protection sets up is not among the `rules`, and shows only on PRs.
    fn has_merge_queue(&self, branch: &str, rules: &Rules) -> Result<bool> {
        if rules.merge_queue {
            return Ok(true);
        }
        let sample = self.open_into(branch)?.nodes.ok_or_else(incomplete)?;
        Ok(sample.iter().flatten().any(|pr| pr.is_merge_queue_enabled))
    }

    /// A branch's classic protection, which only an administrator's token may see.
    fn protection(&self, branch: &str) -> Result<Option<protection::Classic>> {
        let (owner, repo) = self.names();
        let branch = format!("refs/heads/{branch}");
        let variables = protection::Variables {
            owner,
            repo,
            branch,
        };
        Ok(match self.query::<queries::Protection>(variables) {
            Err(error) if error.kind == ErrorKind::Failed => None,
            data => data?
                .repository
                .and_then(|repository| repository.ref_?.branch_protection_rule),
        })
    }

    /// The people who can write. `None` if the token may not list them.
    pub(super) fn writers(&self) -> Result<Option<Vec<String>>> {
        let mut writers = Vec::new();
        for page in 1..=100 {
            let reply = self.call(Route::Writers { page })?;
            if matches!(reply.status, 403 | 404) {
                return Ok(None);
            }
            let people: Vec<serde_json::Value> = reply.parse()?;
            let can_push = people
                .iter()
                .filter(|person| person["permissions"]["push"] == true && person["type"] != "Bot");
            writers
                .extend(can_push.filter_map(|person| person["login"].as_str().map(str::to_owned)));
            if people.len() < 100 {
                break;
            }
        }
        Ok(Some(writers))
    }
}
