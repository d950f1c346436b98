//! Checks a set-up, and says how to mend each fault.

mod finding;
mod forge;
mod preflight;
mod sandbox;
mod trials;

use std::collections::BTreeMap;

use qrspi_git::Repo;
use qrspi_model::{Error, LayerName, Result};

pub use self::finding::{Finding, Health};
use crate::config::CONFIG_PATH;
use crate::engine::Engine;
use crate::task::{hooks, prompts};

const OLDEST_GIT: (u32, u32) = (2, 39);

/// What [`Engine::doctor_with`] really runs, besides its quick checks.
#[derive(Clone, Copy, Debug, Default)]
pub struct DoctorOptions {
    /// Run `setup`, `verify` and the clone's hooks, on trunk and in the sandbox.
    pub run_commands: bool,
    /// Make one tiny run of each agent and model, which tries its login and costs a little.
    pub run_agent: bool,
}

impl Engine {
    /// Checks git, the forge and its rules, the reviewers, the tracker and the agent. It pushes
    /// a few refs to the remote, and deletes them again.
    pub fn doctor(&self) -> Vec<Finding> {
        self.doctor_with(DoctorOptions::default())
    }

    /// [`Engine::doctor`], and the trial runs that `options` ask for.
    pub fn doctor_with(&self, options: DoctorOptions) -> Vec<Finding> {
        let mut findings = vec![
            Finding::of("git", check_git(self.repo())),
            Finding::of("identity", check_identity(self.repo())),
            Finding::of("trunk", self.check_trunk()),
        ];
        if findings.iter().all(|it| it.health != Health::Fault) {
            findings.extend(self.check_pushes());
        }
        findings.extend(forge::check(&self.services, &self.project));
        findings.push(Finding::of("tracker", self.services.tracker.check()));
        let passed_over = self.services.tracker.passed_over().unwrap_or_default();
        let note = |detail| Finding::note("tracker", detail, "rename it, if it is a ticket");
        findings.extend(passed_over.into_iter().map(note));
        findings.push(Finding::of("agent", self.check_agents(options.run_agent)));
        findings.extend(sandbox::check(&self.runner));

        // A trial could only repeat one of these faults.
        let stops_trials = |it: &Finding| {
            it.health == Health::Fault && ["identity", "trunk", "sandbox"].contains(&it.subject)
        };
        let run_commands = options.run_commands && !findings.iter().any(stops_trials);
        findings.push(self.check_verify(run_commands));
        findings.extend(self.check_hooks(run_commands));
        findings
    }

    fn check_trunk(&self) -> Result<String> {
        let repo = self.repo();
        repo.fetch()?;
        let trunk = self.trunk()?;
        repo.trunk_tip(&repo.refs()?, trunk)?;
        Ok(match repo.remote() {
            Some(remote) => format!("{trunk} on {remote}"),
            None => format!("{trunk}, with no remote"),
        })
    }

    fn check_pushes(&self) -> Option<Finding> {
        let repo = self.repo();
        let remote = repo.remote()?;
        let probe = || {
            // A rule of the remote's may want the id of a real ticket.
            let tickets = self.services.tracker.list().unwrap_or_default();
            let ticket = tickets.into_keys().next_back();
            let ticket = ticket.map_or_else(|| "T-1".parse(), Ok)?;
            let layer = LayerName::Slice(fastrand::u32(1_000_000..));
            let branch = self.project.policy.branches.name(&ticket, layer);
            let trunk_tip = repo.trunk_tip(&repo.refs()?, self.trunk()?)?;
            repo.probe_pushes(&ticket, &branch, &trunk_tip)?;
            Ok(format!("{remote} takes a ticket's branches and its ledger"))
        };
        Some(Finding::of("push", probe()))
    }

    fn check_agents(&self, run_agent: bool) -> Result<String> {
        let pipeline = self.project.pipeline_for(&[])?;
        let mut distinct = BTreeMap::new();
        for step in pipeline.all_steps() {
            let settings = self.runner.complete(&step.settings);
            self.runner.agent(&settings).check()?;
            // This fails if one of the step's context files is missing.
            prompts::preface(&self.project, &step.context, &[])?;
            distinct.insert((settings.agent, settings.model.clone()), settings);
        }
        let found = format!(
            "every program that the {} pipeline needs is there",
            pipeline.name
        );
        if !run_agent {
            return Ok(format!("{found}; `qrspi doctor --agent` tries the login"));
        }
        let mut costs = Vec::new();
        for settings in distinct.values() {
            costs.push(trials::agent(&self.runner, self.trunk()?, settings)?.to_string());
        }
        Ok(format!("{found}, and works ({})", costs.join("; ")))
    }

    fn check_verify(&self, run_commands: bool) -> Finding {
        if run_commands
            && let Err(error) = self
                .trunk()
                .and_then(|trunk| trials::checks(&self.runner, trunk))
        {
            return Finding::fault("verify", error);
        }
        let Some(verify) = &self.project.config.verify else {
            let hint = format!("set `verify` in {CONFIG_PATH} to your test command");
            return Finding::note("verify", "only each slice's own `Done when` is run", hint);
        };
        let detail = if run_commands {
            format!("`{verify}` passes on trunk, and every slice must pass it")
        } else {
            format!("every slice must pass `{verify}`; it was not run")
        };
        Finding::fine("verify", detail)
    }

    fn check_hooks(&self, run_commands: bool) -> Option<Finding> {
        let names = hooks::installed(&self.runner);
        if names.is_empty() {
            return None;
        }
        let detail = format!("each slice goes through {}", names.join(" and "));
        if !run_commands {
            return Some(Finding::fine("hooks", format!("{detail}; not tried")));
        }
        let trial = self
            .trunk()
            .and_then(|trunk| trials::hooks(&self.runner, trunk));
        Some(Finding::of("hooks", trial.map(|()| detail)))
    }
}

fn check_git(repo: &Repo) -> Result<String> {
    let version = repo.git().run(&["version"])?;
    let words = version.split(|c: char| !c.is_ascii_digit());
    let mut numbers = words.filter_map(|word| word.parse::<u32>().ok());
    if numbers.next().zip(numbers.next()) < Some(OLDEST_GIT) {
        let (major, minor) = OLDEST_GIT;
        return Err(Error::failed(version).hint(format!("install git {major}.{minor} or later")));
    }
    Ok(version)
}

fn check_identity(repo: &Repo) -> Result<String> {
    let identity = repo.identity()?;
    Ok(format!(
        "commits are by {} <{}>",
        identity.name, identity.email
    ))
}
