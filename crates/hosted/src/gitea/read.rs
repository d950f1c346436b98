//! Reads PRs whole. Gitea has no batched read, so a few are read at a time.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::Duration;

use qrspi_model::{
    Check, CheckState, Comment, Error, ErrorKind, ForcePush, Mergeability, Oid, PrRef, PrState,
    PullRequest, Result,
};
use serde_json::Value;

use super::records::{Branch, Event, Note, Pull, Review, Status};
use super::{Gitea, reviews};
use crate::transport::lock;

const THREADS: usize = 4;

/// One PR as Gitea gave it.
struct Raw {
    pull: Pull,
    head: Oid,
    reviews: Vec<Review>,
    notes: Vec<Note>,
    events: Vec<Event>,
    statuses: Vec<Status>,
    gaps: Vec<String>,
}

impl Gitea {
    pub(super) fn read_all(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, PullRequest>> {
        let raws = self.fetch_all(prs)?;
        if raws.is_empty() {
            return Ok(BTreeMap::new());
        }
        let viewer = self.viewer();
        let roster = self.roster();
        let mut branches = HashMap::new();
        let mut writers = HashMap::new();
        let mut read = BTreeMap::new();
        for mut raw in raws {
            let base = raw.pull.base.label.clone();
            let none = Branch::default();
            let branch = match raw
                .pull
                .is_open()
                .then(|| &*branches.entry(base).or_insert_with_key(|b| self.branch(b)))
            {
                Some(Ok(branch)) => branch,
                Some(Err(error)) => {
                    raw.gaps
                        .push(format!("the rules of {}: {error}", raw.pull.base.label));
                    &none
                }
                None => &none,
            };
            raw.gaps.extend(
                viewer
                    .as_ref()
                    .err()
                    .map(|error| format!("which account is in use: {error}")),
            );
            let is_viewer = |login: &str| viewer.as_ref().is_ok_and(|viewer| *viewer == login);
            let official = raw
                .reviews
                .iter()
                .filter(|review| review.official && review.is_verdict());
            let official: Vec<_> = official
                .filter_map(|review| Some(review.user.as_ref()?.login.clone()))
                .collect();
            let mut pr = self.convert(raw, branch, is_viewer);

            let reviews = pr.reviews.iter_mut().map(|review| &mut review.comment);
            let comments = reviews.chain(
                pr.threads
                    .iter_mut()
                    .flat_map(|thread| &mut thread.comments),
            );
            for author in comments
                .chain(&mut pr.comments)
                .map(|comment| &mut comment.author)
                .chain([&mut pr.author])
            {
                author.is_viewer = is_viewer(&author.login);
                let look_up =
                    |login: &String| self.is_writer(roster.as_ref().map_err(Error::clone)?, login);
                match writers
                    .entry(author.login.clone())
                    .or_insert_with_key(look_up)
                {
                    Ok(can_write) => author.can_write = *can_write,
                    // Where Gitea will not say, that it counts their verdict is the next best thing.
                    Err(error)
                        if error.kind == ErrorKind::Refused && official.contains(&author.login) =>
                    {
                        author.can_write = true;
                    }
                    Err(error) => pr
                        .gaps
                        .push(format!("whether {} can write: {error}", author.login)),
                }
            }
            pr.gaps.sort();
            pr.gaps.dedup();
            read.insert(pr.number, pr);
        }
        // What a cancellation cut short is not a gap to report.
        self.transport.sleep(Duration::ZERO)?;
        Ok(read)
    }

    /// The PRs that can be read. A thread stops at its first failure, which is most likely the server's.
    fn fetch_all(&self, prs: &[PrRef]) -> Result<Vec<Raw>> {
        let queue = Mutex::new(prs.iter());
        let raws = Mutex::new(Vec::new());
        let failure = Mutex::new(None);
        let next = || lock(&queue).next();
        std::thread::scope(|scope| {
            for _ in 0..THREADS.min(prs.len()) {
                scope.spawn(|| {
                    while let Some(pr) = next() {
                        match self.fetch_one(pr) {
                            Ok(raw) => lock(&raws).push(raw),
                            // There is no such PR.
                            Err(error) if error.kind == ErrorKind::Refused => {}
                            Err(error) => {
                                *lock(&failure) = Some(error);
                                break;
                            }
                        }
                    }
                });
            }
        });
        let raws = std::mem::take(&mut *lock(&raws));
        let failure = lock(&failure).take();
        match failure {
            Some(error) if raws.is_empty() => return Err(error),
            Some(error) => self
                .transport
                .warn(format!("some pull requests could not be read: {error}")),
            None => {}
        }
        Ok(raws)
    }

    fn fetch_one(&self, pr: &PrRef) -> Result<Raw> {
        let pull = self.pull(pr)?;
        let head = pull
            .head
            .sha
            .parse()
            .map_err(|_| Error::refused("Gitea shows no head for it"))?;
        let (reviews, notes, events, statuses, gaps) = Default::default();
        let mut raw = Raw {
            pull,
            head,
            reviews,
            notes,
            events,
            statuses,
            gaps,
        };
        if let Err(error) = self.fill(&mut raw) {
            raw.gaps.push(error.to_string());
        }
        Ok(raw)
    }

    fn fill(&self, raw: &mut Raw) -> Result<()> {
        let number = raw.pull.number;
        raw.reviews = self.reviews(number)?;
        for review in raw
            .reviews
            .iter()
            .filter(|review| review.is_submitted() && review.comments_count > 0)
        {
            raw.notes.extend(self.notes(number, review.id)?);
        }
        // Asked for with no page, the timeline comes whole. Its pages are filtered after they are cut, and its total is
        // that of the page, so their end could not be told.
        raw.events = self.list(&self.at(format_args!("/issues/{number}/timeline")))?;
        if raw.pull.is_open() {
            raw.statuses = self.pages(&self.at(format_args!(
                "/commits/{}/statuses?sort=leastindex",
                raw.head
            )))?;
        }
        Ok(())
    }

    pub(super) fn reviews(&self, number: u64) -> Result<Vec<Review>> {
        self.pages(&self.at(format_args!("/pulls/{number}/reviews")))
    }

    pub(super) fn notes(&self, number: u64, review: u64) -> Result<Vec<Note>> {
        self.list(&self.at(format_args!("/pulls/{number}/reviews/{review}/comments")))
    }

    fn convert(&self, raw: Raw, base: &Branch, is_viewer: impl Fn(&str) -> bool) -> PullRequest {
        let author = reviews::author(raw.pull.user.as_ref());
        let is_ours = |comment: &Comment| {
            comment.marker().is_some()
                && (is_viewer(&comment.author.login) || comment.author.login == author.login)
        };
        let checks = checks(&raw.statuses);
        PullRequest {
            number: raw.pull.number,
            title: raw.pull.plain_title().into(),
            opened_at: raw.pull.created_at.0,
            state: state(&raw.pull, &raw.events),
            draft: raw.pull.is_draft(),
            mergeability: self.mergeability(&raw, base),
            reviews: reviews::reviews(&raw.reviews, &raw.events),
            threads: reviews::threads(raw.notes, is_ours),
            comments: raw
                .events
                .iter()
                .filter(|event| event.kind == "comment")
                .map(reviews::comment)
                .collect(),
            force_pushes: raw.events.iter().filter_map(force_push).collect(),
            requested: reviews::requested(&raw.reviews, &self.owner),
            required_checks: required(base.required_checks(), &checks),
            checks,
            native_stack: Vec::new(),
            author,
            body: raw.pull.body,
            base: raw.pull.base.label,
            head: raw.head,
            gaps: raw.gaps,
        }
    }

    fn mergeability(&self, raw: &Raw, base: &Branch) -> Mergeability {
        let counts =
            |review: &&Review| review.state == "APPROVED" && review.official && !review.dismissed;
        let name = &raw.pull.base.label;
        let needed = base.required_approvals as usize;
        let approvals = raw.reviews.iter().filter(counts).count();
        if raw.pull.is_draft() {
            Mergeability::Blocked("it is a draft".into())
        } else if lock(&self.behind).get(&raw.pull.number) == Some(&raw.head) {
            Mergeability::Behind
        } else if base.protected && !base.user_can_merge {
            Mergeability::Blocked(format!("this account is not allowed to merge into {name}"))
        } else if approvals < needed {
            let noun = if needed == 1 { "approval" } else { "approvals" };
            Mergeability::Blocked(format!(
                "{name} requires {needed} {noun}, and Gitea counts {approvals}"
            ))
        } else if raw.pull.mergeable && raw.pull.is_open() {
            Mergeability::Clear
        } else {
            // A conflict looks the same, but git shows that.
            Mergeability::Unknown
        }
    }
}

fn state(pull: &Pull, events: &[Event]) -> PrState {
    // When Gitea closes a PR for its base, it notes the deletion straight after.
    let mut since_closed = events
        .rsplit(|event| event.kind == "close")
        .next()
        .unwrap_or_default()
        .iter();
    if pull.merged {
        PrState::Merged {
            commit: pull
                .merge_commit_sha
                .as_ref()
                .and_then(|commit| commit.parse().ok()),
        }
    } else if pull.is_open() {
        PrState::Open
    } else if since_closed
        .any(|event| event.kind == "delete_branch" && event.old_ref == pull.base.label)
    {
        PrState::BaseDeleted
    } else {
        PrState::Closed
    }
}

fn force_push(event: &Event) -> Option<ForcePush> {
    let push: Value = serde_json::from_str(&event.body)
        .ok()
        .filter(|_| event.kind == "pull_push")?;
    let commit = |index: usize| push["commit_ids"][index].as_str()?.parse().ok();
    (push["is_force_push"] == true).then(|| ForcePush {
        at: event.created_at.0,
        before: commit(0),
        after: commit(1),
    })
}

/// The newest status of each context.
fn checks(statuses: &[Status]) -> Vec<Check> {
    let mut oldest_first: Vec<_> = statuses.iter().collect();
    oldest_first.sort_by_key(|status| status.id);
    let newest: BTreeMap<_, _> = oldest_first
        .into_iter()
        .map(|status| (&status.context, status))
        .collect();
    let check = |status: &Status| Check {
        id: format!("status-{}", status.id),
        name: status.context.clone(),
        state: match status.status.as_str() {
            "success" | "skipped" => CheckState::Passed,
            // Gitea's own rules take a warning for a failure.
            "failure" | "error" | "warning" => CheckState::Failed,
            _ => CheckState::Pending,
        },
        summary: format!("{}\n{}", status.description, status.target_url)
            .trim()
            .into(),
        rerun: None,
    };
    newest.into_values().map(check).collect()
}

/// The names that `patterns` require: the checks that each matches, or else the pattern itself, as a missing check.
fn required(patterns: &[String], checks: &[Check]) -> Vec<String> {
    let mut names = Vec::new();
    for pattern in patterns {
        let before = names.len();
        names.extend(
            checks
                .iter()
                .map(|check| &check.name)
                .filter(|name| may_match(pattern, name))
                .cloned(),
        );
        if names.len() == before {
            names.push(pattern.clone());
        }
    }
    names.sort();
    names.dedup();
    names
}

/// Whether `name` may match a glob. Every wildcard, class and choice is taken as `*`; the merge applies the exact rule.
fn may_match(pattern: &str, name: &str) -> bool {
    let mut parts = vec![String::new()];
    let mut depth = 0_u32;
    for character in pattern.chars() {
        match character {
            '{' | '[' => depth += 1,
            '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        match parts.last_mut() {
            Some(part) if depth == 0 && !"*?}]\\".contains(character) => part.push(character),
            _ => parts.push(String::new()),
        }
    }
    let [first, middle @ .., last] = parts.as_slice() else {
        return pattern == name;
    };
    let inner = name
        .strip_prefix(first.as_str())
        .and_then(|rest| rest.strip_suffix(last.as_str()));
    inner
        .and_then(|inner| {
            middle
                .iter()
                .try_fold(inner, |rest, part| Some(rest.split_once(part.as_str())?.1))
        })
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_required_check_is_a_glob() {
        for (pattern, name) in [
            ("ci", "ci"),
            ("*", "x"),
            ("ci / * (push)", "ci / test (push)"),
            ("{a,b}-ci", "b-ci"),
        ] {
            assert!(may_match(pattern, name), "{pattern}");
        }
        for (pattern, name) in [
            ("ci", "ci2"),
            ("ci*", "lint"),
            ("a*b*c", "ac"),
            ("a*a", "a"),
        ] {
            assert!(!may_match(pattern, name), "{pattern}");
        }
    }
}
