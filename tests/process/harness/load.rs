//! A steady stream of numbered records through the Rust client, and the check of what became of them.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use flotilla_client::{Client, Delivery, Location, Message, Producer, ProducerOptions};
use tokio::{sync::watch, task::JoinHandle, time::sleep};

use super::{Cluster, eventually, promptly};

const VALUE_BYTES: usize = 200;
/// Small bursts make many batches, so that a fault finds some at every stage of the way.
const BURST_RECORDS: usize = 4;
const BURST_INTERVAL: Duration = Duration::from_millis(1);
const MAX_UNACKNOWLEDGED_RECORDS: usize = 1_000;
/// More than can be in flight, so some of them were sent after the wait began.
const PROGRESS_RECORDS: usize = MAX_UNACKNOWLEDGED_RECORDS + 200;

/// Writes until it is finished or dropped. No write may fail, whatever is done to the cluster meanwhile.
pub struct Load {
    topic: String,
    /// The writer stops when nobody listens to this.
    acknowledged: watch::Receiver<usize>,
    writer: JoinHandle<Vec<Location>>,
}

impl Load {
    /// Records take turns at this many keys.
    pub const KEYS: usize = 32;

    pub async fn start(cluster: &Cluster, topic: &str) -> Self {
        let bootstrap: Vec<_> = cluster.bootstrap().split(',').map(|address| address.parse().unwrap()).collect();
        let client = Client::connect(&bootstrap).await.unwrap();
        let producer = client.producer(topic, ProducerOptions::default()).await.unwrap();
        let (progress, acknowledged) = watch::channel(0);
        Self { topic: topic.to_owned(), acknowledged, writer: tokio::spawn(write(producer, progress)) }
    }

    /// Waits until records that have yet to be sent are acknowledged.
    pub async fn wait_for_progress(&self) {
        let mut acknowledged = self.acknowledged.clone();
        let target = *acknowledged.borrow() + PROGRESS_RECORDS;
        promptly("writes to go on", acknowledged.wait_for(|&count| count >= target)).await.expect("a write failed");
    }

    /// Stops writing, and waits for the last acknowledgement.
    pub async fn finish(self) -> Acknowledged {
        drop(self.acknowledged);
        let locations = promptly("the last acknowledgements", self.writer).await.expect("a write failed");
        Acknowledged { topic: self.topic, locations }
    }
}

async fn write(producer: Producer, progress: watch::Sender<usize>) -> Vec<Location> {
    let (mut locations, mut pending) = (Vec::new(), VecDeque::<Delivery>::new());
    while !progress.is_closed() {
        for _ in 0..BURST_RECORDS.min(MAX_UNACKNOWLEDGED_RECORDS - pending.len()) {
            let number = locations.len() + pending.len();
            let message = Message::new(format!("{number:0VALUE_BYTES$}")).key(format!("key-{}", number % Load::KEYS));
            pending.push_back(producer.send(message).await.unwrap());
        }
        sleep(BURST_INTERVAL).await;
        while let Some(result) = pending.front_mut().and_then(Delivery::try_result) {
            locations.push(result.unwrap());
            pending.pop_front();
        }
        progress.send_replace(locations.len());
    }
    for delivery in pending {
        locations.push(delivery.await.unwrap());
    }
    locations
}

/// Where the cluster said that it had stored each record.
#[must_use]
pub struct Acknowledged {
    topic: String,
    /// By the record's number.
    locations: Vec<Location>,
}

impl Acknowledged {
    /// By the record's number.
    pub fn into_locations(self) -> Vec<Location> {
        self.locations
    }

    /// Asserts that each key's records are in order, and that the topic holds each record where it was acknowledged and
    /// nothing else.
    pub async fn check(&self, cluster: &Cluster) {
        self.check_from(0, cluster).await;
    }

    /// The same, for a topic whose partitions were trimmed to begin at `start`.
    pub async fn check_from(&self, start: u64, cluster: &Cluster) {
        for (number, (earlier, later)) in self.locations.iter().zip(&self.locations[Load::KEYS..]).enumerate() {
            let in_order = earlier.partition == later.partition && earlier.offset < later.offset;
            assert!(in_order, "record {number} is at {earlier:?}, and the next of its key at {later:?}");
        }
        for (partition, promised) in self.by_partition() {
            let stored = cluster.any().read(&self.topic, partition).await.unwrap();
            for (record, (&offset, &number)) in stored.iter().zip(promised.range(start..)) {
                let found = (record.offset, str::from_utf8(record.value()).unwrap().parse());
                assert_eq!(found, (offset, Ok(number)), "the offset and number of a record in partition {partition}");
            }
            assert_eq!(stored.len(), promised.range(start..).count(), "the records in partition {partition}");
        }
    }

    /// For a compacted topic with one partition: waits until it holds only the last record for each key, after this
    /// many records from other writers.
    pub async fn check_last_of_each_key(&self, others: usize, cluster: &Cluster) {
        let stored = eventually("one record is left for each key", async || {
            cluster.any().read(&self.topic, 0).await.ok().filter(|stored| stored.len() == others + Load::KEYS)
        });
        let last_numbers = self.locations.len() - Load::KEYS..;
        for (record, number) in stored.await[others..].iter().zip(last_numbers) {
            let found = (record.offset, str::from_utf8(record.value()).unwrap().parse());
            assert_eq!(found, (self.locations[number].offset, Ok(number)));
        }
    }

    /// The number of the record at each offset of each partition.
    fn by_partition(&self) -> BTreeMap<u32, BTreeMap<u64, usize>> {
        let mut partitions = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (number, location) in self.locations.iter().enumerate() {
            let rival = partitions.entry(location.partition).or_default().insert(location.offset, number);
            assert_eq!(rival, None, "{location:?} was given to record {number} as well");
        }
        partitions
    }
}
