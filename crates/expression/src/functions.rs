//! The functions that an expression may call, and those that the rewriting puts into it.

use cel::{
    Context, ExecutionError, FunctionContext,
    common::{
        ast::operators::IN,
        types::{CelBool, CelInt, CelList, CelMap, CelString},
        value::{CowVal, Val},
    },
};
use regex::Regex;

use crate::{
    budget::{BYTES_PER_STEP, spend},
    conversions,
    cost::spend_on,
    environment::{ENVIRONMENT, Outcome, mismatch},
    number::Decimal,
    operators,
};

/// Left to the `cel` crate: their time and their result are in proportion to their arguments.
pub const STANDARD: &str = "size contains startsWith endsWith bytes bool dyn type getFullYear getMonth getDayOfYear \
    getDayOfMonth getDate getDayOfWeek getHours getMinutes getSeconds getMilliseconds hasValue value or orValue charAt \
    lowerAscii upperAscii trim substring";
/// Done in this crate, under their names with `@` in front, which no expression can spell.
const REPLACEMENTS: [(&[&str], Replacement); 10] = [
    (&operators::ARITHMETIC, operators::arithmetic),
    (&operators::EQUALITIES, operators::equality),
    (&operators::ORDERINGS, operators::ordering),
    (&[IN], operators::membership),
    (&conversions::OF_NUMBERS, conversions::of_number),
    (&["timestamp"], conversions::timestamp),
    (&["duration"], conversions::duration),
    (&["replace"], replace),
    (&["split"], split),
    (&["join"], join),
];
/// Makes a number of its digits, for a literal that has more than a double holds.
pub const DECIMAL: &str = "@decimal";
/// Gives back its argument, having paid for it.
pub const READ: &str = "@read";
/// Takes a list or map and the steps of one turn, pays for all turns, and gives what to go through.
pub const LOOP: &str = "@loop";

/// The literal argument of a `matches`.
pub struct Pattern {
    pub regex: Regex,
    /// At worst, a search takes as much longer as the pattern is larger.
    pub steps_per_byte: usize,
}

type Replacement = for<'b, 'v> fn(&mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v>;
type Function = Box<dyn for<'b, 'v> Fn(&mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> + Send + Sync>;

pub fn is_replaced(name: &str) -> bool {
    name == "matches" || REPLACEMENTS.iter().any(|(names, _)| names.contains(&name))
}

pub fn context(patterns: Vec<Pattern>) -> Context<'static, 'static> {
    let mut context = Context::with_env(ENVIRONMENT.clone());
    let mut add = |name: &str, function: Function| {
        context.add_function(name, function).expect("the standard library has none of these names");
    };
    add(READ, Box::new(read));
    add(LOOP, Box::new(turns));
    add(DECIMAL, Box::new(decimal));
    add("@matches", Box::new(move |call| matches(call, &patterns)));
    for (names, replacement) in REPLACEMENTS {
        names.iter().for_each(|name| add(&format!("@{name}"), Box::new(replacement)));
    }
    context
}

fn read<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    let value = call.args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    spend_on(value.as_ref()).map(|()| value)
}

fn turns<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    let steps = number(call, 1)?;
    let range = call.args.swap_remove(0);
    spend(range.as_sizer().map_or(0, |it| *it.size().inner() as usize).saturating_mul(steps))?;
    // A map's own order differs from run to run.
    let sorted = range.downcast_ref::<CelMap>().map(|map| {
        let mut keys = Vec::from_iter(map.inner().keys());
        keys.sort();
        keys.into_iter().map(|key| key.inner().clone_as_boxed()).collect::<Vec<Box<dyn Val + 'v>>>()
    });
    Ok(sorted.map_or(range, |keys| CowVal::owned(CelList::from(keys))))
}

fn decimal<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(Decimal::new(text(call, 0)?)))
}

fn matches<'b, 'v>(call: &mut FunctionContext<'b, 'v>, patterns: &[Pattern]) -> Outcome<'b, 'v> {
    let (text, pattern) = (text(call, 0)?, &patterns[number(call, 1)?]);
    spend(text.len() * pattern.steps_per_byte)?;
    Ok(CowVal::owned(CelBool::from(pattern.regex.is_match(text))))
}

fn replace<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    let (whole, old, new) = (text(call, 0)?, text(call, 1)?, text(call, 2)?);
    spend(whole.matches(old).count().saturating_mul(1 + new.len() / BYTES_PER_STEP))?;
    Ok(CowVal::owned(CelString::from(whole.replace(old, new))))
}

fn split<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    let (whole, separator) = (text(call, 0)?, text(call, 1)?);
    let parts = whole.split(separator).filter(|part| !(separator.is_empty() && part.is_empty()));
    let boxed = |part: &str| spend(1).map(|()| Box::new(CelString::from(part.to_owned())) as Box<dyn Val + 'v>);
    Ok(CowVal::owned(CelList::from(parts.map(boxed).collect::<Result<Vec<_>, _>>()?)))
}

fn join<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    let separator = if call.args.len() > 1 { text(call, 1)? } else { "" };
    let list = call.args[0].downcast_ref::<CelList>().ok_or_else(|| mismatch(call))?;
    let parts = list.inner().iter().map(|part| part.downcast_ref::<CelString>().map(CelString::inner));
    let parts = parts.collect::<Option<Vec<_>>>().ok_or_else(|| mismatch(call))?;
    spend(parts.len().saturating_mul(separator.len()) / BYTES_PER_STEP)?;
    Ok(CowVal::owned(CelString::from(parts.join(separator))))
}

fn text<'a>(call: &'a FunctionContext<'_, '_>, place: usize) -> Result<&'a str, ExecutionError> {
    let text = call.args.get(place).and_then(|it| it.downcast_ref::<CelString>());
    text.map(CelString::inner).ok_or_else(|| mismatch(call))
}

fn number(call: &FunctionContext<'_, '_>, place: usize) -> Result<usize, ExecutionError> {
    let number = call.args.get(place).and_then(|it| it.downcast_ref::<CelInt>());
    number.map(|it| *it.inner() as usize).ok_or_else(|| mismatch(call))
}
