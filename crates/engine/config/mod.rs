//! `.qrspi/config.toml`. Every key is optional, and none holds a secret.

mod file;
mod pipelines;
mod project;
mod sections;
pub(crate) mod templates;
pub(crate) mod toml_file;

pub use self::file::{CONFIG_PATH, Config};
pub(crate) use self::project::Project;
pub use self::sections::{
    AgentConfig, BudgetConfig, ForgeConfig, ForgeKind, Limits, Period, SandboxConfig, SandboxMode,
    StatusNames, TrackerConfig, TrackerKind, WatchConfig,
};
