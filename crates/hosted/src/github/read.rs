//! Reads PRs whole: the PRs themselves, then their threads' comments, their bases' rules, and who can write.

use std::collections::{BTreeMap, HashMap};

use qrspi_model::{Author, Error, ErrorKind, PrRef, PullRequest, Result};

use super::GitHub;
use super::convert;
use super::pages::Lists;
use super::queries::PullRequests;
use super::queries::pull_requests::{Pr, PullRequestState};
use super::rules::Rules;

/// A PR has seven connections, so this many cost four points.
const BATCH: usize = 64;

/// One PR as GitHub gave it.
pub(super) struct Raw {
    pub pr: Pr,
    pub lists: Lists,
    pub gaps: Vec<String>,
}

impl Raw {
    /// The branch whose rules apply, while any do.
    fn ruled_by(&self) -> Option<&String> {
        let base = self
            .pr
            .stack
            .as_ref()
            .map_or(&self.pr.base_ref_name, |stack| &stack.base_ref_name);
        (self.pr.state == PullRequestState::OPEN).then_some(base)
    }
}

/// Who can write, as far as one read has learnt.
#[derive(Default)]
struct Writers {
    viewer: Option<bool>,
    by_login: HashMap<String, Result<bool>>,
}

impl GitHub {
    pub(super) fn read_all(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, PullRequest>> {
        let mut writers = Writers::default();
        let raws = self.fetch(prs, &mut writers)?;
        let rules = self.rules_of_bases(&raws);
        let threads = raws.iter().flat_map(|raw| &raw.lists.threads.nodes);
        let mut notes = self
            .notes(&threads.map(|thread| thread.id.clone()).collect::<Vec<_>>())
            .into_iter();
        for review in raws.iter().flat_map(|raw| &raw.lists.reviews.nodes) {
            let author = convert::author(review.author.as_ref(), false);
            if review.author.is_some() {
                writers
                    .by_login
                    .insert(key(&author), Ok(review.author_can_push_to_repository));
            }
        }

        let mut read = BTreeMap::new();
        let no_rules = Rules::default();
        for mut raw in raws {
            let rules = match raw.ruled_by().and_then(|base| rules.get_key_value(base)) {
                Some((_, Ok(rules))) => rules,
                Some((base, Err(error))) => {
                    raw.gaps.push(format!("the rules of {base}: {error}"));
                    &no_rules
                }
                None => &no_rules,
            };
            let notes = notes.by_ref().take(raw.lists.threads.nodes.len()).collect();
            let mut pr = convert::pull_request(raw, notes, rules);
            self.fill_permissions(&mut pr, &mut writers);
            read.insert(pr.number, pr);
        }
        // What a cancellation cut short is not a gap to report.
        self.transport.sleep(std::time::Duration::ZERO)?;
        Ok(read)
    }

    /// The PRs that can be read. It is an error if none can, unless GitHub simply does not show them.
    fn fetch(&self, prs: &[PrRef], writers: &mut Writers) -> Result<Vec<Raw>> {
        let mut numbers = Vec::new();
        let mut ids = Vec::new();
        let mut failure = None::<Error>;
        for pr in prs
            .iter()
            .map(|pr| (pr.number, pr))
            .collect::<BTreeMap<_, _>>()
            .into_values()
        {
            match pr
                .id
                .clone()
                .map_or_else(|| failure.clone().map_or_else(|| self.node_id(pr), Err), Ok)
            {
                Ok(id) => {
                    numbers.push(pr.number);
                    ids.push(id);
                }
                Err(error) if error.kind == ErrorKind::Refused => {}
                Err(error) => failure = Some(error),
            }
        }
        let fetched = self
            .nodes::<PullRequests, Pr>(&ids, BATCH, |ids| self.pages_after(ids, &Lists::default()));
        let mut raws = Vec::new();
        for ((number, id), fetched) in numbers.into_iter().zip(&ids).zip(fetched) {
            match fetched {
                Ok(fetched) if fetched.node.number.try_into() == Ok(number) => {
                    let permission = fetched.repository["viewerPermission"].as_str();
                    writers.viewer =
                        permission.map(|name| matches!(name, "ADMIN" | "MAINTAIN" | "WRITE"));
                    let mut raw = Raw {
                        pr: fetched.node,
                        lists: Lists::default(),
                        gaps: fetched.gaps,
                    };
                    if let Err(error) = self.fill(id, &mut raw.pr, &mut raw.lists) {
                        raw.gaps.push(error.to_string());
                    }
                    raws.push(raw);
                }
                Err(error) if error.kind != ErrorKind::Stale => failure = Some(error),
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

    fn rules_of_bases(&self, raws: &[Raw]) -> HashMap<String, Result<Rules>> {
        let known: HashMap<_, _> = raws
            .iter()
            .filter_map(|raw| Some((&raw.pr.base_ref_name, &raw.pr.base_ref.as_ref()?.id)))
            .collect();
        let bases: BTreeMap<_, _> = raws
            .iter()
            .filter_map(Raw::ruled_by)
            .map(|base| (base, known.get(base)))
            .collect();
        let (names, ids): (Vec<_>, Vec<_>) = bases
            .iter()
            .filter_map(|(&base, &id)| Some((base.clone(), (*id?).clone())))
            .unzip();
        let unknown = bases.iter().filter(|(_, id)| id.is_none());
        let by_name =
            unknown.map(|(&base, _)| (base.clone(), self.branch(base).map(|(_, rules)| rules)));
        names
            .into_iter()
            .zip(self.rules(&ids))
            .chain(by_name)
            .collect()
    }

    fn fill_permissions(&self, pr: &mut PullRequest, writers: &mut Writers) {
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
            let look_up = || match writers.viewer.filter(|_| author.is_viewer) {
                Some(can_write) => Ok(can_write),
                // An App is not a collaborator, and GitHub does not show its permissions to others.
                None if author.bot || author.login == convert::GHOST => Ok(author.is_viewer),
                None => self.permission(&author.login),
            };
            match writers.by_login.entry(key(author)).or_insert_with(look_up) {
                Ok(can_write) => author.can_write = *can_write,
                Err(error) => {
                    let gap = format!("whether {} can write: {error}", author.login);
                    if !pr.gaps.contains(&gap) {
                        pr.gaps.push(gap);
                    }
                }
            }
        }
    }
}

/// A person and an App can have the same name.
fn key(author: &Author) -> String {
    format!(
        "{}{}",
        author.login.to_ascii_lowercase(),
        if author.bot { "[bot]" } else { "" }
    )
}
