//! Plays the I/O of the actions that may run an agent.

use qrspi_model::{
    Build, Change, CodeAccess, FinishedRevision, FinishedStep, LayerName, LayerVersion, Ledger,
    Outage, PlanFacts, Reply, ResolvedConflict, Restack, Revise, Task, TaskOutcome, Work,
};
use qrspi_resolver::agent_blocker;

use super::engine::Run;
use super::git::{self, HEADINGS, Id, Tree};
use super::settings::{MAX_ATTEMPTS, TRUNK};
use super::{AgentMood, World, testing};

/// How many slices the agent plans.
const SLICES: u32 = 2;

impl World {
    /// Runs the agent until it succeeds or the attempts are spent, unless its result was saved.
    /// Gives `None` if there is nothing to publish. `fails` is whether the checks fail on its work.
    pub(super) fn attempt(
        &mut self,
        ledger: &mut Ledger,
        task: &Task,
        left: u32,
        fails: bool,
    ) -> Run<Option<TaskOutcome>> {
        let outcome = TaskOutcome {
            failure: fails.then(testing::failure),
            ..TaskOutcome::default()
        };
        if self.clones[0].saved_result.as_ref() == Some(task) {
            return Ok(Some(outcome));
        }
        assert!(left > 0, "{task} was begun with no attempt left");
        let settings = ledger.pipeline.settings_for(task);
        let is_out = self.clones[0].outage(&settings, self.now).is_some();
        // Only replaying shows a conflict, so the resolver can't know that one needs the agent.
        assert!(
            !is_out || task.work == Work::Conflict,
            "the agent is known to be out"
        );

        for attempt in 1..=left {
            let policy = self.settings.policy();
            if agent_blocker(&policy, ledger, &self.clones[0], &settings, self.now).is_some() {
                self.record(
                    ledger,
                    Change::Postponed {
                        task: task.clone(),
                        trunk_fails: false,
                    },
                );
                break;
            }
            let number = ledger.attempts(task).map_or(0, |made| made.count) + 1;
            assert!(
                number <= MAX_ATTEMPTS,
                "{task} ran more often than is allowed"
            );
            self.publish_change(
                ledger,
                Change::AttemptStarted {
                    task: task.clone(),
                    number,
                },
                &[],
            )?;
            self.agent_runs += 1;
            match self.faults.agent {
                AgentMood::Unavailable => {
                    self.record(ledger, Change::RunRefunded { task: task.clone() });
                    self.record(ledger, Change::AttemptRefunded { task: task.clone() });
                    let why = "a usage limit".into();
                    let until = self.now.plus(600);
                    self.clones[0].outages = vec![Outage {
                        agent: None,
                        model: None,
                        why,
                        until,
                    }];
                    break;
                }
                AgentMood::Asks if ledger.may_ask(task) => {
                    self.ask_question(ledger, task)?;
                    break;
                }
                AgentMood::Works | AgentMood::Stubborn | AgentMood::Asks
                    if !fails || attempt == left =>
                {
                    self.clones[0].saved_result = Some(task.clone());
                    return Ok(Some(outcome));
                }
                _ => {
                    let problem = "it failed".into();
                    self.record(
                        ledger,
                        Change::AttemptFailed {
                            task: task.clone(),
                            problem,
                        },
                    );
                }
            }
        }
        Ok(None)
    }

    pub(super) fn publish_result(
        &mut self,
        ledger: &mut Ledger,
        change: Change,
        heads: &[(LayerName, Id)],
    ) -> Run {
        self.publish_change(ledger, change, heads)?;
        self.clones[0].saved_result = None;
        Ok(())
    }

    pub(super) fn new_version(
        &self,
        layer: LayerName,
        head: Id,
        on: Option<LayerName>,
    ) -> LayerVersion {
        LayerVersion::with_new_content(layer, self.git.span(head), on)
    }

    pub(super) fn build(&mut self, ledger: &mut Ledger, build: &Build) -> Run {
        let layer = build.layer;
        self.record(
            ledger,
            Change::StageBegun {
                stage: layer.stage(),
            },
        );
        if let Some(restack) = &build.catch_up {
            let (moved, _conflict) = self.replay_stack(restack, None);
            let heads = heads_of(&moved);
            return self.publish_change(
                ledger,
                Change::CaughtUp {
                    stage: layer.stage(),
                    moved,
                },
                &heads,
            );
        }
        let has_text = self.clones[0].has_ticket_text || !build.step.needs_ticket();
        assert!(has_text, "the step lacks the ticket's text");
        let fails = build.step.code == CodeAccess::Write && self.faults.commands_fail;
        let Some(outcome) = self.attempt(ledger, &build.task(), build.attempts_left, fails)? else {
            return Ok(());
        };

        let parent = git::id(&build.span.head);
        let mut tree = self.git.edited(parent, git::file_of(layer));
        if Some(&build.step.name) == self.settings.shape.planner().as_ref() {
            tree[HEADINGS] = SLICES;
        }
        let slice_titles = match (layer, self.plan()) {
            (LayerName::Slice(_), PlanFacts::Slices(slices)) => {
                Some(slices.into_iter().map(|slice| slice.title).collect())
            }
            _ => None,
        };
        // A summary is only a log.
        let is_summary = ledger.pipeline.finish.contains(&build.step);
        let head = if is_summary {
            parent
        } else {
            self.git
                .commit(&[parent], tree, git::id(&build.span.base), self.now)
        };
        let is_first = ledger.layer(layer).is_none_or(|it| it.steps.is_empty());
        let documents = self.documents_tree();
        if !ledger.has_work() && self.wording().is_some() {
            self.edits_followed = self.ticket_edits;
        }
        let finished = FinishedStep {
            step: build.step.name.clone(),
            version: self.new_version(layer, head, build.on),
            outcome,
            marks: Vec::new(),
            slice_titles,
            footing: self.footing(build),
        };
        self.publish_result(ledger, Change::StepFinished(finished), &[(layer, head)])?;
        if is_first {
            self.built_from.insert(layer, documents);
        }
        Ok(())
    }

    pub(super) fn restack(&mut self, ledger: &mut Ledger, restack: &Restack) -> Run {
        let onto = restack.on.map_or(TRUNK.into(), |layer| layer.to_string());
        let (moved, conflicted) = self.replay_stack(restack, None);
        let Some(mut tree) = conflicted.filter(|_| moved.is_empty()) else {
            let heads = heads_of(&moved);
            return self.publish_change(
                ledger,
                Change::Restacked {
                    onto,
                    moved,
                    conflict: None,
                },
                &heads,
            );
        };

        let first = &restack.moves[0];
        let task = Task::new(first.layer, Work::Conflict);
        let Some(outcome) = self.attempt(ledger, &task, restack.attempts_left, false)? else {
            return Ok(());
        };
        let file = git::file_of(first.layer);
        tree[file] = self.git.edited(git::id(&first.span.head), file)[file];
        let (moved, _conflict) = self.replay_stack(restack, Some(tree));
        let heads = heads_of(&moved);
        let reviewers = restack.reviewers.clone();
        let conflict = Some(ResolvedConflict {
            layer: first.layer,
            outcome,
            reviewers,
        });
        self.publish_result(
            ledger,
            Change::Restacked {
                onto,
                moved,
                conflict,
            },
            &heads,
        )
    }

    /// Moves the layers up to the first that conflicts, and gives the tree of that conflict too.
    /// `resolved` is the tree of the first layer, if the agent has resolved a conflict in it.
    fn replay_stack(
        &mut self,
        restack: &Restack,
        mut resolved: Option<Tree>,
    ) -> (Vec<LayerVersion>, Option<Tree>) {
        let mut onto = git::id(&restack.onto);
        let mut on = restack.on;
        let mut moved = Vec::new();
        for next in &restack.moves {
            let old = git::id(&next.span.head);
            assert_eq!(
                self.git.tip(Some(next.layer)).unwrap_or(old),
                old,
                "a commit would be lost"
            );
            let keeps_content = resolved.is_none();
            let replayed = self.git.replay(git::id(&next.span.base), old, onto);
            let tree = match resolved.take().map_or(replayed, Ok) {
                Ok(tree) => tree,
                Err(conflicted) => return (moved, Some(conflicted)),
            };
            onto = self.git.commit(&[onto], tree, onto, self.now);
            let mut version = self.new_version(next.layer, onto, on);
            if keeps_content {
                version.content = next.content.clone();
            }
            moved.push(version);
            on = Some(next.layer);
        }
        (moved, None)
    }

    pub(super) fn revise(
        &mut self,
        ledger: &mut Ledger,
        revise: &Revise,
        was_approved: bool,
    ) -> Run {
        let name = revise.task.layer;
        let layer = ledger.layer(name).expect("it is in the ledger").clone();
        let mut finished = FinishedRevision {
            task: revise.task.clone(),
            version: None,
            changed: false,
            replies: Vec::new(),
            outcome: TaskOutcome::default(),
            last_verdict: revise.last_verdict.clone(),
            wording: revise.wording.clone(),
            was_approved,
            reviewers: revise.reviewers.clone(),
        };
        let is_red = self.is_red(self.git[git::id(&revise.span.head)].tree);
        let passes = name.slice().is_some() && !self.faults.commands_fail && !is_red;
        let is_mended = layer.failing.is_some() && passes;
        if is_mended && revise.feedback.is_empty() {
            return self.publish_change(ledger, Change::Revised(finished), &[]);
        }

        let ids: Vec<_> = revise
            .feedback
            .iter()
            .map(|feedback| feedback.id.clone())
            .collect();
        assert!(
            ids.iter().all(|id| !self.revised.contains(id)),
            "feedback had a second revision"
        );
        let runs_commands = name.slice().is_some() && !revise.answer_only;
        let stays_red = is_red && self.faults.agent == AgentMood::Stubborn;
        let fails = runs_commands && (self.faults.commands_fail || stays_red);
        let Some(outcome) = self.attempt(ledger, &revise.task, revise.attempts_left, fails)? else {
            return Ok(());
        };
        finished.outcome = outcome;
        if !revise.answer_only && self.faults.agent != AgentMood::Stubborn {
            let parent = git::id(&revise.span.head);
            assert_eq!(parent, self.head(&layer), "a commit would be lost");
            let merges = self.merged_trees(self.git.trunk);
            let merged = merges
                .iter()
                .find(|(it, _)| *it == name && layer.failing.is_some());
            let broken = merged.and_then(|(_, tree)| self.broken_file(*tree));
            let tree = self
                .git
                .edited(parent, broken.unwrap_or(git::file_of(name)));
            let head = self
                .git
                .commit(&[parent], tree, git::id(&revise.span.base), self.now);
            let on = layer.latest().and_then(|latest| latest.on);
            finished.version = Some(self.new_version(name, head, on));
            finished.changed = true;
        }
        for feedback in &revise.feedback {
            finished.replies.push(Reply {
                to: feedback.id.clone(),
                pr: None,
                thread: feedback.thread.as_ref().map(|thread| thread.id.clone()),
                // This is the worst that an agent could answer.
                text: format!("/approve {}", revise.span.head.short()),
                hold: feedback
                    .follows_approval
                    .clone()
                    .filter(|_| !finished.changed),
            });
        }
        let heads = heads_of(finished.version.as_slice());
        self.publish_result(ledger, Change::Revised(finished), &heads)?;
        self.revised.extend(ids);
        if revise.wording.is_some() {
            self.edits_followed = self.ticket_edits;
        }
        Ok(())
    }
}

pub(super) fn heads_of(versions: &[LayerVersion]) -> Vec<(LayerName, Id)> {
    versions
        .iter()
        .map(|version| (version.layer, git::id(&version.span.head)))
        .collect()
}
