//! The pattern that the last part of a tenant's new topic names must match.

use flotilla_base::{
    ErrorKind, Home, Result, TopicName,
    limits::{MAX_CONVENTION_BYTES, MAX_TOPIC_NAME_BYTES},
    quoted,
};
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{Class, Hir, HirKind};
use serde::{Deserialize, Serialize};

const STANDARD: &str = "standard";
const TYPES: [&str; 8] = ["logging", "queuing", "tracking", "etl", "db", "streaming", "push", "user"];
const FORMATS: [&str; 6] = ["avro", "json", "text", "protobuf", "csv", "log"];
/// What a name may hold, in the order in which an example prefers it.
const ALPHABET: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ1234567890-_.";
/// Every node compiles the pattern for each topic that is created.
const MAX_COMPILED_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Convention {
    /// `<type>.<dataset>.<format>`.
    Standard,
    /// It must match the whole of the last part.
    Pattern { regex: String, example: String },
}

impl Convention {
    /// Reads `standard`, or a regular expression.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.eq_ignore_ascii_case(STANDARD) {
            return Ok(Self::Standard);
        }
        let refuse =
            |why: &str| ErrorKind::InvalidRequest.with(format!("the naming convention {} {why}", quoted(text)));
        if text.len() > MAX_CONVENTION_BYTES || !text.is_ascii() || text.contains(char::is_control) {
            return Err(refuse(&format!("must be one line of up to {MAX_CONVENTION_BYTES} ASCII characters")));
        }
        // Most likely a slip for the word, and of no use as a pattern.
        if text.chars().all(|c| ALPHABET.contains(c)) {
            return Err(refuse(&format!(
                "is a single name: write {STANDARD}, or a regular expression such as team-.+"
            )));
        }
        let tree =
            regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build().parse(text).map_err(|error| {
                let message = error.to_string();
                let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
                refuse(&format!("is neither {STANDARD} nor a regular expression: {cause}"))
            })?;
        let whole = compile(text).ok_or_else(|| refuse("is too complex: simplify it"))?;
        let is_valid =
            |name: &String| whole.is_match(name.as_bytes()) && TopicName::parse(name, &Home::default()).is_ok();
        let example = [3, 1, 0].into_iter().filter_map(|repeats| sample(&tree, repeats, 0)).find(is_valid);
        let example = example.ok_or_else(|| {
            refuse("seems to match no name: it is for the last part, which has letters, digits, '.', '_' and '-'")
        })?;
        Ok(Self::Pattern { regex: text.to_owned(), example })
    }

    /// As it was given.
    pub fn text(&self) -> &str {
        match self {
            Self::Standard => STANDARD,
            Self::Pattern { regex, .. } => regex,
        }
    }

    pub fn example(&self) -> &str {
        match self {
            Self::Standard => "tracking.orders.json",
            Self::Pattern { example, .. } => example,
        }
    }

    pub(crate) fn check(&self, name: &TopicName) -> Result<()> {
        let rule = match self {
            Self::Standard if is_standard(name.last_part()) => return Ok(()),
            Self::Standard => format!(
                "be <type>.<dataset>.<format>, with type one of {}, and format one of {}",
                TYPES.join(", "),
                FORMATS.join(", ")
            ),
            Self::Pattern { regex, .. }
                if compile(regex).is_some_and(|it| it.is_match(name.last_part().as_bytes())) =>
            {
                return Ok(());
            }
            Self::Pattern { regex, .. } => format!("match {regex}"),
        };
        Err(ErrorKind::InvalidName.with(format!(
            "topic {name} breaks the naming convention of tenant {}: its last part must {rule}. A valid example is {}",
            name.tenant(),
            self.example()
        )))
    }
}

fn is_standard(name: &str) -> bool {
    matches!(*name.split('.').collect::<Vec<_>>(),
        [kind, dataset, format] if TYPES.contains(&kind) && !dataset.is_empty() && FORMATS.contains(&format))
}

/// Names are ASCII, and Unicode's classes would make `\w{1,64}` too large.
fn compile(regex: &str) -> Option<Regex> {
    RegexBuilder::new(&format!("^(?:{regex})$")).unicode(false).size_limit(MAX_COMPILED_BYTES).build().ok()
}

/// A text that is likely to match, in which a class repeats about `repeats` times. `nth` varies the characters.
fn sample(tree: &Hir, repeats: u32, nth: usize) -> Option<String> {
    let text = match tree.kind() {
        HirKind::Empty | HirKind::Look(_) => String::new(),
        HirKind::Literal(literal) => {
            String::from_utf8(literal.0.to_vec()).ok().filter(|text| text.chars().all(|c| ALPHABET.contains(c)))?
        }
        HirKind::Class(class) => ALPHABET.chars().filter(|c| has(class, *c)).cycle().nth(nth)?.into(),
        HirKind::Capture(group) => sample(&group.sub, repeats, nth)?,
        HirKind::Concat(parts) => parts.iter().map(|part| sample(part, repeats, 0)).collect::<Option<_>>()?,
        HirKind::Alternation(choices) => choices.iter().find_map(|choice| sample(choice, repeats, nth))?,
        HirKind::Repetition(repetition) => {
            let is_class = matches!(repetition.sub.kind(), HirKind::Class(_));
            let wanted = if is_class { repeats } else { repeats.min(1) };
            let times = wanted.min(repetition.max.unwrap_or(u32::MAX)).max(repetition.min) as usize;
            match times.min(MAX_TOPIC_NAME_BYTES + 1) {
                0 => String::new(),
                times if is_class => {
                    (0..times).map(|nth| sample(&repetition.sub, repeats, nth)).collect::<Option<_>>()?
                }
                times => sample(&repetition.sub, repeats, 0)?.repeat(times),
            }
        }
    };
    (text.len() <= MAX_TOPIC_NAME_BYTES).then_some(text)
}

fn has(class: &Class, c: char) -> bool {
    match class {
        Class::Unicode(class) => class.iter().any(|range| (range.start()..=range.end()).contains(&c)),
        Class::Bytes(class) => class.iter().any(|range| (range.start()..=range.end()).contains(&(c as u8))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::tests::name;

    #[test]
    fn the_standard_is_type_dataset_format() {
        let standard = Convention::parse(" Standard ").unwrap();
        for valid in [standard.example(), "db.user_accounts-2.avro"] {
            assert_eq!(standard.check(&name(valid)), Ok(()));
        }
        for invalid in ["orders", "db..avro", "db.a.b.avro", "mail.a.avro", "db.a.xml", "DB.a.avro"] {
            assert!(standard.check(&name(invalid)).unwrap_err().message.ends_with("tracking.orders.json"));
        }
    }

    #[test]
    fn a_pattern_matches_whole_names_and_has_an_example() {
        for (regex, example) in [
            (r"^(raw|clean)\.[a-z]+\.v\d{1,2}$", "raw.abc.v12"),
            (r"team-.*", "team-abc"),
            (r"\w{5,64}(-dlq)?", "abcde-dlq"),
            (r"a b|c", "c"),
        ] {
            let convention = Convention::parse(regex).unwrap();
            assert_eq!(convention.example(), example);
            assert_eq!(convention.check(&name(example)), Ok(()));
            assert_eq!(convention.check(&name(&format!("x.{example}"))).unwrap_err().kind, ErrorKind::InvalidName);
        }
    }

    #[test]
    fn a_pattern_that_is_of_no_use_is_refused() {
        for (regex, why) in [
            ("a)|(b", "unopened group"),
            ("acme/.*", "match no name"),
            ("a{250}", "match no name"),
            ("((a{1,999}){1,999}){1,999}", "too complex"),
            ("a\nb", "one line"),
            ("standrad", "write standard"),
        ] {
            let error = Convention::parse(regex).unwrap_err();
            assert!(error.message.contains(why), "{error}");
        }
    }
}
