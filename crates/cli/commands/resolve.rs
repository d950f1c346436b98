use std::io::Read;
use std::path::PathBuf;

use qrspi::model::{Context, Decision, Error, Result, Snapshot};

use crate::context::App;
use crate::ui::json;

/// Room for thousands of comments.
const MAX_SNAPSHOT_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The snapshot; if none, or -, standard input
    file: Option<PathBuf>,
    /// Instead, print the JSON Schema of a snapshot and of a decision
    #[arg(long, conflicts_with = "file")]
    schema: bool,
}

/// What `qrspi resolve` reads, and what it prints.
#[derive(schemars::JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Resolve {
    input: Snapshot,
    output: Decision,
}

pub fn run(app: &App, args: &Args) -> Result<()> {
    if args.schema {
        json::pretty(&schemars::schema_for!(Resolve));
        return Ok(());
    }
    let source: Box<dyn Read> = match args.file.as_ref().filter(|file| file.as_os_str() != "-") {
        Some(file) => Box::new(std::fs::File::open(app.dir.join(file)).map_err(|why| {
            Error::usage(format!("can't read {}", file.display()))
                .because(why)
                .hint("check the path")
        })?),
        None => Box::new(std::io::stdin()),
    };
    let mut bytes = Vec::new();
    source
        .take(MAX_SNAPSHOT_BYTES + 1)
        .read_to_end(&mut bytes)
        .context("can't read the snapshot")?;
    let unfit = |why: String| {
        Error::usage("the input is not a snapshot")
            .because(why)
            .hint("`qrspi status TICKET --snapshot` prints one")
    };
    if bytes.len() as u64 > MAX_SNAPSHOT_BYTES {
        return Err(unfit(format!(
            "it is over the limit of {} MiB",
            MAX_SNAPSHOT_BYTES >> 20
        )));
    }
    let snapshot: Snapshot = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|error| unfit(error.to_string()))?;
    json::pretty(&qrspi::resolve(&snapshot));
    Ok(())
}
