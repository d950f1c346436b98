//! Checks a set-up, and says how to mend each fault.

use std::collections::BTreeMap;

use qrspi_agent::Sandbox;
use qrspi_model::{Error, MergeMethod, Result, Survey};
use serde::Serialize;

use crate::Engine;
use crate::config::{CONFIG_PATH, ForgeKind};
use crate::confinement::config_path;

const OLDEST_GIT: (u32, u32) = (2, 39);

/// What [`Engine::doctor_with`] really runs, besides its quick checks.
#[derive(Clone, Copy, Debug, Default)]
pub struct DoctorOptions {
    /// `setup`, `verify` and the clone's hooks, on trunk and in the sandbox.
    pub run_commands: bool,
    /// One tiny run of each agent and model, which tries its login and costs a little.
    pub run_agent: bool,
}

/// One thing that was checked.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What.
    pub subject: &'static str,
    /// How it stands.
    pub health: Health,
    /// What was found.
    pub detail: String,
    /// What to do about it.
    pub hint: Option<String>,
}

/// How a [`Finding`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// Nothing to do.
    Fine,
    /// It works, at a cost that is worth knowing.
    Note,
    /// Tickets will not land like this.
    Fault,
}

fn finding(subject: &'static str, outcome: Result<String>) -> Finding {
    match outcome {
        Ok(detail) => Finding {
            subject,
            health: Health::Fine,
            detail,
            hint: None,
        },
        Err(error) => Finding {
            subject,
            health: Health::Fault,
            detail: error.to_string(),
            hint: error.hint,
        },
    }
}

fn note(subject: &'static str, detail: impl Into<String>, hint: impl Into<String>) -> Finding {
    Finding {
        subject,
        health: Health::Note,
        detail: detail.into(),
        hint: Some(hint.into()),
    }
}

impl Engine {
    /// Checks git, the forge and its rules, the reviewers, the tracker and the agent. It changes nothing.
    pub fn doctor(&self) -> Vec<Finding> {
        self.doctor_with(DoctorOptions::default())
    }

    /// [`Engine::doctor`], and the trial runs that `options` ask for.
    pub fn doctor_with(&self, options: DoctorOptions) -> Vec<Finding> {
        let identity = self
            .repo
            .identity()
            .map(|who| format!("commits are by {} <{}>", who.name, who.email));
        let mut findings = vec![
            finding("git", self.check_git()),
            finding("identity", identity),
            finding("trunk", self.check_trunk()),
        ];
        match self.trunk().and_then(|trunk| self.forge.survey(trunk)) {
            Ok(Some(survey)) => {
                findings.push(finding("forge", self.check_access(&survey)));
                findings.push(finding("reviewers", self.check_reviewers(&survey)));
                findings.extend(self.check_rules(&survey));
            }
            Ok(None) => findings.push(match self.repo.remote() {
                Some(remote) if self.config.forge.kind.is_none() => note(
                    "forge",
                    format!("local, since {remote} is not a known forge; landing pushes straight to its trunk"),
                    "if it is GitHub Enterprise or Gitea, set `forge.kind`",
                ),
                _ => finding("forge", Ok("local: reviews are given with `qrspi review`".into())),
            }),
            Err(error) => findings.push(finding("forge", Err(error))),
        }
        findings.push(finding("tracker", self.tracker.check()));
        findings.extend([
            finding("agent", self.check_agents(options.run_agent)),
            self.check_confinement(),
        ]);
        let hidden = self
            .config
            .sandbox
            .hide
            .iter()
            .map(|path| config_path(&self.env, &self.repo, path));
        findings.extend(hidden.filter(|path| !path.exists()).map(|path| {
            note(
                "sandbox",
                format!("there is no {} to hide", path.display()),
                "check `sandbox.hide`",
            )
        }));
        // With no trunk or no sandbox, a trial could only repeat that.
        let can_run = |finding: &Finding| {
            finding.health != Health::Fault
                || !["identity", "trunk", "sandbox"].contains(&finding.subject)
        };
        let run_commands = options.run_commands && findings.iter().all(can_run);
        findings.push(self.check_verify(run_commands));
        findings.extend(self.check_hooks(run_commands));
        findings
    }

    fn check_verify(&self, run_commands: bool) -> Finding {
        let trial = if run_commands {
            self.try_checks()
        } else {
            Ok(())
        };
        match (trial, &self.config.verify) {
            (Err(error), _) => finding("verify", Err(error)),
            (Ok(()), Some(verify)) if run_commands => finding(
                "verify",
                Ok(format!(
                    "`{verify}` passes on trunk, and every slice must pass it"
                )),
            ),
            (Ok(()), Some(verify)) => finding(
                "verify",
                Ok(format!("every slice must pass `{verify}`; it was not run")),
            ),
            (Ok(()), None) => note(
                "verify",
                "only each slice's own `Done when` is run",
                format!("set `verify` in {CONFIG_PATH} to your test command"),
            ),
        }
    }

    fn check_hooks(&self, run_commands: bool) -> Option<Finding> {
        let names: Vec<_> = ["pre-commit", "commit-msg"]
            .into_iter()
            .filter(|name| self.hook(name).is_some())
            .collect();
        let runs = format!("each slice goes through {}", names.join(" and "));
        let outcome = || {
            if run_commands {
                self.try_hooks().map(|()| runs)
            } else {
                Ok(format!("{runs}; not tried"))
            }
        };
        (!names.is_empty()).then(|| finding("hooks", outcome()))
    }

    fn check_git(&self) -> Result<String> {
        let version = self.repo.git().run(&["version"])?;
        let mut numbers = version
            .split(|c: char| !c.is_ascii_digit())
            .filter_map(|number| number.parse::<u32>().ok());
        if numbers.next().zip(numbers.next()) < Some(OLDEST_GIT) {
            return Err(Error::failed(version).hint(format!(
                "install git {}.{} or later",
                OLDEST_GIT.0, OLDEST_GIT.1
            )));
        }
        Ok(version)
    }

    fn check_agents(&self, run_agent: bool) -> Result<String> {
        let pipeline = self.pipeline_for(&[])?;
        let mut distinct = BTreeMap::new();
        for step in pipeline.all_steps() {
            let (agent, settings) = self.agent(&step.settings);
            agent.check()?;
            self.preface(&step.context, &[])?;
            distinct.insert((settings.agent, settings.model.clone()), settings);
        }
        let found = format!(
            "every program that the {} pipeline needs is there",
            pipeline.name
        );
        if !run_agent {
            return Ok(format!("{found}; `qrspi doctor --agent` tries the login"));
        }
        let costs = distinct
            .values()
            .map(|settings| self.try_agent(settings))
            .collect::<Result<Vec<_>>>()?;
        Ok(format!("{found}, and works ({})", costs.join("; ")))
    }

    fn check_confinement(&self) -> Finding {
        let unconfined = |why: &str, cure: &str| {
            let holds = "agents get no credential in their environment, but can read and write all that you can";
            note(
                "sandbox",
                format!("none, since {why}: {holds}, stored logins included"),
                cure,
            )
        };
        let sandbox = match self.repo.worktrees().and_then(|_| self.launcher.sandbox()) {
            Err(error) => return finding("sandbox", Err(error)),
            Ok(None) => return unconfined("it is turned off", "take out `sandbox.mode`"),
            Ok(Some(_)) if self.has_hosts_agent => {
                return unconfined(
                    "the agent is the host program's own",
                    "have the host confine it",
                );
            }
            Ok(Some(sandbox)) => sandbox,
        };
        let gaps = [
            &["use the network", "read your other files"],
            &sandbox.gaps()[..],
        ]
        .concat();
        let detail = format!(
            "under {}, agents write only their worktree and package caches, and can't read your checkout or stored \
             logins. They can still: {}",
            sandbox.name(),
            gaps.join("; ")
        );
        match sandbox {
            Sandbox::Landlock { no_bubblewrap, abi } => {
                let too_old = if *abi < 2 {
                    " This kernel also refuses to move a file between folders, which breaks many builds."
                } else {
                    ""
                };
                let cure = "bubblewrap closes more: install it, and allow user namespaces (on Ubuntu, `sysctl \
                            kernel.apparmor_restrict_unprivileged_userns=0`; in Docker, unconfine seccomp, apparmor \
                            and systempaths)";
                note(
                    "sandbox",
                    format!("{detail}.{too_old} It is used because {no_bubblewrap}"),
                    cure,
                )
            }
            _ => finding("sandbox", Ok(detail)),
        }
    }

    fn check_trunk(&self) -> Result<String> {
        self.repo.fetch()?;
        let trunk = self.trunk()?;
        self.repo.trunk_tip(&self.repo.refs()?, trunk)?;
        Ok(self.repo.remote().map_or_else(
            || format!("{trunk}, with no remote"),
            |remote| format!("{trunk} on {remote}"),
        ))
    }

    fn check_access(&self, survey: &Survey) -> Result<String> {
        let place = self
            .hosted
            .as_ref()
            .map_or("the repository", |(_, url)| url);
        if !survey.can_write {
            return Err(Error::failed(format!("{} can't write to {place}", survey.viewer))
                .hint("give the account write access, and its token the right to write contents and pull requests"));
        }
        Ok(format!("{} can write to {place}", survey.viewer))
    }

    fn check_reviewers(&self, survey: &Survey) -> Result<String> {
        let policy = &self.policy;
        let mut people = Vec::new();
        for name in policy
            .reviewers
            .iter()
            .chain(policy.approvers.values().flatten())
        {
            if name.contains('/') {
                people.extend(self.forge.team_members(name)?);
            } else if self.forge.can_write(name)? {
                people.push(name.clone());
            } else {
                return Err(Error::failed(format!(
                    "{name} can't write to the repository, so their review would not count"
                ))
                .hint(format!(
                    "check the name in {CONFIG_PATH}, or give them write access"
                )));
            }
        }
        let is_named = !people.is_empty();
        people.extend(
            survey
                .other_writers
                .iter()
                .filter(|_| policy.approvers.is_empty())
                .cloned(),
        );
        people.retain(|person| !person.eq_ignore_ascii_case(&survey.viewer));
        people.sort_by_key(|person| person.to_lowercase());
        people.dedup_by(|a, b| a.eq_ignore_ascii_case(b));
        match people.len() + usize::from(policy.solo && !survey.viewer_is_bot) {
            _ if policy.solo && survey.viewer_is_bot => {
                Err(Error::failed("`solo` is set, but the PRs' author is a bot")
                    .hint("take `solo` out: you can review a bot's PRs as you would anybody's"))
            }
            0 => Err(Error::failed(format!(
                "the PRs will be {}'s own, and there is nobody else to approve them",
                survey.viewer
            ))
            .hint("set `solo = true`, name somebody in `reviewers`, or run qrspi under a bot's account")),
            count if count < policy.approvals as usize => {
                Err(Error::failed(format!("{} approvals are needed, and {count} can be given", policy.approvals))
                    .hint("lower `approvals`"))
            }
            _ if policy.solo => Ok(format!("{} reviews their own PRs, with /approve", survey.viewer)),
            _ if is_named => Ok("all who are named can write to the repository".into()),
            _ => Ok("nobody is asked by name, and any writer can approve".into()),
        }
    }

    fn check_rules(&self, survey: &Survey) -> Vec<Finding> {
        let policy = &self.policy;
        let required = survey.required_approvals;
        let mut findings = Vec::new();
        let mut fault = |detail: String, hint: &str| {
            findings.push(finding("rules", Err(Error::failed(detail).hint(hint))))
        };
        let name = |method: &MergeMethod| format!("{method:?}").to_lowercase();
        let allowed = survey
            .methods
            .iter()
            .map(name)
            .collect::<Vec<_>>()
            .join(", ");
        match self.config.forge.merge_method {
            _ if survey.methods.is_empty() => fault(
                "trunk allows no way of merging".into(),
                "allow one in the repository's settings",
            ),
            Some(method) if !survey.methods.contains(&method) => {
                fault(
                    format!("trunk allows {allowed}, and not {}", name(&method)),
                    "change `forge.merge_method`, or take it out",
                );
            }
            _ => {}
        }
        if policy.solo && required > 0 && survey.other_writers.is_empty() {
            fault(
                "trunk requires an approval, which the forge won't take from you".into(),
                "drop that rule, or run qrspi under a bot's account",
            );
        }
        if required > policy.approvals {
            let detail = format!(
                "trunk requires {required} approvals, and qrspi waits for {}",
                policy.approvals
            );
            findings.push(note(
                "rules",
                detail,
                format!("set `approvals = {required}`, so that reviews are not asked for twice"),
            ));
        }
        let has_stacks = self.forge.traits().has_stacks;
        if survey.dismisses_stale && self.is_github() && !(policy.native_stack && has_stacks) {
            let hint = if has_stacks {
                "set `forge.native_stack = true`, and the stack lands whole"
            } else {
                "approve each again when asked"
            };
            findings.push(note(
                "rules",
                "trunk dismisses stale approvals, so each layer needs a second review as it lands",
                hint,
            ));
        }
        if policy.native_stack && !has_stacks {
            findings.push(note(
                "rules",
                "this server has no native stacks, so layers land one by one",
                "take out `forge.native_stack`",
            ));
        }
        if findings.is_empty() {
            let mut rules = vec![format!("trunk allows {allowed}")];
            rules.extend((required > 0).then(|| format!("requires {required} approving")));
            rules.extend(survey.code_owners.then(|| "requires code owners".into()));
            rules.extend(
                (!survey.required_checks.is_empty())
                    .then(|| format!("requires the checks {}", survey.required_checks.join(", "))),
            );
            rules.extend(survey.merge_queue.then(|| "has a merge queue".into()));
            findings.push(finding("rules", Ok(rules.join("; "))));
        }
        findings
    }

    pub(crate) fn is_github(&self) -> bool {
        matches!(self.hosted, Some((ForgeKind::Github, _)))
    }
}
