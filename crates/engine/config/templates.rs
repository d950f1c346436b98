//! Loads the built-in templates and pipelines, and a repository's own in their place.

use std::collections::BTreeMap;
use std::path::Path;

use include_dir::{Dir, include_dir};
use qrspi_agent::{TemplateFile, Templates};
use qrspi_io::text;
use qrspi_model::{AgentKind, Context, Error, Pipeline, Result};

use super::pipelines;

pub(crate) const FOLDER: &str = ".qrspi-templates";

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/.qrspi-templates");

pub(crate) fn built_in() -> impl Iterator<Item = TemplateFile> {
    let files = BUILT_IN.files().chain(BUILT_IN.dirs().flat_map(Dir::files));
    files.map(|file| {
        let name = file.path().to_string_lossy().into_owned();
        let text = String::from_utf8_lossy(file.contents()).into();
        TemplateFile {
            origin: format!("the built-in {name}"),
            name,
            text,
        }
    })
}

/// The templates and pipelines for the checkout at `root`, whose config names `agent`.
pub(super) fn load(
    root: &Path,
    agent: AgentKind,
) -> Result<(Templates, BTreeMap<String, Pipeline>)> {
    let mut by_name: BTreeMap<_, _> = built_in().map(|file| (file.name.clone(), file)).collect();
    let mut added = Vec::new();
    for file in own_files(root)? {
        if BUILT_IN.get_file(&file.name).is_none() {
            added.push((file.name.clone(), file.origin.clone()));
        }
        by_name.insert(file.name.clone(), file);
    }
    let is_pipeline = |file: &TemplateFile| pipelines::name_of(&file.name).is_some();
    let (pipeline_files, template_files): (Vec<_>, Vec<_>) =
        by_name.into_values().partition(is_pipeline);

    let templates = Templates::load(template_files)?;
    let mut pipelines = BTreeMap::new();
    for file in &pipeline_files {
        let pipeline = pipelines::parse(file, &templates, agent)?;
        pipelines.insert(pipeline.name.clone(), pipeline);
    }

    // A file with a slip in its name would otherwise be passed over in silence.
    if let Some((_, origin)) = added.iter().find(|(name, _)| !is_used(name, &pipelines)) {
        return Err(
            Error::usage(format!("{origin} is not a template that qrspi uses")).hint(
                "name it in a pipeline, give it a built-in file's name (`qrspi init --templates` \
             copies those out), or move it away",
            ),
        );
    }
    Ok((templates, pipelines))
}

/// Whether the file called `name` is a pipeline, or the prompt or template of a step in one.
fn is_used(name: &str, pipelines: &BTreeMap<String, Pipeline>) -> bool {
    let mut steps = pipelines.values().flat_map(Pipeline::all_steps);
    pipelines::name_of(name).is_some()
        || steps.any(|step| {
            name == format!("prompts/{}.md", step.prompt)
                || name == format!("artifacts/{}.md", step.writes)
        })
}

fn own_files(root: &Path) -> Result<Vec<TemplateFile>> {
    let folder = root.join(FOLDER);
    let mut files = Vec::new();
    if !folder.exists() {
        return Ok(files);
    }
    for entry in walkdir::WalkDir::new(&folder)
        .follow_links(true)
        .max_depth(2)
        .sort_by_file_name()
    {
        let entry = entry.context(format_args!("can't read {FOLDER}"))?;
        let as_written = entry
            .path()
            .strip_prefix(&folder)
            .unwrap_or(entry.path())
            .to_string_lossy();
        let name = as_written.to_lowercase();
        let is_hidden = entry.file_name().to_string_lossy().starts_with('.');
        let is_template = name.ends_with(".md") || name.ends_with(".toml");
        if is_template && name != "readme.md" && !is_hidden {
            let text = text::read(entry.path())?.unwrap_or_default();
            files.push(TemplateFile {
                origin: format!("{FOLDER}/{as_written}"),
                name,
                text,
            });
        }
    }
    Ok(files)
}
