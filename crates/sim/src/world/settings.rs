//! How a world's repository and team are set up.

use qrspi_model::{
    ChangeRequestMode, ForgeTraits, LandingMode, MergeMethod, Policy, Stage, TrunkRules,
};

use super::{Method, Person, Shape};

pub(super) const TRUNK: &str = "main";
pub(super) const TEAM: &str = "org/leads";
pub(super) const GRACE_SECONDS: u64 = 60;
pub(super) const MAX_ATTEMPTS: u32 = 3;

/// What stays the same through a history.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// The kind of forge, and who qrspi is there.
    pub host: Host,
    /// The ticket's pipeline.
    pub shape: Shape,
    /// Whether a layer needs two approvals, not one.
    pub two_approvals: bool,
    /// Whose approval counts for the design.
    pub approvers: Approvers,
    /// Whether the config lists [`Person::Linter`].
    pub trusts_linter: bool,
    /// Where checks run.
    pub ci: Ci,
    /// How the forge merges for qrspi.
    pub method: Method,
    /// Whether the forge points approvals at the new head after a force push, or a merge from the
    /// base.
    pub moves_approvals: bool,
    /// Whether a push or a new base dismisses the approvals of a PR into trunk.
    pub dismisses_stale: bool,
    /// Whether a PR must hold trunk's tip to merge.
    pub up_to_date: bool,
    /// Whether a merged PR's branch is deleted.
    pub auto_delete: bool,
    /// Whether trunk has a merge queue.
    pub queue: bool,
    /// Whether qrspi is told to link its PRs into a native stack.
    pub native_stack: bool,
    /// Whether a ticket lands in one merge.
    pub landing: LandingMode,
    /// What a change request does to later work.
    pub change_request: ChangeRequestMode,
}

/// The kind of forge. qrspi's account is always [`Person::Me`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Host {
    /// A hosted forge, on which qrspi has an account of its own.
    #[default]
    Bot,
    /// A hosted forge, on which qrspi uses the account of a person who can't give verdicts.
    Shared,
    /// The same, with `solo = true`.
    Solo,
    /// A forge that has no checks, rules or stacks, and takes verdicts from anyone.
    Local,
}

/// Whose approval counts for the design.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Approvers {
    /// Any writer's.
    #[default]
    Anyone,
    /// Bob's and Carol's, by name.
    Named,
    /// Bob's and Carol's, as a team.
    Team,
}

/// Where checks run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ci {
    /// Nowhere.
    #[default]
    Absent,
    /// On every PR, and no rule requires them.
    Optional,
    /// On every PR, and trunk requires them.
    Required,
    /// Only on heads pushed to a PR into trunk, which requires them.
    TrunkOnly,
}

impl Settings {
    /// The same, without what a local forge lacks if the forge is one.
    pub fn coherent(self) -> Self {
        let Self {
            host,
            shape,
            two_approvals,
            approvers,
            method,
            landing,
            change_request,
            ..
        } = self;
        if host == Host::Local {
            Self {
                host,
                shape,
                two_approvals,
                approvers,
                method,
                landing,
                change_request,
                ..Self::default()
            }
        } else {
            self
        }
    }

    pub(super) fn approvals(&self) -> usize {
        1 + usize::from(self.two_approvals)
    }

    pub(super) fn policy(&self) -> Policy {
        let approvers = match self.approvers {
            Approvers::Anyone => None,
            Approvers::Named => Some(vec!["bob".into(), "carol".into()]),
            Approvers::Team => Some(vec![TEAM.into()]),
        };
        Policy {
            approvals: self.approvals() as u32,
            max_attempts: MAX_ATTEMPTS,
            solo: self.host == Host::Solo,
            reviewers: if self.host == Host::Bot {
                vec!["alice".into()]
            } else {
                Vec::new()
            },
            approvers: approvers
                .map(|names| (Stage::Design, names))
                .into_iter()
                .collect(),
            trusted_bots: self
                .trusts_linter
                .then(|| Person::Linter.login().into())
                .into_iter()
                .collect(),
            check_grace_seconds: GRACE_SECONDS,
            native_stack: self.native_stack,
            landing: self.landing,
            change_request: self.change_request,
            ..Policy::default()
        }
    }

    pub(super) fn traits(&self) -> ForgeTraits {
        let hosted = self.host != Host::Local;
        ForgeTraits {
            has_checks: hosted,
            moves_approvals: self.moves_approvals,
            refuses_self_review: hosted,
            has_stacks: hosted,
            ..ForgeTraits::default()
        }
    }

    /// Whether the forge merges into trunk only with an approval that it has not dismissed.
    pub(super) fn requires_approval(&self) -> bool {
        self.dismisses_stale && self.host == Host::Bot
    }

    pub(super) fn trunk_rules(&self) -> TrunkRules {
        let method = match self.method {
            Method::Merge => MergeMethod::Merge,
            Method::Squash => MergeMethod::Squash,
        };
        TrunkRules {
            takes_pushes: self.host == Host::Local,
            methods: vec![method],
            merge_queue: self.queue,
            approvals: self.requires_approval().into(),
            ..TrunkRules::default()
        }
    }

    /// Whether `who` can approve or request changes at all.
    pub(super) fn has_verdict(&self, who: Person) -> bool {
        match who {
            Person::Alice | Person::Bob | Person::Carol => true,
            Person::Me => matches!(self.host, Host::Solo | Host::Local),
            Person::Linter | Person::Stranger | Person::UnlistedBot => false,
        }
    }

    /// Whether the approval of `who` counts for `stage`.
    pub(super) fn may_approve(&self, who: Person, stage: Stage) -> bool {
        let open_to_all = stage != Stage::Design || self.approvers == Approvers::Anyone;
        self.has_verdict(who) && (open_to_all || matches!(who, Person::Bob | Person::Carol))
    }
}
