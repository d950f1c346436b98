//! Reads pull requests.

use std::collections::{BTreeMap, BTreeSet};

use qrspi_git::Wanted;
use qrspi_model::{
    ForgeReader, ForgeTraits, MergeMethod, Mergeability, PrRef, PrState, PullRequest, Result,
    TrunkRules,
};

use super::record::PrRecord;
use super::store::{self, StoredPr};
use super::{LocalForge, checkout};

impl ForgeReader for LocalForge {
    fn traits(&self) -> ForgeTraits {
        ForgeTraits::default()
    }

    fn trunk_rules(&self, _: &str) -> Result<TrunkRules> {
        Ok(TrunkRules {
            takes_pushes: true,
            methods: vec![MergeMethod::Merge, MergeMethod::Squash, MergeMethod::Rebase],
            ..TrunkRules::default()
        })
    }

    fn read(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, PullRequest>> {
        let objects = self.repo.objects().in_memory();
        let refs = store::with_ended(&self.repo, self.refs()?, prs)?;
        let mut found = BTreeMap::new();
        let mut approved = Vec::new();
        let mut bases = BTreeMap::new();
        for pr in prs {
            let Some(StoredPr { record, .. }) = StoredPr::read(&objects, &refs, pr.number)? else {
                continue;
            };
            let status = record.status(&objects, &refs)?;
            let may_merge = status.state == PrState::Open && record.has_approval();
            bases.insert(record.branch.clone(), record.base.clone());
            let pull_request = record.into_pull_request(status);
            if may_merge {
                approved.push(pull_request);
            } else {
                found.insert(pr.number, pull_request);
            }
        }

        // Only an approved PR can be about to merge. Only for those is a checkout of the branch that
        // they land on inspected, since that takes a call of git.
        let mut approved_by_base = BTreeMap::<String, Vec<PullRequest>>::new();
        for pr in approved {
            let base = bottom_of_stack(&bases, &pr.base).to_owned();
            approved_by_base.entry(base).or_default().push(pr);
        }
        for (base, approved) in approved_by_base {
            let heads: Vec<_> = approved.iter().map(|pr| &pr.head).collect();
            // Halfway through a merge of qrspi's own, the checkout would look like a person's work.
            let _no_merge_meanwhile = match refs.checkout_of(&base) {
                Some(_) => Some(store::lock(&self.repo)?),
                None => None,
            };
            let obstacles = checkout::obstacles(&self.repo, &objects, &refs, &base, &heads)?;
            for (mut pr, obstacle) in approved.into_iter().zip(obstacles) {
                if let Some(obstacle) = obstacle {
                    pr.mergeability = Mergeability::Blocked(obstacle);
                }
                found.insert(pr.number, pr);
            }
        }
        Ok(found)
    }

    fn find_open(&self, head: &str) -> Result<Option<PrRef>> {
        let open = self.open_records(head, |record| &record.branch)?;
        Ok(open.first().map(PrRecord::pr_ref))
    }

    fn is_targeted(&self, branch: &str) -> Result<bool> {
        let open = self.open_records(branch, |record| &record.base)?;
        Ok(!open.is_empty())
    }
}

/// The branch that a stack ends in, going down from `base`. `bases` has the base of each PR's branch.
fn bottom_of_stack<'a>(bases: &'a BTreeMap<String, String>, base: &'a String) -> &'a str {
    let downwards = std::iter::successors(Some(base), |base| bases.get(*base));
    downwards.take(bases.len() + 1).last().unwrap_or(base)
}

impl LocalForge {
    /// The open PRs that have `branch` on this `side`.
    fn open_records(&self, branch: &str, side: fn(&PrRecord) -> &String) -> Result<Vec<PrRecord>> {
        let objects = self.repo.objects();
        let mut refs = self.refs()?;
        let stored = StoredPr::open_with_branch(&self.repo, &objects, &refs, branch)?;
        let mut records: Vec<_> = stored.into_iter().map(|it| it.record).collect();
        records.retain(|record| side(record) == branch);

        // A PR with no branch is closed, but only some branches are fetched as a matter of course.
        let branches = records.iter().map(|record| record.branch.clone());
        let missing: BTreeSet<_> = branches.filter(|it| refs.branch(it).is_none()).collect();
        if !missing.is_empty() {
            self.repo.fetch_only(&Wanted {
                branches: missing,
                ..Wanted::default()
            })?;
            refs = self.refs()?;
        }
        let mut open = Vec::new();
        for record in records {
            if record.status(&objects, &refs)?.state == PrState::Open {
                open.push(record);
            }
        }
        Ok(open)
    }
}
