//! The documents and words that layers are built from, and the I/O of amendments and questions.

use qrspi_model::{
    Amend, Answer, Asked, Build, Change, Documents, Feedback, FeedbackKind, FinishedAmendment,
    Footing, Found, Layer, LayerName, Ledger, Oid, Reply, Request, Task, Wording,
};

use super::agent::heads_of;
use super::engine::Run;
use super::git::{self, Tree};
use super::{AgentMood, World};

impl World {
    fn documents_commit(&self) -> git::Id {
        let top = self.live_layers().last().map(|top| self.head(top));
        let has_plan = |head: &git::Id| self.git[*head].tree[git::HEADINGS] != 0;
        let plan_is_elsewhere = self.git[self.git.trunk].tree[git::HEADINGS] != 0;
        top.filter(|head| has_plan(head) || !plan_is_elsewhere)
            .unwrap_or(self.git.trunk)
    }

    /// The files as the next step would find them.
    pub(super) fn documents_tree(&self) -> Tree {
        self.git[self.documents_commit()].tree
    }

    /// A commit stands for its folder of documents.
    pub(super) fn documents(&self) -> Option<Documents> {
        let commit = self.git[self.documents_commit()].oid.clone();
        let folder = commit.clone();
        Some(Documents { commit, folder })
    }

    /// The version in `tree` of what `layer` is built from. Each change to the plan bears on one
    /// slice in two.
    pub(super) fn input_of(&self, layer: LayerName, tree: Tree) -> Option<u32> {
        let has_plan = self.settings.shape.plan > 0;
        match layer {
            LayerName::Design => None,
            LayerName::Slice(number) if has_plan => {
                Some((tree[git::file_of(LayerName::Plan)] + number) / 2)
            }
            _ => Some(tree[git::file_of(LayerName::Design)]),
        }
    }

    /// What gather works out, from the ledger's record.
    pub(super) fn is_outdated(&self, layer: &Layer) -> bool {
        let differs = |folder: &Oid| {
            let then = self.git[git::id(folder)].tree;
            self.input_of(layer.name, then) != self.input_of(layer.name, self.documents_tree())
        };
        let is_open_work = self.found(layer) == Found::Alone && !layer.steps.is_empty();
        let is_planned = layer.name.slice().is_none() || self.plan().slice(layer.name).is_some();
        is_open_work && is_planned && layer.given.as_ref().is_some_and(|it| differs(&it.folder))
    }

    pub(super) fn wording(&self) -> Option<Wording> {
        self.ticket.as_ref().filter(|_| !self.faults.tracker_down)?;
        let digest: Oid = format!("{:07x}{:033}", self.ticket_edits, 1).parse().ok()?;
        let last = self.ledger().and_then(|ledger| ledger.wordings.last());
        Some(Wording {
            is_edit: last.is_some_and(|last| *last != digest),
            digest,
            since: self.now,
        })
    }

    pub(super) fn footing(&self, build: &Build) -> Footing {
        Footing {
            given: build.given.clone(),
            order: self.plan().layers().collect(),
        }
    }

    pub(super) fn amend(&mut self, ledger: &mut Ledger, amend: &Amend) -> Run {
        let layer = amend.task.layer;
        let record = ledger.layer(layer).expect("it is in the ledger").clone();
        let parent = git::id(&amend.span.head);
        assert_eq!(parent, self.head(&record), "a commit would be lost");
        let documents = self.documents_tree();
        assert_ne!(
            self.input_of(layer, self.built_from[&layer]),
            self.input_of(layer, documents),
            "{layer} was amended for nothing"
        );
        let fails = layer.slice().is_some() && self.faults.commands_fail;
        let Some(outcome) = self.attempt(ledger, &amend.task, amend.attempts_left, fails)? else {
            return Ok(());
        };
        let mut version = None;
        if self.faults.agent != AgentMood::Stubborn {
            let tree = self.git.edited(parent, git::file_of(layer));
            let head = self
                .git
                .commit(&[parent], tree, git::id(&amend.span.base), self.now);
            version = Some(self.new_version(layer, head, record.latest().and_then(|it| it.on)));
        }
        let heads = heads_of(version.as_slice());
        let finished = FinishedAmendment {
            layer,
            version,
            given: amend.given.clone(),
            outcome,
            reviewers: amend.reviewers.clone(),
        };
        self.publish_result(ledger, Change::Amended(finished), &heads)?;
        self.built_from.insert(layer, documents);
        Ok(())
    }

    pub(super) fn ask_question(&mut self, ledger: &mut Ledger, task: &Task) -> Run {
        let mut asked = Asked {
            task: task.clone(),
            text: "Which way?".into(),
            earlier_feedback: ledger.heard.difference(&ledger.handled).cloned().collect(),
            version: None,
            footing: Footing::default(),
        };
        let action = &self.decisions.last().expect("it has just decided").action;
        if let Some(build) = action
            .build()
            .filter(|it| it.span.base == it.span.head)
            .cloned()
        {
            let base = git::id(&build.span.base);
            let head = self
                .git
                .commit(&[base], self.git[base].tree, base, self.now);
            asked.version = Some(self.new_version(build.layer, head, build.on));
            asked.footing = self.footing(&build);
        }
        let heads = heads_of(asked.version.as_slice());
        self.publish_change(ledger, Change::Asked(asked), &heads)
    }

    pub(super) fn take_answers(
        &mut self,
        ledger: &mut Ledger,
        task: Task,
        comments: &[Feedback],
    ) -> Run {
        let answer = |comment: &Feedback| Answer {
            by: comment.author.clone(),
            text: comment.text.clone(),
        };
        let reply = |comment: &Feedback| Reply {
            to: comment.id.clone(),
            pr: None,
            thread: comment.thread.as_ref().map(|thread| thread.id.clone()),
            text: "It carries on.".into(),
            hold: None,
        };
        let on_pr = comments
            .iter()
            .filter(|it| it.kind != FeedbackKind::TicketEdit);
        let change = Change::Answered {
            task,
            answers: comments.iter().map(answer).collect(),
            replies: on_pr.clone().map(reply).collect(),
        };
        self.publish_change(ledger, change, &[])?;
        self.revised.extend(on_pr.map(|comment| comment.id.clone()));
        Ok(())
    }

    /// Plays `qrspi answer`. A person who is told that another clone has the lease lets time pass.
    pub(super) fn answer(&mut self) {
        let answer = Answer {
            by: "alice".into(),
            text: "This way.".into(),
        };
        if self.request(&Request::Answer(answer)).is_err() {
            self.tick();
        }
    }
}
