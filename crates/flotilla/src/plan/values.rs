//! The keys that a topic and a tenant's defaults share, and how a change of them is told.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use flotilla_base::{
    quoted,
    settings::{RETENTION_BYTES, RETENTION_MS, Setting},
};
use flotilla_proto::v1::TopicDefaults;

use super::document::{Fields, Value};
use crate::commands::topic::flags::{retention_bytes, retention_ms};

/// Returns the settings that these fields name. Like all others, they are in the form that the cluster stores.
pub fn overlay(values: &mut TopicDefaults, fields: &mut Fields<'_>) -> Result<BTreeMap<String, String>> {
    fields.update("partitions", &mut values.partitions, positive)?;
    fields.update("replication-factor", &mut values.replication_factor, positive)?;
    let (mut millis, mut bytes) = (None, None);
    fields.update("retention", &mut millis, retention_ms)?;
    fields.update("retention-bytes", &mut bytes, retention_bytes)?;
    let shorthands = [(RETENTION_MS.name, millis), (RETENTION_BYTES.name, bytes)].into_iter();
    let mut named = shorthands.filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
    if let Some(config) = fields.take("config")? {
        read_config(config, "", &mut named)?;
    }
    values.settings.extend(named.clone());
    Ok(named)
}

fn positive(text: &str) -> Result<u32> {
    text.parse()
        .ok()
        .filter(|number| *number > 0)
        .with_context(|| format!("{} is not a whole number from 1", quoted(text)))
}

/// To TOML, `cleanup.policy` without quotes is a table in a table.
fn read_config(table: &Value, prefix: &str, settings: &mut BTreeMap<String, String>) -> Result<()> {
    for entry in table.entries()? {
        let name = format!("{prefix}{}", entry.key);
        if entry.is_table() {
            read_config(entry, &format!("{name}."), settings)?;
            continue;
        }
        let items = entry.items().iter().map(|item| item.parse(|text| anyhow::Ok(text.to_owned())));
        let text = items.collect::<Result<Vec<_>>>()?.join(",");
        let setting = Setting::named(&name).map_err(|error| entry.place.fault(error))?;
        let value = setting.normalize(&text).map_err(|error| entry.place.fault(error))?;
        if settings.insert(setting.name.to_owned(), value).is_some() {
            return Err(entry.place.fault(format_args!("{} is set twice: remove one", setting.name)));
        }
    }
    Ok(())
}

/// Each value that is given, as `key = value`.
pub fn in_words(values: &TopicDefaults) -> Vec<String> {
    let numbers = [("partitions", values.partitions), ("replication-factor", values.replication_factor)];
    let numbers = numbers.into_iter().filter_map(|(key, number)| Some(format!("{key} = {}", number?)));
    numbers
        .chain(values.settings.iter().map(|(name, value)| format!("{name} = {}", Setting::show(name, value))))
        .collect()
}
