//! The commit graph, kept in memory so that questions of ancestry cost no git process.

use std::cell::Ref;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Git, Oid};

#[derive(Default)]
pub(super) struct Graph {
    commits: HashMap<Oid, Commit>,
    /// The known commits with no known child.
    tips: HashSet<Oid>,
}

struct Commit {
    tree: Oid,
    parents: Vec<Oid>,
    /// Greater than that of every ancestor.
    generation: usize,
}

impl Git {
    /// Reads the history of the commits that are not known yet, with at most one process.
    pub fn load<'a>(&self, commits: impl IntoIterator<Item = &'a str>) {
        let mut graph = self.graph.borrow_mut();
        let unknown = commits
            .into_iter()
            .filter(|oid| !graph.commits.contains_key(*oid));
        let mut input: String = unknown.map(|oid| format!("{oid}\n")).collect();
        if input.is_empty() {
            return;
        }
        input.extend(graph.tips.iter().map(|oid| format!("^{oid}\n")));
        let args = [
            "log",
            "--format=%H %T %P",
            "--topo-order",
            "--reverse",
            "--ignore-missing",
            "--stdin",
        ];
        for line in self.run(&args, &input).lines() {
            let mut words = line.split_whitespace().map(str::to_owned);
            let (Some(oid), Some(tree)) = (words.next(), words.next()) else {
                continue;
            };
            let parents: Vec<_> = words.collect();
            let generation = parents
                .iter()
                .map(|parent| graph.commits[parent].generation + 1)
                .max()
                .unwrap_or(0);
            for parent in &parents {
                graph.tips.remove(parent);
            }
            graph.tips.insert(oid.clone());
            graph.commits.insert(
                oid,
                Commit {
                    tree,
                    parents,
                    generation,
                },
            );
        }
    }

    fn graph_with(&self, commits: &[&str]) -> Ref<'_, Graph> {
        self.load(commits.iter().copied());
        self.graph.borrow()
    }

    pub fn tree(&self, commit: &str) -> Oid {
        self.graph_with(&[commit]).commits[commit].tree.clone()
    }

    pub fn parents(&self, commit: &str) -> Vec<Oid> {
        self.graph_with(&[commit]).commits[commit].parents.clone()
    }

    pub fn is_ancestor(&self, ancestor: &str, commit: &str) -> bool {
        self.compare(commit, ancestor).0.is_empty()
    }

    /// The commits of `head` that are not in `base`, oldest first.
    pub fn range(&self, base: &str, head: &str) -> Vec<Oid> {
        self.compare(base, head).0.into_iter().rev().collect()
    }

    pub fn merge_base(&self, base: &str, head: &str) -> Option<Oid> {
        self.compare(base, head).1
    }

    /// Walks down from both commits, youngest first, to find those that only `head` has and the
    /// first that both have.
    fn compare(&self, base: &str, head: &str) -> (Vec<Oid>, Option<Oid>) {
        const BASE: u8 = 1;
        const HEAD: u8 = 2;
        let graph = self.graph_with(&[base, head]);
        let mut frontier = BTreeMap::<(usize, &str), u8>::new();
        for (oid, side) in [(base, BASE), (head, HEAD)] {
            *frontier
                .entry((graph.commits[oid].generation, oid))
                .or_default() |= side;
        }
        let mut only_head = Vec::new();
        let mut common = None;
        while common.is_none() || frontier.values().any(|sides| *sides == HEAD) {
            let Some(((_, oid), sides)) = frontier.pop_last() else {
                break;
            };
            match sides {
                HEAD => only_head.push(oid.to_owned()),
                BASE => {}
                _ => common = common.or_else(|| Some(oid.to_owned())),
            }
            for parent in &graph.commits[oid].parents {
                *frontier
                    .entry((graph.commits[parent].generation, parent))
                    .or_default() |= sides;
            }
        }
        (only_head, common)
    }
}
