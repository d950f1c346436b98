//! The forge: what it does by itself when branches move and PRs merge.

use std::collections::{BTreeMap, BTreeSet};

use qrspi_model::{
    Author, CheckState, Comment, FeedbackId, ForcePush, LayerName, Mergeability, PrRef, PrState,
    PullRequest, ReviewState, Timestamp,
};

use super::git::Id;
use super::{Ci, Host, Method, Person, World};

/// A verdict, as its author meant it.
pub(super) struct Verdict {
    pub id: FeedbackId,
    pub by: Person,
    /// The head that they had in front of them, if they approved.
    pub approves: Option<Id>,
    /// Whether a person dismissed it.
    pub void: bool,
    /// Whether trunk's rules did.
    pub lapsed: bool,
}

#[derive(Default)]
pub(super) struct Forge {
    pub prs: Vec<Pr>,
    pub checks: BTreeMap<Id, CheckState>,
    /// A rule that stops merges, and whether the forge shows it beforehand.
    pub rule: Option<bool>,
    pub undecided: bool,
    /// The PRs that are queued to merge together, bottom first.
    pub queue: Vec<usize>,
    /// The PRs in the native stack.
    pub stack: Vec<usize>,
    /// When each commit first became a branch's tip.
    pub pushed: BTreeMap<Id, Timestamp>,
    /// For each head of a landing, the top layer's own head.
    pub carried: BTreeMap<Id, Id>,
    /// The heads that were pushed to a PR into trunk.
    aimed_at_trunk: BTreeSet<Id>,
    /// How many things each account has written, so that nobody's ids depend on what others do.
    written: BTreeMap<Person, u32>,
}

pub(super) struct Pr {
    pub layer: LayerName,
    /// `None` for trunk.
    pub base: Option<LayerName>,
    pub head: Id,
    pub old_head: Option<Id>,
    /// The conversation and the state. Gather fills in the rest.
    pub shown: PullRequest,
    pub verdicts: Vec<Verdict>,
    /// The plain comments that must get an answer.
    pub questions: Vec<FeedbackId>,
}

pub(super) fn index(pr: &PrRef) -> usize {
    pr.number as usize - 1
}

impl World {
    fn author(&self, who: Person) -> Author {
        let own_bot = who == Person::Me && self.settings.host == Host::Bot;
        Author {
            login: who.login().into(),
            bot: own_bot || matches!(who, Person::Linter | Person::UnlistedBot),
            can_write: !matches!(who, Person::Stranger | Person::Linter),
            is_viewer: who == Person::Me,
        }
    }

    pub(super) fn new_comment(&mut self, who: Person, body: String) -> Comment {
        let count = self.forge.written.entry(who).or_default();
        *count += 1;
        let id = FeedbackId(format!("{}-{count}", who.login()));
        Comment {
            id,
            author: self.author(who),
            at: self.now,
            body,
            edited: false,
        }
    }

    pub(super) fn open_pr_of(&self, layer: LayerName) -> Option<usize> {
        self.forge
            .prs
            .iter()
            .position(|pr| pr.layer == layer && pr.shown.is_open())
    }

    pub(super) fn open_prs(&self) -> Vec<usize> {
        (0..self.forge.prs.len())
            .filter(|&pr| self.forge.prs[pr].shown.is_open())
            .collect()
    }

    pub(super) fn open_pr(
        &mut self,
        layer: LayerName,
        base: Option<LayerName>,
        draft: bool,
    ) -> usize {
        let head = self
            .git
            .tip(Some(layer))
            .expect("a PR is opened only for a branch that exists");
        let tip = self
            .git
            .tip(base)
            .expect("a PR is opened only into a branch that exists");
        assert!(
            !self.git.holds(tip, head),
            "the PR of {layer} would be empty"
        );
        let shown = PullRequest {
            number: self.forge.prs.len() as u64 + 1,
            title: String::new(),
            body: String::new(),
            author: self.author(Person::Me),
            opened_at: self.now,
            state: PrState::Open,
            draft,
            base: String::new(),
            head: self.git[head].oid.clone(),
            reviews: Vec::new(),
            threads: Vec::new(),
            comments: Vec::new(),
            force_pushes: Vec::new(),
            requested: Vec::new(),
            checks: Vec::new(),
            required_checks: Vec::new(),
            mergeability: Mergeability::Clear,
            native_stack: Vec::new(),
            gaps: Vec::new(),
            cure: None,
            unnamed_requests: 0,
        };
        self.forge
            .aimed_at_trunk
            .extend(base.is_none().then_some(head));
        self.forge.prs.push(Pr {
            layer,
            base,
            head,
            old_head: None,
            shown,
            verdicts: vec![],
            questions: vec![],
        });
        self.forge.prs.len() - 1
    }

    /// Whether trunk's rules apply to a PR.
    pub(super) fn is_protected(&self, pr: usize) -> bool {
        self.forge.prs[pr].base.is_none() || self.forge.stack.contains(&pr)
    }

    pub(super) fn requires_check(&self, pr: usize) -> bool {
        matches!(self.settings.ci, Ci::Required | Ci::TrunkOnly) && self.is_protected(pr)
    }

    pub(super) fn push(&mut self, layer: LayerName, head: Id) {
        self.git.branches.insert(layer, head);
        self.forge.pushed.entry(head).or_insert(self.now);
        let Some(index) = self
            .open_pr_of(layer)
            .filter(|&pr| self.forge.prs[pr].head != head)
        else {
            return;
        };
        if self.is_protected(index) {
            self.forge.aimed_at_trunk.insert(head);
        }
        let pr = &mut self.forge.prs[index];
        let old = std::mem::replace(&mut pr.head, head);
        pr.old_head = Some(old);
        let before = Some(self.git[old].oid.clone());
        let after = Some(self.git[head].oid.clone());
        let forced = !self.git.holds(head, old);
        if self.settings.moves_approvals && (forced || self.git[old].base != self.git[head].base) {
            let moved = pr
                .shown
                .reviews
                .iter_mut()
                .filter(|it| it.state == ReviewState::Approved && it.commit == before);
            moved.for_each(|review| review.commit = after.clone());
        }
        if forced {
            pr.shown.force_pushes.push(ForcePush {
                at: self.now,
                before,
                after,
            });
        }
        self.disturb(index);
    }

    pub(super) fn retarget(&mut self, pr: usize, base: Option<LayerName>) {
        if self.forge.stack.contains(&pr) {
            self.forge.stack.clear();
        }
        self.forge.prs[pr].base = base;
        self.disturb(pr);
    }

    /// What follows a change of head or base.
    fn disturb(&mut self, pr: usize) {
        self.dequeue(pr);
        if self.settings.dismisses_stale && self.is_protected(pr) {
            let Pr {
                shown, verdicts, ..
            } = &mut self.forge.prs[pr];
            for review in shown
                .reviews
                .iter_mut()
                .filter(|review| review.state == ReviewState::Approved)
            {
                review.state = ReviewState::Lapsed;
                verdicts
                    .iter_mut()
                    .filter(|it| it.id == review.comment.id)
                    .for_each(|it| it.lapsed = true);
            }
        }
    }

    pub(super) fn dequeue(&mut self, pr: usize) {
        if self.forge.queue.contains(&pr) {
            self.forge.queue.clear();
        }
    }

    pub(super) fn close(&mut self, pr: usize, state: PrState) {
        if self.forge.prs[pr].shown.is_open() {
            self.dequeue(pr);
            if self.forge.stack.contains(&pr) {
                self.forge.stack.clear();
            }
            self.forge.prs[pr].shown.state = state;
        }
    }

    /// Returns whether the forge allowed it.
    pub(super) fn reopen(&mut self, index: usize) -> bool {
        let pr = &self.forge.prs[index];
        let allowed = matches!(pr.shown.state, PrState::Closed | PrState::BaseDeleted)
            && self.git.tip(pr.base).is_some()
            && self.git.tip(Some(pr.layer)) == Some(pr.head)
            && self.open_pr_of(pr.layer).is_none();
        if allowed {
            self.forge.prs[index].shown.state = PrState::Open;
        }
        self.forge.prs[index].shown.is_open()
    }

    pub(super) fn delete_branch(&mut self, layer: LayerName) {
        self.git.branches.remove(&layer);
        for pr in self.open_prs() {
            if self.forge.prs[pr].layer == layer {
                self.close(pr, PrState::Closed);
            } else if self.forge.prs[pr].base == Some(layer) {
                self.close(pr, PrState::BaseDeleted);
            }
        }
    }

    /// Merges a PR into `into`. Returns whether it went in cleanly.
    pub(super) fn merge(&mut self, pr: usize, into: Option<LayerName>, method: Method) -> bool {
        let Pr { layer, head, .. } = self.forge.prs[pr];
        let Some(tip) = self.git.tip(into) else {
            return false;
        };
        let is_stacked = self.forge.stack.contains(&pr);
        let base = if is_stacked {
            self.git[head].base
        } else {
            self.git.merge_base(head, tip)
        };
        let Ok(tree) = self.git.replay(base, head, tip) else {
            return false;
        };
        let parents = if method == Method::Merge {
            &[tip, head][..]
        } else {
            &[tip]
        };
        let commit = self.git.commit(parents, tree, self.git[tip].base, self.now);
        self.forge.prs[pr].shown.state = PrState::Merged {
            commit: Some(self.git[commit].oid.clone()),
        };
        self.forge.prs[pr].base = into;
        self.forge.stack.retain(|&other| other != pr);
        self.dequeue(pr);
        match into {
            Some(parent) => self.push(parent, commit),
            None => self.git.trunk = commit,
        }
        for other in self.open_prs() {
            let Pr { base, head, .. } = self.forge.prs[other];
            if base == into && self.git.holds(commit, head) {
                self.close(
                    other,
                    PrState::Merged {
                        commit: Some(self.git[head].oid.clone()),
                    },
                );
            }
        }
        if self.settings.auto_delete {
            for child in self.open_prs() {
                if self.forge.prs[child].base == Some(layer) {
                    self.forge.prs[child].base = into;
                    self.disturb(child);
                }
            }
            self.delete_branch(layer);
        }
        true
    }

    /// Merges PRs into trunk, all or none.
    pub(super) fn merge_together(&mut self, prs: &[usize]) -> bool {
        let heads = prs.iter().map(|&pr| self.forge.prs[pr].head);
        let clean = heads
            .into_iter()
            .all(|head| !self.conflicts_with_trunk(head));
        clean
            && prs
                .iter()
                .all(|&pr| self.merge(pr, None, self.settings.method))
    }

    pub(super) fn conflicts_with_trunk(&self, head: Id) -> bool {
        self.git
            .replay(
                self.git.merge_base(head, self.git.trunk),
                head,
                self.git.trunk,
            )
            .is_err()
    }

    pub(super) fn mergeability(&self, index: usize) -> Mergeability {
        let pr = &self.forge.prs[index];
        let behind = self.settings.up_to_date && !self.git.holds(pr.head, self.git.trunk);
        if self.forge.queue.contains(&index) {
            Mergeability::Queued
        } else if self.forge.undecided {
            Mergeability::Unknown
        } else if pr.base.is_none() && (behind || self.conflicts_with_trunk(pr.head)) {
            Mergeability::Behind
        } else if self.is_protected(index) && self.forge.rule == Some(true) {
            Mergeability::Blocked("a rule".into())
        } else if self.lacks_required_approval(index) {
            Mergeability::Blocked("it needs an approval".into())
        } else if self.requires_check(index)
            && self.forge.checks.get(&pr.head) != Some(&CheckState::Passed)
        {
            Mergeability::Blocked("it needs its check".into())
        } else {
            Mergeability::Clear
        }
    }

    pub(super) fn lacks_required_approval(&self, pr: usize) -> bool {
        let latest = self.forge.prs[pr].verdicts.iter().map(|it| (it.by, it));
        let stands = |it: &Verdict| {
            it.approves.is_some() && !it.void && !it.lapsed && self.settings.has_verdict(it.by)
        };
        self.settings.requires_approval()
            && self.is_protected(pr)
            && !BTreeMap::from_iter(latest).into_values().any(stands)
    }

    /// Lets minutes pass.
    pub(super) fn tick(&mut self) {
        self.now = self.now.plus(300);
        self.forge.undecided = false;
        for pr in self.open_prs() {
            let head = self.forge.prs[pr].head;
            let starts = match self.settings.ci {
                Ci::Absent => false,
                Ci::Optional | Ci::Required => true,
                Ci::TrunkOnly => self.forge.aimed_at_trunk.contains(&head),
            };
            if self
                .forge
                .checks
                .get(&head)
                .map_or(starts, |&state| state == CheckState::Pending)
            {
                let state = if self.faults.ci_fails {
                    CheckState::Failed
                } else {
                    CheckState::Passed
                };
                self.forge.checks.insert(head, state);
            }
        }
        let queue = std::mem::take(&mut self.forge.queue);
        if !self.faults.queue_ejects {
            self.merge_together(&queue);
        }
    }
}
