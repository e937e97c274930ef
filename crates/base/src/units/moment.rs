//! Points in time, as people type them.

use jiff::{Span, Timestamp, ZonedDateTime, civil::DateTime, tz::TimeZone};

use super::{ambiguity, fixed_length, parse_duration, refuse_ambiguity};
use crate::{ErrorKind, Result, quoted};

/// Reads `1h` (ago), `now`, `2026-03-01T12:00:00Z`, or `2026-03-01 12:00` or `2026-03-01` in the zone of `now`.
///
/// A time in the future is refused. It lies after every record, so a slip in the year would delete or skip them all.
pub fn parse_moment(text: &str, now: &ZonedDateTime) -> Result<Timestamp> {
    let text = text.trim();
    let refuse = |why: &str| ErrorKind::InvalidRequest.with(format!("{} {why}", quoted(text)));
    match absolute(text, now.time_zone()) {
        Some(time) if time > now.timestamp() => {
            Err(refuse("is in the future: give a time that has passed, such as 2 days ago, or write now"))
        }
        Some(time) => Ok(time),
        None => {
            refuse_ambiguity(text, ambiguity::of_duration(text))?;
            let advice = "is not a time: write it like 90m, 2 days ago, 2026-03-01 or 2026-03-01T12:00:00Z";
            relative(text, now).ok_or_else(|| refuse(advice))
        }
    }
}

fn absolute(text: &str, local: &TimeZone) -> Option<Timestamp> {
    // ISO 8601 would read a bare number such as 20260301 as a date, and it may well be an offset or a Unix time.
    if !text.contains('-') {
        return None;
    }
    text.parse().ok().or_else(|| local.to_timestamp(text.parse::<DateTime>().ok()?).ok())
}

/// Months and years count back by the calendar.
fn relative(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let lower = text.to_ascii_lowercase();
    if lower == "now" {
        return Some(now.timestamp());
    }
    let amount = lower.strip_suffix("ago").unwrap_or(&lower).trim();
    let duration = parse_duration(amount).ok()?;
    match amount.parse::<Span>() {
        Ok(span) if fixed_length(span).is_none() => Some(now.checked_sub(span).ok()?.timestamp()),
        _ => now.timestamp().checked_sub(duration).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<String> {
        Ok(parse_moment(text, &"2026-03-02T12:00:00+02:00[+02:00]".parse().unwrap())?.to_string())
    }

    #[test]
    fn a_time_is_relative_local_or_exact() {
        for text in ["1d", "24 Hours ago", "2026-03-01T10:00:00Z", "2026-03-01 05:00-05:00", " 2026-03-01 12:00"] {
            assert_eq!(parse(text).unwrap(), "2026-03-01T10:00:00Z", "{text}");
        }
        assert_eq!(parse("2026-03-01").unwrap(), "2026-02-28T22:00:00Z");
        assert_eq!(parse("6 months ago").unwrap(), "2025-09-02T10:00:00Z");
        assert_eq!(parse("now").unwrap(), "2026-03-02T10:00:00Z");
    }

    #[test]
    fn what_would_be_a_guess_is_refused() {
        for text in ["", "5", "20260301", "01/02/2026", "2026-13-01", "yesterday", "6M", "6M ago", "2062-03-01"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
