//! Whether a JSON Schema accepts every value that an earlier one did.
//!
//! It looks for a proof, and refuses the change if it finds none. The earlier schema's values are divided into [`Case`]s by
//! their kind and by its choices, and each case must be seen to keep each keyword of the later schema.

mod arrays;
mod case;
mod node;
mod objects;
mod scalars;

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use serde_json::Value;

use self::{
    case::{Case, Kind},
    node::{Node, weight},
};
use super::validator::{LOOK_AHEAD, Validator, WRITTEN_AS_INTEGER};
use crate::violation::{Checked, Violation, refuse};

/// The looks at a keyword or a listed value that one comparison may take.
const MAX_STEPS: usize = 4_000_000;
/// How deep the search for a proof may go.
const MAX_DEPTH: usize = 200;

/// Both are in the normal form.
pub fn check(old: &Value, new: &Value) -> Checked<()> {
    compare(Comparison::default(), old, new)
}

/// Like [`check`], but a property that `new` adds is taken to fit it. Only the stored values can show whether it does.
pub fn check_apart_from_additions(old: &Value, new: &Value) -> Checked<()> {
    compare(Comparison { excuses_additions: true, ..Comparison::default() }, old, new)
}

fn compare<'a>(mut comparison: Comparison<'a>, old: &'a Value, new: &'a Value) -> Checked<()> {
    comparison.reads(&[Node::root(old)], Node::root(new)).map_err(|why| match comparison.gave_up {
        true => too_intricate(),
        false => why,
    })
}

fn too_intricate() -> Violation {
    Violation::new("the versions are too intricate to compare")
}

/// Whether additions were excused; and the addresses of some schemas, and then of one that accepts whatever fits all of those.
type Claim = (bool, Vec<usize>);

#[derive(Default)]
struct Comparison<'a> {
    /// What is proven, or is being proven. A claim is met again only for a part of the value, so it may be relied on there.
    claims: HashSet<Claim>,
    /// The same, oldest first. When one fails, all later ones are withdrawn, since they may have relied on it.
    trail: Vec<Claim>,
    patterns: HashMap<&'a str, Validator>,
    steps: usize,
    depth: usize,
    gave_up: bool,
    /// A member that the earlier schema does not name is taken to fit what the later one has for it under `properties`.
    excuses_additions: bool,
}

impl<'a> Comparison<'a> {
    /// Whether `new` accepts whatever fits all of `old`. It is for the whole value, and for each member or item.
    fn reads(&mut self, old: &[Node<'a>], new: Node<'a>) -> Checked<()> {
        self.spend(1 + old.len())?;
        let claim: Claim = (self.excuses_additions, old.iter().chain([&new]).map(|node| node.address()).collect());
        if !self.claims.insert(claim.clone()) {
            return Ok(());
        }
        let mark = self.trail.len();
        self.trail.push(claim);
        let result = Kind::ALL.into_iter().try_for_each(|kind| {
            let case = self.narrow(Case::new(kind), old)?;
            self.covers(&case, new)
        });
        if result.is_err() {
            self.trail.drain(mark..).for_each(|claim| _ = self.claims.remove(&claim));
        }
        result
    }

    /// Whether a schema accepts every value of a case.
    fn covers(&mut self, case: &Case<'a>, new: Node<'a>) -> Checked<()> {
        if case.is_empty() || *new.schema == true || case.fits.iter().any(|old| self.is_same(*old, new)) {
            return Ok(());
        }
        self.deeper(case, |this| {
            let Value::Object(keywords) = new.schema else {
                return this.in_each_branch(case, &|_, _| refuse("it is no longer allowed"));
            };
            // The type comes first, as it makes for the plainest reason.
            let others = keywords.keys().map(String::as_str).filter(|keyword| *keyword != "type");
            ["type"].into_iter().chain(others).try_for_each(|keyword| match keyword {
                "$ref" => new.target().into_iter().try_for_each(|target| this.covers(case, target)),
                "allOf" => new.list(keyword).try_for_each(|part| this.covers(case, part)),
                _ => this.in_each_branch(case, &|this, case| this.keeps(case, new, keyword)),
            })
        })
    }

    /// Proves something of a case as a whole, or else of each branch of one of its choices.
    fn in_each_branch(&mut self, case: &Case<'a>, prove: &dyn Fn(&mut Self, &Case<'a>) -> Checked<()>) -> Checked<()> {
        if case.is_empty() {
            return Ok(());
        }
        self.deeper(case, |this| {
            let mut result = prove(this, &case.whole());
            for &choice in &case.choices {
                result = result.or_else(|why| {
                    let split = case.split(choice).try_for_each(|branch| {
                        this.spend(case.size() + cost_of(&branch.fits[case.fits.len()..]))?;
                        this.in_each_branch(&branch, prove)
                    });
                    // Only a union's branch has a better reason to give than the whole had.
                    split.map_err(|of_branch| if choice.0 == "if" { why } else { of_branch })
                });
            }
            result
        })
    }

    /// Whether every value of a case keeps one keyword of a schema.
    fn keeps(&mut self, case: &Case<'a>, new: Node<'a>, keyword: &'a str) -> Checked<()> {
        match (keyword, case.kind) {
            ("type", kind) if kind.fits(new) => Ok(()),
            ("type", kind) => refuse(format!("it can no longer be {}", kind.name())),
            ("enum", _) => {
                self.spend(weight(&new.schema[keyword]))?;
                scalars::keeps_enum(case, new)
            }
            ("anyOf" | "oneOf", _) => self.keeps_union(case, new, keyword).or_else(|why| match &case.values {
                Some(values) if values.len() > 1 => values.iter().try_for_each(|value| {
                    self.spend(case.size())?;
                    self.keeps_union(&Case { values: Some(vec![*value]), ..case.clone() }, new, keyword)
                }),
                _ => Err(why),
            }),
            ("not", _) => holds(new.list("not").all(|it| self.excludes(case, it)), case, keyword),
            ("if", _) => new.list("if").try_for_each(|condition| self.keeps_condition(case, condition, new)),
            (_, Kind::Integer | Kind::Fraction) => holds(scalars::number_keeps(case, new, keyword), case, keyword),
            (_, Kind::String) => holds(self.string_keeps(case, new, keyword), case, keyword),
            (_, Kind::Array) => self.array_keeps(case, new, keyword),
            (_, Kind::Object) => self.object_keeps(case, new, keyword),
            (_, Kind::Null | Kind::Boolean) => Ok(()),
        }
    }

    fn keeps_union(&mut self, case: &Case<'a>, new: Node<'a>, keyword: &'a str) -> Checked<()> {
        let possible = Vec::from_iter(new.list(keyword).filter(|branch| !self.excludes(case, *branch)));
        match possible[..] {
            [only] => self.covers(case, only),
            [] if self.is_impossible(case) => Ok(()),
            [] => {
                // A branch for the same kind of value can say what it has against this one.
                let is_alike = |branch: &Node<'a>| branch.conjuncts().into_iter().all(|it| case.kind.fits(it));
                let alike = new.list(keyword).find(is_alike);
                let why = alike.and_then(|branch| self.covers(case, branch).err());
                Err(why.unwrap_or_else(|| Violation::new(format!("it can no longer be {}", case.kind.name()))))
            }
            _ if keyword == "oneOf" => refuse("a value could fit several branches of oneOf"),
            _ if possible.iter().any(|branch| self.covers(case, *branch).is_ok()) => Ok(()),
            _ => refuse("anyOf allows less"),
        }
    }

    fn keeps_condition(&mut self, case: &Case<'a>, condition: Node<'a>, new: Node<'a>) -> Checked<()> {
        if let Some(then) = new.get("then").filter(|_| !self.excludes(case, condition)) {
            let met = self.narrow(case.clone(), &[condition])?;
            self.covers(&met, then)?;
        }
        match new.get("else").filter(|_| !self.surely_covers(case, condition)) {
            Some(otherwise) => self.covers(&case.clone().and_not([condition]), otherwise),
            None => Ok(()),
        }
    }

    /// Whether no value of a case fits a schema.
    fn excludes(&mut self, case: &Case<'a>, node: Node<'a>) -> bool {
        let Ok(both) = self.narrow(case.whole(), &[node]) else { return false };
        self.in_each_branch(&both, &|this, both| match this.is_impossible(both) {
            true => Ok(()),
            false => refuse("a value may fit both"),
        })
        .is_ok()
    }

    /// Whether what is known of a case contradicts itself.
    fn is_impossible(&mut self, case: &Case<'a>) -> bool {
        let contradicts = match case.kind {
            Kind::Integer | Kind::Fraction => scalars::has_empty_range(case),
            Kind::Object => self.has_impossible_member(case),
            _ => false,
        };
        // Forgetting what the values fail keeps this from going round in circles.
        let fitting = Case { fails: Vec::new(), ..case.whole() };
        contradicts || case.fails.iter().any(|failed| self.surely_covers(&fitting, *failed))
    }

    /// [`Self::covers`] with nothing excused. It is for ruling values out, where an excuse would hide other changes.
    fn surely_covers(&mut self, case: &Case<'a>, node: Node<'a>) -> bool {
        let excused = mem::replace(&mut self.excuses_additions, false);
        let covers = self.covers(case, node).is_ok();
        self.excuses_additions = excused;
        covers
    }

    /// Whether nothing fits all of these schemas.
    fn allows_nothing(&mut self, nodes: &[Node<'a>]) -> bool {
        let Some((last, others)) = nodes.split_last() else { return false };
        Kind::ALL.into_iter().all(|kind| {
            let Ok(case) = self.narrow(Case::new(kind), others) else { return false };
            self.excludes(&case, *last)
        })
    }

    /// [`Case::and`] for each of some schemas, paid for.
    fn narrow(&mut self, case: Case<'a>, nodes: &[Node<'a>]) -> Checked<Case<'a>> {
        nodes.iter().try_fold(case, |case, node| {
            self.spend(case.size() + cost_of(&node.conjuncts()))?;
            Ok(case.and(*node))
        })
    }

    fn is_same(&mut self, one: Node<'a>, other: Node<'a>) -> bool {
        one.address() == other.address() || one.is_same(other, |steps| self.spend(steps).is_ok())
    }

    fn deeper(&mut self, case: &Case<'a>, work: impl FnOnce(&mut Self) -> Checked<()>) -> Checked<()> {
        self.spend(case.size())?;
        if self.depth == MAX_DEPTH {
            self.gave_up = true;
            return Err(too_intricate());
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    fn spend(&mut self, steps: usize) -> Checked<()> {
        self.steps += steps;
        if self.steps > MAX_STEPS {
            self.gave_up = true;
            return Err(too_intricate());
        }
        Ok(())
    }
}

/// What it takes to add these schemas to a case.
fn cost_of(nodes: &[Node<'_>]) -> usize {
    nodes.iter().map(|node| weight(&node.schema["enum"])).sum()
}

/// The verdict on a keyword for which there is no more to say than that it is not kept.
fn holds(is_kept: bool, case: &Case<'_>, keyword: &str) -> Checked<()> {
    let name = if keyword == LOOK_AHEAD { "pattern" } else { keyword };
    match is_kept {
        true => Ok(()),
        false if keyword == WRITTEN_AS_INTEGER => refuse("in draft 4, a number such as 1.0 is no longer an integer"),
        false if case.fits.iter().any(|old| old.has(keyword)) => refuse(format!("{name} has changed")),
        false => refuse(format!("{name} is new")),
    }
}
