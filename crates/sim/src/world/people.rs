//! What each event does.

use qrspi_model::{
    Blocker, Found, LayerName, PrState, Request, Review, ReviewState, Thread, ThreadId,
    TicketStatus, Timestamp, marked,
};

use super::forge::Verdict;
use super::git::{self, GARBLED, HEADINGS, OTHER, Tree};
use super::truth::is_outsiders;
use super::{Deed, Event, Fault, Faults, Host, Person, Say, Tracking, World};

impl World {
    /// Lets `event` happen. Only [`Event::Seconds`], [`Event::Minutes`] and [`Event::Oblige`] take
    /// any time.
    pub fn happen(&mut self, event: Event) {
        let layers = self.layers();
        let pick = |index: usize| layers.get(index % layers.len().max(1)).copied();
        match event {
            Event::Work => drop(self.work()),
            Event::WorkOnce => drop(self.work_once()),
            Event::Oblige => self.oblige(),
            Event::Seconds(seconds) => self.now = self.now.plus(seconds.into()),
            Event::Minutes => self.tick(),
            Event::Says(index, who, what) => {
                if let Some(layer) = pick(index) {
                    self.say(layer, who, what);
                }
            }
            Event::On(index, deed) => {
                if let Some(layer) = pick(index) {
                    self.deed(layer, deed);
                }
            }
            Event::TrunkMoves => self.edit_trunk(OTHER),
            Event::Tracker(change) => self.track(change),
            // A command that is denied changes nothing.
            Event::Pause => _ = self.request(&Request::Pause),
            Event::Resume => _ = self.resume(),
            Event::SwitchClone => self.clones.swap(0, 1),
            Event::Fault(fault) => self.break_down(fault),
            Event::Calm => self.faults = Faults::default(),
        }
    }

    fn break_down(&mut self, fault: Fault) {
        match fault {
            Fault::Crash(writes) => self.faults.crash_in = Some(writes),
            Fault::LostReply(writes) => self.faults.lost_reply_in = Some(writes),
            Fault::Agent(mood) => self.faults.agent = mood,
            Fault::TrackerDown => self.faults.tracker_down = true,
            Fault::CommandsFail => self.faults.commands_fail = true,
            Fault::CiFails => self.faults.ci_fails = true,
            Fault::QueueEjects => self.faults.queue_ejects = true,
            Fault::Rule(shown) => self.forge.rule = Some(shown),
            Fault::NoisyBot => self.faults.noisy_bot = true,
            Fault::MergeUnknown => self.forge.undecided = true,
        }
    }

    fn track(&mut self, change: Tracking) {
        let Some(ticket) = &mut self.ticket else {
            return;
        };
        match change {
            Tracking::Delete => self.ticket = None,
            Tracking::Deselect => ticket.status = TicketStatus::Other("backlog".into()),
            Tracking::Edit => self.ticket_edits += 1,
            Tracking::Unassign => ticket.assignee = None,
            Tracking::Cancel => ticket.status = TicketStatus::Cancelled,
            Tracking::Block(readable) => {
                let id = "T-2".parse().expect("it is an id");
                ticket.blockers = vec![Blocker {
                    id,
                    status: readable.then_some(TicketStatus::Selected),
                }];
            }
        }
    }

    pub(super) fn say(&mut self, layer: LayerName, who: Person, what: Say) {
        let Some(index) = self.open_pr_of(layer) else {
            return;
        };
        let host = self.settings.host;
        let me = who == Person::Me;
        if me && (host == Host::Bot || matches!(what, Say::ForgedMarker | Say::ForgedReply)) {
            return;
        }
        let pr = &self.forge.prs[index];
        let seen = if what == Say::ApproveOldHead {
            pr.old_head.unwrap_or(pr.head)
        } else {
            pr.head
        };
        let slash = me && host != Host::Local;
        let (body, state) = match what {
            Say::Approve | Say::ApproveOldHead if slash => {
                ("/approve\nGood.".into(), Some(ReviewState::Commented))
            }
            Say::Approve | Say::ApproveOldHead => ("Good.".into(), Some(ReviewState::Approved)),
            Say::RequestChanges if slash => {
                ("/request-changes\nNo.".into(), Some(ReviewState::Commented))
            }
            Say::RequestChanges => ("No.".into(), Some(ReviewState::ChangesRequested)),
            Say::Remark => ("Why?".into(), Some(ReviewState::Commented)),
            Say::Comment | Say::Thread | Say::Reply => ("Why?".into(), None),
            Say::SlashApprove => (format!("/approve {}", self.git[seen].oid.short()), None),
            Say::SlashApproveNoHead => ("/approve".into(), None),
            Say::ForgedMarker | Say::ForgedReply => (marked("alice-1", "Done."), None),
        };
        let comment = self.new_comment(who, body);
        let pr = &mut self.forge.prs[index];
        let id = comment.id.clone();
        let approves = matches!(what, Say::Approve | Say::ApproveOldHead)
            || (what == Say::SlashApprove && me && host == Host::Solo);
        if approves || what == Say::RequestChanges {
            pr.verdicts.push(Verdict {
                id,
                by: who,
                approves: approves.then_some(seen),
                void: false,
                lapsed: false,
            });
        } else if matches!(what, Say::Comment | Say::Remark)
            && comment.author.can_write
            && !comment.author.bot
        {
            pr.questions.push(id);
        }
        if let Some(state) = state {
            pr.shown.requested.retain(|login| login != who.login());
            pr.shown.reviews.push(Review {
                comment,
                state,
                commit: Some(self.git[seen].oid.clone()),
            });
        } else if what == Say::Thread {
            let id = ThreadId(format!("thread-{}", comment.id));
            let path = "file".into();
            pr.shown.threads.push(Thread {
                anchor: Default::default(),
                id,
                path,
                line: Some(1),
                resolved: false,
                comments: vec![comment],
            });
        } else if matches!(what, Say::Reply | Say::ForgedReply) {
            let thread = pr
                .shown
                .threads
                .iter_mut()
                .rfind(|thread| !is_outsiders(&thread.comments[0]));
            if let Some(thread) = thread {
                thread.comments.push(comment);
            }
        } else {
            pr.shown.comments.push(comment);
        }
    }

    pub(super) fn edit_trunk(&mut self, file: usize) {
        let tree = self.git.edited(self.git.trunk, file);
        self.git.trunk = self.git.commit(&[self.git.trunk], tree, 0, self.now);
    }

    /// `None` if it can't be done.
    pub(super) fn deed(&mut self, layer: LayerName, deed: Deed) -> Option<()> {
        match deed {
            Deed::ClashOnTrunk => self.edit_trunk(git::file_of(layer)),
            Deed::BreakOnTrunk => self.break_on_trunk(layer)?,
            Deed::DeleteBranch => self.delete_branch(layer),
            // Where there is a remote, no branch of the clone ever moves.
            Deed::CheckOut if self.settings.host != Host::Local => return None,
            Deed::CheckOut => self.clones[0].checked_out = vec![layer],
            Deed::Reopen => drop(self.reopen(self.pr_of(layer)?)),
            Deed::Unread(wholly) => {
                let number = self.pr_of(layer)? as u64 + 1;
                self.faults.unread.insert(number, wholly);
            }
            Deed::Edit | Deed::EditClashing | Deed::Amend | Deed::Replan(_) => {
                self.commit_to(layer, deed)?
            }
            _ => self.deed_on_pr(self.open_pr_of(layer)?, deed)?,
        }
        Some(())
    }

    fn commit_to(&mut self, layer: LayerName, deed: Deed) -> Option<()> {
        let record = self.ledger()?.layer(layer)?;
        (self.found(record) == Found::Alone || self.merged(record).is_some()).then_some(())?;
        let tip = self.git.tip(Some(layer))?;
        let base = self.git[tip].base;
        let file = git::file_of(layer);
        let mut tree = self.git.edited(tip, file);
        match deed {
            Deed::EditClashing => tree[file + 1] = tree[file],
            Deed::Replan(_) if tree[HEADINGS] == 0 => return None,
            Deed::Replan(0) => tree[HEADINGS] = GARBLED,
            Deed::Replan(slices) => tree[HEADINGS] = slices.min(3).into(),
            _ => {}
        }
        let parent = if matches!(deed, Deed::Amend) {
            base
        } else {
            tip
        };
        self.push_new(layer, &[parent], tree, base, self.now);
        Some(())
    }

    fn push_new(
        &mut self,
        layer: LayerName,
        parents: &[git::Id],
        tree: Tree,
        base: git::Id,
        at: Timestamp,
    ) {
        let head = self.git.commit(parents, tree, base, at);
        self.push(layer, head);
    }

    fn deed_on_pr(&mut self, index: usize, deed: Deed) -> Option<()> {
        let name = self.forge.prs[index].layer;
        let is_unfinished = self
            .live_layers()
            .any(|it| it.opened_to_ask && it.name <= name);
        let pr = &mut self.forge.prs[index];
        let layer = pr.layer;
        let head = pr.head;
        let into = pr.base;
        let base = self.git[head].base;
        let tip = self.git.tip(into)?;
        match deed {
            // Nobody merges what was opened only to ask, or what stands on that.
            Deed::Merge(_) | Deed::MergeOutOfTurn(_) if is_unfinished => return None,
            Deed::Dismiss(who) => {
                let verdict = pr.verdicts.iter_mut().rfind(|verdict| verdict.by == who)?;
                let review = pr
                    .shown
                    .reviews
                    .iter_mut()
                    .find(|review| review.comment.id == verdict.id)?;
                matches!(
                    review.state,
                    ReviewState::Approved | ReviewState::ChangesRequested
                )
                .then_some(())?;
                review.state = ReviewState::Dismissed;
                verdict.void = true;
            }
            Deed::EditVerdict(who) => {
                let verdict = pr.verdicts.iter_mut().rfind(|verdict| verdict.by == who)?;
                let reviews = pr
                    .shown
                    .reviews
                    .iter_mut()
                    .map(|review| &mut review.comment);
                let comment = reviews
                    .chain(&mut pr.shown.comments)
                    .find(|comment| comment.id == verdict.id)?;
                comment.edited = true;
                verdict.void |= comment.body.starts_with("/approve");
            }
            Deed::EditComment => {
                let comment = pr
                    .shown
                    .comments
                    .iter_mut()
                    .rfind(|comment| pr.questions.contains(&comment.id))?;
                comment.edited = true;
                comment.body.push_str(" And how?");
            }
            Deed::Resolve(resolved) => {
                let threads = pr
                    .shown
                    .threads
                    .iter_mut()
                    .filter(|thread| !is_outsiders(&thread.comments[0]));
                threads.for_each(|thread| thread.resolved = resolved);
            }
            Deed::Rewind => {
                // Dropping a merged layer from its parent is a way of discarding it, and another
                // story.
                let old = pr.old_head?;
                let merged_into = |pr: &super::forge::Pr| {
                    pr.base == Some(layer) && pr.shown.state != PrState::Open
                };
                (!self.forge.prs.iter().any(merged_into)).then_some(())?;
                self.push(layer, old);
            }
            Deed::Rebase => self.push_new(
                layer,
                &[tip],
                self.git.replay(base, head, tip).ok()?,
                tip,
                self.now,
            ),
            Deed::UpdateBranch if tip != base && self.git.holds(tip, base) => {
                self.push_new(
                    layer,
                    &[head, tip],
                    self.git.replay(base, head, tip).ok()?,
                    tip,
                    self.now,
                );
            }
            Deed::Merge(method)
                if self.git.holds(tip, base)
                    && (into.is_none() || !self.forge.stack.contains(&index)) =>
            {
                self.merge(index, into, method);
            }
            Deed::Retarget if into.is_some() => self.retarget(index, None),
            Deed::MergeOutOfTurn(method) if into.is_some() => {
                self.retarget(index, None);
                self.merge(index, None, method);
            }
            Deed::Close => self.close(index, PrState::Closed),
            Deed::Draft(draft) => pr.shown.draft = draft,
            Deed::Check(state) if self.settings.host != Host::Local => {
                self.forge.checks.insert(head, state);
            }
            Deed::Link => {
                let mut prs: Vec<_> = self.open_prs();
                prs.retain(|&pr| self.forge.prs[pr].layer <= layer);
                prs.sort_by_key(|&pr| self.forge.prs[pr].layer);
                self.link(prs);
            }
            _ => return None,
        }
        Some(())
    }

    /// Makes a native stack, if the PRs form a chain from trunk.
    pub(super) fn link(&mut self, prs: Vec<usize>) {
        let mut below = None;
        let chained = prs
            .iter()
            .map(|&pr| &self.forge.prs[pr])
            .all(|pr| pr.base == below.replace(pr.layer));
        if chained && prs.len() > 1 && self.settings.host != Host::Local {
            self.forge.stack = prs;
        }
    }
}
