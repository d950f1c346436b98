//! Faults that a test injects, and the choice of the request that each one hits.

use std::collections::HashMap;

/// What goes wrong with a request. Those that name GraphQL behaviour are an HTTP 500 on other
/// routes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The request takes effect, and the reply is a 502.
    AppliesThenBadGateway,
    /// A 502, with no effect.
    BadGateway,
    /// This HTTP status, with no effect.
    Status(u16),
    /// HTTP 200 with `errors` and null `data`, with no effect.
    Errors,
    /// The target field fails the first time it is resolved, and the rest of the data comes beside
    /// the error.
    PartialData,
    /// The target field, such as `viewer`, is not accessible to the token. A 403 on other routes.
    Forbidden,
    /// A 502 for a batch larger than this, counting the target field's `ids` or else its aliases.
    /// Smaller batches pass, and don't use the fault up.
    TimeoutAbove(usize),
    /// A rate limit refuses the request.
    Limit(Limit),
    /// Every PR shows the head it had before its last push.
    StaleHead,
    /// The newest PR can't be resolved, and is missing from lists.
    NewPullMissing,
    /// `createPullRequest` doesn't see the head branch yet.
    BranchMissing,
    /// `mergePullRequest` loses a race: `Base branch was modified`.
    BaseModified,
    /// `mergePullRequest` says `Head branch was modified` though the expected head is right.
    HeadModified,
    /// `mergePullRequest` is refused in these words, while GitHub works the merge out again.
    Recomputing(&'static str),
}

/// The forms that a rate limit takes. Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The hourly allowance is spent: HTTP 200 with the error type `RATE_LIMITED`, or a 403 on
    /// REST.
    Primary {
        /// How far ahead `x-ratelimit-reset` is.
        reset_in: u32,
    },
    /// The same, with the type `RATE_LIMIT` and the code `graphql_rate_limit`.
    PrimaryCoded {
        /// How far ahead `x-ratelimit-reset` is.
        reset_in: u32,
    },
    /// A secondary limit, with allowance remaining.
    Secondary {
        /// 200, 403 or 429. REST has 403 in place of 200.
        status: u16,
        /// The `retry-after` header, if there is one.
        retry_after: Option<u32>,
    },
    /// A secondary limit as a 403 with no `retry-after` and nothing remaining.
    SecondaryUntilReset {
        /// How far ahead `x-ratelimit-reset` is.
        reset_in: u32,
    },
    /// Content `was submitted too quickly`: an `UNPROCESSABLE` error, or a 422 on REST.
    TooQuickly,
}

/// A fault, and the requests it is waiting for.
#[derive(Clone)]
pub(super) struct Injected {
    pub target: String,
    pub fault: Fault,
    left: usize,
}

impl Injected {
    fn hits(&self, path: &str, fields: &HashMap<String, usize>) -> bool {
        let batch_size = match self.target.as_str() {
            "*" if path.starts_with("/api/") => fields.get("nodes").copied().unwrap_or(1),
            part if part.starts_with('/') && path.contains(part) => 1,
            field if fields.contains_key(field) => fields[field],
            _ => return false,
        };
        match self.fault {
            Fault::TimeoutAbove(largest) => batch_size > largest,
            _ => true,
        }
    }
}

/// The faults yet to fire, oldest first.
#[derive(Default)]
pub(super) struct Faults(Vec<Injected>);

impl Faults {
    pub fn add(&mut self, target: &str, fault: Fault, times: usize) {
        self.0.push(Injected {
            target: target.to_owned(),
            fault,
            left: times,
        });
    }

    /// Uses up the first fault that matches a request. `fields` maps each GraphQL field in it to
    /// its batch size.
    pub fn take(&mut self, path: &str, fields: &HashMap<String, usize>) -> Option<Injected> {
        let injected = self
            .0
            .iter_mut()
            .find(|injected| injected.left > 0 && injected.hits(path, fields))?;
        injected.left -= 1;
        Some(injected.clone())
    }
}
