//! What a test can configure, inject and count.

/// Behaviours that Linear does not document, or on which reports disagree. A client must work under
/// any setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switches {
    /// The HTTP status of an error in execution, such as a missing issue or a repeated id: 200, the
    /// default, or 400.
    pub error_status: u16,
    /// A relation to an issue in a private team is an error, the default. Off: it is left out.
    pub hidden_relations_fail: bool,
    /// The most that one query may cost. The default is 10,000.
    pub most_complexity: u64,
}

impl Default for Switches {
    fn default() -> Self {
        Self {
            error_status: 200,
            hidden_relations_fail: true,
            most_complexity: 10_000,
        }
    }
}

/// What goes wrong with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The request takes effect, and the reply is a 502.
    AppliesThenBadGateway,
    /// This HTTP status and a web page, with no effect.
    Status(u16),
    /// An internal error and null `data`, with no effect.
    Errors,
    /// The key lacks the scope for it.
    Forbidden,
    /// A rate limit refuses it.
    Limit(Limit),
}

/// The forms that a rate limit takes. Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// HTTP 400 with the code `RATELIMITED`, and no requests remaining.
    Requests {
        /// How far ahead the reset is.
        reset_in: u32,
    },
    /// The same, with no complexity remaining.
    Complexity {
        /// How far ahead the reset is.
        reset_in: u32,
    },
    /// HTTP 429.
    TooMany {
        /// The `retry-after` header, if there is one.
        retry_after: Option<u32>,
    },
}

/// What the server has been asked for since it started, or since the counters were reset. A test's
/// calls are free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Requests, whatever their result.
    pub requests: u64,
    /// Mutations.
    pub writes: u64,
    /// Complexity points.
    pub complexity: u64,
}
