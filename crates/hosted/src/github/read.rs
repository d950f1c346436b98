//! Reads PRs whole: the PRs themselves, then their threads' comments, their bases' rules, and who
//! can write.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use qrspi_model::{Author, Error, ErrorKind, PrRef, PullRequest, RecentChanges, Result};

use super::GitHub;
use super::convert;
use super::graphql::all_nodes;
use super::pages::{Lists, RawPr};
use super::queries::pull_requests::{Pr, PullRequestState};
use super::queries::{PullRequests, RecentlyChanged, recently_changed};
use super::rules::Rules;
use crate::authors::authors_mut;
use crate::gaps::Gaps;
use crate::http::Effect;

/// A PR has seven connections, so this many cost four points.
const BATCH: usize = 64;

/// The branch whose rules apply to a PR. None do once it is closed.
fn ruling_branch(pr: &Pr) -> Option<&String> {
    if pr.state != PullRequestState::OPEN {
        return None;
    }
    match &pr.stack {
        Some(stack) => Some(&stack.base_ref_name),
        None => Some(&pr.base_ref_name),
    }
}

/// Who can write, as far as one read has learnt.
#[derive(Default)]
struct Writers {
    viewer: Option<bool>,
    by_login: HashMap<String, Result<bool>>,
}

/// The PRs whose node ids were found, in order of number.
#[derive(Default)]
struct NodeIds {
    numbers: Vec<u64>,
    ids: Vec<String>,
    /// Why some could not be looked up.
    failure: Option<Error>,
}

impl GitHub {
    pub(super) fn read_all(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, PullRequest>> {
        let mut writers = Writers::default();
        let raws = self.fetch(prs, &mut writers)?;
        let rules = self.rules_of_bases(&raws);
        let threads = raws.iter().flat_map(|raw| &raw.lists.threads.nodes);
        let thread_ids: Vec<_> = threads.map(|thread| thread.id.clone()).collect();
        let mut notes = self.notes(&thread_ids).into_iter();
        // A review says whether its author can write, which saves asking.
        for review in raws.iter().flat_map(|raw| &raw.lists.reviews.nodes) {
            let author = convert::author(review.author.as_ref(), false);
            if review.author.is_some() {
                writers.by_login.insert(
                    writer_key(&author),
                    Ok(review.author_can_push_to_repository),
                );
            }
        }

        let mut read = BTreeMap::new();
        let no_rules = Rules::default();
        for mut raw in raws {
            let rules = match ruling_branch(&raw.pr).and_then(|base| rules.get_key_value(base)) {
                Some((_, Ok(rules))) => rules,
                Some((base, Err(error))) => {
                    raw.gaps.add_about(format!("the rules of {base}"), error);
                    &no_rules
                }
                None => &no_rules,
            };
            let notes = notes.by_ref().take(raw.lists.threads.nodes.len()).collect();
            let checks = self.checks_of(&mut raw, rules);
            let (mut pr, mut gaps) = convert::pull_request(raw, notes, checks, rules);
            self.fill_permissions(&mut pr, &mut gaps, &mut writers);
            gaps.record_in(&mut pr);
            read.insert(pr.number, pr);
        }
        // What a cancellation cut short is not a gap to report.
        self.transport.check_cancelled()?;
        Ok(read)
    }

    pub(super) fn recently_changed(&self) -> Result<RecentChanges> {
        let (owner, repo) = self.names();
        let variables = recently_changed::Variables { owner, repo };
        let reply = self.execute::<RecentlyChanged>(variables, Effect::Read)?;
        let data = self.data::<RecentlyChanged>(&reply, Effect::Read)?;
        let repository = data.repository.ok_or_else(|| self.no_repository())?;
        let prs = all_nodes(repository.pull_requests.nodes)?.into_iter();
        Ok(RecentChanges {
            changed_at: prs
                .map(|pr| (pr.number.unsigned_abs(), pr.updated_at.0))
                .collect(),
            as_of: reply.now(),
        })
    }

    fn node_ids(&self, prs: &[PrRef]) -> NodeIds {
        let mut found = NodeIds::default();
        let by_number: BTreeMap<_, _> = prs.iter().map(|pr| (pr.number, pr)).collect();
        for pr in by_number.into_values() {
            // After one lookup has failed, the next would most likely fail too.
            if pr.id.is_none() && found.failure.is_some() {
                continue;
            }
            match self.node_id(pr) {
                Ok(id) => {
                    found.numbers.push(pr.number);
                    found.ids.push(id);
                }
                // There is no such PR.
                Err(error) if error.kind == ErrorKind::Refused => {}
                Err(error) => found.failure = Some(error),
            }
        }
        found
    }

    /// The PRs that can be read. It is an error if none can, unless GitHub simply does not show
    /// them.
    fn fetch(&self, prs: &[PrRef], writers: &mut Writers) -> Result<Vec<RawPr>> {
        let NodeIds {
            numbers,
            ids,
            mut failure,
        } = self.node_ids(prs);
        let fetched = self.nodes::<PullRequests, Box<Pr>>(&ids, BATCH, |ids| {
            self.pages_after(ids, &Lists::default())
        });
        let mut raws = Vec::with_capacity(ids.len());
        for ((number, id), fetched) in numbers.into_iter().zip(&ids).zip(fetched) {
            match fetched {
                Ok(fetched) if fetched.node.number.try_into() == Ok(number) => {
                    let permission = fetched.repository["viewerPermission"].as_str();
                    writers.viewer =
                        permission.map(|name| matches!(name, "ADMIN" | "MAINTAIN" | "WRITE"));
                    let fetched = fetched.bearing_hidden_checks();
                    let mut raw = RawPr {
                        pr: fetched.node,
                        lists: Lists::default(),
                        gaps: Gaps::default(),
                    };
                    for gap in fetched.gaps {
                        raw.gaps.add(gap.into_error());
                    }
                    if let Err(error) = self.fill(id, &mut raw.pr, &mut raw.lists) {
                        raw.gaps.add(error);
                    }
                    raws.push(raw);
                }
                Err(error) if error.kind != ErrorKind::Stale => failure = Some(error),
                // GitHub does not show it yet, or the id is another PR's.
                _ => {}
            }
        }
        match failure {
            Some(error) if raws.is_empty() || error.kind == ErrorKind::Cancelled => {
                return Err(error);
            }
            Some(error) => self
                .transport
                .warn(format!("some pull requests could not be read: {error}")),
            None => {}
        }
        Ok(raws)
    }

    /// The rules of each branch that governs one of `raws`, by the branch's name.
    fn rules_of_bases(&self, raws: &[RawPr]) -> HashMap<String, Result<Rules>> {
        let mut known_ids = HashMap::new();
        for raw in raws {
            if let Some(base) = &raw.pr.base_ref {
                known_ids.insert(&raw.pr.base_ref_name, &base.id);
            }
        }
        let bases: BTreeSet<_> = raws
            .iter()
            .filter_map(|raw| ruling_branch(&raw.pr))
            .collect();
        let (known, unknown): (Vec<_>, Vec<_>) = bases
            .into_iter()
            .partition(|base| known_ids.contains_key(base));

        // Branches whose ids are known are read in one batch, and the others one at a time.
        let ids: Vec<_> = known.iter().map(|base| known_ids[base].clone()).collect();
        let mut rules: HashMap<_, _> = known.into_iter().cloned().zip(self.rules(&ids)).collect();
        for base in unknown {
            rules.insert(base.clone(), self.branch(base).map(|(_, rules)| rules));
        }
        rules
    }

    fn fill_permissions(&self, pr: &mut PullRequest, gaps: &mut Gaps, writers: &mut Writers) {
        for author in authors_mut(pr) {
            let look_up = || match writers.viewer.filter(|_| author.is_viewer) {
                Some(can_write) => Ok(can_write),
                // An App is not a collaborator, and GitHub does not show its permissions to others.
                None if author.bot || author.login == convert::GHOST => Ok(author.is_viewer),
                None => self.permission(&author.login),
            };
            match writers
                .by_login
                .entry(writer_key(author))
                .or_insert_with(look_up)
            {
                Ok(can_write) => author.can_write = *can_write,
                Err(error) => gaps.add_about(format!("whether {} can write", author.login), error),
            }
        }
    }
}

/// A person and an App can have the same name.
fn writer_key(author: &Author) -> String {
    let login = author.login.to_ascii_lowercase();
    if author.bot {
        format!("{login}[bot]")
    } else {
        login
    }
}
