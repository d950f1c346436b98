//! What one clone keeps for itself, in its git folder. Nothing here is shared, and no ticket is
//! lost if it is deleted.

mod files;
mod saved;
mod transcripts;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use qrspi_model::{
    BlockedCommand, Context, FailuresInARow, ForgeTraits, LayerName, Oid, Outage, PullRequest,
    Result, Shown, Spend, TicketId, TicketText, Timestamp,
};
use serde::{Deserialize, Serialize};

pub use self::saved::{SavedEdits, SavedResult, TaskResult};
use crate::program::SettingsSnapshot;

/// The folder `qrspi` in a clone's git folder.
pub struct CloneState(PathBuf);

type ForgeAndTeams = (ForgeTraits, BTreeMap<String, Vec<String>>);

/// What watches have spent in one day.
#[derive(Serialize, Deserialize)]
struct Day {
    began: Timestamp,
    spend: Spend,
}

impl CloneState {
    pub(crate) fn new(common_dir: &Path) -> Self {
        Self(common_dir.join("qrspi"))
    }

    /// This clone's id in leases, if it has ever acted.
    pub fn worker(&self) -> Option<String> {
        self.read("worker.json")
    }

    /// This clone's id in leases, made on first use.
    pub fn ensure_worker_id(&self) -> Result<String> {
        let _lock = self.lock("worker")?;
        let worker = self
            .worker()
            .unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
        self.write("worker.json", &worker)?;
        Ok(worker)
    }

    /// Each agent's and model's last refusal to work.
    pub fn outages(&self) -> Vec<Outage> {
        self.read("outage.json").unwrap_or_default()
    }

    /// Records a refusal to work, in place of the last one of that agent and model.
    pub fn add_outage(&self, outage: Outage) -> Result<()> {
        let _lock = self.lock("outage")?;
        let mut outages = self.outages();
        outages.retain(|other| other.agent != outage.agent || other.model != outage.model);
        outages.push(outage);
        self.write("outage.json", &outages)
    }

    /// Forgets every refusal to work.
    pub fn clear_outages(&self) -> Result<()> {
        self.remove("outage.json")
    }

    /// What last kept one of a ticket's checks or hooks from running.
    pub fn blocked_command(&self, ticket: &TicketId) -> Option<BlockedCommand> {
        self.read(&format!("blocked/{ticket}.json"))
    }

    /// Records what keeps one of a ticket's checks or hooks from running.
    pub fn set_blocked_command(&self, ticket: &TicketId, blocked: &BlockedCommand) -> Result<()> {
        self.write(&format!("blocked/{ticket}.json"), blocked)
    }

    /// Forgets the blocked commands of all tickets, so that they are tried again.
    pub fn clear_blocked_commands(&self) -> Result<()> {
        let folder = self.0.join("blocked");
        qrspi_io::folders::remove(&folder)
            .context(format_args!("can't remove {}", folder.display()))
    }

    /// What a ticket's agent had done when it was cut short.
    pub fn saved_edits(&self, ticket: &TicketId) -> Option<SavedEdits> {
        self.read(&format!("edits/{ticket}.json"))
    }

    /// Keeps or forgets what a ticket's agent had done when it was cut short.
    pub fn set_saved_edits(&self, ticket: &TicketId, edits: Option<&SavedEdits>) -> Result<()> {
        self.write_or_remove(&format!("edits/{ticket}.json"), edits)
    }

    /// The latest tickets on which the agent gave up, if it did so on each in the same way.
    pub fn failures(&self) -> Option<FailuresInARow> {
        self.read("failures.json")
    }

    /// Replaces those with what `change` makes of them.
    pub fn change_failures(
        &self,
        change: impl FnOnce(Option<FailuresInARow>) -> Option<FailuresInARow>,
    ) -> Result<()> {
        let _lock = self.lock("failures")?;
        self.write_or_remove("failures.json", change(self.failures()).as_ref())
    }

    /// What watches have spent in the day that `now` is in.
    pub fn days_spend(&self, now: Timestamp) -> Spend {
        self.day(now).spend
    }

    /// Changes that. A day begins with its first agent run.
    pub fn change_days_spend(&self, now: Timestamp, change: impl FnOnce(&mut Spend)) -> Result<()> {
        let _lock = self.lock("day")?;
        let mut day = self.day(now);
        change(&mut day.spend);
        self.write("day.json", &day)
    }

    fn day(&self, now: Timestamp) -> Day {
        const SECONDS: u64 = 24 * 60 * 60;
        let stored = self.read::<Day>("day.json");
        stored
            .filter(|day| now < day.began.plus(SECONDS))
            .unwrap_or(Day {
                began: now,
                spend: Spend::default(),
            })
    }

    /// The layers of a ticket as `reviewer` last read them here, if they have.
    pub fn shown(&self, ticket: &TicketId, reviewer: &str) -> Option<BTreeMap<LayerName, Shown>> {
        self.shown_to_all(ticket).remove(reviewer)
    }

    /// Records the layers of a ticket as `reviewer` has read them.
    pub fn set_shown(
        &self,
        ticket: &TicketId,
        reviewer: &str,
        layers: BTreeMap<LayerName, Shown>,
    ) -> Result<()> {
        let mut all = self.shown_to_all(ticket);
        all.insert(reviewer.into(), layers);
        self.write(&format!("shown/{ticket}.json"), &all)
    }

    fn shown_to_all(&self, ticket: &TicketId) -> BTreeMap<String, BTreeMap<LayerName, Shown>> {
        self.read(&format!("shown/{ticket}.json"))
            .unwrap_or_default()
    }

    /// When the ticket was first seen to have this `wording`, which is `now` if it is new.
    pub fn first_seen(
        &self,
        ticket: &TicketId,
        wording: &Oid,
        now: Timestamp,
    ) -> Result<Timestamp> {
        let name = format!("edited/{ticket}.json");
        match self.read::<(Oid, Timestamp)>(&name) {
            Some((seen, at)) if seen == *wording => Ok(at),
            _ => self.write(&name, &(wording, now)).map(|()| now),
        }
    }

    /// When the remote's branches and ledgers were last fetched.
    pub fn last_fetch(&self) -> Option<Timestamp> {
        self.read("fetched.json")
    }

    pub(crate) fn set_last_fetch(&self, at: Timestamp) -> Result<()> {
        self.write_if_changed("fetched.json", &at)
    }

    /// The remote's default branch, when it was last asked.
    pub(crate) fn default_branch(&self) -> Option<String> {
        self.read("default-branch.json")
    }

    /// When that was.
    pub(crate) fn default_branch_asked_at(&self) -> Option<Timestamp> {
        self.read("default-branch-asked.json")
    }

    pub(crate) fn set_default_branch(&self, branch: Option<&str>, at: Timestamp) -> Result<()> {
        self.write_if_changed("default-branch.json", &branch)?;
        self.write_if_changed("default-branch-asked.json", &at)
    }

    /// A ticket's PRs, as a hosted forge last showed them.
    pub fn last_prs(&self, ticket: &TicketId) -> Vec<PullRequest> {
        self.read(&format!("prs/{ticket}.json")).unwrap_or_default()
    }

    /// Keeps a ticket's PRs, or forgets them if there are none.
    pub fn set_last_prs(&self, ticket: &TicketId, prs: &[&PullRequest]) -> Result<()> {
        let name = format!("prs/{ticket}.json");
        match prs {
            [] => self.remove(&name),
            _ => self.write_if_changed(&name, &prs),
        }
    }

    /// The branch and the base in each version of an open local PR that this clone has read.
    pub fn pr_branches(&self) -> BTreeMap<Oid, [String; 2]> {
        self.read("pr-branches.json").unwrap_or_default()
    }

    /// Keeps those.
    pub fn set_pr_branches(&self, branches: &BTreeMap<Oid, [String; 2]>) -> Result<()> {
        self.write("pr-branches.json", branches)
    }

    /// How the forge behaved, and who was in its teams, when it was last read.
    pub fn last_forge(&self) -> ForgeAndTeams {
        self.read("forge.json").unwrap_or_default()
    }

    /// Keeps that.
    pub fn set_last_forge(&self, forge: &ForgeAndTeams) -> Result<()> {
        self.write_if_changed("forge.json", forge)
    }

    /// Since when `subject` has had a trouble that should pass by itself. That is `now` if it is new.
    pub fn troubled_since(&self, subject: &str, now: Timestamp) -> Result<Timestamp> {
        let name = format!("troubled/{subject}.json");
        match self.read(&name) {
            Some(since) => Ok(since),
            None => self.write(&name, &now).map(|()| now),
        }
    }

    /// Records that `subject` has no such trouble.
    pub fn end_trouble(&self, subject: &str) -> Result<()> {
        self.remove(&format!("troubled/{subject}.json"))
    }

    /// When old files were last pruned, and git's maintenance was run.
    pub fn last_housekeeping(&self) -> Option<Timestamp> {
        self.read("housekeeping.json")
    }

    /// Records that.
    pub fn set_last_housekeeping(&self, at: Timestamp) -> Result<()> {
        self.write("housekeeping.json", &at)
    }

    /// Forgets what was noted of a ticket while it was in flight.
    pub fn forget_ticket(&self, ticket: &TicketId) -> Result<()> {
        let folders = ["blocked", "edited", "prs", "shown", "text"];
        let mut names = folders.iter().map(|it| format!("{it}/{ticket}.json"));
        names.try_for_each(|name| self.remove(&name))
    }

    /// Whether this clone has passed the checks that come before its first ticket.
    pub fn has_passed_preflight(&self) -> bool {
        self.read("preflight.json").unwrap_or(false)
    }

    /// Records that it has.
    pub fn pass_preflight(&self) -> Result<()> {
        self.write("preflight.json", &true)
    }

    /// The folder of this clone's copies of submodules' repositories.
    pub fn submodules(&self) -> PathBuf {
        self.0.join("submodules")
    }

    /// The copy of a ticket's text.
    pub fn text(&self, ticket: &TicketId) -> Option<TicketText> {
        self.read(&format!("text/{ticket}.json"))
    }

    /// Keeps or forgets a copy of a ticket's text.
    pub fn set_text(&self, ticket: &TicketId, text: Option<&TicketText>) -> Result<()> {
        self.write_or_remove(&format!("text/{ticket}.json"), text)
    }

    /// What `listener`, the tracker or the `notify` command, was last told of `subject`, such as a
    /// ticket.
    pub fn last_sent(&self, listener: &str, subject: impl Display) -> Option<String> {
        self.read(&format!("told/{listener}/{subject}.json"))
    }

    /// Records what `listener` has been told of `subject`.
    pub fn set_last_sent(&self, listener: &str, subject: impl Display, what: &str) -> Result<()> {
        self.write_if_changed(&format!("told/{listener}/{subject}.json"), &what)
    }

    /// A ticket's unpublished result.
    pub fn saved_result(&self, ticket: &TicketId) -> Option<SavedResult> {
        self.read(&format!("kept/{ticket}.json"))
    }

    /// Keeps or forgets a ticket's unpublished result.
    pub fn set_saved_result(&self, ticket: &TicketId, result: Option<&SavedResult>) -> Result<()> {
        self.write_or_remove(&format!("kept/{ticket}.json"), result)
    }

    /// The folder that [`CloneState::set_settings_snapshot`] writes in.
    pub(crate) fn settings_snapshots(&self) -> PathBuf {
        self.0.join("watched")
    }

    /// Keeps or forgets git's settings as they were before a ticket's agent started.
    pub(crate) fn set_settings_snapshot(
        &self,
        ticket: &TicketId,
        snapshot: Option<&SettingsSnapshot>,
    ) -> Result<()> {
        self.write_or_remove(&format!("watched/{ticket}.json"), snapshot)
    }
}
