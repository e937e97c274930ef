//! The settings of a topic's write buffers, as `topic describe` shows them.

use std::{collections::BTreeMap, fmt};

use flotilla_base::{
    settings::{Kind, WriteBuffers},
    units::format_size,
};
use flotilla_proto::v1::{self, SettingSource};
use serde::Serialize;

use crate::ui::output::{Table, comma_list};

/// By name.
#[derive(Serialize)]
pub struct StorageSettings(BTreeMap<String, Stated>);

#[derive(Serialize)]
struct Stated {
    value: u64,
    source: &'static str,
    /// The nodes that take the value only when they start again, because they hold the topic in format 1.
    awaiting_restart: Vec<u32>,
}

impl StorageSettings {
    pub fn among(settings: &[v1::Setting]) -> Self {
        let stated = |setting: &v1::Setting| {
            WriteBuffers::SETTINGS.iter().find(|known| known.name == setting.name)?;
            let source = match setting.source() {
                SettingSource::Topic => "topic",
                SettingSource::Node => "node",
                SettingSource::Default => "default",
            };
            let (value, awaiting_restart) = (setting.value.parse().ok()?, setting.awaiting_restart.clone());
            Some((setting.name.clone(), Stated { value, source, awaiting_restart }))
        };
        Self(settings.iter().filter_map(stated).collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Whether there is more to say than that all is as the nodes have it.
    pub fn is_notable(&self) -> bool {
        self.0.values().any(|stated| stated.source == "topic" || !stated.awaiting_restart.is_empty())
    }
}

impl fmt::Display for StorageSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["STORAGE SETTING", "VALUE", "SOURCE", "WAITS FOR A RESTART"]);
        for (setting, stated) in WriteBuffers::SETTINGS.iter().filter_map(|it| Some((it, self.0.get(it.name)?))) {
            let value = match setting.kind {
                Kind::Bytes { .. } => format_size(stated.value),
                _ => stated.value.to_string(),
            };
            let waits = match stated.awaiting_restart.as_slice() {
                [] => "no".to_owned(),
                [node] => format!("yes, of node {node}"),
                nodes => format!("yes, of nodes {}", comma_list(nodes)),
            };
            table.row([&setting.name, &value, &stated.source, &waits]);
        }
        table.fmt(f)
    }
}
