//! Turns GitLab's account of a merge request into the model's.

use qrspi_model::{
    Anchor, Author, Comment, FeedbackId, Mergeability, Oid, PrRef, PrState, PullRequest, Result,
    Thread, ThreadId,
};

use super::records::{Note, User, Whole, last_part, plain_title};
use super::verdicts::Verdicts;
use super::{GitLab, pipelines, slashes};
use crate::gaps::Gaps;

impl GitLab {
    /// `None` while GitLab is still preparing it, and shows no head.
    pub(super) fn convert(
        &self,
        mut whole: Whole,
        needs_pipeline: bool,
        mut gaps: Gaps,
    ) -> Result<Option<PullRequest>> {
        let Some(head) = whole.diff_head_sha.clone() else {
            return Ok(None);
        };
        let viewer = self.viewer()?.id;
        let mut author_of = |user: Option<&User>| {
            let can_write = user.map_or(Ok(false), |user| self.is_writer(user.id));
            let login = user.map_or("ghost", |user| &user.username);
            let note_gap = |error: &_| gaps.add_about(format!("whether {login} can write"), error);
            Author {
                can_write: can_write.inspect_err(note_gap).unwrap_or(false),
                login: login.into(),
                bot: user.is_some_and(|user| user.bot),
                is_viewer: user.is_some_and(|user| user.id == viewer),
            }
        };
        let author = author_of(whole.author.as_ref());
        let mut verdicts = Verdicts::on(whole.iid, &author);
        let mut threads = Vec::new();
        let mut comments = Vec::new();
        whole.notes.nodes.sort_by_key(|note| note.id);
        for note in &whole.notes.nodes {
            if note.system {
                verdicts.take_event(note, || comment(note, author_of(note.author.as_ref())));
                continue;
            }
            match verdicts.take_note(comment(note, author_of(note.author.as_ref()))) {
                Some(comment) if note.resolvable => add_to_thread(&mut threads, note, comment),
                plain => comments.extend(plain),
            }
        }
        let mut requested = Vec::new();
        for reviewer in &whole.reviewers.nodes {
            match reviewer.interaction["reviewState"].as_str() {
                Some("REQUESTED_CHANGES") => {
                    verdicts.ensure_request(author_of(Some(reviewer)), whole.created_at.0)
                }
                Some("UNREVIEWED") => requested.push(reviewer.username.clone()),
                _ => {}
            }
        }
        let mut pr = PullRequest {
            number: whole.iid,
            title: plain_title(&whole.title).into(),
            body: slashes::unescape(whole.description.as_deref().unwrap_or_default()),
            opened_at: whole.created_at.0,
            state: match whole.state.as_str() {
                "merged" => PrState::Merged {
                    commit: self.merged_as(&whole)?,
                },
                "closed" => PrState::Closed,
                _ => PrState::Open,
            },
            draft: whole.draft,
            mergeability: mergeability(&whole),
            reviews: verdicts.standing_with(&whole.approved_by.nodes),
            checks: whole.head_pipeline.iter().map(pipelines::check).collect(),
            required_checks: Vec::from_iter(needs_pipeline.then(|| pipelines::NAME.into())),
            base: whole.target_branch,
            author,
            head,
            threads,
            comments,
            requested,
            unnamed_requests: 0,
            force_pushes: Vec::new(),
            native_stack: Vec::new(),
            gaps: Vec::new(),
            cure: None,
        };
        gaps.record_in(&mut pr);
        Ok(Some(pr))
    }

    /// A fast-forward makes no merge commit. If it was squashed too, only REST names the result.
    fn merged_as(&self, whole: &Whole) -> Result<Option<Oid>> {
        if whole.merge_commit_sha.is_some() {
            return Ok(whole.merge_commit_sha.clone());
        }
        Ok(self.brief(&PrRef::numbered(whole.iid))?.squash_commit_sha)
    }
}

fn comment(note: &Note, author: Author) -> Comment {
    Comment {
        id: FeedbackId(format!("note-{}", note.id)),
        author,
        at: note.created_at.0,
        body: slashes::unescape(&note.body),
        edited: note.last_edited_at.is_some_and(|at| at > note.created_at),
    }
}

fn add_to_thread(threads: &mut Vec<Thread>, note: &Note, comment: Comment) {
    let id = last_part(note.discussion["id"].as_str().unwrap_or_default());
    if let Some(thread) = threads.iter_mut().find(|thread| thread.id.0 == id) {
        thread.resolved &= note.resolved;
        return thread.comments.push(comment);
    }
    let place = note.position.as_ref();
    threads.push(Thread {
        id: ThreadId(id.into()),
        path: place.map_or("the overview", |it| &it.file_path).into(),
        line: place.and_then(|it| it.new_line.or(it.old_line)),
        anchor: Anchor {
            is_in_base: place.is_some_and(|it| it.new_line.is_none()),
            ..Anchor::default()
        },
        resolved: note.resolved,
        comments: vec![comment],
    });
}

fn mergeability(whole: &Whole) -> Mergeability {
    let status = whole
        .detailed_merge_status
        .as_deref()
        .unwrap_or("UNCHECKED");
    match status {
        _ if whole.auto_merge_enabled => Mergeability::Queued,
        _ if whole.state != "opened" => Mergeability::Unknown,
        "NEED_REBASE" => Mergeability::Behind,
        // A conflict also shows while the diff is merely stale, and git shows a real one.
        "PREPARING" | "CHECKING" | "UNCHECKED" | "APPROVALS_SYNCING" | "CONFLICT"
        | "CI_STILL_RUNNING" | "COMMITS_STATUS" => Mergeability::Unknown,
        "MERGEABLE" if whole.user_permissions["canMerge"] == true => Mergeability::Clear,
        "MERGEABLE" => {
            let base = &whole.target_branch;
            Mergeability::Blocked(format!("this account is not allowed to merge into {base}"))
        }
        other => {
            let words = other.to_lowercase().replace('_', " ");
            Mergeability::Blocked(format!("GitLab says: {words}"))
        }
    }
}
