//! Transactions as the `transaction` commands show them, to people and as JSON.

use std::{fmt, time::Duration};

use flotilla_base::units::format_duration;
use flotilla_proto::v1::{self, TransactionState};
use jiff::Timestamp;
use serde::Serialize;

use crate::ui::{
    moment,
    output::{Table, known},
};

#[derive(Serialize)]
pub struct Listing(Vec<Summary>);

#[derive(Serialize)]
struct Summary {
    id: String,
    state: &'static str,
    producer_id: i64,
    producer_epoch: u32,
    /// These two are `None` unless a transaction is open or ending.
    started: Option<String>,
    open_ms: Option<u64>,
    timeout_ms: u32,
    last_used: String,
    coordinator: u32,
}

#[derive(Serialize)]
pub struct Description {
    #[serde(flatten)]
    summary: Summary,
    partitions: Vec<Partition>,
    groups: Vec<String>,
}

#[derive(Serialize)]
struct Partition {
    topic: String,
    partition: u32,
}

impl Summary {
    fn open_for(&self) -> String {
        known(self.open_ms.map(|ms| format!("{}s", ms / 1000)))
    }

    fn timeout(&self) -> String {
        format_duration(Duration::from_millis(self.timeout_ms.into()))
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["ID", "STATE", "OPEN-FOR", "TIMEOUT", "LAST-USED", "COORDINATOR"]);
        for it in &self.0 {
            table.row([&it.id, &it.state, &it.open_for(), &it.timeout(), &it.last_used, &it.coordinator]);
        }
        table.fmt(f)
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.headline().fmt(f)?;
        if !self.partitions.is_empty() {
            let mut table = Table::new(["TOPIC", "PARTITION"]);
            self.partitions.iter().for_each(|Partition { topic, partition }| table.row([topic, partition]));
            write!(f, "\n\n{table}")?;
        }
        if !self.groups.is_empty() {
            let mut table = Table::new(["GROUP"]);
            self.groups.iter().for_each(|group| table.row([group]));
            write!(f, "\n\n{table}")?;
        }
        Ok(())
    }
}

impl Description {
    fn headline(&self) -> Table<2> {
        let (mut table, it) = (Table::without_headings(), &self.summary);
        table.row([&"Id", &it.id]);
        table.row([&"State", &it.state]);
        if let Some(started) = &it.started {
            table.row([&"Open for", &format_args!("{}, since {started}", it.open_for())]);
        }
        table.row([&"Timeout", &it.timeout()]);
        table.row([&"Producer", &format_args!("{}, epoch {}", it.producer_id, it.producer_epoch)]);
        table.row([&"Last used", &it.last_used]);
        table.row([&"Coordinator", &format_args!("node {}", it.coordinator)]);
        table
    }
}

/// The oldest transaction comes first, and the idle ids last.
impl From<Vec<v1::TransactionSummary>> for Listing {
    fn from(mut listed: Vec<v1::TransactionSummary>) -> Self {
        listed.sort_by_key(|it| it.started_ms.unwrap_or(i64::MAX));
        Self(listed.into_iter().map(Summary::from).collect())
    }
}

impl From<v1::TransactionSummary> for Summary {
    fn from(summary: v1::TransactionSummary) -> Self {
        let age_ms = |started_ms| Timestamp::now().as_millisecond().saturating_sub(started_ms).max(0).unsigned_abs();
        Self {
            state: match summary.state() {
                TransactionState::Empty => "empty",
                TransactionState::Open => "open",
                TransactionState::Committing => "committing",
                TransactionState::Aborting => "aborting",
                TransactionState::Committed => "committed",
                TransactionState::Aborted => "aborted",
            },
            id: summary.transactional_id,
            producer_id: summary.producer_id,
            producer_epoch: summary.epoch,
            started: summary.started_ms.map(moment::format_ms),
            open_ms: summary.started_ms.map(age_ms),
            timeout_ms: summary.timeout_ms,
            last_used: moment::format_ms(summary.last_used_ms),
            coordinator: summary.coordinator,
        }
    }
}

impl From<v1::DescribeTransactionResponse> for Description {
    fn from(
        v1::DescribeTransactionResponse { transaction, partitions, groups }: v1::DescribeTransactionResponse,
    ) -> Self {
        let partition = |v1::TransactionPartition { topic, partition }| Partition { topic, partition };
        let partitions = partitions.into_iter().map(partition).collect();
        Self { summary: transaction.unwrap_or_default().into(), partitions, groups }
    }
}
