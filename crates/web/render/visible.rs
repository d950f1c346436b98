//! Spells out what would hide or reorder what a reviewer reads.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A character that is not drawn. An emoji is matched first, with the marks that are part of it.
static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
    let emoji = r"\p{Extended_Pictographic}\p{Emoji_Modifier}?\x{FE0F}?";
    let hidden = r"[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cf}\p{Zl}\p{Zp}--[\t\n]]";
    Regex::new(&format!(r"{emoji}(?:\x{{200D}}{emoji})*|({hidden})")).expect("a valid pattern")
});

pub fn visible(text: &str) -> Cow<'_, str> {
    HIDDEN.replace_all(text, |found: &Captures<'_>| match found.get(1) {
        Some(hidden) => hidden.as_str().chars().map(spelled).collect(),
        None => found[0].to_owned(),
    })
}

/// For a name, in which a line break or a tab would pass for a space.
pub fn visible_name(name: &str) -> String {
    let name = visible(name).replace('\n', &spelled('\n'));
    name.replace('\t', &spelled('\t'))
}

/// Spells out the bytes that are not UTF-8 too, so that no two lines look alike.
pub fn visible_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(&visible(chunk.valid()));
        text.extend(chunk.invalid().iter().map(|it| format!("⟨0x{it:02X}⟩")));
    }
    text
}

fn spelled(character: char) -> String {
    format!("⟨U+{:04X}⟩", u32::from(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_drawn_is_spelled_out_unless_it_is_part_of_an_emoji() {
        let hidden = "\u{AD}\u{61C}\u{200D}\u{200F}\u{2062}\u{3164}\u{FE0F}\u{E0041}\u{E0100}\r";
        for character in hidden.chars() {
            let shown = visible(&format!("a{character}")).into_owned();
            assert_eq!(shown, format!("a{}", spelled(character)));
        }
        let drawn = "é\t\u{26A0}\u{FE0F} \u{1F469}\u{200D}\u{1F4BB}\n";
        assert_eq!(visible(drawn), drawn);
        assert_eq!(
            visible("\u{26A0}\u{FE0F}\u{FE01}"),
            "\u{26A0}\u{FE0F}⟨U+FE01⟩"
        );
        assert_eq!(visible_bytes(b"caf\xE9\xFF"), "caf⟨0xE9⟩⟨0xFF⟩");
        assert_eq!(visible_name("a\nb"), "a⟨U+000A⟩b");
    }
}
