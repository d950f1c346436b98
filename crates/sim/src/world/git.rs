//! Commits, three-way merges and branches.

use std::collections::BTreeMap;

use qrspi_model::{LayerName, Oid, Span, Timestamp};

/// A commit, by the order in which it was made.
pub(super) type Id = usize;

/// The version of each file; zero where there is none. Each layer has a file of its own.
pub(super) type Tree = [u32; 8];

/// A file that only trunk changes.
pub(super) const OTHER: usize = 0;
/// The plan's headings: the number of slices, or [`GARBLED`].
pub(super) const HEADINGS: usize = 1;
pub(super) const GARBLED: u32 = 0xf_ffff;

pub(super) fn file_of(layer: LayerName) -> usize {
    match layer {
        LayerName::Design => 2,
        LayerName::Plan => 3,
        LayerName::Slice(number) => 3 + number as usize,
    }
}

pub(super) fn id(oid: &Oid) -> Id {
    Id::from_str_radix(oid.short(), 16).expect("an id is hex")
}

pub(super) fn tree_id(tree: Tree) -> Oid {
    let digits = tree.map(|version| format!("{version:05x}")).concat();
    digits.parse().expect("it is forty digits")
}

/// `onto`, with what changed from `old` to `new`. On a conflict, the error has the tree in which
/// `new` wins.
pub(super) fn merge_trees(old: Tree, new: Tree, mut onto: Tree) -> Result<Tree, Tree> {
    let mut clean = true;
    for ((ours, old), new) in onto.iter_mut().zip(old).zip(new) {
        if old != new {
            clean &= *ours == old || *ours == new;
            *ours = new;
        }
    }
    if clean { Ok(onto) } else { Err(onto) }
}

pub(super) struct Commit {
    pub oid: Oid,
    pub parent: Option<Id>,
    pub tree: Tree,
    pub at: Timestamp,
    /// Where the layer's own commits start, when this is its head.
    pub base: Id,
    ancestors: Vec<bool>,
}

pub(super) struct Git {
    commits: Vec<Commit>,
    versions: u32,
    pub trunk: Id,
    pub branches: BTreeMap<LayerName, Id>,
}

impl std::ops::Index<Id> for Git {
    type Output = Commit;

    fn index(&self, id: Id) -> &Commit {
        &self.commits[id]
    }
}

impl Git {
    pub fn new() -> Self {
        let mut git = Self {
            commits: Vec::new(),
            versions: 0,
            trunk: 0,
            branches: BTreeMap::new(),
        };
        git.commit(&[], Tree::default(), 0, Timestamp(0));
        git
    }

    pub fn commit(&mut self, parents: &[Id], tree: Tree, base: Id, at: Timestamp) -> Id {
        let id = self.commits.len();
        let mut ancestors = parents
            .first()
            .map_or(Vec::new(), |&parent| self[parent].ancestors.clone());
        ancestors.resize(id + 1, false);
        ancestors[id] = true;
        for &parent in parents.iter().skip(1) {
            ancestors
                .iter_mut()
                .zip(&self[parent].ancestors)
                .for_each(|(ours, theirs)| *ours |= theirs);
        }
        let oid = format!("{id:07x}{:033}", 0)
            .parse()
            .expect("it is forty digits");
        self.commits.push(Commit {
            oid,
            parent: parents.first().copied(),
            tree,
            at,
            base,
            ancestors,
        });
        id
    }

    /// The tree of `commit`, with a version of `file` that has never been seen.
    pub fn edited(&mut self, commit: Id, file: usize) -> Tree {
        let mut tree = self[commit].tree;
        self.versions += 1;
        tree[file] = self.versions;
        tree
    }

    pub fn holds(&self, tip: Id, commit: Id) -> bool {
        self[tip].ancestors.get(commit) == Some(&true)
    }

    /// The tip of a layer's branch, or of trunk for `None`.
    pub fn tip(&self, branch: Option<LayerName>) -> Option<Id> {
        branch.map_or(Some(self.trunk), |layer| self.branches.get(&layer).copied())
    }

    pub fn span(&self, head: Id) -> Span {
        Span {
            base: self[self[head].base].oid.clone(),
            head: self[head].oid.clone(),
        }
    }

    /// `base..head` on top of `onto`. On a conflict, the error has the tree in which `head` wins.
    pub fn replay(&self, base: Id, head: Id, onto: Id) -> Result<Tree, Tree> {
        merge_trees(self[base].tree, self[head].tree, self[onto].tree)
    }

    /// Whether `new` is `old` after a trivial rebase.
    pub fn same_content(&self, old: Id, new: Id) -> bool {
        self.replay(self[old].base, old, self[new].base) == Ok(self[new].tree)
    }

    /// The newest commit that both hold.
    pub fn merge_base(&self, one: Id, other: Id) -> Id {
        (0..=one.min(other))
            .rev()
            .find(|&commit| self.holds(one, commit) && self.holds(other, commit))
            .unwrap_or(0)
    }
}
