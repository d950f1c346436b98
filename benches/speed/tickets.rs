//! What a whole ticket costs, as it and its repository grow.

use std::cell::Cell;
use std::fmt::Write;
use std::time::Duration;

use crate::support::fixture::{self, Import};
use crate::support::{Hub, World};
use crate::{Bound, Figure, medians, timed, within};

/// How often the four runs of a ticket push, on the local forge.
const PUSHES: usize = 16;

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

/// How long it takes to push a commit to the remote of `world` as often as a ticket does.
///
/// Git has the server list all its refs for each push, and check the commit against them.
fn bare_pushes(world: &World) -> Duration {
    let push = |_| {
        let commit = world.git("commit-tree -m $$ HEAD^{tree}");
        let mut command = world.command("git");
        command.args(["push", "origin", &format!("+{commit}:refs/bare/push")]);
        timed(|| world.run(&mut command).ok()).0
    };
    (0..PUSHES).map(push).sum()
}

/// A whole ticket in the second of `worlds` against one in the first, with what its pushes must cost
/// more there left out.
fn beyond_pushes(what: &str, baseline: &str, worlds: [&World; 2], most: f64) -> Figure {
    let [small, large] = worlds.map(Tickets::new);
    let [small, large, small_pushes, large_pushes] = medians(
        5,
        [
            &|| small.land().time,
            &|| large.land().time,
            &|| bare_pushes(worlds[0]),
            &|| bare_pushes(worlds[1]),
        ],
    );
    let of_git = large_pushes.saturating_sub(small_pushes);
    let ratio = large.div_duration_f64(small);
    let what =
        format!("{what}: {large:.1?}, or {ratio:.2} times; less {of_git:.1?} for git's pushes");
    within(&what, large - of_git, (baseline, small), most)
}

pub fn many_refs() -> Vec<Figure> {
    let worlds = [0, 5000].map(with_other_refs);
    let what = "a whole ticket beside 5,000 branches and 5,000 tags";
    vec![beyond_pushes(what, "beside none", worlds.each_ref(), 1.5)]
}

pub fn many_tickets() -> Vec<Figure> {
    let compare = |forge: &str, worlds: [&World; 2]| {
        for world in worlds {
            world.git(&format!("-C {} gc --quiet", world.origin));
            world.git("gc --quiet");
        }
        let what = format!("a whole ticket with 200 others open, {forge}");
        beyond_pushes(&what, "with 20", worlds, 1.3)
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
