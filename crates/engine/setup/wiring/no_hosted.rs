//! Takes the place of `hosted.rs` in a build without the `hosted` feature.

use std::sync::Arc;

use qrspi_model::{Error, Result, Tracker};

use super::{Host, Hosted};
use crate::config::Config;
use crate::config::{CONFIG_PATH, ForgeKind};

/// This build can't tell a hosted forge's address, so a remote is taken for a plain one only if the
/// config says so.
pub(crate) fn hosted_forge(
    _: &Host,
    config: &Config,
    remote_urls: &[String],
) -> Result<Option<Hosted>> {
    match config.forge.kind {
        Some(ForgeKind::Local) => Ok(None),
        None if remote_urls.is_empty() => Ok(None),
        _ => Err(
            Error::usage("this build of qrspi has no hosted forges").hint(
                "enable its `hosted` feature, give it a forge of your own, or set \
             `forge.kind = \"local\"`",
            ),
        ),
    }
}

pub(crate) fn identify_forge(_: &Host, _: &[String]) -> Result<Option<ForgeKind>> {
    Ok(None)
}

pub(super) fn tracker(
    name: &str,
    _: &Host,
    _: &Config,
    _: Option<&Hosted>,
) -> Result<Arc<dyn Tracker>> {
    let message = format!("{CONFIG_PATH}: this build of qrspi has no {name:?} tracker");
    Err(Error::usage(message).hint("enable its `hosted` feature"))
}
