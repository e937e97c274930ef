//! Which schemas a node that knows only feature level 1 can compile. With any other, it would refuse all of a topic's writes.

use std::ptr;

use flotilla_model::FeatureLevel;
use jsonschema::Draft;
use serde_json::Value;

use super::{patterns::Pattern, references::Reachable};

/// `dialect` is the schema's `$schema`.
pub fn needed_by(reachable: &Reachable<'_>, dialect: Option<&Value>) -> FeatureLevel {
    let (root, all) = (reachable.root, &reachable.all);
    let has_own_dialect =
        dialect.and_then(Value::as_str).is_some_and(|uri| Draft::from_schema_uri(uri) == Draft::Unknown);
    let moves_base = |schema: &&Value| {
        let id = schema.get("$id").or(schema.get("id")).and_then(Value::as_str);
        !ptr::eq(*schema, root) && id.is_some_and(|id| !id.starts_with('#'))
    };
    let has_inner_base = all.iter().any(moves_base) && all.iter().any(|schema| schema.get("$ref").is_some());
    let is_plain = |schema: &&Value| {
        let draft = reachable.draft_of(schema);
        let fits_draft =
            |keyword: &str| schema.get(keyword).is_none_or(|it| it.is_boolean() == (draft == Draft::Draft4));
        schema["$ref"].as_str().is_none_or(|it| (it == "#" || it.starts_with("#/")) && !it.contains('%'))
            && schema["pattern"].as_str().is_none_or(|it| Pattern::split(it).count() == 1)
            && !(schema["items"].is_array() && draft == Draft::Draft202012)
            && fits_draft("exclusiveMinimum")
            && fits_draft("exclusiveMaximum")
    };
    if has_own_dialect || has_inner_base || !all.iter().all(is_plain) { FeatureLevel::V2 } else { FeatureLevel::V1 }
}
