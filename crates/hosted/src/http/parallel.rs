//! Makes a few requests at once.

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use tracing::{Span, dispatcher};

/// How many requests one call has under way at once. Servers limit the time that they spend on one
/// client, so this does not depend on the number of cores.
pub(crate) const MAX_REQUESTS: usize = 4;

/// Runs `work` on each of `jobs`, [`MAX_REQUESTS`] at a time, and gives the results in order.
pub(crate) fn map<J: Sync, R: Send>(jobs: &[J], work: impl Fn(&J) -> R + Sync) -> Vec<R> {
    if jobs.len() < 2 {
        return jobs.iter().map(work).collect();
    }
    let pool = ThreadPoolBuilder::new()
        .num_threads(MAX_REQUESTS.min(jobs.len()))
        .thread_name(|_| "qrspi-request".into())
        .build();
    let Ok(pool) = pool else {
        // The system has no threads to spare, and one job at a time gives the same results.
        return jobs.iter().map(work).collect();
    };

    let subscriber = dispatcher::get_default(Clone::clone);
    let parent = Span::current();
    let traced_work = |job| dispatcher::with_default(&subscriber, || parent.in_scope(|| work(job)));

    // A caller on another rayon pool would run that pool's jobs while it waited in `install`, with
    // its locks still held. So a plain thread does the waiting.
    let mut results = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| results = pool.install(|| jobs.par_iter().map(traced_work).collect()));
    });
    results
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn as_many_jobs_run_at_once_as_the_bound_allows_and_no_more() {
        let all_running = Barrier::new(MAX_REQUESTS);
        map(&[(); MAX_REQUESTS], |()| all_running.wait());

        let threads = map(&[(); 100], |()| std::thread::current().id());
        assert!(threads.into_iter().collect::<HashSet<_>>().len() <= MAX_REQUESTS);
    }
}
