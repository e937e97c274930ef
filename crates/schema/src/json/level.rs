//! Which schemas a node that knows only feature level 1 can compile. With any other, it would refuse all of a topic's writes.
//!
//! Such a node also reads the annotations and the definitions that no value can meet, and refuses a fault in those.

use std::{collections::HashSet, ptr};

use flotilla_base::{FeatureLevel, limits::MAX_SCHEMA_PATTERNS};
use jsonschema::Draft;
use serde_json::Value;

use super::{dialect, normal::MAX_LIMIT_DIGITS, patterns::Pattern, references::Reachable};
use crate::decimal::written_length;

/// `dialect` is the schema's `$schema`.
pub fn needed_by(reachable: &Reachable<'_>, dialect: Option<&Value>) -> FeatureLevel {
    let root = reachable.root;
    let has_own_dialect = dialect.is_some_and(|it| it.as_str().is_none_or(is_own_dialect));
    let is_taken = !has_own_dialect
        && has_plain_references(root)
        && reachable.all.iter().all(|schema| has_plain_keywords(schema, reachable.draft_of(schema)))
        && !has_huge_number(root)
        && fits_meta_schema(root, reachable.draft_of(root));
    if is_taken { FeatureLevel::V1 } else { FeatureLevel::V2 }
}

fn is_own_dialect(uri: &str) -> bool {
    Draft::from_schema_uri(uri) == Draft::Unknown
}

/// Whether each reference is a JSON pointer from the root, and there are few enough patterns.
fn has_plain_references(root: &Value) -> bool {
    let (mut pending, mut seen, mut patterns) = (vec![root], HashSet::new(), 0);
    let (mut refers, mut moves_base) = (false, false);
    while let Some(schema) = pending.pop() {
        if !seen.insert(ptr::from_ref(schema)) {
            continue;
        }
        if schema.get("$dynamicRef").or(schema.get("$recursiveRef")).is_some() {
            return false;
        }
        if let Some(reference) = schema["$ref"].as_str() {
            let pointer = reference.strip_prefix('#').filter(|it| !it.contains('%'));
            let Some(target) = pointer.and_then(|it| root.pointer(it)) else { return false };
            pending.push(target);
            refers = true;
        }
        let id = schema.get("$id").or(schema.get("id")).and_then(Value::as_str);
        moves_base |= !ptr::eq(schema, root) && id.is_some_and(|id| !id.starts_with('#'));
        patterns += usize::from(schema.get("pattern").is_some());
        patterns += schema["patternProperties"].as_object().map_or(0, |it| it.len());
        pending.extend(dialect::keywords(schema, Draft::Draft202012).flat_map(|keyword| keyword.subschemas()));
        pending.extend(schema.get("contentSchema"));
        for definitions in ["$defs", "definitions"].into_iter().filter_map(|it| schema[it].as_object()) {
            pending.extend(definitions.values());
        }
    }
    !(refers && moves_base) && patterns <= MAX_SCHEMA_PATTERNS
}

/// Whether a schema has no look-ahead, and no spelling from another draft.
fn has_plain_keywords(schema: &Value, draft: Draft) -> bool {
    let fits_draft = |keyword: &str| schema.get(keyword).is_none_or(|it| it.is_boolean() == (draft == Draft::Draft4));
    schema["pattern"].as_str().is_none_or(|it| Pattern::split(it).count() == 1)
        && !(schema["items"].is_array() && draft == Draft::Draft202012)
        && fits_draft("exclusiveMinimum")
        && fits_draft("exclusiveMaximum")
}

/// The check against a meta-schema would expand such a number into all of its digits.
fn has_huge_number(value: &Value) -> bool {
    match value {
        Value::Number(number) => written_length(number) > MAX_LIMIT_DIGITS,
        Value::Array(items) => items.iter().any(has_huge_number),
        Value::Object(members) => members.values().any(has_huge_number),
        _ => false,
    }
}

fn fits_meta_schema(root: &Value, draft: Draft) -> bool {
    match draft {
        Draft::Draft4 => jsonschema::draft4::meta::is_valid(root),
        Draft::Draft6 => jsonschema::draft6::meta::is_valid(root),
        Draft::Draft7 => jsonschema::draft7::meta::is_valid(root),
        Draft::Draft201909 => jsonschema::draft201909::meta::is_valid(root),
        _ => jsonschema::draft202012::meta::is_valid(root),
    }
}
