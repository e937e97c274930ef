//! Processors as `list` and `describe` show them.

use std::fmt;

use flotilla_proto::v1::{self, processor_partition::Hold};
use jiff::Timestamp;
use serde::Serialize;

use crate::ui::output::{Table, known};

#[derive(Serialize)]
pub struct Listing(pub Vec<Report>);

#[derive(Serialize)]
pub struct Report {
    name: String,
    full_name: String,
    state: String,
    reason: Option<String>,
    from: String,
    to: String,
    dead_letter: Option<String>,
    filter: Option<String>,
    map: Option<String>,
    key: Option<String>,
    expressions_hidden: bool,
    tombstones: Option<String>,
    owner: String,
    revision: u32,
    lag: Option<u64>,
    counts: Option<Counts>,
    last_error: Option<LastError>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    partitions: Vec<Partition>,
}

#[derive(Serialize)]
struct Counts {
    read: u64,
    written: u64,
    filtered: u64,
    dead_lettered: u64,
    missed: u64,
}

#[derive(Serialize)]
struct LastError {
    topic: String,
    partition: u32,
    offset: u64,
    cause: String,
    timestamp: i64,
}

#[derive(Serialize)]
struct Partition {
    topic: String,
    partition: u32,
    node: Option<u32>,
    position: Option<u64>,
    lag: Option<u64>,
    paused: Option<String>,
    waiting: Option<String>,
}

impl From<v1::Processor> for Report {
    fn from(it: v1::Processor) -> Self {
        let state = it.state().as_str_name().trim_start_matches("PROCESSOR_STATE_").to_lowercase();
        let v1::ProcessorSpec { source, target, dead_letter, filter, map, key, tombstones } =
            it.spec.unwrap_or_default();
        let counts = |v1::ProcessorCounts { written, filtered, dead_lettered, missed }| Counts {
            read: written + filtered + dead_lettered,
            written,
            filtered,
            dead_lettered,
            missed,
        };
        let error = |v1::ProcessorError { topic, partition, offset, cause, timestamp_ms }| LastError {
            topic,
            partition,
            offset,
            cause,
            timestamp: timestamp_ms,
        };
        Self {
            name: it.name,
            full_name: it.full_name,
            state,
            reason: it.reason,
            from: source.unwrap_or_default(),
            to: target.unwrap_or_default(),
            dead_letter,
            filter,
            map,
            key,
            expressions_hidden: it.expressions_hidden,
            tombstones,
            owner: it.owner,
            revision: it.revision,
            lag: it.lag,
            counts: it.counts.map(counts),
            last_error: it.last_error.map(error),
            partitions: it.partitions.into_iter().map(Partition::from).collect(),
        }
    }
}

impl From<v1::ProcessorPartition> for Partition {
    fn from(
        v1::ProcessorPartition { topic, partition, node, position, end_offset, hold }: v1::ProcessorPartition,
    ) -> Self {
        let (paused, waiting) = match hold {
            Some(Hold::Paused(why)) => (Some(why), None),
            Some(Hold::Waiting(why)) => (None, Some(why)),
            None => (None, None),
        };
        let lag = end_offset.zip(position).map(|(end, position)| end.saturating_sub(position));
        Self { topic, partition, node, position, lag, paused, waiting }
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["NAME", "STATE", "FROM", "TO", "LAG"]);
        self.0.iter().for_each(|it| table.row([&it.name, &it.state, &it.from, &it.to, &known(it.lag)]));
        table.fmt(f)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut facts = Table::without_headings();
        let state = self.reason.as_ref().map_or(self.state.clone(), |why| format!("{}: {why}", self.state));
        let rows = [
            ("Processor", Some(self.name.clone())),
            ("State", Some(state)),
            ("From", Some(self.from.clone())),
            ("To", Some(self.to.clone())),
            ("Dead letters", self.dead_letter.clone()),
            ("Filter", self.filter.clone()),
            ("Map", self.map.clone()),
            ("Key", self.key.clone()),
            ("Expressions", self.expressions_hidden.then(|| "shown to those who may read the source".to_owned())),
            ("Tombstones", self.tombstones.clone()),
            ("Runs as", Some(self.owner.clone())),
            ("Lag", Some(known(self.lag))),
            ("Records", self.counts.as_ref().map(Counts::to_string)),
            ("Last error", self.last_error.as_ref().map(LastError::to_string)),
        ];
        rows.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))).for_each(|it| facts.row([it.0, it.1]));
        let mut table = Table::new(["TOPIC", "PARTITION", "NODE", "POSITION", "LAG", "NOTE"]);
        for it in &self.partitions {
            let paused = it.paused.as_ref().map(|why| format!("paused: {why}"));
            let note = known(paused.or(it.waiting.as_ref().map(|why| format!("waiting: {why}"))));
            table.row([&it.topic, &it.partition, &known(it.node), &known(it.position), &known(it.lag), &note]);
        }
        write!(f, "{facts}\n\n{table}")?;
        if self.partitions.iter().any(|it| it.paused.is_some()) {
            write!(f, "\n\nTo get past the record, `flotilla processor update` its expressions or its --dead-letter.")?;
        }
        Ok(())
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { read, written, filtered, dead_lettered, missed } = self;
        write!(f, "{read} read: {written} written, {filtered} filtered out, {dead_lettered} dead-lettered")?;
        if *missed > 0 { write!(f, "; {missed} missed, deleted before they could be processed") } else { Ok(()) }
    }
}

impl fmt::Display for LastError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = Timestamp::from_second(self.timestamp / 1000).unwrap_or_default();
        write!(f, "{time}, at offset {} of partition {}: {}", self.offset, self.partition, self.cause)
    }
}
