//! The causes of a wait, in words that a person can act on.

use crate::{Cause, LayerName, Lost, TicketId, Timestamp};

impl Cause {
    /// What is in the way, and what a person can do about it, on one line.
    pub fn words(&self, ticket: &TicketId, now: Timestamp) -> String {
        let text = self.describe(ticket, now);
        let is_one_line = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        if is_one_line {
            text
        } else {
            text.split_whitespace().collect::<Vec<_>>().join(" ")
        }
    }

    fn describe(&self, ticket: &TicketId, now: Timestamp) -> String {
        let resume = format_args!("`qrspi resume {ticket}`");
        let select = format_args!("`qrspi ticket select {ticket}`");
        let minutes = |until: &Timestamp| now.until(*until).div_ceil(60);
        match self {
            Self::NoTicket => {
                format!("the tracker has no {ticket}; `qrspi ticket list` shows what it has")
            }
            Self::TrackerUnreadable { why } => format!("the ticket can't be read: {why}"),
            Self::NotSelected { status } => {
                format!("its status is {status}; to start it, run {select}")
            }
            Self::NotAssigned => format!("it has no assignee; to take it, run {select}"),
            Self::Blocked { by } => format!("it is blocked by {by}, which must finish first"),
            Self::BlockerUnreadable { by } => {
                format!("it is blocked by {by}, which can't be read; mend that or drop the link")
            }
            Self::Paused => format!("it is paused; to carry on, run {resume}"),
            Self::Cancelled => format!(
                "it was cancelled in the tracker; to carry on, change its status there, and if it \
                 still waits, run {resume}"
            ),
            Self::Abandoned => format!("it was abandoned; to start it again, run {resume}"),
            Self::PrClosed { layer } => {
                format!("the PR of {layer} was closed; reopen it, or run {resume} for a new one")
            }
            Self::Incomplete { why } => format!("{why}; run again in a moment"),
            Self::Unreadable { why, cure } => format!("{why}; {cure}"),
            Self::Leased { until } => format!(
                "another clone is working on it; if that died, its lease ends in {} min",
                minutes(until)
            ),
            Self::Locked => "another qrspi on this machine is working on it".into(),
            Self::AttemptsSpent {
                task,
                count,
                problem,
            } => {
                let attempts = match count {
                    1 => "1 attempt".into(),
                    _ => format!("{count} attempts"),
                };
                let problem = match problem {
                    Some(problem) => format!(" ({problem})"),
                    None => String::new(),
                };
                format!(
                    "{task} stopped after {attempts}{problem}; to try again, run {resume}, \
                     or comment on or push to any open PR"
                )
            }
            Self::Question { task, text } => format!(
                "the agent stopped {task}, and says: “{text}” To carry on, comment on the PR of \
                 {}, or run `qrspi answer {ticket} -m TEXT`",
                task.layer
            ),
            Self::RevisionsSpent { layer, count } => format!(
                "{layer} was revised {count} times with no verdict between; to carry on, approve \
                 it, request changes, or run {resume}"
            ),
            Self::FailingAlike { tickets, problem } => {
                let tickets: Vec<_> = tickets.iter().map(TicketId::to_string).collect();
                format!(
                    "no agent is started, because {} failed alike ({problem}); mend the cause, and \
                     {resume} releases every ticket",
                    tickets.join(", ")
                )
            }
            Self::PlanUnreadable { why } => {
                format!("the plan can't be read ({why}); mend it with a commit, or request changes")
            }
            Self::BudgetSpent { limit } => {
                format!("its budget of {limit} is spent; to allow as much again, run {resume}")
            }
            Self::RunBudgetSpent { limit } => {
                format!("this run's budget of {limit} is spent; run again, or raise `budget.run`")
            }
            Self::NoTicketText => String::from(
                "the next step needs the ticket's text, and this clone has none; \
                 make the ticket readable here (commit and pull it, if it is a file)",
            ),
            Self::TicketMalformed { why } => {
                format!(
                    "it does not land until the ticket can be read, in case it is cancelled: {why}"
                )
            }
            Self::Tampered { by } => format!(
                "{by}, who can't write to the repository, changed the ticket after it was \
                 selected; if it still says what you want, take its label off and put it on again"
            ),
            Self::CheckedOut { layer } => format!(
                "the branch of {layer} must move, but it is checked out; switch to another branch"
            ),
            Self::CommandBlocked { problem } => format!("{problem}; then run again"),
            Self::AgentUnavailable { why, until } => format!(
                "the agent can't work ({why}); run again in {} min, or sooner after {resume}",
                minutes(until)
            ),
            Self::NeedsApproval {
                layer,
                missing,
                from,
                lost,
            } => describe_missing_approvals(*layer, *missing, from, *lost),
            Self::NeedsLandingApproval { layer, why, from } => format!(
                "{why}, so the whole change needs approval{} as it now stands in the PR of {layer}",
                from_whom(from)
            ),
            Self::SelfReview { layer } => format!(
                "the PR of {layer} is your own, and the forge won't let you approve it; \
                 name somebody else in `reviewers`, or set `solo = true`"
            ),
            Self::ChangesRequested {
                layer,
                by,
                answered,
            } => {
                let request = format!("{by} requested changes on {layer}");
                if *answered {
                    format!("{request} and has been answered; it needs their approval")
                } else {
                    request
                }
            }
            Self::ApprovalInDoubt { layer, by } => format!(
                "feedback came after {by} approved {layer}, and nothing was changed; it lands \
                 once they approve again, or after {resume}"
            ),
            Self::Outdated { layer } => {
                format!("{layer} is out of date, and is amended once the layers below it are ready")
            }
            Self::Draft { layer } => {
                format!("the PR of {layer} is a draft; mark it ready for review")
            }
            Self::Settling { layer, until } => format!(
                "{layer} has new comments; they will be answered in {} s, unless more come",
                now.until(*until)
            ),
            Self::OpenThread {
                layer,
                thread,
                place,
                only_on_page,
            } => {
                let text = format!(
                    "{layer} has an open thread at {place}; when it is settled, resolve it on the PR"
                );
                if *only_on_page {
                    text
                } else {
                    format!("{text} or run `qrspi review {ticket} --resolve {thread}`")
                }
            }
            Self::ChecksRunning { layer, names } => {
                format!("checks are running on {layer}: {}", some_of(names))
            }
            Self::ChecksMissing { layer, names } => format!(
                "required checks have not started on {layer}: {}; see that CI runs them",
                some_of(names)
            ),
            Self::ChecksMayStart { layer, until } => format!(
                "{layer} was just pushed, and checks have {} s more to start",
                now.until(*until)
            ),
            Self::ChecksExpected {
                layer,
                names,
                until,
            } => format!(
                "checks that ran on the last head of {layer} have {} min more to start: {}",
                minutes(until),
                some_of(names)
            ),
            Self::ChecksOverdue { layer, names } => format!(
                "checks are overdue on {layer}: {}; start them or run them again, or if one never \
                 reports and is not required, list it in `forge.ignore_checks`",
                some_of(names)
            ),
            Self::ChecksFailed { layer, names } => format!(
                "checks fail on {layer}: {}; run them again, or push a fix",
                some_of(names)
            ),
            Self::RedTrunk { problem } => format!(
                "trunk itself fails `verify` ({problem}); \
                 mend trunk, or if that is this ticket's job, run {resume}"
            ),
            Self::Queued { layer } => format!("{layer} is in the merge queue"),
            Self::MergeUnknown { layer } => {
                format!("the forge is still working out whether {layer} can merge")
            }
            Self::ApprovalsMayLapse { layer, until } => format!(
                "{layer} was just pushed, and the forge has {} s more to dismiss its approvals",
                now.until(*until)
            ),
            Self::TrunkKeepsMoving => {
                "trunk keeps moving while the merge is tested; the next run tries again".into()
            }
            Self::MergeBlocked { layer, why } => format!("{layer} can't merge: {why}"),
            Self::MergeRefused { layer, why } => {
                format!("the forge refused to merge {layer}: {why}; mend that, then run {resume}")
            }
            Self::Landed => "everything is on trunk".into(),
            Self::BrokeTrunk { problem } => format!(
                "what was merged is not what was tested, and it fails ({problem}); \
                 mend trunk, or revert the merge"
            ),
        }
    }
}

/// The names, or the first few and a count of the rest.
fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 3;
    if names.len() <= SHOWN + 1 {
        return names.join(", ");
    }
    let rest = names.len() - SHOWN;
    format!("{} and {rest} more", names[..SHOWN].join(", "))
}

fn from_whom(reviewers: &[String]) -> String {
    match reviewers {
        [] => String::new(),
        _ => format!(" from {}", reviewers.join(" or ")),
    }
}

fn describe_missing_approvals(
    layer: LayerName,
    missing: u32,
    reviewers: &[String],
    lost: Option<Lost>,
) -> String {
    let approvals = match missing {
        1 => "approval",
        _ => &format!("{missing} approvals"),
    };
    let from = from_whom(reviewers);
    match lost {
        None => format!("{layer} needs {approvals}{from}"),
        Some(Lost::Changed) => {
            format!("{layer} changed after it was approved, and needs {approvals}{from}")
        }
        Some(Lost::Lapsed) => format!(
            "{layer} is unchanged, but the forge dismissed its approval; it needs {approvals}{from}"
        ),
        Some(Lost::NoHead) => format!(
            "{layer} needs {approvals}: a plain comment must name the head, as the PR's text shows"
        ),
    }
}
