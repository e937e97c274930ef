//! Points in time, as people type them.

use anyhow::Result;
use flotilla_base::units::parse_moment;
use jiff::{Timestamp, ZonedDateTime};

/// Reads `1h` (ago), `now`, `2026-03-01T12:00:00Z`, or a local `2026-03-01 12:00` or `2026-03-01`.
pub fn parse(text: &str) -> Result<Timestamp> {
    Ok(parse_moment(text, &ZonedDateTime::now())?)
}

/// To the second, in UTC.
pub fn format_ms(time_ms: i64) -> String {
    Timestamp::from_second(time_ms.div_euclid(1000)).map_or_else(|_| time_ms.to_string(), |time| time.to_string())
}
