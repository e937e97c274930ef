//! The keywords for objects.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::{
    Comparison,
    case::{Case, Kind},
    holds,
    node::Node,
    scalars::keeps_count,
};
use crate::violation::{Checked, Violation, refuse};

/// Keywords that make what `unevaluatedProperties` applies to depend on more than a member's name.
const EVALUATING: [&str; 6] =
    ["anyOf", "oneOf", "if", "dependentSchemas", "additionalProperties", "unevaluatedProperties"];

/// A schema for the members that some others do not provide for, by name or by pattern.
struct Rest<'a> {
    schema: Node<'a>,
    beside: Vec<Node<'a>>,
}

impl<'a> Rest<'a> {
    fn of(node: Node<'a>) -> Option<Self> {
        if let Some(schema) = node.get("additionalProperties") {
            return Some(Self { schema, beside: vec![node] });
        }
        let (schema, beside) = (node.get("unevaluatedProperties")?, node.conjuncts());
        let is_plain = |it: &Node<'a>, keywords: &[&str]| !keywords.iter().any(|keyword| it.has(keyword));
        let goes_by_name = is_plain(&node, &EVALUATING[..4]) && beside[1..].iter().all(|it| is_plain(it, &EVALUATING));
        goes_by_name.then_some(Self { schema, beside })
    }

    fn patterns(&self) -> impl Iterator<Item = (&'a str, Node<'a>)> {
        self.beside.iter().flat_map(|node| node.named("patternProperties"))
    }
}

impl<'a> Comparison<'a> {
    pub(super) fn object_keeps(&mut self, case: &Case<'a>, new: Node<'a>, keyword: &'a str) -> Checked<()> {
        let is_kept = match keyword {
            "properties" => return new.named(keyword).try_for_each(|(name, new)| self.reads_member(case, name, new)),
            "required" => return self.requires(case, new.values(keyword), &[]),
            "patternProperties" => {
                return new.named(keyword).try_for_each(|(pattern, new)| self.keeps_pattern(case, pattern, new));
            }
            "additionalProperties" | "unevaluatedProperties" => match Rest::of(new) {
                Some(rest) => return self.keeps_rest(case, &rest, keyword),
                None => new.list(keyword).all(|it| self.reads(&[], it).is_ok()),
            },
            "dependentRequired" | "dependentSchemas" => {
                return new.named(keyword).try_for_each(|(name, new)| self.keeps_dependency(case, keyword, name, new));
            }
            "propertyNames" => {
                let names = self.narrow(Case::new(Kind::String), &Vec::from_iter(case.all(keyword)))?;
                new.list(keyword).all(|new| self.covers(&names, new).is_ok())
            }
            "minProperties" | "maxProperties" => keeps_count(case, new, keyword, |it| it.as_object().map(Map::len)),
            _ => true,
        };
        holds(is_kept, case, keyword)
    }

    /// Whether the objects need a member that nothing can be. That is how the branches of a tagged union differ.
    pub(super) fn has_impossible_member(&mut self, case: &Case<'a>) -> bool {
        // Looking no deeper than one level keeps recursive schemas from taking all the steps.
        let is_void = |this: &mut Self, schemas: &[Node<'a>]| {
            Kind::ALL.into_iter().all(|kind| this.narrow(Case::new(kind), schemas).is_ok_and(|it| it.is_empty()))
        };
        case.required().any(|name| self.member(case, name).is_ok_and(|schemas| is_void(self, &schemas)))
    }

    /// The schemas that a member of this name is known to fit.
    fn member(&mut self, case: &Case<'a>, name: &str) -> Checked<Vec<Node<'a>>> {
        let mut schemas = Vec::new();
        for &node in &case.fits {
            schemas.extend(self.provisions(&[node], name)?);
            if let Some(rest) = Rest::of(node)
                && self.provisions(&rest.beside, name)?.is_empty()
            {
                schemas.push(rest.schema);
            }
        }
        Ok(schemas)
    }

    /// What the `properties` and `patternProperties` of some schemas have for a name.
    fn provisions(&mut self, nodes: &[Node<'a>], name: &str) -> Checked<Vec<Node<'a>>> {
        self.spend(nodes.len())?;
        let mut schemas = Vec::from_iter(nodes.iter().filter_map(|node| node.get("properties")?.get(name)));
        for (pattern, schema) in nodes.iter().flat_map(|node| node.named("patternProperties")) {
            if self.matches(pattern, name)? {
                schemas.push(schema);
            }
        }
        Ok(schemas)
    }

    fn reads_member(&mut self, case: &Case<'a>, name: &str, new: Node<'a>) -> Checked<()> {
        if self.excuses_additions && self.is_addition(case, name)? {
            return Ok(());
        }
        let old = self.member(case, name)?;
        self.reads(&old, new).map_err(|why| {
            let is_new = old.iter().all(|it| *it.schema == true || it.schema.as_object().is_some_and(Map::is_empty));
            let unchecked = "the earlier version let it be anything, so stored records may have it with any value";
            if is_new { Violation::new(unchecked) } else { why }.in_field(name)
        })
    }

    /// Whether nothing that may apply to the objects names a member. That includes the branches of a choice that is still open.
    fn is_addition(&mut self, case: &Case<'a>, name: &str) -> Checked<bool> {
        let is_known = |node: Node<'a>| case.fits.iter().any(|it| it.address() == node.address());
        let mut pending = case.fits.clone();
        while let Some(node) = pending.pop() {
            self.spend(case.fits.len())?;
            if !self.provisions(&[node], name)?.is_empty() {
                return Ok(false);
            }
            let open = ["anyOf", "oneOf"].into_iter().filter(|keyword| !node.list(keyword).any(is_known));
            let branches = open.chain(["then", "else"]).flat_map(|keyword| node.list(keyword));
            let dependent = node.named("dependentSchemas").map(|(_, schema)| schema);
            pending.extend(branches.chain(dependent).flat_map(Node::conjuncts));
        }
        // With no schema at all, the object is a part of a value whose own choices may be open.
        Ok(!case.fits.is_empty())
    }

    /// The names for which any schema of the case has `properties`.
    fn names(&mut self, case: &Case<'a>) -> Checked<BTreeSet<&'a str>> {
        let names = BTreeSet::from_iter(case.fits.iter().flat_map(|it| it.named("properties")).map(|(name, _)| name));
        self.spend(names.len() * case.fits.len()).map(|()| names)
    }

    fn requires(&mut self, case: &Case<'a>, names: &'a [Value], also_known: &[&'a str]) -> Checked<()> {
        let known = BTreeSet::from_iter(case.required().chain(also_known.iter().copied()));
        self.spend(known.len() + names.len())?;
        let missing = names.iter().filter_map(Value::as_str).find(|name| !known.contains(name));
        missing.map_or(Ok(()), |name| Err(Violation::new("it is newly required").in_field(name)))
    }

    fn keeps_pattern(&mut self, case: &Case<'a>, pattern: &'a str, new: Node<'a>) -> Checked<()> {
        let had = Vec::from_iter(case.all("patternProperties").filter_map(|patterns| patterns.get(pattern)));
        if self.reads(&had, new).is_ok() {
            return Ok(());
        }
        for name in self.names(case)? {
            if self.matches(pattern, name)? {
                self.reads_member(case, name, new)?;
            }
        }
        holds(self.reads_unnamed(case, new, &[]), case, "patternProperties")
    }

    fn keeps_rest(&mut self, case: &Case<'a>, rest: &Rest<'a>, keyword: &str) -> Checked<()> {
        for name in self.names(case)? {
            if self.provisions(&rest.beside, name)?.is_empty() {
                let old = self.member(case, name)?;
                self.reads(&old, rest.schema).map_err(|why| why.in_field(name))?;
            }
        }
        match self.reads_unnamed(case, rest.schema, &Vec::from_iter(rest.patterns().map(|(pattern, _)| pattern))) {
            true => Ok(()),
            false => refuse(format!("{keyword} allows less")),
        }
    }

    /// Whether a schema accepts each member that the case does not name, and that matches none of some patterns.
    fn reads_unnamed(&mut self, case: &Case<'a>, new: Node<'a>, exempt: &[&str]) -> bool {
        self.reads(&[], new).is_ok()
            || case.fits.iter().filter_map(|node| Rest::of(*node)).any(|old| {
                let patterned =
                    old.patterns().filter(|(pattern, _)| !exempt.contains(pattern)).map(|(_, schema)| schema);
                self.spend(old.beside.len()).is_ok()
                    && patterned.chain([old.schema]).all(|it| self.reads(&[it], new).is_ok())
            })
    }

    fn keeps_dependency(&mut self, case: &Case<'a>, keyword: &'a str, name: &'a str, new: Node<'a>) -> Checked<()> {
        let schemas = self.member(case, name)?;
        if self.allows_nothing(&schemas) {
            return Ok(());
        }
        let had = Vec::from_iter(case.all(keyword).filter_map(|by_name| by_name.get(name)));
        if let Value::Array(names) = new.schema {
            let known = had.iter().filter_map(|it| it.schema.as_array()).flatten().filter_map(Value::as_str);
            return self.requires(case, names, &Vec::from_iter(known.chain([name])));
        }
        let present = self.narrow(case.clone(), &had)?;
        self.covers(&present, new)
    }
}
