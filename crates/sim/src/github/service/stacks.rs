//! Native stacks, and the asynchronous merge that lands them.

use super::merges::{Merge, QUEUE_ONLY};
use super::pushes::{Cause, Updates};
use super::records::{Event, PullState};
use super::{Answer, Refusal, Service, refuse};
use crate::git::Oid;
use crate::github::MergeMethod;

pub struct Stack {
    pub id: u64,
    pub number: u64,
    pub base: String,
    /// Bottom first, merged ones included. Empty once the stack is dissolved.
    pub pulls: Vec<u64>,
    pub created_at: i64,
}

/// What an asynchronous merge was asked to do.
#[derive(Clone)]
pub struct MergeOrder {
    pub login: String,
    pub number: u64,
    pub method: Option<MergeMethod>,
    /// `default`, `direct_merge` or `merge_queue`.
    pub action: String,
    pub title: Option<String>,
    pub body: Option<String>,
    pub expected_head: Oid,
}

pub enum Progress {
    /// It runs after this many more requests or calls.
    Pending(u32),
    Merged(Oid),
    Enqueued,
    Failed(String),
}

pub struct AsyncMerge {
    pub uuid: String,
    pub order: MergeOrder,
    pub progress: Progress,
    /// The heads of the PRs to merge, when it was asked for.
    heads: Vec<Oid>,
}

impl Service {
    pub fn stack_of(&self, number: u64) -> Option<&Stack> {
        self.stacks
            .iter()
            .find(|stack| stack.pulls.contains(&number))
    }

    pub fn stack(&self, number: u64) -> Answer<&Stack> {
        let found = self
            .stacks
            .iter()
            .find(|stack| stack.number == number && !stack.pulls.is_empty());
        found.ok_or_else(|| Refusal::new("NOT_FOUND", "Not Found"))
    }

    /// Checks that PRs can be stacked in this order, on top of the PR `below` if there is one.
    fn check_chain(&self, mut below: Option<u64>, numbers: &[u64]) -> Answer<()> {
        let least = if below.is_some() { 1 } else { 2 };
        if !(least..=100).contains(&numbers.len()) {
            return refuse(format!(
                "pull_requests must have between {least} and 100 items"
            ));
        }
        for &number in numbers {
            if !self.has_pull(number) {
                return refuse(format!("Pull request #{number} was not found"));
            }
            let pull = self.pull(number);
            if !pull.is_open() || pull.from_fork || self.queue_position(number).is_some() {
                return refuse(format!("Pull request #{number} cannot be added to a stack"));
            }
            if self.stack_of(number).is_some() {
                return refuse(format!("Pull request #{number} is already part of a stack"));
            }
            if below.is_some_and(|below| self.pull(below).head != pull.base) {
                return refuse(
                    "Each pull request's base ref must match the previous pull request's head ref",
                );
            }
            below = Some(number);
        }
        Ok(())
    }

    /// Stacks PRs, and returns the stack's number.
    pub fn make_stack(&mut self, login: &str, numbers: &[u64]) -> Answer<u64> {
        if !self.switches.native_stacks {
            return refuse("This server has no native stacks");
        }
        self.require_write(login, "CreateStack")?;
        self.check_chain(None, numbers)?;
        let number = self.stacks.len() as u64 + 1;
        let base = self.pull(numbers[0]).base.clone();
        let stack = Stack {
            id: self.next_id(),
            number,
            base,
            pulls: Vec::new(),
            created_at: self.now,
        };
        self.stacks.push(stack);
        self.push_on_stack(number, numbers);
        Ok(number)
    }

    pub fn extend_stack(&mut self, login: &str, stack: u64, numbers: &[u64]) -> Answer<()> {
        self.require_write(login, "AddToStack")?;
        self.check_chain(self.stack(stack)?.pulls.last().copied(), numbers)?;
        self.push_on_stack(stack, numbers);
        Ok(())
    }

    /// A PR that trunk's rules begin to govern gets its code owners. Its workflows start only
    /// with its next push.
    fn push_on_stack(&mut self, stack: u64, numbers: &[u64]) {
        self.stacks[stack as usize - 1].pulls.extend(numbers);
        for &number in numbers {
            if self.pull(number).base != self.trunk {
                self.request_code_owners(number);
            }
        }
    }

    /// Removes every PR that is neither merged nor queued.
    pub fn unstack(&mut self, login: &str, stack: u64) -> Answer<()> {
        self.require_write(login, "Unstack")?;
        let mut pulls = self.stack(stack)?.pulls.clone();
        pulls.retain(|&number| {
            self.pull(number).state == PullState::Merged || self.queue_position(number).is_some()
        });
        self.stacks[stack as usize - 1].pulls = pulls;
        Ok(())
    }

    /// A PR, after the unmerged ones below it in its native stack.
    fn with_those_below(&self, number: u64) -> Vec<u64> {
        let stack = self.stack_of(number).map_or(&[][..], |stack| &stack.pulls);
        let below = stack.iter().copied().take_while(|&below| below != number);
        below
            .filter(|&below| self.pull(below).state != PullState::Merged)
            .chain([number])
            .collect()
    }

    fn heads_up_to(&self, number: u64) -> Vec<Oid> {
        self.with_those_below(number)
            .into_iter()
            .map(|number| self.pull(number).head_oid.clone())
            .collect()
    }

    /// Accepts an order. The rules are checked only when it runs.
    pub fn order_merge(&mut self, order: MergeOrder) -> &AsyncMerge {
        let uuid = format!("00000000-0000-4000-8000-{:012}", self.next_id());
        let heads = self.heads_up_to(order.number);
        self.async_merges.push_mut(AsyncMerge {
            uuid,
            order,
            progress: Progress::Pending(1),
            heads,
        })
    }

    pub(super) fn run_async_merges(&mut self) {
        if self.async_merges_held {
            return;
        }
        for index in 0..self.async_merges.len() {
            let AsyncMerge {
                order,
                progress,
                heads,
                ..
            } = &self.async_merges[index];
            self.async_merges[index].progress = match progress {
                Progress::Pending(0) => {
                    let order = order.clone();
                    let is_outdated = self.switches.stack_merge_pins_lower_heads
                        && *heads != self.heads_up_to(order.number);
                    let result = if is_outdated {
                        self.race("Head")
                    } else {
                        self.merge_stack(&order)
                    };
                    result.unwrap_or_else(|refusal| Progress::Failed(refusal.message))
                }
                Progress::Pending(wait) => Progress::Pending(wait - 1),
                _ => continue,
            };
        }
    }

    /// Merges or enqueues a PR, which need not be in a stack, with the unmerged ones below it.
    pub fn merge_stack(&mut self, order: &MergeOrder) -> Answer<Progress> {
        self.require_write(&order.login, "MergePullRequest")?;
        let top = self.pull(order.number);
        let numbers = self.with_those_below(order.number);
        if top.head_oid != order.expected_head {
            return self.race("Head");
        }
        for &number in &numbers {
            self.check_mergeable(self.pull(number))?;
        }
        if self
            .heads_up_to(order.number)
            .windows(2)
            .any(|pair| !self.git.is_ancestor(&pair[0], &pair[1]))
        {
            return refuse("The stack must be rebased: its history is not linear.");
        }
        match (self.queue_method(top), order.action.as_str()) {
            (Some(_), "direct_merge") => self.violation(QUEUE_ONLY),
            (None, "merge_queue") => refuse("The base branch has no merge queue."),
            (Some(_), _) => {
                for &number in &numbers {
                    self.join_queue(&order.login, number);
                }
                Ok(Progress::Enqueued)
            }
            (None, _) if self.refuses_approved_stack() && numbers.len() > 1 => self.violation(
                "At least 1 approving review is required by reviewers with write access.",
            ),
            (None, _) => {
                let method = order.method.unwrap_or(MergeMethod::Merge);
                self.check_method(top, method)?;
                let merge = Merge {
                    method,
                    title: order.title.clone(),
                    body: order.body.clone(),
                };
                self.land(&numbers, &merge, Some(&order.login))
                    .map(Progress::Merged)
            }
        }
    }

    fn refuses_approved_stack(&self) -> bool {
        let has_strict_reviews = self.rules.dismiss_stale || self.rules.last_push_approval;
        self.switches.strict_reviews_refuse_stacks && has_strict_reviews
    }

    /// After part of a stack is merged, GitHub retargets the rest and rebases it, as far as that
    /// goes without conflict.
    pub(super) fn rebase_rest_of_stack(&mut self, merged: u64, base: &str, actor: Option<&str>) {
        let stack = self.stack_of(merged).map_or(&[][..], |stack| &stack.pulls);
        let above = stack
            .iter()
            .copied()
            .skip_while(|&number| number != merged)
            .skip(1);
        let rest: Vec<_> = above
            .take_while(|&number| self.pull(number).is_open())
            .collect();
        let Some(&next) = rest.first() else { return };
        self.change_base(next, base, actor, Event::BaseChangedAutomatically);
        let mut upstream = self.pull(merged).head_oid.clone();
        let mut onto = self.branches[base].clone();
        let mut updates = Updates::new();
        for pull in rest.into_iter().map(|number| self.pull(number)) {
            let Some(new) = self.git.rebase(&upstream, &pull.head_oid, &onto) else {
                break;
            };
            if !self
                .git
                .move_branch(&pull.head, Some(&pull.head_oid), Some(&new))
            {
                break;
            }
            updates.insert(pull.head.clone(), Some(new.clone()));
            upstream = pull.head_oid.clone();
            onto = new;
        }
        self.branches_moved(&updates, actor, Cause::Api);
    }
}
