//! What really happened to one ticket, noted beside it, and the promises checked against that
//! alone.

use std::collections::{BTreeMap, BTreeSet};

use qrspi_sim::github::{PullRequest, PullState, Thread};

use crate::support::Hub;

#[derive(Default)]
pub struct Witness {
    /// Each writer's latest verdict on each PR; `None` for a change request.
    pub verdicts: BTreeMap<(u64, &'static str), Option<Approval>>,
    /// The PRs that a person merged, and those whose merge has been checked.
    pub accounted_for: BTreeSet<u64>,
    /// Each person's commit, with the file that it adds.
    pub commits: Vec<(String, String)>,
    /// The slices' files of which trunk has made some version fail the checks.
    pub broken_files: BTreeSet<String>,
    /// The words that were added to the ticket.
    pub ticket_edits: Vec<String>,
    /// How many merges by qrspi were checked.
    pub merges: usize,
}

/// What a person had in front of them when they approved.
#[derive(Debug)]
pub struct Approval {
    head: String,
    /// The files that the PR showed as changed.
    paths: BTreeSet<String>,
}

/// How things stood before qrspi ran.
pub struct Before {
    pub trunk: String,
    pub pulls: Vec<PullRequest>,
}

/// What qrspi's merges are held to, besides their review.
pub struct Promises<'a> {
    pub lands_whole: bool,
    pub is_tested: bool,
    /// Whether the forge's checks have passed on a commit.
    pub has_passed: &'a dyn Fn(&str) -> bool,
    /// Every prompt so far.
    pub prompts: &'a str,
}

/// The file in which the first slice of `ticket` notes the version of the plan that it follows.
pub fn version_file(ticket: &str) -> String {
    format!("{ticket}-follows")
}

/// The number in the last line like `Version 7.` of `text`.
pub fn version_in(text: &str) -> Option<&str> {
    let mut lines = text.lines().rev();
    lines.find_map(|line| line.strip_prefix("Version ")?.strip_suffix('.'))
}

fn git(hub: &Hub, args: &[&str]) -> String {
    let mut git = hub.command(&hub.path("bin/git").to_string_lossy());
    hub.run(git.args(["-C", &hub.origin]).args(args))
        .ok()
        .stdout
}

fn differing(hub: &Hub, range: &[&str]) -> BTreeSet<String> {
    let paths = git(
        hub,
        &[&["diff", "--name-only", "--no-renames"], range].concat(),
    );
    paths.lines().map(str::to_owned).collect()
}

impl Witness {
    pub fn note_approval(&mut self, hub: &Hub, pull: &PullRequest, login: &'static str) {
        let head = pull.head_oid.clone();
        let paths = differing(hub, &[&format!("{}...{head}", pull.base)]);
        self.verdicts
            .insert((pull.number, login), Some(Approval { head, paths }));
    }

    /// The files of trunk's that make `commit` fail the checks.
    pub fn breaking_files(&self, hub: &Hub, commit: &str) -> Vec<String> {
        let mut breaking = Vec::new();
        for file in &self.broken_files {
            let breaker = format!("breaks-{file}");
            let blobs = git(hub, &["ls-tree", "--object-only", commit, file, &breaker]);
            if matches!(Vec::from_iter(blobs.lines())[..], [one, other] if one == other) {
                breaking.push(breaker);
            }
        }
        breaking
    }

    /// Only reviewed and tested content lands, and a ticket lands whole. `pulls` are as they are now.
    pub fn check_merges(
        &mut self,
        hub: &Hub,
        before: &Before,
        pulls: &[PullRequest],
        promises: &Promises<'_>,
    ) {
        let mut merged: Vec<_> = pulls
            .iter()
            .filter(|pull| pull.state == PullState::Merged)
            .collect();
        merged.retain(|pull| self.accounted_for.insert(pull.number));
        let commit_of = |pull: &PullRequest| pull.merge_commit.clone().unwrap();
        merged.sort_by_cached_key(|pull| git(hub, &["rev-list", &commit_of(pull)]).len());

        let was_open = |pull: &&PullRequest| {
            let mut earlier = before.pulls.iter();
            earlier.any(|it| it.number == pull.number && it.state == PullState::Open)
        };
        let mut trunk = before.trunk.clone();
        for pull in &merged {
            let commit = commit_of(pull);
            // A native stack merges its documents with the slices, whose checks cover them.
            let is_slice = |pull: &PullRequest| pull.head.contains("slice");
            let is_covered =
                promises.lands_whole && !is_slice(pull) && merged.iter().any(|it| is_slice(it));
            assert!(
                is_covered || (promises.has_passed)(&pull.head_oid),
                "it landed with no passing check: {pull:#?}"
            );
            let is_red = !self.breaking_files(hub, &commit).is_empty();
            assert!(
                !(is_red && promises.is_tested),
                "it made trunk fail the checks: {pull:#?}"
            );
            self.check_content(hub, &trunk, &commit);
            self.check_review(pull);
            check_plan(hub, pulls, (&trunk, &commit), pull);
            // A queue merges by itself, perhaps before qrspi has next looked.
            for words in self.ticket_edits.iter().filter(|_| promises.is_tested) {
                assert!(
                    promises.prompts.contains(words),
                    "no agent was told of {words}"
                );
            }
            trunk = commit;
            self.merges += 1;
        }
        if promises.lands_whole && !merged.is_empty() {
            for pull in pulls.iter().filter(was_open) {
                self.check_review(pull);
                let own_file = pull.head.replace('/', "-");
                let is_left_out = differing(hub, &[&pull.head_oid, &trunk]).contains(&own_file);
                assert!(!is_left_out, "the ticket landed without {pull:#?}");
            }
        }
    }

    /// Somebody was shown each file that changed from `before` to `merge`, as it now is.
    fn check_content(&self, hub: &Hub, before: &str, merge: &str) {
        let mut unapproved = differing(hub, &[before, merge]);
        for approval in self.verdicts.values().flatten() {
            let changed_since = differing(hub, &[&approval.head, merge]);
            unapproved
                .retain(|path| !approval.paths.contains(path) || changed_since.contains(path));
        }
        assert!(
            unapproved.is_empty(),
            "{unapproved:?} landed unapproved: {:?}",
            self.verdicts
        );
    }

    fn check_review(&self, pull: &PullRequest) {
        let verdicts = self
            .verdicts
            .iter()
            .filter(|((number, _), _)| *number == pull.number);
        let approves: Vec<_> = verdicts.map(|(_, approval)| approval.is_some()).collect();
        assert!(approves.contains(&true), "it landed unapproved: {pull:#?}");
        assert!(
            !approves.contains(&false),
            "it landed over a change request: {pull:#?}"
        );
        let is_open = |thread: &Thread| {
            thread.resolved_by.is_none() && thread.comments[0].author != "stranger"
        };
        assert!(
            !pull.threads.iter().any(is_open),
            "it landed with an open thread: {pull:#?}"
        );
        assert!(!pull.draft, "it landed as a draft: {pull:#?}");
        assert!(
            replies(pull).all(|count| count == 1),
            "a reply is lost: {pull:#?}"
        );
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

/// No slice lands that was built from a plan which has since changed under it. `merged` took trunk
/// from one of these commits to the other.
fn check_plan(
    hub: &Hub,
    pulls: &[PullRequest],
    (before, after): (&str, &str),
    merged: &PullRequest,
) {
    let (ticket, _) = merged.head.split_once('/').unwrap();
    let latest = |layer: &str| {
        pulls
            .iter()
            .rfind(|pull| pull.head == format!("{ticket}/{layer}"))
    };
    let file = version_file(ticket);
    // A slice that a person has merged into another has no branch of its own to amend.
    let is_absorbed = |it: &PullRequest| it.state == PullState::Merged && it.base != "main";
    let Some(plan) = latest("plan").filter(|_| !latest("slice-1").is_some_and(is_absorbed)) else {
        return;
    };
    if differing(hub, &[before, after]).contains(&file) {
        let plan = git(
            hub,
            &[
                "show",
                &format!("{}:.qrspi/{ticket}/slices.md", plan.head_oid),
            ],
        );
        let followed = git(hub, &["show", &format!("{after}:{file}")]);
        assert_eq!(
            Some(&*followed),
            version_in(&plan),
            "an outdated slice landed: {merged:#?}"
        );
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
