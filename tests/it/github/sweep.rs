//! What it costs to find that there is nothing to do.

use super::Hub;
use crate::support::fixture;

#[test]
fn a_sweep_of_200_waiting_tickets_costs_at_most_30_requests_120_points_and_one_fetch() {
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
}
