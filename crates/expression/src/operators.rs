//! Arithmetic and comparisons. CEL's own would round a large integer beside a double, and know no [`Decimal`].

use std::{cmp::Ordering, num::NonZero};

use bigdecimal::{BigDecimal, RoundingMode, Zero};
use cel::{
    ExecutionError, FunctionContext,
    common::{
        ast::operators::{
            ADD, DIVIDE, EQUALS, GREATER, GREATER_EQUALS, LESS, LESS_EQUALS, MODULO, MULTIPLY, NOT_EQUALS, SUBSTRACT,
        },
        traits::Indexer,
        types::{CelBool, CelDouble, CelList, CelMap, CelOptional},
        value::{CowVal, Val},
    },
};

use crate::{
    environment::{Outcome, mismatch},
    number::{self, Decimal, Number},
};

pub const ARITHMETIC: [&str; 5] = [ADD, SUBSTRACT, MULTIPLY, DIVIDE, MODULO];
pub const EQUALITIES: [&str; 2] = [EQUALS, NOT_EQUALS];
pub const ORDERINGS: [&str; 4] = [LESS, LESS_EQUALS, GREATER, GREATER_EQUALS];
/// As many as IEEE 754's decimal128 has.
const QUOTIENT_DIGITS: NonZero<u64> = NonZero::new(34).unwrap();

pub fn arithmetic<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    let (operator, [left, right]) = (&call.name[1..], &call.args[..]) else { return Err(mismatch(call)) };
    match Number::of(left.as_ref()).zip(Number::of(right.as_ref())) {
        Some((Number::Integer(_), Number::Integer(_))) if left.get_type() == right.get_type() => {}
        Some((left, right)) if left.is_integer() && right.is_integer() => return on_integers(operator, left, right),
        Some((left, right)) if operator != MODULO => return on_reals(operator, left, right),
        _ => {}
    }
    let result = match operator {
        ADD => left.as_adder().map(|it| it.add(right.as_ref())),
        SUBSTRACT => left.as_subtractor().map(|it| it.sub(right.as_ref())),
        MULTIPLY => left.as_multiplier().map(|it| it.mul(right.as_ref())),
        DIVIDE => left.as_divider().map(|it| it.div(right.as_ref())),
        _ => left.as_modder().map(|it| it.modulo(right.as_ref())),
    };
    match result {
        None | Some(Err(ExecutionError::UnsupportedBinaryOperator(..))) => Err(mismatch(call)),
        Some(result) => Ok(CowVal::Owned(result?.into_owned())),
    }
}

fn on_integers<'b, 'v>(operator: &str, left: Number<'_>, right: Number<'_>) -> Outcome<'b, 'v> {
    let [left, right] = exact_operands(operator, left, right)?.map(|it| it.into_bigint_and_scale().0);
    let result = match operator {
        ADD => left + right,
        SUBSTRACT => left - right,
        MULTIPLY => left * right,
        DIVIDE => left / right,
        _ => left % right,
    };
    Ok(CowVal::Owned(number::parse(&result.to_string())))
}

/// JSON does not tell 2 from 2.0, so an integer beside a double is taken as a double, unless that would change it.
fn on_reals<'b, 'v>(operator: &str, left: Number<'_>, right: Number<'_>) -> Outcome<'b, 'v> {
    if left.fits_double()? && right.fits_double()? {
        let (left, right) = (left.nearest_double(), right.nearest_double());
        return Ok(CowVal::owned(CelDouble::from(match operator {
            ADD => left + right,
            SUBSTRACT => left - right,
            MULTIPLY => left * right,
            _ => left / right,
        })));
    }
    let [left, right] = exact_operands(operator, left, right)?;
    let result = match operator {
        ADD => left + right,
        SUBSTRACT => left - right,
        MULTIPLY => left * right,
        _ => (left / right).with_precision_round(QUOTIENT_DIGITS, RoundingMode::HalfEven).normalized(),
    };
    // Without a point, it would be divided as an integer is.
    let result = result.with_scale(result.fractional_digit_count().max(1));
    Ok(CowVal::owned(Decimal::new(result.to_plain_string())))
}

fn exact_operands(operator: &str, left: Number<'_>, right: Number<'_>) -> Result<[BigDecimal; 2], ExecutionError> {
    match [left.exact()?, right.exact()?] {
        [_, divisor] if divisor.is_zero() && [DIVIDE, MODULO].contains(&operator) => {
            Err(ExecutionError::function_error(operator, "division by zero"))
        }
        operands => Ok(operands),
    }
}

pub fn ordering<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    let [left, right] = &call.args[..] else { return Err(mismatch(call)) };
    let order = match Number::of(left.as_ref()).zip(Number::of(right.as_ref())) {
        Some((left, right)) => left.compare(right)?,
        None => left.as_comparer().and_then(|it| it.compare(right.as_ref()).ok()),
    };
    let holds = match &call.name[1..] {
        LESS => Ordering::is_lt,
        LESS_EQUALS => Ordering::is_le,
        GREATER => Ordering::is_gt,
        _ => Ordering::is_ge,
    };
    order.map(|order| CowVal::owned(CelBool::from(holds(order)))).ok_or_else(|| mismatch(call))
}

pub fn equality<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    let [left, right] = &call.args[..] else { return Err(mismatch(call)) };
    Ok(CowVal::owned(CelBool::from(are_equal(left.as_ref(), right.as_ref())? == (&call.name[1..] == EQUALS))))
}

/// The operator `in`.
pub fn membership<'b, 'v>(call: &mut FunctionContext<'b, 'v>) -> Outcome<'b, 'v> {
    let [sought, container] = &call.args[..] else { return Err(mismatch(call)) };
    let is_found = match (container.downcast_ref::<CelList>(), container.downcast_ref::<CelMap>()) {
        (Some(list), _) => any(list.inner().iter().map(|item| are_equal(item.as_ref(), sought.as_ref())))?,
        (_, Some(map)) if Number::of(sought.as_ref()).is_some() => {
            let mut keys = Vec::from_iter(map.inner().keys());
            keys.sort_unstable();
            any(keys.into_iter().map(|key| are_equal(key.inner(), sought.as_ref())))?
        }
        _ => container.as_container().and_then(|it| it.contains(sought.as_ref()).ok()).ok_or_else(|| mismatch(call))?,
    };
    Ok(CowVal::owned(CelBool::from(is_found)))
}

fn are_equal(left: &dyn Val, right: &dyn Val) -> Result<bool, ExecutionError> {
    if let Some((left, right)) = Number::of(left).zip(Number::of(right)) {
        Ok(left.compare(right)? == Some(Ordering::Equal))
    } else if let Some((left, right)) = left.downcast_ref::<CelList>().zip(right.downcast_ref::<CelList>()) {
        let pairs = left.inner().iter().zip(right.inner());
        Ok(left.len() == right.len() && all(pairs.map(|(left, right)| are_equal(left.as_ref(), right.as_ref())))?)
    } else if let Some((left, right)) = left.downcast_ref::<CelMap>().zip(right.downcast_ref::<CelMap>()) {
        // In order, so that the same entry fails or spends the budget on every run.
        let mut entries = Vec::from_iter(left.inner());
        entries.sort_unstable_by_key(|(key, _)| *key);
        let verdicts = entries.into_iter().map(|(key, item)| {
            Indexer::get(right, key.inner()).map_or(Ok(false), |other| are_equal(item.as_ref(), other.as_ref()))
        });
        Ok(left.len() == right.len() && all(verdicts)?)
    } else if let Some((left, right)) = present(left).zip(present(right)) {
        are_equal(left, right)
    } else {
        Ok(left.equals(right))
    }
}

fn all(mut verdicts: impl Iterator<Item = Result<bool, ExecutionError>>) -> Result<bool, ExecutionError> {
    verdicts.find(|it| *it != Ok(true)).unwrap_or(Ok(true))
}

fn any(mut verdicts: impl Iterator<Item = Result<bool, ExecutionError>>) -> Result<bool, ExecutionError> {
    verdicts.find(|it| *it != Ok(false)).unwrap_or(Ok(false))
}

/// What an optional holds.
fn present(value: &dyn Val) -> Option<&dyn Val> {
    value.downcast_ref::<CelOptional>()?.inner()
}
