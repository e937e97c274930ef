//! `flotilla node recoveries`.

use std::{fmt, time::Duration};

use anyhow::Result;
use clap::Args;
use flotilla_client::Client;
use serde::Serialize;

use super::{
    interrupted::Interrupted,
    lost::{GROUPS, Preview},
};
use crate::{
    commands::recover::survivor_state,
    ui::{
        moment,
        output::{Output, Table, known, note, print},
    },
};

/// How long the coordinators are waited for, when their transactions are not all that was asked for.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct ListRecoveries {
    /// List only the transactions that were under way
    #[arg(long)]
    transactions: bool,

    #[command(flatten)]
    output: Output,
}

impl ListRecoveries {
    pub async fn run(self, client: &Client) -> Result<()> {
        if self.transactions {
            return self.output.print(&Interrupted::fetch(client).await?);
        }
        self.output.print(&Recoveries::since(0, client).await?)?;
        if self.output.is_json() {
            return Ok(());
        }
        // The cuts must be there to see while a recovery is still going on, and the coordinators cannot answer yet.
        match Interrupted::fetch(&client.clone().with_timeout(PATIENCE)).await {
            Ok(interrupted) if interrupted.is_empty() => {}
            Ok(interrupted) => print(format_args!(
                "\nThese transactions were under way. One that was committed may be torn: it lacks any records that \
                 lay beyond a cut.\n\n{interrupted}"
            ))?,
            Err(error) => note(format_args!("warning: cannot list the transactions that were under way: {error:#}")),
        }
        Ok(())
    }
}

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
