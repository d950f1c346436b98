//! Leaves out the checks that the policy ignores, and finds those that may yet start.

use qrspi_model::{
    CheckState, ForgeReader, Layer, LayerFacts, Ledger, Oid, Policy, PullRequest, Result, Revision,
    Timestamp,
};
use wildmatch::WildMatch;

use crate::landing::may_be_approved;

/// How many earlier heads of a PR are asked about, in search of one that had checks.
const MAX_HEADS_BACK: usize = 3;

/// The checks that count for nothing.
pub(crate) struct Ignored(Vec<WildMatch>);

impl Ignored {
    pub fn by(policy: &Policy) -> Self {
        let patterns = policy.ignore_checks.iter();
        Self(
            patterns
                .map(|it| WildMatch::new_case_insensitive(it.trim()))
                .collect(),
        )
    }

    /// Takes them out of `pr`. One that its base requires stays, since the forge will not merge
    /// without it.
    pub fn remove_from(&self, pr: &mut PullRequest) {
        let required = &pr.required_checks;
        pr.checks
            .retain(|check| required.contains(&check.name) || !self.matches(&check.name));
    }

    fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }
}

/// Adds to a PR whose checks have all passed the runs of CI that it does not show yet.
pub(crate) fn add_unlisted(
    forge: &dyn ForgeReader,
    policy: &Policy,
    pr: &mut PullRequest,
) -> Result<()> {
    if pr.is_open() && pr.checks.iter().all(|it| it.state == CheckState::Passed) {
        pr.checks.extend(forge.unlisted_checks(&pr.head)?);
        Ignored::by(policy).remove_from(pr);
    }
    Ok(())
}

/// The names of the checks that ran on the last head of a layer's PR that had any. They are looked
/// up only while that could hold an approved layer back.
pub(crate) fn on_earlier_head(
    forge: &dyn ForgeReader,
    policy: &Policy,
    ledger: &Ledger,
    (layer, facts): (&Layer, &LayerFacts),
    now: Timestamp,
) -> Result<Vec<String>> {
    let Some(pr) = facts
        .pr
        .as_ref()
        .filter(|it| it.is_open() && may_be_approved(it))
    else {
        return Ok(Vec::new());
    };
    let landing = ledger.landing.as_ref().filter(|it| it.head == pr.head);
    let latest = layer.latest().filter(|it| it.span.head == pr.head);
    let pushed_at = landing
        .and_then(|it| it.offered_at)
        .or(latest.map(|it| it.at));
    if pushed_at.is_some_and(|at| at.plus(policy.check_wait_seconds) <= now) {
        return Ok(Vec::new());
    }

    let ignored = Ignored::by(policy);
    let of_landing = landing
        .into_iter()
        .flat_map(|it| it.earlier_heads.iter().rev());
    let heads = of_landing.chain(heads_while_open(layer, pr));
    for head in heads.filter(|it| **it != pr.head).take(MAX_HEADS_BACK) {
        let mut names = forge.checks_on(head)?;
        names.retain(|name| !ignored.matches(name));
        if !names.is_empty() {
            return Ok(names);
        }
    }
    Ok(Vec::new())
}

/// The heads that `layer` has had since `pr` was opened, newest first.
fn heads_while_open<'a>(layer: &'a Layer, pr: &PullRequest) -> impl Iterator<Item = &'a Oid> {
    let revisions = &layer.revisions;
    // Within the second of the opening, only a step of the pipeline can be known to have come first.
    let came_first = |(index, revision): (usize, &Revision)| {
        revision.at < pr.opened_at || (revision.at == pr.opened_at && index < layer.steps.len())
    };
    let at_opening = revisions.iter().enumerate().rposition(came_first);
    let since = &revisions[at_opening.unwrap_or(0)..];
    since.iter().rev().map(|revision| &revision.span.head)
}
