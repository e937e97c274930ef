//! Parsers for the flags whose values have bounds.

use std::{ops::RangeInclusive, time::Duration};

use anyhow::{Context, Result};
use flotilla_base::{
    quoted,
    units::{format_duration, format_size, parse_duration, parse_size},
};

pub const KIB: usize = 1 << 10;
pub const GIB: usize = 1 << 30;
const SHORTEST_TIME: Duration = Duration::from_millis(100);

pub fn time_up_to(longest: Duration) -> impl Fn(&str) -> Result<Duration> + Clone {
    move |text| within(text, Some(parse_duration(text)?), &(SHORTEST_TIME..=longest), format_duration)
}

pub fn size(range: RangeInclusive<usize>) -> impl Fn(&str) -> Result<usize> + Clone {
    move |text| within(text, parse_size(text)?.try_into().ok(), &range, |bytes| format_size(bytes as u64))
}

pub fn count(range: RangeInclusive<u32>) -> impl Fn(&str) -> Result<u32> + Clone {
    move |text| within(text, text.trim().parse().ok(), &range, |count| count.to_string())
}

fn within<T: Copy + Ord>(text: &str, value: Option<T>, range: &RangeInclusive<T>, show: fn(T) -> String) -> Result<T> {
    let refusal = || format!("{} is not from {} to {}", quoted(text), show(*range.start()), show(*range.end()));
    value.filter(|value| range.contains(value)).with_context(refusal)
}
