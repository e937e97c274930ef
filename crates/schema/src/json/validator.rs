//! The library's validator for the normal form, with the keywords that the library lacks or gets wrong.

use std::{cmp::Ordering, sync::Arc};

use flotilla_base::quoted;
use jsonschema::{
    Draft, Keyword, PatternOptions, Retrieve, ValidationError, ValidationOptions,
    json::{JsonNumber, Node},
};
use serde_json::{Value, json};

use super::{
    formats::INTEGERS,
    metered::{Item, Metered, spend},
    patterns::Pattern,
    reader::Document,
};
use crate::decimal::Decimal;

/// Draft 4's `integer`, which `1.0` is not.
pub const WRITTEN_AS_INTEGER: &str = "writtenAsInteger";
/// A `pattern` that begins with a look-ahead.
pub const LOOK_AHEAD: &str = "patternWithLookAhead";
/// Draft 7's `contentEncoding` and `contentMediaType`. Later drafts make mere annotations of them.
pub const CONTENT: &str = "content";
/// The format `hostname` up to draft 6, which knows nothing of Punycode.
pub const DRAFT_4_HOSTNAME: &str = "hostname (RFC 1034)";

/// What one compiled pattern may take.
pub const PATTERN_BYTES: usize = 256 << 10;
/// What a division costs beyond a step for each digit.
const DIVISION_STEPS: usize = 8;

/// A keyword, how an item may compare with its value, and what one that does not is.
pub type Bound = (&'static str, fn(Ordering) -> bool, &'static str);
pub const BOUNDS: [Bound; 4] = [
    ("minimum", Ordering::is_ge, "less than the minimum"),
    ("maximum", Ordering::is_le, "greater than the maximum"),
    ("exclusiveMinimum", Ordering::is_gt, "less than or equal to the minimum"),
    ("exclusiveMaximum", Ordering::is_lt, "greater than or equal to the maximum"),
];

pub type Validator = jsonschema::Validator<Metered>;
type Built<T> = Result<T, ValidationError<'static>>;
type Boxed = Box<dyn for<'i> Keyword<'i, Metered>>;

pub fn build(normal_form: &Value) -> Built<Validator> {
    let hostname = jsonschema::draft4::options().should_validate_formats(true).build(&json!({"format": "hostname"}))?;
    let mut options = options()
        .with_format(DRAFT_4_HOSTNAME, move |name| hostname.is_valid(&name.into()))
        .with_keyword("multipleOf", |_, divisor, _| multiple_of(divisor))
        .with_keyword(WRITTEN_AS_INTEGER, |_, _, _| written_as_integer())
        .with_keyword(LOOK_AHEAD, |_, pattern, _| look_ahead(pattern.as_str().unwrap_or_default()))
        .with_keyword(CONTENT, |_, keywords, _| content(keywords));
    for it in BOUNDS {
        options = options.with_keyword(it.0, move |_, limit, _| bound(it, limit));
    }
    for (name, min, max) in INTEGERS {
        let range = i128::from(min)..=i128::from(max);
        options = options.with_format(name, move |text: &str| text.parse::<i128>().is_ok_and(|it| range.contains(&it)));
    }
    options.build(normal_form)
}

/// Accepts the strings that match.
pub fn for_pattern(pattern: &str) -> Built<Validator> {
    options().build(&json!({"pattern": pattern}))
}

fn options() -> ValidationOptions<'static, Arc<dyn Retrieve>, Metered> {
    // The default engine backtracks.
    let patterns = PatternOptions::regex().size_limit(PATTERN_BYTES).dfa_size_limit(PATTERN_BYTES);
    jsonschema::options_for::<Metered>().offline().with_pattern_options(patterns).should_validate_formats(true)
}

fn bound((_, allows, otherwise): Bound, limit: &Value) -> Built<Boxed> {
    let (complaint, limit) = (format!("is {otherwise} of {limit}"), decimal(limit)?);
    assertion(complaint, move |item| item.as_number().is_none_or(|it| allows(Decimal::of(it.0).cmp(&limit))))
}

fn multiple_of(divisor: &Value) -> Built<Boxed> {
    let (complaint, divisor) = (format!("is not a multiple of {divisor}"), decimal(divisor)?);
    if !divisor.is_positive() {
        return Err(ValidationError::custom("must be greater than 0"));
    }
    let steps = DIVISION_STEPS + divisor.significant_digits();
    assertion(complaint, move |item| {
        item.as_number().is_none_or(|it| spend(steps + it.as_str().len()) && Decimal::of(it.0).is_multiple_of(&divisor))
    })
}

fn written_as_integer() -> Built<Boxed> {
    let complaint = "is not an integer in draft 4, which allows no fraction or exponent";
    assertion(complaint.into(), |item| item.as_number().is_none_or(|it| it.is_written_as_integer()))
}

fn look_ahead(pattern: &str) -> Built<Boxed> {
    let Pattern { wanted, unwanted } = Pattern::split(pattern);
    let compile = |patterns: Vec<String>| patterns.iter().map(|it| for_pattern(it)).collect::<Built<Vec<_>>>();
    let (wanted, unwanted) = (compile(wanted)?, compile(unwanted)?);
    assertion(format!("does not match {}", quoted(pattern)), move |item| {
        !item.is_string() || (wanted.iter().all(|it| it.is_valid(item)) && !unwanted.iter().any(|it| it.is_valid(item)))
    })
}

fn content(keywords: &Value) -> Built<Boxed> {
    let is_json = |text: &str| spend(text.len()) && Document::read_lossy(text.as_bytes()).is_ok();
    let options = options().with_draft(Draft::Draft7).with_content_media_type("application/json", is_json);
    let validator = options.build(keywords)?;
    assertion(format!("does not fit {keywords}"), move |item| validator.is_valid(item))
}

fn decimal(value: &Value) -> Built<Decimal> {
    value.as_number().map(Decimal::of).ok_or_else(|| ValidationError::custom("must be a number"))
}

fn assertion(complaint: String, holds: impl Fn(Item<'_>) -> bool + Send + Sync + 'static) -> Built<Boxed> {
    Ok(Box::new(Assertion { complaint, holds }))
}

struct Assertion<F> {
    /// What follows the item in the error's sentence.
    complaint: String,
    holds: F,
}

impl<'i, F: Fn(Item<'_>) -> bool + Send + Sync> Keyword<'i, Metered> for Assertion<F> {
    fn validate(&self, item: Item<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(item) { Ok(()) } else { Err(ValidationError::custom(&self.complaint)) }
    }

    fn is_valid(&self, item: Item<'i>) -> bool {
        (self.holds)(item)
    }
}
