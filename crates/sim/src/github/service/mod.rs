//! GitHub's state and rules, whichever way they are reached: by GraphQL, REST, a push or a test's
//! call.

pub mod accounts;
pub mod ci;
mod gate;
pub mod issues;
pub mod merges;
pub mod pulls;
pub mod pushes;
pub mod records;
pub mod reviews;
pub mod stacks;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::faults::Faults;
use super::{Counters, OWNER, Permission, REPO, Rules, Switches};
use crate::git::{Git, Oid};
use records::{Event, Pull, TimelineItem};

/// Why GitHub won't do something.
#[derive(Debug)]
pub struct Refusal {
    /// The `type` of the GraphQL error; empty if it has none.
    pub kind: &'static str,
    pub message: String,
}

pub type Answer<T> = Result<T, Refusal>;

impl Refusal {
    pub fn new(kind: &'static str, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }
}

/// Refuses a request that is well-formed and permitted, but can't be done.
pub fn refuse<T>(message: impl Into<String>) -> Answer<T> {
    Err(Refusal::new("UNPROCESSABLE", message))
}

/// Formats seconds since the epoch as the APIs do.
pub fn timestamp(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds)
        .expect("the time is near the present")
        .to_string()
}

pub struct Service {
    pub git: Git,
    pub url: String,
    pub trunk: String,
    /// The branches as last noticed.
    pub branches: BTreeMap<String, Oid>,
    /// The time of what is being handled, in seconds since the epoch.
    pub now: i64,
    pub accounts: accounts::Accounts,
    pub rules: Rules,
    pub switches: Switches,
    /// In order of number. Issues take their numbers from the same sequence.
    pub pulls: Vec<Pull>,
    pub issues: issues::Issues,
    pub stacks: Vec<stacks::Stack>,
    pub async_merges: Vec<stacks::AsyncMerge>,
    pub async_merges_held: bool,
    /// The merge queue, front first: each PR and when it joined.
    pub queue: Vec<(u64, i64)>,
    pub ci: ci::Ci,
    pub uploads: Vec<Vec<u8>>,
    pub faults: Faults,
    pub counters: Counters,
    pub unknown_reads: u32,
    pub latency: Duration,
    pub seeding: bool,
    pub last_write: Option<Instant>,
    /// The PRs whose `refs/pull/N/head` is out of date.
    unwritten: BTreeSet<u64>,
    last_id: u64,
}

impl Service {
    pub fn new(git: Git, url: String) -> Self {
        Self {
            trunk: git.default_branch(),
            branches: git.branches(),
            git,
            url,
            now: 0,
            accounts: accounts::Accounts::default(),
            rules: Rules::default(),
            switches: Switches::default(),
            pulls: Vec::new(),
            issues: issues::Issues::default(),
            stacks: Vec::new(),
            async_merges: Vec::new(),
            async_merges_held: false,
            queue: Vec::new(),
            ci: ci::Ci::default(),
            uploads: Vec::new(),
            faults: Faults::default(),
            counters: Counters::default(),
            unknown_reads: 0,
            latency: Duration::ZERO,
            seeding: false,
            last_write: None,
            unwritten: BTreeSet::new(),
            // Real ids have outgrown 32 bits, even in fields that the schema calls `Int`.
            last_id: 5_000_000_000,
        }
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// The number of the next PR or issue.
    fn next_number(&self) -> u64 {
        (self.pulls.len() + self.issues.all.len()) as u64 + 1
    }

    pub fn has_pull(&self, number: u64) -> bool {
        self.pulls
            .binary_search_by_key(&number, |pull| pull.number)
            .is_ok()
    }

    fn pull_index(&self, number: u64) -> usize {
        let index = self.pulls.binary_search_by_key(&number, |pull| pull.number);
        index.unwrap_or_else(|_| panic!("there is no pull request #{number}"))
    }

    pub fn pull(&self, number: u64) -> &Pull {
        &self.pulls[self.pull_index(number)]
    }

    pub fn pull_mut(&mut self, number: u64) -> &mut Pull {
        let index = self.pull_index(number);
        &mut self.pulls[index]
    }

    pub fn web_url(&self) -> String {
        format!("{}/{OWNER}/{REPO}", self.url)
    }

    pub fn api_url(&self) -> String {
        format!("{}/api/v3/repos/{OWNER}/{REPO}", self.url)
    }

    /// Counts a request that asks for a change.
    pub fn count_write(&mut self) {
        self.counters.writes += 1;
        if let Some(last) = self.last_write.replace(Instant::now()) {
            let gap = last.elapsed();
            let shortest = self.counters.shortest_write_gap.unwrap_or(gap);
            self.counters.shortest_write_gap = Some(shortest.min(gap));
        }
    }

    pub fn write_pull_refs(&mut self) {
        if !self.seeding && !self.unwritten.is_empty() {
            let numbers = std::mem::take(&mut self.unwritten).into_iter();
            self.git.write_refs(
                numbers.map(|n| (format!("refs/pull/{n}/head"), self.pull(n).head_oid.clone())),
            );
        }
    }

    fn record(&mut self, number: u64, actor: Option<&str>, event: Event) {
        let item = TimelineItem {
            id: self.next_id(),
            actor: actor.map(str::to_owned),
            at: self.now,
            event,
        };
        let pull = self.pull_mut(number);
        pull.updated_at = item.at;
        pull.timeline.push(item);
    }

    pub fn require_write(&self, login: &str, action: &str) -> Answer<()> {
        if self.accounts.permission(login) >= Permission::Write {
            return Ok(());
        }
        Err(Refusal::new(
            "FORBIDDEN",
            format!("{login} does not have the correct permissions to execute `{action}`"),
        ))
    }

    fn require_author_or_write(&self, number: u64, login: &str, action: &str) -> Answer<()> {
        if self.pull(number).author == login {
            Ok(())
        } else {
            self.require_write(login, action)
        }
    }
}
