//! JSON Schema, Avro and Protobuf models of record values.
//!
//! - A schema is one text. Nothing here opens a file or a URL, whatever the text names.
//! - No schema and no value takes more stack, memory or time than [`flotilla_base::limits`] allows for.
//! - JSON is the common form: a value of any model can be turned into it, and made from it.
//! - A value that is converted keeps its meaning, or the conversion fails. Nothing is rounded, cut or guessed.

mod avro;
mod decimal;
mod json;
mod number;
mod protobuf;
#[cfg(test)]
mod tests;
mod versions;
mod violation;
mod wire;

use std::{borrow::Cow, thread};

use flotilla_base::{ErrorKind, FeatureLevel, Result};
use flotilla_metadata::data_model::{Definition, Format};
pub use json::measure as measure_json;
pub use versions::Conflict;
use violation::Checked;
pub use violation::Violation;

/// The parsers recurse as deep as a schema's chain of references is long.
const COMPILER_STACK_BYTES: usize = 64 << 20;

/// The keys under which JSON names the type of a value, and gives the value, where its place does not tell the type.
const TYPE_KEY: &str = "@type";
const VALUE_KEY: &str = "@value";

/// A model that is ready to check values.
pub struct Schema(Compiled);

enum Compiled {
    Json(json::Model),
    Avro(avro::Model),
    Protobuf(protobuf::Model),
}

/// What to do with the parts of a value that plain JSON has no place for: a Protobuf field that the model lacks, or
/// the branch of an Avro union that cannot be told from the bare value.
#[derive(Clone, Copy, PartialEq)]
enum Extras {
    Drop,
    Show,
    Refuse,
}

impl Schema {
    /// This blocks for as long as a large schema takes.
    pub fn compile(definition: &Definition) -> Result<Self> {
        definition.check()?;
        let compile = || match definition.format {
            Format::Json => json::Model::compile(&definition.text).map(Compiled::Json),
            Format::Avro => avro::Model::compile(&definition.text).map(Compiled::Avro),
            Format::Protobuf => {
                protobuf::Model::compile(&definition.text, definition.message.as_deref()).map(Compiled::Protobuf)
            }
        };
        let compiled = thread::scope(|scope| {
            let compiler = thread::Builder::new().stack_size(COMPILER_STACK_BYTES).spawn_scoped(scope, compile);
            let compiler = compiler.map_err(|cause| ErrorKind::Unavailable.with(format!("no thread is free: {cause}")));
            compiler.map(|it| it.join().unwrap_or_else(|_| Err(Violation::new("its parser gave up on it"))))
        })?;
        let invalid = |why| format!("the {} schema is not valid: {why}", definition.format.title());
        compiled.map(Self).map_err(|why| ErrorKind::InvalidRequest.with(invalid(why)))
    }

    /// Fails if the schema asks for something that would not be enforced. It is for a new version: a stored one is in force
    /// as far as it can be.
    pub fn check_enforced(&self) -> Result<()> {
        let Compiled::Json(model) = &self.0 else { return Ok(()) };
        let refused = |why| ErrorKind::InvalidRequest.with(format!("the JSON schema cannot be enforced: {why}"));
        model.check_enforced().map_err(refused)
    }

    /// Whether values are stored as JSON text.
    pub fn is_json(&self) -> bool {
        matches!(self.0, Compiled::Json(_))
    }

    /// The full name of a Protobuf model's message.
    pub fn message(&self) -> Option<&str> {
        match &self.0 {
            Compiled::Protobuf(model) => Some(model.name()),
            _ => None,
        }
    }

    /// The lowest feature level at which every node of a cluster can compile this model.
    pub fn level(&self) -> FeatureLevel {
        match &self.0 {
            Compiled::Json(model) => model.level(),
            Compiled::Avro(model) => model.level,
            Compiled::Protobuf(model) => model.level,
        }
    }

    pub fn check(&self, value: &[u8]) -> Checked<()> {
        match &self.0 {
            Compiled::Json(model) => model.check(value),
            Compiled::Avro(model) => model.check(value),
            Compiled::Protobuf(model) => model.check(value),
        }
    }

    /// Fails if [`Self::to_json`] would leave out a part of the value.
    pub fn check_whole(&self, value: &[u8]) -> Checked<()> {
        self.read(value, None, Extras::Refuse).map(drop)
    }

    /// Whether every value of `writer` is, byte for byte, a value of this model with the same meaning.
    pub fn takes_bytes_of(&self, writer: &Self) -> bool {
        match (&self.0, &writer.0) {
            (Compiled::Json(_), Compiled::Json(_)) => true,
            (Compiled::Avro(model), Compiled::Avro(writer)) => model.takes_bytes_of(writer),
            (Compiled::Protobuf(model), Compiled::Protobuf(writer)) => model.takes_bytes_of(writer),
            _ => false,
        }
    }

    /// Fails if this model would take the JSON of `source`'s values to mean something else, such as a time in another unit.
    pub fn check_converts(&self, source: &Self) -> Checked<()> {
        match (&self.0, &source.0) {
            (Compiled::Avro(model), Compiled::Avro(source)) => model.check_converts(source),
            _ => Ok(()),
        }
    }

    /// A value of this model as plain JSON, in the shape of a `later` version if that can read it.
    pub fn to_json<'a>(&self, value: &'a [u8], later: Option<&Self>) -> Checked<Cow<'a, [u8]>> {
        self.read(value, later, Extras::Drop)
    }

    /// Like [`Self::to_json`], but with all that [`Self::encode`] needs to make the same value again.
    pub fn decode<'a>(&self, value: &'a [u8], later: Option<&Self>) -> Checked<Cow<'a, [u8]>> {
        self.read(value, later, Extras::Show)
    }

    fn read<'a>(&self, value: &'a [u8], later: Option<&Self>, extras: Extras) -> Checked<Cow<'a, [u8]>> {
        let json = match (&self.0, later.map(|later| &later.0)) {
            (Compiled::Json(_), _) => return Ok(value.into()),
            (Compiled::Avro(model), Some(Compiled::Avro(later))) => {
                model.to_json(value, later, extras).or_else(|_| model.to_json(value, model, extras))
            }
            (Compiled::Avro(model), _) => model.to_json(value, model, extras),
            (Compiled::Protobuf(model), Some(Compiled::Protobuf(later))) => {
                model.to_json(value, later, extras).or_else(|_| model.to_json(value, model, extras))
            }
            (Compiled::Protobuf(model), _) => model.to_json(value, model, extras),
        };
        json.map(|json| Cow::Owned(json.to_string().into_bytes()))
    }

    /// The value of this model that some JSON stands for.
    pub fn encode<'a>(&self, json: &'a [u8]) -> Checked<Cow<'a, [u8]>> {
        let value = match &self.0 {
            Compiled::Json(_) => Cow::Borrowed(json),
            Compiled::Avro(model) => model.encode(&json::parse(json)?)?.into(),
            Compiled::Protobuf(model) => model.encode(&json::parse(json)?)?.into(),
        };
        self.check(&value).map(|()| value)
    }
}
