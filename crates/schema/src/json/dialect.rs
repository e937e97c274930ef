//! The drafts of JSON Schema, and which keywords each of them has.

use flotilla_base::quoted;
use jsonschema::Draft::{self, Draft4, Draft6, Draft7, Draft201909, Draft202012};
use serde_json::Value;

use self::Holds::{Data, InPlace, Limit, Names, Parts};
use crate::{
    decimal::Decimal,
    violation::{Checked, refuse},
};

/// What a keyword's value is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    /// Schemas that apply to the same item.
    InPlace,
    /// Schemas that apply to the item's parts.
    Parts,
    /// A bound, a count or a divisor.
    Limit,
    /// A list of strings.
    Names,
    Data,
}

/// Every keyword that constrains a value, with the first draft that has it.
const KEYWORDS: [(&str, Draft, Holds); 42] = [
    ("$ref", Draft4, Data),
    ("allOf", Draft4, InPlace),
    ("anyOf", Draft4, InPlace),
    ("oneOf", Draft4, InPlace),
    ("not", Draft4, InPlace),
    ("if", Draft7, InPlace),
    ("then", Draft7, InPlace),
    ("else", Draft7, InPlace),
    ("dependencies", Draft4, InPlace),
    ("dependentSchemas", Draft201909, InPlace),
    ("dependentRequired", Draft201909, Data),
    ("properties", Draft4, Parts),
    ("patternProperties", Draft4, Parts),
    ("additionalProperties", Draft4, Parts),
    ("unevaluatedProperties", Draft201909, Parts),
    ("propertyNames", Draft6, Parts),
    ("items", Draft4, Parts),
    ("prefixItems", Draft202012, Parts),
    ("additionalItems", Draft4, Parts),
    ("unevaluatedItems", Draft201909, Parts),
    ("contains", Draft6, Parts),
    ("minContains", Draft201909, Limit),
    ("maxContains", Draft201909, Limit),
    ("minItems", Draft4, Limit),
    ("maxItems", Draft4, Limit),
    ("minProperties", Draft4, Limit),
    ("maxProperties", Draft4, Limit),
    ("minLength", Draft4, Limit),
    ("maxLength", Draft4, Limit),
    ("minimum", Draft4, Limit),
    ("maximum", Draft4, Limit),
    ("exclusiveMinimum", Draft4, Limit),
    ("exclusiveMaximum", Draft4, Limit),
    ("multipleOf", Draft4, Limit),
    ("type", Draft4, Names),
    ("required", Draft4, Names),
    ("enum", Draft4, Data),
    ("const", Draft6, Data),
    ("uniqueItems", Draft4, Data),
    ("pattern", Draft4, Data),
    ("format", Draft4, Data),
    ("contentEncoding", Draft4, Data),
];

/// How each draft is named in the URIs of its meta-schemas.
const DRAFTS: [(Draft, &str); 5] = [
    (Draft4, "draft-04"),
    (Draft6, "draft-06"),
    (Draft7, "draft-07"),
    (Draft201909, "draft/2019-09"),
    (Draft202012, "draft/2020-12"),
];

/// One keyword of a schema.
#[derive(Clone, Copy)]
pub struct Keyword<'a> {
    pub name: &'static str,
    pub value: &'a Value,
    pub holds: Holds,
    pub since: Draft,
}

impl<'a> Keyword<'a> {
    /// Whether the value gives a schema for each of some names.
    pub fn is_by_name(&self) -> bool {
        ["properties", "patternProperties", "dependentSchemas", "dependencies"].contains(&self.name)
    }

    /// What is wrong with the value, if it is a fault that release 0.1.0 let pass in a part that no meta-schema covers,
    /// such as `components`. A stored schema may have one, and must still compile.
    pub fn tolerated_fault(&self) -> Option<&'static str> {
        let number = self.value.as_number().map(Decimal::of);
        let is_count = number.as_ref().is_some_and(|it| it.is_integer() && !it.is_negative());
        match (self.name, self.value) {
            ("allOf" | "anyOf" | "oneOf" | "prefixItems" | "type", Value::Array(list)) if list.is_empty() => {
                Some("it must not be empty")
            }
            ("uniqueItems", value) if !value.is_boolean() => Some("it must be true or false"),
            ("multipleOf", _) if number.as_ref().is_some_and(|it| !it.is_positive()) => {
                Some("it must be greater than 0")
            }
            ("minContains" | "maxContains", _) if !is_count => Some("it must be a count"),
            (_, Value::Bool(_) | Value::Object(_)) | ("items", Value::Array(_)) => None,
            ("if" | "then" | "else" | "items" | "propertyNames", _) => Some("it must be a schema"),
            _ => None,
        }
    }

    pub fn subschemas(&self) -> Vec<&'a Value> {
        match self.value {
            _ if !matches!(self.holds, InPlace | Parts) => Vec::new(),
            Value::Array(schemas) => schemas.iter().collect(),
            Value::Object(schemas) if self.is_by_name() => schemas.values().collect(),
            schema => vec![schema],
        }
    }
}

/// A schema's constraints, those of later drafts included. Up to draft 7, a `$ref` stands for its whole schema.
pub fn keywords(schema: &Value, draft: Draft) -> impl Iterator<Item = Keyword<'_>> {
    let is_only_reference = draft <= Draft7 && schema.get("$ref").is_some();
    KEYWORDS[..if is_only_reference { 1 } else { KEYWORDS.len() }]
        .iter()
        .filter_map(move |&(name, since, holds)| Some(Keyword { name, value: schema.get(name)?, holds, since }))
}

/// The draft that a schema's `$schema` names. It is `None` if there is none, or if that names a vendor's own dialect.
pub fn declared(schema: &Value) -> Checked<Option<Draft>> {
    let Some(uri) = schema.get("$schema").and_then(Value::as_str) else { return Ok(None) };
    let path = uri.split_once("//json-schema.org/").map_or("", |(_, path)| path);
    match DRAFTS.iter().find(|(_, name)| path.starts_with(name)) {
        None if path.starts_with("draft") => {
            refuse(format!("the $schema {} is not supported: use one of drafts 4 to 2020-12", quoted(uri)))
        }
        found => Ok(found.map(|(draft, _)| *draft)),
    }
}

/// Such as `draft-07`.
pub fn name_of(draft: Draft) -> &'static str {
    DRAFTS.iter().find(|it| it.0 == draft).map_or("this dialect", |it| it.1)
}
