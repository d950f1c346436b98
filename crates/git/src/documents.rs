//! A JSON document with a format version, kept as a chain of commits.

use qrspi_model::{Context, Error, Oid, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Objects;

/// One kind of document.
pub struct Format {
    /// The name of its file in the commit's tree.
    pub file: &'static str,
    /// The newest `version` that this release reads.
    pub version: u32,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Objects<'_> {
    /// Reads the document in `commit`. `what` names it in errors.
    pub fn read_document<T: DeserializeOwned>(
        &self,
        format: &Format,
        commit: &Oid,
        what: &str,
    ) -> Result<T> {
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::failed(format!("{what} is damaged"))
                .because(cause)
                .hint(format!(
                    "`git log --first-parent {commit}` shows its earlier versions; \
                 point its ref at a sound one"
                ))
        };
        let bytes = self
            .file(commit, format.file)?
            .ok_or_else(|| damaged(&format_args!("it has no {}", format.file)))?;
        let Versioned { version } =
            serde_json::from_slice(&bytes).map_err(|error| damaged(&error))?;
        if version > format.version {
            return Err(
                Error::failed(format!("{what} was written by a newer qrspi"))
                    .because(format!(
                        "it has format {version}, and this release reads up to {}",
                        format.version
                    ))
                    .hint("upgrade qrspi"),
            );
        }
        serde_json::from_slice(&bytes).map_err(|error| damaged(&error))
    }

    /// Writes a document's next version. The first of `parents` is its last version; the rest are
    /// only kept reachable.
    pub fn write_document(
        &self,
        format: &Format,
        document: &impl Serialize,
        parents: &[Oid],
        message: &str,
    ) -> Result<Oid> {
        let mut json = serde_json::to_vec_pretty(document)
            .context(format_args!("can't write {}", format.file))?;
        json.push(b'\n');
        self.record(
            &self.with_files(None, [(format.file, Some(&json[..]))])?,
            parents,
            message,
        )
    }
}
