//! Runs an agent once for a ticket, within the budgets, and records what that cost.

use qrspi_git::now;
use qrspi_model::{AgentEnd, Change, CloneFacts, Outage, Result, Settings, Task, Timestamp};
use qrspi_resolver::agent_blocker;

use super::context::TicketContext;
use super::workspace::{AgentJob, FinishedRun, Workspace};

/// How long an agent that can't work is left alone, when it does not say.
const OUTAGE_SECONDS: u64 = 5 * 60;

/// Whether an agent may start now. The resolver said so, but attempts and other tickets have run
/// since.
pub(crate) fn may_start(cx: &TicketContext<'_>, settings: &Settings) -> bool {
    let clone = CloneFacts {
        outages: cx.runner.repo.state().outages(),
        failures: cx.runner.repo.state().failures(),
        run_spend: cx.runner.spend(),
        ..cx.snapshot.clone.clone()
    };
    agent_blocker(&cx.snapshot.policy, &cx.ledger(), &clone, settings, now()).is_none()
}

/// Runs an agent once, and charges `task` for it. `step` is the name that the agent is told.
pub(crate) fn run(
    cx: &TicketContext<'_>,
    workspace: &Workspace<'_>,
    task: &Task,
    step: &str,
    prompt: &str,
    settings: &Settings,
) -> Result<FinishedRun> {
    let budget_usd = cx.snapshot.policy.usd_left(&cx.ledger(), cx.runner.spend());
    let slice = cx.snapshot.plan.place_of(task.layer);
    let run = workspace.run_agent(&AgentJob {
        step,
        slice,
        may_ask: step != "critic",
        prompt,
        settings,
        budget_usd,
        on_spend: &|spend| {
            let task = task.clone();
            cx.writer.record(Change::AgentCharged { task, spend });
        },
    })?;
    if let AgentEnd::Unavailable { why, until } = &run.end {
        // Otherwise, asking again every few minutes would use up the budget during an outage.
        if run.spend.tokens == 0 {
            cx.writer.record(Change::RunRefunded { task: task.clone() });
            cx.runner.refund_run()?;
        }
        note_outage(cx, settings, why, *until)?;
    }
    Ok(run)
}

fn note_outage(
    cx: &TicketContext<'_>,
    settings: &Settings,
    why: &str,
    until: Option<Timestamp>,
) -> Result<()> {
    let Settings { agent, model, .. } = cx.runner.complete(settings);
    let until = until
        .filter(|until| *until > now())
        .unwrap_or_else(|| now().plus(OUTAGE_SECONDS));
    cx.runner.repo.state().add_outage(Outage {
        agent,
        model,
        why: why.into(),
        until,
    })
}
