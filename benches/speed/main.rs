//! Each figure beside its baseline from the same run. `scripts/bench [NAME...]` runs it.

mod large;
mod page;
mod resolving;
#[path = "../../tests/support/mod.rs"]
mod support;
mod sweeps;
mod tickets;

use std::process::ExitCode;
use std::time::{Duration, Instant};

/// A result, and the bound that it must keep.
struct Figure {
    what: String,
    value: f64,
    bound: Bound,
}

enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

/// How long `work` takes, and what it gives.
fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let started = Instant::now();
    let result = work();
    (started.elapsed(), result)
}

/// Takes turns among `rivals`, so that a slow moment touches all alike, and gives the median of
/// each. The first turn only warms the caches.
fn medians<const N: usize>(turns: usize, rivals: [&dyn Fn() -> Duration; N]) -> [Duration; N] {
    let rounds: Vec<_> = (0..=turns).map(|_| rivals.map(|rival| rival())).collect();
    std::array::from_fn(|rival| {
        let mut times: Vec<_> = rounds[1..].iter().map(|round| round[rival]).collect();
        times.sort();
        times[turns / 2]
    })
}

/// How many times `baseline` the time `ours` is, which must be `most` at most.
fn within(what: &str, ours: Duration, baseline: (&str, Duration), most: f64) -> Figure {
    let what = format!(
        "{what}: {ours:.1?}, {} {:.1?}; times as long",
        baseline.0, baseline.1
    );
    Figure {
        what,
        value: ours.div_duration_f64(baseline.1),
        bound: Bound::AtMost(most),
    }
}

/// How many times faster than `baseline` the time `ours` is, which must be `least` at least.
fn faster(what: &str, ours: Duration, baseline: (&str, Duration), least: f64) -> Figure {
    let what = format!(
        "{what}: {ours:.1?}, {} {:.1?}; times as fast",
        baseline.0, baseline.1
    );
    Figure {
        what,
        value: baseline.1.div_duration_f64(ours),
        bound: Bound::AtLeast(least),
    }
}

fn main() -> ExitCode {
    type Bench = fn() -> Vec<Figure>;
    let benches: [(&str, Bench); 11] = [
        ("restack", large::restack),
        ("sweep", sweeps::idle),
        ("done", sweeps::with_done_tickets),
        ("status", large::status),
        ("ticket", large::whole_ticket),
        ("slices", tickets::many_slices),
        ("refs", tickets::many_refs),
        ("busy", tickets::many_tickets),
        ("file", tickets::large_file),
        ("serve", page::serving),
        ("resolve", resolving::fifty_layers),
    ];
    let names: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if let Some(unknown) = names
        .iter()
        .find(|name| benches.iter().all(|(known, _)| known != name))
    {
        eprintln!(
            "there is no benchmark {unknown}; there are {}",
            benches.map(|(name, _)| name).join(", ")
        );
        return ExitCode::from(2);
    }
    let mut outcome = ExitCode::SUCCESS;
    let wanted = benches
        .into_iter()
        .filter(|(name, _)| names.is_empty() || names.iter().any(|wanted| wanted == name));
    for Figure { what, value, bound } in wanted.flat_map(|(_, bench)| bench()) {
        let (holds, bound) = match bound {
            Bound::AtLeast(least) => (value >= least, format!("at least {least}")),
            Bound::AtMost(most) => (value <= most, format!("at most {most}")),
        };
        println!(
            "{}  {what}: {value:.2} ({bound})",
            if holds { "ok  " } else { "MISS" }
        );
        outcome = if holds { outcome } else { ExitCode::FAILURE };
    }
    outcome
}
