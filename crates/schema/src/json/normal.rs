//! The one form into which a schema of any dialect is rewritten.
//!
//! Both the validator and the comparison of versions read only this form, so they agree on what a schema means. It is draft
//! 2020-12 with the keywords of [`super::validator`]. It has no `const` and no annotation but `contentEncoding`. Each `$ref`
//! is `#/$defs/NUMBER`, and the whole schema is number 0.

use std::{
    collections::{HashMap, HashSet},
    ptr,
};

use flotilla_base::{FeatureLevel, limits::MAX_SCHEMA_PATTERNS, quoted};
use jsonschema::Draft;
use serde_json::{Map, Number, Value, json};

use super::{
    dialect::{self, Holds, Keyword},
    explanation::{at_part, bad_schema},
    formats, level,
    patterns::{Pattern, with_ascii_word_boundaries},
    references::{self, Reachable},
    validator::{self, CONTENT, LOOK_AHEAD, Validator, WRITTEN_AS_INTEGER},
};
use crate::{
    decimal::{Decimal, MAX_DIVISOR_DIGITS, written_length},
    violation::{Checked, Violation, refuse},
};

/// The digits of a bound or a count, and those that its exponent stands for. Every double can be written within this.
pub const MAX_LIMIT_DIGITS: usize = 400;

pub struct Normal {
    pub form: Value,
    pub validator: Validator,
    pub level: FeatureLevel,
    /// The first constraint that is not enforced as it is written.
    pub unenforced: Option<Violation>,
}

impl Normal {
    pub fn of(mut document: Value) -> Checked<Self> {
        let draft = dialect::declared(&document)?;
        // The index would look for the meta-schema of a dialect that it does not know.
        let dialect = document.as_object_mut().and_then(|keywords| keywords.remove("$schema"));
        let registry = references::index(&document, draft.unwrap_or_default())?;
        let reachable = Reachable::find(&registry)?;

        let mut seen = HashSet::new();
        let targets = reachable.all.iter().filter_map(|schema| reachable.target_of(schema));
        let defined = [reachable.root].into_iter().chain(targets).filter(|it| seen.insert(ptr::from_ref(*it)));
        let defined = Vec::from_iter(defined);
        let mut rewriter = Rewriter {
            reachable: &reachable,
            numbers: defined.iter().map(|schema| ptr::from_ref(*schema)).zip(0..).collect(),
            knows_nullable: draft.is_none(),
            has_unevaluated_items: reachable.all.iter().any(|schema| schema.get("unevaluatedItems").is_some()),
            patterns: 0,
            unenforced: None,
        };
        let definitions = defined.iter().enumerate().map(|(number, it)| Ok((number.to_string(), rewriter.body(it)?)));
        let definitions = definitions.collect::<Checked<Map<_, _>>>()?;
        let form = Value::from_iter([("$ref", Value::from("#/$defs/0")), ("$defs", definitions.into())]);
        let validator = validator::build(&form).map_err(|error| bad_schema(&error, &defined))?;
        Ok(Self {
            form,
            validator,
            level: level::needed_by(&reachable, dialect.as_ref()),
            unenforced: rewriter.unenforced,
        })
    }
}

struct Rewriter<'a> {
    reachable: &'a Reachable<'a>,
    /// Of the schemas that go under `$defs`.
    numbers: HashMap<*const Value, usize>,
    /// OpenAPI 3.0 has `nullable` in place of the type `null`, and names no draft.
    knows_nullable: bool,
    has_unevaluated_items: bool,
    patterns: usize,
    unenforced: Option<Violation>,
}

/// A schema in the normal form, while it is being written.
#[derive(Default)]
struct Output {
    keywords: Map<String, Value>,
    /// More for its `allOf`.
    also: Vec<Value>,
}

impl Output {
    fn set(&mut self, keyword: &str, value: Value) {
        if self.keywords.contains_key(keyword) {
            self.also.push(Value::from_iter([(keyword, value)]));
        } else {
            self.keywords.insert(keyword.into(), value);
        }
    }

    fn finish(mut self) -> Value {
        if !self.also.is_empty()
            && let Value::Array(all) = self.keywords.entry("allOf").or_insert(json!([]))
        {
            all.append(&mut self.also);
        }
        self.keywords.into()
    }
}

impl Rewriter<'_> {
    fn schema(&mut self, schema: &Value) -> Checked<Value> {
        match self.reference_to(schema) {
            Some(reference) => Ok(json!({"$ref": reference})),
            None => self.body(schema),
        }
    }

    fn reference_to(&self, schema: &Value) -> Option<String> {
        self.numbers.get(&ptr::from_ref(schema)).map(|number| format!("#/$defs/{number}"))
    }

    /// What is malformed is mostly copied, and the validator then says what is wrong with it.
    fn body(&mut self, schema: &Value) -> Checked<Value> {
        if !schema.is_object() {
            return Ok(schema.clone());
        }
        let (draft, mut output) = (self.reachable.draft_of(schema), Output::default());
        if let Err(why) = dialect::declared(schema) {
            self.cannot_enforce(schema, || why.to_string());
        }
        for keyword in dialect::keywords(schema, draft) {
            if let Some(fault) = keyword.tolerated_fault() {
                self.cannot_enforce(keyword.value, || fault.into());
            } else if keyword.since <= draft {
                self.keyword(keyword, schema, draft, &mut output)?;
            } else {
                let [has, needs] = [draft, keyword.since].map(dialect::name_of);
                self.cannot_enforce(keyword.value, || format!("{has} has no such keyword: name {needs} in $schema"));
            }
        }
        if draft == Draft::Draft7 && schema.get("$ref").is_none() {
            let content = ["contentEncoding", "contentMediaType"].map(|it| Some((it, schema.get(it)?.as_str()?)));
            if content.iter().any(Option::is_some) {
                output.set(CONTENT, content.into_iter().flatten().collect());
            }
        }
        Ok(output.finish())
    }

    fn keyword(&mut self, keyword: Keyword<'_>, schema: &Value, draft: Draft, output: &mut Output) -> Checked<()> {
        let Keyword { name, value, holds, .. } = keyword;
        let has_prefix_items = draft == Draft::Draft202012 && schema.get("prefixItems").is_some();
        match (name, value) {
            ("$ref", Value::String(_)) => {
                output.set(name, self.reachable.target_of(schema).and_then(|it| self.reference_to(it)).into());
            }
            ("const", _) => output.set("enum", vec![value.clone()].into()),
            ("type", _) => self.types(value, schema, draft, output)?,
            ("format", Value::String(format)) => self.format(format, schema, draft, output),
            ("pattern", Value::String(pattern)) => {
                let mut parts = Pattern::split(pattern);
                self.count_patterns(parts.count())?;
                match parts.count() {
                    1 => output.set(name, parts.wanted.pop().into()),
                    _ => output.set(LOOK_AHEAD, value.clone()),
                }
            }
            ("patternProperties", Value::Object(schemas)) => {
                self.count_patterns(schemas.len())?;
                let schemas = schemas.iter().map(|(key, it)| Ok((with_ascii_word_boundaries(key), self.schema(it)?)));
                output.set(name, schemas.collect::<Checked<_>>()?);
            }
            ("dependencies" | "dependentRequired", Value::Object(dependencies)) => {
                let (mut required, mut schemas) = (Map::new(), Map::new());
                for (property, it) in dependencies {
                    match it.is_array() || name == "dependentRequired" {
                        true => required.insert(property.clone(), self.names(it)?.into()),
                        false => schemas.insert(property.clone(), self.schema(it)?),
                    };
                }
                for (keyword, by_name) in [("dependentRequired", required), ("dependentSchemas", schemas)] {
                    if !by_name.is_empty() {
                        output.set(keyword, by_name.into());
                    }
                }
            }
            ("items", Value::Array(first)) if !has_prefix_items => {
                if !first.is_empty() {
                    output.set("prefixItems", self.subschemas(keyword)?);
                }
            }
            ("additionalItems", _) if schema["items"].is_array() => output.set("items", self.schema(value)?),
            ("additionalItems", _) if has_prefix_items && schema.get("items").is_none() => {
                self.cannot_enforce(value, || "it has no effect beside prefixItems: write items".into());
            }
            ("additionalItems", _) => {}
            // Before 2020-12, the items that `contains` finds do not count as evaluated. Nor does any under a `not`.
            ("contains", _) if draft < Draft::Draft202012 && self.has_unevaluated_items => {
                let mut inner = Output::default();
                inner.set(name, self.schema(value)?);
                for it in dialect::keywords(schema, draft).filter(|it| it.since <= draft) {
                    if it.name.ends_with("Contains") && it.tolerated_fault().is_none() {
                        inner.set(it.name, self.limit(it));
                    }
                }
                output.set("not", Value::from_iter([("not", inner.finish())]));
            }
            // Draft 4 and OpenAPI 3.0 make a bound exclusive with a flag beside it.
            ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => {}
            ("minimum", _) if schema["exclusiveMinimum"] == true => output.set("exclusiveMinimum", self.limit(keyword)),
            ("maximum", _) if schema["exclusiveMaximum"] == true => output.set("exclusiveMaximum", self.limit(keyword)),
            ("contentEncoding", _) if !value.is_string() => {}
            _ => match holds {
                Holds::InPlace | Holds::Parts => output.set(name, self.subschemas(keyword)?),
                Holds::Limit => output.set(name, self.limit(keyword)),
                Holds::Names => output.set(name, self.names(value)?.into()),
                Holds::Data => output.set(name, value.clone()),
            },
        }
        Ok(())
    }

    fn subschemas(&mut self, keyword: Keyword<'_>) -> Checked<Value> {
        match keyword.value {
            Value::Array(schemas) => schemas.iter().map(|schema| self.schema(schema)).collect(),
            Value::Object(schemas) if keyword.is_by_name() => {
                schemas.iter().map(|(name, schema)| Ok((name.as_str(), self.schema(schema)?))).collect()
            }
            schema => self.schema(schema),
        }
    }

    fn types(&mut self, types: &Value, schema: &Value, draft: Draft, output: &mut Output) -> Checked<()> {
        let mut types = if types.is_string() { vec![types.clone()] } else { self.names(types)? };
        let has = |name: &str| types.iter().any(|it| it == name);
        if draft == Draft::Draft4 && has("integer") && !has("number") {
            output.set(WRITTEN_AS_INTEGER, true.into());
        }
        if self.knows_nullable && schema["nullable"] == true && !has("null") {
            types.push("null".into());
        }
        output.set("type", if types.len() == 1 { types.remove(0) } else { types.into() });
        Ok(())
    }

    fn format(&mut self, format: &str, schema: &Value, draft: Draft, output: &mut Output) {
        match formats::meaning(format, schema, draft) {
            Some(Value::Object(keywords)) => keywords.into_iter().for_each(|(name, value)| output.set(&name, value)),
            _ => self.cannot_enforce(&schema["format"], || {
                format!(
                    "the format {} is not known, so it cannot be enforced: remove it, or write a pattern",
                    quoted(format)
                )
            }),
        }
    }

    fn names(&self, names: &Value) -> Checked<Vec<Value>> {
        let Some(names) = names.as_array().filter(|names| names.iter().all(Value::is_string)) else {
            return Err(at_part(Violation::new("it must be a list of strings"), self.reachable.root, names));
        };
        let mut seen = HashSet::new();
        Ok(names.iter().filter(|name| seen.insert(name.as_str())).cloned().collect())
    }

    /// A number that would be slow to work with becomes the nearest double.
    fn limit(&mut self, Keyword { name, value, .. }: Keyword<'_>) -> Value {
        let Value::Number(number) = value else { return value.clone() };
        let (exact, length) = (Decimal::of(number), written_length(number));
        if length <= MAX_LIMIT_DIGITS && (name != "multipleOf" || exact.significant_digits() <= MAX_DIVISOR_DIGITS) {
            return value.clone();
        }
        self.cannot_enforce(value, || {
            format!(
                "a bound has at most {MAX_LIMIT_DIGITS} digits when written out, and a divisor {MAX_DIVISOR_DIGITS}"
            )
        });
        number.as_f64().and_then(Number::from_f64).map_or(f64::MAX.into(), Value::Number)
    }

    fn count_patterns(&mut self, more: usize) -> Checked<()> {
        self.patterns += more;
        if self.patterns > MAX_SCHEMA_PATTERNS {
            return refuse(format!("it has over {MAX_SCHEMA_PATTERNS} patterns"));
        }
        Ok(())
    }

    fn cannot_enforce(&mut self, part: &Value, why: impl FnOnce() -> String) {
        self.unenforced.get_or_insert_with(|| at_part(Violation::new(why()), self.reachable.root, part));
    }
}
