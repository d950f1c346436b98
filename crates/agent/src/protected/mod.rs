//! The paths through which an agent could change how it is prompted, checked or run.
//!
//! A change to one is refused, unless a person has approved an `Allows: PATH` line for it.

mod allows;
mod scripts;

pub use allows::allowed_paths;
pub use scripts::CheckScripts;

/// Folders and files, in lower case, that are protected wherever in the tree they are. `.yml` stands for `.yaml` too.
const NAMES: &[&str] = &[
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

/// Whether `path` is the configuration of a CI service, a hook or an agent.
pub fn is_protected(path: &str) -> bool {
    // Some file systems ignore letter case.
    let path = format!("/{}/", path.to_lowercase()).replace(".yaml/", ".yml/");
    NAMES.iter().any(|name| path.contains(&format!("/{name}/")))
}

/// Whether the `allowed` paths unlock `path`. One that ends in a slash unlocks a whole folder.
pub fn is_allowed(path: &str, allowed: &[String]) -> bool {
    allowed
        .iter()
        .any(|allowed| allowed == path || (allowed.ends_with('/') && path.starts_with(allowed)))
}

/// Whether `path` is under `.qrspi/`, which holds the approved documents, the tickets and the config. Nothing unlocks
/// that.
pub fn is_qrspis_own(path: &str) -> bool {
    path.split('/')
        .next()
        .is_some_and(|top| top.eq_ignore_ascii_case(".qrspi"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_of_ci_services_and_agents_are_protected_in_any_case_and_folder() {
        let protected = [
            ".GitHub/workflows/x.yml",
            ".travis.yml",
            "web/AGENTS.override.md",
            ".cursor/rules/a",
            "cloudbuild.yaml",
        ];
        assert!(protected.iter().all(|path| is_protected(path)));
        assert!(
            !["src/claude.rs", "docs/my-agents.md", ".github/README.md"]
                .iter()
                .any(|path| is_protected(path))
        );
    }

    #[test]
    fn only_the_very_path_or_a_folder_with_its_slash_is_allowed() {
        let allowed = [
            "docs/CLAUDE.md".to_owned(),
            ".claude/skills/".to_owned(),
            ".github".to_owned(),
        ];
        assert!(
            is_allowed("docs/CLAUDE.md", &allowed)
                && is_allowed(".claude/skills/a/SKILL.md", &allowed)
        );
        assert!(
            !is_allowed("CLAUDE.md", &allowed) && !is_allowed(".github/workflows/ci.yml", &allowed)
        );
    }
}
