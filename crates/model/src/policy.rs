//! The rules that a team sets in its config.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{BranchNames, Budget, KeepArtifacts, LandingMode, Ledger, MergeMethod, Spend, Stage};

/// A team's rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// How many people must approve each layer. Zero is read as one.
    pub approvals: u32,
    /// How many times each task is tried before a person is needed.
    pub max_attempts: u32,
    /// Whether a PR's author gives verdicts, with `/approve` and `/request-changes`.
    pub solo: bool,
    /// The people and teams who are asked for review.
    pub reviewers: Vec<String>,
    /// The only people and teams whose approval counts, for the stages that have any.
    pub approvers: BTreeMap<Stage, Vec<String>>,
    /// The bots whose comments are feedback. Their verdicts never count.
    pub trusted_bots: Vec<String>,
    /// What a change request does to the work that is built on a design or plan.
    pub change_request: ChangeRequestMode,
    /// How long after a change an approval that names no commit must be given, to count for it.
    pub approval_margin_seconds: u64,
    /// How long after a push more checks may still start.
    pub check_grace_seconds: u64,
    /// How long after a push a check is waited for that ran on the head before.
    pub check_wait_seconds: u64,
    /// The names of the checks that count for nothing, in which `*` and `?` are wildcards.
    pub ignore_checks: Vec<String>,
    /// How the branches are named of a ticket that has none yet.
    #[serde(skip_serializing_if = "BranchNames::is_usual")]
    pub branches: BranchNames,
    /// The labels that each PR gets.
    pub labels: Vec<String>,
    /// Whether a ticket lands in one merge.
    pub landing: LandingMode,
    /// How to merge; `None` for the way that leaves trunk cleanest.
    pub merge_method: Option<MergeMethod>,
    /// Which documents a whole landing puts on trunk.
    pub keep_artifacts: KeepArtifacts,
    /// Whether to link the PRs into the forge's own kind of stack.
    pub native_stack: bool,
    /// How long after the newest comment a revision waits, in case more are coming.
    pub settle_seconds: u64,
    /// What one ticket's agents may cost.
    pub ticket_budget: Budget,
    /// What all the agents of one run of qrspi may cost.
    pub run_budget: Budget,
}

/// What a change request does to the work that is built on a design or plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum ChangeRequestMode {
    /// It is thrown away, and built again.
    #[default]
    Reset,
    /// It is brought up to date in place.
    Amend,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            approvals: 1,
            max_attempts: 3,
            solo: false,
            reviewers: Vec::new(),
            approvers: BTreeMap::new(),
            trusted_bots: Vec::new(),
            change_request: ChangeRequestMode::default(),
            approval_margin_seconds: 180,
            check_grace_seconds: 60,
            check_wait_seconds: 600,
            ignore_checks: Vec::new(),
            branches: BranchNames::default(),
            labels: Vec::new(),
            landing: LandingMode::default(),
            merge_method: None,
            keep_artifacts: KeepArtifacts::default(),
            native_stack: false,
            settle_seconds: 0,
            ticket_budget: Budget::PER_TICKET,
            run_budget: Budget::PER_RUN,
        }
    }
}

impl Policy {
    /// Who is asked to review a layer of `stage`.
    pub fn reviewers_of(&self, stage: Stage) -> &[String] {
        match self.approvers.get(&stage) {
            Some(approvers) if !approvers.is_empty() => approvers,
            _ => &self.reviewers,
        }
    }

    /// The US dollars that the ticket's next agent may spend, if this run has spent `in_run`.
    pub fn usd_left(&self, ledger: &Ledger, in_run: Spend) -> f64 {
        let of_ticket = self.ticket_budget.usd - ledger.spend.since(ledger.budget_from).usd;
        of_ticket.min(self.run_budget.usd - in_run.usd).max(0.0)
    }
}
