//! Prepares the worktree for an agent that changes code, and takes its changes from there.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use qrspi_agent::inputs::SliceBrief;
use qrspi_agent::protected::{CheckScripts, Protection, Tree, is_allowed, is_qrspis_own};
use qrspi_agent::{Grants, Secrets, hooks};
use qrspi_git::{MAX_FILE_BYTES, Objects};
use qrspi_model::{CodeAccess, Context, Error, LayerName, Oid, Result};

use super::Act;
use super::attempts::Fault;
use crate::commands::CommandFailure;
use crate::known_secrets::encrypts;
use crate::workspace::{Workspace, WorkspaceSpec};

/// The most ignored files that a failure's report names.
const MAX_LISTED_FILES: usize = 20;

/// A workspace for changing code.
pub(super) struct CodeWorkspace<'a> {
    pub workspace: Workspace<'a>,
    /// The commit or tree that it started from.
    pub start: Oid,
    /// What the plan says of the layer, if it is a slice.
    pub brief: Option<SliceBrief>,
    /// The worktree's files after `copy` and `setup`. What those made is no part of the agent's change.
    pub prepared: Oid,
    /// The protected paths that the agent may change.
    pub allowed: Vec<String>,
    /// How `setup` failed.
    pub setup_failure: Option<CommandFailure>,
}

/// The code as the agent left it.
pub(super) struct CapturedChanges {
    /// The starting tree with the agent's changes.
    pub tree: Oid,
    pub changed: bool,
    /// The worktree's files, with what `setup` made.
    pub captured: Oid,
    /// What git ignores in the worktree.
    pub ignored: Vec<PathBuf>,
}

impl CodeWorkspace<'_> {
    /// A sentence that names the files which were written and will not be committed; empty if there are none.
    pub fn ignored_note(&self, changes: &CapturedChanges) -> String {
        let mut files = self.workspace.worktree.authored(&changes.ignored);
        if files.is_empty() {
            return String::new();
        }
        files.sort();
        let more = if files.len() > MAX_LISTED_FILES {
            ", and more"
        } else {
            ""
        };
        files.truncate(MAX_LISTED_FILES);
        format!(
            ". Git ignores these, so they are not committed, and were left out: {}{more}",
            files.join(", ")
        )
    }
}

impl Act<'_> {
    /// Checks out `start` for work on `layer`, whose plan is read from `planned`, and for a slice prepares it.
    pub(super) fn code_workspace(
        &self,
        layer: LayerName,
        [start, planned]: [&Oid; 2],
        output: &str,
        artifacts: Vec<(String, Vec<u8>)>,
    ) -> Result<CodeWorkspace<'_>> {
        let brief = self.brief(layer, planned)?;
        let mut workspace = self.workspace(WorkspaceSpec {
            artifacts,
            ..WorkspaceSpec::new(CodeAccess::Write, Some(start), output)
        })?;
        let (setup_failure, prepared) = match brief {
            Some(_) => workspace.prepare(start)?,
            None => (
                None,
                self.objects.with_files(Some(start), [(".qrspi", None)])?,
            ),
        };
        workspace.baseline = Some(prepared.clone());
        let approved = brief.as_ref().filter(|_| self.decision.trusts_plan);
        let allowed = approved
            .map(|brief| brief.allows.clone())
            .unwrap_or_default();
        Ok(CodeWorkspace {
            workspace,
            start: start.clone(),
            brief,
            prepared,
            allowed,
            setup_failure,
        })
    }

    /// What the plan in the commit `planned` says of `layer`, if that is a slice.
    pub(super) fn brief(&self, layer: LayerName, planned: &Oid) -> Result<Option<SliceBrief>> {
        let pipeline = self.session.ledger().pipeline;
        let shelf = self.engine.shelf(self.snapshot, planned);
        layer
            .slice()
            .map(|number| SliceBrief::read(&pipeline, number, &shelf))
            .transpose()
    }

    /// Fails if `setup` did. New work can't start from there, though a revision may be what mends it.
    pub(super) fn require_setup(&self, code: &CodeWorkspace<'_>) -> Result<()> {
        let Some(failure) = &code.setup_failure else {
            return Ok(());
        };
        code.workspace.worktree.advance(&code.start)?;
        let hint = match &failure.denial {
            Some(denial) => denial.to_string(),
            None => format!(
                "try it in {}, or change `setup` in .qrspi/config.toml",
                code.workspace.dir.display()
            ),
        };
        Err(
            Error::failed(format!("can't prepare the worktree of {}", self.ticket))
                .because(&failure.report)
                .hint(hint),
        )
    }

    /// Takes what the agent has changed, unless some of that may not be published.
    pub(super) fn take_code(&self, code: &CodeWorkspace<'_>) -> Result<CapturedChanges, Fault> {
        let workspace = &code.workspace;
        let unfit = |error| format!("the files can't be committed: {error}");
        let changes = workspace.worktree.changes()?;
        if !changes.nested.is_empty() {
            let folders = changes.nested.join(", ");
            let cure = "undo any change inside a submodule, and delete the .git of a folder that should be plain files";
            return Err(format!(
                "{folders} is a git repository of its own, whose work can't be committed: {cure}"
            )
            .into());
        }
        let mut captured = workspace.worktree.capture(&changes).map_err(unfit)?;
        let mut changed = self.objects.changed_paths(&code.prepared, &captured)?;
        changed.retain(|path| {
            !self
                .engine
                .config
                .copy
                .iter()
                .any(|copied| Path::new(path) == copied.strip_prefix(".").unwrap_or(copied))
        });
        self.refuse_protected(code, &changed, &captured)?;
        let present = changed
            .iter()
            .filter(|path| workspace.dir.join(path).is_file());
        if self.format(
            workspace,
            &Vec::from_iter(present.map(|path| format!("./{path}"))),
        )? {
            captured = workspace.worktree.capture_now().map_err(unfit)?;
        }
        for path in &changed {
            let blob = self.objects.file(&captured, path);
            let after =
                blob.and_then(|blob| as_sent(blob.unwrap_or_default(), &workspace.dir.join(path)));
            let after = after.map_err(|error| {
                format!(
                    "{path} can't be committed, so delete it or have git ignore it: {}",
                    error.causes.join(": ")
                )
            })?;
            self.refuse_secrets("a file's name", &[], path.as_bytes())?;
            self.refuse_secrets(path, &self.content(&code.start, path), &after)?;
        }
        // What a formatter does to files that the agent left alone is not the slice's.
        let tree = self
            .objects
            .with_changes(&code.start, &code.prepared, &captured, &changed)?;
        Ok(CapturedChanges {
            changed: tree != self.objects.tree(&code.start)?,
            tree,
            captured,
            ignored: changes.ignored,
        })
    }

    fn refuse_protected(
        &self,
        code: &CodeWorkspace<'_>,
        changed: &[String],
        captured: &Oid,
    ) -> Result<(), String> {
        let engine = self.engine;
        let commands = engine.config.setup.iter().chain(&engine.config.verify);
        let protection = Protection {
            scripts: CheckScripts::named_by(commands),
            hooks: hooks::paths_in_checkout(&engine.hooks_folder(), engine.checkout()),
            has_encryption: engine
                .repo
                .filter_commands()
                .any(|(name, _)| encrypts(name)),
        };
        let before = GitTree(&self.objects, &code.start);
        let after = GitTree(&self.objects, captured);
        let protected = protection.protected_among(changed, &before, &after);
        let is_refused = |path: &&String| {
            is_qrspis_own(path)
                || (protected.contains(&path.as_str()) && !is_allowed(path, &code.allowed))
        };
        let refused: Vec<_> = changed
            .iter()
            .filter(is_refused)
            .map(String::as_str)
            .collect();
        let Some(first) = refused.first() else {
            return Ok(());
        };
        let has_plan = self.session.ledger().pipeline.plan_step().is_some();
        let authority = if has_plan {
            "the approved slice"
        } else {
            "the ticket"
        };
        let mut problem = format!(
            "{authority} does not allow changes to {}; undo them",
            refused.join(", ")
        );
        if !is_qrspis_own(first) {
            let place = if has_plan {
                "the plan's slice"
            } else {
                "the ticket"
            };
            problem += &format!(" (a person can add the line `Allows: {first}` to {place})");
        }
        Err(problem)
    }

    /// The file at `path` in `tree`; empty if there is none to read.
    fn content(&self, tree: &Oid, path: &str) -> Vec<u8> {
        self.objects
            .file(tree, path)
            .ok()
            .flatten()
            .unwrap_or_default()
    }

    /// Runs `format` on `files`, and says whether it did. Its failure is a warning: `verify` is where style is
    /// enforced.
    pub(super) fn format(&self, workspace: &Workspace<'_>, files: &[String]) -> Result<bool> {
        let Some(command) = self
            .engine
            .config
            .format
            .as_ref()
            .filter(|_| !files.is_empty())
        else {
            return Ok(false);
        };
        if let Some(failure) = workspace.shell("format", command, files, Grants::default())? {
            let cause = failure
                .denial
                .as_ref()
                .map_or(String::new(), |denial| format!(", and {denial}"));
            self.warn(format!("{}{cause}", self.summary(&failure.report)));
        }
        Ok(true)
    }

    pub(super) fn refuse_secrets(
        &self,
        name: &str,
        before: &[u8],
        after: &[u8],
    ) -> Result<(), String> {
        // What trunk holds already is no secret, and may well be a sample value that tests need.
        let is_new =
            |(_, value): &(String, String)| !self.objects.holds(&self.snapshot.trunk, value);
        let Some((secret, value)) = self
            .engine
            .secrets()
            .added(before, after)
            .into_iter()
            .find(is_new)
        else {
            return Ok(());
        };
        let place = Secrets::locate(after, &value);
        Err(format!(
            "{name} holds a secret, the value of {secret}{place}; take it out (a person can list it in `not_secret`)"
        ))
    }
}

/// The files of a commit or tree, for [`Protection`] to read.
struct GitTree<'a>(&'a Objects<'a>, &'a Oid);

impl Tree for GitTree<'_> {
    fn paths(&self) -> Vec<String> {
        self.0.paths(self.1).unwrap_or_default()
    }

    fn real_path(&self, path: &str) -> Option<String> {
        self.0.follow_links(self.1, path).ok()?
    }

    fn content(&self, path: &str) -> Option<Vec<u8>> {
        self.0.file(self.1, path).ok()?
    }
}

/// All that a push would send for `file`. What git holds of one in LFS is only a pointer to it.
fn as_sent(mut blob: Vec<u8>, file: &Path) -> Result<Vec<u8>> {
    if let Ok(target) = fs::read_link(file) {
        return Ok(target.into_os_string().into_encoded_bytes());
    }
    if blob.starts_with(b"version https://git-lfs") {
        let read = fs::File::open(file)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut blob));
        if read.context("can't read it")? as u64 > MAX_FILE_BYTES {
            return Err(Error::failed("can't read it")
                .because(format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
        }
    }
    Ok(blob)
}
