//! The fields of the query root, the repository, its branches and rules, and the organisation.

use serde_json::{Value, json};

use super::context::View;
use super::values::{NULL, Object, Resolved, filter_allows, list, page, record, time, unknown};
use crate::github::service::accounts::is_bot;
use crate::github::service::{Answer, Refusal};
use crate::github::{Fault, MergeMethod, OWNER, Permission, Protection, REPO};

pub const REPOSITORY_ID: &str = "R_1";

pub fn not_found<T>(what: String) -> Answer<T> {
    Err(Refusal::new(
        "NOT_FOUND",
        format!("Could not resolve to {what}."),
    ))
}

pub fn text<'a>(args: &'a Value, name: &str) -> &'a str {
    args[name].as_str().unwrap_or_default()
}

impl View<'_, '_> {
    /// Resolves the field that the reply will call `key`.
    pub fn field(&self, object: &Object, key: &str, field: &str, args: &Value) -> Answer<Resolved> {
        match object {
            Object::Query | Object::Mutation => self.query(key, field, args),
            Object::Repository => self.repository(field, args),
            Object::Organization => self.organization(field, args),
            Object::Team(slug) => self.team(slug, field, args),
            Object::Ref(name) => self.branch(name, field, args),
            Object::Commit(oid) => self.commit(oid, field),
            Object::Rollup(oid) => self.rollup(oid, field, args),
            Object::Check(index) => self.check(&self.service.ci.checks[*index], field, args),
            Object::Issue(number) => self.issue(&self.service.issues.all[number], field, args),
            Object::Stack(number) => self.stack(*number, field, args),
            Object::Pull(number) => self.pull(self.service.pull(*number), field, args),
            Object::Review(number, index) => {
                self.review(self.service.pull(*number), *index, field, args)
            }
            Object::Comment(number, index) => {
                self.issue_comment(self.service.pull(*number), *index, field)
            }
            Object::Thread(number, index) => {
                self.thread(self.service.pull(*number), *index, field, args)
            }
            Object::ThreadComment(number, thread, index) => {
                self.thread_comment(self.service.pull(*number), *thread, *index, field)
            }
            Object::Record(_, fields) => {
                let value = fields.iter().find(|(name, _)| *name == field);
                value.map_or_else(|| unknown(field), |(_, value)| Ok(value.clone()))
            }
        }
    }

    fn permission(&self) -> Permission {
        self.service.accounts.permission(self.context.viewer)
    }

    fn query(&self, key: &str, field: &str, args: &Value) -> Answer<Resolved> {
        let is_ours = |argument: &str, name: &str| text(args, argument).eq_ignore_ascii_case(name);
        Ok(match field {
            "viewer" => self.account("User", self.context.viewer, self.context.viewer),
            "repository"
                if is_ours("owner", OWNER)
                    && is_ours("name", REPO)
                    && self.permission() > Permission::None =>
            {
                Object::Repository.into()
            }
            "repository" => not_found(format!(
                "a Repository with the name '{}/{}'",
                text(args, "owner"),
                text(args, "name")
            ))?,
            "organization" if is_ours("login", OWNER) => Object::Organization.into(),
            "organization" => not_found(format!(
                "an Organization with the login of '{}'",
                text(args, "login")
            ))?,
            "node" => self.node(text(args, "id"))?.into(),
            "nodes" => self.nodes(key, &args["ids"]),
            "rateLimit" => {
                let allowance = self.context.allowance;
                let cost = &self.context.cost;
                record!("RateLimit",
                    "cost": cost.points(),
                    "nodeCount": cost.nodes,
                    "limit": allowance.limit,
                    "used": allowance.used,
                    "remaining": allowance.remaining(),
                    "resetAt": time(allowance.reset),
                )
            }
            _ => unknown(field)?,
        })
    }

    /// An id that names nothing gives a null in its place, and an error beside the data.
    fn nodes(&self, key: &str, ids: &Value) -> Resolved {
        let mut nodes = Vec::new();
        for (index, id) in ids.as_array().into_iter().flatten().enumerate() {
            match self.node(id.as_str().unwrap_or_default()) {
                Ok(object) => nodes.push(object.into()),
                Err(refusal) => {
                    self.context.report(json!([key, index]), refusal);
                    nodes.push(NULL);
                }
            }
        }
        Resolved::List(nodes)
    }

    fn sees_pull(&self, number: u64) -> bool {
        let is_newest = self
            .service
            .pulls
            .last()
            .is_some_and(|pull| pull.number == number);
        let lagging = is_newest && self.context.has_fault(&Fault::NewPullMissing);
        self.service.has_pull(number) && !lagging
    }

    pub fn node(&self, id: &str) -> Answer<Object> {
        match self.find(id) {
            Some(object) if self.permission() > Permission::None => Ok(object),
            _ => not_found(format!("a node with the global id of '{id}'")),
        }
    }

    /// An id is a prefix for its type, then a key. The key of a part of a PR is the PR's number and
    /// a database id.
    fn find(&self, id: &str) -> Option<Object> {
        let service = self.service;
        let (kind, key) = id.split_once('_')?;
        let part = || {
            let (number, id) = key.split_once('_')?;
            let number = number
                .parse()
                .ok()
                .filter(|&number| self.sees_pull(number))?;
            Some((number, service.pull(number), id.parse::<u64>().ok()?))
        };
        match kind {
            "R" => (id == REPOSITORY_ID).then_some(Object::Repository),
            "O" => Some(Object::Organization),
            "T" => service
                .accounts
                .teams
                .contains_key(key)
                .then(|| Object::Team(key.to_owned())),
            "REF" => service
                .branches
                .contains_key(key)
                .then(|| Object::Ref(key.to_owned())),
            "C" => Some(Object::Commit(key.to_owned())),
            "SCR" => service
                .ci
                .rollup(key)
                .map(|_| Object::Rollup(key.to_owned())),
            "CR" => service
                .ci
                .checks
                .iter()
                .position(|check| key.parse() == Ok(check.id))
                .map(Object::Check),
            "PRS" => service
                .stack(key.parse().ok()?)
                .ok()
                .map(|stack| Object::Stack(stack.number)),
            "PR" => key
                .parse()
                .ok()
                .filter(|&number| self.sees_pull(number))
                .map(Object::Pull),
            "PRR" => {
                let (number, pull, id) = part()?;
                let (index, _) = self.reviews(pull).find(|(_, review)| review.id == id)?;
                Some(Object::Review(number, index))
            }
            "IC" => {
                let (number, pull, id) = part()?;
                let index = pull.comments.iter().position(|comment| comment.id == id)?;
                Some(Object::Comment(number, index))
            }
            "PRRT" => {
                let (number, pull, id) = part()?;
                let index = pull.threads.iter().position(|thread| thread.id == id)?;
                Some(Object::Thread(number, index))
            }
            "PRRC" => {
                let (_, pull, id) = part()?;
                let mut comments =
                    (0..pull.threads.len()).flat_map(|thread| self.thread_comments(pull, thread));
                let (object, _) = comments.find(|(_, comment)| comment.id == id)?;
                Some(object)
            }
            _ => None,
        }
    }

    fn account(&self, type_name: &'static str, login: &str, shown: &str) -> Resolved {
        let Some(account) = self.service.accounts.get(login) else {
            return NULL;
        };
        record!(type_name,
            "id": format!("U_{}", account.id),
            "databaseId": account.id,
            "login": shown,
            "name": NULL,
        )
    }

    /// As an author a bot loses the `[bot]` that it has as the viewer. A deleted account is null.
    pub fn actor(&self, login: &str) -> Resolved {
        match login.strip_suffix("[bot]") {
            Some(slug) => self.account("Bot", login, slug),
            None => self.user(login),
        }
    }

    pub fn user(&self, login: &str) -> Resolved {
        self.account("User", login, login)
    }

    fn organization(&self, field: &str, args: &Value) -> Answer<Resolved> {
        Ok(match field {
            "id" => "O_1".into(),
            "login" => OWNER.into(),
            "team" => self.find(&format!("T_{}", text(args, "slug"))).into(),
            _ => unknown(field)?,
        })
    }

    fn team(&self, slug: &str, field: &str, args: &Value) -> Answer<Resolved> {
        Ok(match field {
            "id" => format!("T_{slug}").into(),
            "slug" => slug.into(),
            "combinedSlug" => format!("{OWNER}/{slug}").into(),
            "members" => page(
                "TeamMemberConnection",
                args,
                self.service.accounts.teams[slug]
                    .iter()
                    .map(|login| self.user(login)),
            )?,
            _ => unknown(field)?,
        })
    }

    pub fn branch_named(&self, name: &str) -> Resolved {
        self.service
            .branches
            .contains_key(name)
            .then(|| Object::Ref(name.to_owned()))
            .into()
    }

    fn repository(&self, field: &str, args: &Value) -> Answer<Resolved> {
        let service = self.service;
        let allows = |method| service.rules.merge_methods.contains(&method).into();
        Ok(match field {
            "id" => REPOSITORY_ID.into(),
            "name" => REPO.into(),
            "nameWithOwner" => format!("{OWNER}/{REPO}").into(),
            "url" => service.web_url().into(),
            "isPrivate" => (!service.accounts.public).into(),
            "defaultBranchRef" => self.branch_named(&service.trunk),
            "ref" => {
                self.branch_named(text(args, "qualifiedName").trim_start_matches("refs/heads/"))
            }
            "object" => Object::Commit(text(args, "oid").to_owned()).into(),
            "viewerPermission" => (!is_bot(self.context.viewer))
                .then(|| self.permission().name().to_uppercase())
                .into(),
            "mergeCommitAllowed" => allows(MergeMethod::Merge),
            "squashMergeAllowed" => allows(MergeMethod::Squash),
            "rebaseMergeAllowed" => allows(MergeMethod::Rebase),
            "deleteBranchOnMerge" => service.rules.auto_delete.into(),
            "hasIssuesEnabled" | "issue" | "issues" | "label" => self.issues(field, args)?,
            "pullRequest" => match args["number"]
                .as_u64()
                .filter(|&number| self.sees_pull(number))
            {
                Some(number) => Object::Pull(number).into(),
                None => not_found(format!(
                    "a PullRequest with the number of {}",
                    args["number"]
                ))?,
            },
            "pullRequests" => self.pull_requests(args)?,
            _ => unknown(field)?,
        })
    }

    fn pull_requests(&self, args: &Value) -> Answer<Resolved> {
        let mut pulls: Vec<_> = self.service.pulls.iter().collect();
        pulls.retain(|pull| {
            filter_allows(&args["headRefName"], &pull.head)
                && filter_allows(&args["baseRefName"], &pull.base)
                && filter_allows(&args["states"], pull.state.name())
                && self.sees_pull(pull.number)
        });
        match text(&args["orderBy"], "field") {
            "UPDATED_AT" => pulls.sort_by_key(|pull| pull.updated_at),
            "COMMENTS" => pulls.sort_by_key(|pull| pull.comments.len()),
            _ => {}
        }
        if args["orderBy"]["direction"] == "DESC" {
            pulls.reverse();
        }
        let objects = pulls.into_iter().map(|pull| Object::Pull(pull.number));
        page("PullRequestConnection", args, objects)
    }

    fn branch(&self, name: &str, field: &str, args: &Value) -> Answer<Resolved> {
        let rules = &self.service.rules;
        let is_trunk = name == self.service.trunk;
        let is_classic = is_trunk && rules.protection == Protection::Classic;
        Ok(match field {
            "id" => format!("REF_{name}").into(),
            "name" => name.into(),
            "prefix" => "refs/heads/".into(),
            "target" => self
                .service
                .branches
                .get(name)
                .cloned()
                .map(Object::Commit)
                .into(),
            "rules" | "refUpdateRule"
                if self.service.switches.rules_are_hidden_from_apps
                    && is_bot(self.context.viewer) =>
            {
                Resolved::Forbidden("Resource not accessible by integration")
            }
            "refUpdateRule"
                if self.service.switches.admins_see_no_update_rule
                    && self.permission() == Permission::Admin =>
            {
                NULL
            }
            "refUpdateRule" => is_classic
                .then(|| self.classic_rule("RefUpdateRule"))
                .into(),
            "branchProtectionRule" if is_classic && self.permission() < Permission::Admin => {
                return Err(Refusal::new(
                    "FORBIDDEN",
                    "Resource not accessible by personal access token",
                ));
            }
            "branchProtectionRule" => is_classic
                .then(|| self.classic_rule("BranchProtectionRule"))
                .into(),
            "rules" => {
                let ruleset = if is_trunk && !is_classic {
                    self.ruleset()
                } else {
                    Vec::new()
                };
                page("RepositoryRuleConnection", args, ruleset)?
            }
            _ => unknown(field)?,
        })
    }

    fn classic_rule(&self, type_name: &'static str) -> Resolved {
        let rules = &self.service.rules;
        let approvals = rules.have_pull_request_rule().then_some(rules.approvals);
        record!(type_name,
            "id": "BPR_1",
            "dismissesStaleReviews": rules.dismiss_stale,
            "requireLastPushApproval": rules.last_push_approval,
            "requiredApprovingReviewCount": approvals,
            "requiredStatusCheckContexts": list(&rules.required_checks),
            "requiresCodeOwnerReviews": !rules.code_owners.is_empty(),
            "requiresConversationResolution": rules.resolved_threads,
            "requiresLinearHistory": rules.linear_history,
            "requiresStrictStatusChecks": rules.up_to_date,
            "requiresSignatures": rules.signatures,
            "requiresCommitSignatures": rules.signatures,
            "lockBranch": rules.restrict_updates,
        )
    }

    fn ruleset(&self) -> Vec<Resolved> {
        let rules = &self.service.rules;
        let name = |method: &MergeMethod| method.name().to_uppercase();
        let pull_request = record!("PullRequestParameters",
            "allowedMergeMethods": list(rules.trunk_merge_methods.iter().map(name)),
            "dismissStaleReviewsOnPush": rules.dismiss_stale,
            "requireCodeOwnerReview": !rules.code_owners.is_empty(),
            "requireLastPushApproval": rules.last_push_approval,
            "requiredApprovingReviewCount": rules.approvals,
            "requiredReviewThreadResolution": rules.resolved_threads,
        );
        let check =
            |name| record!("StatusCheckConfiguration", "context": name, "integrationId": NULL);
        let checks = record!("RequiredStatusChecksParameters",
            "requiredStatusChecks": list(rules.required_checks.iter().map(check)),
            "strictRequiredStatusChecksPolicy": rules.up_to_date,
        );
        let queue =
            record!("MergeQueueParameters", "mergeMethod": rules.merge_queue.as_ref().map(name));
        let all = [
            (rules.have_pull_request_rule(), "PULL_REQUEST", pull_request),
            (rules.have_checks_rule(), "REQUIRED_STATUS_CHECKS", checks),
            (rules.linear_history, "REQUIRED_LINEAR_HISTORY", NULL),
            (rules.signatures, "REQUIRED_SIGNATURES", NULL),
            (rules.restrict_updates, "UPDATE", NULL),
            (
                rules.message_contains.is_some(),
                "COMMIT_MESSAGE_PATTERN",
                NULL,
            ),
            (rules.merge_queue.is_some(), "MERGE_QUEUE", queue),
        ];
        let rule = |(_, kind, parameters): (bool, &str, Resolved)| {
            let id = format!("RRU_{kind}");
            record!("RepositoryRule", "id": id, "type": kind, "parameters": parameters)
        };
        all.into_iter()
            .filter(|(active, ..)| *active)
            .map(rule)
            .collect()
    }
}
