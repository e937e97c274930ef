//! The numbers of a JSON record, in the forms in which other programs export them.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

const EXPECTED: &str = "a timestamp is whole milliseconds since 1970, or a time like 2026-03-01T12:00:00Z";

/// As seconds, these are the years from 1979 to 5138. As milliseconds, they all lie before March 1973.
const LIKELY_SECONDS: std::ops::Range<f64> = 3e8..1e11;
/// Each unit that is taken for milliseconds by mistake, with how many of it make a second.
const OTHER_UNITS: [(&str, f64); 3] = [("seconds", 1.0), ("microseconds", 1e6), ("nanoseconds", 1e9)];

/// Reads a JSON value as milliseconds since 1970. A number that looks like another unit is refused, unless it
/// `is_copied` from a stored record, whose time is what it is.
pub fn timestamp_ms(json: &str, is_copied: bool) -> Result<i64> {
    let text = unquoted(json);
    let Ok(number) = text.parse::<f64>() else {
        return text.parse().map(Timestamp::as_millisecond).ok().context(EXPECTED);
    };
    let likely_unit = OTHER_UNITS.into_iter().find(|(_, per_second)| LIKELY_SECONDS.contains(&(number / per_second)));
    if let Some((unit, per_second)) = likely_unit.filter(|_| !is_copied) {
        let meant_ms = (number / per_second * 1000.0).round() as i64;
        bail!(
            "the timestamp {number} looks like {unit}, and it must be milliseconds: write {meant_ms} for {}. \
             A date and time, like \"1970-01-21T12:00:00Z\", is always taken as it is",
            Timestamp::from_millisecond(meant_ms)?
        );
    }
    whole(text).context(EXPECTED)
}

/// Reads the time of a stored record, which is taken whatever unit it looks like.
pub fn copied_timestamp_ms<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<i64>, D::Error> {
    let Some(json) = Option::<&RawValue>::deserialize(deserializer)? else { return Ok(None) };
    timestamp_ms(json.get(), true).map(Some).map_err(de::Error::custom)
}

/// Reads a partition or an offset. Spreadsheets and data frames write 2 as `2.0` or `"2"`.
pub fn count<'de, D: Deserializer<'de>, N: TryFrom<i64>>(deserializer: D) -> Result<Option<N>, D::Error> {
    let Some(json) = Option::<&RawValue>::deserialize(deserializer)? else { return Ok(None) };
    let count = whole(unquoted(json.get())).and_then(|number| N::try_from(number).ok());
    count.map(Some).ok_or_else(|| de::Error::custom("a partition or an offset is a whole number, from 0 up"))
}

fn unquoted(json: &str) -> &str {
    serde_json::from_str(json).unwrap_or(json)
}

fn whole(text: &str) -> Option<i64> {
    text.parse::<i64>().ok().or_else(|| {
        let number: f64 = text.parse().ok()?;
        (number as i64 as f64 == number).then_some(number as i64)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_may_come_from_another_program() {
        for json in ["1000", "1000.0", "1e3", r#""1000""#, r#""1970-01-01T01:00:01+01:00""#] {
            assert_eq!(timestamp_ms(json, false).unwrap(), 1000, "{json}");
        }
        for json in ["1.5", r#""2026-03-01 12:00""#, "true", r#""NaN""#, "1e999"] {
            assert!(timestamp_ms(json, false).unwrap_err().to_string().contains("whole milliseconds"), "{json}");
        }
    }

    #[test]
    fn another_unit_is_named_unless_the_time_is_copied() {
        for (json, unit) in [
            ("1772366400", "like seconds"),
            ("1772366400000000", "microseconds"),
            ("1772366400000000001", "nanoseconds"),
        ] {
            let error = timestamp_ms(json, false).unwrap_err().to_string();
            assert!(error.contains(unit) && error.contains("1772366400000 for 2026-03-01T12:00:00Z"), "{error}");
            assert_eq!(timestamp_ms(json, true).unwrap().to_string(), json);
        }
    }
}
