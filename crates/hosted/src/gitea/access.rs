//! Who can write to the repository.
//!
//! Gitea tells only an administrator another account's permission. Anyone may list the possible
//! assignees, who are the writers and also, in an organisation, the members of teams that merely
//! read pull requests.

use qrspi_model::{Error, ErrorKind, Obstacle, Result, Survey};
use serde_json::json;

use super::records::{Team, User};
use super::{API, Gitea};
use crate::http::Method;
use crate::text::{team_parts, url_encode};

/// The accounts that may be writers.
pub(super) struct Roster {
    assignees: Vec<String>,
    /// The teams that can write, if there are others whose members are among the assignees too.
    writing_teams: Option<Vec<Team>>,
}

fn is_write(permission: &str) -> bool {
    matches!(permission, "write" | "admin" | "owner")
}

fn includes(users: &[User], login: &str) -> bool {
    users
        .iter()
        .any(|user| user.login.eq_ignore_ascii_case(login))
}

impl Gitea {
    /// The login of the account in use.
    pub(super) fn viewer(&self) -> Result<&str> {
        if let Some(login) = self.viewer.get() {
            return Ok(login);
        }
        let reply = self.fetch("/user")?;
        if reply.status == 403 && reply.mentions("scope") {
            return Err(reply.error().hint(API.login_hint));
        }
        let user: User = self.check_status(reply)?.parse()?;
        Ok(self.viewer.get_or_init(|| user.login))
    }

    pub(super) fn roster(&self) -> Result<Roster> {
        let assignees = self
            .list::<User>(&self.repo_path("/assignees"))?
            .into_iter()
            .map(|user| user.login)
            .collect();
        let teams = self.teams_of_repository()?;
        let (writing, reading): (Vec<_>, Vec<_>) = teams.into_iter().partition(|team| {
            let code = team
                .units_map
                .as_ref()
                .and_then(|units| units.get("repo.code"));
            matches!(team.permission.as_str(), "admin" | "owner")
                || code.is_some_and(|code| is_write(code))
        });
        Ok(Roster {
            assignees,
            writing_teams: (!reading.is_empty()).then_some(writing),
        })
    }

    fn teams_of_repository(&self) -> Result<Vec<Team>> {
        if self.is_personal.get().is_none() {
            let reply = self.fetch(&self.repo_path("/teams"))?;
            if reply.status != 405 {
                return reply.parse();
            }
            self.is_personal.get_or_init(|| ());
        }
        Ok(Vec::new())
    }

    pub(super) fn is_writer(&self, roster: &Roster, login: &str) -> Result<bool> {
        if !roster
            .assignees
            .iter()
            .any(|assignee| assignee.eq_ignore_ascii_case(login))
        {
            return Ok(false);
        }
        let Some(teams) = &roster.writing_teams else {
            return Ok(true);
        };
        let reply = self
            .fetch(&self.repo_path(format!("/collaborators/{}/permission", url_encode(login))))?;
        let is_permission_shown = reply.status != 403;
        if is_permission_shown
            && reply.ok()?.json["permission"]
                .as_str()
                .is_some_and(is_write)
        {
            return Ok(true);
        }
        // That answer leaves out what a team was granted section by section, so such teams are
        // looked at either way.
        let mut saw_every_team = true;
        for team in teams {
            if is_permission_shown && is_write(&team.permission) {
                continue;
            }
            match self.is_member(team, login)? {
                Some(true) => return Ok(true),
                Some(false) => {}
                None => saw_every_team = false,
            }
        }
        if saw_every_team && (is_permission_shown || !self.is_collaborator(login)?) {
            return Ok(false);
        }
        let message =
            "Gitea does not show that to this account; add it to every team that can write here";
        let hint = "for people who are collaborators in their own right, it must also \
            administer the repository";
        Err(Error::refused(message).hint(hint))
    }

    /// Whether `login` is in `team`. `None` if Gitea does not show that to this account.
    fn is_member(&self, team: &Team, login: &str) -> Result<Option<bool>> {
        if team.permission == "owner" {
            let login = url_encode(login);
            let org = url_encode(&self.owner);
            let reply = self.fetch(&format!("/users/{login}/orgs/{org}/permissions"))?;
            return Ok(reply.json["is_owner"].as_bool());
        }
        Ok(self.team(team.id)?.map(|members| includes(&members, login)))
    }

    fn is_collaborator(&self, login: &str) -> Result<bool> {
        let collaborators = self.pages(&self.repo_path("/collaborators"))?;
        Ok(includes(&collaborators, login))
    }

    /// A team's members, which only they and the organisation's owners may see.
    fn team(&self, id: u64) -> Result<Option<Vec<User>>> {
        let path = format!("/teams/{id}/members");
        if matches!(self.fetch(&format!("{path}?limit=1"))?.status, 403 | 404) {
            return Ok(None);
        }
        self.pages(&path).map(Some)
    }

    pub(super) fn members(&self, team: &str) -> Result<Vec<String>> {
        let (org, name) = team_parts(team)?;
        let unseen = || {
            Error::usage("it does not exist, or this account may not see its members")
                .hint("check its name, and add the account to it; or name people in `approvers`")
        };
        let teams = match self.pages::<Team>(&format!("/orgs/{}/teams", url_encode(org))) {
            Err(error) if error.kind == ErrorKind::Refused => return Err(unseen()),
            teams => teams?,
        };
        let team = teams
            .iter()
            .find(|team| team.name.eq_ignore_ascii_case(name))
            .ok_or_else(unseen)?;
        Ok(self
            .team(team.id)?
            .ok_or_else(unseen)?
            .into_iter()
            .map(|user| user.login)
            .collect())
    }

    /// Gitea checks a token's scope before anything else, so an empty write shows it.
    pub(super) fn lacking_scopes(&self) -> Result<Vec<Obstacle>> {
        let mut lacking = Vec::new();
        for path in ["/pulls", "/issues/0/comments"] {
            let reply = self.send(Method::POST, &self.repo_path(path), Some(json!({})))?;
            if reply.status == 403 && reply.mentions("scope") {
                lacking.push(Obstacle::certain(reply.message(), API.login_hint));
            }
        }
        Ok(lacking)
    }

    pub(super) fn read_survey(&self, trunk: &str) -> Result<Survey> {
        let repository = self.repository()?;
        let viewer = self.viewer()?;
        let branch = match self.branch(trunk) {
            // A repository that really is empty has no such branch, and is not waited for.
            Err(error) if repository.empty && error.kind == ErrorKind::Transient => {
                self.await_first_push()?;
                self.branch(trunk)?
            }
            branch => branch?,
        };
        let roster = self.roster()?;
        let protection = self.protection(&repository, &branch)?;
        let mut other_writers = Vec::new();
        for login in roster.assignees.iter().filter(|login| *login != viewer) {
            match self.is_writer(&roster, login) {
                Ok(true) => other_writers.push(login.clone()),
                Err(error) if error.kind != ErrorKind::Refused => return Err(error),
                _ => {}
            }
        }
        let mut obstacles = Vec::new();
        if branch.protected && !branch.user_can_merge {
            obstacles.push(Obstacle::certain(
                format!("{viewer} is not allowed to merge into trunk"),
                "put the account on the rule's list of those who may merge; or merge each ticket \
                 yourself",
            ));
        }
        Ok(Survey {
            obstacles,
            requires_signatures: protection
                .as_ref()
                .is_some_and(|it| it.require_signed_commits),
            viewer: viewer.into(),
            can_write: repository.permissions.push,
            other_writers,
            methods: repository.methods(),
            required_approvals: branch.required_approvals,
            dismisses_stale: protection.is_some_and(|it| it.drops_stale_approvals()),
            required_checks: branch.required_checks().to_vec(),
            ..Survey::default()
        })
    }
}
