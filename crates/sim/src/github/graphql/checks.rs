//! The fields of commits and their checks.

use serde_json::Value;

use super::context::View;
use super::values::{NULL, Object, Resolved, page, record, time, unknown};
use crate::github::Outcome;
use crate::github::service::ci::Check;
use crate::github::service::{Answer, refuse};

impl View<'_, '_> {
    pub fn commit(&self, oid: &str, field: &str) -> Answer<Resolved> {
        Ok(match field {
            "id" => format!("C_{oid}").into(),
            "oid" => oid.into(),
            "statusCheckRollup" => self
                .service
                .ci
                .rollup(oid)
                .map(|_| Object::Rollup(oid.to_owned()))
                .into(),
            _ => unknown(field)?,
        })
    }

    pub fn rollup(&self, oid: &str, field: &str, args: &Value) -> Answer<Resolved> {
        let ci = &self.service.ci;
        Ok(match field {
            "id" => format!("SCR_{oid}").into(),
            "state" => ci.rollup(oid).into(),
            "contexts" => page(
                "StatusCheckRollupContextConnection",
                args,
                ci.on(oid).map(|(index, check)| self.listed(index, check)),
            )?,
            _ => unknown(field)?,
        })
    }

    fn listed(&self, index: usize, check: &Check) -> Resolved {
        let permission = match check.is_check_run {
            _ if self.service.accounts.public => "metadata",
            true => "checks",
            false => "statuses",
        };
        self.if_granted((permission, false), Object::Check(index))
    }

    /// Whether the PR that `args` names must pass `check`.
    fn is_required(&self, check: &Check, args: &Value) -> Answer<bool> {
        let service = self.service;
        let mut number = args["pullRequestNumber"]
            .as_u64()
            .filter(|&number| service.has_pull(number));
        if let Some(id) = args["pullRequestId"].as_str()
            && let Object::Pull(by_id) = self.node(id)?
        {
            number = Some(by_id);
        }
        let Some(number) = number else {
            return refuse("A pull request ID or pull request number is required.");
        };
        let is_protected = service.is_protected(service.pull(number));
        Ok(is_protected && service.rules.required_checks.contains(&check.name))
    }

    /// A field of a `CheckRun` or a `StatusContext`.
    pub fn check(&self, check: &Check, field: &str, args: &Value) -> Answer<Resolved> {
        let (conclusion, failure) = match &check.outcome {
            Outcome::Pass => (Some("SUCCESS"), None),
            Outcome::Fail(log) => (Some("FAILURE"), log.lines().next()),
            Outcome::Pending => (None, None),
        };
        Ok(match (field, &check.run) {
            ("id", _) => format!("CR_{}", check.id).into(),
            ("databaseId", _) => check.id.into(),
            ("name" | "context", _) => (&check.name).into(),
            ("status", _) => conclusion.map_or("IN_PROGRESS", |_| "COMPLETED").into(),
            ("conclusion", _) => conclusion.into(),
            ("state", _) => conclusion.unwrap_or("PENDING").into(),
            ("startedAt" | "createdAt", _) => time(check.started_at),
            ("completedAt", _) => time(conclusion.map(|_| check.updated_at)),
            ("title" | "summary" | "targetUrl", _) => NULL,
            ("description", _) => failure.into(),
            ("isRequired", _) => self.is_required(check, args)?.into(),
            ("detailsUrl", Some(run)) => format!(
                "{}/actions/runs/{}/job/{}",
                self.service.web_url(),
                run.id,
                check.id
            )
            .into(),
            ("detailsUrl", None) => NULL,
            ("checkSuite", None) => record!("CheckSuite", "workflowRun": NULL),
            ("checkSuite", Some(run)) => record!("CheckSuite",
                "id": format!("CS_{}", run.id),
                "databaseId": run.id * 2,
                "workflowRun": record!("WorkflowRun",
                    "id": format!("WFR_{}", run.id),
                    "databaseId": run.id,
                    "runAttempt": run.attempt,
                    "event": "pull_request",
                    "workflow": record!("Workflow",
                        "id": format!("W_{}", check.name),
                        "name": &check.name,
                    ),
                ),
            ),
            _ => unknown(field)?,
        })
    }
}
