//! A node under a hard limit on open files.

use std::fs;

use futures::{StreamExt, stream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{create_topics, metric, plan};
use crate::{
    console::{console, http_flag},
    harness::{Cluster, eventually, flotilla, promptly},
    transport::{HTTP2_OPENING, KAFKA_OPENING},
};

/// What a limit of 1,024 leaves to clients, and to the HTTP port.
const CLIENTS: usize = 512;
const HTTP: usize = 64;

fn open_files(cluster: &Cluster, id: u32) -> usize {
    fs::read_dir(format!("/proc/{}/fd", cluster.pid(id))).unwrap().count()
}

/// The connection, unless the node closes it.
async fn idle_client(cluster: &Cluster, opening: &[u8]) -> Option<TcpStream> {
    let mut connection = TcpStream::connect(cluster.address(1)).await.unwrap();
    connection.write_all(opening).await.ok()?;
    promptly("an answer or the end", connection.read_u8()).await.ok().map(|_| connection)
}

#[tokio::test]
async fn idle_clients_are_turned_away_and_storage_peers_and_the_operator_carry_on() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).unwrap();
    let cluster = Cluster::plan(3).with_open_files(1024);
    let flags = format!("{} --keep-alive-interval 1h", http_flag(&cluster));
    let mut cluster = cluster.with_flags(&flags).launch().await;
    cluster.create_topic_on("events", &[1, 2, 3], &[("min.insync.replicas", "3")]).await;
    let early = cluster.grpc(1);
    early.append("events", "before").await.unwrap();

    let mut idle = Vec::new();
    for opening in [KAFKA_OPENING, HTTP2_OPENING].repeat(525) {
        idle.extend(idle_client(&cluster, opening).await);
    }

    assert!((CLIENTS - 10..CLIENTS + 100).contains(&idle.len()), "{} were served", idle.len());
    assert!(cluster.log(1).contains("the limit of 1024 open files (ulimit -n) leaves room for 512 clients"));
    assert!(metric(&cluster, r#"refused_connections_total{cause="open_files"}"#).await >= 1050 - idle.len() as u64);
    assert!(open_files(&cluster, 1) < 800);
    // This takes new files, and new connections between the nodes.
    cluster.restart(2).await;
    eventually("a write reaches all replicas", async || early.append("events", vec![7; 1 << 20]).await).await;
    let command = format!("topic create late --bootstrap-server {}", cluster.address(1));
    eventually("the operator gets in", async || flotilla(&command).run().await.code == Some(0)).await;

    drop(idle);
    eventually("Kafka clients are served again", async || idle_client(&cluster, KAFKA_OPENING).await).await;
}

#[tokio::test]
async fn the_http_port_has_places_of_its_own() {
    let cluster = plan(1).with_open_files(1024).launch().await;
    let address = console(&cluster, 1).await.replace("http://", "");
    let mut idle = Vec::new();
    for _ in 0..=HTTP {
        idle.push(TcpStream::connect(&address).await.unwrap());
    }

    eventually("one is refused", async || cluster.log(1).contains("the HTTP port takes 64 connections")).await;
    assert!(idle_client(&cluster, KAFKA_OPENING).await.is_some());
    drop(idle);
    let has_room = async || {
        let mut connection = TcpStream::connect(&address).await?;
        connection.write_all(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n").await?;
        connection.read_u8().await
    };
    eventually("the port has room again", has_room).await;
    assert!(metric(&cluster, r#"refused_connections_total{cause="http_port"}"#).await > 0);
}

#[tokio::test]
async fn six_hundred_topics_are_written_and_read_after_a_restart() {
    let mut cluster = plan(1).with_open_files(1024).launch().await;
    create_topics(&cluster, 0..600).await;
    let grpc = cluster.grpc(1);
    let write =
        async |number| assert_eq!(grpc.append(&format!("topic-{number}"), vec![b'x'; 100_000]).await.unwrap(), 0);
    stream::iter(0..600).for_each_concurrent(50, write).await;
    cluster.terminate(1).await;
    cluster.restart(1).await;

    let grpc = cluster.grpc(1);
    let read = async |number| assert_eq!(grpc.read(&format!("topic-{number}"), 0).await.unwrap().len(), 1);
    stream::iter(0..600).for_each_concurrent(50, read).await;
    let own_and_storage = 48 + 256;
    assert!(open_files(&cluster, 1) <= own_and_storage, "{} files are open", open_files(&cluster, 1));
}

#[tokio::test]
async fn a_limit_that_is_too_low_is_refused_by_name() {
    let cluster = Cluster::plan(1).with_open_files(255);
    cluster.serve(1).run().await.failure(1, &["the limit on open files is 255", "at least 256", "ulimit -n"]);
    assert!(!cluster.data_dir(1).exists());
    cluster.with_open_files(256).launch().await.create_topic("events", 1).await;
}
