//! Decides when a comment is the answer to a question that holds a task.

use qrspi_model::{Action, Cause, Feedback, SubmitStep};

use crate::stack::Stack;

/// Takes the answers, if `cause` is a question that people have commented on since it was asked.
pub(crate) fn take(stack: &Stack<'_>, cause: &Cause) -> Option<Action> {
    let Cause::Question { task, .. } = cause else {
        return None;
    };
    let question = stack.ledger.waiting_question(task)?;
    let is_new = |feedback: &&Feedback| !question.earlier_feedback.contains(&feedback.id);
    let feedback = stack.layer(task.layer)?.feedback_from_people();
    let comments: Vec<_> = feedback.filter(is_new).cloned().collect();
    comments.first()?;
    let task = task.clone();
    let steps = vec![SubmitStep::TakeAnswers { task, comments }];
    Some(Action::Submit { steps })
}
