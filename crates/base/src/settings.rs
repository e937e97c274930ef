//! Topic settings. [`TABLE`] feeds validation, both protocols and the reference page.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Span;
use serde::{Deserialize, Serialize};

pub use self::{table::*, write_buffers::WriteBuffers};
use crate::{Error, ErrorKind, Result, limits::MAX_SETTING_VALUE_BYTES, quoted, units};

mod cleanup;
mod inheritance;
#[cfg(test)]
mod reference;
mod retention;
mod table;
mod typed;
mod write_buffers;

/// One row of [`TABLE`].
#[derive(Debug)]
pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    /// `None` where it depends on the topic.
    pub default: Option<&'static str>,
    /// `None` for a setting that only tunes Kafka's own files. Those are accepted and echoed, and have no effect.
    pub help: Option<&'static str>,
}

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    /// Milliseconds, or a duration with its unit.
    Millis {
        min: i64,
    },
    /// Bytes, or a size with its unit.
    Bytes {
        min: i64,
        max: i64,
    },
    Count {
        min: i64,
    },
    Ratio,
    /// One of these words. Kafka may know others, which would be a false promise here.
    OneOf(&'static [&'static str]),
    /// One or more of these words, with commas between them.
    SomeOf(&'static [&'static str]),
    Text,
}

impl Setting {
    /// Finds a setting by name, in any letter case.
    pub fn named(name: &str) -> Result<&'static Self> {
        TABLE.iter().find(|setting| setting.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let advice = match nearest(name, TABLE.iter().map(|setting| setting.name)) {
                Some(nearest) => format!("did you mean {nearest}?"),
                None => "docs/topics.md lists them all".to_owned(),
            };
            ErrorKind::InvalidSetting.with(format!("unknown setting {}: {advice}", quoted(name)))
        })
    }

    /// Checks a value, and returns it in the one form that is stored.
    fn stored_form(&self, value: &str, length_of: fn(Span) -> Option<Duration>) -> Result<String> {
        let text = value.trim();
        let number = |with_unit: Option<u128>, min: i64, max: i64| {
            let number = text.parse().ok().or_else(|| i64::try_from(with_unit?).ok());
            number.filter(|number| (min..=max).contains(number)).map(|number| number.to_string())
        };
        let normal = match self.kind {
            _ if text.len() > MAX_SETTING_VALUE_BYTES => None,
            Kind::Millis { min } => number(units::read_duration(text, length_of).map(|d| d.as_millis()), min, i64::MAX),
            Kind::Bytes { min, max } => number(units::read_size(text).map(u128::from), min, max),
            Kind::Count { min } => number(None, min, i64::MAX),
            Kind::Ratio => text.parse().is_ok_and(|ratio: f64| (0.0..=1.0).contains(&ratio)).then(|| text.to_owned()),
            Kind::OneOf(words) => words.iter().find(|word| word.eq_ignore_ascii_case(text)).map(|&word| word.into()),
            Kind::SomeOf(words) => some_of(words, text),
            Kind::Text => (!text.contains(char::is_control)).then(|| text.to_owned()),
        };
        normal.ok_or_else(|| self.refuse(value, &format!("Flotilla takes {}", self.kind.expected())))
    }

    /// A stored value as people would write it, such as `7d` or `500 MiB`.
    pub fn show(name: &str, value: &str) -> String {
        match (Self::named(name).map(|setting| setting.kind), value.parse::<i64>()) {
            (Ok(Kind::Millis { .. } | Kind::Bytes { .. }), Ok(-1 | i64::MAX)) => "unlimited".to_owned(),
            (Ok(Kind::Millis { .. }), Ok(millis @ 0..)) => units::format_duration(Duration::from_millis(millis as u64)),
            (Ok(Kind::Bytes { .. }), Ok(bytes @ 0..)) => units::format_round_size(bytes as u64),
            _ => value.to_owned(),
        }
    }

    fn refuse(&self, value: &str, why: &str) -> Error {
        ErrorKind::InvalidSetting.with(format!("{} cannot be {}: {why}", self.name, quoted(value)))
    }
}

impl Kind {
    /// The values that are allowed, in words.
    pub fn expected(self) -> String {
        match self {
            Self::Millis { min } => format!("milliseconds from {min}, or a duration such as 12h"),
            Self::Bytes { min, max: i64::MAX } => format!("bytes from {min}, or a size such as 500MB"),
            Self::Bytes { min, max } => format!("bytes from {min} to {max}, or a size such as 2MiB"),
            Self::Count { min } => format!("a whole number from {min}"),
            Self::Ratio => "a number from 0 to 1".to_owned(),
            Self::OneOf([word]) => format!("only {word}"),
            Self::OneOf(words) => words.join(" or "),
            Self::SomeOf(words) => format!("{}, or a list of them such as {}", words.join(" or "), words.join(",")),
            Self::Text => format!("a line of up to {MAX_SETTING_VALUE_BYTES} bytes"),
        }
    }
}

/// The words that a list names, in their own order.
fn some_of(words: &[&str], list: &str) -> Option<String> {
    let position = |item: &str| words.iter().position(|word| word.eq_ignore_ascii_case(item.trim()));
    let named: BTreeSet<_> = list.split(',').map(position).collect::<Option<_>>()?;
    Some(named.into_iter().map(|position| words[position]).collect::<Vec<_>>().join(","))
}

/// The candidate that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.chars().take(100).flat_map(char::to_lowercase).collect();
    let scored = candidates.into_iter().map(|candidate| (strsim::jaro_winkler(&typed, candidate), candidate));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// A topic's settings. It holds only what differs from [`TABLE`], each value valid and in normal form.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    values: BTreeMap<String, String>,
    /// The values that were copied from the defaults of the tenant or the cluster, and not asked for.
    inherited: BTreeSet<String>,
    /// The tenant has a quota, which makes `retention.bytes` a reservation.
    pub under_quota: bool,
    /// The largest batch that the reservation has room for, on top of `retention.bytes`. Absent without a quota, and
    /// in a topic that has not grown since feature level 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserved_batch_bytes: Option<u64>,
}

/// A setting with the value that is in effect for one topic.
#[derive(Debug)]
pub struct Effective {
    pub setting: &'static Setting,
    pub value: String,
    pub source: Source,
}

/// Where a value comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Topic,
    Node,
    Default,
}

/// The settings that steer a compacted topic.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Compaction {
    pub delete_retention_ms: i64,
    pub min_lag_ms: i64,
    pub max_lag_ms: i64,
    pub min_dirty_ratio: f64,
}

pub fn majority(replicas: usize) -> usize {
    replicas / 2 + 1
}

impl Settings {
    /// The controller applies log entries with this, so what it accepts can change only with the feature level. What
    /// people type goes through [`Setting::normalize`] first.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let setting = Setting::named(name)?;
        self.values.insert(setting.name.to_owned(), setting.stored_form(value, units::fixed_length)?);
        self.inherited.remove(setting.name);
        Ok(())
    }

    pub fn reset(&mut self, name: &str) -> Result<()> {
        self.reset_to(name, &Self::default())
    }

    /// Names and values.
    pub fn overrides(&self) -> impl Iterator<Item = (&String, &String)> {
        self.values.iter()
    }

    /// Checks the rules that involve the rest of the topic.
    pub fn check(&self, replication_factor: usize) -> Result<()> {
        self.check_write_buffers()?;
        if let Some(Compaction { min_lag_ms, max_lag_ms, .. }) = self.compaction()
            && max_lag_ms < min_lag_ms
        {
            let why = format!("it is less than min.compaction.lag.ms, which is {min_lag_ms}");
            return Err(MAX_COMPACTION_LAG_MS.refuse(&max_lag_ms.to_string(), &why));
        }
        match self.min_in_sync(replication_factor) {
            min if min > replication_factor => Err(MIN_IN_SYNC.refuse(
                &min.to_string(),
                &format!("the replication factor is {replication_factor}, so no write could ever succeed"),
            )),
            _ => Ok(()),
        }
    }

    /// Every setting, sorted by name, on a node that has these defaults.
    pub fn effective(&self, replication_factor: usize, node: &Self) -> Vec<Effective> {
        let mut computed: BTreeMap<_, _> = self.write_buffers(node).values().collect();
        computed.insert(MIN_IN_SYNC.name, self.min_in_sync(replication_factor) as u64);
        let describe = |setting: &'static Setting| {
            let stated = || self.text(setting).unwrap_or_default().to_owned();
            let source = match [self, node].map(|settings| settings.values.contains_key(setting.name)) {
                _ if self.inherited.contains(setting.name) => Source::Default,
                [true, _] => Source::Topic,
                [false, true] => Source::Node,
                [false, false] => Source::Default,
            };
            Effective { setting, value: computed.get(setting.name).map_or_else(stated, u64::to_string), source }
        };
        let mut all: Vec<_> = TABLE.iter().map(describe).collect();
        all.sort_by_key(|effective| effective.setting.name);
        all
    }

    fn cleans_up_by(&self, policy: &str) -> bool {
        self.text(&CLEANUP_POLICY).is_some_and(|policies| policies.contains(policy))
    }

    fn text(&self, setting: &Setting) -> Option<&str> {
        self.values.get(setting.name).map(String::as_str).or(setting.default)
    }

    fn unsigned(&self, setting: &Setting) -> Option<u64> {
        self.text(setting)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_default_is_valid_and_normal() {
        for setting in TABLE {
            if let Some(default) = setting.default {
                assert_eq!(setting.normalize(default).as_deref(), Ok(default));
            }
        }
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        let mut settings = Settings::default();
        settings.set(" Retention.MS ", "2 hours").unwrap();
        settings.set("retention.bytes", "1.5MB").unwrap();
        settings.set("message.timestamp.type", "logappendtime").unwrap();
        assert_eq!(settings.retention(), Some(Duration::from_secs(7200)));
        assert_eq!(settings.retention_bytes(), Some(1_500_000));
        assert!(settings.uses_append_time());

        settings.set("retention.ms", "-1").unwrap();
        settings.reset("retention.bytes").unwrap();
        assert_eq!((settings.retention(), settings.retention_bytes()), (None, None));
    }

    #[test]
    fn the_cleanup_policy_turns_retention_and_compaction_on_and_off() {
        let mut settings = Settings::default();
        settings.set("retention.bytes", "1").unwrap();
        for (typed, stored, deletes, compacts) in [
            ("compact", "compact", false, true),
            (" Delete , compact", "compact,delete", true, true),
            ("delete,delete", "delete", true, false),
        ] {
            settings.set("cleanup.policy", typed).unwrap();
            assert_eq!(settings.text(&CLEANUP_POLICY), Some(stored));
            assert_eq!((settings.retention().is_some(), settings.retention_bytes().is_some()), (deletes, deletes));
            assert_eq!(settings.compaction().is_some(), compacts);
        }
    }

    #[test]
    fn a_refusal_names_the_setting_and_the_way_out() {
        for (name, value, advice) in [
            ("retention.sm", "1", "did you mean retention.ms?"),
            ("retention.ms", "-2", "retention.ms cannot be \"-2\""),
            ("max.message.bytes", "1GB", "from 1 to 33554432"),
            ("remote.storage.enable", "true", "only false"),
            ("cleanup.policy", "compact,", "compact or delete, or a list of them such as compact,delete"),
        ] {
            let error = Settings::default().set(name, value).unwrap_err();
            assert_eq!(error.kind, ErrorKind::InvalidSetting);
            assert!(error.message.contains(advice), "{error}");
        }
    }

    #[test]
    fn the_default_minimum_in_sync_is_a_majority() {
        assert_eq!([1, 2, 3, 5].map(|replicas| Settings::default().min_in_sync(replicas)), [1, 2, 2, 3]);
    }
}
