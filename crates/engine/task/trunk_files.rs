//! Reads the repository's instructions and skills from a commit of trunk.

use qrspi_agent::instructions::TrunkFiles;
use qrspi_agent::protected::is_qrspis_own;
use qrspi_git::Objects;
use qrspi_model::Oid;

/// No skill has its files deeper than this, unless a link leads in a circle.
const MAX_FOLDER_DEPTH: usize = 10;

/// The files of one commit.
pub(super) struct CommitFiles<'a> {
    pub objects: Objects<'a>,
    pub commit: &'a Oid,
}

impl CommitFiles<'_> {
    /// `path` with its links followed. A link into `.qrspi/` is not followed, since it could hand
    /// the ticket to a step that is not given it.
    fn real_path(&self, path: &str) -> Option<String> {
        let real = self.objects.follow_links(self.commit, path).ok()??;
        (!is_qrspis_own(&real)).then_some(real)
    }
}

impl TrunkFiles for CommitFiles<'_> {
    fn read(&self, path: &str) -> Option<Vec<u8>> {
        self.objects
            .file(self.commit, &self.real_path(path)?)
            .ok()?
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let mut files = Vec::new();
        let mut pending = vec![folder.to_owned()];
        while let Some(path) = pending.pop() {
            if path.matches('/').count() >= MAX_FOLDER_DEPTH {
                continue;
            }
            let Some(real) = self.real_path(&path) else {
                continue;
            };
            let mut names = self
                .objects
                .names_in(self.commit, &real)
                .unwrap_or_default();
            if names.is_empty() && path != folder {
                files.push(path.clone());
            }
            // Git itself would refuse to check out such a name.
            names.retain(|name| name != ".." && !name.contains('/'));
            pending.extend(names.iter().rev().map(|name| format!("{path}/{name}")));
        }
        files
    }
}
