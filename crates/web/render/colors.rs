//! Highlights a file's syntax. The browser asks for each file as it comes into view, so that a long
//! diff shows at once.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use qrspi::model::{Oid, Result};
use qrspi::{Engine, FileVersion};
use serde::Deserialize;
use two_face::re_exports::syntect::easy::ScopeRegionIterator;
use two_face::re_exports::syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

const MAX_FILE_BYTES: u64 = 512 << 10;
const MAX_LINE_BYTES: usize = 2_000;

/// The lines that are not reached in this time stay plain.
const TIME_LIMIT: Duration = Duration::from_secs(3);

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The style sheet's class for each kind of scope. The first that fits counts.
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "remark"),
        ("string", "string"),
        ("constant", "constant"),
        ("keyword.operator", ""),
        ("keyword", "keyword"),
        ("storage", "keyword"),
        ("entity.name", "symbol"),
        ("support", "symbol"),
        ("variable.function", "symbol"),
    ];
    let parse = |(scope, class)| (Scope::new(scope).expect("the scope is sound"), class);
    classes.map(parse).into()
});

#[derive(Deserialize)]
pub struct File {
    path: String,
    id: Oid,
}

/// The pieces of one line, each with its class.
type Line = Vec<(&'static str, String)>;

pub fn of(engine: &Engine, File { path, id }: File) -> Result<Vec<Line>> {
    let by_name = |name: &OsStr| SYNTAXES.find_syntax_by_extension(name.to_str()?);
    let names = [Path::new(&path).file_name(), Path::new(&path).extension()];
    let Some(syntax) = names.into_iter().flatten().find_map(by_name) else {
        return Ok(Vec::new());
    };
    let mode = String::new();
    let content = engine.content(&FileVersion { path, mode, id }, MAX_FILE_BYTES)?;
    let content = content.unwrap_or_default();

    let started = Instant::now();
    let mut parser = ParseState::new(syntax);
    let mut scopes = ScopeStack::new();
    let text = String::from_utf8_lossy(&content);
    let lines = text
        .split_inclusive('\n')
        .take_while(|line| line.len() <= MAX_LINE_BYTES && started.elapsed() < TIME_LIMIT)
        .map_while(|line| highlight(line, &mut parser, &mut scopes));
    Ok(lines.collect())
}

fn highlight(line: &str, parser: &mut ParseState, scopes: &mut ScopeStack) -> Option<Line> {
    let operations = parser.parse_line(line, &SYNTAXES).ok()?;
    let mut pieces = Line::new();
    for (text, operation) in ScopeRegionIterator::new(&operations, line) {
        scopes.apply(operation).ok()?;
        let text = text.trim_end_matches(['\r', '\n']);
        let fits = |(kind, _): &&(Scope, _)| scopes.scopes.iter().any(|it| kind.is_prefix_of(*it));
        let class = CLASSES.iter().find(fits).map_or("", |(_, class)| class);
        match pieces.last_mut() {
            Some((last, so_far)) if *last == class => so_far.push_str(text),
            _ if text.is_empty() => {}
            _ => pieces.push((class, text.into())),
        }
    }
    Some(pieces)
}
