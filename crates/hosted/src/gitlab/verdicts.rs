//! Makes reviews of a merge request's notes.
//!
//! GitLab's own verdicts are system notes, and name no commit. One that is given through qrspi is
//! also a note of the reviewer's, which opens with a hidden tag that names the head.

use std::sync::LazyLock;

use qrspi_model::{
    Author, Comment, FeedbackId, NewReview, Review, ReviewState, Timestamp, Verdict,
};
use regex::Regex;

use super::records::{Name, Note};

const TAG_START: &str = "<!-- qrspi-review ";
const TAG_END: &str = " -->";

/// GitLab writes the note of an approval in the background, within about this long.
const NOTE_DELAY_SECONDS: i64 = 120;

static PUSH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^added \d+ commit").expect("the pattern is sound"));

const KINDS: [(Verdict, ReviewState, &str); 3] = [
    (Verdict::Approve, ReviewState::Approved, "Approved"),
    (
        Verdict::RequestChanges,
        ReviewState::ChangesRequested,
        "Requested changes on",
    ),
    (Verdict::Comment, ReviewState::Commented, "Reviewed"),
];

/// The note for `review`, with `text` as its words.
pub(super) fn tagged(review: &NewReview, text: &str) -> String {
    let kind = KINDS.iter().find(|kind| kind.0 == review.verdict);
    let verb = kind.map_or("", |kind| kind.2);
    let head = &review.head;
    format!(
        "{TAG_START}{head}{TAG_END}\n{verb} {}.\n\n{text}",
        head.short()
    )
}

pub(super) struct Verdicts {
    number: u64,
    /// The free tier lets an author approve, which must not count.
    author: String,
    /// Whether somebody else has given it another target, and so another diff than the layer's.
    is_retargeted: bool,
    reviews: Vec<Review>,
}

impl Verdicts {
    pub fn on(number: u64, author: &Author) -> Self {
        Self {
            number,
            author: author.login.clone(),
            is_retargeted: false,
            reviews: Vec::new(),
        }
    }

    /// Takes a system note, if it bears on a verdict.
    pub fn take_event(&mut self, note: &Note, comment: impl FnOnce() -> Comment) {
        let is_authors = note
            .author
            .as_ref()
            .is_some_and(|it| it.username == self.author);
        let state = match note.body.trim() {
            words if words.starts_with("changed target branch") => {
                self.is_retargeted = !is_authors;
                return;
            }
            words if PUSH.is_match(words) && !is_authors => return self.void_untagged_approvals(),
            "approved this merge request" if self.is_retargeted => ReviewState::Lapsed,
            "approved this merge request" => ReviewState::Approved,
            "unapproved this merge request" => ReviewState::Dismissed,
            "requested changes" => ReviewState::ChangesRequested,
            _ => return,
        };
        let comment = Comment {
            body: String::new(),
            ..comment()
        };
        self.add(comment, state, None);
    }

    /// Takes a person's note if it has a tag, and else gives it back.
    pub fn take_note(&mut self, mut comment: Comment) -> Option<Comment> {
        let parse = |body: &str| {
            let (head, rest) = body.strip_prefix(TAG_START)?.split_once(TAG_END)?;
            let rest = rest.trim_start();
            let (first_line, text) = rest.split_once('\n').unwrap_or((rest, ""));
            let (_, state, _) = KINDS.iter().find(|kind| first_line.starts_with(kind.2))?;
            Some((*state, head.parse().ok()?, text.trim().to_owned()))
        };
        let Some((state, head, text)) = parse(&comment.body) else {
            return Some(comment);
        };
        comment.body = text;
        // A maintainer can edit anybody's note.
        let is_in_doubt = comment.edited && state == ReviewState::Approved;
        self.add(
            comment,
            if is_in_doubt {
                ReviewState::Commented
            } else {
                state
            },
            Some(head),
        );
        None
    }

    /// Adds the change request that a reviewer's state shows, unless a note has told of it.
    pub fn ensure_request(&mut self, author: Author, opened_at: Timestamp) {
        let last = self.last_verdict_of(&author.login);
        if last.is_none_or(|it| it.state != ReviewState::ChangesRequested) {
            let comment = Comment {
                id: FeedbackId(String::new()),
                at: last.map_or(opened_at, |it| it.comment.at),
                body: String::new(),
                edited: false,
                author,
            };
            self.add(comment, ReviewState::ChangesRequested, None);
        }
    }

    /// The reviews, given who has an approval that GitLab still holds.
    pub fn standing_with(mut self, approvers: &[Name]) -> Vec<Review> {
        self.drop_echoes();
        let mut seen = Vec::new();
        for review in self
            .reviews
            .iter_mut()
            .rev()
            .filter(|it| it.state != ReviewState::Commented)
        {
            let login = &review.comment.author.login;
            let is_held = approvers.iter().any(|it| it.username == *login);
            if review.state == ReviewState::Approved && !is_held && !seen.contains(login) {
                review.state = ReviewState::Lapsed;
            }
            seen.push(login.clone());
        }
        self.reviews
    }

    /// qrspi may never see the head of a person's push, and then could not tell what was approved.
    fn void_untagged_approvals(&mut self) {
        let untagged = self.reviews.iter_mut().filter(|it| it.commit.is_none());
        for review in untagged.filter(|it| it.state == ReviewState::Approved) {
            review.state = ReviewState::Lapsed;
        }
    }

    fn add(&mut self, mut comment: Comment, state: ReviewState, commit: Option<qrspi_model::Oid>) {
        let login = comment.author.login.clone();
        let has_approved = self
            .last_verdict_of(&login)
            .is_some_and(|it| it.state == ReviewState::Approved);
        match state {
            ReviewState::Approved if login == self.author => return,
            // A change request withdraws an approval too, and must not be withdrawn by that.
            ReviewState::Dismissed if !has_approved => return,
            // It keeps one id, whether the reviewer's state or its note shows first.
            ReviewState::ChangesRequested if commit.is_none() => {
                let is_theirs =
                    |it: &&Review| it.comment.author.login == login && it.state == state;
                let count = self.reviews.iter().filter(is_theirs).count();
                comment.id = FeedbackId(format!("changes-{}-{login}-{count}", self.number));
            }
            _ => {}
        }
        self.reviews.push(Review {
            comment,
            state,
            commit,
        });
    }

    fn last_verdict_of(&self, login: &str) -> Option<&Review> {
        let is_verdict = |it: &&Review| it.state != ReviewState::Commented;
        self.reviews
            .iter()
            .filter(is_verdict)
            .rfind(|it| it.comment.author.login == login)
    }

    /// Drops the system note that goes with each tagged approval.
    fn drop_echoes(&mut self) {
        let is_approval = |it: &Review| it.state == ReviewState::Approved;
        let tagged = self
            .reviews
            .iter()
            .filter(|it| is_approval(it) && it.commit.is_some());
        for tagged in Vec::from_iter(tagged.map(|it| it.comment.clone())) {
            let is_echo = |it: &Review| {
                is_approval(it)
                    && it.commit.is_none()
                    && it.comment.author.login == tagged.author.login
                    && (it.comment.at.0 - tagged.at.0).abs() <= NOTE_DELAY_SECONDS
            };
            let own = self
                .reviews
                .iter()
                .position(|it| it.comment.id == tagged.id);
            let echoes = (0..self.reviews.len()).filter(|index| is_echo(&self.reviews[*index]));
            if let Some(nearest) = echoes.min_by_key(|index| index.abs_diff(own.unwrap_or(0))) {
                self.reviews.remove(nearest);
            }
        }
    }
}
