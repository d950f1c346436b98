//! Keeps work that is not published: an agent's finished result, and whatever was left in a
//! worktree.

use qrspi_git::{Repo, SavedResult, TaskResult, now};
use qrspi_model::{Oid, Result, Span, Task, TicketId};

pub(crate) const RESCUE_REFS: &str = "refs/qrspi/rescue/";

/// One ticket's unpublished work. It never leaves the clone.
pub struct UnpublishedWork<'a> {
    /// The clone.
    pub repo: &'a Repo,
    /// The ticket.
    pub ticket: &'a TicketId,
}

impl UnpublishedWork<'_> {
    /// Saves a result until it is published, so that a refused push costs no second agent run.
    pub fn save(&self, saved: &SavedResult) -> Result<()> {
        self.protect(&saved.product.head)?;
        self.repo.state().set_saved_result(self.ticket, Some(saved))
    }

    /// Puts a ref on a result's commit, so that git does not collect it.
    pub fn protect(&self, commit: &Oid) -> Result<()> {
        self.repo.set_private_ref(&self.result_ref(), Some(commit))
    }

    /// Keeps git from collecting a commit or a tree that the action in hand will come back to. The
    /// user may run `git gc --prune=now` at any moment.
    pub fn hold(&self, object: &Oid) -> Result<()> {
        let name = format!("{}{object}", self.held_refs());
        self.repo.set_private_ref(&name, Some(object))
    }

    /// Lets go of all that was held, now that the action has ended.
    pub fn release(&self) -> Result<()> {
        self.repo.delete_private_refs(&self.held_refs())
    }

    fn held_refs(&self) -> String {
        format!("refs/qrspi/held/{}/", self.ticket)
    }

    /// The saved result, moved onto `onto`, if it is for `task` and `inputs` and still fits. Any
    /// other saved result is set aside.
    pub fn reuse(&self, task: &Task, inputs: &[String], onto: &Oid) -> Result<Option<TaskResult>> {
        let Some(saved) = self.repo.state().saved_result(self.ticket) else {
            return Ok(None);
        };
        let is_for_it = saved.task == *task && saved.inputs.iter().all(|it| inputs.contains(it));
        let span = Span {
            base: saved.from,
            head: saved.product.head.clone(),
        };
        if is_for_it && let Some(head) = self.moved_onto(span, onto)? {
            return Ok(Some(TaskResult {
                head,
                ..saved.product
            }));
        }
        self.set_aside()?;
        Ok(None)
    }

    /// Moves the saved result, which will never be published, among the rescued work.
    pub fn set_aside(&self) -> Result<()> {
        let Some(saved) = self.repo.state().saved_result(self.ticket) else {
            return Ok(());
        };
        self.rescue(&saved.product.head)?;
        self.forget()
    }

    /// Forgets the saved result, now that it is published.
    pub fn forget(&self) -> Result<()> {
        self.repo.state().set_saved_result(self.ticket, None)?;
        self.repo.set_private_ref(&self.result_ref(), None)
    }

    /// Saves `commit` among the rescued work, and gives the ref that holds it.
    pub fn rescue(&self, commit: &Oid) -> Result<String> {
        let name = format!(
            "{RESCUE_REFS}{}/{}-{}",
            self.ticket,
            now().0,
            commit.short()
        );
        self.repo.set_private_ref(&name, Some(commit))?;
        Ok(name)
    }

    /// The head of `span` once it sits on `onto`; `None` if it conflicts there.
    fn moved_onto(&self, span: Span, onto: &Oid) -> Result<Option<Oid>> {
        if span.base == *onto {
            Ok(Some(span.head))
        } else if span.base == span.head {
            Ok(Some(onto.clone()))
        } else {
            self.repo.objects().replay(&span, onto)
        }
    }

    fn result_ref(&self) -> String {
        format!("refs/qrspi/kept/{}", self.ticket)
    }
}
