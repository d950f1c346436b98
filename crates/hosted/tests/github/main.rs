//! The GitHub client against the simulated GitHub.

mod logins;
mod merges;
mod network;
mod reads;
mod traces;
mod writes;

use std::sync::Arc;

use parking_lot::Mutex;

use qrspi_hosted::github::{Auth, GitHub, Settings};
use qrspi_model::{Forge, ForgeReader, NewPr, PrRef, PullRequest, Secret};
use qrspi_sim::github::{self as sim, OWNER, REPO, User};

/// A simulated GitHub, and a client of it that acts as `bot`.
struct World {
    hub: sim::GitHub,
    client: GitHub,
    warnings: Arc<Mutex<Vec<String>>>,
    _folder: tempfile::TempDir,
}

fn token(text: &str) -> Auth {
    Auth::Token(Arc::new(Secret::new(text)))
}

impl World {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let hub = sim::GitHub::create(folder.path().join("widgets.git")).unwrap();
        let warnings = Arc::new(Mutex::new(Vec::new()));
        let mut settings = Settings::new(hub.url(), OWNER, REPO, token(&hub.user("bot").token()));
        let heard = warnings.clone();
        settings.network.warn = Arc::new(move |warning| heard.lock().push(warning));
        Self {
            client: GitHub::new(settings).unwrap(),
            hub,
            warnings,
            _folder: folder,
        }
    }

    /// Another client, with changed settings.
    fn client_with(&self, change: impl FnOnce(&mut Settings)) -> GitHub {
        let mut settings = Settings::new(
            self.hub.url(),
            OWNER,
            REPO,
            token(&self.hub.user("bot").token()),
        );
        change(&mut settings);
        GitHub::new(settings).unwrap()
    }

    fn alice(&self) -> User<'_> {
        self.hub.user("alice")
    }

    /// Opens a PR from a new branch that adds the file `HEAD.txt`.
    fn open(&self, head: &str, base: &str) -> PrRef {
        self.hub.seed_branches(&[(head, base)]);
        self.client.open(&new_pr(head, base)).unwrap()
    }

    fn read(&self, pr: &PrRef) -> PullRequest {
        self.client
            .read(std::slice::from_ref(pr))
            .unwrap()
            .remove(&pr.number)
            .unwrap()
    }

    /// Reads a PR, which must have no gaps.
    fn whole(&self, pr: &PrRef) -> PullRequest {
        let read = self.read(pr);
        assert_eq!(read.gaps, [""; 0]);
        read
    }
}

fn new_pr(head: &str, base: &str) -> NewPr {
    NewPr {
        head: head.into(),
        base: base.into(),
        title: head.into(),
        body: String::new(),
        draft: false,
    }
}
