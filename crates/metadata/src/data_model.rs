//! The schemas that a topic's values must fit, version by version.
//!
//! Only their text is known here. The node that takes a request has compiled it, and compared it with those that are kept.

use std::{collections::BTreeSet, fmt, ops::Range, str::FromStr, sync::Arc};

use flotilla_base::{
    Error, ErrorKind, Offset, Result, TopicId, TopicName,
    limits::{MAX_FIELD_NAME_BYTES, MAX_SCHEMA_BYTES, MAX_SCHEMA_VERSIONS, MAX_TOPIC_SCHEMA_BYTES},
    quoted,
};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Json,
    Avro,
    Protobuf,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub format: Format,
    pub text: Arc<str>,
    /// Which of a `.proto` text's messages it is.
    pub message: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    /// From 1, and never used again in the topic. Elsewhere, 0 stands for no model.
    pub number: u32,
    pub definition: Definition,
}

/// A topic's versions, oldest first. They outlast a removal, because stored records still need them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Models {
    versions: Vec<Arc<Version>>,
    /// Whether the last is in force.
    pub(crate) is_enforced: bool,
}

/// Where in a log each version began to be checked. Avro's bytes do not say which schema wrote them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Spans(pub Vec<(Offset, u32)>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    /// Random. It tells a retry from a second change.
    pub token: TopicId,
    pub name: TopicName,
    pub id: TopicId,
    /// The version that the new one was compared with.
    pub replaces: u32,
    /// `None` removes the model.
    pub definition: Option<Definition>,
    /// The versions that must not be forgotten to make room, because records need them. It is empty below level 2.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub in_use: BTreeSet<u32>,
}

impl Format {
    pub fn title(self) -> &'static str {
        match self {
            Self::Json => "JSON",
            Self::Avro => "Avro",
            Self::Protobuf => "Protobuf",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title().to_lowercase())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.replace([' ', '-', '_'], "").to_lowercase().as_str() {
            "json" | "jsonschema" => Ok(Self::Json),
            "avro" => Ok(Self::Avro),
            "protobuf" | "proto" => Ok(Self::Protobuf),
            _ => Err(ErrorKind::InvalidRequest
                .with(format!("{} is not a type of schema: use json, avro or protobuf", quoted(text)))),
        }
    }
}

impl Definition {
    pub fn check(&self) -> Result<()> {
        let refuse = |why: String| Err(ErrorKind::InvalidRequest.with(why));
        match &self.message {
            _ if self.text.len() > MAX_SCHEMA_BYTES => {
                refuse(format!("the schema has {} bytes, and the limit is {MAX_SCHEMA_BYTES}", self.text.len()))
            }
            Some(_) if self.format != Format::Protobuf => {
                refuse("only a Protobuf schema has a message to choose".into())
            }
            Some(name) if name.len() > MAX_FIELD_NAME_BYTES => {
                refuse(format!("a message's name has at most {MAX_FIELD_NAME_BYTES} bytes"))
            }
            _ => Ok(()),
        }
    }
}

impl Models {
    pub fn versions(&self) -> &[Arc<Version>] {
        &self.versions
    }

    /// The version that new values must fit.
    pub fn current(&self) -> Option<&Arc<Version>> {
        self.versions.last().filter(|_| self.is_enforced)
    }

    pub fn current_number(&self) -> u32 {
        self.current().map_or(0, |version| version.number)
    }

    pub fn last_number(&self) -> u32 {
        self.versions.last().map_or(0, |version| version.number)
    }

    pub fn version(&self, number: u32) -> Option<&Arc<Version>> {
        self.versions.iter().find(|version| version.number == number)
    }

    /// The version that decodes the records of one. JSON needs no schema for that, so a later version can stand in.
    pub fn decoder_of(&self, number: u32) -> Option<&Arc<Version>> {
        let nearest = self.versions.iter().find(|version| version.number >= number).or(self.versions.last());
        nearest.filter(|it| it.number == number || (number > 0 && it.definition.format == Format::Json))
    }

    /// The versions that are forgotten to make room for another: the oldest that are not in use. The last always stays,
    /// since records that it checked may be on their way. `None` if that makes too little room.
    pub fn displaced_by(&self, definition: &Definition, in_use: &BTreeSet<u32>) -> Option<Vec<u32>> {
        let (mut bytes, mut displaced) = (self.bytes() + definition.text.len(), Vec::new());
        let mut spare =
            self.versions.iter().filter(|it| !in_use.contains(&it.number) && it.number < self.last_number());
        while self.versions.len() - displaced.len() >= MAX_SCHEMA_VERSIONS || bytes > MAX_TOPIC_SCHEMA_BYTES {
            let version = spare.next()?;
            bytes -= version.definition.text.len();
            displaced.push(version.number);
        }
        Some(displaced)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.versions.iter().map(|version| version.definition.text.len()).sum()
    }

    pub(crate) fn add(&mut self, definition: Definition, in_use: &BTreeSet<u32>) -> Result<()> {
        let displaced = self.displaced_by(&definition, in_use).ok_or_else(|| {
            ErrorKind::Limit.with(format!(
                "a topic keeps at most {MAX_SCHEMA_VERSIONS} versions of its model, in {MAX_TOPIC_SCHEMA_BYTES} bytes, and \
                 its records still need those that it has. Trim the oldest records, or wait until they expire. Only \
                 a JSON Schema can be forced (--force), since JSON is read without it"
            ))
        })?;
        self.versions.retain(|version| !displaced.contains(&version.number));
        self.versions.push(Arc::new(Version { number: self.last_number() + 1, definition }));
        Ok(())
    }
}

impl Spans {
    /// Replicas must agree on this, so it cannot change.
    const MAX: usize = 1024;
    /// Stands for the version of a record whose span has been dropped to make room. No topic has such a version.
    pub const UNKNOWN: u32 = u32::MAX;

    /// The version that reads the record at an offset, while this one is in force. A record that no version checked is
    /// taken to be of the first that came after it.
    pub fn reader_at(&self, offset: Offset, in_force: u32) -> u32 {
        let (before, after) = self.0.split_at(self.0.partition_point(|(start, _)| *start <= offset));
        match before.last().map_or(0, |(_, version)| *version) {
            _ if before.is_empty() && after.len() == Self::MAX => Self::UNKNOWN,
            0 if in_force > 0 => after.first().map_or(in_force, |(_, version)| in_force.min(*version)),
            version => version,
        }
    }

    /// The versions that read the records in a range of offsets. One may come more than once.
    pub fn readers(&self, records: Range<Offset>, in_force: u32) -> impl Iterator<Item = u32> {
        let starts = self.0.iter().map(|(start, _)| *start).chain([records.start]);
        starts.filter(move |offset| records.contains(offset)).map(move |offset| self.reader_at(offset, in_force))
    }

    /// Notes the version that checked the batch at the end of the log.
    pub fn note(&mut self, offset: Offset, version: u32) {
        if self.0.last().map_or(0, |(_, last)| *last) != version {
            self.0.push((offset, version));
            self.0.drain(..self.0.len().saturating_sub(Self::MAX));
        }
    }

    pub fn highest(&self) -> u32 {
        self.0.iter().map(|(_, version)| *version).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_read_by_the_version_that_checked_it() {
        let mut spans = Spans::default();
        [(0, 0), (5, 1), (6, 1), (8, 2), (9, 0)].into_iter().for_each(|(at, version)| spans.note(Offset(at), version));
        assert_eq!(spans.0.len(), 3);
        let readers = |in_force| [4, 5, 7, 8, 9].map(|offset| spans.reader_at(Offset(offset), in_force));
        assert_eq!(readers(3), [1, 1, 1, 2, 3]);
        assert_eq!(readers(0), [0, 1, 1, 2, 0]);
    }

    #[test]
    fn the_oldest_versions_make_room_and_numbers_go_on() {
        let mut models = Models::default();
        let of_size = |bytes| Definition { format: Format::Json, text: " ".repeat(bytes).into(), message: None };
        (0..=MAX_SCHEMA_VERSIONS).for_each(|_| models.add(of_size(1), &BTreeSet::new()).unwrap());
        assert_eq!((models.versions[0].number, models.last_number() as usize), (2, MAX_SCHEMA_VERSIONS + 1));
        (0..20).for_each(|_| models.add(of_size(MAX_SCHEMA_BYTES), &BTreeSet::new()).unwrap());
        assert_eq!(models.bytes(), MAX_TOPIC_SCHEMA_BYTES);
    }

    #[test]
    fn a_version_in_use_is_not_forgotten() {
        let mut models = Models::default();
        let large = Definition { format: Format::Avro, text: " ".repeat(MAX_SCHEMA_BYTES).into(), message: None };
        (0..10).for_each(|_| models.add(large.clone(), &[1, 3].into()).unwrap());
        let kept = Vec::from_iter(models.versions.iter().map(|it| it.number));
        assert_eq!(kept, [1, 3, 5, 6, 7, 8, 9, 10]);
        assert_eq!(models.decoder_of(2), None);
        assert_eq!(models.add(large, &kept.into_iter().collect()).unwrap_err().kind, ErrorKind::Limit);
    }

    #[test]
    fn a_record_whose_span_was_dropped_is_read_by_no_version() {
        let mut spans = Spans::default();
        (0..=Spans::MAX as u32).for_each(|at| spans.note(Offset(at.into()), at + 1));
        assert_eq!([0, 1].map(|offset| spans.reader_at(Offset(offset), 2000)), [Spans::UNKNOWN, 2]);
        assert_eq!(BTreeSet::from_iter(spans.readers(Offset(5)..Offset(7), 2000)), [6, 7].into());
    }
}
