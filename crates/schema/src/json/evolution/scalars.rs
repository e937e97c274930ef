//! The keywords for numbers and strings, and `enum`.

use std::collections::{HashSet, hash_map::Entry};

use serde_json::Value;

use super::{
    Comparison,
    case::{Case, Kind},
    node::{Node, decimal},
};
use crate::{
    decimal::Decimal,
    json::{
        exact::Exact,
        metered::within_steps,
        validator::{self, BOUNDS, CONTENT, LOOK_AHEAD, WRITTEN_AS_INTEGER},
    },
    violation::{Checked, refuse},
};

/// What compiling a pattern costs.
const PATTERN_STEPS: usize = 1000;

pub fn keeps_enum(case: &Case<'_>, new: Node<'_>) -> Checked<()> {
    let Some(values) = &case.values else { return refuse("enum or const is new") };
    let allowed: HashSet<_> = new.values("enum").iter().map(Exact).collect();
    let lost = values.iter().find(|value| !allowed.contains(&Exact(value)));
    lost.map_or(Ok(()), |lost| refuse(format!("it can no longer be {lost}")))
}

pub fn number_keeps<'a>(case: &Case<'a>, new: Node<'a>, keyword: &'a str) -> bool {
    let each = |passes: &dyn Fn(Decimal) -> bool| case.each(|it| it.as_number().map(Decimal::of).is_some_and(passes));
    match (keyword, new.number(keyword), BOUNDS.iter().find(|bound| bound.0 == keyword)) {
        (WRITTEN_AS_INTEGER, ..) => case.all(keyword).next().is_some(),
        ("multipleOf", Some(divisor), _) => {
            let mut units = case.numbers(keyword).chain((case.kind == Kind::Integer).then(|| decimal(1)));
            units.any(|unit| unit.is_multiple_of(&divisor)) || each(&|it| it.is_multiple_of(&divisor))
        }
        (_, Some(limit), Some((_, allows, _))) => {
            let is_lower = keyword.ends_with("inimum");
            let (closed, open) =
                if is_lower { ("minimum", "exclusiveMinimum") } else { ("maximum", "exclusiveMaximum") };
            case.numbers(closed).any(|had| allows(had.cmp(&limit)))
                || case.numbers(open).any(|had| had == limit || allows(had.cmp(&limit)))
                || each(&|it| allows(it.cmp(&limit)))
        }
        _ => true,
    }
}

/// Whether a lower bound lies beyond an upper one.
pub fn has_empty_range(case: &Case<'_>) -> bool {
    let (low, open_low) = (case.numbers("minimum").max(), case.numbers("exclusiveMinimum").max());
    let (high, open_high) = (case.numbers("maximum").min(), case.numbers("exclusiveMaximum").min());
    let touch = |low: &Option<Decimal>, high: &Option<Decimal>| low.is_some() && high.is_some() && low >= high;
    (touch(&low, &high) && low != high)
        || touch(&open_low, &high)
        || touch(&low, &open_high)
        || touch(&open_low, &open_high)
}

/// Whether the values keep a keyword such as `minLength` or `maxItems`. `count` measures one that is listed.
pub fn keeps_count<'a>(case: &Case<'a>, new: Node<'a>, keyword: &'a str, count: fn(&Value) -> Option<usize>) -> bool {
    let Some(limit) = new.number(keyword) else { return false };
    let is_within = |had: Decimal| if keyword.starts_with("min") { had >= limit } else { had <= limit };
    (keyword.starts_with("min") && is_within(decimal(0)))
        || case.numbers(keyword).any(is_within)
        || case.each(|value| count(value).map(decimal).is_some_and(is_within))
}

impl<'a> Comparison<'a> {
    pub(super) fn string_keeps(&mut self, case: &Case<'a>, new: Node<'a>, keyword: &'a str) -> bool {
        let wanted = &new.schema[keyword];
        let had = |value: &Value| case.all(keyword).any(|had| had.schema == value);
        match (keyword, wanted.as_str()) {
            ("minLength" | "maxLength", _) => keeps_count(case, new, keyword, |it| Some(it.as_str()?.chars().count())),
            ("pattern", Some(pattern)) => {
                had(wanted) || case.each(|it| it.as_str().is_some_and(|text| self.matches(pattern, text) == Ok(true)))
            }
            ("format", Some("uri-reference")) => had(wanted) || had(&"uri".into()),
            // The same text in another encoding is another value, even where the encoding is not enforced.
            ("format" | "contentEncoding" | CONTENT | LOOK_AHEAD, _) => had(wanted),
            _ => true,
        }
    }

    pub(super) fn matches(&mut self, pattern: &'a str, text: &str) -> Checked<bool> {
        self.spend(if self.patterns.contains_key(pattern) { 1 + text.len() } else { PATTERN_STEPS })?;
        let validator = match self.patterns.entry(pattern) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(validator::for_pattern(pattern).or_else(refuse)?),
        };
        within_steps(&text.into(), text.len(), |item| validator.is_valid(item)).ok_or_else(super::too_intricate)
    }
}
