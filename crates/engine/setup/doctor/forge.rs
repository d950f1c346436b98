//! Checks the forge: qrspi's access, the reviewers, and trunk's rules.

use qrspi_model::{Error, Forge, LandingMode, MergeMethod, Obstacle, Policy, Result, Survey};

use super::finding::Finding;
use crate::config::{CONFIG_PATH, Project};
use crate::services::Services;

pub(super) fn check(services: &Services, project: &Project) -> Vec<Finding> {
    let survey = services
        .require_known_forge()
        .and_then(|()| services.trunk())
        .and_then(|trunk| services.forge.survey(&trunk));
    let survey = match survey {
        Ok(Some(survey)) => survey,
        Ok(None) => {
            return vec![Finding::fine(
                "forge",
                "local: reviews are given with `qrspi review`",
            )];
        }
        Err(error) => return vec![Finding::fault("forge", error)],
    };
    let mut findings = vec![Finding::of("forge", check_access(services, &survey))];
    match check_token(services) {
        Ok(lacking) if lacking.is_empty() => {
            findings.push(Finding::fine("token", "it can read PRs and their checks"));
        }
        Ok(lacking) => findings.extend(lacking),
        Err(error) => findings.push(Finding::fault("token", error)),
    }
    let reviewers = check_reviewers(&*services.forge, &project.policy, &survey);
    findings.push(Finding::of("reviewers", reviewers));
    let mut rules = rules_that_block(services, project, &survey);
    rules.extend(rules_that_cost(services, &project.policy, &survey));
    if rules.is_empty() {
        rules.push(Finding::fine("rules", describe_rules(&survey)));
    }
    findings.extend(rules);
    findings
}

/// Those of the checks whose faults no reviewer could make up for.
pub(super) fn check_for_landing(services: &Services, project: &Project) -> Result<Vec<Finding>> {
    if services.hosting.is_none() {
        return Ok(Vec::new());
    }
    let Some(survey) = services.forge.survey(&services.trunk()?)? else {
        return Ok(Vec::new());
    };
    let mut findings = vec![Finding::of("forge", check_access(services, &survey))];
    findings.extend(check_token(services)?);
    findings.extend(rules_that_block(services, project, &survey));
    Ok(findings)
}

fn check_token(services: &Services) -> Result<Vec<Finding>> {
    let trunk = services.trunk()?;
    let tip = services.repo.trunk_tip(&services.repo.refs()?, &trunk)?;
    let lacking = services.forge.try_token(&trunk, &tip)?;
    Ok(lacking.iter().map(|it| finding_of("token", it)).collect())
}

fn finding_of(subject: &'static str, obstacle: &Obstacle) -> Finding {
    let Obstacle { what, cure, .. } = obstacle;
    if obstacle.is_certain {
        Finding::fault(subject, Error::failed(what).hint(cure))
    } else {
        Finding::note(subject, what, cure)
    }
}

fn check_access(services: &Services, survey: &Survey) -> Result<String> {
    let viewer = &survey.viewer;
    let place = services
        .hosting
        .as_ref()
        .map_or("the repository", |hosting| &hosting.url);
    if !survey.can_write {
        return Err(
            Error::failed(format!("{viewer} can't write to {place}")).hint(
                "give the account write access, and its token the right to write contents and pull \
             requests",
            ),
        );
    }
    Ok(format!("{viewer} can write to {place}"))
}

fn check_reviewers(forge: &dyn Forge, policy: &Policy, survey: &Survey) -> Result<String> {
    let viewer = &survey.viewer;
    let mut people = named_people(forge, policy)?;
    if policy.solo && survey.viewer_is_bot {
        return Err(Error::failed("`solo` is set, but the PRs' author is a bot")
            .hint("take `solo` out: you can review a bot's PRs as you would anybody's"));
    }
    let is_anybody_named = !people.is_empty();
    if policy.approvers.is_empty() {
        people.extend(survey.other_writers.iter().cloned());
    }
    people.retain(|person| !person.eq_ignore_ascii_case(viewer));
    people.sort_by_key(|person| person.to_lowercase());
    people.dedup_by(|a, b| a.eq_ignore_ascii_case(b));

    let possible = people.len() + usize::from(policy.solo);
    if survey.writers_are_hidden && policy.approvers.is_empty() {
        // There may be any number of others.
    } else if possible == 0 {
        let message =
            format!("the PRs will be {viewer}'s own, and there is nobody else to approve them");
        return Err(Error::failed(message).hint(
            "set `solo = true`, name somebody in `reviewers`, or run qrspi under a bot's account",
        ));
    } else if possible < policy.approvals as usize {
        let message = format!(
            "{} approvals are needed, and {possible} can be given",
            policy.approvals
        );
        return Err(Error::failed(message).hint("lower `approvals`"));
    }
    Ok(if policy.solo {
        format!("{viewer} reviews their own PRs, with a comment")
    } else if is_anybody_named {
        "all who are named can write to the repository".into()
    } else {
        "nobody is asked by name, and any writer can approve".into()
    })
}

/// The people whom the policy names, in person or by their team. It fails if one can't write.
fn named_people(forge: &dyn Forge, policy: &Policy) -> Result<Vec<String>> {
    let mut people = Vec::new();
    for name in policy
        .reviewers
        .iter()
        .chain(policy.approvers.values().flatten())
    {
        if name.contains('/') {
            people.extend(forge.team_members(name)?);
        } else if forge.can_write(name)? {
            people.push(name.clone());
        } else {
            let message =
                format!("{name} can't write to the repository, so their review would not count");
            return Err(Error::failed(message).hint(format!(
                "check the name in {CONFIG_PATH}, or give them write access"
            )));
        }
    }
    Ok(people)
}

/// The rules under which nothing could land.
fn rules_that_block(services: &Services, project: &Project, survey: &Survey) -> Vec<Finding> {
    let obstacles = survey.obstacles.iter();
    let mut findings: Vec<_> = obstacles.map(|it| finding_of("rules", it)).collect();
    let mut add = |detail: &str, hint: &str| {
        findings.push(Finding::fault("rules", Error::failed(detail).hint(hint)))
    };
    if survey.methods.is_empty() {
        add(
            "trunk allows no way of merging",
            "allow one in the repository's settings",
        );
    } else if let Some(method) = project.config.forge.merge_method
        && !survey.methods.contains(&method)
    {
        let detail = format!(
            "trunk allows {}, and not {}",
            allowed_methods(survey),
            method_name(&method)
        );
        add(&detail, "change `forge.merge_method`, or take it out");
    }
    if survey.requires_signatures && !services.repo.signs_commits() {
        add(
            "trunk requires signed commits, and git does not sign here",
            "set `commit.gpgsign` and `user.signingkey`, with a key that the forge knows as this \
             account's; or drop that rule",
        );
    }
    let is_alone = survey.other_writers.is_empty() && !survey.writers_are_hidden;
    if project.policy.solo && survey.required_approvals > 0 && is_alone {
        add(
            "trunk requires an approval, which the forge won't take from you",
            "drop that rule, or run qrspi under a bot's account",
        );
    }
    findings
}

/// The rules under which landing takes more reviews or merges than it need.
fn rules_that_cost(services: &Services, policy: &Policy, survey: &Survey) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut add = |detail: &str, hint: &str| findings.push(Finding::note("rules", detail, hint));
    let required = survey.required_approvals;
    if required > policy.approvals {
        add(
            &format!(
                "trunk requires {required} approvals, and qrspi waits for {}",
                policy.approvals
            ),
            &format!("set `approvals = {required}`, so that reviews are not asked for twice"),
        );
    }
    if survey.dismisses_stale && services.is_github() && policy.landing == LandingMode::Layers {
        add(
            "trunk dismisses stale approvals, so each layer needs a second review as it lands",
            "take out `forge.landing`, and the stack lands whole, with one more review",
        );
    }
    if policy.native_stack && !services.forge.traits().has_stacks {
        add(
            "this server has no native stacks",
            "take out `forge.native_stack`",
        );
    }
    findings
}

fn describe_rules(survey: &Survey) -> String {
    let mut rules = vec![format!("trunk allows {}", allowed_methods(survey))];
    if survey.required_approvals > 0 {
        rules.push(format!("requires {} approving", survey.required_approvals));
    }
    if survey.code_owners {
        rules.push("requires code owners".into());
    }
    if !survey.required_checks.is_empty() {
        rules.push(format!(
            "requires the checks {}",
            survey.required_checks.join(", ")
        ));
    }
    if survey.merge_queue {
        rules.push("has a merge queue".into());
    }
    rules.join("; ")
}

fn allowed_methods(survey: &Survey) -> String {
    survey
        .methods
        .iter()
        .map(method_name)
        .collect::<Vec<_>>()
        .join(", ")
}

fn method_name(method: &MergeMethod) -> &'static str {
    match method {
        MergeMethod::Merge => "merge",
        MergeMethod::Squash => "squash",
        MergeMethod::Rebase => "rebase",
    }
}
