//! Sizes, durations and counts, as people type them.

pub(crate) mod ambiguity;
mod moment;

use std::time::Duration;

use bytesize::ByteSize;
use jiff::{Span, SpanRelativeTo};

pub use self::moment::parse_moment;
use crate::{ErrorKind, Result, quoted};

const DAY_SECONDS: u64 = 86_400;

/// Reads `500MB`, `1.5 GiB` or `1500000000` as bytes. `MB` is decimal and `MiB` binary.
pub fn parse_size(text: &str) -> Result<u64> {
    refuse_ambiguity(text, ambiguity::of_number(text))?;
    read_size(text).ok_or_else(|| {
        ErrorKind::InvalidRequest.with(format!("{} is not a size: write it like 500MB or 1.5 GiB", quoted(text)))
    })
}

pub(crate) fn read_size(text: &str) -> Option<u64> {
    text.trim().parse::<ByteSize>().ok().map(|size| size.0).filter(|bytes| i64::try_from(*bytes).is_ok())
}

/// Reads `168h`, `7 days`, `1.5d`, `1h 30m` or `6 months`. A number alone is refused, because its unit would be a guess.
pub fn parse_duration(text: &str) -> Result<Duration> {
    refuse_ambiguity(text, ambiguity::of_duration(text))?;
    read_duration(text, length).ok_or_else(|| {
        let advice = "give a number and a unit from ms to years, like 500ms, 90s, 12h, 7 days or 6 months";
        ErrorKind::InvalidRequest.with(format!("{} is not a duration: {advice}", quoted(text)))
    })
}

pub(crate) fn read_duration(text: &str, length_of: fn(Span) -> Option<Duration>) -> Option<Duration> {
    let (lower, span) = (text.trim().to_ascii_lowercase(), |text: &str| length_of(text.parse().ok()?));
    // jiff takes a fraction only of hours and below.
    let fraction = || {
        let (number, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let unit = unit.trim();
        let one = span(&format!("1{unit}")).filter(|_| unit.chars().all(|c| c.is_ascii_alphabetic()))?;
        Duration::try_from_secs_f64(number.parse::<f64>().ok()? * one.as_secs_f64()).ok()
    };
    if lower == "0" { Some(Duration::ZERO) } else { span(&lower).or_else(fraction) }
}

/// A year has 365 days. Months are twelfths of that, rounded up to a whole day.
pub(crate) fn length(span: Span) -> Option<Duration> {
    let months = u64::try_from(i32::from(span.get_years()) * 12 + span.get_months()).ok()?;
    let days = (months * 365).div_ceil(12);
    fixed_length(span.years(0).months(0))?.checked_add(Duration::from_secs(days * DAY_SECONDS))
}

/// `None` for a span with months or years.
pub(crate) fn fixed_length(span: Span) -> Option<Duration> {
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

fn refuse_ambiguity(text: &str, advice: Option<String>) -> Result<()> {
    advice.map_or(Ok(()), |advice| {
        Err(ErrorKind::InvalidRequest.with(format!("{} is ambiguous: {advice}", quoted(text))))
    })
}

/// Reads `100000`, `100,000`, `100_000`, `100k`, `2.5M` or `1e6`. `100.000` is refused, because it could mean either.
pub fn parse_count(text: &str) -> Result<u64> {
    let lower = text.trim().to_ascii_lowercase();
    refuse_ambiguity(text, ambiguity::of_number(text).filter(|_| lower.ends_with(['k', 'm'])))?;
    let is_grouped = lower.split([',', '_', ' ']).skip(1).all(|group| group.len() == 3);
    let scaled = || {
        let number: f64 = lower.replace('k', "e3").replace('m', "e6").replace(' ', "").parse().ok()?;
        let is_whole = number.fract() == 0.0 && (0.0..1e18).contains(&number);
        (is_whole && lower.contains(['k', 'm', 'e'])).then_some(number as u64)
    };
    lower.replace([',', '_', ' '], "").parse().ok().filter(|_| is_grouped).or_else(scaled).ok_or_else(|| {
        ErrorKind::InvalidRequest.with(format!("{} is not a whole number: write it like 100000 or 2.5M", quoted(text)))
    })
}

/// Shows a size in binary units, such as `1.5 MiB`.
pub fn format_size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}

/// Shows a size in decimal units, such as `1.5 GB` or `750 MB`.
pub fn format_decimal_size(bytes: u64) -> String {
    without_trailing_zeros(ByteSize(bytes).display().si())
}

/// Shows a size in the units that it was most likely chosen in: `50 GB`, but `500 MiB`.
pub fn format_round_size(bytes: u64) -> String {
    let is_binary = bytes.is_multiple_of(1 << 20) || (bytes.is_multiple_of(1 << 10) && !bytes.is_multiple_of(1000));
    if !is_binary || bytes.is_multiple_of(1_000_000_000) {
        format_decimal_size(bytes)
    } else {
        without_trailing_zeros(ByteSize(bytes).display().iec())
    }
}

fn without_trailing_zeros(size: bytesize::Display) -> String {
    let text = format!("{size:.2}");
    match text.split_once(' ') {
        Some((number, unit)) if number.contains('.') => {
            format!("{} {unit}", number.trim_end_matches('0').trim_end_matches('.'))
        }
        _ => text,
    }
}

/// Shows a duration exactly, in the largest unit that divides it, such as `7d` or `90s`.
pub fn format_duration(duration: Duration) -> String {
    let millis = duration.as_millis();
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| millis > 0 && millis.is_multiple_of(*size)).unwrap_or((1, "ms"));
    format!("{}{unit}", millis / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        for (text, bytes) in
            [("500MB", 500_000_000), ("1.5 GiB", 1_610_612_736), (" 1500000000 ", 1_500_000_000), ("5kb", 5000)]
        {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "-5", "5 parsecs", "1,5GB", "99999999999 PB"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_size_is_shown_as_it_was_typed() {
        for text in ["50 GB", "1.5 GB", "2.25 MB", "100 kB", "500 MiB", "1.5 GiB", "10 B", "0 B"] {
            assert_eq!(format_round_size(parse_size(text).unwrap()), text);
        }
    }

    #[test]
    fn counts() {
        for text in ["2500000", " 2,500,000 ", "2_500_000", "2 500 000", "2500k", "2.5 M", "2.5e6"] {
            assert_eq!(parse_count(text), Ok(2_500_000), "{text}");
        }
        for text in ["", "-1", "100.000", "2,5", "2,5M", "1.0005k", "1e30", "many"] {
            assert!(parse_count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations() {
        for text in ["168h", "7d", "7 days", " 7 Days ", "1w", "6d 24h", "7.0d"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(7 * 86_400)), "{text}");
        }
        assert_eq!(parse_duration("1.5d"), Ok(Duration::from_secs(129_600)));
        for text in ["", "7", "-1h", "-1 month", "1.5d 2h", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn months_and_years_are_written_in_words() {
        for (text, days) in [("1 month", 31), ("6 Months", 183), ("P6M", 183), ("12mo", 365), ("1 year 2 days", 367)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(days * DAY_SECONDS)), "{text}");
        }
        for text in ["90m", "1H30M", "PT90M", "1,5h", "01:30:00.000"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(5400)), "{text}");
        }
    }

    #[test]
    fn what_has_two_meanings_is_refused_with_both() {
        for (refusal, advice) in [
            (parse_duration("6M").err(), "6 minutes or 6 months"),
            (parse_duration("1y 6m").err(), "6 minutes or 6 months"),
            (parse_duration("1,000h").err(), r#""1h" or "1000h""#),
            (parse_duration("1.095 days").err(), r#""1.0950 days" or "1095 days""#),
            (parse_size("1.500 MB").err(), r#""1.5 MB" or "1500 MB""#),
            (parse_count("2.500k").err(), r#""2.5k" or "2500k""#),
        ] {
            assert!(refusal.as_ref().is_some_and(|it| it.message.contains(advice)), "{advice}: {refusal:?}");
        }
        assert_eq!([parse_size("0.125 GB"), parse_size("1.1250 GB")], [Ok(125_000_000), Ok(1_125_000_000)]);
    }

    #[test]
    fn durations_are_shown_exactly() {
        assert_eq!(format_duration(Duration::from_secs(7 * 86_400)), "7d");
        assert_eq!(format_duration(Duration::from_millis(90_500)), "90500ms");
    }
}
