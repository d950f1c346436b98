//! What people and pushes do to merge requests.

use super::records::{MergeRequest, Note, Pipeline, Settings, level_of};
use crate::git::Git;

/// The project, for a test to read and act on as any user.
pub struct Project {
    pub(super) git: Git,
    /// The server's front page.
    pub url: String,
    /// Its settings.
    pub settings: Settings,
    /// `!1` comes first.
    pub merge_requests: Vec<MergeRequest>,
    /// Every pipeline.
    pub pipelines: Vec<Pipeline>,
    /// Each line of a note or a description that was run as a command.
    pub quick_actions: Vec<String>,
    /// How many requests the APIs have had.
    pub requests: u64,
    /// How many of those were writes.
    pub writes: u64,
    /// The next write takes effect, and its reply is lost.
    pub loses_next_reply: bool,
    pub(super) trunk: String,
    notes_made: usize,
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

impl Project {
    pub(super) fn new(git: Git, url: String) -> Self {
        Self {
            trunk: git.default_branch(),
            git,
            url,
            settings: Settings::default(),
            merge_requests: Vec::new(),
            pipelines: Vec::new(),
            quick_actions: Vec::new(),
            requests: 0,
            writes: 0,
            loses_next_reply: false,
            notes_made: 0,
        }
    }

    /// The merge request with this number.
    pub fn get(&mut self, iid: usize) -> &mut MergeRequest {
        &mut self.merge_requests[iid - 1]
    }

    /// Opens a merge request, and gives its number. `None` if the branch has an open one there.
    pub fn open(
        &mut self,
        login: &str,
        [source, target]: [&str; 2],
        title: &str,
        head: &str,
    ) -> Option<usize> {
        let is_twin =
            |it: &MergeRequest| it.state == "opened" && it.source == source && it.target == target;
        if self.merge_requests.iter().any(is_twin) {
            return None;
        }
        let iid = self.merge_requests.len() + 1;
        self.merge_requests.push(MergeRequest {
            iid,
            title: title.into(),
            author: login.into(),
            source: source.into(),
            target: target.into(),
            state: "opened",
            head: head.into(),
            created_at: now(),
            ..MergeRequest::default()
        });
        self.run_ci(head);
        Some(iid)
    }

    /// Approves as in the browser, with no commit named. Says whether that was allowed.
    pub fn approve(&mut self, login: &str, iid: usize) -> bool {
        let is_premium = self.settings.approvals > 0;
        let request = self.get(iid);
        let is_barred = level_of(login) < 30 || (is_premium && request.author == login);
        if is_barred || request.approvers.iter().any(|it| it == login) {
            return false;
        }
        request.approvers.push(login.into());
        request.set_review_state(login, "APPROVED");
        self.event(login, iid, "approved this merge request");
        true
    }

    /// Takes an approval back. Says whether there was one.
    pub fn unapprove(&mut self, login: &str, iid: usize) -> bool {
        let had_one = self.withdraw_approval(login, iid);
        if had_one {
            self.get(iid).set_review_state(login, "UNAPPROVED");
            self.event(login, iid, "unapproved this merge request");
        }
        had_one
    }

    /// Requests changes as in the browser, which makes them a reviewer.
    pub fn request_changes(&mut self, login: &str, iid: usize) {
        self.withdraw_approval(login, iid);
        let reviewers = &mut self.get(iid).reviewers;
        reviewers.retain(|it| it.0 != login);
        reviewers.push((login.into(), "REQUESTED_CHANGES"));
        if !self.settings.silent_change_requests {
            self.event(login, iid, "requested changes");
        }
    }

    pub(super) fn withdraw_approval(&mut self, login: &str, iid: usize) -> bool {
        self.get(iid)
            .approvers
            .extract_if(.., |it| it == login)
            .count()
            > 0
    }

    /// Posts a note. `None` if it held only commands.
    pub fn comment(&mut self, login: &str, iid: usize, body: &str) -> Option<&mut Note> {
        let body = self.run_quick_actions(login, iid, body);
        (!body.is_empty()).then(|| self.add_note(login, iid, &body))
    }

    /// Runs the commands in `text`, and gives the rest of it.
    pub(super) fn run_quick_actions(&mut self, login: &str, iid: usize, text: &str) -> String {
        let text = text.replace('\r', "");
        let mut is_in_code = false;
        let mut rest = Vec::new();
        for line in text.trim().lines() {
            is_in_code ^= line.starts_with("```");
            let word = line.split(' ').next().unwrap_or_default().to_lowercase();
            match word.as_str() {
                _ if is_in_code => rest.push(line),
                "/approve" | "/close" | "/merge" | "/rebase" | "/request_changes"
                | "/target_branch" => {
                    self.quick_actions.push(line.into());
                    if word == "/approve" {
                        self.approve(login, iid);
                    }
                }
                _ => rest.push(line),
            }
        }
        rest.join("\n").trim_end().into()
    }

    fn add_note(&mut self, login: &str, iid: usize, body: &str) -> &mut Note {
        self.notes_made += 1;
        let id = self.notes_made;
        self.get(iid).notes.push_mut(Note {
            id,
            author: login.into(),
            body: body.into(),
            at: now(),
            discussion: format!("{id:040x}"),
            ..Note::default()
        })
    }

    pub(super) fn event(&mut self, login: &str, iid: usize, words: &str) {
        self.add_note(login, iid, words).system = true;
    }

    pub(super) fn run_ci(&mut self, sha: &str) {
        if self.settings.has_ci {
            let passed = self.settings.ci_failures == 0;
            self.settings.ci_failures -= u32::from(!passed);
            self.pipelines.push(Pipeline {
                sha: sha.into(),
                passed,
            });
        }
    }

    /// The id of the newest pipeline on `sha`.
    pub(super) fn pipeline_on(&self, sha: &str) -> Option<usize> {
        Some(self.pipelines.iter().rposition(|it| it.sha == sha)? + 1)
    }

    pub(super) fn retarget(&mut self, iid: usize, target: &str) {
        let resets = self.settings.resets_approvals;
        let request = self.get(iid);
        request.target = target.into();
        request.is_on_train = false;
        request.approvers.retain(|_| !resets);
    }

    /// A push may move a head, close its merge request, or mark that as merged for good.
    pub(super) fn take_in_pushes(&mut self) {
        let pushes = self.git.new_pushes();
        if pushes.is_empty() {
            return;
        }
        let was_pushed = |branch: &str| {
            pushes
                .iter()
                .flat_map(|it| &it.updates)
                .any(|it| it.0 == branch)
        };
        let branches = self.git.branches();
        for iid in 1..=self.merge_requests.len() {
            let MergeRequest {
                source,
                target,
                head,
                state,
                ..
            } = self.get(iid).clone();
            let base = branches.get(&target);
            match branches.get(&source) {
                _ if state != "opened" => continue,
                None => self.get(iid).state = "closed",
                Some(tip) if *tip != head => {
                    let changes = |base: &String| {
                        self.git.patch_id(base, &head) != self.git.patch_id(base, tip)
                    };
                    let resets = self.settings.resets_approvals && base.is_none_or(changes);
                    let request = self.get(iid);
                    request.head = tip.clone();
                    request.is_on_train = false;
                    request.approvers.retain(|_| !resets);
                    self.event("dev", iid, "added 1 commit");
                    self.run_ci(tip);
                }
                Some(_) => {}
            }
            // The push to the target may be handled first, while the old head still stands.
            let heads = [head, self.get(iid).head.clone()];
            let is_absorbed =
                |base: &String| heads.iter().any(|head| self.git.is_ancestor(head, base));
            if was_pushed(&target) && base.is_some_and(is_absorbed) {
                self.get(iid).state = "merged";
            }
        }
    }
}
