//! What really happened to one ticket, noted beside it, and the promises checked against that
//! alone.

use std::collections::{BTreeMap, BTreeSet};

use qrspi_sim::github::{PullRequest, PullState};

use crate::support::Hub;

#[derive(Default)]
pub struct Witness {
    /// Each writer's latest verdict on each PR: the head that they approved, or `None` for a change
    /// request.
    pub verdicts: BTreeMap<(u64, &'static str), Option<String>>,
    /// The PRs that a person merged, and those whose merge has been checked.
    pub accounted_for: BTreeSet<u64>,
    /// Each person's commit, with the file that it adds.
    pub commits: Vec<(String, String)>,
    /// How many merges by qrspi were checked.
    pub merges: usize,
}

impl Witness {
    /// Only reviewed content lands. `has_passed` says whether a commit's checks have.
    pub fn check_merges(
        &mut self,
        hub: &Hub,
        pulls: &[PullRequest],
        has_passed: impl Fn(&str) -> bool,
    ) {
        for pull in pulls.iter().filter(|pull| {
            pull.state == PullState::Merged && self.accounted_for.insert(pull.number)
        }) {
            let verdicts: Vec<_> = self
                .verdicts
                .iter()
                .filter(|((number, _), _)| *number == pull.number)
                .collect();
            let merge = pull.merge_commit.as_ref().unwrap();
            let differing = |from: &str| {
                let mut git = hub.command(&hub.path("bin/git").to_string_lossy());
                hub.run(git.args([
                    "-C",
                    &hub.origin,
                    "diff-tree",
                    "-r",
                    "--name-only",
                    from,
                    merge,
                ]))
                .ok()
                .stdout
            };
            let landed = differing(&format!("{merge}^"));
            let covers_it = |head: &String| {
                differing(head)
                    .lines()
                    .all(|path| landed.lines().all(|own| own != path))
            };
            assert!(
                verdicts.iter().flat_map(|(_, head)| *head).any(covers_it),
                "it landed unapproved: {verdicts:?} {pull:#?}"
            );
            assert!(
                verdicts.iter().all(|(_, head)| head.is_some()),
                "it landed over a change request: {pull:#?}"
            );
            let is_open = |thread: &qrspi_sim::github::Thread| {
                thread.resolved_by.is_none() && thread.comments[0].author != "stranger"
            };
            assert!(
                !pull.threads.iter().any(is_open),
                "it landed with an open thread: {pull:#?}"
            );
            assert!(
                has_passed(&pull.head_oid) && !pull.draft,
                "it landed with no passing check: {pull:#?}"
            );
            assert!(
                replies(pull).all(|count| count == 1),
                "a reply is lost: {pull:#?}"
            );
            self.merges += 1;
        }
    }

    /// Nothing is lost, and nothing is said twice, now that `ticket` is done.
    pub fn check_end(&self, hub: &Hub, ticket: &str, pulls: &[PullRequest]) {
        for (commit, file) in self
            .commits
            .iter()
            .filter(|(_, file)| hub.gh.file("main", file).is_none())
        {
            let holders = format!("refs/heads/{ticket} refs/qrspi/done/{ticket}");
            let holders = hub.git(&format!(
                "-C {} for-each-ref --contains {commit} {holders}",
                hub.origin
            ));
            assert!(!holders.is_empty(), "the commit of {file} is lost");
        }
        for pull in pulls {
            let all = pull
                .comments
                .iter()
                .chain(pull.threads.iter().flat_map(|thread| &thread.comments));
            let markers: Vec<_> = all
                .filter(|comment| comment.author == "dev")
                .map(|comment| comment.body.lines().next())
                .collect();
            assert_eq!(
                BTreeSet::from_iter(&markers).len(),
                markers.len(),
                "something is posted twice: {pull:#?}"
            );
            assert!(
                replies(pull).all(|count| count <= 1) && pull.state != PullState::Open,
                "{pull:#?}"
            );
        }
    }
}

/// How many replies each of the reviewer's plain comments has.
fn replies(pull: &PullRequest) -> impl Iterator<Item = usize> {
    let asked = pull
        .comments
        .iter()
        .filter(|comment| comment.author == "reviewer");
    asked.map(|asked| {
        pull.comments
            .iter()
            .filter(|reply| reply.author == "dev" && reply.body.contains(&asked.body))
            .count()
    })
}
