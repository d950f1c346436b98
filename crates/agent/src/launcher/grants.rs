//! What one kind of program gets, that the others don't.

use std::path::PathBuf;

use qrspi_model::Env;

use crate::sandbox::places;

/// A proxy's address may hold a password, and nothing can be fetched without it.
const PROXY_VARIABLES: [&str; 6] = [
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "all_proxy",
    "http_proxy",
    "https_proxy",
];

/// A cloud's login, which opens much more than a model, has to be passed by name.
const MODEL_KEYS: [&str; 13] = [
    "ANTHROPIC_*",
    "AZURE_OPENAI_*",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CODEX_API_KEY",
    "COPILOT_PROVIDER_*",
    "CURSOR_API_KEY",
    "DEEPSEEK_API_KEY",
    "GEMINI_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENAI_*",
    "OPENROUTER_API_KEY",
    "XAI_API_KEY",
];

/// The credentials and paths that a program needs for its job.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    /// The names of variables that it gets though they look like credentials. A final `*` stands
    /// for any ending.
    pub variables: Vec<String>,
    /// The names of variables that it does not get, unless the user passes them.
    pub without: Vec<String>,
    /// Paths that it may read though they are hidden.
    pub read: Vec<PathBuf>,
    /// Paths within those that stay hidden.
    pub hidden: Vec<PathBuf>,
    /// Paths that it may write to.
    pub write: Vec<PathBuf>,
    /// Whether its working directory is read-only.
    pub only_reads_code: bool,
}

impl Grants {
    /// What `setup` gets: the logins to package registries.
    pub fn for_setup(env: &Env) -> Self {
        Self {
            read: places::registry_logins(env),
            ..Self::online(places::REGISTRY_VARIABLES)
        }
    }

    /// What an agent gets of which qrspi can't tell whose model it uses.
    pub(crate) fn for_any_model() -> Self {
        Self::online(&MODEL_KEYS)
    }

    /// What a program gets that logs in to a service with `variables`.
    pub(crate) fn online(variables: &[&str]) -> Self {
        let variables = variables
            .iter()
            .chain(&PROXY_VARIABLES)
            .map(|name| (*name).to_owned())
            .collect();
        Self {
            variables,
            ..Self::default()
        }
    }

    pub(super) fn has_variable(&self, name: &str) -> bool {
        let matches = |pattern: &String| {
            pattern
                .strip_suffix('*')
                .map_or(pattern == name, |start| name.starts_with(start))
        };
        self.variables.iter().any(matches)
    }
}
