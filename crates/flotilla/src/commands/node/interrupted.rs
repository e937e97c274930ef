//! The transactions that were under way at a forced recovery.

use std::{collections::BTreeMap, fmt};

use anyhow::Result;
use flotilla_base::FeatureLevel;
use flotilla_client::Client;
use flotilla_proto::v1::{Outcome, TransactionSummary};
use serde::Serialize;

use crate::ui::{
    moment,
    output::{Table, known},
};

#[derive(Serialize, Default)]
pub struct Interrupted(Vec<Transaction>);

#[derive(Serialize)]
struct Transaction {
    id: String,
    outcome: &'static str,
    /// Of the recovery. `None` if every topic that it restored has been deleted.
    time: Option<String>,
}

impl Interrupted {
    pub async fn fetch(client: &Client) -> Result<Self> {
        // A cluster at a lower level has had no transactions, and refuses to be asked for them.
        if client.describe_cluster().await?.feature_level < Some(FeatureLevel::V2.0) {
            return Ok(Self::default());
        }
        let times = BTreeMap::from_iter(client.list_recoveries().await?.iter().map(|it| (it.serial, it.time_ms)));
        let interrupted = |summary: TransactionSummary| {
            let interruption = summary.interrupted?;
            Some(Transaction {
                id: summary.transactional_id,
                outcome: if interruption.outcome() == Outcome::Commit { "committed" } else { "aborted" },
                time: times.get(&interruption.recovery).copied().map(moment::format_ms),
            })
        };
        Ok(Self(client.list_transactions(true).await?.into_iter().filter_map(interrupted).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["TRANSACTIONAL-ID", "TIME", "OUTCOME"]);
        for Transaction { id, outcome, time } in &self.0 {
            table.row([id, &known(time.as_ref()), outcome]);
        }
        table.fmt(f)
    }
}
