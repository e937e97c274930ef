//! Stock clients, with their usual settings.

use std::ops::Range;

use flotilla_proto::v1::{FetchRequest, ProduceBatchRequest};
use flotilla_record::{Batch, Compression, HEADER_BYTES, Header, Record};
use futures::{future::join_all, stream};
use kafka_protocol::messages::ApiVersionsRequest;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::Child,
};

use super::{
    Kafka, leader_of_events,
    requests::{batch_of, batches, valued},
};
use crate::{
    formats,
    harness::{Cli, Cluster, Output, eventually, keyed, promptly, python, values},
};

const CLIENTS: [Client; 4] = [Client("kcat"), Client("confluent-kafka"), Client("kafka-python"), Client("aiokafka")];

/// Each takes and prints the same lines: `tests/python/kafka_records.py` describes them.
struct Client(&'static str);

impl Client {
    fn command(&self, cluster: &Cluster, topic: &str, kcat: &str, driver: [&str; 2]) -> Cli {
        let bootstrap = cluster.bootstrap();
        match self.0 {
            "kcat" => Cli::new("kcat").args(["-b", &bootstrap, "-t", topic]).args(kcat.split('|')),
            client => python().args(["tests/python/kafka_records.py", client, &bootstrap, topic]).args(driver),
        }
    }

    fn produce(&self, cluster: &Cluster, topic: &str, codec: Compression) -> Cli {
        let kcat = format!("-P|-K:|-Horigin=test|-Xenable.idempotence=true|-Xcompression.codec={codec}|-E");
        self.command(cluster, topic, &kcat, ["produce", codec.name()])
    }

    fn transact(&self, cluster: &Cluster, topic: &str) -> Cli {
        self.command(cluster, topic, "-P|-K:|-Horigin=test|-Xtransactional.id=payments", ["transact", "payments"])
    }

    fn consume(&self, cluster: &Cluster, topic: &str, count: usize) -> Cli {
        let kcat =
            format!("-C|-obeginning|-c{count}|-f%o %k:%s %h\n|-Xcheck.crcs=true|-Xauto.offset.reset=error|-E|-u");
        self.command(cluster, topic, &kcat, ["consume", &count.to_string()])
    }
}

/// The value is worth compressing, without which clients would not.
fn line(number: usize) -> String {
    format!("key-{number}:{}\n", format!("value-{number}-").repeat(30))
}

#[track_caller]
fn assert_consumed(client: &Client, output: &Output, count: usize) {
    let printed = output.success();
    for (offset, seen) in printed.lines().enumerate() {
        assert_eq!(seen, format!("{offset} {} origin=test", line(offset).trim_end()), "read by {}", client.0);
    }
    assert_eq!(printed.lines().count(), count, "read by {}", client.0);
}

async fn produce_over_grpc(cluster: &Cluster, lines: &str, codec: Compression) {
    let records = lines.lines().filter_map(|line| line.split_once(':')).map(|(key, value)| Record {
        key: Some(key.to_owned().into()),
        headers: vec![Header { name: "origin".into(), value: Some("test".into()) }],
        ..valued(value.to_owned())
    });
    let batch = batch_of(records, codec).into_bytes();
    let request = ProduceBatchRequest { topic: "events".into(), batch, ..Default::default() };
    let mut answers = cluster.grpc(2).records().produce_batches(stream::iter([request])).await.unwrap().into_inner();
    promptly("the answer", answers.message()).await.unwrap();
}

#[tokio::test]
async fn what_any_client_writes_in_any_codec_every_client_reads() {
    const LINES: usize = 20;
    let (cluster, _) = leader_of_events(3, &[]).await;
    let mut codecs = Vec::new();
    for writer in CLIENTS.iter().map(Some).chain([None]) {
        for codec in Compression::ALL {
            let lines: String = (codecs.len()..codecs.len() + LINES).map(line).collect();
            match writer {
                Some(client) => drop(client.produce(&cluster, "events", codec).stdin(lines).run().await.success()),
                None => produce_over_grpc(&cluster, &lines, codec).await,
            }
            codecs.extend([codec; LINES]);
        }
    }

    for client in &CLIENTS {
        assert_consumed(client, &client.consume(&cluster, "events", codecs.len()).run().await, codecs.len());
    }
    let values = (0..codecs.len()).map(|number| line(number).trim_end().split_once(':').unwrap().1.to_owned());
    assert_eq!(cluster.grpc(3).read_values("events").await, Vec::from_iter(values));
    let request = FetchRequest { topic: "events".into(), batches: true, ..Default::default() };
    let over_grpc = cluster.grpc(3).records().fetch(request).await.unwrap().into_inner().batches;
    // A connection from the start would have been closed by now, for never saying anything.
    let over_kafka = batches(&Kafka::to(&cluster, 1).await.fetch("events", 0).await);
    assert_eq!(over_grpc.len(), over_kafka.len());
    for (stored, served) in over_grpc.into_iter().zip(over_kafka) {
        assert_eq!(stored.batch[HEADER_BYTES..], served[HEADER_BYTES..]);
        assert_eq!(Batch::parse(served).unwrap().compression(), codecs[stored.base_offset as usize]);
    }
}

#[tokio::test]
async fn every_client_writes_and_reads_each_record_once_through_a_leader_kill() {
    let mut cluster = Cluster::start(3).await;
    let (mut producers, mut consumers) = (Vec::new(), Vec::new());
    for client in &CLIENTS {
        cluster.create_topic_on(client.0, &[1, 2, 3], &[]).await;
        producers.push(client.produce(&cluster, client.0, Compression::Lz4).spawn());
        let mut consumer = client.consume(&cluster, client.0, 3000).spawn();
        consumers.push((BufReader::new(consumer.stdout.take().unwrap()), consumer));
    }
    feed(&mut producers, 0..1000).await;
    for (printed, _) in &mut consumers {
        promptly("a consumer's first record", printed.fill_buf()).await.unwrap();
    }

    feed(&mut producers, 1000..2000).await;
    cluster.kill(1);
    feed(&mut producers, 2000..3000).await;

    for output in promptly("the producers", join_all(producers.into_iter().map(Child::wait_with_output))).await {
        Output::from(output.unwrap()).success();
    }
    for (client, (mut printed, consumer)) in CLIENTS.iter().zip(consumers) {
        let mut stdout = Vec::new();
        let reading = async { tokio::join!(printed.read_to_end(&mut stdout), consumer.wait_with_output()) };
        let output = Output::from(promptly(client.0, reading).await.1.unwrap());
        assert_consumed(client, &Output { stdout, ..output }, 3000);
        let end = eventually("a leader", async || cluster.any().offsets(client.0).await).await.1;
        assert_eq!(end, 3000, "written by {}", client.0);
    }
}

async fn feed(producers: &mut [Child], numbers: Range<usize>) {
    let lines: String = numbers.map(line).collect();
    let feeding = producers.iter_mut().map(|producer| producer.stdin.as_mut().unwrap().write_all(lines.as_bytes()));
    promptly("the producers to take their input", join_all(feeding)).await.into_iter().for_each(Result::unwrap);
}

#[tokio::test]
async fn with_javas_partitioner_a_key_goes_where_flotilla_puts_it() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("events", 12).await;
    let kcat = Cli::new("kcat").args(["-P", "-K:", "-Xpartitioner=murmur2_random", "-tevents", "-b"]);

    kcat.arg(cluster.bootstrap()).stdin("21:kcat\nfoobar:kcat\nabc:kcat\n").run().await.success();

    for (key, partition) in [("21", 0), ("foobar", 6), ("abc", 3)] {
        cluster.any().produce("events", [keyed(key, "grpc")]).await.unwrap();
        assert_eq!(values(&cluster.any().read("events", partition).await.unwrap()), ["kcat", "grpc"]);
    }
}

#[tokio::test]
async fn what_any_client_commits_every_client_reads_without_the_markers() {
    let (cluster, _) = leader_of_events(3, &[]).await;
    let mut expected = String::new();
    for (number, client) in CLIENTS.iter().enumerate() {
        client.transact(&cluster, "events").stdin(line(number)).run().await.success();
        expected += &format!("{} {} origin=test\n", 2 * number, line(number).trim_end());
    }

    for client in &CLIENTS {
        assert_eq!(client.consume(&cluster, "events", CLIENTS.len()).run().await.success(), expected, "{}", client.0);
    }
}

#[tokio::test]
async fn at_feature_level_1_a_transactional_producer_is_refused_at_once() {
    let cluster = formats::first_release(Cluster::plan(3)).await;
    cluster.create_topic("payments", 1).await;
    let (in_words, by_code) = ("flotilla cluster upgrade", "TransactionalIdAuthorizationFailed");
    let features =
        async || Kafka::to(&cluster, 1).await.call(&ApiVersionsRequest::default(), 4).await.finalized_features;

    for (client, cause) in CLIENTS.iter().zip([in_words, in_words, by_code, by_code]) {
        client.transact(&cluster, "payments").stdin(line(0)).run().await.failure(1, &[cause]);
    }
    assert_eq!(features().await, []);

    cluster.cli("cluster upgrade --yes").run().await.success();
    assert_eq!(features().await.len(), 1);
    CLIENTS[0].transact(&cluster, "payments").stdin("key:upgraded\n").run().await.success();
    eventually("it is committed", async || cluster.any().read_values("payments").await == ["upgraded"]).await;
}

#[tokio::test]
async fn admin_clients_manage_topics_and_describe_the_cluster() {
    let cluster = Cluster::start(3).await;

    python().args(["tests/python/kafka_admin.py", &cluster.bootstrap()]).run().await.success();
}
