//! The steps of the workflow that `init --actions` writes, each job in a fresh clone.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Hub;

/// Runs a job as a runner would, but for what it installs and caches. Gives its outputs.
fn run_job(hub: &Hub, job: &Value, context: &[(&str, String)]) -> BTreeMap<String, String> {
    let mut context: BTreeMap<_, _> = context
        .iter()
        .map(|(name, value)| (name.to_string(), value.clone()))
        .collect();
    let evaluate = |value: &Value, context: &BTreeMap<String, String>| {
        context[value
            .as_str()
            .unwrap()
            .trim_start_matches("${{")
            .trim_end_matches("}}")
            .trim()]
        .clone()
    };
    let steps = job["steps"].as_array().unwrap();
    let output = hub.path("step-output");
    let checkout = &steps[0]["with"];
    assert_eq!(
        (&checkout["ref"], &checkout["persist-credentials"]),
        (&"main".into(), &false.into())
    );
    let mut runner = hub.clone_with("--branch main");
    runner.git(&format!("remote set-url origin {}", hub.gh.clone_url()));
    // No token, and no git identity.
    runner.env = vec![("HOME".into(), hub.path("tmp").display().to_string())];
    for step in steps.iter().filter(|step| {
        step["run"].is_string() && !step["name"].as_str().unwrap().starts_with("Install")
    }) {
        std::fs::write(&output, "").unwrap();
        let mut bash = runner.command("bash");
        bash.args(["-eo", "pipefail", "-c", step["run"].as_str().unwrap()])
            .env("GITHUB_OUTPUT", &output);
        bash.envs(
            step["env"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (name, evaluate(value, &context))),
        );
        runner.run(&mut bash).ok();
        for (name, value) in std::fs::read_to_string(&output)
            .unwrap()
            .lines()
            .filter_map(|line| line.split_once('='))
        {
            context.insert(
                format!("steps.{}.outputs.{name}", step["id"].as_str().unwrap()),
                value.into(),
            );
        }
    }
    job["outputs"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.clone(), evaluate(value, &context)))
        .collect()
}

#[test]
fn the_workflow_lands_two_tickets_with_each_job_in_a_fresh_clone() {
    let hub = Hub::with("pipeline = 'quick'", "");
    hub.ticket("T-2", "");
    hub.qrspi("init --actions").ok();
    hub.qrspi("init --actions").fails(2, "exists already");
    hub.share();
    hub.gh.install_app(7, "qrspi");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_qrspi"), hub.path("bin/qrspi")).unwrap();
    let app = [
        ("vars.QRSPI_APP_ID", "7".to_owned()),
        (
            "secrets.QRSPI_APP_PRIVATE_KEY",
            hub.sh("openssl genrsa 2048"),
        ),
    ];
    let workflow: Value = serde_norway::from_str(&hub.read(".github/workflows/qrspi.yml")).unwrap();
    let list = &workflow["jobs"]["list"];
    let work = &workflow["jobs"]["work"];
    assert_eq!(
        work["concurrency"],
        serde_json::json!({"group": "qrspi-${{ matrix.ticket }}", "cancel-in-progress": false})
    );
    let trigger = || {
        let tickets: Vec<String> =
            serde_json::from_str(&run_job(&hub, list, &app)["tickets"]).unwrap();
        tickets.iter().for_each(|ticket| {
            _ = run_job(
                &hub,
                work,
                &[&app[..], &[("matrix.ticket", ticket.clone())]].concat(),
            )
        });
        tickets.join(" ")
    };

    assert_eq!([trigger(), trigger()], ["T-1 T-2", ""]);
    hub.reviewer().comment(1, "Why?");
    hub.reviewer().approve(2);
    assert_eq!([trigger(), trigger()], ["T-1 T-2", ""]);
    hub.reviewer().approve(1);
    assert_eq!(trigger(), "T-1");
    assert_eq!(
        (hub.branches(), hub.pull("slice-1").author),
        (vec!["main".into()], "qrspi[bot]".into())
    );
    assert_eq!(hub.file("main", "T-1-1.txt"), "works\nrevised");
}

#[test]
fn a_pr_leads_to_its_ticket_and_any_other_to_nothing() {
    let hub = Hub::with("pipeline = 'quick'", "");
    hub.reach("design").approve();
    assert_eq!(hub.qrspi("batch --list").ok().stdout, "T-1\n");
    assert!(
        hub.qrspi("work --pr 9")
            .ok()
            .stdout
            .contains("belongs to no ticket")
    );
    assert!(hub.qrspi("work --pr 1").ok().stdout.contains("wait: done"));
}
