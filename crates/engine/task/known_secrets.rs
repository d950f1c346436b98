//! Finds the secrets that must not be published: in the environment, in the checkout, and in the
//! logins that agents and `setup` are let read.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use qrspi_agent::{Secrets, readable_logins, sanitize};
use qrspi_git::Repo;
use qrspi_io::text;
use qrspi_model::Env;

/// Finding the checkout's secret files takes a look at all of it, so a long run does that only this
/// often.
const SEARCH_INTERVAL: Duration = Duration::from_secs(60);

/// Leaves room under every forge's limit for what qrspi puts around the text.
const MAX_POSTED_BYTES: usize = 50_000;

const MAX_SUMMARY_LENGTH: usize = 300;

/// The secrets found so far. Files are read only once a secret is asked for, which commands that
/// only read never do.
pub(crate) struct KnownSecrets {
    repo: Arc<Repo>,
    env: Env,
    /// The config's `copy` files.
    copied: Vec<PathBuf>,
    state: Mutex<State>,
}

struct State {
    secrets: Arc<Secrets>,
    searched_at: Option<Instant>,
    has_logins: bool,
}

impl KnownSecrets {
    /// Starts from the secrets `in_settings`: those of the environment and of git.
    pub fn new(in_settings: Secrets, repo: Arc<Repo>, env: Env, copied: Vec<PathBuf>) -> Self {
        let state = State {
            secrets: Arc::new(in_settings),
            searched_at: None,
            has_logins: false,
        };
        Self {
            repo,
            env,
            copied,
            state: Mutex::new(state),
        }
    }

    pub fn get(&self) -> Arc<Secrets> {
        let mut state = self.state.lock();
        let age = state.searched_at.map(|at| at.elapsed());
        if age.is_none_or(|age| age > SEARCH_INTERVAL) {
            self.add_from_checkout(Arc::make_mut(&mut state.secrets));
            state.searched_at = Some(Instant::now());
        }
        if !state.has_logins {
            for file in readable_logins(&self.env) {
                let name = file.file_name().unwrap_or_default().to_string_lossy();
                Arc::make_mut(&mut state.secrets).add_file(&name, &read(&file));
            }
            state.has_logins = true;
        }
        state.secrets.clone()
    }

    /// `text` with each secret in it replaced.
    pub fn redact(&self, text: &str) -> String {
        self.get().redact(text)
    }

    /// Text from an agent, a command or a person, made fit to be published. It has no secrets, is
    /// not too long, and can't mention people or close issues.
    pub fn sanitize(&self, text: &str) -> String {
        sanitize(&text::head(&self.redact(text), MAX_POSTED_BYTES))
    }

    /// The first line of `problem`, made fit to be published.
    pub fn summarize(&self, problem: &str) -> String {
        let first_line = problem.lines().next().unwrap_or_default();
        text::one_line(&self.sanitize(first_line), MAX_SUMMARY_LENGTH)
    }

    /// Reads the files of logins again before secrets are next used.
    pub fn reload_logins(&self) {
        self.state.lock().has_logins = false;
    }

    fn add_from_checkout(&self, secrets: &mut Secrets) {
        let checkout = self.repo.checkout();
        for path in self.copied.iter().chain(&self.encrypted_files()) {
            secrets.add_file(&path.to_string_lossy(), &read(&checkout.join(path)));
        }
        for file in qrspi_persist::ignored_dotenv_files(&self.repo) {
            let name = file.strip_prefix(checkout).unwrap_or(&file);
            secrets.add_dotenv(&name.to_string_lossy(), &read(&file));
        }
    }

    /// The files that a filter such as git-crypt encrypts. A copy of one under another name would
    /// be plain text.
    fn encrypted_files(&self) -> Vec<PathBuf> {
        let mut patterns = Vec::new();
        for (name, _) in self.repo.filter_commands() {
            if encrypts(name) {
                patterns.push(format!(":(attr:filter={name})"));
            }
        }
        if patterns.is_empty() {
            return Vec::new();
        }
        let mut arguments = vec!["ls-files", "-z"];
        arguments.extend(patterns.iter().map(String::as_str));
        let git = self.repo.git().clone();
        let git = git.with_var("GIT_LITERAL_PATHSPECS", "0");
        // A bare clone has no files to list.
        let listing = git.run(&arguments).unwrap_or_default();
        listing.split_terminator('\0').map(PathBuf::from).collect()
    }
}

/// Whether the git filter called `name` is one that encrypts.
pub(crate) fn encrypts(name: &str) -> bool {
    ["crypt", "secret", "sops", "agebox", "agenix", "vault"]
        .iter()
        .any(|word| name.contains(word))
        || name.ends_with("-age")
}

/// A file that is not quite text holds secrets all the same. One that can't be read can't leak, and
/// a pipe, as some password managers put in place of `.env`, would never end.
fn read(file: &Path) -> String {
    if !file.is_file() {
        return String::new();
    }
    let bytes = text::read_bytes(file).ok().flatten().unwrap_or_default();
    text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into())
}
