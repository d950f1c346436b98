//! Spells out the characters that would hide or reorder what a reviewer reads.

use std::borrow::Cow;

pub fn visible(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hidden) {
        return text.into();
    }
    let spell = |c: char| {
        if is_hidden(c) {
            format!("⟨U+{:04X}⟩", u32::from(c))
        } else {
            c.into()
        }
    };
    text.chars().map(spell).collect()
}

fn is_hidden(c: char) -> bool {
    match c {
        '\t' | '\n' => false,
        // Marks of direction, characters of no width, and tags, which a model reads as letters.
        '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => true,
        '\u{200B}' | '\u{2060}' | '\u{2028}' | '\u{2029}' | '\u{FEFF}' => true,
        '\u{E0000}'..='\u{E007F}' => true,
        _ => c.is_control(),
    }
}
