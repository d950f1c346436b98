//! A ticket's layers, each judged once, for the rules to read.

use qrspi_model::{
    Cause, ExternalChanges, Feedback, FeedbackKind, Found, Layer, LayerFacts, LayerName,
    LayerState, LayerStatus, Ledger, Oid, PrRef, PrState, Progress, PullRequest, Revision,
    Snapshot, Stage, Task, Tested, Work,
};

use crate::review::readiness::{self, Review};
use crate::review::trust::same_login;
use crate::{cancellation, wording};

pub(crate) struct Stack<'a> {
    pub snapshot: &'a Snapshot,
    pub ledger: &'a Ledger,
    /// The layers, bottom first.
    pub layers: Vec<LayerView<'a>>,
    pub external: ExternalChanges,
    /// The lowest layer that a person has given other content since the ledger was written.
    pub lowest_edited: Option<LayerName>,
}

/// One layer: what the ledger records, what was read, and what its review comes to.
pub(crate) struct LayerView<'a> {
    pub name: LayerName,
    /// The name of its branch.
    pub branch: String,
    pub record: &'a Layer,
    pub facts: &'a LayerFacts,
    pub state: LayerState,
    pub review: Review<'a>,
    /// What keeps an open layer from being ready.
    pub causes: Vec<Cause>,
}

/// A layer whose PR is open.
#[derive(Clone, Copy)]
pub(crate) struct OpenLayer<'s, 'a> {
    pub layer: &'s LayerView<'a>,
    pub pr_ref: &'a PrRef,
    pub pr: &'a PullRequest,
}

impl LayerView<'_> {
    /// Whether it is still to land by itself.
    pub fn is_live(&self) -> bool {
        self.facts.found == Found::Alone
    }

    /// Whether somebody has given it a head that the ledger does not know yet.
    pub fn was_pushed_to(&self) -> bool {
        self.record
            .latest()
            .is_some_and(|latest| latest.span.head != self.facts.span.head)
    }

    /// The unanswered feedback that people wrote, leaving out the bots'.
    pub fn feedback_from_people(&self) -> impl Iterator<Item = &Feedback> {
        self.review
            .feedback
            .iter()
            .filter(|feedback| feedback.kind != FeedbackKind::BotComment)
    }

    /// Those of them that are on its PR.
    pub fn comments_from_people(&self) -> impl Iterator<Item = &Feedback> {
        self.feedback_from_people()
            .filter(|feedback| feedback.kind != FeedbackKind::TicketEdit)
    }
}

impl<'a> Stack<'a> {
    /// Judges each layer by itself. The rules take their stack from `judge`, which does the rest.
    pub fn of_layers(snapshot: &'a Snapshot, ledger: &'a Ledger) -> Self {
        let mut stack = Self {
            snapshot,
            ledger,
            layers: Vec::with_capacity(ledger.layers.len()),
            external: ExternalChanges {
                renamed_trunk: snapshot.renamed_trunk.clone(),
                wording: wording::to_record(snapshot, ledger),
                ..ExternalChanges::default()
            },
            lowest_edited: None,
        };
        cancellation::note(snapshot, ledger, &mut stack.external);
        for (record, facts) in ledger.layers.iter().zip(&snapshot.layers) {
            let state = stack.state_of(facts);
            let (mut review, causes) = readiness::judge(snapshot, ledger, record, facts, state);
            if state == LayerState::Open && stack.live().next().is_none() {
                let edit = wording::edit(snapshot, ledger);
                let feedback = edit.map(|edit| wording::as_feedback(edit, ledger, &review));
                review.feedback.extend(feedback);
            }
            let layer = LayerView {
                name: record.name,
                branch: ledger.branch(record.name),
                record,
                facts,
                state,
                review,
                causes,
            };
            stack.note_external_changes(&layer);
            stack.layers.push(layer);
        }
        stack
    }

    pub fn trunk_name(&self) -> &'a str {
        self.snapshot.trunk_name().unwrap_or_default()
    }

    /// The tests of merges that were run on the layers' present content.
    pub fn tested(&self) -> &'a [Tested] {
        match self.lowest_edited {
            Some(_) => &[],
            None => &self.ledger.tested,
        }
    }

    /// The layers that are still to land by themselves, bottom first.
    pub fn live(&self) -> impl DoubleEndedIterator<Item = &LayerView<'a>> + Clone {
        self.layers.iter().filter(|layer| layer.is_live())
    }

    /// The live layers whose PR is open, bottom first.
    pub fn open(&self) -> impl DoubleEndedIterator<Item = OpenLayer<'_, 'a>> + Clone {
        let open = self
            .layers
            .iter()
            .filter(|layer| layer.state == LayerState::Open);
        open.filter_map(|layer| {
            let pr_ref = layer.record.pr.as_ref()?;
            let pr = layer.facts.pr.as_ref()?;
            Some(OpenLayer { layer, pr_ref, pr })
        })
    }

    pub fn layer(&self, name: LayerName) -> Option<&LayerView<'a>> {
        self.layers.iter().find(|layer| layer.name == name)
    }

    /// The top layer of the stages before `stage`.
    pub fn top_before(&self, stage: Stage) -> Option<&LayerView<'a>> {
        self.layers.iter().rfind(|layer| layer.name.stage() < stage)
    }

    /// The live layers below `name`, which need not have begun.
    pub fn live_below(&self, name: LayerName) -> impl DoubleEndedIterator<Item = &LayerView<'a>> {
        let below = self.layers[..self.count_below(name)].iter();
        below.filter(|layer| layer.is_live())
    }

    /// Whether `lower`, which need not have begun, is below the layer `upper` of the stack.
    pub fn is_below(&self, lower: LayerName, upper: LayerName) -> bool {
        lower != upper && self.count_below(lower) <= self.count_below(upper)
    }

    /// Whether a person has changed `name`, or a layer below it, since the ledger was written.
    pub fn is_edited_up_to(&self, name: LayerName) -> bool {
        self.lowest_edited
            .is_some_and(|edited| self.count_below(edited) <= self.count_below(name))
    }

    /// The live layer that `name` sits on; `None` for trunk.
    pub fn parent(&self, name: LayerName) -> Option<&LayerView<'a>> {
        self.live_below(name).next_back()
    }

    pub fn parent_name(&self, name: LayerName) -> Option<LayerName> {
        self.parent(name).map(|parent| parent.name)
    }

    /// The commit that `name` should sit on.
    pub fn parent_tip(&self, name: LayerName) -> &'a Oid {
        self.parent(name)
            .map_or(&self.snapshot.trunk, |parent| &parent.facts.span.head)
    }

    /// A slice that has not begun goes under the first one that follows it in the plan.
    fn count_below(&self, name: LayerName) -> usize {
        let index_of = |name| self.layers.iter().position(|layer| layer.name == name);
        let mut from_it = self.snapshot.plan.layers().skip_while(|it| *it != name);
        index_of(name)
            .or_else(|| from_it.find_map(index_of))
            .unwrap_or(self.layers.len())
    }

    /// The layer that the head of `layer` was pushed on top of; `None` for trunk.
    pub fn built_on(&self, layer: &LayerView<'_>) -> Option<LayerName> {
        match layer.record.latest() {
            Some(latest) if latest.span.base == layer.facts.span.base => latest.on,
            _ => self.parent_name(layer.name),
        }
    }

    /// Whether a layer below `name` landed out of turn. That layer is then on trunk only, and
    /// `name` needs it underneath.
    pub fn has_hole_below(&self, name: LayerName) -> bool {
        let below = self.layers[..self.count_below(name)].iter();
        let mut from_lowest_live = below.skip_while(|layer| !layer.is_live());
        from_lowest_live.any(|layer| layer.state == LayerState::Landed)
    }

    pub fn max_attempts(&self, task: &Task) -> u32 {
        let step = match &task.work {
            Work::Step(name) => self
                .ledger
                .pipeline
                .all_steps()
                .find(|step| step.name == *name),
            _ => None,
        };
        let own_cap = step.and_then(|step| step.settings.max_attempts);
        own_cap.unwrap_or(self.snapshot.policy.max_attempts).max(1)
    }

    /// How many more times `task` may be tried, or else why it may not.
    pub fn attempts_left(&self, task: &Task) -> Result<u32, Cause> {
        // A change to the layer, or to what it stands on, may be the answer.
        if let Some(question) = self.ledger.waiting_question(task)
            && !self.is_edited_up_to(task.layer)
        {
            return Err(Cause::Question {
                task: task.clone(),
                text: question.text.clone(),
            });
        }
        let cap = self.max_attempts(task);
        let Some(made) = self.ledger.attempts(task).filter(|_| !self.external.renews) else {
            return Ok(cap);
        };
        let count = if made.halted { cap } else { made.count };
        // A result that only has to be published needs no attempt.
        let has_result = self.snapshot.clone.saved_result.as_ref() == Some(task);
        if count >= cap && !has_result {
            let problem = made.problem.clone();
            return Err(Cause::AttemptsSpent {
                task: task.clone(),
                // A repair may have been halted by the attempts of another task.
                count: if made.count == 0 { cap } else { made.count },
                problem,
            });
        }
        Ok(cap.saturating_sub(count))
    }

    /// Who to ask when `layer` has changed: the policy's reviewers, and whoever has had a say.
    pub fn reviewers_again(&self, layer: &LayerView<'_>) -> Vec<String> {
        let mut all = self
            .snapshot
            .policy
            .reviewers_of(layer.name.stage())
            .to_vec();
        all.extend(
            layer
                .comments_from_people()
                .map(|feedback| feedback.author.clone()),
        );
        all.extend(
            layer
                .review
                .verdicts
                .latest
                .iter()
                .map(|verdict| verdict.login().to_owned()),
        );
        all.sort_by_key(|login| login.to_ascii_lowercase());
        all.dedup_by(|a, b| same_login(a, b));
        all
    }

    pub fn statuses(&self) -> Vec<LayerStatus> {
        let is_for_landing = |cause: &Cause| matches!(cause, Cause::NeedsLandingApproval { .. });
        let status = |layer: &LayerView<'_>| LayerStatus {
            name: layer.name,
            branch: layer.branch.clone(),
            head: layer.facts.span.head.clone(),
            pr: layer.record.pr.clone(),
            state: layer.state,
            approved: layer.review.is_approved(&self.snapshot.policy)
                && !layer.causes.iter().any(is_for_landing),
            approvers: layer
                .review
                .approvals
                .iter()
                .map(|it| it.login().to_owned())
                .collect(),
            causes: layer.causes.clone(),
        };
        let mut statuses: Vec<_> = self.layers.iter().map(status).collect();
        // A verdict on the top layer now goes to what is to land.
        if let Some(offered) = self.offered()
            && let Some(top) = statuses
                .iter_mut()
                .find(|it| offered.landing.is_top(it.name))
        {
            top.head = offered.pr.head.clone();
            top.pr = Some(offered.pr_ref.clone());
        }
        statuses
    }

    /// What the tracker should show: the stage of the highest layer that has a PR.
    pub fn progress(&self) -> Option<Progress> {
        let highest = self
            .ledger
            .layers
            .iter()
            .rfind(|layer| layer.pr.is_some())?;
        Some(match highest.name.stage() {
            Stage::Design => Progress::DesignReview,
            Stage::Plan => Progress::PlanReview,
            Stage::Implement => Progress::CodeReview,
        })
    }

    /// The layers below it have been added already.
    fn state_of(&self, facts: &LayerFacts) -> LayerState {
        match facts.found {
            Found::OnTrunk => LayerState::Landed,
            Found::Within(lower) => match self.layer(lower).map(|lower| lower.state) {
                Some(state @ (LayerState::Landed | LayerState::Absorbed(_))) => state,
                _ => LayerState::Absorbed(lower),
            },
            Found::Alone => match facts.pr.as_ref().map(|pr| &pr.state) {
                Some(PrState::Open) => LayerState::Open,
                Some(PrState::Closed) => LayerState::Closed,
                // A PR that was merged into a dead branch took the layer nowhere.
                _ => LayerState::Building,
            },
        }
    }

    fn note_external_changes(&mut self, layer: &LayerView<'_>) {
        for feedback in layer.feedback_from_people() {
            if !self.ledger.heard.contains(&feedback.id) {
                self.external.heard.push(feedback.id.clone());
                self.external.renews = true;
            }
        }
        if layer.was_pushed_to() {
            let facts = layer.facts;
            let revision = Revision {
                span: facts.span.clone(),
                content: facts.content.clone(),
                on: self.built_on(layer),
                at: self.snapshot.now,
                foreign: true,
            };
            self.external.pushed.push((layer.name, revision));
            // A forge may rebase a branch. Only new content shows somebody's work.
            let is_new = layer
                .record
                .revisions
                .iter()
                .all(|known| known.content != facts.content);
            self.external.renews |= is_new && !facts.pushed_by_bot;
            if layer
                .record
                .latest()
                .is_some_and(|it| it.content != facts.content)
            {
                self.lowest_edited.get_or_insert(layer.name);
            }
        }
    }
}
