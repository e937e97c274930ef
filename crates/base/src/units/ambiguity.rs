//! Amounts that two people would read differently. A wrong guess at a retention deletes records, so none is made.

use crate::quoted;

/// How to write a duration so that it has one meaning, if it has two.
pub fn of_duration(text: &str) -> Option<String> {
    // ISO 8601 tells months from minutes by their place, and has no thousands separator.
    if text.trim_start().starts_with(['P', 'p']) {
        return None;
    }
    let mut previous = "";
    for unit in text.split(|c: char| !c.is_alphabetic()).filter(|unit| !unit.is_empty()) {
        if (unit == "M" && !previous.starts_with(['h', 'H'])) || (unit == "m" && previous.starts_with(['y', 'Y'])) {
            return Some(format!(
                "{unit} could mean minutes or months, so write the word, as in 6 minutes or 6 months"
            ));
        }
        previous = unit;
    }
    of_number(text)
}

/// The same for a number such as `1.500` or `1,500`, which is one and a half in some countries and 1500 in others.
pub fn of_number(text: &str) -> Option<String> {
    text.split(|c: char| !c.is_ascii_digit() && !['.', ',', ':'].contains(&c)).find_map(|number| {
        let (whole, decimals) = number.split_once(['.', ','])?;
        let is_group = decimals.len() == 3 && decimals.bytes().all(|byte| byte.is_ascii_digit());
        if !is_group || whole.starts_with('0') || !matches!(whole.parse(), Ok(1..=999_u16)) {
            return None;
        }
        let fraction = match decimals.trim_end_matches('0') {
            "" => whole.to_owned(),
            shorter if shorter.len() < decimals.len() => format!("{whole}.{shorter}"),
            _ => format!("{whole}.{decimals}0"),
        };
        let [small, large] =
            [fraction, format!("{whole}{decimals}")].map(|clear| quoted(&text.trim().replacen(number, &clear, 1)));
        Some(format!("the separator could mark decimals or thousands, so write {small} or {large}"))
    })
}
