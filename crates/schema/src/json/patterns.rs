//! ECMA-262 patterns, for an engine that never backtracks.

/// A pattern as some that a string must match and some that it must not.
#[derive(Default)]
pub struct Pattern {
    pub wanted: Vec<String>,
    pub unwanted: Vec<String>,
}

impl Pattern {
    /// The engine has no look-ahead. But one that follows the opening `^` is a pattern of its own on the same string, and
    /// that is where generators put theirs: `^(?!\.)rest` is `^rest` and not `^\.`.
    pub fn split(pattern: &str) -> Self {
        let (pattern, mut parts) = (with_ascii_word_boundaries(pattern), Self::default());
        let has_alternatives = operators(&pattern).any(|(_, operator, depth)| (operator, depth) == ('|', 0));
        let Some(mut rest) = pattern.strip_prefix('^').filter(|_| !has_alternatives) else {
            return Self { wanted: vec![pattern], unwanted: Vec::new() };
        };
        while rest.starts_with("(?=") || rest.starts_with("(?!") {
            let end = operators(rest).find(|&(_, operator, depth)| (operator, depth) == (')', 0));
            let Some((end, ..)) = end.filter(|(end, ..)| !rest[end + 1..].starts_with(['*', '+', '?', '{'])) else {
                break;
            };
            let list = if rest.starts_with("(?=") { &mut parts.wanted } else { &mut parts.unwanted };
            list.push(format!("^(?:{})", &rest[3..end]));
            rest = &rest[end + 1..];
        }
        parts.wanted.push(format!("^{rest}"));
        parts
    }

    pub fn count(&self) -> usize {
        self.wanted.len() + self.unwanted.len()
    }
}

/// In ECMA-262 only ASCII makes words, whereas the engine would go by Unicode.
pub fn with_ascii_word_boundaries(pattern: &str) -> String {
    let (mut translated, mut copied) = (String::new(), 0);
    for (at, operator, _) in operators(pattern) {
        if operator == '\\' && pattern[at + 1..].starts_with(['b', 'B']) {
            translated += &format!("{}(?-u:{})", &pattern[copied..at], &pattern[at..at + 2]);
            copied = at + 2;
        }
    }
    translated + &pattern[copied..]
}

/// The characters that are neither escaped nor in a class, each with its offset and the number of groups around it.
fn operators(pattern: &str) -> impl Iterator<Item = (usize, char, usize)> {
    let (mut is_escaped, mut in_class, mut depth) = (false, false, 0_usize);
    pattern.char_indices().filter_map(move |(at, character)| {
        let is_operator = !is_escaped && !in_class;
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '[' | ']' => in_class = character == '[',
            '(' if !in_class => {
                depth += 1;
                return Some((at, character, depth - 1));
            }
            ')' if !in_class => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_operator.then_some((at, character, depth))
    })
}
