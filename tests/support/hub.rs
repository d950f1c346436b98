//! A world on the simulated GitHub.

use qrspi_sim::github::{Event, GitHub, PullRequest, Rules, Switches, User};

use super::World;

/// A world whose remote is on GitHub. qrspi is `dev` there, and `reviewer` can write.
pub struct Hub {
    pub world: World,
    pub gh: GitHub,
}

impl std::ops::Deref for Hub {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Hub {
    pub fn new() -> Self {
        Self::with("", "")
    }

    /// With `keys` at the top of the config, and `forge_keys` under `[forge]`.
    pub fn with(keys: &str, forge_keys: &str) -> Self {
        let mut world = World::with_remote();
        let gh = GitHub::start(&world.origin).unwrap();
        world.env.push(("GH_TOKEN".into(), gh.user("dev").token()));
        world.reviewer_env = vec![("GH_TOKEN".into(), gh.user("reviewer").token())];
        let grace = if forge_keys.contains("check_grace") {
            ""
        } else {
            "check_grace = '0s'"
        };
        world.forge = format!(
            "kind = 'github'\nurl = '{}'\nrepository = 'acme/widgets'\n{grace}\n{forge_keys}",
            gh.url()
        );
        world.configure(keys);
        Self { world, gh }
    }

    /// Has each PR merged by itself.
    pub fn in_layers(mut self) -> Self {
        self.world.forge += "\nlanding = 'layers'";
        self.configure("");
        self
    }

    /// Has git reach it over HTTP, with the token. A path does as well where that is not the point,
    /// and is far quicker.
    pub fn over_http(self) -> Self {
        self.git(&format!("remote set-url origin {}", self.gh.clone_url()));
        self
    }

    /// With everything that GitHub does not document set one way.
    pub fn switched(on: bool) -> Self {
        let hub = Self::new();
        hub.gh.set_switches(Switches {
            drafts: true,
            ..Switches::all(on)
        });
        hub
    }

    pub fn ruled(rules: Rules) -> Self {
        let hub = Self::new();
        hub.gh.set_rules(rules);
        hub
    }

    pub fn reviewer(&self) -> User<'_> {
        self.gh.user("reviewer")
    }

    /// The newest PR of a layer of T-1, as GitHub has it.
    #[track_caller]
    pub fn pull(&self, layer: &str) -> PullRequest {
        self.gh
            .pulls()
            .into_iter()
            .rfind(|pull| pull.head == format!("T-1/{layer}"))
            .unwrap()
    }

    #[track_caller]
    pub fn number(&self, layer: &str) -> u64 {
        self.pull(layer).number
    }

    /// Asserts that working T-1 writes nothing to git or to GitHub, and gives where it stands.
    #[track_caller]
    pub fn idle(&self) -> String {
        self.gh.reset_counters();
        let standing = self.world.idle();
        assert_eq!(self.gh.counters().writes, 0, "{standing}");
        standing
    }

    /// How often the branch of a PR has been given a head that does not follow from its last.
    pub fn force_pushes(&self) -> usize {
        let events = self.gh.pulls().into_iter().flat_map(|pull| pull.events);
        events
            .filter(|event| matches!(event, Event::ForcePushed(..)))
            .count()
    }

    #[track_caller]
    pub fn assert_landed(&self) {
        assert_eq!(self.next(), "done: everything is on trunk");
        assert_eq!(
            [1, 2].map(|slice| self.gh.file("main", &format!("T-1-{slice}.txt")).is_some()),
            [true; 2]
        );
        assert_eq!(
            [self.runs_of("implement-1"), self.runs_of("implement-2")],
            [1, 1]
        );
    }
}
