//! What a whole ticket costs, as it and its repository grow.

use std::cell::Cell;
use std::fmt::Write;
use std::time::Duration;

use crate::support::fixture::{self, Import};
use crate::support::{Hub, World};
use crate::{Bound, Figure, medians, timed, within};

/// What some runs of qrspi have used, with all that they started.
#[derive(Default)]
pub struct Usage {
    pub time: Duration,
    cpu: Duration,
    peak_megabytes: f64,
}

impl Usage {
    fn add_run(&mut self, world: &World, args: &[&str]) {
        let report = world.path("usage");
        let mut command = world.command("time");
        command.args(["--format=%U %S %M", "--output"]).arg(&report);
        let (time, run) = timed(|| world.run(command.arg(&world.qrspi).args(args)));
        run.ok();
        let report = std::fs::read_to_string(report).unwrap();
        let numbers: Vec<f64> = report.split_whitespace().flat_map(str::parse).collect();
        self.time += time;
        self.cpu += Duration::from_secs_f64(numbers[0] + numbers[1]);
        self.peak_megabytes = self.peak_megabytes.max(numbers[2] * 1024.0 / 1e6);
    }
}

/// Takes new tickets to trunk, one after another.
pub struct Tickets<'a> {
    world: &'a World,
    last_number: Cell<usize>,
}

impl<'a> Tickets<'a> {
    /// Their numbers come after those of any fixture.
    pub fn new(world: &'a World) -> Self {
        let last_number = Cell::new(1000);
        Self { world, last_number }
    }

    /// Lands one more. All four runs of `qrspi work` count, and the agent's few milliseconds too.
    pub fn land(&self) -> Usage {
        let world = self.world;
        self.last_number.update(|number| number + 1);
        let ticket = format!("T-{}", self.last_number.get());
        world.ticket(&ticket, "");
        world.sh("sync");
        let mut usage = Usage::default();
        for _stage in ["design", "plan", "slices"] {
            usage.add_run(world, &["work", &ticket]);
            world.review(&format!("{ticket} --approve"), "").ok();
        }
        usage.add_run(world, &["work", &ticket]);
        assert_eq!(world.file("main", &format!("{ticket}-2.txt")), "works");
        usage
    }
}

pub fn many_slices() -> Vec<Figure> {
    let hubs = [2, 20].map(|slices| {
        let hub = Hub::new();
        hub.slices(slices);
        hub.gh.set_rate_limit(1_000_000);
        hub
    });
    let [few, many] = hubs.each_ref().map(|hub| Tickets::new(hub));
    let [few, many] = medians(3, [&|| few.land().cpu, &|| many.land().cpu]);
    vec![within("CPU for 20 slices", many, ("2 slices", few), 10.0)]
}

/// A world whose remote has so many other branches, and as many tags, each of its own commit.
fn with_other_refs(count: usize) -> World {
    let world = World::with_remote();
    let mut import = Import::default();
    for number in 0..count {
        let file = (format!("other-{number}"), String::new());
        let branch = format!("refs/heads/people/{number}");
        import.commit(&branch, Some("refs/heads/main^0"), [file]);
    }
    import.run(&world);
    let mut tags = String::new();
    for number in 0..count {
        writeln!(
            tags,
            "create refs/tags/v{number} refs/heads/people/{number}"
        )
        .unwrap();
    }
    std::fs::write(world.path("tags"), tags).unwrap();
    let origin = &world.origin;
    world.git(&format!("-C {origin} update-ref --stdin <../tags"));
    world.git(&format!("-C {origin} gc --quiet"));
    world.clone_with("--no-local")
}

pub fn many_refs() -> Vec<Figure> {
    let worlds = [0, 5000].map(with_other_refs);
    let [none, many] = worlds.each_ref().map(Tickets::new);
    let [none, many] = medians(5, [&|| none.land().time, &|| many.land().time]);
    let what = "a whole ticket beside 5,000 branches and 5,000 tags";
    vec![within(what, many, ("beside none", none), 1.5)]
}

pub fn many_tickets() -> Vec<Figure> {
    let compare = |forge: &str, worlds: [&World; 2]| {
        for world in worlds {
            world.git(&format!("-C {} gc --quiet", world.origin));
        }
        let [few, many] = worlds.map(Tickets::new);
        let [few, many] = medians(5, [&|| few.land().time, &|| many.land().time]);
        let what = format!("a whole ticket with 200 others open, {forge}");
        within(&what, many, ("with 20", few), 1.3)
    };
    let worlds = [20, 200].map(|count| {
        let world = World::with_remote();
        fixture::waiting_locally(&world, count, 3);
        world
    });
    let hubs = [20, 200].map(|count| {
        let hub = Hub::new();
        fixture::waiting_on_github(&hub, &hub.gh, count);
        hub
    });
    vec![
        compare("local forge", worlds.each_ref()),
        compare("GitHub", hubs.each_ref().map(|hub| &hub.world)),
    ]
}

pub fn large_file() -> Vec<Figure> {
    let world = World::with_remote();
    world.on(
        "implement-1",
        "seq -f 'line %g of the data' 1900000 | head -c 39000000 >data.txt",
    );
    world.on("implement-2", "sed -i 's/0 of/0 in/' data.txt");
    let usage = Tickets::new(&world).land();
    assert_eq!(world.at("main", "cat-file -s @:data.txt"), "39000000");
    vec![Figure {
        what: "a ticket that adds and then changes a text file of 39 MB; peak MB".into(),
        value: usage.peak_megabytes,
        bound: Bound::AtMost(150.0),
    }]
}
