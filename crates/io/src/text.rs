//! Turns files as people and models save them into text, and cuts text down to size.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use qrspi_model::{Context, Error, Result};

/// The most that a ticket, config file, template, artifact or reply may hold.
pub const MAX_TEXT_BYTES: usize = 1 << 20;

/// Decodes UTF-8, or UTF-16 with a byte-order mark, and makes every line end in LF alone.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() > MAX_TEXT_BYTES {
        return Err(format!(
            "it is over the limit of {} MiB",
            MAX_TEXT_BYTES >> 20
        ));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        return Err("it is not UTF-8 text".into());
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Reads a file up to just past the limit, so that a huge one is refused quickly. `None` if there
/// is no such file.
pub fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>> {
    let cant_read = format!("can't read {}", path.display());
    let file = match File::open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        opened => opened.context(&cant_read)?,
    };
    let mut bytes = Vec::new();
    file.take(MAX_TEXT_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .context(&cant_read)?;
    Ok(Some(bytes))
}

/// Reads a file that a person wrote. `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    let Some(bytes) = read_bytes(path)? else {
        return Ok(None);
    };
    let text = decode(&bytes).map_err(|why| {
        Error::usage(format!("can't read {}", path.display()))
            .because(why)
            .hint("save it as UTF-8 text of under 1 MiB")
    })?;
    Ok(Some(text))
}

/// The start of `text`, at most about `limit` bytes of it, saying so if any is left out.
pub fn head(text: &str, limit: usize) -> String {
    let (kept, left_out) = text.split_at(text.floor_char_boundary(limit));
    if left_out.is_empty() {
        return text.to_owned();
    }
    format!("{kept}\n[{} more bytes left out]", left_out.len())
}

/// The end of `text`, at most about `limit` bytes of it, saying so if any is left out.
pub fn tail(text: &str, limit: usize) -> String {
    let start = text.ceil_char_boundary(text.len().saturating_sub(limit));
    if start == 0 {
        return text.to_owned();
    }
    format!("[earlier output left out]\n{}", &text[start..])
}

/// `text` on one line, cut to `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// `text` as a Markdown code block that nothing in it can end.
pub fn fenced(text: &str) -> String {
    let backtick_runs = text.split(|c| c != '`');
    let longest_run = backtick_runs.map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}text\n{}\n{fence}", text.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_saves_read_as_the_clean_file() {
        let utf16: Vec<u8> = [0xff, 0xfe]
            .into_iter()
            .chain("é\r\nb".encode_utf16().flat_map(u16::to_le_bytes))
            .collect();
        for bytes in ["é\nb".as_bytes(), "\u{feff}é\r\nb".as_bytes(), &utf16] {
            assert_eq!(decode(bytes).unwrap(), "é\nb");
        }
        assert_eq!(decode(b"caf\xe9").unwrap_err(), "it is not UTF-8 text");
    }

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(head("ééé", 3), "é\n[4 more bytes left out]");
        assert_eq!(tail("ééé", 3), "[earlier output left out]\né");
    }

    #[test]
    fn a_fence_outlasts_the_fences_in_it() {
        assert_eq!(fenced("a\n```\nb"), "````text\na\n```\nb\n````");
    }
}
