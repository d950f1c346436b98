//! Which trees fail the checks, and the I/O of the action that runs them.

use std::ops::Range;

use qrspi_model::{Change, CheckFailure, Fault, LayerName, Ledger, Subject, Test, Tested};

use super::World;
use super::engine::Run;
use super::git::{self, OTHER, Tree};

/// Versions of trunk's own file with which one version of a layer's file fails the checks.
pub(super) struct Breakage {
    trunk_versions: Range<u32>,
    file: usize,
    version: u32,
}

pub(super) fn failure() -> CheckFailure {
    CheckFailure {
        report: "exit status 1".into(),
        summary: "exit status 1".into(),
    }
}

impl World {
    /// A file that makes `tree` fail the checks.
    pub(super) fn broken_file(&self, tree: Tree) -> Option<usize> {
        let applies = |it: &&Breakage| {
            it.trunk_versions.contains(&tree[OTHER]) && tree[it.file] == it.version
        };
        self.breakages.iter().find(applies).map(|it| it.file)
    }

    pub(super) fn is_red(&self, tree: Tree) -> bool {
        self.broken_file(tree).is_some()
    }

    pub(super) fn break_on_trunk(&mut self, layer: LayerName) -> Option<()> {
        let file = git::file_of(layer);
        let version = self.git[self.head(self.ledger()?.layer(layer)?)].tree[file];
        self.edit_trunk(OTHER);
        self.breakages.push(Breakage {
            trunk_versions: self.git[self.git.trunk].tree[OTHER]..u32::MAX,
            file,
            version,
        });
        Some(())
    }

    /// Commits to trunk something that undoes every breakage.
    pub(super) fn mend_trunk(&mut self) {
        self.edit_trunk(OTHER);
        let mended = self.git[self.git.trunk].tree[OTHER];
        for breakage in &mut self.breakages {
            breakage.trunk_versions.end = breakage.trunk_versions.end.min(mended);
        }
    }

    pub(super) fn test(&mut self, ledger: &mut Ledger, test: &Test) -> Run {
        let layer = test.layer;
        let failure_of = |commit| {
            let fails = self.faults.commands_fail || self.is_red(self.git[git::id(commit)].tree);
            fails.then(failure)
        };
        let change = match &test.subject {
            Subject::Slice { head } => Change::SliceTested {
                layer,
                done_when: test.done_when.clone(),
                failure: failure_of(head),
            },
            Subject::Merged(merged) => Change::MergedTested {
                layer,
                tree: merged.tree.clone(),
                failure: failure_of(&merged.commit),
                pr: ledger.layer(layer).and_then(|it| it.pr.clone()),
            },
            Subject::Merge { tree, .. } => {
                let mut trees = self.merged_trees(self.git.trunk);
                trees.retain(|(name, _)| *name <= layer);
                let &(_, merged) = trees.last().expect("only a clean merge is tested");
                assert_eq!(git::tree_id(merged), *tree, "another tree was tested");
                let fault = self.fault_in(&trees);
                self.passed.extend(fault.is_none().then_some(merged));
                let tree = tree.clone();
                Change::MergeTested {
                    tested: Tested { layer, tree, fault },
                    report: failure().report,
                }
            }
        };
        self.publish_change(ledger, change, &[])
    }

    /// Where the checks begin to fail, if they fail on the last of `trees`.
    fn fault_in(&self, trees: &[(LayerName, Tree)]) -> Option<Fault> {
        let fails = |(layer, tree): &&(LayerName, Tree)| {
            self.is_red(*tree) || (self.faults.commands_fail && layer.slice().is_some())
        };
        trees.last().filter(fails)?;
        let problem = failure().summary;
        let trunk = &self.git[self.git.trunk];
        let is_overruled = self
            .ledger()?
            .red_trunk
            .as_ref()
            .is_some_and(|it| it.overruled);
        let mut suspects = trees;
        if self.is_red(trunk.tree) {
            if !is_overruled {
                let commit = trunk.oid.clone();
                return Some(Fault::Trunk { commit, problem });
            }
            suspects = &trees[trees.len() - 1..];
        }
        let bottom = self.head(self.live_layers().next()?);
        Some(Fault::Layer {
            layer: suspects.iter().find(fails)?.0,
            base: self.git.span(bottom).base,
            done_when: None,
            problem,
        })
    }
}
