//! Takes the commit message out of what an agent wrote.

use qrspi_agent::split_commit_message;

use super::context::TicketContext;
use super::errors::AttemptError;
use super::hooks::{self, HookOutcome};
use super::workspace::Workspace;

/// `text` without its commit message, and that message as it may be published.
pub(crate) fn split(cx: &TicketContext<'_>, text: &str) -> (String, Option<String>) {
    let (rest, message) = split_commit_message(text);
    let publishable = |message: String| {
        format!(
            "{}\n\nTicket: {}",
            cx.sanitize_message(&message),
            cx.ticket()
        )
    };
    (rest, message.map(publishable))
}

/// The commit message in the agent's output, if any, as the clone's `commit-msg` hook leaves it.
pub(crate) fn checked(
    cx: &TicketContext<'_>,
    workspace: &Workspace<'_>,
) -> Result<Option<String>, AttemptError> {
    let (_, Some(message)) = split(cx, &workspace.reply().unwrap_or_default()) else {
        return Ok(None);
    };
    match hooks::commit_msg(workspace, &message)? {
        HookOutcome::Passed(message) => Ok(Some(message.trim().into())),
        HookOutcome::Refused(why) => Err(AttemptError::Unusable(why)),
        // The hook took qrspi's own message before the agent ran, so that one is used.
        HookOutcome::Blocked(_) => Ok(None),
    }
}
