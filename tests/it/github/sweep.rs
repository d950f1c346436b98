//! What it costs to find that there is nothing to do.

use qrspi::Update;

use super::Hub;
use crate::support::fixture;

#[test]
fn a_sweep_of_200_waiting_tickets_costs_30_requests_and_in_a_watch_4() {
    let hub = Hub::new().over_http();
    // Without this key, which `init` writes, the remote is also asked for its default branch.
    hub.configure("trunk = 'main'");
    fixture::waiting_on_github(&hub, &hub.gh, 200);
    assert_eq!(
        hub.gh
            .pulls()
            .iter()
            .filter(|pull| !pull.threads.is_empty())
            .count()
            * 10,
        hub.gh.pulls().len()
    );

    // A clone's first sweep learns from the ledgers which branches to fetch.
    hub.qrspi("status").ok();
    hub.gh.reset_counters();
    let events = hub.qrspi("batch --json").ok().events();
    let waiting = events.iter().filter(|event| {
        event["reason"] == "review" && event["layers"].as_array().unwrap().len() == 5
    });
    assert_eq!(waiting.count(), 200);
    let cost = hub.gh.counters();
    println!("{} requests, {} points", cost.requests, cost.points);
    assert!(
        cost.requests <= 30 && cost.points <= 120,
        "{} requests, {} points",
        cost.requests,
        cost.points
    );
    assert_eq!(
        (cost.fetches, cost.writes, cost.pushes, hub.runs().len()),
        (1, 0, 0, 0)
    );

    hub.gh.reset_counters();
    let mut costs = Vec::new();
    let mut due = Vec::new();
    hub.watch_idly(|update| match update {
        Update::Swept(_) => {
            let cost = hub.gh.counters();
            hub.gh.reset_counters();
            costs.push((cost.requests, cost.points));
            if costs.len() == 4 {
                hub.reviewer().comment(12, "Why?");
            }
            costs.len() < 5
        }
        Update::Left(ticket, report) => {
            if report.unwrap().view.decision.action.wait().is_none() {
                due.push((costs.len(), ticket.to_string()));
            }
            true
        }
        _ => true,
    });
    println!("{costs:?}");
    assert!(
        costs[1..4].iter().all(|cost| cost.0 <= 4 && cost.1 <= 10),
        "{costs:?}"
    );
    assert_eq!(
        due,
        [(4, "T-3".to_owned())],
        "a new comment is seen in the next sweep"
    );
}
