//! Shares a day's budget between the repositories of one scheduler.
//!
//! Together they spend no more than the largest of their budgets, and each no more than its own.
//! Half of the whole is set aside in equal parts, so that none can leave another with nothing.

use qrspi_git::{CloneState, now};
use qrspi_model::{Budget, Spend};

pub(crate) struct DayBudget {
    /// The other repositories.
    others: Vec<(CloneState, Budget)>,
}

impl DayBudget {
    pub fn shared_with(others: Vec<(CloneState, Budget)>) -> Self {
        Self { others }
    }

    /// What counts against `budget`, in the repository that has spent `own` today.
    pub fn counted(&self, own: Spend, budget: Budget) -> Spend {
        let spent_today = |(state, budget): &(CloneState, _)| (state.days_spend(now()), *budget);
        let others: Vec<_> = self.others.iter().map(spent_today).collect();
        let count = |measure: fn(Spend, Budget) -> (f64, f64)| {
            let others: Vec<_> = others.iter().map(|it| measure(it.0, it.1)).collect();
            counted(measure(own, budget), &others)
        };
        Spend {
            usd: count(|spend, budget| (spend.usd, budget.usd)),
            runs: count(|spend, budget| (spend.runs.into(), budget.runs.into())) as u32,
            seconds: count(|it, budget| (it.seconds as f64, budget.minutes as f64 * 60.0)) as u64,
            ..own
        }
    }
}

/// The same in one unit. Each pair is what a repository has spent, and its limit.
fn counted((spent, limit): (f64, f64), others: &[(f64, f64)]) -> f64 {
    let whole = others.iter().map(|it| it.1).fold(limit, f64::max);
    let part = whole / 2.0 / (others.len() + 1) as f64;
    let taken = |(spent, limit): &(f64, f64)| spent.max(part.min(*limit));
    let left_by_others = whole - others.iter().map(taken).sum::<f64>();
    spent + (limit - left_by_others).max(0.0)
}

#[cfg(test)]
mod tests {
    use super::counted;

    #[test]
    fn a_busy_repository_leaves_the_others_their_part_and_a_small_budget_is_not_crowded_out() {
        assert_eq!(counted((30.0, 100.0), &[]), 30.0);
        assert_eq!(counted((75.0, 100.0), &[(0.0, 100.0)]), 100.0);
        assert_eq!(counted((24.0, 100.0), &[(75.0, 100.0)]), 99.0);
        assert_eq!(counted((5.0, 10.0), &[(90.0, 100.0)]), 5.0);
        assert_eq!(counted((90.0, 100.0), &[(0.0, 10.0)]), 100.0);
    }
}
