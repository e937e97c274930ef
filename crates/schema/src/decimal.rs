//! Numbers, held and compared exactly, in time that is linear in their text.
//!
//! The JSON Schema validator's own arithmetic rounds in places, and expands `1e9999` into all of its digits.

use std::cmp::Ordering;

use serde_json::Number;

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
        Self::from_parts(mantissa, exponent)
    }

    /// `None` unless the text is a number whose exponent fits an `i32`.
    pub fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let digits = mantissa.strip_prefix('-').unwrap_or(mantissa).replacen('.', "", 1);
        let exponent = exponent.parse::<i32>().ok()?;
        let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| Self::from_parts(mantissa, exponent.into()))
    }

    fn from_parts(mantissa: &str, exponent: i64) -> Self {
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

    /// How many digits it has after the point. That is negative for a number such as 1200.
    pub fn scale(&self) -> i64 {
        -self.exponent
    }

    /// The text of this number times ten to the `scale`, if that is a whole number of at most `max_digits`.
    pub fn unscaled(&self, scale: i64, max_digits: usize) -> Option<String> {
        if self.digits.is_empty() {
            return Some("0".into());
        }
        let zeros = usize::try_from(self.exponent.checked_add(scale)?).ok()?;
        let sign = if self.is_negative() { "-" } else { "" };
        let digits = String::from_iter(self.digits.iter().map(|digit| char::from(b'0' + digit)));
        (digits.len() + zeros <= max_digits).then(|| format!("{sign}{digits}{}", "0".repeat(zeros)))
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
