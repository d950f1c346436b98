//! Checks the sandbox, and says what it can't close.

use qrspi_agent::Sandbox;

use super::finding::Finding;
use crate::task::Runner;
use crate::task::confinement::config_path;

const GET_BUBBLEWRAP: &str = "bubblewrap closes more: install it, and allow user namespaces (on \
    Ubuntu, `sysctl kernel.apparmor_restrict_unprivileged_userns=0`; in Docker, unconfine \
    seccomp, apparmor and systempaths)";

pub(super) fn check(runner: &Runner) -> Vec<Finding> {
    let mut findings = vec![check_back_end(runner)];
    for path in &runner.project.config.sandbox.hide {
        let path = config_path(&runner.env, &runner.repo, path);
        if !path.exists() {
            let detail = format!("there is no {} to hide", path.display());
            findings.push(Finding::note("sandbox", detail, "check `sandbox.hide`"));
        }
    }
    findings
}

fn check_back_end(runner: &Runner) -> Finding {
    match runner
        .repo
        .worktrees()
        .and_then(|_| runner.launcher.sandbox())
    {
        Err(error) => Finding::fault("sandbox", error),
        Ok(None) => unconfined("it is turned off", "take out `sandbox.mode`"),
        Ok(Some(_)) if runner.agents.is_hosts() => unconfined(
            "the agent is the host program's own",
            "have the host confine it",
        ),
        Ok(Some(sandbox)) => confined(sandbox),
    }
}

fn unconfined(why: &str, cure: &str) -> Finding {
    let detail = format!(
        "none, since {why}: agents get no credential in their environment, but can read and write \
         all that you can, stored logins included"
    );
    Finding::note("sandbox", detail, cure)
}

fn confined(sandbox: &Sandbox) -> Finding {
    let mut gaps = vec!["use the network", "read your other files"];
    gaps.extend(sandbox.gaps());
    let mut detail = format!(
        "under {}, agents write only their worktree and package caches, and can't read your \
         checkout or stored logins. They can still: {}",
        sandbox.name(),
        gaps.join("; ")
    );
    let Sandbox::Landlock { no_bubblewrap, abi } = sandbox else {
        return Finding::fine("sandbox", detail);
    };
    if *abi < 2 {
        detail +=
            ". This kernel also refuses to move a file between folders, which breaks many builds";
    }
    let detail = format!("{detail}. It is used because {no_bubblewrap}");
    Finding::note("sandbox", detail, GET_BUBBLEWRAP)
}
