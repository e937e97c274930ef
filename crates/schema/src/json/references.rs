//! What each `$ref` names, and how far references may multiply the work of checking one item.

use std::{collections::HashMap, ptr};

use flotilla_base::{
    limits::{MAX_SCHEMA_CHAIN, MAX_SCHEMA_FAN_OUT},
    quoted,
};
use referencing::{Draft, Error, Registry, Resolver, uri};
use serde_json::Value;

use super::dialect::{self, Holds, Keyword};
use crate::violation::{Checked, Violation, refuse};

/// What the `$id` and the references of a schema are relative to.
const BASE: &str = "json-schema:///";
/// Each inner `$id` and each reference to one takes a copy of the `$id` around it. This is for all copies together.
const MAX_BASE_BYTES: usize = 32 << 20;

/// The parts of a schema that have an `$id` or an anchor. Its retriever opens nothing.
pub fn index(root: &Value, draft: Draft) -> Checked<Registry<'_>> {
    if copied_bytes(root, 0) > MAX_BASE_BYTES {
        return refuse("it has too many references and inner ids for the length of the $id around them");
    }
    let registry = Registry::new().draft(draft).add(BASE, draft.create_resource_ref(root));
    registry.and_then(|it| it.skip_ignored_conditionals().prepare()).map_err(|cause| match cause {
        Error::Unretrievable { uri, .. } => dangling(uri.trim_start_matches(BASE)),
        cause => Violation::new(cause),
    })
}

/// What the ids and the references in a value take once each is joined to the ids around it.
fn copied_bytes(value: &Value, outer_bytes: usize) -> usize {
    let ids = ["$id", "id"].into_iter().filter_map(|it| value.get(it)?.as_str());
    let bytes = outer_bytes + ids.map(str::len).sum::<usize>();
    let inner: usize = match value {
        Value::Array(items) => items.iter().map(|item| copied_bytes(item, bytes)).sum(),
        Value::Object(members) => members.values().map(|member| copied_bytes(member, bytes)).sum(),
        _ => 0,
    };
    let takes_copy = ["$id", "id", "$ref"].into_iter().any(|it| value[it].is_string());
    if takes_copy { inner + bytes } else { inner }
}

/// The subschemas that a value can meet. They are known by their addresses.
pub struct Reachable<'a> {
    pub root: &'a Value,
    /// In the order in which they were found, which makes the same schema always give the same error.
    pub all: Vec<&'a Value>,
    drafts: HashMap<*const Value, Draft>,
    targets: HashMap<*const Value, &'a Value>,
}

impl<'a> Reachable<'a> {
    pub fn find(registry: &'a Registry<'a>) -> Checked<Self> {
        let base = registry.resolver(uri::from_str(BASE).map_err(Violation::new)?);
        let (root, resolver, draft) = base.lookup("#").map_err(Violation::new)?.into_inner();
        let mut found = Self { root, all: Vec::new(), drafts: HashMap::new(), targets: HashMap::new() };
        let mut pending = vec![(root, resolver, draft)];
        while let Some((schema, resolver, draft)) = pending.pop() {
            if !found.drafts.contains_key(&ptr::from_ref(schema)) {
                pending.extend(found.visit(schema, &resolver, draft)?);
            }
        }
        found.all.iter().try_for_each(|schema| found.follow(schema, 0, &mut 0))?;
        Ok(found)
    }

    pub fn draft_of(&self, schema: &Value) -> Draft {
        self.drafts.get(&ptr::from_ref(schema)).copied().unwrap_or_default()
    }

    /// What a schema's `$ref` names, if it has one.
    pub fn target_of(&self, schema: &Value) -> Option<&'a Value> {
        self.targets.get(&ptr::from_ref(schema)).copied()
    }

    /// Notes a schema, and returns those that it leads to.
    fn visit(
        &mut self,
        schema: &'a Value,
        resolver: &Resolver<'a>,
        outer: Draft,
    ) -> Checked<Vec<(&'a Value, Resolver<'a>, Draft)>> {
        if let Some(keyword) = ["$dynamicRef", "$recursiveRef"].iter().find(|it| schema.get(it).is_some()) {
            return refuse(format!("{keyword} is not supported: use $ref"));
        }
        // An inner `$schema` that is not supported is noted as a constraint that cannot be enforced.
        let draft = dialect::declared(schema).ok().flatten().unwrap_or(outer.min(Draft::Draft202012));
        self.drafts.insert(schema, draft);
        self.all.push(schema);
        let mut next = Vec::new();
        if let Some(reference) = schema.get("$ref").and_then(Value::as_str) {
            let target = resolver.lookup(reference).map_err(|_| dangling(reference))?;
            self.targets.insert(schema, target.contents());
            next.push(target.into_inner());
        }
        for part in self.keywords(schema).flat_map(|keyword| keyword.subschemas()) {
            let resolver = resolver.in_subresource(draft.detect(part).create_resource_ref(part));
            next.push((part, resolver.map_err(Violation::new)?, draft));
        }
        Ok(next)
    }

    fn keywords(&self, schema: &'a Value) -> impl Iterator<Item = Keyword<'a>> + use<'a> {
        let draft = self.draft_of(schema);
        dialect::keywords(schema, draft).filter(move |keyword| keyword.since <= draft)
    }

    /// Visits every schema that is applied to the same item as this one.
    fn follow(&self, schema: &'a Value, depth: usize, visited: &mut usize) -> Checked<()> {
        *visited += 1;
        if depth > MAX_SCHEMA_CHAIN {
            return refuse(format!("$ref, allOf and the like form a loop, or a chain of over {MAX_SCHEMA_CHAIN}"));
        }
        if *visited > MAX_SCHEMA_FAN_OUT {
            return refuse(format!("$ref, allOf and the like apply over {MAX_SCHEMA_FAN_OUT} schemas to one item"));
        }
        let in_place = self.keywords(schema).filter(|it| it.holds == Holds::InPlace).flat_map(|it| it.subschemas());
        self.target_of(schema).into_iter().chain(in_place).try_for_each(|next| self.follow(next, depth + 1, visited))
    }
}

fn dangling(reference: &str) -> Violation {
    Violation::new(format!(
        "the $ref {} names no part of this schema, and no file or URL is ever opened: \
         put what it names under $defs, and write \"#/$defs/NAME\"",
        quoted(reference)
    ))
}
