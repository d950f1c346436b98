//! What it costs to find that there is nothing to do.

use std::time::Duration;

use qrspi::model::{Ledger, TicketId};
use serde_json::{Value, json};

use crate::support::fixture::{self, Import};
use crate::support::{Hub, World};
use crate::{Bound, Figure, faster, medians, timed, within};

const LATENCY: Duration = Duration::from_millis(100);

/// Runs `qrspi batch` where `count` tickets wait. Gives its time, its peak memory in MB, and where
/// it left them.
fn sweep(world: &World, count: usize) -> (Duration, f64, Vec<Value>) {
    let mut command = world.command("time");
    let (time, run) = timed(|| {
        world.run(command.args([
            "--format=%M",
            env!("CARGO_BIN_EXE_qrspi"),
            "batch",
            "--json",
        ]))
    });
    let waiting: Vec<_> = run
        .events()
        .into_iter()
        .filter(|event| event["reason"] == "review")
        .collect();
    assert_eq!(waiting.len(), count, "{run}");
    (
        time,
        run.ok().stderr.trim().parse::<f64>().unwrap() * 1024.0 / 1e6,
        waiting,
    )
}

fn waiting(count: usize) -> Hub {
    let hub = Hub::new().over_http();
    fixture::waiting_on_github(&hub, &hub.gh, count);
    hub.gh.set_rate_limit(1_000_000);
    hub.git(&format!("-C {} pack-refs --all", hub.origin));
    hub
}

/// How long one query takes for each of `layers`, one after another on one connection.
fn serial_queries(hub: &Hub, layers: &[&Value]) -> Duration {
    let query = "query($id: ID!) { node(id: $id) { ... on PullRequest { headRefOid reviews(first: 100) { nodes { state } } } } }";
    let url = format!("{}/api/graphql", hub.gh.url());
    let login = format!("Authorization: Bearer {}", hub.reviewer().token());
    let mut curl = hub.command("curl");
    for layer in layers {
        let body =
            json!({"query": query, "variables": {"id": format!("PR_{}", layer["pr"])}}).to_string();
        curl.args(
            [
                "--next",
                "--silent",
                "--write-out",
                "\n",
                "--header",
                &login,
                "--data",
                &body,
                &url,
            ]
            .iter()
            .skip(usize::from(layer == &layers[0])),
        );
    }
    let (time, run) = timed(|| hub.run(&mut curl));
    let read = |reply: &Value| {
        (
            reply["data"]["node"]["headRefOid"].clone(),
            reply.to_string().contains("APPROVED"),
        )
    };
    let swept = layers
        .iter()
        .map(|layer| (layer["head"].clone(), layer["approved"] == true));
    assert!(
        run.ok().events().iter().map(read).eq(swept),
        "the sweep and the queries disagree"
    );
    time
}

pub fn idle() -> Vec<Figure> {
    let small = waiting(200);
    let large = waiting(2000);
    [&small, &large]
        .iter()
        .for_each(|hub| hub.gh.set_latency(LATENCY));
    // Nothing is pushed meanwhile, so the simulators need not list their branches before each
    // reply.
    small.gh.seed(|| {
        large.gh.seed(|| {
            let [ours, tenfold] = medians(3, [&|| sweep(&small, 200).0, &|| sweep(&large, 2000).0]);
            let (_, memory, tickets) = sweep(&small, 200);
            let (_, more_memory, _) = sweep(&large, 2000);
            let sample: Vec<_> = tickets
                .iter()
                .step_by(20)
                .flat_map(|ticket| ticket["layers"].as_array().unwrap())
                .collect();
            let serial = serial_queries(&small, &sample) * 20;
            vec![
                faster(
                    "sweep 200 tickets",
                    ours,
                    ("a query for each PR", serial),
                    50.0,
                ),
                Figure {
                    what: "sweep 200 tickets: MB".into(),
                    value: memory,
                    bound: Bound::AtMost(100.0),
                },
                within("sweep 2,000 tickets", tenfold, ("200", ours), 12.0),
                Figure {
                    what: format!("sweep 2,000 tickets: {more_memory:.0} MB; times as much"),
                    value: more_memory / memory,
                    bound: Bound::AtMost(12.0),
                },
            ]
        })
    })
}

/// Adds what 5,000 landed tickets leave: their files, their ledgers, and on the local forge their
/// PRs.
fn add_done(world: &World, has_local_prs: bool) {
    let open = world
        .builder()
        .build()
        .unwrap()
        .snapshot(&"T-1".parse().unwrap())
        .unwrap()
        .record
        .unwrap()
        .ledger;
    let tickets: Vec<TicketId> = (1..=5000)
        .map(|number| format!("OLD-{number}").parse().unwrap())
        .collect();
    tickets
        .iter()
        .for_each(|ticket| world.ticket(&ticket.to_string(), ""));
    fixture::store(
        world,
        "done",
        &Vec::from_iter(tickets.into_iter().map(|ticket| Ledger {
            ticket,
            ..open.clone()
        })),
    );
    let mut import = Import::default();
    for number in (1000..26_000).filter(|_| has_local_prs) {
        import.commit(
            &format!("refs/qrspi/prs/ended/{number}"),
            None,
            [("pr.json".into(), number.to_string())],
        );
    }
    import.run(world);
    world.git(&format!("-C {} pack-refs --all", world.origin));
}

pub fn with_done_tickets() -> Vec<Figure> {
    let compare = |forge: &str, [fresh, old]: [&World; 2]| {
        let [none, ours] = medians(15, [&|| sweep(fresh, 20).0, &|| sweep(old, 20).0]);
        within(
            &format!("sweep 20 tickets, with 5,000 done, {forge}"),
            ours,
            ("with none", none),
            1.5,
        )
    };
    let hubs = [waiting(20), waiting(20)];
    let locals = [World::new(), World::new()];
    locals
        .iter()
        .for_each(|world| fixture::waiting_locally(world, 20, 3));
    add_done(&hubs[1], false);
    add_done(&locals[1], true);
    locals[0].git("pack-refs --all");
    vec![
        compare("on GitHub with no latency", [&hubs[0], &hubs[1]]),
        compare("on the local forge", locals.each_ref()),
    ]
}
