//! A source's values, as an expression reads them and as the target takes them. Everything here blocks.

use std::{borrow::Cow, sync::Arc};

use bytes::Bytes;
use flotilla_base::Result;
use flotilla_expression::{Failure, is_json};
use flotilla_metadata::Topic;
use flotilla_partition::schemas::Schemas;
use flotilla_schema::{Schema, Violation};

/// Reads the values that one version of the source's model has checked.
pub enum Reader {
    /// No model has checked them.
    AsTheyAre,
    Model {
        written: Arc<Schema>,
        /// The version in force, if that is another.
        later: Option<Arc<Schema>>,
        /// The target's model gives the same bytes the same meaning.
        suits_target: bool,
        /// Why the target's model would give the values' JSON another meaning.
        clash: Option<Violation>,
    },
    Forgotten(u32),
}

impl Reader {
    pub fn new(source: &Topic, number: u32, in_force: u32, target: Option<&Schema>, schemas: &Schemas) -> Result<Self> {
        let written = source.models.decoder_of(number).map(|version| schemas.get(source, version)).transpose()?;
        Ok(match written {
            Some(written) => {
                let later = schemas.later(source, number, in_force)?;
                let suits_target = target.is_some_and(|target| target.takes_bytes_of(&written));
                let clash = target.and_then(|target| target.check_converts(later.as_ref().unwrap_or(&written)).err());
                Self::Model { written, later, suits_target, clash }
            }
            None if number == 0 => Self::AsTheyAre,
            None => Self::Forgotten(number),
        })
    }

    /// Fails if the target's model would take a value's JSON to mean something else.
    pub fn check_converts(&self) -> Result<(), Failure> {
        match self {
            Self::Model { clash: Some(why), .. } => {
                Err(format!("the value would change its meaning, so it needs a map that converts it: {why}"))
            }
            _ => Ok(()),
        }
    }

    /// Whether a value goes to the target's model as it is. Without a model of its own, it is converted if it is JSON.
    pub fn passes_untouched(&self, value: &[u8]) -> bool {
        match self {
            Self::AsTheyAre => !is_json(value),
            Self::Model { suits_target, .. } => *suits_target,
            Self::Forgotten(_) => false,
        }
    }

    pub fn json<'a>(&self, value: &'a [u8]) -> Result<Cow<'a, [u8]>, Failure> {
        match self {
            Self::AsTheyAre => Ok(Cow::Borrowed(value)),
            Self::Model { written, later, .. } => written.to_json(value, later.as_deref()).map_err(unfit),
            Self::Forgotten(number) => Err(format!("the source no longer keeps version {number} of its model")),
        }
    }

    /// The JSON of a value that is to be carried over, and so must lose nothing.
    pub fn whole_json(&self, value: &Bytes) -> Result<Bytes, Failure> {
        let json = match self {
            // A Protobuf field that the value's own version lacks has no name to go by, whatever a later one calls it.
            Self::Model { written, .. } if written.message().is_some() => {
                let json = self.json(value)?;
                written
                    .check_whole(value)
                    .map_err(|why| format!("the value cannot be converted without loss: {why}"))?;
                json
            }
            // This names the branch of an Avro union wherever the bare value would not tell it.
            Self::Model { written, later, .. } => written.decode(value, later.as_deref()).map_err(unfit)?,
            Self::AsTheyAre | Self::Forgotten(_) => self.json(value)?,
        };
        Ok(match json {
            Cow::Borrowed(_) => value.clone(),
            Cow::Owned(json) => json.into(),
        })
    }
}

fn unfit(why: Violation) -> Failure {
    format!("the value does not fit the model of its topic: {why}")
}
