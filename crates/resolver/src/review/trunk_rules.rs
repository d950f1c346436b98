//! Holds a whole landing to trunk's rules on approvals.
//!
//! A forge applies those only to the PR that it merges. That PR's older approvals were given when
//! it showed one layer, so the forge would take an owner's word on one slice for all the rest.

use qrspi_model::{Cause, Lost, Mergeability, Oid, PullRequest, Timestamp};

use super::approval::{GivenVerdict, Stance};
use super::trust::same_login;
use crate::landing::Offered;
use crate::stack::{LayerView, OpenLayer, Stack};

/// How long after a push a forge may still dismiss approvals because of it.
const DISMISSAL_SECONDS: u64 = 15;

/// What keeps the `offered` head from meeting trunk's rules on approvals, if anything.
pub(crate) fn shortfall(stack: &Stack<'_>, offered: Offered<'_>) -> Option<Cause> {
    let top = stack.live().next_back()?;
    if let Some(lapse) = coming_lapse(stack, top, offered.pr, offered.landing.offered_at?) {
        return Some(lapse);
    }
    let approvals = Approvals::new(stack, offered, top);
    let why = approvals
        .unmet_by_a_layer()
        .or_else(|| approvals.unmet_on_the_forge())?;
    Some(Cause::NeedsLandingApproval {
        layer: top.name,
        why: format!("{} requires {why}", stack.trunk_name()),
        from: approvals.people_to_ask(),
    })
}

/// What keeps a layer's own PR, merged as it is, from meeting rules that the forge would not hold it
/// to. It may count an approval that was given while the PR had another base.
pub(crate) fn shortfall_of_own_pr(stack: &Stack<'_>, open: OpenLayer<'_, '_>) -> Option<Cause> {
    let layer = open.layer;
    if let Some(lapse) = coming_lapse(stack, layer, open.pr, layer.record.latest()?.at) {
        return Some(lapse);
    }
    let approvals = layer.review.verdicts.with(Stance::Approves);
    let approvers: Vec<_> = approvals.map(GivenVerdict::login).collect();
    let rules = stack.rules();
    let lacks_some =
        rules.may_list_approvers && counted(stack, &approvers) < rules.approvals as usize;
    lacks_some.then(|| Cause::NeedsLandingApproval {
        layer: layer.name,
        why: format!(
            "{} requires {} of what is merged",
            stack.trunk_name(),
            required_count(stack)
        ),
        from: stack.reviewers_again(layer),
    })
}

/// The wait for the forge to dismiss the approvals that came before the head of `pr`, which was
/// pushed at `pushed_at`. `None` if it would have by now.
fn coming_lapse(
    stack: &Stack<'_>,
    layer: &LayerView<'_>,
    pr: &PullRequest,
    pushed_at: Timestamp,
) -> Option<Cause> {
    let verdicts = layer.review.landing_verdicts();
    let is_older = |it: &GivenVerdict<'_>| it.commit.is_some_and(|commit| *commit != pr.head);
    let is_at_risk =
        stack.rules().may_dismiss_late && verdicts.with(Stance::Approves).any(is_older);
    // A busy forge takes note of a push late. Its clock may be wrong, so that counts only so far.
    let latest = pushed_at.plus(DISMISSAL_SECONDS * 4);
    let noted_at = pr.force_pushes.last().map(|push| push.at.min(latest));
    let until = pushed_at
        .max(noted_at.unwrap_or(pushed_at))
        .plus(DISMISSAL_SECONDS);
    let layer = layer.name;
    (is_at_risk && stack.snapshot.now < until).then_some(Cause::ApprovalsMayLapse { layer, until })
}

/// How many of `logins` trunk is known to count.
fn counted(stack: &Stack<'_>, logins: &[&str]) -> usize {
    let listed = stack
        .landing_facts()
        .map_or(&[][..], |facts| &facts.counted_approvers);
    let is_counted = |login: &&&str| {
        !stack.rules().may_list_approvers || listed.iter().any(|it| same_login(it, login))
    };
    logins.iter().filter(is_counted).count()
}

fn required_count(stack: &Stack<'_>) -> String {
    let rules = stack.rules();
    let count = match rules.approvals {
        1 => "1 approval".into(),
        count => format!("{count} approvals"),
    };
    if rules.may_list_approvers {
        format!("{count}, from those whom it counts,")
    } else {
        count
    }
}

/// Who has approved what, of one landing.
struct Approvals<'s, 'a> {
    stack: &'s Stack<'a>,
    offered: Offered<'s>,
    /// Those whose approval of the landing's PR stands on the forge.
    standing: Vec<&'s str>,
    /// Those who approved other content in that PR, which the forge may count all the same.
    outdated: Vec<&'s str>,
    /// Those who have approved the whole change, in a head of the landing.
    of_whole: Vec<&'s str>,
}

impl<'s, 'a> Approvals<'s, 'a> {
    fn new(stack: &'s Stack<'a>, offered: Offered<'s>, top: &'s LayerView<'a>) -> Self {
        let verdicts = top.review.landing_verdicts();
        let standing = verdicts.with(Stance::Approves);
        let lapsed = verdicts.with(Stance::LostApproval(Lost::Lapsed));
        let of_whole = standing
            .clone()
            .chain(lapsed)
            .filter(|approval| saw_whole_change(stack, offered, approval));
        Self {
            stack,
            offered,
            standing: standing.map(GivenVerdict::login).collect(),
            outdated: verdicts
                .with(Stance::LostApproval(Lost::Changed))
                .map(GivenVerdict::login)
                .collect(),
            of_whole: of_whole.map(GivenVerdict::login).collect(),
        }
    }

    /// The rule that some layer does not meet, counting those who have approved the whole change.
    fn unmet_by_a_layer(&self) -> Option<String> {
        for layer in self.stack.live() {
            let approvers = self.approvers_of(layer);
            if counted(self.stack, &approvers) < self.stack.rules().approvals as usize {
                return Some(format!("{} of {}", required_count(self.stack), layer.name));
            }
            // If all whom the forge counts have approved this layer too, its own check is sound.
            let mut on_the_forge = self.standing.iter().chain(&self.outdated);
            let forge_can_tell = on_the_forge.all(|login| is_among(login, &approvers));
            let is_met = |owners: &Vec<String>| self.has_owner(owners, &approvers);
            if !forge_can_tell && !self.owners_of(layer).iter().all(is_met) {
                return Some(format!("a code owner's approval of {}", layer.name));
            }
        }
        None
    }

    /// The rule for which the forge seems to hold the landing's PR back.
    fn unmet_on_the_forge(&self) -> Option<String> {
        if !matches!(self.offered.pr.mergeability, Mergeability::Blocked(_)) {
            return None;
        }
        if counted(self.stack, &self.standing) < self.stack.rules().approvals as usize {
            return Some(format!("{} of what is merged", required_count(self.stack)));
        }
        let mut known_owners = self.all_owners().filter(|owners| self.are_known(owners));
        let lacks_owner = known_owners.any(|owners| !self.has_owner(owners, &self.standing));
        let may_lack_owner = self.standing.is_empty() && self.all_owners().next().is_some();
        (lacks_owner || may_lack_owner).then(|| "a code owner's approval of what is merged".into())
    }

    /// The slices' approvers and the owners, but for those who have given what is asked.
    fn people_to_ask(&self) -> Vec<String> {
        let slices = self.stack.live().filter(|it| it.name.slice().is_some());
        let mut people: Vec<_> = slices
            .flat_map(|it| self.stack.reviewers_again(it))
            .collect();
        let unmet = |owners: &&Vec<String>| !self.has_owner(owners, &self.of_whole);
        let owners = self.all_owners().filter(unmet).flatten();
        // An owner who is named by an address can't be asked by it.
        people.extend(owners.filter(|name| !name.contains('@')).cloned());
        people.retain(|login| {
            let has_given_it = is_among(login, &self.of_whole) && is_among(login, &self.standing);
            !has_given_it && !same_login(login, &self.offered.pr.author.login)
        });
        people.sort_by_key(|login| login.to_ascii_lowercase());
        people.dedup_by(|a, b| same_login(a, b));
        people
    }

    fn approvers_of(&self, layer: &'s LayerView<'a>) -> Vec<&'s str> {
        let verdicts = &layer.review.verdicts;
        let lapsed = verdicts.with(Stance::LostApproval(Lost::Lapsed));
        let own = verdicts.with(Stance::Approves).chain(lapsed);
        let mut approvers: Vec<_> = own.map(GivenVerdict::login).collect();
        approvers.retain(|login| !is_among(login, &self.of_whole));
        approvers.extend(&self.of_whole);
        approvers
    }

    fn owners_of(&self, layer: &LayerView<'_>) -> &'a [Vec<String>] {
        let facts = self.stack.landing_facts();
        let owners = facts.and_then(|facts| facts.owners.get(&layer.name));
        owners.map_or(&[], Vec::as_slice)
    }

    fn all_owners(&self) -> impl Iterator<Item = &'a Vec<String>> {
        self.stack.live().flat_map(|layer| self.owners_of(layer))
    }

    /// Whether it is known just which accounts `owners` stands for.
    fn are_known(&self, owners: &[String]) -> bool {
        let teams = &self.stack.snapshot.teams;
        let is_known = |name: &String| !name.contains(['/', '@']) || teams.contains_key(name);
        !owners.is_empty() && owners.iter().all(is_known)
    }

    fn has_owner(&self, owners: &[String], logins: &[&str]) -> bool {
        owners
            .iter()
            .any(|name| match self.stack.snapshot.teams.get(name) {
                Some(members) => members.iter().any(|member| is_among(member, logins)),
                None => is_among(name, logins),
            })
    }
}

fn is_among(login: &str, logins: &[&str]) -> bool {
    logins.iter().any(|other| same_login(other, login))
}

/// Whether `approval` was given on one of the landing's heads, and not moved there by the forge.
fn saw_whole_change(stack: &Stack<'_>, offered: Offered<'_>, approval: &GivenVerdict<'_>) -> bool {
    let landing = offered.landing;
    let is_landing_head =
        |head: &Oid| *head == landing.head || landing.earlier_heads.contains(head);
    let mut pushes = offered.pr.force_pushes.iter().rev();
    let first_offer = pushes.find(|push| !push.before.as_ref().is_some_and(is_landing_head));
    let came_before = first_offer.is_some_and(|push| approval.comment.at < push.at);
    let mut recorded = landing.layers.iter().flat_map(|merge| &merge.approvals);
    let may_be_moved = stack.snapshot.forge.moves_approvals
        && (came_before || recorded.any(|id| *id == approval.comment.id));
    approval.commit.is_some_and(is_landing_head) && !may_be_moved
}
