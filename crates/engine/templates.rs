//! The built-in templates and pipelines, and a repository's own in their place.

use std::collections::BTreeMap;
use std::path::Path;

use include_dir::{Dir, include_dir};
use qrspi_agent::{TemplateFile, Templates};
use qrspi_io::text;
use qrspi_model::{AgentKind, Context, Error, Pipeline, Result};

use crate::pipelines;

pub(crate) const FOLDER: &str = ".qrspi-templates";

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/.qrspi-templates");

pub(crate) fn built_in() -> impl Iterator<Item = TemplateFile> {
    BUILT_IN
        .files()
        .chain(BUILT_IN.dirs().flat_map(Dir::files))
        .map(|file| {
            let name = file.path().to_string_lossy().into_owned();
            TemplateFile {
                origin: format!("the built-in {name}"),
                name,
                text: String::from_utf8_lossy(file.contents()).into(),
            }
        })
}

/// The templates and pipelines for the checkout at `root`, whose config names `agent`.
pub(crate) fn load(
    root: &Path,
    agent: AgentKind,
) -> Result<(Templates, BTreeMap<String, Pipeline>)> {
    let own = own_files(root)?;
    let added: Vec<_> = own
        .iter()
        .filter(|file| BUILT_IN.get_file(&file.name).is_none())
        .map(|file| (file.name.clone(), file.origin.clone()))
        .collect();
    let all: BTreeMap<_, _> = built_in()
        .chain(own)
        .map(|file| (file.name.clone(), file))
        .collect();
    let (pipeline_files, files): (Vec<_>, Vec<_>) = all
        .into_values()
        .partition(|file| pipelines::name_of(&file.name).is_some());

    let templates = Templates::load(files)?;
    let parsed = pipeline_files.iter().map(|file| {
        pipelines::parse(file, &templates, agent).map(|pipeline| (pipeline.name.clone(), pipeline))
    });
    let pipelines = parsed.collect::<Result<BTreeMap<_, _>>>()?;

    // A file with a slip in its name would otherwise be passed over in silence.
    let is_used = |name: &str| {
        let mut steps = pipelines.values().flat_map(Pipeline::all_steps);
        pipelines::name_of(name).is_some()
            || steps.any(|step| {
                [
                    format!("prompts/{}.md", step.prompt),
                    format!("artifacts/{}.md", step.writes),
                ]
                .iter()
                .any(|own| own == name)
            })
    };
    match added.iter().find(|(name, _)| !is_used(name)) {
        Some((_, origin)) => Err(Error::usage(format!("{origin} is not a template that qrspi uses"))
            .hint("name it in a pipeline, give it a built-in file's name (`qrspi init --templates` copies those out), or move it away")),
        None => Ok((templates, pipelines)),
    }
}

fn own_files(root: &Path) -> Result<Vec<TemplateFile>> {
    let folder = root.join(FOLDER);
    let mut files = Vec::new();
    let entries = walkdir::WalkDir::new(&folder)
        .follow_links(true)
        .max_depth(2)
        .sort_by_file_name();
    for entry in entries.into_iter().filter(|_| folder.exists()) {
        let entry = entry.context(format_args!("can't read {FOLDER}"))?;
        let as_written = entry
            .path()
            .strip_prefix(&folder)
            .unwrap_or(entry.path())
            .to_string_lossy();
        let name = as_written.to_lowercase();
        let is_hidden = entry.file_name().to_string_lossy().starts_with('.');
        if (name.ends_with(".md") || name.ends_with(".toml")) && name != "readme.md" && !is_hidden {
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
