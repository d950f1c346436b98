//! Sums up the review of one layer, and lists what keeps it from being ready.

use qrspi_model::{
    Cause, Feedback, Layer, LayerFacts, LayerName, LayerState, Ledger, Policy, PullRequest,
    Snapshot,
};

use super::approval::{GivenVerdict, Stance, Verdicts};
use super::checks::Checks;
use super::feedback;
use super::trust::{is_writer, same_login};

/// The review of one layer. It is empty where there is no PR that counts.
#[derive(Default)]
pub(crate) struct Review<'a> {
    pub verdicts: Verdicts<'a>,
    /// The approvals that count.
    pub approvals: Vec<GivenVerdict<'a>>,
    /// The feedback that has not been answered.
    pub feedback: Vec<Feedback>,
    pub checks: Checks<'a>,
}

impl Review<'_> {
    pub fn is_approved(&self, policy: &Policy) -> bool {
        self.missing_approvals(policy) == 0 && self.verdicts.requests.is_empty()
    }

    fn missing_approvals(&self, policy: &Policy) -> u32 {
        let given = self.approvals.len().try_into().unwrap_or(u32::MAX);
        policy.approvals.max(1).saturating_sub(given)
    }
}

/// The review of a layer, and what keeps the layer from being ready if it is open.
pub(crate) fn judge<'a>(
    snapshot: &Snapshot,
    ledger: &Ledger,
    record: &Layer,
    facts: &'a LayerFacts,
    state: LayerState,
) -> (Review<'a>, Vec<Cause>) {
    let mut review = Review::default();
    let has_reviews = !matches!(state, LayerState::Building | LayerState::Closed);
    let Some(pr) = facts
        .pr
        .as_ref()
        .filter(|pr| has_reviews && pr.gaps.is_empty())
    else {
        return (review, Vec::new());
    };
    review.verdicts = Verdicts::fold(snapshot, facts, pr);
    review.approvals = review
        .verdicts
        .with(Stance::Approves)
        .filter(|approval| may_approve(snapshot, record.name, approval.login()))
        .copied()
        .collect();
    if state != LayerState::Open {
        return (review, Vec::new());
    }
    review.feedback = feedback::unanswered(&snapshot.policy, ledger, pr, &review.verdicts);
    review.checks = Checks::judge(snapshot, ledger, record, facts, pr);
    let causes = causes(snapshot, ledger, record, pr, &review);
    (review, causes)
}

/// Whether the policy lets the approval of `login` count on `layer`.
pub(crate) fn may_approve(snapshot: &Snapshot, layer: LayerName, login: &str) -> bool {
    let Some(approvers) = snapshot.policy.approvers.get(&layer.stage()) else {
        return true;
    };
    let names_them = |name: &String| match snapshot.teams.get(name) {
        Some(members) => members.iter().any(|member| same_login(member, login)),
        None => same_login(name, login),
    };
    approvers.is_empty() || approvers.iter().any(names_them)
}

fn causes(
    snapshot: &Snapshot,
    ledger: &Ledger,
    record: &Layer,
    pr: &PullRequest,
    review: &Review<'_>,
) -> Vec<Cause> {
    let layer = record.name;
    let mut causes = Vec::new();
    for request in review.verdicts.with(Stance::RequestsChanges) {
        let answered = ledger.handled.contains(&request.comment.id);
        causes.push(Cause::ChangesRequested {
            layer,
            by: request.login().into(),
            answered,
        });
    }
    // Whoever requested changes must approve anyway, so that approval is not asked for twice.
    let missing = review.missing_approvals(&snapshot.policy);
    if missing as usize > causes.len() {
        let from = possible_approvers(snapshot, layer, pr, review);
        let is_alone = from.is_empty() && has_no_other_reviewer(snapshot, pr);
        let lost = review.verdicts.last_lost_approval();
        causes.push(Cause::NeedsApproval {
            layer,
            missing,
            from,
            lost,
        });
        if is_alone {
            causes.push(Cause::SelfReview { layer });
        }
    }
    if record.failing.is_some() {
        causes.push(Cause::ChecksFailed {
            layer,
            names: vec!["its own commands".into()],
        });
    } else if pr.draft {
        causes.push(Cause::Draft { layer });
    }
    for thread in feedback::open_threads(&snapshot.policy, pr) {
        causes.push(Cause::OpenThread {
            layer,
            thread: thread.id.clone(),
            place: thread.place(),
        });
    }
    causes.extend(review.checks.causes.iter().cloned());
    causes
}

/// Those of the policy's reviewers who could still add an approval.
fn possible_approvers(
    snapshot: &Snapshot,
    layer: LayerName,
    pr: &PullRequest,
    review: &Review<'_>,
) -> Vec<String> {
    let can_add_one = |login: &&String| {
        let has_approved = review
            .approvals
            .iter()
            .any(|it| same_login(it.login(), login));
        let is_barred = bars_author(snapshot) && same_login(login, &pr.author.login);
        !has_approved && !is_barred
    };
    let reviewers = snapshot.policy.reviewers_of(layer.stage());
    reviewers.iter().filter(can_add_one).cloned().collect()
}

/// Whether `pr` is the user's own, the user can't approve it, and nobody else has shown up.
fn has_no_other_reviewer(snapshot: &Snapshot, pr: &PullRequest) -> bool {
    let is_users_own = bars_author(snapshot) && pr.author.is_viewer && !pr.author.bot;
    let prs = snapshot.layers.iter().flat_map(|facts| &facts.pr);
    let mut reviewers = prs
        .flat_map(|pr| &pr.reviews)
        .map(|review| &review.comment.author);
    is_users_own
        && pr.requested.is_empty()
        && !reviewers
            .any(|author| is_writer(author) && !same_login(&author.login, &pr.author.login))
}

/// Whether a PR's author has no way to approve it.
fn bars_author(snapshot: &Snapshot) -> bool {
    snapshot.forge.refuses_self_review && !snapshot.policy.solo
}
