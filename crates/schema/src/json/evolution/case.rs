//! Some of the values that an earlier schema accepts, described by what is known of all of them.

use std::collections::HashSet;

use serde_json::Value;

use super::node::{Node, weight};
use crate::{decimal::Decimal, json::exact::Exact};

static NULL: Value = Value::Null;
static BOOLEANS: [Value; 2] = [Value::Bool(false), Value::Bool(true)];

/// Every value is of exactly one kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    /// A number that is not an integer.
    Fraction,
    String,
    Array,
    Object,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Null, Self::Boolean, Self::Fraction, Self::Integer, Self::String, Self::Array, Self::Object];

    /// The narrowest `type` that allows it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Integer => "integer",
            Self::Fraction => "number",
            Self::String => "string",
            Self::Array => "array",
            Self::Object => "object",
        }
    }

    /// Whether the schema's own `type` allows it.
    pub fn fits(self, node: Node<'_>) -> bool {
        let allows = |name: &Value| name == self.name() || (self == Self::Integer && name == "number");
        *node.schema != false && (!node.has("type") || node.values("type").iter().any(allows))
    }

    fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if Decimal::of(number).is_integer() => Self::Integer,
            Value::Number(_) => Self::Fraction,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        }
    }
}

#[derive(Clone)]
pub struct Case<'a> {
    pub kind: Kind,
    /// Schemas that the values fit.
    pub fits: Vec<Node<'a>>,
    /// Schemas that they do not fit.
    pub fails: Vec<Node<'a>>,
    /// A list that has them all, if one is known. An empty one means that there is no such value.
    pub values: Option<Vec<&'a Value>>,
    /// The `anyOf`, `oneOf` and `if` by which the case can still be split, each with its schema.
    pub choices: Vec<(&'static str, Node<'a>)>,
}

impl<'a> Case<'a> {
    /// All values of a kind.
    pub fn new(kind: Kind) -> Self {
        let values = match kind {
            Kind::Null => Some(vec![&NULL]),
            Kind::Boolean => Some(BOOLEANS.iter().collect()),
            _ => None,
        };
        Self { kind, fits: Vec::new(), fails: Vec::new(), values, choices: Vec::new() }
    }

    /// Narrows the case to the values that fit a schema.
    pub fn and(mut self, node: Node<'a>) -> Self {
        for node in node.conjuncts() {
            if !self.kind.fits(node) {
                self.values = Some(Vec::new());
            } else if node.has("enum") {
                let listed = node.values("enum").iter().filter(|value| Kind::of(value) == self.kind);
                let known = self.values.take().map(|values| HashSet::<_>::from_iter(values.into_iter().map(Exact)));
                self.values =
                    Some(listed.filter(|it| known.as_ref().is_none_or(|known| known.contains(&Exact(it)))).collect());
            }
            self.fits.push(node);
            self.fails.extend(node.get("not"));
            self.choices.extend(["anyOf", "oneOf", "if"].into_iter().filter(|it| node.has(it)).map(|it| (it, node)));
        }
        self
    }

    /// Narrows the case to the values that do not fit these schemas.
    pub fn and_not(mut self, nodes: impl IntoIterator<Item = Node<'a>>) -> Self {
        self.fails.extend(nodes);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.values.as_ref().is_some_and(Vec::is_empty)
    }

    /// Roughly what it costs to copy or search. The schemas that the values fail are only ever copied, which is cheap.
    pub fn size(&self) -> usize {
        1 + self.fits.len() + self.fails.len() / 32 + self.values.iter().flatten().map(|it| weight(it)).sum::<usize>()
    }

    /// The same values, not to be split any further.
    pub fn whole(&self) -> Self {
        Self { choices: Vec::new(), ..self.clone() }
    }

    /// Cases that together have all the values. They can be split only by choices within this one, which keeps a schema
    /// with many choices side by side from having all their combinations tried.
    pub fn split(&self, (keyword, node): (&'static str, Node<'a>)) -> impl Iterator<Item = Self> {
        let branches = Vec::from_iter(node.list(keyword));
        let count = if keyword == "if" { 2 } else { branches.len() };
        (0..count).map(move |index| match (keyword, index) {
            ("if", 0) => node.get("then").into_iter().fold(self.whole().and(branches[0]), Self::and),
            ("if", _) => node.get("else").into_iter().fold(self.whole().and_not([branches[0]]), Self::and),
            ("oneOf", _) => {
                let others = branches[..index].iter().chain(&branches[index + 1..]);
                self.whole().and(branches[index]).and_not(others.copied())
            }
            _ => self.whole().and(branches[index]),
        })
    }

    /// The values of one keyword in all the schemas that the values fit.
    pub fn all(&self, keyword: &'a str) -> impl Iterator<Item = Node<'a>> {
        self.fits.iter().filter_map(move |node| node.get(keyword))
    }

    pub fn numbers(&self, keyword: &'a str) -> impl Iterator<Item = Decimal> {
        self.fits.iter().filter_map(move |node| node.number(keyword))
    }

    pub fn required(&self) -> impl Iterator<Item = &'a str> {
        self.fits.iter().flat_map(|node| node.values("required")).filter_map(Value::as_str)
    }

    /// Whether the values are listed, and each passes a test.
    pub fn each(&self, passes: impl FnMut(&'a Value) -> bool) -> bool {
        self.values.as_ref().is_some_and(|values| values.iter().copied().all(passes))
    }
}
