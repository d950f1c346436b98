//! Where the writes of one ticket's run go.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError;
use qrspi_local::LocalForge;
use qrspi_model::{Forge, TicketId};
use qrspi_persist::Publisher;

use crate::services::Services;

/// How often a run looks whether its staged writes have waited too long.
const TICK: Duration = Duration::from_millis(500);

/// A publisher, and the forge as it is with what that has staged.
pub(crate) struct Writes {
    pub publisher: Publisher,
    forge: Arc<dyn Forge>,
    /// The local forge, with its writes staged.
    staging_forge: Option<LocalForge>,
}

impl Writes {
    /// Each write is pushed at once.
    pub fn immediate(services: &Services) -> Self {
        Self {
            publisher: Publisher::immediate(services.repo.clone()),
            forge: services.forge.clone(),
            staging_forge: None,
        }
    }

    /// Runs `work` with writes that share pushes. It must push what is left at its end.
    pub fn combining<T>(
        services: &Services,
        ticket: &TicketId,
        work: impl FnOnce(&Self) -> T,
    ) -> T {
        let publisher = Publisher::combining(services.repo.clone(), ticket);
        let staging = || LocalForge::staging(services.repo.clone(), publisher.staged().clone());
        let writes = &Self {
            forge: services.forge.clone(),
            staging_forge: services.has_local_forge.then(staging),
            publisher,
        };
        let (working, until_finished) = crossbeam_channel::bounded::<()>(0);
        let span = tracing::Span::current();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let _entered = span.enter();
                while until_finished.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    writes.publisher.push_if_overdue();
                }
            });
            let _dropped_when_finished = working;
            work(writes)
        })
    }

    /// Whether [`Writes::forge`] stages its writes.
    pub fn stages_forge(&self) -> bool {
        self.staging_forge.is_some() && self.publisher.may_delay()
    }

    pub fn forge(&self) -> &dyn Forge {
        match &self.staging_forge {
            Some(staging) if self.stages_forge() => staging,
            _ => &*self.forge,
        }
    }
}
