//! Reads the PRs of all the tickets in a scope together.

use std::collections::BTreeMap;

use qrspi_git::Repo;
use qrspi_model::{
    Error, ErrorKind, ForgeReader, ForgeTraits, Ledger, Policy, PrRef, PullRequest, Result,
    TrunkRules,
};

use crate::approvals::name_commits;
use crate::checks::Ignored;
use crate::memory::PrMemory;

/// What the forge says, for all the tickets together.
#[derive(Default)]
pub(crate) struct ForgeFacts {
    pub prs: BTreeMap<u64, PullRequest>,
    pub teams: BTreeMap<String, Vec<String>>,
    pub traits: ForgeTraits,
    /// The rules of each trunk that some ticket may be about to land on.
    pub rules: BTreeMap<String, Result<TrunkRules>>,
    /// Why the PRs are the clone's copy.
    pub outage: Option<Error>,
}

/// The PRs that need not be read again.
#[derive(Clone, Copy)]
pub enum KnownPrs<'a> {
    /// There are none.
    None,
    /// Those that earlier sweeps have read, unless they have changed.
    FromSweeps(&'a PrMemory),
    /// These, which were read a moment ago.
    JustRead(&'a [&'a PullRequest]),
}

impl KnownPrs<'_> {
    fn read(
        self,
        forge: &dyn ForgeReader,
        mut wanted: Vec<PrRef>,
    ) -> Result<BTreeMap<u64, PullRequest>> {
        match self {
            Self::None => forge.read(&wanted),
            Self::FromSweeps(memory) => memory.read(forge, &wanted),
            Self::JustRead(known) => {
                let known = known.iter().map(|pr| (pr.number, (*pr).clone()));
                let mut prs = BTreeMap::from_iter(known);
                wanted.retain(|pr| !prs.contains_key(&pr.number));
                if !wanted.is_empty() {
                    prs.extend(forge.read(&wanted)?);
                }
                Ok(prs)
            }
        }
    }
}

pub(crate) struct PrReader<'a> {
    pub repo: &'a Repo,
    pub forge: &'a dyn ForgeReader,
    pub policy: &'a Policy,
    pub known: KnownPrs<'a>,
    /// Whether the clone keeps a copy of the PRs, for when the forge can't be reached.
    pub keeps_prs: bool,
}

impl PrReader<'_> {
    pub fn read(&self, ledgers: &[&Ledger]) -> Result<ForgeFacts> {
        let wanted: Vec<_> = ledgers.iter().flat_map(|it| it.prs()).cloned().collect();
        // Asking for the traits may cost a request, and with no PR they change nothing.
        if wanted.is_empty() {
            return Ok(ForgeFacts::default());
        }
        let read = match self.repo.offline_because() {
            Some(outage) if self.keeps_prs => Err(outage),
            _ => self.known.read(self.forge, wanted),
        };
        let mut prs = match read {
            Err(error) if error.kind == ErrorKind::Transient && self.repo.allows_offline() => {
                return Ok(self.last_prs(ledgers, error));
            }
            read => read?,
        };
        let ignored = Ignored::by(self.policy);
        for pr in prs.values_mut() {
            ignored.remove_from(pr);
            mark_listed_bots(self.policy, pr);
        }
        let traits = self.forge.traits();
        for ledger in ledgers.iter().filter(|_| traits.approvals_name_no_commit) {
            name_commits(ledger, self.policy.approval_margin_seconds, &mut prs);
        }
        let facts = ForgeFacts {
            prs,
            teams: self.read_teams()?,
            traits,
            ..ForgeFacts::default()
        };
        if self.keeps_prs {
            self.keep_prs(ledgers, &facts)?;
        }
        Ok(facts)
    }

    fn keep_prs(&self, ledgers: &[&Ledger], facts: &ForgeFacts) -> Result<()> {
        let state = self.repo.state();
        for ledger in ledgers {
            let prs = ledger.prs().filter_map(|pr| facts.prs.get(&pr.number));
            state.set_last_prs(&ledger.ticket, &Vec::from_iter(prs))?;
        }
        state.set_last_forge(&(facts.traits, facts.teams.clone()))
    }

    /// What the forge said when it could last be read.
    fn last_prs(&self, ledgers: &[&Ledger], outage: Error) -> ForgeFacts {
        let state = self.repo.state();
        let prs = ledgers.iter().flat_map(|it| state.last_prs(&it.ticket));
        let (traits, teams) = state.last_forge();
        ForgeFacts {
            prs: prs.map(|pr| (pr.number, pr)).collect(),
            teams,
            traits,
            rules: BTreeMap::new(),
            outage: Some(outage),
        }
    }

    fn read_teams(&self) -> Result<BTreeMap<String, Vec<String>>> {
        let mut teams = BTreeMap::new();
        for name in self.policy.approvers.values().flatten() {
            if name.contains('/') && !teams.contains_key(name) {
                teams.insert(name.clone(), self.forge.team_members(name)?);
            }
        }
        Ok(teams)
    }
}

/// A bot may have a person's kind of account, which only the config tells from a writer's.
fn mark_listed_bots(policy: &Policy, pr: &mut PullRequest) {
    let reviews = pr.reviews.iter_mut().map(|review| &mut review.comment);
    let in_threads = pr.threads.iter_mut().flat_map(|it| &mut it.comments);
    for comment in reviews.chain(in_threads).chain(&mut pr.comments) {
        let author = &mut comment.author;
        let is_author = |bot: &String| bot.eq_ignore_ascii_case(&author.login);
        author.bot |= author.can_write && policy.trusted_bots.iter().any(is_author);
    }
}
