//! Reads the review of one PR: whose word counts, what each approval covers, and what is
//! unanswered.

pub(crate) mod approval;
pub(crate) mod checks;
pub(crate) mod feedback;
pub(crate) mod readiness;
pub(crate) mod trunk_rules;
pub(crate) mod trust;
