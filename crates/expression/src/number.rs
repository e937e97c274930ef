//! Numbers that keep their digits.
//!
//! CEL has 64-bit integers and doubles, and JSON has numbers of any size. One that is not such an integer becomes a
//! [`Decimal`], which expressions know as a `double`, and which is written out as it was read.

use std::{any::Any, cmp::Ordering};

use bigdecimal::BigDecimal;
use cel::{
    ExecutionError,
    common::{
        traits::Negator,
        types::{CelDouble, CelInt, CelUInt, Type},
        value::{StaticVal, Val},
    },
};

use crate::budget::spend;

/// No two numbers with this many digits have the same nearest double.
pub const DOUBLE_DIGITS: usize = f64::DIGITS as usize;
/// The most digits, and the largest exponent, that are computed with. `1e999999999 + 1` would take a gigabyte.
const MAX_EXACT_DIGITS: usize = 1000;
/// What it costs to compute with an exact number, besides a step for each digit.
const EXACT_STEPS: usize = 100;

#[derive(Debug, Clone)]
pub struct Decimal {
    /// A JSON number.
    text: Box<str>,
    nearest: f64,
}

/// A value of any of the numeric types.
#[derive(Clone, Copy)]
pub enum Number<'a> {
    Integer(i128),
    /// It stands for the shortest decimal that it is the nearest double of, so `0.1` is one tenth.
    Double(f64),
    Decimal(&'a Decimal),
}

/// The value of a JSON number.
pub fn parse<'v>(text: &str) -> Box<dyn Val + 'v> {
    if let Ok(signed) = text.parse::<i64>()
        && text != "-0"
    {
        Box::new(CelInt::from(signed))
    } else if let Ok(unsigned) = text.parse::<u64>() {
        Box::new(CelUInt::from(unsigned))
    } else if text.strip_suffix(".0").is_some_and(|whole| whole.parse::<i32>().is_ok()) {
        // Only a plain double can index a list, and this one is written out the same.
        Box::new(CelDouble::from(Decimal::new(text).nearest))
    } else {
        Box::new(Decimal::new(text))
    }
}

impl Decimal {
    pub fn new(text: impl Into<Box<str>>) -> Self {
        let text = text.into();
        Self { nearest: text.parse().unwrap_or(f64::NAN), text }
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

impl<'a> Number<'a> {
    pub fn of(value: &'a dyn Val) -> Option<Self> {
        let signed = || value.downcast_ref::<CelInt>().map(|it| Self::Integer((*it.inner()).into()));
        let unsigned = || value.downcast_ref::<CelUInt>().map(|it| Self::Integer((*it.inner()).into()));
        let double = || value.downcast_ref::<CelDouble>().map(|it| Self::Double(*it.inner()));
        value.downcast_ref::<Decimal>().map(Self::Decimal).or_else(signed).or_else(double).or_else(unsigned)
    }

    pub fn nearest_double(self) -> f64 {
        match self {
            Self::Integer(it) => it as f64,
            Self::Double(it) => it,
            Self::Decimal(it) => it.nearest,
        }
    }

    /// Whether it is written as an integer, of whatever size.
    pub fn is_integer(self) -> bool {
        match self {
            Self::Integer(_) => true,
            Self::Double(_) => false,
            Self::Decimal(it) => !it.text.contains(['.', 'e', 'E']),
        }
    }

    /// Whether its nearest double gives all of its digits back.
    pub fn fits_double(self) -> Result<bool, ExecutionError> {
        if self.is_short() || self.is_integer() || !self.nearest_double().is_finite() {
            return Ok(self.is_short());
        }
        // Programs print a double either with the fewest digits that tell it from others, or with 17.
        let (exact, nearest) = (self.exact()?, self.nearest_double());
        Ok([format!("{nearest:e}"), format!("{nearest:.16e}")]
            .iter()
            .any(|it| it.parse::<BigDecimal>().is_ok_and(|it| it == exact)))
    }

    pub fn exact(self) -> Result<BigDecimal, ExecutionError> {
        let text: &str = match self {
            Self::Integer(it) => &it.to_string(),
            Self::Double(it) => &format!("{it:e}"),
            Self::Decimal(it) => &it.text,
        };
        let scale = |exact: &BigDecimal| exact.fractional_digit_count().unsigned_abs() as usize;
        let exact = Some(text).filter(|it| it.len() <= MAX_EXACT_DIGITS).and_then(|it| it.parse::<BigDecimal>().ok());
        let exact = exact.filter(|it| scale(it) <= MAX_EXACT_DIGITS).ok_or_else(|| {
            let why = format!("{text:.40} is beyond {MAX_EXACT_DIGITS} digits; double() rounds it");
            ExecutionError::function_error("number", why)
        })?;
        spend(EXACT_STEPS + text.len() + scale(&exact)).map(|()| exact)
    }

    /// `None` if either is NaN.
    pub fn compare(self, other: Self) -> Result<Option<Ordering>, ExecutionError> {
        if let (Self::Integer(left), Self::Integer(right)) = (self, other) {
            return Ok(Some(left.cmp(&right)));
        }
        // Rounding keeps the order, so only a tie needs the digits.
        match self.nearest_double().partial_cmp(&other.nearest_double()) {
            Some(Ordering::Equal) if !(self.is_short() && other.is_short()) => {
                Ok(Some(self.exact()?.cmp(&other.exact()?)))
            }
            order => Ok(order),
        }
    }

    /// Whether it is plain to see that it equals its nearest double.
    pub fn is_short(self) -> bool {
        match self {
            Self::Integer(it) => it.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS,
            Self::Double(_) => true,
            Self::Decimal(it) => it.text.len() <= DOUBLE_DIGITS && !it.text.contains(['e', 'E']),
        }
    }
}

impl Val for Decimal {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        CelDouble::cel_type()
    }

    fn as_negator<'b, 'v>(&'b self) -> Option<&'b (dyn Negator + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for Decimal {}

impl Negator for Decimal {
    fn negate<'v>(&self) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        Ok(parse(&self.text.strip_prefix('-').map_or_else(|| format!("-{}", self.text), str::to_owned)))
    }
}
