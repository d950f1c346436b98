//! A ticket's layers, each judged once, for the rows of the table to read.

use qrspi_model::{
    Author, Cause, ExternalChanges, Feedback, FeedbackKind, Found, Layer, LayerFacts, LayerName,
    LayerState, LayerStatus, Ledger, Lost, Oid, PrRef, PrState, Progress, PullRequest, Revision,
    Snapshot, Stage, Step, Task, Work,
};

use crate::approval::{Said, Stance, Verdicts};
use crate::checks::Checks;
use crate::feedback;
use crate::voice::{is_writer, same_login};

pub(crate) struct Stack<'a> {
    pub snapshot: &'a Snapshot,
    pub ledger: &'a Ledger,
    /// Bottom first.
    pub layers: Vec<View<'a>>,
    pub news: ExternalChanges,
}

/// One layer, judged.
pub(crate) struct View<'a> {
    pub name: LayerName,
    pub record: &'a Layer,
    pub facts: &'a LayerFacts,
    pub state: LayerState,
    pub verdicts: Verdicts<'a>,
    /// The approvals that count.
    pub approvals: Vec<Said<'a>>,
    pub feedback: Vec<Feedback>,
    pub checks: Checks<'a>,
    /// What keeps an open layer from being ready.
    pub causes: Vec<Cause>,
}

impl<'a> Stack<'a> {
    pub fn new(snapshot: &'a Snapshot, ledger: &'a Ledger) -> Self {
        let mut stack = Self {
            snapshot,
            ledger,
            layers: Vec::with_capacity(ledger.layers.len()),
            news: ExternalChanges::default(),
        };
        for (record, facts) in ledger.layers.iter().zip(&snapshot.layers) {
            let view = stack.judge(record, facts);
            stack.note_news(&view);
            stack.layers.push(view);
        }
        stack
    }

    /// The layers that are still to land by themselves, bottom first.
    pub fn live(&self) -> impl DoubleEndedIterator<Item = &View<'a>> + Clone {
        self.layers
            .iter()
            .filter(|view| view.facts.found == Found::Alone)
    }

    /// The live layers whose PR is open, bottom first.
    pub fn open(
        &self,
    ) -> impl DoubleEndedIterator<Item = (&View<'a>, &'a PrRef, &'a PullRequest)> + Clone {
        let open = self
            .layers
            .iter()
            .filter(|view| view.state == LayerState::Open);
        open.filter_map(|view| Some((view, view.record.pr.as_ref()?, view.facts.pr.as_ref()?)))
    }

    pub fn layer(&self, name: LayerName) -> Option<&View<'a>> {
        self.layers
            .get(self.place(name))
            .filter(|view| view.name == name)
    }

    /// The live layer that `name` sits on; `None` for trunk.
    pub fn parent(&self, name: LayerName) -> Option<&View<'a>> {
        self.layers[..self.place(name)]
            .iter()
            .rfind(|view| view.facts.found == Found::Alone)
    }

    /// How many layers are below `name`.
    fn place(&self, name: LayerName) -> usize {
        self.layers.partition_point(|view| view.name < name)
    }

    /// The commit that `name` should sit on.
    pub fn parent_tip(&self, name: LayerName) -> &'a Oid {
        self.parent(name)
            .map_or(&self.snapshot.trunk, |parent| &parent.facts.span.head)
    }

    /// Whether a layer below `name` landed out of turn. It is then on trunk only, and `name` needs it underneath.
    pub fn has_hole_below(&self, name: LayerName) -> bool {
        let mut from_bottom = self
            .layers
            .iter()
            .skip_while(|view| view.facts.found != Found::Alone);
        from_bottom.any(|view| view.name < name && view.state == LayerState::Landed)
    }

    pub fn max_attempts(&self, task: &Task) -> u32 {
        let is_it = |step: &&Step| matches!(&task.work, Work::Step(name) if *name == step.name);
        let own = self
            .ledger
            .pipeline
            .all_steps()
            .find(is_it)
            .and_then(|step| step.settings.max_attempts);
        own.unwrap_or(self.snapshot.policy.max_attempts).max(1)
    }

    /// How many more times `task` may be tried, or else why it may not.
    pub fn attempts_left(&self, task: &Task) -> Result<u32, Cause> {
        let made = self.ledger.attempts(task).filter(|_| !self.news.renews);
        let left = self
            .max_attempts(task)
            .saturating_sub(made.map_or(0, |made| made.count));
        match made {
            // A result that only wants publishing needs no attempt.
            Some(made) if left == 0 && self.snapshot.clone.kept.as_ref() != Some(task) => {
                Err(Cause::AttemptsSpent {
                    task: task.clone(),
                    count: made.count,
                    problem: made.problem.clone(),
                })
            }
            _ => Ok(left),
        }
    }

    /// Who the policy asks to review a layer of `stage`.
    pub fn reviewers(&self, stage: Stage) -> &'a [String] {
        let policy = &self.snapshot.policy;
        policy
            .approvers
            .get(&stage)
            .filter(|approvers| !approvers.is_empty())
            .unwrap_or(&policy.reviewers)
    }

    /// Who to ask when `view` has changed: the policy's reviewers, and whoever has had a say.
    pub fn reviewers_again(&self, view: &View<'_>) -> Vec<String> {
        let commenters = view
            .feedback
            .iter()
            .filter(|feedback| feedback.kind != FeedbackKind::BotComment);
        let mut all = self.reviewers(view.name.stage()).to_vec();
        all.extend(commenters.map(|feedback| feedback.author.clone()));
        all.extend(
            view.verdicts
                .latest
                .iter()
                .map(|said| said.login().to_owned()),
        );
        all.sort_by_key(|login| login.to_ascii_lowercase());
        all.dedup_by(|a, b| same_login(a, b));
        all
    }

    /// Whether `view` was ready, and only a restack by qrspi has since cost it approvals or restarted its checks.
    pub fn is_ready_but_for_restack(&self, view: &View<'_>) -> bool {
        let lapsed = view.verdicts.with(Stance::Approved(Lost::Lapsed));
        let lapsed = lapsed
            .filter(|said| self.may_approve(view.name, said.login()))
            .count();
        view.causes.iter().all(|cause| match cause {
            Cause::NeedsApproval { missing, .. } => lapsed >= *missing as usize,
            Cause::ChecksRunning { .. }
            | Cause::ChecksMissing { .. }
            | Cause::ChecksMayStart { .. } => true,
            _ => false,
        })
    }

    pub fn standings(&self) -> Vec<LayerStatus> {
        let standing = |view: &View<'_>| LayerStatus {
            name: view.name,
            branch: self.snapshot.ticket.branch(view.name),
            head: view.facts.span.head.clone(),
            pr: view.record.pr.clone(),
            state: view.state,
            approved: self.missing_approvals(view) == 0 && view.verdicts.requests.is_empty(),
            approvers: view
                .approvals
                .iter()
                .map(|said| said.login().to_owned())
                .collect(),
            causes: view.causes.clone(),
        };
        self.layers.iter().map(standing).collect()
    }

    pub fn progress(&self) -> Option<Progress> {
        self.ledger
            .layers
            .iter()
            .rfind(|layer| layer.pr.is_some())
            .map(|layer| match layer.name.stage() {
                Stage::Design => Progress::DesignReview,
                Stage::Plan => Progress::PlanReview,
                Stage::Implement => Progress::CodeReview,
            })
    }

    fn judge(&self, record: &'a Layer, facts: &'a LayerFacts) -> View<'a> {
        let state = match (facts.found, facts.pr.as_ref().map(|pr| &pr.state)) {
            (Found::OnTrunk, _) => LayerState::Landed,
            (Found::Within(lower), _) => match self.layer(lower).map(|lower| lower.state) {
                Some(state @ (LayerState::Landed | LayerState::Absorbed(_))) => state,
                _ => LayerState::Absorbed(lower),
            },
            (Found::Alone, Some(PrState::Open)) => LayerState::Open,
            (Found::Alone, Some(PrState::Closed)) => LayerState::Closed,
            // A PR that was merged into a dead branch took the layer nowhere, so its reviews are of no use.
            (Found::Alone, _) => LayerState::Building,
        };
        let (verdicts, approvals, feedback, checks, causes) = Default::default();
        let mut view = View {
            name: record.name,
            record,
            facts,
            state,
            verdicts,
            approvals,
            feedback,
            checks,
            causes,
        };
        let Some(pr) = facts.pr.as_ref().filter(|pr| pr.gaps.is_empty()) else {
            return view;
        };
        if matches!(state, LayerState::Building | LayerState::Closed) {
            return view;
        }
        view.verdicts = Verdicts::fold(self.snapshot, facts, pr);
        let approvals = view
            .verdicts
            .with(Stance::Approves)
            .filter(|said| self.may_approve(view.name, said.login()));
        view.approvals = approvals.copied().collect();
        if state == LayerState::Open {
            view.feedback =
                feedback::unhandled(&self.snapshot.policy, self.ledger, pr, &view.verdicts);
            view.checks = Checks::judge(self.snapshot, self.ledger, record, facts, pr);
            view.causes = self.causes(&view, pr);
        }
        view
    }

    fn may_approve(&self, layer: LayerName, login: &str) -> bool {
        let is_them = |name: &String| match self.snapshot.teams.get(name) {
            Some(members) => members.iter().any(|member| same_login(member, login)),
            None => same_login(name, login),
        };
        let approvers = self.snapshot.policy.approvers.get(&layer.stage());
        approvers.is_none_or(|approvers| approvers.is_empty() || approvers.iter().any(is_them))
    }

    fn missing_approvals(&self, view: &View<'_>) -> u32 {
        self.snapshot
            .policy
            .approvals
            .max(1)
            .saturating_sub(view.approvals.len().try_into().unwrap_or(u32::MAX))
    }

    fn causes(&self, view: &View<'_>, pr: &PullRequest) -> Vec<Cause> {
        let layer = view.name;
        let policy = &self.snapshot.policy;
        let mut causes = Vec::new();
        for said in view.verdicts.with(Stance::RequestsChanges) {
            let answered = self.ledger.handled.contains(&said.comment.id);
            causes.push(Cause::ChangesRequested {
                layer,
                by: said.login().into(),
                answered,
            });
        }
        let missing = self.missing_approvals(view);
        // Whoever requested changes must approve anyway, so that is not asked for twice.
        if missing as usize > causes.len() {
            let is_author = |login: &str| same_login(login, &pr.author.login);
            let no_self_review = self.snapshot.forge.refuses_self_review && !policy.solo;
            let has_approved = |login: &str| {
                view.approvals
                    .iter()
                    .any(|said| same_login(said.login(), login))
            };
            let can_help =
                |login: &&String| !(has_approved(login) || no_self_review && is_author(login));
            let from: Vec<_> = self
                .reviewers(layer.stage())
                .iter()
                .filter(can_help)
                .cloned()
                .collect();
            let lost = view
                .verdicts
                .latest
                .iter()
                .rev()
                .find_map(|said| match said.stance {
                    Stance::Approved(lost) => Some(lost),
                    _ => None,
                });
            let mut reviews = self
                .snapshot
                .layers
                .iter()
                .flat_map(|facts| &facts.pr)
                .flat_map(|pr| &pr.reviews);
            let is_colleague = |author: &Author| is_writer(author) && !is_author(&author.login);
            let is_own = no_self_review && pr.author.is_viewer && !pr.author.bot;
            let alone = is_own
                && from.is_empty()
                && pr.requested.is_empty()
                && !reviews.any(|review| is_colleague(&review.comment.author));
            causes.push(Cause::NeedsApproval {
                layer,
                missing,
                from,
                lost,
            });
            if alone {
                causes.push(Cause::SelfReview { layer });
            }
        }
        if view.record.failing.is_some() {
            causes.push(Cause::ChecksFailed {
                layer,
                names: vec!["its own commands".into()],
            });
        } else if pr.draft {
            causes.push(Cause::Draft { layer });
        }
        for thread in feedback::open_threads(policy, pr) {
            causes.push(Cause::OpenThread {
                layer,
                thread: thread.id.clone(),
                place: thread.place(),
            });
        }
        causes.extend(view.checks.causes.iter().cloned());
        causes
    }

    /// Whether somebody has given `view` a head that the ledger does not know yet.
    pub fn was_pushed_to(&self, view: &View<'_>) -> bool {
        view.record
            .latest()
            .is_some_and(|latest| latest.span.head != view.facts.span.head)
    }

    fn note_news(&mut self, view: &View<'_>) {
        let by_people = view
            .feedback
            .iter()
            .filter(|feedback| feedback.kind != FeedbackKind::BotComment);
        for feedback in by_people.filter(|feedback| !self.ledger.heard.contains(&feedback.id)) {
            self.news.heard.push(feedback.id.clone());
            self.news.renews = true;
        }
        let facts = view.facts;
        if self.was_pushed_to(view) {
            let span = facts.span.clone();
            let content = facts.content.clone();
            self.news.pushed.push((
                view.name,
                Revision {
                    span,
                    content,
                    on: self.built_on(view),
                    at: self.snapshot.now,
                    foreign: true,
                },
            ));
            // A forge or a bot may rebase a branch, but only new content shows that a person has been at work.
            self.news.renews |= view
                .record
                .revisions
                .iter()
                .all(|known| known.content != facts.content);
        }
    }

    /// The layer that `view`'s head was pushed on top of; `None` for trunk.
    pub fn built_on(&self, view: &View<'_>) -> Option<LayerName> {
        match view.record.latest() {
            Some(latest) if latest.span.base == view.facts.span.base => latest.on,
            _ => self.parent(view.name).map(|parent| parent.name),
        }
    }
}
