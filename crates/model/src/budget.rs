//! What agents cost, and how much they may.

use serde::{Deserialize, Serialize};

/// What agent runs cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Spend {
    /// How many there were.
    pub runs: u32,
    /// How long they took.
    pub seconds: u64,
    /// The tokens that the agent reported, read and written.
    pub tokens: u64,
    /// The US dollars that the agent reported.
    pub usd: f64,
}

/// The most that may be spent. It is looked at before each agent run, so the last run can overshoot
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// In US dollars.
    pub usd: f64,
    /// In agent runs.
    pub runs: u32,
    /// In minutes of agents' time.
    pub minutes: u64,
}

impl Budget {
    /// A ticket's, unless the config says otherwise.
    pub const PER_TICKET: Self = Self {
        usd: 50.0,
        runs: 100,
        minutes: 600,
    };
    /// A run's, unless the config says otherwise.
    pub const PER_RUN: Self = Self {
        usd: 200.0,
        runs: 400,
        minutes: 2400,
    };

    /// The limit that `spend` has reached, in words.
    pub fn reached_by(&self, spend: Spend) -> Option<String> {
        if spend.usd >= self.usd {
            Some(format!("${:.2}", self.usd))
        } else if spend.runs >= self.runs {
            Some(format!("{} agent runs", self.runs))
        } else {
            (spend.seconds / 60 >= self.minutes).then(|| format!("{} minutes", self.minutes))
        }
    }
}

impl Spend {
    /// What was spent after the total was `earlier`.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            runs: self.runs.saturating_sub(earlier.runs),
            seconds: self.seconds.saturating_sub(earlier.seconds),
            tokens: self.tokens.saturating_sub(earlier.tokens),
            usd: (self.usd - earlier.usd).max(0.0),
        }
    }
}

impl std::ops::AddAssign for Spend {
    fn add_assign(&mut self, more: Self) {
        self.runs = self.runs.saturating_add(more.runs);
        self.seconds = self.seconds.saturating_add(more.seconds);
        self.tokens = self.tokens.saturating_add(more.tokens);
        self.usd += more.usd;
    }
}

/// Like `3 agent runs, 4m 10s, 52000 tokens, $0.42`, leaving out what was not reported.
impl std::fmt::Display for Spend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} agent run{}",
            self.runs,
            if self.runs == 1 { "" } else { "s" }
        )?;
        match self.seconds {
            0 => {}
            seconds @ 1..60 => write!(f, ", {seconds}s")?,
            seconds => write!(f, ", {}m {}s", seconds / 60, seconds % 60)?,
        }
        if self.tokens > 0 {
            write!(f, ", {} tokens", self.tokens)?;
        }
        if self.usd > 0.0 {
            write!(f, ", ${:.2}", self.usd)
        } else {
            Ok(())
        }
    }
}
