//! Tries the kinds of push that a ticket needs, and then takes them back.

use qrspi_model::{Error, Oid, Result, TicketId};

use crate::publish::is_declined;
use crate::refs::RefUpdate;
use crate::repo::Repo;

/// A forge's limit on the refs in one push is five, unless somebody has chosen another.
const MANY_REFS: usize = 6;

impl Repo {
    /// Pushes refs like the ledger of `ticket`, and a new `branch` on `trunk_tip`, and deletes them.
    pub fn probe_pushes(&self, ticket: &TicketId, branch: &str, trunk_tip: &Oid) -> Result<()> {
        let objects = self.objects();
        let message = format!("{ticket}: Check that qrspi can push\n\n[skip ci]");
        let empty = objects.with_files(None, [])?;
        let record = objects.record(&empty, &[], &message)?;
        let commit = objects.commit(trunk_tip, std::slice::from_ref(trunk_tip), &message)?;
        let run = fastrand::u32(..);
        let like_ledger = |number: usize| RefUpdate {
            name: format!("refs/qrspi/probe/{run:08x}-{number}"),
            old: None,
            new: Some(record.clone()),
        };
        let trials = [
            vec![like_ledger(0)],
            vec![RefUpdate::branch(branch, None, Some(&commit))],
            (1..=MANY_REFS).map(like_ledger).collect(),
        ];
        trials
            .into_iter()
            .try_for_each(|it| self.push_and_delete(it))
    }

    fn push_and_delete(&self, mut updates: Vec<RefUpdate>) -> Result<()> {
        self.publish(&updates)?;
        for update in &mut updates {
            update.old = update.new.take();
        }
        self.publish(&updates).map_err(|error: Error| {
            if !is_declined(&error) {
                return error;
            }
            let name = &updates[0].name;
            error
                .while_doing(format!("the remote does not let {name} be deleted"))
                .hint("let qrspi delete its branches and refs, and delete that one yourself")
        })
    }
}
