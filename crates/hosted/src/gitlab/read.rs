//! Reads many merge requests in few requests.

use std::collections::BTreeMap;

use qrspi_model::{Error, PrRef, PullRequest, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::GitLab;
use super::records::{Nodes, Whole};
use crate::gaps::Gaps;
use crate::http::{Effect, Reply, parallel, try_later};
use crate::text::Time;

const QUERY: &str = include_str!("merge_requests.graphql");

/// The query asks for no more than this.
const BATCH: usize = 50;

/// Approvals are matched to commits by their times, so the clocks must agree this well.
const MAX_CLOCK_GAP_SECONDS: u64 = 30;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    only_allow_merge_if_pipeline_succeeds: Option<bool>,
    repository: Value,
    merge_requests: Nodes<Whole>,
}

impl GitLab {
    pub(super) fn read_all(&self, prs: &[PrRef]) -> Result<BTreeMap<u64, PullRequest>> {
        let numbers: Vec<_> = prs.iter().map(|pr| pr.number).collect();
        let batches: Vec<_> = numbers.chunks(BATCH).collect();
        let mut read = BTreeMap::new();
        for answers in parallel::map(&batches, |batch| self.read_batch(batch)) {
            for answer in answers? {
                let needs_pipeline = answer.only_allow_merge_if_pipeline_succeeds == Some(true);
                for mut whole in answer.merge_requests.nodes {
                    let mut gaps = Gaps::default();
                    if let Err(error) = self.read_remaining_notes(&mut whole) {
                        gaps.add_about("its notes", &error);
                    }
                    // Many projects run pipelines only for the default branch.
                    let needs_pipeline =
                        needs_pipeline && answer.repository["rootRef"] == whole.target_branch;
                    let pr = self.convert(whole, needs_pipeline, gaps)?;
                    read.extend(pr.map(|pr| (pr.number, pr)));
                }
            }
        }
        Ok(read)
    }

    /// A batch that is too heavy is read in halves.
    fn read_batch(&self, numbers: &[u64]) -> Result<Vec<Answer>> {
        let effect = if numbers.len() > 1 {
            Effect::Batch
        } else {
            Effect::Read
        };
        let reply = self.query(numbers, None, effect)?;
        let is_too_heavy =
            reply.status >= 500 || reply.mentions("timeout") || reply.mentions("complexity");
        if is_too_heavy && numbers.len() > 1 {
            let (first, second) = numbers.split_at(numbers.len() / 2);
            let mut answers = self.read_batch(first)?;
            answers.extend(self.read_batch(second)?);
            return Ok(answers);
        }
        Ok(vec![self.answer_in(reply)?])
    }

    fn read_remaining_notes(&self, whole: &mut Whole) -> Result<()> {
        let mut after = None;
        while let Some(cursor) = whole.notes.page_info.next(after.as_ref())? {
            let reply = self.query(&[whole.iid], Some(&cursor), Effect::Read)?;
            let next = self.answer_in(reply)?.merge_requests.nodes.pop();
            let next = next.ok_or_else(|| try_later("GitLab did not show it"))?;
            whole.notes.nodes.extend(next.notes.nodes);
            whole.notes.page_info = next.notes.page_info;
            after = Some(cursor);
        }
        Ok(())
    }

    fn query(&self, numbers: &[u64], after: Option<&str>, effect: Effect) -> Result<Reply> {
        let iids: Vec<_> = numbers.iter().map(u64::to_string).collect();
        self.graphql(
            QUERY,
            json!({"path": self.path, "iids": iids, "after": after}),
            effect,
        )
    }

    /// Any error fails the read, since a field that is left null would pass for an empty one.
    fn answer_in(&self, reply: Reply) -> Result<Answer> {
        let reply = reply.ok()?;
        if reply.mentions("doesn't exist on type") {
            return Err(Error::failed(reply.message()).hint("qrspi needs GitLab 17 or later"));
        } else if !reply.errors().is_empty() {
            return Err(try_later(reply.message()));
        }
        let gap = Time::now().0.until(reply.now());
        if gap > MAX_CLOCK_GAP_SECONDS {
            return Err(
                Error::failed(format!("this machine's clock is {gap} s behind GitLab's"))
                    .hint("set it right; approvals are matched to commits by their times"),
            );
        }
        let project = Option::deserialize(&reply.json["data"]["project"]);
        project
            .map_err(|why| reply.unexpected(why))?
            .ok_or_else(|| self.no_project())
    }
}
