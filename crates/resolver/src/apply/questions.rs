//! Posts what agents stop to say, and records the answers.

use qrspi_model::{Answer, LayerName, Ledger, OutboxItem, Question, QuestionState, Reply, Task};

use super::outbox;

/// Posts the questions that wait on the layer `name`, if it has a PR.
pub(super) fn post_waiting(ledger: &mut Ledger, name: LayerName) {
    let Some(pr) = outbox::pr_of(ledger, name) else {
        return;
    };
    let ticket = ledger.ticket.clone();
    for (number, question) in (1..).zip(ledger.questions.clone()) {
        let Question { task, text, .. } = &question;
        if question.is_waiting() && task.layer == name {
            let text = format!(
                "The agent stopped {task}, and says:\n\n{text}\n\n_Answer in a comment here, or \
                 with `qrspi answer {ticket} -m TEXT`. To change the design or plan, or to drop a \
                 slice, comment on that document's pull request. If none of the ticket is needed, \
                 run `qrspi abandon {ticket}`._"
            );
            let key = format!("question-{number}");
            outbox::enqueue(ledger, OutboxItem::notice(pr.clone(), key, text));
        }
    }
}

pub(super) fn answer(ledger: &mut Ledger, task: &Task, answers: &[Answer], replies: &[Reply]) {
    let mut questions = (1..).zip(&mut ledger.questions);
    let is_meant = |question: &Question| question.is_waiting() && question.task.is_same_work(task);
    let Some((number, question)) = questions.find(|(_, question)| is_meant(question)) else {
        return;
    };
    question.state = QuestionState::Lifted;
    question.answers = answers.to_vec();
    outbox::reply(ledger, task.layer, replies);
    if let ([], [Answer { by, text }, ..]) = (replies, answers)
        && let Some(pr) = outbox::pr_of(ledger, task.layer)
    {
        let text = format!("The answer from {by}:\n\n{text}");
        let key = format!("answer-{number}");
        outbox::enqueue(ledger, OutboxItem::notice(pr, key, text));
    }
}

/// Moves the questions of the tasks that are `meant` on to `state`, unless they are closed.
pub(super) fn settle(ledger: &mut Ledger, state: QuestionState, meant: impl Fn(&Task) -> bool) {
    for question in &mut ledger.questions {
        if question.state != QuestionState::Closed && meant(&question.task) {
            question.state = state;
        }
    }
}
