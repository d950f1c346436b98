//! Noticing that branches moved, and what that does to pull requests.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use super::records::{Event, PullState, ReviewState};
use super::{Answer, Service, refuse};
use crate::git::{Oid, Push};

/// Branches and their new tips; none for one that was deleted.
pub type Updates = BTreeMap<String, Option<Oid>>;

/// What moved a branch, which decides the fate of the PRs based on a deleted one.
#[derive(Clone, Copy)]
pub enum Cause {
    Push,
    Api,
    AutoDelete,
}

impl Service {
    /// Reacts to everything that happened since the last request or call.
    pub fn catch_up(&mut self) {
        self.replay_pushes();
        // A difference that the journal doesn't explain may be a push in flight, with only some of
        // its refs written. It gets a moment to finish before it is taken for a change that ran no
        // hook.
        let deadline = Instant::now() + Duration::from_millis(100);
        while !self.seeding && self.git.branches() != self.branches {
            thread::sleep(Duration::from_millis(10));
            self.replay_pushes();
            if Instant::now() > deadline {
                self.scan_branches(None);
                break;
            }
        }
        self.run_async_merges();
    }

    fn replay_pushes(&mut self) {
        for push in self.git.new_pushes() {
            let Push {
                at,
                pusher,
                updates,
            } = push;
            // An update that doesn't start from the known tip was already seen by a scan, before
            // its hook had run.
            let fresh = updates
                .into_iter()
                .filter(|(name, old, _)| self.branches.get(name) == old.as_ref());
            let updates = fresh.map(|(name, _, new)| (name, new)).collect();
            self.now = self.now.max(at);
            self.branches_moved(&updates, pusher.as_deref(), Cause::Push);
        }
        self.now = jiff::Timestamp::now().as_second();
    }

    /// Treats whatever differs from the known branches as one push.
    pub fn scan_branches(&mut self, actor: Option<&str>) {
        let found = self.git.branches();
        let deleted = self
            .branches
            .keys()
            .filter(|name| !found.contains_key(*name))
            .map(|name| (name.clone(), None));
        let moved = found
            .iter()
            .filter(|(name, tip)| self.branches.get(*name) != Some(tip));
        let updates = deleted
            .chain(moved.map(|(name, tip)| (name.clone(), Some(tip.clone()))))
            .collect();
        self.branches_moved(&updates, actor, Cause::Push);
    }

    /// Moves, makes or deletes a branch on GitHub's side, unless a push got there first.
    pub fn move_branch(
        &mut self,
        name: &str,
        new: Option<&str>,
        actor: Option<&str>,
        cause: Cause,
    ) -> bool {
        let moved = self
            .git
            .move_branch(name, self.branches.get(name).map(String::as_str), new);
        if moved {
            self.branches_moved(
                &Updates::from([(name.to_owned(), new.map(str::to_owned))]),
                actor,
                cause,
            );
        }
        moved
    }

    /// Deletes a branch through the API, which closes the PRs based on it.
    pub fn delete_branch(&mut self, login: &str, name: &str) -> Answer<()> {
        self.require_write(login, "DeleteRef")?;
        if name == self.trunk {
            return refuse("Cannot delete the default branch");
        }
        let deleted = self.branches.contains_key(name)
            && self.move_branch(name, None, Some(login), Cause::Api);
        if deleted {
            Ok(())
        } else {
            refuse("Reference does not exist")
        }
    }

    pub(super) fn branches_moved(&mut self, updates: &Updates, actor: Option<&str>, cause: Cause) {
        if updates.is_empty() {
            return;
        }
        self.git
            .load(updates.values().flatten().map(String::as_str));
        for pull in self
            .pulls
            .iter_mut()
            .filter(|pull| pull.state == PullState::Closed && !pull.from_fork)
        {
            if let Some(Some(new)) = updates.get(&pull.head) {
                pull.rewritten_while_closed |= self
                    .branches
                    .get(&pull.head)
                    .is_none_or(|old| !self.git.is_ancestor(old, new));
            }
        }
        let old_trunk = self.branches.get(&self.trunk).cloned();
        for (name, tip) in updates {
            match tip {
                Some(tip) => self.branches.insert(name.clone(), tip.clone()),
                None => self.branches.remove(name),
            };
        }
        let mut merged = Vec::new();
        for number in Vec::from_iter(self.pulls.iter().map(|pull| pull.number)) {
            let pull = self.pull(number);
            let head = updates.get(&pull.head).filter(|_| !pull.from_fork);
            if pull.is_open() && (head.is_some() || updates.contains_key(&pull.base)) {
                let moves_both = head.is_some() && updates.contains_key(&pull.base);
                self.update_pull(number, head, actor, cause);
                if moves_both && self.pull(number).is_open() {
                    self.trigger_again(number);
                }
                if self.pull(number).state == PullState::Merged {
                    merged.push(number);
                }
            }
        }
        self.after_merging(&merged, actor);
        if let (Some(old), Some(Some(new))) = (old_trunk, updates.get(&self.trunk)) {
            self.close_by_keywords(&self.git.messages(&old, new), actor);
        }
    }

    /// Updates an open PR after its base or its head moved. `head` is the update to its head
    /// branch, if there was one.
    fn update_pull(
        &mut self,
        number: u64,
        head: Option<&Option<Oid>>,
        actor: Option<&str>,
        cause: Cause,
    ) {
        match head {
            Some(None) => {
                self.record(
                    number,
                    actor,
                    Event::HeadDeleted(self.pull(number).head.clone()),
                );
                return self.mark_closed(number, actor);
            }
            Some(Some(new)) => self.head_moved(number, new, actor),
            None => {}
        }
        if !self.branches.contains_key(&self.pull(number).base) {
            self.base_deleted(number, actor, cause);
        }
        let pull = self.pull(number);
        let Some(base) = self
            .branches
            .get(&pull.base)
            .filter(|_| pull.is_open())
            .cloned()
        else {
            return;
        };
        if head.is_some() && pull.head_oid == base && self.switches.empty_head_closes {
            return self.mark_closed(number, actor);
        }
        if self.git.is_ancestor(&pull.head_oid, &base) {
            return self.mark_merged(number, pull.head_oid.clone(), actor);
        }
        let old_base = std::mem::replace(&mut self.pull_mut(number).base_oid, base);
        self.pull(number).mergeability_reads.take();
        self.dismiss_stale(number, actor);
        if head.is_some() {
            self.carry_approvals(number, &old_base);
            self.trigger_workflows(number);
        }
    }

    pub(super) fn head_moved(&mut self, number: u64, new: &str, actor: Option<&str>) {
        self.eject(number, "manual");
        let now = self.now;
        let pull = self.pull_mut(number);
        let old = std::mem::replace(&mut pull.head_oid, new.to_owned());
        pull.previous_head = Some(old.clone());
        pull.last_pusher = actor.map(str::to_owned);
        pull.updated_at = now;
        self.unwritten.insert(number);
        if !self.git.is_ancestor(&old, new) {
            self.record(number, actor, Event::ForcePushed(old, new.to_owned()));
        }
    }

    fn base_deleted(&mut self, number: u64, actor: Option<&str>, cause: Cause) {
        let closes = match cause {
            Cause::Push => self.switches.push_deletion_closes_children,
            Cause::Api => true,
            Cause::AutoDelete => self.switches.auto_delete_closes_children,
        };
        let base = self.pull(number).base.clone();
        let parent = self
            .pulls
            .iter()
            .rfind(|pull| pull.head == base && !pull.from_fork);
        let new_base = parent
            .filter(|parent| parent.state == PullState::Merged)
            .map(|parent| parent.base.clone());
        match new_base.filter(|new_base| !closes && self.branches.contains_key(new_base)) {
            Some(new_base) => {
                self.change_base(number, &new_base, actor, Event::BaseChangedAutomatically)
            }
            None => {
                self.record(number, actor, Event::BaseDeleted(base));
                self.mark_closed(number, actor);
            }
        }
    }

    /// After a rebase or a merge from the base, GitHub may show approvals as given on the new head.
    fn carry_approvals(&mut self, number: u64, old_base: &str) {
        let pull = self.pull(number);
        let Some(old) = pull.previous_head.clone() else {
            return;
        };
        let new = pull.head_oid.clone();
        let rewritten = !self.git.is_ancestor(&old, &new) || self.git.parents(&new).len() > 1;
        if !rewritten
            || !pull
                .reviews
                .iter()
                .any(|review| review.state == ReviewState::Approved)
        {
            return;
        }
        // The parent may have been rewritten or squashed first, so the old diff is also sought in
        // the last commits.
        let patch = self.git.patch_id(&pull.base_oid, &new);
        let commits = self.git.range(&pull.base_oid, &new).len();
        let is_same_patch = [old_base, &format!("{old}~{commits}")]
            .iter()
            .any(|base| self.git.patch_id(base, &old) == patch);
        let follows = if is_same_patch {
            self.switches.approval_follows_rebase
        } else {
            self.switches.approval_follows_edit
        };
        if follows {
            for review in &mut self.pull_mut(number).reviews {
                if review.state == ReviewState::Approved && review.commit.as_ref() == Some(&old) {
                    review.commit = Some(new.clone());
                }
            }
        }
    }
}
