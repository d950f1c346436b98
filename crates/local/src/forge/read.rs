//! Reads pull requests.

use std::collections::BTreeMap;

use qrspi_model::{ForgeReader, ForgeTraits, Mergeability, PrRef, PrState, PullRequest, Result};

use super::record::PrRecord;
use super::store::{self, StoredPr};
use super::{LocalForge, checkout};

impl ForgeReader for LocalForge {
    fn traits(&self) -> ForgeTraits {
        ForgeTraits::default()
    }

    fn read(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, PullRequest>> {
        let objects = self.repo.objects().in_memory();
        let refs = store::refs_for(&self.repo, prs)?;
        let mut found = BTreeMap::new();
        // Only an approved PR can be about to merge. Only for those is a checkout of the base
        // inspected, since that takes a call of git.
        let mut approved_by_base = BTreeMap::<String, Vec<PullRequest>>::new();
        for pr in prs {
            let Some(StoredPr { record, .. }) = StoredPr::read(&objects, &refs, pr.number)? else {
                continue;
            };
            let status = record.status(&objects, &refs)?;
            let may_merge = status.state == PrState::Open && record.has_approval();
            let pull_request = record.into_pull_request(status);
            if may_merge {
                let base = pull_request.base.clone();
                approved_by_base.entry(base).or_default().push(pull_request);
            } else {
                found.insert(pr.number, pull_request);
            }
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
        let open = self.open_records(|record| record.branch == head)?;
        Ok(open.first().map(PrRecord::pr_ref))
    }

    fn is_targeted(&self, branch: &str) -> Result<bool> {
        let open = self.open_records(|record| record.base == branch)?;
        Ok(!open.is_empty())
    }
}

impl LocalForge {
    fn open_records(&self, is_wanted: impl Fn(&PrRecord) -> bool) -> Result<Vec<PrRecord>> {
        let objects = self.repo.objects();
        let refs = self.repo.refs()?;
        let mut open = Vec::new();
        for StoredPr { record, .. } in StoredPr::recorded_as_open(&objects, &refs)? {
            if is_wanted(&record) && record.status(&objects, &refs)?.state == PrState::Open {
                open.push(record);
            }
        }
        Ok(open)
    }
}
