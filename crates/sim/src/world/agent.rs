//! The engine's part in the actions that may run an agent.

use qrspi_model::{
    Build, CodeAccess, LayerName, Ledger, Outage, OutboxItem, PlanFacts, Restack, Revise, Revision,
    Task, Work,
};

use super::engine::Run;
use super::git::{self, HEADINGS, Id};
use super::settings::MAX_ATTEMPTS;
use super::{AgentMood, World};

/// How many slices the agent plans.
const SLICES: u32 = 2;

/// What the agent left.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Nothing,
    Sound,
    /// Work on which the slice's commands fail.
    Failing,
}

impl World {
    /// Runs the agent until it succeeds or the attempts are spent, unless its result was kept.
    fn attempt(
        &mut self,
        ledger: &mut Ledger,
        task: &Task,
        left: u32,
        runs_commands: bool,
    ) -> Run<Outcome> {
        let fails = runs_commands && self.faults.commands_fail;
        let result = if fails {
            Outcome::Failing
        } else {
            Outcome::Sound
        };
        if self.clones[0].kept.as_ref() == Some(task) {
            return Ok(result);
        }
        assert!(left > 0, "{task} was begun with no attempt left");
        let is_out = self.clones[0]
            .outage(&ledger.pipeline.settings_for(task), self.now)
            .is_some();
        if is_out && task.work == Work::Conflict {
            // Only replaying shows a conflict, so the resolver could not know. The entry tells it.
            ledger.attempts_mut(task);
            return Ok(Outcome::Nothing);
        }
        assert!(!is_out, "the agent is known to be out");
        for attempt in 1..=left {
            let attempts = ledger.attempts_mut(task);
            attempts.count += 1;
            assert!(
                attempts.count <= MAX_ATTEMPTS,
                "{task} ran more often than is allowed"
            );
            self.publish(ledger, &[])?;
            self.agent_runs += 1;
            match self.faults.agent {
                AgentMood::Unavailable => {
                    ledger.attempts_mut(task).count -= 1;
                    let why = "a usage limit".into();
                    self.clones[0].outages = vec![Outage {
                        agent: None,
                        model: None,
                        why,
                        until: self.now.plus(600),
                    }];
                    break;
                }
                AgentMood::Works | AgentMood::Stubborn if !fails || attempt == left => {
                    self.clones[0].kept = Some(task.clone());
                    return Ok(result);
                }
                _ => ledger.attempts_mut(task).problem = Some("it failed".into()),
            }
        }
        Ok(Outcome::Nothing)
    }

    fn deliver(
        &mut self,
        ledger: &mut Ledger,
        task: &Task,
        outcome: Outcome,
        heads: &[(LayerName, Id)],
    ) -> Run {
        ledger.succeeded(task);
        if outcome == Outcome::Failing {
            ledger
                .layer_mut(task.layer)
                .expect("it is in the ledger")
                .failing = Some("exit status 1".into());
            ledger
                .attempts_mut(&Task {
                    layer: task.layer,
                    work: Work::Repair,
                })
                .count = MAX_ATTEMPTS;
        }
        self.publish(ledger, heads)?;
        self.clones[0].kept = None;
        Ok(())
    }

    /// `head` as a version with new content.
    fn revision(&self, head: Id, on: Option<LayerName>) -> Revision {
        Revision {
            span: self.git.span(head),
            content: self.git[head].oid.clone(),
            on,
            at: self.now,
            foreign: false,
        }
    }

    pub(super) fn build(&mut self, ledger: &mut Ledger, build: &Build) -> Run {
        ledger.begun = ledger.begun.max(build.layer.stage());
        if let Some(restack) = &build.catch_up {
            return self.restack(ledger, restack);
        }
        assert!(
            self.clones[0].has_ticket_text || !build.step.needs_ticket(),
            "the step lacks the ticket's text"
        );
        let task = build.task();
        let outcome = self.attempt(
            ledger,
            &task,
            build.attempts_left,
            build.step.code == CodeAccess::Write,
        )?;
        if outcome == Outcome::Nothing {
            return Ok(());
        }
        let parent = git::id(&build.span.head);
        let mut tree = self.git.edited(parent, git::file_of(build.layer));
        if Some(&build.step.name) == self.settings.shape.planner().as_ref() {
            tree[HEADINGS] = SLICES;
        }
        if let (LayerName::Slice(_), PlanFacts::Slices(titles)) = (build.layer, self.plan()) {
            ledger.slices = titles.into_iter().map(|slice| slice.title).collect();
        }
        let head = self
            .git
            .commit(&[parent], tree, git::id(&build.span.base), self.now);
        ledger
            .record(build.layer, self.revision(head, build.on))
            .steps
            .push(build.step.name.clone());
        if !self.open_prs().is_empty() {
            ledger.owe(OutboxItem::Describe);
        }
        self.deliver(ledger, &task, outcome, &[(build.layer, head)])
    }

    pub(super) fn restack(&mut self, ledger: &mut Ledger, restack: &Restack) -> Run {
        let mut onto = git::id(&restack.onto);
        let mut on = restack.on;
        let mut heads = Vec::new();
        for moved in &restack.moves {
            let base = git::id(&moved.span.base);
            let old = git::id(&moved.span.head);
            assert_eq!(
                self.git.tip(Some(moved.layer)).unwrap_or(old),
                old,
                "a commit would be lost"
            );
            match self.git.replay(base, old, onto) {
                Ok(tree) => {
                    onto = self.git.commit(&[onto], tree, onto, self.now);
                    ledger.record(
                        moved.layer,
                        Revision {
                            content: moved.content.clone(),
                            ..self.revision(onto, on)
                        },
                    );
                    on = Some(moved.layer);
                    heads.push((moved.layer, onto));
                }
                Err(_) if !heads.is_empty() => break,
                Err(mut tree) => {
                    let task = Task {
                        layer: moved.layer,
                        work: Work::Conflict,
                    };
                    if self.attempt(ledger, &task, restack.attempts_left, false)?
                        == Outcome::Nothing
                    {
                        return Ok(());
                    }
                    let file = git::file_of(moved.layer);
                    tree[file] = self.git.edited(old, file)[file];
                    let head = self.git.commit(&[onto], tree, onto, self.now);
                    if let Some(pr) = ledger
                        .record(moved.layer, self.revision(head, on))
                        .pr
                        .clone()
                    {
                        ledger.owe(OutboxItem::RequestReview {
                            pr,
                            reviewers: restack.reviewers.clone(),
                        });
                    }
                    return self.deliver(ledger, &task, Outcome::Sound, &[(moved.layer, head)]);
                }
            }
        }
        self.publish(ledger, &heads)
    }

    pub(super) fn revise(&mut self, ledger: &mut Ledger, revise: &Revise) -> Run {
        let name = revise.task.layer;
        let layer = ledger.layer(name).expect("it is in the ledger").clone();
        let mend = |ledger: &mut Ledger| {
            ledger.layer_mut(name).expect("it is in the ledger").failing = None;
            layer
                .pr
                .clone()
                .into_iter()
                .for_each(|pr| ledger.owe(OutboxItem::Draft { pr, draft: false }));
        };
        if layer.failing.is_some() && revise.feedback.is_empty() && !self.faults.commands_fail {
            mend(ledger);
            return self.publish(ledger, &[]);
        }
        let ids = || revise.feedback.iter().map(|feedback| feedback.id.clone());
        assert!(
            ids().all(|id| !self.revised.contains(&id)),
            "feedback had a second revision"
        );
        let runs_commands = name.slice().is_some() && !revise.answer_only;
        let outcome = self.attempt(ledger, &revise.task, revise.attempts_left, runs_commands)?;
        match outcome {
            Outcome::Nothing => return Ok(()),
            Outcome::Sound if layer.failing.is_some() => mend(ledger),
            Outcome::Sound => {}
            Outcome::Failing => layer
                .pr
                .clone()
                .into_iter()
                .for_each(|pr| ledger.owe(OutboxItem::Draft { pr, draft: true })),
        }
        let mut heads = Vec::new();
        if !revise.answer_only && self.faults.agent != AgentMood::Stubborn {
            let parent = git::id(&revise.span.head);
            assert_eq!(parent, self.head(&layer), "a commit would be lost");
            let tree = self.git.edited(parent, git::file_of(name));
            let head = self
                .git
                .commit(&[parent], tree, git::id(&revise.span.base), self.now);
            ledger.record(
                name,
                self.revision(head, layer.latest().and_then(|latest| latest.on)),
            );
            heads.push((name, head));
        }
        ledger.handled.extend(ids());
        if let Some(pr) = layer.pr {
            for feedback in &revise.feedback {
                let thread = feedback.thread.as_ref().map(|thread| thread.id.clone());
                // The worst that an agent could answer.
                let text = format!("/approve {}", revise.span.head.short());
                ledger.owe(OutboxItem::Comment {
                    pr: pr.clone(),
                    thread,
                    key: feedback.id.0.clone(),
                    text,
                });
            }
            ledger.owe(OutboxItem::RequestReview {
                pr,
                reviewers: revise.reviewers.clone(),
            });
        }
        self.deliver(ledger, &revise.task, outcome, &heads)?;
        self.revised.extend(ids());
        Ok(())
    }
}
