//! Numbers and values, compared by what they mean: exactly, and in time that is linear in their text.
//!
//! The validator's own arithmetic rounds in places, and expands `1e9999` into all of its digits.

use std::{
    cmp::Ordering,
    hash::{Hash, Hasher},
    mem,
};

use serde_json::{Number, Value};

/// The significant digits of a divisor. One more digit still fits a `u128`.
pub const MAX_DIVISOR_DIGITS: usize = 37;
/// The digits of an exponent. Adding a count of digits to it cannot overflow an `i64`.
pub const MAX_EXPONENT_DIGITS: usize = 18;

/// `digits` times ten to the power of `exponent`. Equal numbers have equal fields.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Decimal {
    /// How it compares with zero.
    sign: Ordering,
    /// Each is from 0 to 9, and neither the first nor the last is 0.
    digits: Vec<u8>,
    exponent: i64,
}

impl Decimal {
    /// An exponent for which [`exponent_fits`] is false is taken as the furthest that does fit.
    pub fn of(number: &Number) -> Self {
        let (mantissa, exponent) = split_exponent(number);
        let furthest = (10_i64.pow(MAX_EXPONENT_DIGITS as u32) - 1) * if exponent.starts_with('-') { -1 } else { 1 };
        let exponent = exponent.parse().ok().filter(|_| exponent_fits(number)).unwrap_or(furthest);
        let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let digits = mantissa.bytes().filter(u8::is_ascii_digit).map(|digit| digit - b'0');
        let mut digits = Vec::from_iter(digits.skip_while(|digit| *digit == 0));
        let Some(last) = digits.iter().rposition(|digit| *digit != 0) else {
            return Self { sign: Ordering::Equal, digits, exponent: 0 };
        };
        let exponent = exponent - places as i64 + (digits.len() - last - 1) as i64;
        digits.truncate(last + 1);
        Self { sign: if mantissa.starts_with('-') { Ordering::Less } else { Ordering::Greater }, digits, exponent }
    }

    pub fn is_integer(&self) -> bool {
        self.exponent >= 0
    }

    pub fn is_positive(&self) -> bool {
        self.sign.is_gt()
    }

    pub fn is_negative(&self) -> bool {
        self.sign.is_lt()
    }

    pub fn significant_digits(&self) -> usize {
        self.digits.len()
    }

    /// The number lies below ten to this power, and reaches a tenth of that.
    pub fn magnitude(&self) -> i64 {
        self.exponent + self.digits.len() as i64
    }

    /// The divisor is not zero, and has at most [`MAX_DIVISOR_DIGITS`].
    pub fn is_multiple_of(&self, divisor: &Self) -> bool {
        let Ok(zeros) = u64::try_from(self.exponent - divisor.exponent) else { return self.digits.is_empty() };
        let modulus: u128 = divisor.digits.iter().fold(0, |whole, digit| whole * 10 + u128::from(*digit));
        // Zeros only add factors of two and five, and the modulus has fewer of those than it has bits.
        let zeros = (0..zeros.min(modulus.ilog2().into())).map(|_| &0);
        self.digits.iter().chain(zeros).fold(0, |rest, digit| (rest * 10 + u128::from(*digit)) % modulus) == 0
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let size = (self.magnitude(), &self.digits).cmp(&(other.magnitude(), &other.digits));
        self.sign.cmp(&other.sign).then(if self.sign.is_lt() { size.reverse() } else { size })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The length of a number's text, or the count of digits that its exponent stands for if that is more.
pub fn written_length(number: &Number) -> usize {
    number.as_str().len().max(Decimal::of(number).magnitude().unsigned_abs() as usize)
}

pub fn exponent_fits(number: &Number) -> bool {
    split_exponent(number).1.trim_start_matches(['+', '-', '0']).len() <= MAX_EXPONENT_DIGITS
}

fn split_exponent(number: &Number) -> (&str, &str) {
    number.as_str().split_once(['e', 'E']).unwrap_or((number.as_str(), "0"))
}

/// A value that is equal to another if JSON Schema says so: `1` is `1.0`.
#[derive(Clone, Copy)]
pub struct Exact<'a>(pub &'a Value);

impl PartialEq for Exact<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self.0, other.0) {
            (Value::Number(one), Value::Number(other)) => one == other || Decimal::of(one) == Decimal::of(other),
            (Value::Array(one), Value::Array(other)) => one.iter().map(Exact).eq(other.iter().map(Exact)),
            // Members are kept sorted by name.
            (Value::Object(one), Value::Object(other)) => {
                one.keys().eq(other.keys()) && one.values().map(Exact).eq(other.values().map(Exact))
            }
            (one, other) => one == other,
        }
    }
}

impl Eq for Exact<'_> {}

impl Hash for Exact<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        mem::discriminant(self.0).hash(state);
        match self.0 {
            Value::Number(number) => Decimal::of(number).hash(state),
            Value::Array(items) => {
                items.len().hash(state);
                items.iter().for_each(|item| Exact(item).hash(state));
            }
            Value::Object(members) => {
                members.len().hash(state);
                members.iter().for_each(|(name, value)| (name, Exact(value)).hash(state));
            }
            other => other.hash(state),
        }
    }
}
