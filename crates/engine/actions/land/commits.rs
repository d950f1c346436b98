//! Writes the commits that trunk gets: one for each slice, with nothing of how it came to be.

use std::collections::BTreeSet;

use qrspi_agent::inputs::vars;
use qrspi_agent::join_trailers;
use qrspi_model::{Error, Land, Landing, Merge, MergeMethod, Oid, PrRef, Result, Route, Span};

use super::taken_out::TakenOut;
use crate::actions::merged_trees;
use crate::task::TicketContext;

/// The layers of one landing, as trunk is to see them.
#[derive(Clone, Copy)]
pub(super) struct TrunkCommits<'s, 'a> {
    pub cx: &'s TicketContext<'a>,
    pub land: &'s Land,
    pub top: &'s Merge,
}

impl TrunkCommits<'_, '_> {
    /// Writes the head of a landing by `route`, on the commit `onto` of trunk.
    pub fn write(&self, route: Route, onto: &Oid) -> Result<Landing> {
        let objects = &self.cx.objects;
        let trees = merged_trees::up_to(self.cx, self.top.layer, onto, true)?;
        let Some((_, tree)) = trees.last().filter(|(layer, _)| *layer == self.top.layer) else {
            return Err(Error::stale("the stack conflicts with trunk"));
        };
        let commit_all =
            |parents: &[Oid]| objects.commit(tree, parents, &self.message_of_all(&self.top.pr)?);
        let head = match (route, self.land.method) {
            _ if *tree == objects.tree(onto)? => onto.clone(),
            (Route::Squash, _) => {
                let tip = self.top_tip().unwrap_or(&self.top.head);
                let lacks_trunk = !objects.contains(tip, onto)?;
                let mut parents = vec![tip.clone()];
                parents.extend(lacks_trunk.then(|| onto.clone()));
                commit_all(&parents)?
            }
            (Route::Push, Some(MergeMethod::Squash)) => commit_all(std::slice::from_ref(onto))?,
            (Route::Push, Some(MergeMethod::Merge)) => {
                commit_all(&[onto.clone(), self.commit_each(onto, &trees)?])?
            }
            _ => self.commit_each(onto, &trees)?,
        };
        Ok(Landing {
            layers: self.land.merges.clone(),
            onto: onto.clone(),
            head,
            tree: tree.clone(),
            route,
            offered_at: None,
            pr: None,
            earlier_heads: Vec::new(),
        })
    }

    /// The tip of the top layer's branch.
    pub fn top_tip(&self) -> Option<&Oid> {
        self.cx.snapshot.layer(self.top.layer)?.branch.as_ref()
    }

    /// The message of a commit that holds the layers of `merges`, whose last PR is `pr`.
    pub fn message_of(&self, merges: &[Merge], pr: &PrRef) -> Result<String> {
        let mut messages = Vec::new();
        for merge in merges {
            messages.extend(self.agents_message(merge)?);
        }
        let of_all = self
            .cx
            .ledger()
            .message
            .filter(|_| merges == self.land.merges);
        let message = match (&messages[..], of_all) {
            ([], _) => String::new(),
            ([only], _) => only.clone(),
            (_, Some(of_all)) => of_all,
            (several, None) => {
                let trailer = format!("\n\nTicket: {}", self.cx.ticket());
                let item = |message: &String| format!("- {}", message.replace(&trailer, ""));
                let items: Vec<_> = several.iter().map(item).collect();
                format!("{}\n\n{}", self.title(), items.join("\n\n"))
            }
        };
        self.with_trailers(message, merges, pr)
    }

    /// The message of a commit that holds or merges the whole ticket, which lands in `pr`.
    pub fn message_of_all(&self, pr: &PrRef) -> Result<String> {
        let merges = &self.land.merges;
        match self.land.method {
            Some(MergeMethod::Merge) => {
                self.with_trailers(format!("Merge {}", self.title()), merges, pr)
            }
            _ => self.message_of(merges, pr),
        }
    }

    fn title(&self) -> String {
        let title = format!(
            "{}: {}",
            self.cx.ticket(),
            self.cx.sanitize_message(self.cx.title)
        );
        title.trim_end_matches([':', ' ']).into()
    }

    /// A commit for each of `trees` that changes the code. Documents go into the next one, and so
    /// does a slice that holds something which review took out further up.
    fn commit_each(&self, onto: &Oid, trees: &[merged_trees::LayerTree]) -> Result<Oid> {
        let objects = &self.cx.objects;
        let taken_out = TakenOut::by_review(self.cx, &self.land.merges, onto)?;
        let mut tip = onto.clone();
        let mut pending = Vec::new();
        for merge in &self.land.merges {
            if merge.layer.slice().is_some()
                || self.agents_message(merge)?.is_some()
                || merge == self.top
            {
                pending.push(merge.clone());
            }
            let Some((_, tree)) = trees.iter().find(|(layer, _)| *layer == merge.layer) else {
                continue;
            };
            let changed = objects.changed_paths(&tip, tree)?;
            if changed.is_empty() {
                // A person has put the same change on trunk, so no commit is to tell of it.
                pending.retain(|it| it != merge);
            }
            let gets_commit = if merge == self.top {
                !changed.is_empty()
            } else {
                self.has_code(&changed) && !taken_out.is_in(objects, tree)?
            };
            if gets_commit {
                let message = self.message_of(&std::mem::take(&mut pending), &merge.pr)?;
                tip = objects.commit(tree, &[tip], &message)?;
            }
        }
        Ok(tip)
    }

    fn has_code(&self, paths: &[String]) -> bool {
        let documents = self.cx.ticket().artifact("");
        paths.iter().any(|path| !path.starts_with(&documents))
    }

    fn span_of(&self, merge: &Merge) -> Option<&Span> {
        Some(&self.cx.snapshot.layer(merge.layer)?.span)
    }

    /// What the agent wrote for a layer's commit, or else the message of its first that has code.
    fn agents_message(&self, merge: &Merge) -> Result<Option<String>> {
        let cx = self.cx;
        let layer = cx.snapshot.ledger().and_then(|it| it.layer(merge.layer));
        if let Some(message) = layer.and_then(|layer| layer.message.clone()) {
            return Ok(Some(message));
        }
        let Some(span) = self.span_of(merge) else {
            return Ok(None);
        };
        for commit in cx.objects.commits(span)?.iter().rev() {
            let info = cx.objects.info(commit)?;
            if let [parent] = &info.parents[..]
                && self.has_code(&cx.objects.changed_paths(parent, commit)?)
            {
                return Ok(Some(cx.sanitize_message(info.message.trim())));
            }
        }
        Ok(None)
    }

    /// Adds the ticket, the PR, and the approvers and other authors of `merges`.
    fn with_trailers(&self, message: String, merges: &[Merge], pr: &PrRef) -> Result<String> {
        let cx = self.cx;
        let mut approvers = BTreeSet::new();
        let mut co_authors = BTreeSet::new();
        for merge in merges {
            let status = cx.decision.layer(merge.layer);
            approvers.extend(
                status
                    .iter()
                    .flat_map(|it| &it.approvers)
                    .map(String::as_str),
            );
            if let Some(span) = self.span_of(merge) {
                co_authors.extend(cx.objects.co_authors(span)?);
            }
        }
        let credits = co_authors.iter().map(|it| format!("Co-authored-by: {it}"));
        let layer = merges.last().unwrap_or(self.top).layer;
        let read = cx.snapshot.layer(layer).and_then(|facts| facts.pr.as_ref());
        let sign = if pr.url.is_some() { "#" } else { "" };
        let values = vars([
            ("ticket_id", cx.ticket().to_string()),
            ("layer", layer.to_string()),
            ("message", message),
            ("title", cx.sanitize(read.map_or("", |pr| &pr.title))),
            ("pr", pr.number.to_string()),
            ("pr_link", format!("{sign}{}", pr.number)),
            (
                "approvers",
                cx.sanitize(&Vec::from_iter(approvers).join(", ")),
            ),
            (
                "co_authors",
                cx.sanitize(&Vec::from_iter(credits).join("\n")),
            ),
        ]);
        let templates = &cx.runner.project.templates;
        Ok(join_trailers(
            &templates.render("commits/merge.md", &values)?,
        ))
    }
}
