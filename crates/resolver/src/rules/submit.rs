//! Decides `submit`: the forge is brought up to date wherever it lags behind the ledger.

use qrspi_model::{
    Action, Cause, LayerName, LayerState, Lost, Once, PrState, PullRequest, Reason, Review,
    ReviewState, SubmitStep,
};

use super::{Outcome, land, pending};
use crate::review::approval::Stance;
use crate::review::checks::rerun_key;
use crate::review::trust::is_writer;
use crate::stack::{LayerView, Stack};

pub(crate) fn decide(stack: &Stack<'_>) -> Outcome {
    let mut steps = steps_for_layers(stack);
    steps.extend(step_for_own_pr(stack));
    let has_closed_pr = stack.live().any(|layer| layer.state == LayerState::Closed);
    if steps.is_empty() && !has_closed_pr {
        steps = one_time_steps(stack);
    }
    // A solo reviewer copies the head to approve from the description, so that follows their push.
    let shows_old_head =
        stack.snapshot.policy.solo && stack.open().any(|it| it.layer.was_pushed_to());
    let is_due = !steps.is_empty() || !stack.ledger.outbox.is_empty() || shows_old_head;
    is_due.then_some(Ok(Action::Submit { steps }))
}

fn steps_for_layers(stack: &Stack<'_>) -> Vec<SubmitStep> {
    let mut steps = Vec::new();
    let is_tangled = is_tangled(stack);
    // Above a PR that a person closed, nothing is put right: they may be taking the stack apart.
    for layer in stack
        .live()
        .take_while(|layer| layer.state != LayerState::Closed)
    {
        steps.extend(restore_if_gone(layer));
        // When slices change places, a branch that is still built on this one would make it look
        // merged.
        let is_safe_base =
            |lower: &&LayerView<'_>| !(is_tangled && is_built_on(stack, lower, layer.name));
        let parent = stack.live_below(layer.name).rfind(is_safe_base);
        add_pr_steps(stack, layer, parent, &mut steps);
        // A branch that has moved since its PR merged brings more with its new PR, perhaps the
        // very layers above.
        if layer
            .facts
            .branch
            .as_ref()
            .is_some_and(|tip| *tip != layer.facts.span.head)
        {
            break;
        }
    }
    steps
}

/// What a landing that has a PR of its own lacks.
fn step_for_own_pr(stack: &Stack<'_>) -> Option<SubmitStep> {
    let landing = stack.ledger.landing.as_ref()?;
    let branch = landing.own_branch(stack.ledger)?;
    stack.live().next()?;
    if landing.pr.is_none() {
        return landing
            .offered_at
            .map(|_| SubmitStep::OpenLanding { branch });
    }
    let offered = stack.offered()?;
    (offered.pr.base != stack.trunk_name()).then(|| SubmitStep::Retarget {
        pr: offered.pr_ref.clone(),
        base: stack.trunk_name().into(),
    })
}

/// Whether the PR of `layer` belongs on trunk, since it holds the head of a landing or is about to.
fn carries_landing(stack: &Stack<'_>, layer: &LayerView<'_>) -> bool {
    let is_there = |pr: &PullRequest| pr.base == stack.trunk_name();
    stack.ledger.landing.as_ref().is_some_and(|landing| {
        let has_begun =
            landing.offered_at.is_some() || layer.facts.pr.as_ref().is_some_and(is_there);
        landing.is_top(layer.name) && landing.route.uses_top_pr() && has_begun
    })
}

/// Whether some layer was built on another than the one that is now below it.
fn is_tangled(stack: &Stack<'_>) -> bool {
    stack.layers.windows(2).any(|pair| {
        let on = pair[1].record.latest().and_then(|latest| latest.on);
        on != Some(pair[0].name)
    })
}

/// Whether the commits of `layer` are on top of those of `other`, directly or not.
fn is_built_on(stack: &Stack<'_>, layer: &LayerView<'_>, other: LayerName) -> bool {
    let recorded_parent = |name: &LayerName| stack.ledger.layer(*name)?.latest()?.on;
    let chain = std::iter::successors(recorded_parent(&layer.name), recorded_parent);
    chain.take(stack.layers.len()).any(|name| name == other)
}

fn restore_if_gone(layer: &LayerView<'_>) -> Option<SubmitStep> {
    let restore = || SubmitStep::Restore {
        layer: layer.name,
        head: layer.facts.span.head.clone(),
    };
    layer.facts.branch.is_none().then(restore)
}

fn add_pr_steps(
    stack: &Stack<'_>,
    layer: &LayerView<'_>,
    parent: Option<&LayerView<'_>>,
    steps: &mut Vec<SubmitStep>,
) {
    let base = match parent {
        Some(parent) if !carries_landing(stack, layer) => &parent.branch,
        _ => stack.trunk_name(),
    };
    let known_pr = layer.record.pr.as_ref().zip(layer.facts.pr.as_ref());
    match known_pr {
        Some((_, pr)) if pr.is_open() && pr.base == base => {}
        Some((pr_ref, pr)) if pr.is_open() => {
            steps.push(SubmitStep::Retarget {
                pr: pr_ref.clone(),
                base: base.into(),
            });
        }
        Some((pr_ref, pr)) if pr.state == PrState::BaseDeleted => {
            // A PR reopens only onto the base that it had. Cleanup deletes that branch again.
            let old_base = stack.layers.iter().find(|lower| lower.branch == pr.base);
            if let Some(old_base) = old_base.filter(|lower| lower.state != LayerState::Building) {
                steps.extend(restore_if_gone(old_base));
            }
            steps.push(SubmitStep::Reopen {
                layer: layer.name,
                pr: pr_ref.clone(),
            });
        }
        // A PR that was merged into a dead branch is replaced at once, since until then the
        // layer's head can't move.
        _ if known_pr.is_some() || pending::is_reviewable(stack, layer) => {
            steps.push(SubmitStep::Open {
                layer: layer.name,
                base: base.into(),
                draft: layer.record.is_draft(),
                reviewers: stack
                    .snapshot
                    .policy
                    .reviewers_of(layer.name.stage())
                    .to_vec(),
            });
        }
        _ => {}
    }
}

/// The steps that are done only once, and have not been. Their keys are stored, and never change.
fn one_time_steps(stack: &Stack<'_>) -> Vec<SubmitStep> {
    let mut steps = Vec::new();
    let mut add = |key: String, what: Once| {
        if !stack.ledger.once.contains_key(&key) {
            steps.push(SubmitStep::Once { key, what });
        }
    };
    for open in stack.open() {
        for lapsed in open
            .layer
            .review
            .verdicts
            .with(Stance::LostApproval(Lost::Lapsed))
        {
            let approvals = &open.layer.review.approvals;
            if approvals
                .iter()
                .any(|it| it.comment.id == lapsed.comment.id)
            {
                continue;
            }
            let ask = Once::AskAgain {
                pr: open.pr_ref.clone(),
                reviewer: lapsed.login().into(),
            };
            add(format!("ask-{}", lapsed.comment.id.0), ask);
        }
    }
    for (key, what) in ask_for_early_approvals(stack) {
        add(key, what);
    }
    for open in stack.open() {
        let reruns = &open.layer.review.checks.reruns;
        if !reruns.is_empty() && open.layer.record.failing.is_none() {
            let offered = stack
                .offered()
                .filter(|it| it.landing.is_top(open.layer.name));
            add(
                rerun_key(offered.map_or(open.pr, |offered| offered.pr)),
                Once::Rerun {
                    reruns: reruns.clone(),
                },
            );
        }
    }
    if let Some((key, ask)) = ask_for_landing(stack) {
        add(key, ask);
    }
    if needs_linking(stack) {
        let prs: Vec<_> = stack.open().map(|open| open.pr_ref.clone()).collect();
        let numbers: Vec<_> = prs.iter().map(|pr| pr.number.to_string()).collect();
        add(format!("link-{}", numbers.join("-")), Once::Link { prs });
    }
    steps
}

/// Where approvals name no commit, the forge goes on showing one that no longer counts. So its
/// author is told, and asked again.
fn ask_for_early_approvals(stack: &Stack<'_>) -> Vec<(String, Once)> {
    let snapshot = stack.snapshot;
    let margin = snapshot.policy.approval_margin_seconds;
    let mut asks = Vec::new();
    for open in stack
        .open()
        .filter(|_| snapshot.forge.approvals_name_no_commit)
    {
        for early in open
            .layer
            .review
            .verdicts
            .with(Stance::LostApproval(Lost::Changed))
        {
            let pr = open.pr_ref.clone();
            let id = &early.comment.id.0;
            let reviewer = early.login().to_owned();
            let text = format!(
                "The approval of {reviewer} does not count: it was not given at least {margin} \
                 seconds after the last change. Please look again, revoke it, and approve anew."
            );
            asks.push((
                format!("early-{id}"),
                Once::Tell {
                    pr: pr.clone(),
                    text,
                },
            ));
            asks.push((format!("ask-{id}"), Once::AskAgain { pr, reviewer }));
        }
    }
    asks
}

/// Asks for what trunk's rules lack, unless the head is about to be replaced or may well be.
fn ask_for_landing(stack: &Stack<'_>) -> Option<(String, Once)> {
    let offered = stack.offered()?;
    let mut ask = None;
    for cause in stack.live().flat_map(|layer| &layer.causes) {
        match cause {
            Cause::NeedsLandingApproval { why, from, .. } => ask = Some((why, from)),
            Cause::ChecksFailed { .. } => return None,
            _ if cause.reason() != Reason::Checks => return None,
            _ => {}
        }
    }
    let (why, from) = ask.filter(|_| !land::must_offer_again(stack, offered))?;
    let text = format!(
        "Every layer of {} is approved, and this pull request now holds them all, as they are to \
         land. But {why}. Please approve it as it stands.",
        stack.snapshot.ticket
    );
    // A new head is no reason to ask again, unless it has cost an approval that was given meanwhile.
    let landing = offered.landing;
    let first_head = landing.earlier_heads.first().unwrap_or(&landing.head);
    let reviews = offered.pr.reviews.iter();
    let is_lapsed = |it: &&Review| it.state == ReviewState::Lapsed && is_writer(&it.comment.author);
    let lapsed = reviews.filter(is_lapsed).count();
    let ask = Once::AskForLanding {
        pr: offered.pr_ref.clone(),
        reviewers: from.clone(),
        text,
    };
    Some((format!("landing-{}-{lapsed}", first_head.short()), ask))
}

/// Whether the open PRs should be, and can be, linked into a native stack.
fn needs_linking(stack: &Stack<'_>) -> bool {
    let snapshot = stack.snapshot;
    if !snapshot.policy.native_stack || !snapshot.forge.has_stacks || stack.ledger.landing.is_some()
    {
        return false;
    }
    let numbers: Vec<_> = stack.open().map(|open| open.pr_ref.number).collect();
    let is_linked = stack
        .open()
        .all(|open| open.pr.native_stack.starts_with(&numbers));
    // A forge links only a straight line of commits.
    let mut upper_layers = stack.open().skip(1).map(|open| open.layer);
    let is_straight = upper_layers.all(|it| it.facts.span.base == *stack.parent_tip(it.name));
    numbers.len() > 1 && is_straight && !is_linked
}
