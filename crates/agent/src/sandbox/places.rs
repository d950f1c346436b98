//! Where tools keep their logins and their caches.
//!
//! A place is written from the home folder (`~/`), from a variable (`$NAME`), or from the root.
//! `~/.config` and `~/.cache` also stand for wherever the XDG variables put them.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use qrspi_io::text;
use qrspi_model::Env;
use regex::Regex;

use super::links::{self, Link};

/// Logins and keys that no agent or command gets.
const CREDENTIALS: &[&str] = &[
    // Forges, remotes and trackers.
    "~/.cache/git/credential",
    "~/.config/.jira",
    "~/.config/gh",
    "~/.config/git/credentials",
    "~/.config/github-copilot",
    "~/.config/glab-cli",
    "~/.config/graphite",
    "~/.config/hub",
    "~/.config/linear",
    "~/.config/tea",
    "~/.gcm",
    "~/.git-credential-cache",
    "~/.git-credentials",
    "~/.graphite_user_config",
    "~/.local/share/forgejo-cli",
    "~/.ssh",
    "~/.tea",
    "$GH_CONFIG_DIR",
    "$GITHUB_APP_PRIVATE_KEY",
    // Stores of secrets.
    "~/.config/op",
    "~/.config/sops",
    "~/.doppler",
    "~/.gnupg",
    "~/.local/share/keyrings",
    "~/.local/share/kwalletd",
    "~/.password-store",
    "~/.vault-token",
    "$GNUPGHOME",
    "$SOPS_AGE_KEY_FILE",
    // Clouds.
    "~/.aliyun",
    "~/.aws",
    "~/.azure",
    "~/.boto",
    "~/.cache/huggingface/stored_tokens",
    "~/.cache/huggingface/token",
    "~/.config/.wrangler",
    "~/.config/configstore/firebase-tools.json",
    "~/.config/doctl",
    "~/.config/gcloud",
    "~/.config/hcloud",
    "~/.config/netlify",
    "~/.config/rclone",
    "~/.config/stripe",
    "~/.databrickscfg",
    "~/.fly/config.yml",
    "~/.local/share/com.vercel.cli",
    "~/.oci",
    "~/.pulumi/credentials.json",
    "~/.s3cfg",
    "~/.terraform.d/credentials.tfrc.json",
    "~/.terraformrc",
    "~/.wrangler",
    "$AWS_CONFIG_FILE",
    "$AWS_SHARED_CREDENTIALS_FILE",
    "$AWS_WEB_IDENTITY_TOKEN_FILE",
    "$AZURE_CONFIG_DIR",
    "$CLOUDSDK_CONFIG",
    "$GOOGLE_APPLICATION_CREDENTIALS",
    // Clusters and containers.
    "~/.config/argocd",
    "~/.config/containers/auth.json",
    "~/.config/helm",
    "~/.docker/config.json",
    "~/.kube",
    "~/.talos",
    "$DOCKER_CONFIG/config.json",
    "$KUBECONFIG",
    "/run/secrets",
    // Databases.
    "~/.dbt",
    "~/.mongodb",
    "~/.my.cnf",
    "~/.mylogin.cnf",
    "~/.pg_service.conf",
    "~/.pgpass",
    "~/.snowflake",
    "~/.snowsql",
    "$PGPASSFILE",
    // Logins that only publish packages.
    "~/.pypirc",
    // Browsers' cookies, and what was typed at a prompt.
    "~/.bash_history",
    "~/.config/chromium",
    "~/.config/google-chrome",
    "~/.local/share/fish/fish_history",
    "~/.mozilla",
    "~/.mysql_history",
    "~/.psql_history",
    "~/.zsh_history",
    // Ways out. Whoever can start a container can mount anything into it.
    "~/.docker/desktop",
    "~/.docker/run",
    "$SSH_AUTH_SOCK",
    "$XDG_RUNTIME_DIR/containers",
    "$XDG_RUNTIME_DIR/gcr",
    "$XDG_RUNTIME_DIR/gnupg",
    "$XDG_RUNTIME_DIR/keyring",
    "$XDG_RUNTIME_DIR/podman",
    "$XDG_RUNTIME_DIR/systemd",
    "/run/containerd",
    "/run/podman",
    "/var/run/docker.sock",
    // On GitHub Actions, these files steer the steps that follow.
    "$RUNNER_TEMP/_runner_file_commands",
];

/// Logins to package registries, which only `setup` gets.
const REGISTRY_LOGINS: &[&str] = &[
    "~/.cargo/credentials",
    "~/.cargo/credentials.toml",
    "~/.composer/auth.json",
    "~/.config/composer/auth.json",
    "~/.config/pypoetry/auth.toml",
    "~/.gem/credentials",
    "~/.local/share/gem/credentials",
    "~/.local/share/uv/credentials",
    "~/.netrc",
    "$CARGO_HOME/credentials.toml",
    "$NETRC",
];

/// Package managers' settings. Builds need those, so one counts as a login only if it may hold one.
const REGISTRY_SETTINGS: &[&str] = &[
    "~/.bundle/config",
    "~/.bunfig.toml",
    "~/.cargo/config.toml",
    "~/.condarc",
    "~/.config/go/env",
    "~/.config/pip/pip.conf",
    "~/.config/pnpm/rc",
    "~/.config/uv/uv.toml",
    "~/.gradle/gradle.properties",
    "~/.hex/hex.config",
    "~/.m2/settings.xml",
    "~/.npmrc",
    "~/.nuget/NuGet/NuGet.Config",
    "~/.pip/pip.conf",
    "~/.yarnrc",
    "~/.yarnrc.yml",
    "$NPM_CONFIG_USERCONFIG",
];

/// The variables that log in to a registry. A final `*` stands for any ending.
pub(crate) const REGISTRY_VARIABLES: &[&str] = &[
    "ARTIFACTORY_*",
    "BUNDLE_*",
    "CARGO_REGISTRIES_*",
    "CODEARTIFACT_AUTH_TOKEN",
    "COMPOSER_AUTH",
    "COREPACK_*",
    "GOAUTH",
    "GOPROXY",
    "HEX_API_KEY",
    "MAVEN_*",
    "NODE_AUTH_TOKEN",
    "NPM_*",
    "NUGET_*",
    "ORG_GRADLE_PROJECT_*",
    "PIP_*",
    "POETRY_HTTP_BASIC_*",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_INDEX*",
    "YARN_*",
    "npm_config_*",
];

/// The logins and state of coding agents. Each agent gets its own.
pub(crate) const AGENT_STATE: &[&str] = &[
    "~/.aider",
    "~/.claude",
    "~/.claude.json",
    "~/.codex",
    "~/.config/goose",
    "~/.config/opencode",
    "~/.copilot",
    "~/.gemini",
    "~/.local/share/goose",
    "~/.local/share/opencode",
    "~/.local/state/goose",
    "~/.local/state/opencode",
    "$CLAUDE_CONFIG_DIR",
    "$CODEX_HOME",
];

/// The files in the places above whose values are secrets, because some program may read them.
const READABLE_LOGINS: &[&str] = &[
    "~/.aws/credentials",
    "~/.claude/.credentials.json",
    "~/.codex/auth.json",
    "~/.config/gcloud/application_default_credentials.json",
    "~/.gemini/oauth_creds.json",
    "~/.local/share/opencode/auth.json",
    "$AWS_SHARED_CREDENTIALS_FILE",
    "$AWS_WEB_IDENTITY_TOKEN_FILE",
    "$CLAUDE_CONFIG_DIR/.credentials.json",
    "$CODEX_HOME/auth.json",
    "$GOOGLE_APPLICATION_CREDENTIALS",
];

/// Each tool's caches, which any program may write to. They are made first if the tool is
/// installed, since it could not make them itself. No folder of programs is among them.
const CACHES: &[(&str, &[&str])] = &[
    ("sh", &["~/.cache"]),
    ("bun", &["~/.bun/install/cache"]),
    (
        "cargo",
        &[
            "~/.cargo/git",
            "~/.cargo/registry",
            "$CARGO_HOME/git",
            "$CARGO_HOME/registry",
        ],
    ),
    ("dart", &["~/.pub-cache/git", "~/.pub-cache/hosted"]),
    ("dotnet", &["~/.nuget/packages"]),
    (
        "go",
        &[
            "~/.cache/go-build",
            "~/go/pkg",
            "$GOCACHE",
            "$GOMODCACHE",
            "$GOPATH/pkg",
        ],
    ),
    (
        "java",
        &[
            "~/.gradle/.tmp",
            "~/.gradle/caches",
            "~/.gradle/daemon",
            "~/.gradle/native",
            "~/.gradle/wrapper",
        ],
    ),
    ("java", &["~/.m2/repository", "~/.m2/wrapper"]),
    ("mix", &["~/.hex/packages"]),
    (
        "npm",
        &[
            "~/.npm",
            "~/.cache/node",
            "$NPM_CONFIG_CACHE",
            "$npm_config_cache",
        ],
    ),
    (
        "pnpm",
        &[
            "~/.cache/pnpm",
            "~/.local/share/pnpm/store",
            "$PNPM_HOME/store",
            "$XDG_DATA_HOME/pnpm/store",
        ],
    ),
    ("python3", &["~/.cache/pip", "$PIP_CACHE_DIR"]),
    ("sbt", &["~/.ivy2/cache", "~/.sbt/boot"]),
    ("sccache", &["$SCCACHE_DIR"]),
    (
        "sw_vers",
        &["~/Library/Caches", "~/Library/pnpm/store", "$TMPDIR/../C"],
    ),
    ("uv", &["~/.cache/uv", "$UV_CACHE_DIR"]),
    (
        "yarn",
        &["~/.cache/yarn", "~/.yarn/berry", "$YARN_CACHE_FOLDER"],
    ),
];

/// Cargo locks its caches with these files, which lie beside its programs.
const CACHE_LOCKS: &[&str] = &[
    "~/.cargo/.package-cache",
    "~/.cargo/.package-cache-mutate",
    "$CARGO_HOME/.package-cache",
    "$CARGO_HOME/.package-cache-mutate",
];

static LOGIN_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i)_auth|auth(?:ident|token)|token|passw|secret|api.?key|://[^/\s]+@|bundle_\w+__",
    )
    .expect("the pattern is sound")
});

/// Where `places` are for the user whose variables are `env`.
pub(crate) fn resolve(env: &Env, places: &[&str]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for place in places {
        paths.extend(expand(env, place));
    }
    // Some systems point a variable at a folder that everything needs.
    let mut needed = paths_in_variable(env, "HOME", "");
    needed.push("/tmp".into());
    paths.retain(|path| path.is_absolute() && !needed.iter().any(|it| it.starts_with(path)));
    paths
}

fn expand(env: &Env, place: &str) -> Vec<PathBuf> {
    let (first, rest) = place.split_once('/').unwrap_or((place, ""));
    let mut paths = match first.strip_prefix('$') {
        Some(name) => paths_in_variable(env, name, rest),
        None if first == "~" => paths_in_variable(env, "HOME", rest),
        None => vec![place.into()],
    };
    for (usual, name) in [
        ("~/.config", "XDG_CONFIG_HOME"),
        ("~/.cache", "XDG_CACHE_HOME"),
    ] {
        if let Ok(rest) = Path::new(place).strip_prefix(usual) {
            paths.extend(paths_in_variable(env, name, &rest.to_string_lossy()));
        }
    }
    paths
}

/// Each of the paths that the variable `name` lists, followed by `rest`.
fn paths_in_variable(env: &Env, name: &str, rest: &str) -> Vec<PathBuf> {
    let Some(value) = env.get(name) else {
        return Vec::new();
    };
    // Joining nothing would add a slash, with which a file's path names no file.
    let extend = |path: PathBuf| {
        if rest.is_empty() {
            path
        } else {
            path.join(rest)
        }
    };
    std::env::split_paths(value).map(extend).collect()
}

/// All that is hidden from a program, unless its job needs it.
pub(crate) fn credentials(env: &Env) -> Vec<PathBuf> {
    let mut paths = resolve(env, CREDENTIALS);
    paths.extend(resolve(env, AGENT_STATE));
    paths.extend(registry_logins(env));
    paths.extend(session_sockets(env));
    paths
}

/// The sockets of the user's session, such as that of D-Bus.
fn session_sockets(env: &Env) -> Vec<PathBuf> {
    let Some(Ok(entries)) = env.get("XDG_RUNTIME_DIR").map(fs::read_dir) else {
        return Vec::new();
    };
    let is_socket = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_socket());
    entries
        .flatten()
        .filter(is_socket)
        .map(|entry| entry.path())
        .collect()
}

/// The links that lead out of the folders of logins, and out of the folders `also_hidden`.
pub(crate) fn credential_links(env: &Env, also_hidden: &[PathBuf]) -> Vec<Link> {
    let mut found = Vec::new();
    for folder in resolve(env, CREDENTIALS).iter().chain(also_hidden) {
        found.extend(links::leading_out_of(folder, env));
    }
    // An agent's logins are files at the top of its folder. Its other links lead to such as skills
    // and programs.
    for folder in resolve(env, AGENT_STATE) {
        let top = folder.canonicalize().ok();
        let is_login = |link: &Link| link.path.parent() == top.as_deref() && link.target.is_file();
        found.extend(
            links::leading_out_of(&folder, env)
                .into_iter()
                .filter(is_login),
        );
    }
    found
}

/// The files that may hold a login to a package registry.
pub(crate) fn registry_logins(env: &Env) -> Vec<PathBuf> {
    let is_plain_settings = |file: &PathBuf| {
        let text = text::read(file).ok().flatten().unwrap_or_default();
        text.contains(['=', ':', '<', '"']) && !LOGIN_WORDS.is_match(&text)
    };
    let mut paths = resolve(env, REGISTRY_SETTINGS);
    paths.retain(|file| file.is_file() && !is_plain_settings(file));
    paths.extend(resolve(env, REGISTRY_LOGINS));
    paths
}

/// The files of logins that `setup` or an agent may be given.
pub fn readable_logins(env: &Env) -> Vec<PathBuf> {
    let mut files = [registry_logins(env), resolve(env, READABLE_LOGINS)].concat();
    files.retain(|file| file.is_file());
    files
}

/// The package caches. Those of installed tools are made if they are missing.
pub(crate) fn make_caches(env: &Env) -> Vec<PathBuf> {
    let mut caches = resolve(env, CACHE_LOCKS);
    for (tool, places) in CACHES {
        let folders = resolve(env, places);
        if which::which_in(tool, env.get("PATH"), "/").is_ok() {
            // A cache that can't be made is one that the tool could not have used either.
            for folder in &folders {
                let _ = fs::create_dir_all(folder);
            }
        }
        caches.extend(folders);
    }
    caches
}
