//! Which topics `--topic` and `--topic-id` mean.

use anyhow::{Result, anyhow};
use flotilla_base::{Home, TopicId, TopicName, quoted};
use flotilla_proto::v1::TopicSummary;
use regex::Regex;

pub enum Selection {
    All,
    Id(TopicId),
    /// Whatever any of the terms matches.
    Terms {
        text: String,
        terms: Vec<Term>,
    },
}

pub enum Term {
    /// Text that could be a topic's name is never a pattern, so its dots match only dots.
    Name(String),
    /// It matches bare names, which lie in the caller's home.
    InHome(Regex),
    /// It has a `/`, and matches full names.
    Anywhere(Regex),
}

impl Selection {
    /// As in Kafka, an id beats a name unless it is all zeros, and a comma means "or".
    pub fn new(pattern: Option<&str>, id: Option<TopicId>) -> Result<Self> {
        match (id.filter(|id| *id != TopicId::default()), pattern) {
            (Some(id), _) => Ok(Self::Id(id)),
            (None, None) => Ok(Self::All),
            (None, Some(text)) => {
                let pattern = text.replace(' ', "").replace(',', "|");
                let terms = alternatives(&pattern).map(Term::new).collect::<Result<_, _>>();
                let advice = "give a name, or a pattern such as 'orders.*'";
                let terms =
                    terms.map_err(|_| anyhow!("--topic {} is not a regular expression: {advice}", quoted(text)))?;
                Ok(Self::Terms { text: text.to_owned(), terms })
            }
        }
    }

    pub fn includes(&self, topic: &TopicSummary) -> bool {
        match self {
            Self::All => true,
            Self::Id(id) => topic.id == id.to_string(),
            Self::Terms { terms, .. } => terms.iter().any(|term| term.matches(topic)),
        }
    }

    /// The error for having matched nothing, if something was asked for.
    pub fn unmatched(&self) -> Option<anyhow::Error> {
        let wanted = match self {
            Self::All => return None,
            Self::Id(id) => format!("with id {id}"),
            Self::Terms { text, .. } => quoted(text),
        };
        Some(anyhow!("topic {wanted} does not exist: --list shows those that do, and --if-exists allows for none"))
    }
}

impl Term {
    fn new(text: &str) -> Result<Self, regex::Error> {
        if TopicName::parse(text, &Home::default()).is_ok() {
            return Ok(Self::Name(text.to_owned()));
        }
        // It is checked alone first, since a stray bracket could pair with ours and escape the anchors.
        let whole_name = Regex::new(text).and_then(|_| Regex::new(&format!("^(?:{text})$")))?;
        Ok(if text.contains('/') { Self::Anywhere(whole_name) } else { Self::InHome(whole_name) })
    }

    fn matches(&self, TopicSummary { name, full_name, .. }: &TopicSummary) -> bool {
        match self {
            Self::Name(wanted) => wanted == name || wanted == full_name,
            Self::InHome(pattern) => !name.contains('/') && pattern.is_match(name),
            Self::Anywhere(pattern) => pattern.is_match(full_name),
        }
    }
}

/// Splits a pattern at each `|` that is outside all brackets.
fn alternatives(pattern: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_i32;
    pattern.split(move |c| {
        depth += i32::from(matches!(c, '(' | '[')) - i32::from(matches!(c, ')' | ']'));
        c == '|' && depth == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(pattern: &str) -> Vec<&'static str> {
        let selection = Selection::new(Some(pattern), None).unwrap();
        let summary = |name: &str| TopicSummary {
            name: name.into(),
            full_name: if name.contains('/') { name.into() } else { format!("t/p/c/{name}") },
            ..TopicSummary::default()
        };
        let names = ["a", "a.b", "a_b", "b", "acme/p/c/a"];
        names.into_iter().filter(|name| selection.includes(&summary(name))).collect()
    }

    #[test]
    fn a_name_matches_only_itself() {
        assert_eq!(selected("a.b"), ["a.b"]);
        assert_eq!(selected("a.b, b"), ["a.b", "b"]);
        assert_eq!(selected("a.b|b.*"), ["a.b", "b"]);
        assert_eq!(selected("t/p/c/b"), ["b"]);
        assert!(selected("a..").is_empty());
    }

    #[test]
    fn a_pattern_covers_the_whole_name_and_stays_at_home_unless_it_has_a_slash() {
        assert_eq!(selected("a.*"), ["a", "a.b", "a_b"]);
        assert_eq!(selected("(a|b)"), ["a", "b"]);
        assert_eq!(selected("acme/.*"), ["acme/p/c/a"]);
        assert_eq!(selected(".*a,t/p/c/b"), ["a", "b"]);
        assert!(Selection::new(Some("a)|(b"), None).is_err());
    }
}
