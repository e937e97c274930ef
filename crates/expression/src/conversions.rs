//! CEL's conversions, where the `cel` crate's own would lose digits or misread a time.

use std::{mem, sync::LazyLock};

use bigdecimal::BigDecimal;
use cel::{
    ExecutionError, FunctionContext,
    common::{
        types::{CelDouble, CelString, CelTimestamp},
        value::CowVal,
    },
};
use regex::Regex;

use crate::{
    budget::spend,
    environment::{ENVIRONMENT, Outcome, mismatch},
    number::{Decimal, Number},
};

pub const OF_NUMBERS: [&str; 4] = ["int", "uint", "double", "string"];
/// Room for every unit with all the digits that a duration can hold.
const MAX_DURATION_BYTES: usize = 128;
const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// One number of a duration, with its unit.
static TERM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|ms|s|m|h)").expect("the pattern is valid"));

/// Hands a [`Decimal`] on in a form that the standard conversion takes without rounding, unless that is what it is for.
pub fn of_number<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    if let Some(decimal) = call.args.first().and_then(|it| it.downcast_ref::<Decimal>()) {
        let number = Number::Decimal(decimal);
        call.args[0] = match &call.name[1..] {
            "string" => CowVal::owned(CelString::from(decimal.text().to_owned())),
            name if name == "double" || number.is_short() => CowVal::owned(CelDouble::from(number.nearest_double())),
            _ => CowVal::owned(CelString::from(number.exact()?.with_scale(0).to_plain_string())),
        };
    }
    standard(call)
}

/// A timestamp is an instant. The `cel` crate keeps the offset that it was written with, and its getters go by that.
pub fn timestamp<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    let time = standard(call)?;
    let in_utc = time.downcast_ref::<CelTimestamp>().map(|it| it.inner().to_utc().fixed_offset());
    Ok(in_utc.map_or(time, |it| CowVal::owned(CelTimestamp::from(it))))
}

/// The `cel` crate ignores what follows a unit, so that `1month` is a minute, and reads `1.001s` a nanosecond short.
pub fn duration<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    if let Some(text) = call.args.first().and_then(|it| it.downcast_ref::<CelString>()).map(CelString::inner) {
        spend(MAX_DURATION_BYTES)?;
        let (sign, terms) = text.split_at(usize::from(text.starts_with(['-', '+'])));
        let nanos = nanoseconds(terms).ok_or_else(|| {
            let why = format!("{} is not like 1h30m, in h, m, s, ms, us and ns", flotilla_base::quoted(text));
            ExecutionError::function_error("duration", why)
        })?;
        let plain = format!("{sign}{}s{}ns", nanos / NANOS_PER_SECOND, nanos % NANOS_PER_SECOND);
        call.args[0] = CowVal::owned(CelString::from(plain));
    }
    standard(call)
}

fn nanoseconds(terms: &str) -> Option<u64> {
    if terms.is_empty() || terms.len() > MAX_DURATION_BYTES {
        return None;
    }
    let (mut sum, mut read) = (BigDecimal::from(0), 0);
    for (term, [count, unit]) in TERM.captures_iter(terms).map(|it| it.extract()) {
        let nanos = match unit {
            "ns" => 1,
            "us" => 1_000,
            "ms" => 1_000_000,
            "s" => NANOS_PER_SECOND,
            "m" => 60 * NANOS_PER_SECOND,
            _ => 3600 * NANOS_PER_SECOND,
        };
        sum += count.parse::<BigDecimal>().ok()? * BigDecimal::from(nanos);
        read += term.len();
    }
    sum.with_scale(0).to_plain_string().parse().ok().filter(|_| read == terms.len() || terms == "0")
}

/// Calls the `cel` crate's function of this name.
fn standard<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    let function = ENVIRONMENT.find_overload(&call.name[1..], &call.args).ok_or_else(|| mismatch(call))?;
    function(mem::take(&mut call.args))
}
