//! Reads PRs whole. Gitea has no batched read, so a few are read at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crossbeam_channel::Receiver;
use qrspi_model::{Error, ErrorKind, Oid, PrRef, PullRequest, RecentChanges, Result};

use super::Gitea;
use super::access::Roster;
use super::convert::RawPr;
use super::records::{Branch, Note, Pull, Review, Status};
use super::rest::PAGE;
use crate::authors::authors_mut;
use crate::gaps::Gaps;
use crate::http::parallel;

/// What the PRs of one read have in common, so that each is asked for once. A failure is kept too,
/// and becomes a gap in each PR that it affects.
struct Lookups<'a> {
    viewer: Result<&'a str>,
    roster: Result<Roster>,
    branches: HashMap<String, Result<Branch>>,
    can_write: HashMap<String, Result<bool>>,
}

impl Gitea {
    pub(super) fn read_all(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, PullRequest>> {
        let raws = self.fetch_all(prs)?;
        if raws.is_empty() {
            return Ok(BTreeMap::new());
        }
        let mut lookups = Lookups {
            viewer: self.viewer(),
            roster: self.roster(),
            branches: self.listed_bases(&raws),
            can_write: HashMap::new(),
        };
        let mut read = BTreeMap::new();
        for raw in raws {
            let pr = self.complete(raw, &mut lookups);
            read.insert(pr.number, pr);
        }
        // What a cancellation cut short is not a gap to report.
        self.transport.check_cancelled()?;
        Ok(read)
    }

    pub(super) fn recently_changed(&self) -> Result<RecentChanges> {
        let path = self.repo_path(format!("/pulls?state=all&sort=recentupdate&limit={PAGE}"));
        let reply = self.check_status(self.fetch(&path)?)?;
        let pulls = reply.parse::<Vec<Pull>>()?.into_iter();
        Ok(RecentChanges {
            changed_at: pulls.map(|pull| (pull.number, pull.updated_at.0)).collect(),
            as_of: reply.now(),
        })
    }

    pub(super) fn descriptions(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, String>> {
        let mut listed = self.listed_pulls(prs);
        let mut descriptions = BTreeMap::new();
        for pr in prs {
            match listed.remove(&pr.number).map_or_else(|| self.pull(pr), Ok) {
                Ok(pull) if pull.is_open() => _ = descriptions.insert(pr.number, pull.body),
                Err(error) if error.kind != ErrorKind::Refused => return Err(error),
                _ => {}
            }
        }
        Ok(descriptions)
    }

    /// Those of `prs` that are among the last to have changed, which one request gives. It is only a
    /// short cut, so a failure leaves each to be read by itself.
    fn listed_pulls(&self, prs: &[PrRef]) -> HashMap<u64, Pull> {
        if prs.len() < 2 {
            return HashMap::new();
        }
        let limit = PAGE.min(prs.len() * 2);
        let path = self.repo_path(format!("/pulls?state=all&sort=recentupdate&limit={limit}"));
        let pulls = self.list::<Pull>(&path).unwrap_or_default().into_iter();
        pulls.map(|pull| (pull.number, pull)).collect()
    }

    /// The same for the bases of the open ones of `raws`. The branches with the newest commits come
    /// first.
    fn listed_bases(&self, raws: &[RawPr]) -> HashMap<String, Result<Branch>> {
        let open = raws.iter().filter(|raw| raw.pull.is_open());
        let bases: BTreeSet<_> = open.map(|raw| &raw.pull.base.label).collect();
        if bases.len() < 2 {
            return HashMap::new();
        }
        let limit = PAGE.min(bases.len() * 2 + 2);
        let path = self.repo_path(format!("/branches?limit={limit}"));
        let branches = self.list::<Branch>(&path).unwrap_or_default().into_iter();
        branches.map(|it| (it.name.clone(), Ok(it))).collect()
    }

    /// Converts `raw`, adding its base's rules and who can write.
    fn complete(&self, mut raw: RawPr, lookups: &mut Lookups<'_>) -> PullRequest {
        let mut gaps = std::mem::take(&mut raw.gaps);
        let mut rules = &Branch::default();
        if raw.pull.is_open() {
            let base = &raw.pull.base.label;
            match lookups
                .branches
                .entry(base.clone())
                .or_insert_with(|| self.branch(base))
            {
                Ok(branch) => rules = branch,
                Err(error) => gaps.add_about(format!("the rules of {base}"), error),
            }
        }
        if let Err(error) = &lookups.viewer {
            gaps.add_about("which account is in use", error);
        }
        let is_viewer = |login: &str| lookups.viewer == Ok(login);
        let counted_reviewers = counted_reviewers(&raw.reviews);
        let mut pr = self.convert(raw, rules, is_viewer);

        for author in authors_mut(&mut pr) {
            let login = &author.login;
            author.is_viewer = is_viewer(login);
            let look_up = || match &lookups.roster {
                Ok(roster) => self.is_writer(roster, login),
                Err(error) => Err(error.clone()),
            };
            match lookups
                .can_write
                .entry(login.clone())
                .or_insert_with(look_up)
            {
                Ok(can_write) => author.can_write = *can_write,
                // Where Gitea will not say, that it counts their verdict is the next best thing.
                Err(error)
                    if error.kind == ErrorKind::Refused && counted_reviewers.contains(login) =>
                {
                    author.can_write = true;
                }
                Err(error) => gaps.add_about(format!("whether {login} can write"), error),
            }
        }
        gaps.record_in(&mut pr);
        pr
    }

    /// The PRs that can be read. It is an error if a failure kept all of them from being read.
    fn fetch_all(&self, prs: &[PrRef]) -> Result<Vec<RawPr>> {
        let (sender, queue) = crossbeam_channel::unbounded();
        let mut listed = self.listed_pulls(prs);
        for pr in prs {
            let job = (pr, listed.remove(&pr.number));
            sender.send(job).expect("the receiver is still in scope");
        }
        let workers = vec![queue; parallel::MAX_REQUESTS.min(prs.len())];
        let results = parallel::map(&workers, |queue| self.fetch_until_failure(queue));

        let mut raws = Vec::new();
        let mut failure = None;
        for result in results.into_iter().flatten() {
            match result {
                Ok(raw) => raws.push(raw),
                Err(error) => failure = Some(error),
            }
        }
        if let Some(error) = failure {
            if raws.is_empty() {
                return Err(error);
            }
            self.transport
                .warn(format!("some pull requests could not be read: {error}"));
        }
        Ok(raws)
    }

    /// Reads PRs from `queue`. It stops at the first failure, which is most likely the server's.
    fn fetch_until_failure(&self, queue: &Receiver<(&PrRef, Option<Pull>)>) -> Vec<Result<RawPr>> {
        let mut results = Vec::new();
        for (pr, listed) in queue.try_iter() {
            let pull = listed.map_or_else(|| self.pull(pr), Ok);
            match pull.and_then(|pull| self.fetch_rest(pull)) {
                Ok(raw) => results.push(Ok(raw)),
                // There is no such PR.
                Err(error) if error.kind == ErrorKind::Refused => {}
                Err(error) => {
                    results.push(Err(error));
                    break;
                }
            }
        }
        results
    }

    fn fetch_rest(&self, pull: Pull) -> Result<RawPr> {
        let head = pull
            .head
            .sha
            .parse()
            .map_err(|_| Error::refused("Gitea shows no head for it"))?;
        let mut raw = RawPr {
            pull,
            head,
            reviews: Vec::new(),
            notes: Vec::new(),
            events: Vec::new(),
            statuses: Vec::new(),
            gaps: Gaps::default(),
        };
        if let Err(error) = self.fill(&mut raw) {
            raw.gaps.add(error);
        }
        Ok(raw)
    }

    fn fill(&self, raw: &mut RawPr) -> Result<()> {
        let number = raw.pull.number;
        raw.reviews = self.reviews(number)?;
        for review in &raw.reviews {
            if review.is_submitted() && review.comments_count > 0 {
                raw.notes.extend(self.notes(number, review.id)?);
            }
        }
        // The rest of a timeline matters only to a review, or to a PR that was closed.
        let is_reviewed = raw.reviews.iter().any(Review::is_submitted);
        if is_reviewed || raw.pull.comments > 0 || !raw.pull.is_open() {
            raw.events = self.timeline(number, &raw.reviews, raw.pull.comments)?;
        }
        // A merged PR's checks show that the repository has CI.
        if raw.pull.is_open() || raw.pull.merged {
            raw.statuses = self.statuses(&raw.head)?;
        }
        Ok(())
    }

    pub(super) fn statuses(&self, commit: &Oid) -> Result<Vec<Status>> {
        self.pages(&self.repo_path(format!("/commits/{commit}/statuses?sort=leastindex")))
    }

    pub(super) fn reviews(&self, number: u64) -> Result<Vec<Review>> {
        self.pages(&self.repo_path(format!("/pulls/{number}/reviews")))
    }

    pub(super) fn notes(&self, number: u64, review: u64) -> Result<Vec<Note>> {
        self.list(&self.repo_path(format!("/pulls/{number}/reviews/{review}/comments")))
    }
}

/// The logins of those whose verdicts count towards the base's required approvals.
fn counted_reviewers(reviews: &[Review]) -> Vec<String> {
    reviews
        .iter()
        .filter(|review| review.official && review.is_verdict())
        .filter_map(|review| review.user.as_ref())
        .map(|user| user.login.clone())
        .collect()
}
