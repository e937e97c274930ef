//! Avro. A value is one datum in the binary encoding, with nothing before or after it.
//!
//! Schemas and values are both read here. The `apache-avro` crate refuses names that other tools write and drops the
//! logical types that it does not know, and its decoder neither names the field at fault nor bounds its work.

mod conversion;
mod decimal;
mod evolution;
mod layout;
mod parser;
mod reader;
mod union;
mod writer;

use std::collections::HashMap;

use flotilla_base::FeatureLevel;
use serde_json::Value;

/// A text counts as an item for each so many bytes, as a default or a name may be written any number of times.
const BYTES_PER_ITEM: usize = 256;
/// Looking through a union counts as an item for each so many branches.
const BRANCHES_PER_ITEM: usize = 8;

/// An index into [`Model::types`].
type TypeId = usize;

pub struct Model {
    types: Vec<Type>,
    /// What the schema says that a type's values stand for, where it says so.
    logical: HashMap<TypeId, Logical>,
    /// The named types, by their full names.
    named: HashMap<String, TypeId>,
    root: TypeId,
    pub level: FeatureLevel,
}

enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Array(TypeId),
    Map(TypeId),
    Union(Vec<TypeId>),
    Record(Names, Record),
    Enum(Names, Vec<String>),
    Fixed(Names, usize),
}

#[derive(PartialEq)]
enum Logical {
    Decimal {
        precision: usize,
        scale: i64,
    },
    /// A decimal whose every value has its own scale.
    BigDecimal,
    /// One whose JSON is that of the underlying type, such as `timestamp-millis`.
    Other(String),
}

#[derive(Default)]
struct Record {
    fields: Vec<Field>,
    /// Each field's index, by its name.
    places: HashMap<String, usize>,
    /// The same, by each of its aliases.
    aliased: HashMap<String, usize>,
    /// How many fields have no default.
    required: usize,
}

struct Field {
    names: Names,
    of: TypeId,
    default: Option<Value>,
}

/// A type's name and aliases include their namespace.
struct Names {
    name: String,
    aliases: Vec<String>,
}

impl Record {
    fn field(&self, name: &str) -> Option<&Field> {
        self.places.get(name).map(|place| &self.fields[*place])
    }

    /// The field whose values one of a later version takes.
    fn predecessor(&self, later: &Field) -> Option<&Field> {
        self.field(&later.names.name).or_else(|| later.names.aliases.iter().find_map(|alias| self.field(alias)))
    }

    /// The field that takes what one of an earlier version held.
    fn successor(&self, earlier: &Field) -> Option<&Field> {
        let name = &earlier.names.name;
        self.places.get(name).or_else(|| self.aliased.get(name)).map(|place| &self.fields[*place])
    }
}

impl Type {
    fn names(&self) -> Option<&Names> {
        match self {
            Self::Record(names, _) | Self::Enum(names, _) | Self::Fixed(names, _) => Some(names),
            _ => None,
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes => "bytes",
            Self::String => "string",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Union(_) => "union",
            Self::Record(names, _) | Self::Enum(names, _) | Self::Fixed(names, _) => &names.name,
        }
    }
}

impl Model {
    /// A type as a message names it, such as `long` or `decimal(10, 2)`.
    fn describe(&self, id: TypeId) -> String {
        match (self.logical.get(&id), &self.types[id]) {
            (Some(Logical::Decimal { precision, scale }), _) => format!("decimal({precision}, {scale})"),
            (Some(Logical::BigDecimal), _) => "big-decimal".into(),
            (Some(Logical::Other(name)), underlying) => format!("{} ({name})", underlying.name()),
            (None, Type::Union(branches)) => {
                format!("[{}]", Vec::from_iter(branches.iter().take(8).map(|it| self.describe(*it))).join(", "))
            }
            (None, plain) => plain.name().into(),
        }
    }

    /// The logical type of a decimal of either kind.
    fn decimal(&self, id: TypeId) -> Option<&Logical> {
        self.logical.get(&id).filter(|it| !matches!(it, Logical::Other(_)))
    }
}

/// A full name without its namespace.
fn short(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |it| it.1)
}
