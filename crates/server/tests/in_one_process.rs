//! Several nodes in one process, as a program that embeds them would run them.

use std::{path::Path, time::Duration};

use flotilla_base::{Address, NodeId};
use flotilla_client::{Client, ConsumerOptions, Event, Message, ProducerOptions, proto::CreateTopicRequest};
use flotilla_host::{self as host, Task};
use flotilla_server::{Config, Error, Failure, Result, Server};
use tempfile::TempDir;
use tokio::{sync::oneshot, time};

const NODES: [u32; 3] = [1, 2, 3];
const DEADLINE: Duration = Duration::from_secs(120);

struct Running {
    address: Address,
    stop: oneshot::Sender<()>,
    task: Task<Result<()>>,
}

impl Running {
    async fn stop(self) {
        drop(self.stop);
        self.task.await.unwrap().unwrap();
    }
}

/// The peer ports must be known beforehand, so each run of a test takes a loopback address of its own.
fn config(folder: &Path, host: &str, node: u32) -> Config {
    let peer = |node: u32| Address { host: host.to_owned(), port: 19_000 + node as u16 };
    let listen = vec![format!("{host}:{}", 18_000 + node).parse().unwrap()];
    Config {
        node: NodeId(node),
        data_dir: folder.join(node.to_string()),
        advertise: Vec::clone(&listen),
        listen,
        peer_listen: Some(peer(node)),
        peers: NODES.map(|node| (NodeId(node), peer(node))).into(),
        ..Config::default()
    }
}

/// Waits until an earlier node has let go of the folder and the ports.
async fn start(config: Config) -> Running {
    let server = loop {
        match Server::bind(config.clone()).await {
            Err(Error::NotStarted(Failure::Storage(_)) | Error::PortInUse { .. }) => {
                time::sleep(Duration::from_millis(20)).await;
            }
            bound => break bound.unwrap(),
        }
    };
    let (address, (stop, stopped)) = (server.listeners()[0].address.clone(), oneshot::channel());
    Running { address, stop, task: host::spawn(server.run(async { _ = stopped.await })) }
}

async fn connect_when_settled(node: &Running) -> Client {
    loop {
        if let Ok(client) = Client::connect(std::slice::from_ref(&node.address)).await
            && client.describe_cluster().await.is_ok_and(|cluster| cluster.is_settled())
        {
            return client;
        }
        time::sleep(Duration::from_millis(20)).await;
    }
}

async fn create_and_write(client: &Client, value: &'static str) {
    client.create_topic(CreateTopicRequest { name: "events".into(), ..Default::default() }).await.unwrap();
    let producer = client.producer("events", ProducerOptions::default()).await.unwrap();
    producer.send(Message::new(value)).await.unwrap().await.unwrap();
}

async fn read(client: &Client) -> Vec<Vec<u8>> {
    let options = ConsumerOptions { until_end: true, ..Default::default() };
    let (mut consumer, mut values) = (client.consumer("events", options).await.unwrap(), Vec::new());
    while let Some(Event::Record(consumed)) = consumer.next().await.unwrap() {
        values.push(consumed.record.value.unwrap().into());
    }
    values
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_keeps_its_records_when_its_nodes_are_stopped_or_dropped_and_started_again() {
    let (folder, [a, b]) = (TempDir::new().unwrap(), host::random::<[u8; 2]>());
    let node = |id| start(config(folder.path(), &format!("127.{a}.{b}.251"), id));
    let scenario = async {
        let (first, second, third) = (node(1).await, node(2).await, node(3).await);
        create_and_write(&connect_when_settled(&first).await, "kept").await;

        first.stop().await;
        drop(second.task);
        let (first, second) = (node(1).await, node(2).await);

        assert_eq!(read(&connect_when_settled(&second).await).await, [b"kept"]);
        tokio::join!(first.stop(), second.stop(), third.stop());
    };
    time::timeout(DEADLINE, scenario).await.expect("it hangs");
}

#[tokio::test(flavor = "multi_thread")]
async fn two_clusters_of_one_share_nothing() {
    let folder = TempDir::new().unwrap();
    let alone = |name: &str| {
        let listen = vec!["127.0.0.1:0".parse().unwrap()];
        start(Config {
            data_dir: folder.path().join(name),
            advertise: Vec::clone(&listen),
            listen,
            ..Config::default()
        })
    };
    let scenario = async {
        let (left, right) = (alone("left").await, alone("right").await);
        let (of_left, of_right) = (connect_when_settled(&left).await, connect_when_settled(&right).await);
        create_and_write(&of_left, "left").await;
        create_and_write(&of_right, "right").await;

        assert_eq!(read(&of_left).await, [b"left"]);
        left.stop().await;
        assert_eq!(read(&of_right).await, [b"right"]);
        right.stop().await;
    };
    time::timeout(DEADLINE, scenario).await.expect("it hangs");
}
