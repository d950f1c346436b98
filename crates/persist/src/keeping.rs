//! Holds on to work that is not published: an agent's finished result, and whatever was left in a worktree.

use qrspi_git::{Repo, SavedResult, TaskResult, now};
use qrspi_model::{Oid, Result, Span, Task, TicketId};

/// One ticket's unpublished work. It never leaves the clone.
pub struct UnpublishedWork<'a> {
    /// The clone.
    pub repo: &'a Repo,
    /// The ticket.
    pub ticket: &'a TicketId,
}

impl UnpublishedWork<'_> {
    /// Keeps a result until it is published, so that a refused push does not cost another agent run.
    pub fn keep(&self, kept: &SavedResult) -> Result<()> {
        self.hold(&kept.product.head)?;
        self.repo.state().set_saved_result(self.ticket, Some(kept))
    }

    /// Puts a ref on a result's commit, so that git does not collect it.
    pub fn hold(&self, commit: &Oid) -> Result<()> {
        self.repo.set_private_ref(&self.kept_ref(), Some(commit))
    }

    /// The kept result, moved onto `onto`, if it is for `task` and `inputs` and still fits. Any other is set aside.
    pub fn reuse(&self, task: &Task, inputs: &[String], onto: &Oid) -> Result<Option<TaskResult>> {
        let Some(kept) = self.repo.state().saved_result(self.ticket) else {
            return Ok(None);
        };
        let span = Span {
            base: kept.from,
            head: kept.product.head.clone(),
        };
        if kept.task == *task && kept.inputs.iter().all(|input| inputs.contains(input)) {
            let head = match &span {
                Span { base, head } if base == onto => Some(head.clone()),
                Span { base, head } if base == head => Some(onto.clone()),
                _ => self.repo.objects().replay(&span, onto)?,
            };
            if let Some(head) = head {
                return Ok(Some(TaskResult {
                    head,
                    ..kept.product
                }));
            }
        }
        self.set_aside().map(|()| None)
    }

    /// Moves the kept result, which will never be published, among the rescued work.
    pub fn set_aside(&self) -> Result<()> {
        let Some(kept) = self.repo.state().saved_result(self.ticket) else {
            return Ok(());
        };
        self.rescue(&kept.product.head)?;
        self.forget()
    }

    /// Forgets the kept result, now that it is published.
    pub fn forget(&self) -> Result<()> {
        self.repo.state().set_saved_result(self.ticket, None)?;
        self.repo.set_private_ref(&self.kept_ref(), None)
    }

    /// Saves `commit` for good, and gives the ref that holds it.
    pub fn rescue(&self, commit: &Oid) -> Result<String> {
        let name = format!(
            "refs/qrspi/rescue/{}/{}-{}",
            self.ticket,
            now().0,
            commit.short()
        );
        self.repo
            .set_private_ref(&name, Some(commit))
            .map(|()| name)
    }

    fn kept_ref(&self) -> String {
        format!("refs/qrspi/kept/{}", self.ticket)
    }
}
