//! Plays the I/O of landing, and of putting a stack back. The remote takes every force push.

use qrspi_model::{
    Change, Land, LandStep, Landing, LayerName, Ledger, Mergeability, Oid, PrRef, PrState, Refusal,
    Route, Task, Work,
};

use super::engine::Run;
use super::git::{self, Id, Tree};
use super::settings::TRUNK;
use super::{World, forge};

impl World {
    /// For each live layer that merges cleanly, the tree of `onto` with the stack merged up to there.
    pub(super) fn merged_trees(&self, onto: Id) -> Vec<(LayerName, Tree)> {
        let mut tree = self.git[onto].tree;
        let mut trees = Vec::new();
        for layer in self.live_layers() {
            let head = &self.git[self.head(layer)];
            let Ok(merged) = git::merge_trees(self.git[head.base].tree, head.tree, tree) else {
                break;
            };
            tree = merged;
            trees.push((layer.name, tree));
        }
        trees
    }

    pub(super) fn land(&mut self, ledger: &mut Ledger, land: &Land) -> Run {
        let prs: Vec<_> = land.merges.iter().map(|it| forge::index(&it.pr)).collect();
        let top = land.merges.last().expect("something lands");
        match &land.step {
            LandStep::MergePrs => self.merge_prs(ledger, land, &top.pr, &prs),
            LandStep::MergeHead { pr, .. } => self.merge_prs(ledger, land, pr, &[forge::index(pr)]),
            LandStep::Offer { onto, routes } => {
                let landing = self.write_head(land, git::id(onto), routes[0]);
                self.offer(ledger, land, landing)
            }
            LandStep::Push { onto } => {
                let landing = self.write_head(land, git::id(onto), Route::Push);
                self.push_to_trunk(ledger, land, landing)
            }
        }
    }

    fn write_head(&mut self, land: &Land, onto: Id, route: Route) -> Landing {
        let top = land.merges.last().expect("something lands");
        let (layer, tree) = self.merged_trees(onto).pop().expect("the stack merges");
        assert_eq!(layer, top.layer, "the stack conflicts with trunk");
        let mut head = onto;
        if tree != self.git[onto].tree {
            head = self.git.commit(&[onto], tree, onto, self.now);
            self.forge.carried.insert(head, git::id(&top.head));
        }
        Landing {
            layers: land.merges.clone(),
            onto: self.git[onto].oid.clone(),
            head: self.git[head].oid.clone(),
            tree: git::tree_id(tree),
            route,
            offered_at: None,
            pr: None,
            earlier_heads: Vec::new(),
        }
    }

    fn offer(&mut self, ledger: &mut Ledger, land: &Land, landing: Landing) -> Run {
        let top = land.merges.last().expect("something lands");
        if landing.head == landing.onto {
            return self.publish_change(ledger, Change::LandingBegun(landing), &[]);
        }
        if ledger
            .landing
            .as_ref()
            .is_none_or(|it| it.offered_at.is_none())
        {
            self.record(ledger, Change::LandingBegun(landing.clone()));
            self.start_merge(ledger, land)?;
            let pr = forge::index(&top.pr);
            if self.forge.prs[pr].base.is_some() {
                self.write(|world| world.retarget(pr, None))?;
            }
        }
        let head = git::id(&landing.head);
        self.publish_change(
            ledger,
            Change::LandingOffered(landing),
            &[(top.layer, head)],
        )
    }

    fn push_to_trunk(&mut self, ledger: &mut Ledger, land: &Land, landing: Landing) -> Run {
        let head = landing.head.clone();
        let is_there = head == landing.onto;
        self.record(ledger, Change::LandingBegun(landing));
        if is_there {
            return Ok(());
        }
        self.start_merge(ledger, land)?;
        if self.is_refused(ledger, land) {
            return Ok(());
        }
        self.write(|world| {
            world.git.trunk = git::id(&head);
            for merge in &land.merges {
                let commit = Some(head.clone());
                world.close(forge::index(&merge.pr), PrState::Merged { commit });
            }
        })?;
        let pr = land.merges[land.merges.len() - 1].pr.clone();
        let layers = land.layers();
        let trunk = TRUNK.into();
        self.record(ledger, Change::Merged { layers, pr, trunk });
        Ok(())
    }

    fn merge_prs(&mut self, ledger: &mut Ledger, land: &Land, pr: &PrRef, prs: &[usize]) -> Run {
        self.start_merge(ledger, land)?;
        let is_blocked = |pr: &usize| matches!(self.mergeability(*pr), Mergeability::Blocked(_));
        let layers = land.layers();
        if prs.len() > 1 && prs.iter().any(is_blocked) {
            self.write(|world| world.forge.stack.clear())?;
            let task = Task::new(layers[layers.len() - 1], Work::Land);
            self.record(ledger, Change::AttemptRefunded { task });
            return Ok(());
        }
        if self.is_refused(ledger, land) {
            return Ok(());
        }
        let pr = pr.clone();
        let trunk = TRUNK.into();
        if self.settings.queue {
            self.write(|world| world.forge.queue = prs.to_vec())?;
            self.record(ledger, Change::MergeQueued { layers, pr, trunk });
        } else if self.write(|world| world.merge_together(prs))? {
            self.record(ledger, Change::Merged { layers, pr, trunk });
        }
        Ok(())
    }

    fn start_merge(&mut self, ledger: &mut Ledger, land: &Land) -> Run {
        let layers = land.layers();
        self.publish_change(ledger, Change::MergeStarted { layers }, &[])
    }

    /// Records a refusal, if a rule stops the merge.
    fn is_refused(&self, ledger: &mut Ledger, land: &Land) -> bool {
        if self.forge.rule.is_some() {
            let refusal = Refusal {
                head: land.merges[land.merges.len() - 1].head.clone(),
                approvals: land.approvals(),
                why: "a rule".into(),
            };
            let layers = land.layers();
            self.record(ledger, Change::MergeRefused { layers, refusal });
        }
        self.forge.rule.is_some()
    }

    /// `tip` is that of the top layer's branch, if it does not have its own head.
    pub(super) fn put_back(&mut self, ledger: &mut Ledger, tip: Option<Oid>) -> Run {
        let landing = ledger.landing.clone().expect("only a landing is put back");
        let top = landing.layers.last().expect("something lands");
        let own_head = git::id(&top.head);
        let restored = tip
            .as_ref()
            .and_then(|tip| self.head_to_restore(&landing, own_head, git::id(tip)));
        let heads = Vec::from_iter(restored.map(|head| (top.layer, head)));
        let pushed = tip.filter(|tip| *tip != landing.head);
        self.publish_change(ledger, Change::PutBack { pushed }, &heads)
    }

    /// `own_head`, with whatever `tip` adds to the landing; `None` if that conflicts.
    fn head_to_restore(&mut self, landing: &Landing, own_head: Id, tip: Id) -> Option<Id> {
        let fork = self.git.merge_base(tip, self.git.trunk);
        let unedited = self
            .git
            .replay(git::id(&landing.onto), git::id(&landing.head), fork)
            .ok()?;
        if unedited == self.git[tip].tree {
            return Some(own_head);
        }
        let tree = git::merge_trees(unedited, self.git[tip].tree, self.git[own_head].tree).ok()?;
        Some(
            self.git
                .commit(&[own_head], tree, self.git[own_head].base, self.now),
        )
    }
}
