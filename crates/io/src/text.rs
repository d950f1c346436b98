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

/// Reads up to just past the limit of a file, so that a huge one is refused quickly. `None` if there is none.
pub fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    match File::open(path)
        .and_then(|file| file.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes))
    {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        other => other
            .map(|_| Some(bytes))
            .context(format_args!("can't read {}", path.display())),
    }
}

/// Reads a file that a person wrote. `None` if there is none.
pub fn read(path: &Path) -> Result<Option<String>> {
    let unreadable = |why| {
        Error::usage(format!("can't read {}", path.display()))
            .because(why)
            .hint("save it as UTF-8 text of under 1 MiB")
    };
    read_bytes(path)?
        .map(|bytes| decode(&bytes).map_err(unreadable))
        .transpose()
}

/// The start of `text`, at most about `limit` bytes of it, saying so if any is left out.
pub fn head(text: &str, limit: usize) -> String {
    match text.floor_char_boundary(limit) {
        end if end == text.len() => text.to_owned(),
        end => format!(
            "{}\n[{} more bytes left out]",
            &text[..end],
            text.len() - end
        ),
    }
}

/// The end of `text`, at most about `limit` bytes of it, saying so if any is left out.
pub fn tail(text: &str, limit: usize) -> String {
    match text.ceil_char_boundary(text.len().saturating_sub(limit)) {
        0 => text.to_owned(),
        start => format!("[earlier output left out]\n{}", &text[start..]),
    }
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
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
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
