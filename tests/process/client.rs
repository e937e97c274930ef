//! The Rust client, against real nodes.

mod connecting;
mod consuming;
mod ephemeral;
mod groups;
mod invoices;
mod producing;
mod transactions;

use std::{net::SocketAddr, ops::Range, time::Duration};

use flotilla_client::{
    Address, Client, ClientOptions, ConsumedRecord, Consumer, ConsumerOptions, Delivery, Event, Message, Producer,
    ProducerOptions, proto::AlterTopicRequest,
};

use crate::harness::{Cluster, PATIENCE, promptly};

const TOPIC: &str = "orders";

fn address(socket: SocketAddr) -> Address {
    socket.to_string().parse().unwrap()
}

/// A client that is told of these nodes alone.
async fn connect_to(cluster: &Cluster, nodes: &[u32], refresh_interval: Duration) -> Client {
    let bootstrap: Vec<_> = nodes.iter().map(|&id| address(cluster.address(id))).collect();
    let options = ClientOptions { connect_timeout: PATIENCE, timeout: PATIENCE, refresh_interval };
    Client::connect_with(&bootstrap, options).await.unwrap()
}

async fn connect(cluster: &Cluster) -> Client {
    connect_to(cluster, &cluster.ids(), Duration::from_millis(200)).await
}

/// A cluster that has [`TOPIC`], and a client of it.
async fn start(nodes: u32, partitions: u32) -> (Cluster, Client) {
    let cluster = Cluster::start(nodes).await;
    cluster.create_topic(TOPIC, partitions).await;
    let client = connect(&cluster).await;
    (cluster, client)
}

async fn producer(client: &Client) -> Producer {
    client.producer(TOPIC, ProducerOptions::default()).await.unwrap()
}

/// A producer whose batches fill up after a few records.
async fn pipelining_producer(client: &Client) -> Producer {
    client.producer(TOPIC, ProducerOptions { batch_bytes: 200, ..ProducerOptions::default() }).await.unwrap()
}

fn numbered(number: u64) -> Message {
    Message::new(number.to_string())
}

fn number(consumed: &ConsumedRecord) -> u64 {
    str::from_utf8(consumed.record.value.as_ref().unwrap()).unwrap().trim().parse().unwrap()
}

async fn send_all(producer: &Producer, messages: impl IntoIterator<Item = Message>) -> Vec<Delivery> {
    let mut deliveries = Vec::new();
    for message in messages {
        deliveries.push(promptly("room in the buffer", producer.send(message)).await.unwrap());
    }
    deliveries
}

async fn flush(producer: &Producer) {
    promptly("the flush", producer.flush()).await.unwrap();
}

async fn store(producer: &Producer, numbers: Range<u64>) {
    send_all(producer, numbers.map(numbered)).await;
    flush(producer).await;
}

async fn next_event(consumer: &mut Consumer) -> flotilla_client::Result<Option<Event>> {
    promptly("the consumer", consumer.next()).await
}

async fn next_record(consumer: &mut Consumer) -> Option<ConsumedRecord> {
    next_event(consumer).await.unwrap().map(|event| match event {
        Event::Record(consumed) => consumed,
        missed @ Event::Missed { .. } => panic!("{missed:?}"),
    })
}

async fn drain(consumer: &mut Consumer) -> Vec<ConsumedRecord> {
    let mut records = Vec::new();
    while let Some(consumed) = next_record(consumer).await {
        records.push(consumed);
    }
    records
}

fn until_end() -> ConsumerOptions {
    ConsumerOptions { until_end: true, ..ConsumerOptions::default() }
}

async fn read(client: &Client, options: ConsumerOptions) -> Vec<ConsumedRecord> {
    drain(&mut client.consumer(TOPIC, options).await.unwrap()).await
}

/// Asserts that the topic holds these numbers, once each and in order.
async fn assert_holds(client: &Client, numbers: Range<u64>) {
    let found: Vec<_> = read(client, until_end()).await.iter().map(number).collect();
    let first_wrong = found.iter().zip(numbers.clone()).position(|(found, expected)| *found != expected);
    assert_eq!((first_wrong, found.len()), (None, numbers.count()));
}

async fn set(client: &Client, name: &str, value: &str) {
    let set = [(name.to_owned(), value.to_owned())].into();
    client.alter_topic(AlterTopicRequest { name: TOPIC.into(), set, ..Default::default() }).await.unwrap();
}

async fn grow(client: &Client, partitions: u32) {
    let request = AlterTopicRequest { name: TOPIC.into(), partitions: Some(partitions), ..Default::default() };
    client.alter_topic(request).await.unwrap();
}
