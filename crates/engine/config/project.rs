//! Everything that a repository's own files set: its config, templates and pipelines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use qrspi_agent::Templates;
use qrspi_model::{Error, Pipeline, Policy, Result};

use super::file::Config;
use super::templates;

const DEFAULT_PIPELINE: &str = "qrspi";

pub(crate) struct Project {
    /// The top of the checkout that it was read from.
    pub checkout: PathBuf,
    pub config: Config,
    pub policy: Policy,
    pub templates: Templates,
    pipelines: BTreeMap<String, Pipeline>,
    /// The pipeline that the host has chosen for new tickets, over their labels and the config.
    pub chosen_pipeline: Option<String>,
}

impl Project {
    /// Reads the templates and pipelines of `checkout`, and checks that the named pipelines exist.
    pub fn load(checkout: &Path, config: Config, chosen_pipeline: Option<String>) -> Result<Self> {
        let (templates, pipelines) = templates::load(checkout, config.agent.kind())?;
        let project = Self {
            checkout: checkout.into(),
            policy: config.policy(),
            config,
            templates,
            pipelines,
            chosen_pipeline,
        };
        for name in project
            .chosen_pipeline
            .iter()
            .chain(&project.config.pipeline)
        {
            project.pipeline(name)?;
        }
        Ok(project)
    }

    /// The pipeline that a ticket begins with: the host's choice, else the one that a
    /// `pipeline:NAME` label names, else the config's.
    pub fn pipeline_for(&self, labels: &[String]) -> Result<Pipeline> {
        let named_by = |label: &String| {
            Some(
                label
                    .to_lowercase()
                    .strip_prefix("pipeline:")?
                    .trim()
                    .to_owned(),
            )
        };
        let labelled = labels.iter().find_map(named_by);
        let choices = [&self.chosen_pipeline, &labelled, &self.config.pipeline];
        let name = choices.into_iter().find_map(Option::as_deref);
        self.pipeline(name.unwrap_or(DEFAULT_PIPELINE)).cloned()
    }

    pub fn pipeline(&self, name: &str) -> Result<&Pipeline> {
        self.pipelines.get(&name.to_lowercase()).ok_or_else(|| {
            let known: Vec<_> = self.pipelines.keys().map(String::as_str).collect();
            Error::usage(format!("there is no pipeline called {name:?}"))
                .hint(format!("there are {}", known.join(", ")))
        })
    }
}
