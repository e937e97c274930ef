//! Producers and consumers over gRPC that run while their topic shrinks.

use std::collections::BTreeMap;

use flotilla_client::{Client, ConsumerOptions, Event, Location};
use flotilla_proto::v1::{
    Ack, ConsumeRequest, Edge, ProduceRequest, Start, SubscribeRequest, SubscriptionType, groups_client::GroupsClient,
    subscribe_request::Request, subscribe_response,
};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::{
    io::AsyncWriteExt,
    sync::{mpsc, oneshot, watch},
};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::{Records, assert_same, committed, finish, force, hold_shrink, move_group, reopen, run, stored, write_to};
use crate::harness::{Cluster, Grpc, Load, keyed, promptly, values};

/// Asserts that the records are where they were acknowledged and nowhere else, and that no partition has a key's
/// records out of order.
pub fn assert_stored_once(stored: &Records, acknowledged: &[Location]) {
    let promised = acknowledged.iter().enumerate().map(|(number, at)| ((at.partition, at.offset), number.to_string()));
    let numbers = stored.iter().map(|(at, value)| (*at, value.parse::<usize>().unwrap().to_string()));
    assert_same(&numbers.collect(), &promised.collect());
    let mut last_offsets = BTreeMap::new();
    for (number, at) in acknowledged.iter().enumerate() {
        let last = last_offsets.insert((number % Load::KEYS, at.partition), at.offset);
        assert!(last < Some(at.offset), "record {number}, at {at:?}, is ahead of an older one of its key");
    }
}

/// Closes, reopens, removes, adds again and removes again, with `pause` after each.
async fn reshape(cluster: &Cluster, pause: impl AsyncFn()) {
    pause().await;
    let command = hold_shrink(cluster, 2).await;
    pause().await;
    reopen(cluster, 2).await;
    finish(command).await.failure(1, &["\"slow\""]);
    pause().await;
    force(cluster, 2).await;
    pause().await;
    run(cluster, "topic alter t --partitions 4").await.success();
    pause().await;
    force(cluster, 1).await;
    pause().await;
}

/// Gathers what a consumer reads, and checks that each partition's records come in order.
fn gather(mut records: BoxStream<'static, ((u32, u64), String)>) -> watch::Receiver<Records> {
    let (gathered, seen) = watch::channel(Records::new());
    tokio::spawn(async move {
        while let Some((at, value)) = records.next().await {
            assert_eq!(gathered.borrow().range(at..(at.0 + 1, 0)).next(), None, "{at:?} came late");
            gathered.send_modify(|gathered| drop(gathered.insert(at, value)));
        }
    });
    seen
}

/// Waits until the consumers read each open partition.
async fn wait_for_readers(cluster: &Cluster, consumers: &[watch::Receiver<Records>]) {
    for partition in cluster.any().topic("t").await.unwrap().partitions.iter().filter(|it| !it.closed) {
        let at = (partition.partition, write_to(cluster, partition.partition, "").await.unwrap());
        for mut seen in consumers.iter().cloned() {
            promptly("the consumer to get there", seen.wait_for(|seen| seen.contains_key(&at))).await.unwrap();
        }
    }
}

#[tokio::test]
async fn the_rust_client_and_consume_streams_lose_and_double_nothing() {
    let cluster = Cluster::start(3).await;
    cluster.create_topic("t", 4).await;
    let client = Client::connect(&[cluster.address(1).to_string().parse().unwrap()]).await.unwrap();
    let consumer = client.consumer("t", ConsumerOptions::default()).await.unwrap();
    let by_client = stream::unfold(consumer, |mut consumer| async {
        let Event::Record(it) = consumer.next().await.unwrap()? else { panic!("records were missed") };
        Some((((it.partition, it.offset), String::from_utf8(it.record.value.unwrap().into()).unwrap()), consumer))
    });
    let request = ConsumeRequest { topic: "t".into(), ..Default::default() };
    let by_stream = cluster.grpc(2).records().consume(request).await.unwrap().into_inner().flat_map(|message| {
        let message = message.unwrap();
        assert_eq!(message.missed, 0);
        let places = Vec::from_iter(message.records.iter().map(|record| (message.partition, record.offset)));
        stream::iter(places.into_iter().zip(values(&message.records)))
    });
    let consumers = [by_client.boxed(), by_stream.boxed()].map(gather);
    let load = Load::start(&cluster, "t").await;

    reshape(&cluster, async || {
        load.wait_for_progress().await;
        wait_for_readers(&cluster, &consumers).await;
    })
    .await;

    let acknowledged = load.finish().await.into_locations();
    let stored = stored(&cluster, &[2, 1]).await;
    assert_stored_once(&stored, &acknowledged);
    run(&cluster, "topic alter t --partitions 4").await.success();
    wait_for_readers(&cluster, &consumers).await;
    for consumer in consumers {
        let mut seen = consumer.borrow().clone();
        seen.retain(|_, value| !value.is_empty());
        assert_same(&seen, &stored);
    }
}

/// Keeps a plain stream full until told to stop, and returns where each record went.
async fn produce_plainly(grpc: Grpc, stop: oneshot::Receiver<()>) -> Vec<Location> {
    let (requests, outgoing) = mpsc::unbounded_channel();
    let mut numbered = (0..).map(|number| keyed(format!("key-{}", number % Load::KEYS), number.to_string()));
    let mut send = move || {
        let records = numbered.by_ref().take(10).collect();
        requests.send(ProduceRequest { topic: "t".into(), records, ..Default::default() }).unwrap();
    };
    (0..4).for_each(|_| send());
    let answers = grpc.records().produce_stream(UnboundedReceiverStream::new(outgoing)).await;
    let (mut answers, mut locations, mut send) = (answers.unwrap().into_inner(), Vec::new(), Some(send));
    while let Some(answer) = answers.message().await.unwrap() {
        locations.extend(answer.locations);
        send.take_if(|_| !stop.is_empty());
        send.iter_mut().for_each(|send| send());
    }
    locations
}

#[tokio::test]
async fn a_plain_producer_sees_no_error() {
    let cluster = Cluster::start(3).await;
    cluster.create_topic("t", 4).await;
    let (stop, stopped) = oneshot::channel();
    let producer = tokio::spawn(produce_plainly(cluster.grpc(3), stopped));

    reshape(&cluster, async || ()).await;

    stop.send(()).ok();
    let acknowledged = promptly("the last answer", producer).await.unwrap();
    assert_stored_once(&stored(&cluster, &[2, 1]).await, &acknowledged);
}

#[tokio::test]
async fn a_subscriber_is_waited_for_and_follows_its_partitions() {
    for kind in [SubscriptionType::Balanced, SubscriptionType::Shared] {
        let cluster = Cluster::start(1).await;
        cluster.create_topic("t", 2).await;
        let (requests, outgoing) = mpsc::unbounded_channel();
        let send = |request| requests.send(SubscribeRequest { request: Some(request) }).unwrap();
        send(Request::Start(Start { topic: "t".into(), group: "g".into(), r#type: kind.into(), ..Default::default() }));
        let subscribing =
            GroupsClient::new(cluster.any().channel()).subscribe(UnboundedReceiverStream::new(outgoing)).await;
        let mut events = subscribing.unwrap().into_inner();
        let mut expect = async |offset| loop {
            let event = promptly("a record", events.message()).await.unwrap().unwrap().event;
            if let Some(subscribe_response::Event::Records(it)) = event {
                assert_eq!((it.partition, it.missed, it.records.last().map(|it| it.offset)), (1, 0, Some(offset)));
                break Request::Ack(Ack { partition: 1, offset, ..Default::default() });
            }
        };

        for (offset, retired) in [(0, "t.retired-1"), (1, "t.retired-2")] {
            write_to(&cluster, 1, "x").await.unwrap();
            let ack = expect(offset).await;
            run(&cluster, "topic shrink t --partitions 1 --timeout 0s").await.failure(1, &["\"g\" (1 record left)"]);
            let command = cluster.cli("topic shrink t --partitions 1").spawn();
            send(ack);
            finish(command).await.success();
            assert_eq!(committed(&cluster, "g", retired).await, [offset + 1]);
            run(&cluster, "topic alter t --partitions 2").await.success();
        }
    }
}

#[tokio::test]
async fn the_produce_command_carries_on() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("t", 4).await;
    let mut produce = cluster.cli("produce t --key-separator :").spawn();
    let lines = |numbers: std::ops::Range<u32>| String::from_iter(numbers.map(|number| format!("{number}:{number}\n")));
    let mut input = produce.stdin.take().unwrap();
    input.write_all(lines(0..100).as_bytes()).await.unwrap();
    run(&cluster, "consume t --from-beginning --max 100").await.success();

    move_group(&cluster, "done", Edge::Latest).await;
    run(&cluster, "topic shrink t --partitions 1").await.success();
    input.write_all(lines(100..200).as_bytes()).await.unwrap();
    drop(input);

    finish(produce).await.success();
    let mut numbers = Vec::from_iter(stored(&cluster, &[1]).await.values().map(|value| value.parse::<u32>().unwrap()));
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..200));
}
