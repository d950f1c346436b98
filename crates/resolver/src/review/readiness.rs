//! Sums up the review of one layer, and lists what keeps it from being ready.

use qrspi_model::{
    Cause, Feedback, Found, Hold, LandingMode, Layer, LayerFacts, LayerName, LayerState, Ledger,
    Lost, Policy, PullRequest, Snapshot,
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
    /// The verdicts on the landing's own PR, if there is one and this is its top layer.
    pub own_pr_verdicts: Option<Verdicts<'a>>,
}

impl<'a> Review<'a> {
    /// The verdicts on the PR in which the layer would be merged.
    pub fn landing_verdicts(&self) -> &Verdicts<'a> {
        self.own_pr_verdicts.as_ref().unwrap_or(&self.verdicts)
    }

    pub fn is_approved(&self, policy: &Policy) -> bool {
        self.missing_approvals(policy) == 0 && self.verdicts.requests.is_empty()
    }

    fn missing_approvals(&self, policy: &Policy) -> u32 {
        let given = self.approvals.len().try_into().unwrap_or(u32::MAX);
        policy.approvals.max(1).saturating_sub(given)
    }
}

/// Whether `layer` is approved, or would be if the forge had not dismissed approvals of the same
/// content.
pub(crate) fn is_approved_but_for_restack(
    snapshot: &Snapshot,
    layer: LayerName,
    review: &Review<'_>,
) -> bool {
    let verdicts = &review.verdicts;
    let lapsed = verdicts.with(Stance::LostApproval(Lost::Lapsed));
    let given = verdicts.with(Stance::Approves).chain(lapsed);
    let count = given
        .filter(|it| may_approve(snapshot, layer, it.login()))
        .count();
    count >= snapshot.policy.approvals.max(1) as usize && verdicts.requests.is_empty()
}

/// The review of a layer, and what keeps the layer from being ready if it is open.
pub(crate) fn judge<'a>(
    snapshot: &'a Snapshot,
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
    let counts = |verdict: &&GivenVerdict<'_>| match verdict.stance {
        Stance::Approves => true,
        Stance::LostApproval(Lost::Lapsed) => outlives_dismissal(snapshot, ledger, record.name),
        _ => false,
    };
    let approvals = review.verdicts.latest.iter().filter(counts);
    review.approvals = approvals
        .filter(|approval| may_approve(snapshot, record.name, approval.login()))
        .copied()
        .collect();
    if state != LayerState::Open {
        return (review, Vec::new());
    }

    let policy = &snapshot.policy;
    let own_pr = own_landing_pr(snapshot, ledger, record.name);
    review.feedback = feedback::unanswered(policy, ledger, pr, &review.verdicts);
    review.checks = Checks::judge(snapshot, ledger, record, facts, own_pr.unwrap_or(pr));
    let mut causes = causes(snapshot, ledger, record, pr, &review);
    // What is said on the landing's own PR counts as said on the top layer.
    if let Some(own_pr) = own_pr {
        let verdicts = Verdicts::fold(snapshot, facts, own_pr);
        let mut unanswered = feedback::unanswered(policy, ledger, own_pr, &verdicts);
        // This PR was opened only once the layer's own was approved.
        for comment in &mut unanswered {
            let approval = feedback::approval_of(&review.verdicts, &comment.author);
            let hold = approval.map(feedback::hold_on);
            comment.follows_approval = comment.follows_approval.take().or(hold);
        }
        review.feedback.extend(unanswered);
        review.verdicts.requests.extend(&verdicts.requests);
        causes.extend(change_requests(ledger, record.name, &verdicts));
        causes.extend(open_threads(snapshot, record.name, own_pr));
        review.own_pr_verdicts = Some(verdicts);
    }
    causes.extend(approvals_in_doubt(record, &review));
    causes.extend(
        facts
            .outdated
            .then_some(Cause::Outdated { layer: record.name }),
    );
    causes.extend(review.checks.causes.iter().cloned());
    (review, causes)
}

/// Whether an approval of `layer` still counts when the forge's rules have dismissed it, though the
/// content is the same. It does unless that very PR is to be merged as it is. Trunk's rules are
/// then applied once, to the head that lands.
fn outlives_dismissal(snapshot: &Snapshot, ledger: &Ledger, layer: LayerName) -> bool {
    let is_other = |it: &LayerFacts| it.name != layer && it.found == Found::Alone;
    let is_lone_slice = layer.slice().is_some() && !snapshot.layers.iter().any(is_other);
    ledger.landing.is_some() || (snapshot.policy.landing == LandingMode::Whole && !is_lone_slice)
}

/// The landing's own PR, if that is open and `layer` is its top.
fn own_landing_pr<'a>(
    snapshot: &'a Snapshot,
    ledger: &Ledger,
    layer: LayerName,
) -> Option<&'a PullRequest> {
    ledger.landing.as_ref().filter(|it| it.is_top(layer))?;
    let pr = snapshot.landing.as_ref()?.pr.as_ref()?;
    (pr.is_open() && pr.gaps.is_empty()).then_some(pr)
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
    let mut causes = change_requests(ledger, layer, &review.verdicts);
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
    } else if pr.draft && !record.opened_to_ask {
        causes.push(Cause::Draft { layer });
    }
    causes.extend(open_threads(snapshot, layer, pr));
    causes
}

/// The holds whose approval is still its author's last word, on the layer's PR or the landing's.
fn approvals_in_doubt(record: &Layer, review: &Review<'_>) -> Vec<Cause> {
    let all = review.verdicts.latest.iter();
    let all = all.chain(review.own_pr_verdicts.iter().flat_map(|it| &it.latest));
    let stands = |hold: &&Hold| {
        let theirs = all.clone().filter(|it| same_login(it.login(), &hold.by));
        let last = theirs.max_by_key(|it| it.comment.at);
        last.is_some_and(|it| it.comment.id == hold.approval && it.stance != Stance::Dismissed)
    };
    let cause = |hold: &Hold| Cause::ApprovalInDoubt {
        layer: record.name,
        by: hold.by.clone(),
    };
    record.holds.iter().filter(stands).map(cause).collect()
}

fn change_requests(ledger: &Ledger, layer: LayerName, verdicts: &Verdicts<'_>) -> Vec<Cause> {
    let cause = |request: &GivenVerdict<'_>| Cause::ChangesRequested {
        layer,
        by: request.login().into(),
        answered: ledger.handled.contains(&request.comment.id),
    };
    verdicts.with(Stance::RequestsChanges).map(cause).collect()
}

fn open_threads<'a>(
    snapshot: &'a Snapshot,
    layer: LayerName,
    pr: &'a PullRequest,
) -> impl Iterator<Item = Cause> {
    feedback::open_threads(&snapshot.policy, pr).map(move |thread| Cause::OpenThread {
        layer,
        thread: thread.id.clone(),
        place: thread.place(),
        only_on_page: snapshot.forge.resolves_only_on_page,
    })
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
        && pr.unnamed_requests == 0
        && !reviewers
            .any(|author| is_writer(author) && !same_login(&author.login, &pr.author.login))
}

/// Whether a PR's author has no way to approve it.
fn bars_author(snapshot: &Snapshot) -> bool {
    snapshot.forge.refuses_self_review && !snapshot.policy.solo
}
