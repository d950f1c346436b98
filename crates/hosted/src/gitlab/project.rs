//! The project's settings, and who can write to it.

use std::time::{Duration, Instant};

use qrspi_model::{MergeMethod, Obstacle, PrRef, Result, Survey, TrunkRules};
use serde::Deserialize;
use serde_json::Value;

use super::records::User;
use super::rest::API;
use super::{GitLab, pipelines};
use crate::text::url_encode;

const DEVELOPER: u32 = 30;

/// How long an answer about somebody's access holds: through a sweep, and not much longer.
const CACHE_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
pub(super) struct Project {
    merge_method: String,
    squash_option: String,
    only_allow_merge_if_pipeline_succeeds: Option<bool>,
    /// Absent on the free tier.
    pub merge_trains_enabled: Option<bool>,
}

impl Project {
    /// The project fixes how a merge is made. A request only chooses whether to squash.
    pub fn methods(&self) -> Vec<MergeMethod> {
        let plain = match self.merge_method.as_str() {
            "ff" => MergeMethod::Rebase,
            _ => MergeMethod::Merge,
        };
        match self.squash_option.as_str() {
            "always" => vec![MergeMethod::Squash],
            "never" => vec![plain],
            _ => vec![plain, MergeMethod::Squash],
        }
    }
}

impl GitLab {
    pub(super) fn project(&self) -> Result<Project> {
        match self.fetch(&self.in_project(""))? {
            reply if reply.status == 404 => Err(self.no_project()),
            reply => reply.parse(),
        }
    }

    /// Only this route counts what is inherited from groups.
    fn access_level(&self, user: u64) -> Result<u32> {
        match self.fetch(&self.in_project(&format!("/members/all/{user}")))? {
            reply if reply.status == 404 => Ok(0),
            reply => Ok(reply.parse::<User>()?.access_level),
        }
    }

    pub(super) fn is_writer(&self, user: u64) -> Result<bool> {
        let known = self.writers.lock().get(&user).copied();
        if let Some((can_write, _)) = known.filter(|(_, at)| at.elapsed() < CACHE_LIFETIME) {
            return Ok(can_write);
        }
        let can_write = self.access_level(user)? >= DEVELOPER;
        self.writers
            .lock()
            .insert(user, (can_write, Instant::now()));
        Ok(can_write)
    }

    pub(super) fn user_named(&self, login: &str) -> Result<Option<User>> {
        let name = url_encode(login.trim_start_matches('@'));
        Ok(self
            .fetch(&format!("/users?username={name}"))?
            .parse::<Vec<_>>()?
            .pop())
    }

    pub(super) fn group_members(&self, group: &str) -> Result<Vec<User>> {
        self.pages(&format!(
            "/groups/{}/members/all",
            url_encode(group.trim_start_matches('@'))
        ))
    }

    /// What only a paid tier has, or only some roles may see, is null elsewhere.
    fn if_shown(&self, rest: &str) -> Result<Value> {
        match self.fetch(&self.in_project(rest))? {
            reply if matches!(reply.status, 403 | 404) => Ok(Value::Null),
            reply => Ok(reply.ok()?.json),
        }
    }

    fn required_approvals(&self) -> Result<u32> {
        let rules = self.if_shown("/approval_rules")?;
        let counts = rules.as_array().into_iter().flatten();
        let most = counts
            .filter_map(|rule| rule["approvals_required"].as_u64())
            .max();
        Ok(most.unwrap_or(0).try_into().unwrap_or(u32::MAX))
    }

    pub(super) fn read_trunk_rules(&self) -> Result<TrunkRules> {
        let project = self.project()?;
        let approvals = self.required_approvals()?;
        Ok(TrunkRules {
            methods: project.methods(),
            merge_queue: project.merge_trains_enabled == Some(true),
            approvals,
            may_dismiss_late: approvals > 0,
            ..TrunkRules::default()
        })
    }

    pub(super) fn read_survey(&self, trunk: &str) -> Result<Survey> {
        let project = self.project()?;
        let viewer = self.viewer()?;
        let level = self.access_level(viewer.id)?;
        let mut members: Vec<User> = self.pages(&self.in_project("/members/all"))?;
        members.retain(|it| it.access_level >= DEVELOPER && it.id != viewer.id && !it.bot);
        let protection = self.if_shown(&format!("/protected_branches/{}", url_encode(trunk)))?;
        let lets_us_merge = |grant: &Value| {
            let by_role = grant["access_level"]
                .as_u64()
                .is_some_and(|it| (1..=level.into()).contains(&it));
            by_role || grant["user_id"] == viewer.id || grant["group_id"].is_u64()
        };
        let grants = protection["merge_access_levels"].as_array();
        let mut obstacles = Vec::new();
        if grants.is_some_and(|grants| !grants.iter().any(lets_us_merge)) {
            obstacles.push(Obstacle::certain(
                format!("{} is not allowed to merge into trunk", viewer.username),
                "make the account a Maintainer, or let its role merge into the protected branch",
            ));
        }
        let needs_pipeline = project.only_allow_merge_if_pipeline_succeeds == Some(true);
        Ok(Survey {
            viewer: viewer.username.clone(),
            viewer_is_bot: viewer.bot,
            can_write: level >= DEVELOPER,
            other_writers: members.into_iter().map(|it| it.username).collect(),
            methods: project.methods(),
            required_approvals: self.required_approvals()?,
            required_checks: Vec::from_iter(needs_pipeline.then(|| pipelines::NAME.into())),
            merge_queue: project.merge_trains_enabled == Some(true),
            requires_signatures: self.if_shown("/push_rule")?["reject_unsigned_commits"] == true,
            obstacles,
            ..Survey::default()
        })
    }

    /// It also tries the real query.
    pub(super) fn lacking_scope(&self) -> Result<Vec<Obstacle>> {
        self.read_all(&[PrRef::numbered(1)])?;
        let token = self.fetch("/personal_access_tokens/self")?.json;
        let lacks_it = token["scopes"]
            .as_array()
            .is_some_and(|it| !it.contains(&"api".into()));
        let obstacle = || Obstacle::certain("the token lacks the scope api", API.login_hint);
        Ok(Vec::from_iter(lacks_it.then(obstacle)))
    }
}
