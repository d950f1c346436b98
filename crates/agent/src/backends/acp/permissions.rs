//! Answers an agent's requests for permission, by the step's `code`.
//!
//! An agent chooses when to ask, so this only steers it. The sandbox is what confines it.

use std::path::{Path, PathBuf};

use agent_client_protocol_schema::v1::{
    PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    SelectedPermissionOutcome, ToolCallContent, ToolCallUpdateFields, ToolKind,
};
use qrspi_io::folders::real_path;
use qrspi_model::{CodeAccess, Job};

/// Where agents have the path in a tool's own input.
const PATH_FIELDS: [&str; 4] = ["path", "file_path", "filePath", "filepath"];

/// A standing permission might be stored and outlive the step, so only those for one use are given.
pub(super) fn answer(
    request: &RequestPermissionRequest,
    job: &Job<'_>,
    private: &[PathBuf],
) -> RequestPermissionOutcome {
    let wanted = match is_allowed(&request.tool_call.fields, job, private) {
        true => PermissionOptionKind::AllowOnce,
        false => PermissionOptionKind::RejectOnce,
    };
    match request.options.iter().find(|option| option.kind == wanted) {
        Some(option) => {
            let selected = SelectedPermissionOutcome::new(option.option_id.clone());
            RequestPermissionOutcome::Selected(selected)
        }
        None => RequestPermissionOutcome::Cancelled,
    }
}

fn is_allowed(call: &ToolCallUpdateFields, job: &Job<'_>, private: &[PathBuf]) -> bool {
    let paths: Vec<_> = paths_of(call)
        .map(|it| real_path(&job.dir.join(it)))
        .collect();
    let is_in = |folder: &Path, path: &PathBuf| path.starts_with(real_path(folder));
    let is_output = |path: &PathBuf| is_in(job.exchange, path);
    let is_in_job = |path: &PathBuf| is_output(path) || is_in(job.dir, path);
    let is_private = |path: &PathBuf| !is_in_job(path) && private.iter().any(|it| is_in(it, path));
    let may_write = job.code == CodeAccess::Write;
    match call.kind.unwrap_or_default() {
        _ if paths.iter().any(is_private) => false,
        ToolKind::Read | ToolKind::Search | ToolKind::Think => true,
        ToolKind::SwitchMode => false,
        ToolKind::Edit | ToolKind::Delete | ToolKind::Move if may_write => {
            paths.iter().all(is_in_job)
        }
        _ if may_write => true,
        ToolKind::Execute | ToolKind::Fetch => false,
        _ => !paths.is_empty() && paths.iter().all(is_output),
    }
}

fn paths_of(call: &ToolCallUpdateFields) -> impl Iterator<Item = &Path> {
    let located = call.locations.iter().flatten().map(|it| it.path.as_path());
    let edited = call.content.iter().flatten().filter_map(|it| match it {
        ToolCallContent::Diff(diff) => Some(diff.path.as_path()),
        _ => None,
    });
    let in_input = |field| call.raw_input.as_ref()?.get(field)?.as_str().map(Path::new);
    let in_input = PATH_FIELDS.into_iter().filter_map(in_input);
    located.chain(edited).chain(in_input)
}
