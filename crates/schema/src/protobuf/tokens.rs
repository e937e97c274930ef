//! The tokens of a `.proto` text, for the little that must be known of it before it is parsed.

use std::iter;

/// Each word, quoted string and sign, with the position of its first byte. Comments and spaces are left out.
pub fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut at = 0;
    iter::from_fn(move || {
        loop {
            let (start, rest) = (at, &text[at..]);
            let first = rest.chars().next()?;
            let through =
                |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |it| from + it + end.len());
            let (bytes, is_token) = match first {
                _ if rest.starts_with("//") || first == '#' => (through(1, "\n"), false),
                _ if rest.starts_with("/*") => (through(2, "*/"), false),
                '"' | '\'' => (string_bytes(rest, first), true),
                _ if is_in_word(first) => (rest.find(|it| !is_in_word(it)).unwrap_or(rest.len()), true),
                _ => (first.len_utf8(), !first.is_whitespace()),
            };
            at += bytes;
            if is_token {
                return Some((start, &rest[..bytes]));
            }
        }
    })
}

/// A dotted name is one word.
pub fn is_in_word(next: char) -> bool {
    next.is_ascii_alphanumeric() || matches!(next, '_' | '.')
}

fn string_bytes(text: &str, quote: char) -> usize {
    let mut chars = text[1..].chars();
    while let Some(next) = chars.next().filter(|it| *it != quote) {
        if next == '\\' {
            chars.next();
        }
    }
    text.len() - chars.as_str().len()
}
