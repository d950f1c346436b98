//! Lays out a change as rows, a page at a time.

use std::time::{Duration, Instant};

use qrspi::model::{Oid, Result};
use qrspi::{Engine, FileChange, FileVersion};
use serde::Serialize;
use similar::{Algorithm, ChangeTag, capture_diff_slices_deadline, group_diff_ops};

use super::visible::{visible_bytes, visible_name};

/// How many rows a page has. A long row counts as several, and so does a file's heading.
const PAGE_ROWS: usize = 8_000;
const ROW_BYTES: usize = 200;
const HEADING_ROWS: usize = 6;

const MAX_FILE_BYTES: u64 = 4 << 20;
const CONTEXT_LINES: usize = 3;

/// After this long, a file gets a diff that is right but not the shortest.
const DIFF_TIME: Duration = Duration::from_secs(2);

const PLAIN_FILE: &str = "100644";
const SUBMODULE: &str = "160000";

#[derive(Serialize)]
pub struct DiffPage<'a> {
    files: Vec<File<'a>>,
    /// How many files the whole change has.
    file_count: usize,
    number: usize,
    has_more: bool,
}

#[derive(Serialize)]
struct File<'a> {
    path: &'a str,
    name: String,
    /// Whether a thread can be put on its lines. A deleted file has none, and a name that had to
    /// be escaped names no file.
    takes_threads: bool,
    /// What happened to it, besides its lines.
    notes: Vec<String>,
    before: Option<&'a Oid>,
    after: Option<&'a Oid>,
    added: usize,
    removed: usize,
    rows: Vec<Row>,
}

/// Its kind; its line before and after; the line that a comment on it goes to; and its text. A line
/// that there is not is 0.
#[derive(Serialize)]
struct Row(&'static str, usize, usize, usize, String);

/// The page of `changes` with this `number`, counted from 1; or the last, if there are fewer.
pub fn page<'a>(engine: &Engine, changes: &'a [FileChange], number: usize) -> Result<DiffPage<'a>> {
    let number = number.max(1);
    let mut used = 0;
    let mut page_of_next = |rows: usize| {
        used += rows;
        (used - rows) / PAGE_ROWS + 1
    };
    let mut page = DiffPage {
        files: Vec::new(),
        file_count: changes.len(),
        number,
        has_more: false,
    };
    for change in changes {
        let first_page = page_of_next(HEADING_ROWS);
        if first_page > number {
            page.has_more = true;
            break;
        }
        let mut file = read(engine, change)?;
        file.rows.retain(|row| {
            let its_page = page_of_next((1 + row.4.len() / ROW_BYTES).min(PAGE_ROWS));
            page.has_more |= its_page > number;
            its_page == number
        });
        if first_page < number {
            file.notes.push("continued".into());
        }
        if first_page == number || !file.rows.is_empty() {
            page.files.push(file);
        }
    }
    let last = used.div_ceil(PAGE_ROWS).max(1);
    if number > last && !page.has_more {
        return self::page(engine, changes, last);
    }
    Ok(page)
}

fn read<'a>(engine: &Engine, change: &'a FileChange) -> Result<File<'a>> {
    let is_escaped = |it: char| it == '\\' || it.is_control();
    let mut file = File {
        path: change.path(),
        name: visible_name(change.path()),
        takes_threads: !change.path().contains(is_escaped),
        notes: notes_on(change),
        before: change.before.as_ref().map(|it| &it.id),
        after: change.after.as_ref().map(|it| &it.id),
        added: 0,
        removed: 0,
        rows: Vec::new(),
    };
    let content = |version: &Option<FileVersion>| match version {
        None => Ok(Some(Vec::new())),
        Some(it) if it.mode == SUBMODULE => Ok(Some(format!("submodule at {}\n", it.id).into())),
        Some(it) => engine.content(it, MAX_FILE_BYTES),
    };
    match (content(&change.before)?, content(&change.after)?) {
        (Some(old), Some(new)) if old.contains(&0) || new.contains(&0) => {
            let sizes = format!("binary, from {} to {} bytes", old.len(), new.len());
            file.notes.push(sizes);
        }
        (Some(old), Some(new)) => file.add_rows(&old, &new),
        _ => {
            let limit = MAX_FILE_BYTES >> 20;
            let note = format!("over {limit} MiB and not shown; `qrspi show` prints it");
            file.notes.push(note);
        }
    }
    Ok(file)
}

fn notes_on(change: &FileChange) -> Vec<String> {
    let mut notes = Vec::new();
    match (&change.before, &change.after) {
        (None, _) => notes.push("new".into()),
        (_, None) => notes.push("deleted".into()),
        (Some(old), Some(new)) if old.path != new.path => {
            notes.push(format!("was {}", visible_name(&old.path)))
        }
        _ => {}
    }
    let old_mode = change.before.as_ref().map_or(PLAIN_FILE, |it| &it.mode);
    if let Some(new) = change.after.as_ref().filter(|new| new.mode != old_mode) {
        let kind = match new.mode.as_str() {
            "100755" => "executable",
            "120000" => "a symbolic link",
            SUBMODULE => "a submodule",
            _ => "now a plain file",
        };
        notes.push(kind.into());
    }
    notes
}

impl File<'_> {
    fn add_rows(&mut self, old: &[u8], new: &[u8]) {
        // Only a line feed ends a line, as for git and the forges.
        let [old, new] = [old, new].map(|it| Vec::from_iter(it.split_inclusive(|b| *b == b'\n')));
        let all_end_in_crlf = |lines: &[&[u8]]| {
            let mut ended = lines.iter().filter(|line| line.ends_with(b"\n"));
            ended.all(|line| line.ends_with(b"\r\n"))
        };
        let is_crlf = all_end_in_crlf(&old) && all_end_in_crlf(&new);
        let ending: &[u8] = if is_crlf { b"\r\n" } else { b"\n" };
        self.takes_threads &= !new.is_empty();
        let deadline = Some(Instant::now() + DIFF_TIME);
        let operations = capture_diff_slices_deadline(Algorithm::Patience, &old, &new, deadline);
        for hunk in group_diff_ops(operations, CONTEXT_LINES) {
            if hunk.first().is_some_and(|it| it.new_range().start > 0) {
                self.rows.push(Row("gap", 0, 0, 0, String::new()));
            }
            for operation in &hunk {
                let nearest = (operation.new_range().start + 1).min(new.len());
                for line in operation.iter_changes(&old, &new) {
                    let numbers = [line.old_index(), line.new_index()];
                    let [before, after] = numbers.map(|it| it.map_or(0, |index| index + 1));
                    let (kind, commented) = match line.tag() {
                        ChangeTag::Equal => ("same", after),
                        ChangeTag::Insert => ("added", after),
                        ChangeTag::Delete if new.is_empty() => ("removed", before),
                        ChangeTag::Delete => ("removed", nearest),
                    };
                    self.added += usize::from(before == 0);
                    self.removed += usize::from(after == 0);
                    let text = match line.value().strip_suffix(ending) {
                        Some(text) => visible_bytes(text),
                        None => format!("{} ⟨no line end⟩", visible_bytes(line.value())),
                    };
                    self.rows.push(Row(kind, before, after, commented, text));
                }
            }
        }
    }
}
