//! The resolver alone.

use std::hint::black_box;

use qrspi::resolve;

use crate::support::{World, fixture};
use crate::{Bound, Figure, medians, timed};

const CALLS: u32 = 1000;

pub fn fifty_layers() -> Vec<Figure> {
    let world = World::new();
    fixture::waiting_locally(&world, 1, 48);
    let measure = |expected: &str| {
        let snapshot = world
            .builder()
            .build()
            .unwrap()
            .snapshot(&"T-1".parse().unwrap())
            .unwrap();
        let decision = resolve(&snapshot);
        assert_eq!(
            (decision.action.name(), decision.layers.len()),
            (expected, 50)
        );
        let [time] = medians(
            15,
            [&|| {
                timed(|| (0..CALLS).for_each(|_| drop(black_box(resolve(black_box(&snapshot)))))).0
            }],
        );
        let value = (time / CALLS).as_secs_f64() * 1e6;
        Figure {
            what: format!("resolve 50 layers to `{expected}`: µs"),
            value,
            bound: Bound::AtMost(50.0),
        }
    };
    let waiting = measure("wait");
    world.approve();
    world.qrspi("work T-1 --once").ok();
    vec![waiting, measure("land")]
}
