//! The paths that are protected by their names alone.

use std::sync::LazyLock;

use regex::Regex;

/// Folders and files, in lower case, that are protected wherever in the tree they are. `.yml`
/// stands for `.yaml` too.
pub(super) const NAMES: &[&str] = &[
    ".qrspi-templates",
    // CI services.
    ".appveyor.yml",
    ".azure-pipelines",
    ".azure-pipelines.yml",
    ".azuredevops",
    ".buildkite",
    ".builds",
    ".ci",
    ".circleci",
    ".cirrus.star",
    ".cirrus.yml",
    ".drone.jsonnet",
    ".drone.star",
    ".drone.yml",
    ".forgejo/actions",
    ".forgejo/workflows",
    ".gitea/actions",
    ".gitea/workflows",
    ".github/actions",
    ".github/workflows",
    ".gitlab-ci",
    ".gitlab-ci.yml",
    ".gitlab/ci",
    ".harness",
    ".prow.yml",
    ".semaphore",
    ".teamcity",
    ".tekton",
    ".travis.yml",
    ".woodpecker",
    ".woodpecker.yml",
    ".zuul.yml",
    "appveyor.yml",
    "azure-pipelines.yml",
    "bamboo-specs",
    "bitbucket-pipelines.yml",
    "bitrise.yml",
    "buildkite.yml",
    "buildspec.yml",
    "cloudbuild.yml",
    "codefresh.yml",
    "codemagic.yml",
    "jenkinsfile",
    "zuul.d",
    // Who must review, and the hooks that guard a commit.
    ".githooks",
    ".husky",
    ".lefthook.yml",
    ".pre-commit-config.yml",
    "codeowners",
    "lefthook.yml",
    // Agents.
    ".agents",
    ".aider.conf.yml",
    ".amazonq",
    ".augment",
    ".claude",
    ".clinerules",
    ".codex",
    ".continue",
    ".cursor",
    ".cursorrules",
    ".gemini",
    ".github/agents",
    ".github/copilot-instructions.md",
    ".github/hooks",
    ".github/instructions",
    ".github/prompts",
    ".github/skills",
    ".goose",
    ".goosehints",
    ".junie",
    ".kiro",
    ".mcp.json",
    ".opencode",
    ".openhands",
    ".roo",
    ".vscode/mcp.json",
    ".windsurf",
    ".windsurfrules",
    "agents.md",
    "agents.override.md",
    "claude.local.md",
    "claude.md",
    "gemini.md",
    "opencode.json",
    "opencode.jsonc",
];

/// The folders among the names above that do not start with a dot. The other such names are those
/// of files, so a package called `codeowners` is not protected.
const VISIBLE_FOLDERS: [&str; 2] = ["bamboo-specs", "zuul.d"];

/// All the names as one pattern, since it is tried on every path of a repository.
static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let mut choices = Vec::new();
    for name in NAMES {
        let may_be_folder = name.starts_with('.') || VISIBLE_FOLDERS.contains(name);
        let end = if may_be_folder { "(?:/|$)" } else { "$" };
        let name = regex::escape(name).replace(r"\.yml", r"\.ya?ml");
        choices.push(name + end);
    }
    Regex::new(&format!("(?:^|/)(?:{})", choices.join("|"))).expect("the pattern is sound")
});

/// Whether `path` is the configuration of a CI service, a hook or an agent.
pub fn is_protected(path: &str) -> bool {
    // Some file systems ignore letter case.
    PATTERN.is_match(&path.to_lowercase())
}

/// Whether `path` is under `.qrspi/`, which holds the approved documents, the tickets and the
/// config. Nothing unlocks that.
pub fn is_qrspis_own(path: &str) -> bool {
    let top = path.split('/').next().unwrap_or(path);
    top.eq_ignore_ascii_case(".qrspi")
}

#[cfg(test)]
mod tests {
    use super::is_protected;

    #[test]
    fn the_settings_of_ci_services_and_agents_are_protected_in_any_case_and_folder() {
        for path in [
            ".GitHub/workflows/x.yml",
            ".travis.yml",
            "web/AGENTS.override.md",
            ".cursor/rules/a",
            "cloudbuild.yaml",
            ".github/CODEOWNERS",
            "zuul.d/jobs.yml",
        ] {
            assert!(is_protected(path), "{path}");
        }
    }

    #[test]
    fn a_path_that_only_resembles_one_is_not() {
        for path in [
            "src/claude.rs",
            "docs/my-agents.md",
            ".github/README.md",
            "src/codeowners/parse.py",
            "jenkinsfile/lexer.go",
        ] {
            assert!(!is_protected(path), "{path}");
        }
    }
}
