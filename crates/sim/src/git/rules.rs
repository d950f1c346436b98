//! The pushes that GitHub refuses, as hooks of the repository.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

use super::Git;

/// A new branch must have trunk's workflows. One that exists may also keep its own.
const WORKFLOWS_HOOK: &str = r#"#!/bin/sh
[ -n "$SIMULATOR_REFUSES_WORKFLOWS" ] || exit 0
case $1 in refs/heads/*) ;; *) exit 0 ;; esac
workflows() { git rev-parse --quiet --verify "$1:.github/workflows"; }
case $3 in *[!0]*) ;; *) exit 0 ;; esac
[ "$(workflows "$3")" = "$(workflows HEAD)" ] && exit 0
case $2 in *[!0]*) [ "$(workflows "$3")" = "$(workflows "$2")" ] && exit 0 ;; esac
echo 'refusing to allow a GitHub App to create or update workflow without `workflows` permission' >&2
exit 1
"#;

/// Has the git that `command` starts refuse a push that changes workflows.
pub fn refuse_workflows(repository: &Path, command: &mut Command) -> io::Result<()> {
    command.env("SIMULATOR_REFUSES_WORKFLOWS", "1");
    let hook = repository.join("hooks/update");
    if hook.exists() {
        return Ok(());
    }
    install(&hook, WORKFLOWS_HOOK)
}

impl Git {
    pub fn limit_pushes(&self, limit: usize) {
        let script = format!(
            "#!/bin/sh\n[ $(wc -l) -le {limit} ] && exit\n\
             echo 'error: GH013: Repository rule violations found.' >&2\n\
             echo '- Pushes can not update more than {limit} branches or tags.' >&2\nexit 1\n"
        );
        install(&self.path.join("hooks/pre-receive"), &script).expect("the hook can be written");
    }
}

fn install(hook: &Path, script: &str) -> io::Result<()> {
    fs::write(hook, script)?;
    fs::set_permissions(hook, fs::Permissions::from_mode(0o755))
}
