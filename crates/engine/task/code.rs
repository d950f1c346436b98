//! Prepares the worktree for an agent that changes code, and captures its changes from there.

use std::fs;
use std::path::{Path, PathBuf};

use qrspi_agent::inputs::SliceBrief;
use qrspi_git::MAX_FILE_BYTES;
use qrspi_model::{CodeAccess, Context, Error, LayerName, Oid, Result};

use super::commands::{self, Prepared};
use super::context::TicketContext;
use super::errors::AttemptError;
use super::workspace::{Workspace, WorkspaceSpec};
use super::{hooks, protection};

/// The most ignored files that a failure's report names.
const MAX_LISTED_FILES: usize = 20;

/// A workspace for changing code.
pub(crate) struct CodeWorkspace<'a> {
    pub workspace: Workspace<'a>,
    /// The commit or tree that it started from.
    pub start: Oid,
    /// What the plan says of the layer, if it is a slice.
    pub brief: Option<SliceBrief>,
    /// The worktree after `copy` and `setup`. What those made is no part of the agent's change.
    pub prepared: Prepared,
    /// The protected paths that the agent may change.
    pub allowed: Vec<String>,
}

/// The code as the agent left it.
pub(crate) struct CapturedChanges {
    /// The starting tree with the agent's changes.
    pub tree: Oid,
    pub changed: bool,
    /// The worktree's files, with what `setup` made.
    pub captured: Oid,
    /// What git ignores in the worktree.
    pub ignored: Vec<PathBuf>,
}

/// What the plan says of `layer`, if that is a slice. `head` is a commit that has the plan.
pub(crate) fn brief(
    cx: &TicketContext<'_>,
    layer: LayerName,
    head: &Oid,
) -> Result<Option<SliceBrief>> {
    let plan = &cx.snapshot.plan;
    let Some(place) = plan.place_of(layer) else {
        return Ok(None);
    };
    let sources = cx.sources(cx.snapshot.documents_or(head));
    let mut brief = SliceBrief::read(cx.snapshot.active_pipeline(), place, &sources)?;
    if plan.slice(layer).is_none() && plan.layers().next().is_some() {
        // The plan has dropped it, and its number is another slice's.
        brief = SliceBrief::default();
    }
    let record = cx.ledger().layer(layer).map(|it| it.also_done_when.clone());
    for slice in record.into_iter().flatten() {
        brief
            .done_when
            .extend_from_slice(cx.snapshot.plan.done_when(slice));
    }
    brief
        .vars
        .insert("done_when".into(), brief.done_when.join("\n"));
    Ok(Some(brief))
}

impl<'a> CodeWorkspace<'a> {
    /// Checks out `start` for work on `layer`, whose plan is read from the commit `planned`. For a
    /// slice it also runs `copy` and `setup`.
    pub fn new(
        cx: &TicketContext<'a>,
        layer: LayerName,
        start: &Oid,
        planned: &Oid,
        output: &str,
        artifacts: Vec<(String, Vec<u8>)>,
    ) -> Result<Self> {
        let brief = brief(cx, layer, planned)?;
        let may_take_long =
            cx.runner.project.config.setup.is_some() || !hooks::installed(cx.runner).is_empty();
        if may_take_long && cx.writer.publisher().has_branches() {
            cx.writer.publisher().push()?;
        }
        let spec = WorkspaceSpec {
            code: CodeAccess::Write,
            start: Some(start),
            output,
            artifacts,
        };
        let mut workspace = cx.workspace(spec)?;
        let prepared = match brief {
            Some(_) => commands::prepare(&workspace, start)?,
            None => commands::unprepared(&workspace, start)?,
        };
        workspace.baseline = Some(prepared.files.clone());
        let mut allowed = brief
            .as_ref()
            .map(|it| it.allows.clone())
            .unwrap_or_default();
        if !cx.decision.trusts_plan {
            let given = cx.ledger().layer(layer).and_then(|it| it.given.clone());
            allowed.retain(|path| given.as_ref().is_some_and(|it| it.allows.contains(path)));
        }
        Ok(Self {
            workspace,
            start: start.clone(),
            brief,
            prepared,
            allowed,
        })
    }

    /// The commands of the slice's `Done when`.
    pub fn done_when(&self) -> &[String] {
        self.brief.as_ref().map_or(&[], |brief| &brief.done_when)
    }

    /// Fails if `setup` did. New work can't start from there, though a revision may mend it.
    pub fn require_setup(&self) -> Result<()> {
        let workspace = &self.workspace;
        let Some(failure) = &self.prepared.setup_failure else {
            return Ok(());
        };
        workspace.worktree.advance(&self.start)?;
        let hint = match &failure.denial {
            Some(denial) => denial.to_string(),
            None => format!(
                "try it in {}, or change `setup` in .qrspi/config.toml",
                workspace.dir.display()
            ),
        };
        let message = format!("can't prepare the worktree of {}", workspace.ticket);
        Err(Error::failed(message).because(&failure.report).hint(hint))
    }

    /// Captures what the agent has changed, unless some of that may not be published.
    pub(super) fn capture(&self, cx: &TicketContext<'_>) -> Result<CapturedChanges, AttemptError> {
        let workspace = &self.workspace;
        let changes = workspace.worktree.changes()?;
        if !changes.nested.is_empty() {
            return Err(AttemptError::Unusable(format!(
                "{} is a git repository of its own, whose work can't be committed: undo any \
                 change inside a submodule, and delete the .git of a folder that should be plain \
                 files",
                changes.nested.join(", ")
            )));
        }
        if let Some(path) = changes.oversized.first() {
            return Err(AttemptError::Unusable(format!(
                "{} can't be committed, so delete it or have git ignore it: it is over {} MiB",
                path.display(),
                MAX_FILE_BYTES >> 20
            )));
        }
        let unfit = |error| format!("the files can't be committed: {error}");
        let mut captured = workspace.worktree.capture(&changes).map_err(unfit)?;
        let mut paths = cx.objects.changed_paths(&self.prepared.files, &captured)?;
        paths.retain(|path| !is_copied(cx, path));
        protection::refuse_protected(cx, &paths, &self.allowed, &self.start, &captured)?;

        let present = paths
            .iter()
            .filter(|path| workspace.dir.join(path).is_file());
        let arguments: Vec<_> = present.map(|path| format!("./{path}")).collect();
        if commands::format(workspace, &arguments)? {
            captured = workspace.worktree.capture_now().map_err(unfit)?;
        }
        for path in &paths {
            self.refuse_secrets(cx, path, &captured)?;
        }
        // What a formatter does to files that the agent left alone is not part of the slice.
        let tree = cx
            .objects
            .with_changes(&self.start, &self.prepared.files, &captured, &paths)?;
        cx.unpublished().hold(&tree)?;
        let changed = tree != cx.objects.tree(&self.start)?;
        Ok(CapturedChanges {
            tree,
            changed,
            captured,
            ignored: changes.ignored,
        })
    }

    /// A sentence that names the files which were written and will not be committed. It is empty
    /// if there are none.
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
        let files = files.join(", ");
        format!(". Git ignores these, so they are not committed, and were left out: {files}{more}")
    }

    fn refuse_secrets(
        &self,
        cx: &TicketContext<'_>,
        path: &str,
        captured: &Oid,
    ) -> Result<(), String> {
        let blob = cx.objects.file(captured, path);
        let pushed = blob
            .and_then(|blob| as_pushed(blob.unwrap_or_default(), &self.workspace.dir.join(path)));
        let pushed = pushed.map_err(|error| {
            let why = error.causes.join(": ");
            format!("{path} can't be committed, so delete it or have git ignore it: {why}")
        })?;
        cx.refuse_secrets("a file's name", &[], path.as_bytes())?;
        // The earlier version may be large, and matters only if this one has a secret.
        if cx.runner.secrets.get().added(&[], &pushed).is_empty() {
            return Ok(());
        }
        cx.refuse_secrets(path, &content(cx, &self.start, path), &pushed)
    }
}

/// Whether `path` is one of the config's `copy` files, which are never committed.
fn is_copied(cx: &TicketContext<'_>, path: &str) -> bool {
    let mut copied = cx.runner.project.config.copy.iter();
    copied.any(|copied| Path::new(path) == copied.strip_prefix(".").unwrap_or(copied))
}

/// The file at `path` in `tree`; empty if there is none to read.
fn content(cx: &TicketContext<'_>, tree: &Oid, path: &str) -> Vec<u8> {
    cx.objects
        .file(tree, path)
        .ok()
        .flatten()
        .unwrap_or_default()
}

/// All that a push would send for `file`. For a file in LFS, git's `blob` is only a pointer.
fn as_pushed(mut blob: Vec<u8>, file: &Path) -> Result<Vec<u8>> {
    if let Ok(target) = fs::read_link(file) {
        return Ok(target.into_os_string().into_encoded_bytes());
    }
    if blob.starts_with(b"version https://git-lfs") {
        blob.extend(fs::read(file).context("can't read it")?);
    }
    Ok(blob)
}
