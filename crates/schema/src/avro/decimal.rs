//! Decimals. In bytes one is a big-endian integer in two's complement, and in JSON a number with exactly its digits.

use num_bigint::{BigInt, Sign};
use serde_json::{Number, Value};

use super::Logical;
use crate::{
    decimal::Decimal,
    violation::{Checked, Violation, refuse, sketch},
    wire,
};

/// Changing the base takes time with the square of the length.
const MAX_DIGITS: usize = 1000;
/// The bytes that so many digits can take.
const MAX_BYTES: usize = 416;
/// Beyond this scale, an exponent takes the place of the zeros after the point.
const MAX_PLAIN_SCALE: i64 = 100;

pub fn to_json(kind: &Logical, mut bytes: &[u8]) -> Checked<Value> {
    let (unscaled, scale) = match kind {
        Logical::Decimal { scale, .. } => (bytes, *scale),
        _ => match (wire::avro_bytes(&mut bytes)?, wire::zigzag(&mut bytes)?) {
            (unscaled, scale) if bytes.is_empty() && i32::try_from(scale).is_ok() => (unscaled, scale),
            _ => return refuse("it is not a big-decimal"),
        },
    };
    if unscaled.len() > MAX_BYTES {
        return refuse(format!("the decimal has more than {MAX_DIGITS} digits"));
    }
    let unscaled = BigInt::from_signed_bytes_be(unscaled);
    let text = match scale {
        0 => unscaled.to_string(),
        1..=MAX_PLAIN_SCALE => {
            let (sign, scale) = (if unscaled.sign() == Sign::Minus { "-" } else { "" }, scale as usize);
            let digits = format!("{:0>width$}", unscaled.magnitude().to_string(), width = scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{unscaled}e{}", -scale),
    };
    text.parse::<Number>().map(Value::Number).map_err(Violation::new)
}

/// `size` is that of the `fixed` that holds it, if one does.
pub fn from_json(kind: &Logical, size: Option<usize>, json: &Value) -> Checked<Vec<u8>> {
    let Value::Number(number) = json else {
        return refuse(format!("{} is not a decimal: give a number, with no quotes", sketch(json)));
    };
    let too_large = |digits| Violation::new(format!("{} does not fit in the decimal's {digits} digits", sketch(json)));
    let digits = Decimal::parse(number.as_str()).ok_or_else(|| too_large(MAX_DIGITS))?;
    let (precision, scale) = match kind {
        Logical::Decimal { precision, scale } => (MAX_DIGITS.min(*precision), *scale),
        _ => (MAX_DIGITS, written_scale(number.as_str())),
    };
    if digits.scale() > scale.max(0) {
        return refuse(format!("{} has more than the decimal's {scale} digits after the point", sketch(json)));
    }
    let unscaled = digits.unscaled(scale, precision).ok_or_else(|| too_large(precision))?;
    let unscaled = unscaled.parse::<BigInt>().map_err(Violation::new)?;
    let bytes = unscaled.to_signed_bytes_be();
    match (kind, size) {
        (Logical::BigDecimal, _) => {
            let mut out = Vec::new();
            wire::put_avro_bytes(&bytes, &mut out);
            wire::put_zigzag(scale, &mut out);
            Ok(out)
        }
        (_, Some(size)) if bytes.len() > size || size > MAX_BYTES => {
            refuse(format!("{} cannot be written in the decimal's {size} bytes", sketch(json)))
        }
        (_, Some(size)) => {
            let padding = if unscaled.sign() == Sign::Minus { 0xff } else { 0 };
            Ok([vec![padding; size - bytes.len()], bytes].concat())
        }
        (_, None) => Ok(bytes),
    }
}

/// The scale that a number's spelling gives it: 2 for `1.50`, and -3 for `1e3`.
fn written_scale(text: &str) -> i64 {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    mantissa.split_once('.').map_or(0, |it| it.1.len() as i64) - exponent.parse::<i64>().unwrap_or(0)
}
