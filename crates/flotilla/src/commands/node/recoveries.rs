//! `flotilla node recoveries`.

use std::fmt;

use anyhow::Result;
use flotilla_client::Client;
use serde::Serialize;

use super::lost::{GROUPS, Preview};
use crate::{
    commands::recover::survivor_state,
    ui::{
        moment,
        output::{Table, known},
    },
};

#[derive(Serialize)]
pub struct Recoveries(Vec<Recovery>);

#[derive(Serialize)]
struct Recovery {
    /// `None` for a log of consumer groups.
    topic: Option<String>,
    partition: u32,
    time: String,
    node: u32,
    end_offset: u64,
    was_behind: bool,
    emptied: bool,
}

impl Recoveries {
    pub async fn since(serial: u64, client: &Client) -> Result<Self> {
        let later = client.list_recoveries().await?.into_iter().filter(|it| it.serial > serial);
        let described = later.map(|it| Recovery {
            topic: Some(it.topic).filter(|topic| !topic.is_empty()),
            partition: it.partition,
            time: moment::format_ms(it.time_ms),
            node: it.node,
            end_offset: it.end_offset,
            was_behind: it.was_behind,
            emptied: it.emptied,
        });
        Ok(Self(described.collect()))
    }

    /// The logs that started again empty, and the rest. A log of groups has no offsets to tell by, so it goes by the
    /// preview.
    pub fn split_off_emptied(mut self, preview: &Preview) -> (Self, Self) {
        for recovery in self.0.iter_mut().filter(|it| it.topic.is_none()) {
            recovery.emptied = preview.empties_groups(recovery.partition);
        }
        let (emptied, restored) = self.0.into_iter().partition(|recovery| recovery.emptied);
        (Self(emptied), Self(restored))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Recoveries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["TOPIC", "PARTITION", "TIME", "FROM-NODE", "END-OFFSET", "STATE"]);
        for Recovery { topic, partition, time, node, end_offset, was_behind, emptied } in &self.0 {
            let state = if *emptied { "EMPTIED" } else { survivor_state(*was_behind) };
            let (name, end) = (topic.as_deref().unwrap_or(GROUPS), known(topic.as_ref().map(|_| end_offset)));
            table.row([&name, partition, time, node, &end, &state]);
        }
        table.fmt(f)
    }
}
