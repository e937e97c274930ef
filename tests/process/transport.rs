//! The transport settings that a bare socket can see. Each protocol's tests have a module for the rest.

use std::{fs, net::Ipv4Addr, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

use crate::harness::{Cluster, eventually, flotilla, promptly};

/// HTTP/2's preface, and a SETTINGS frame that sets nothing.
pub const HTTP2_OPENING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
/// ApiVersions, version 0.
pub const KAFKA_OPENING: &[u8] = b"\0\0\0\x0a\0\x12\0\0\0\0\0\x01\xff\xff";

async fn node_with(flags: &str) -> Cluster {
    Cluster::plan(1).with_flags(flags).launch().await
}

/// Connects from `127.0.0.{from}`. Whether the node took what was sent shows in what comes back.
async fn open(cluster: &Cluster, from: u8, opening: &[u8]) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::new(127, 0, 0, from), 0).into()).unwrap();
    let mut connection = socket.connect(cluster.address(1)).await.unwrap();
    connection.write_all(opening).await.ok();
    connection
}

/// The connection, if the node answers on it.
async fn served(cluster: &Cluster, from: u8, opening: &[u8]) -> Option<TcpStream> {
    let mut connection = open(cluster, from, opening).await;
    promptly("an answer or the end", connection.read_u8()).await.ok().map(|_| connection)
}

async fn assert_closed(mut connection: TcpStream) {
    promptly("the node to close the connection", connection.read_to_end(&mut Vec::new())).await.ok();
}

#[tokio::test]
async fn a_client_that_never_finishes_its_handshake_is_dropped() {
    let cluster = node_with("--handshake-timeout 1s --keep-alive-interval 1h --receive-timeout 1h").await;
    let (silent, halfway) = (open(&cluster, 1, b"").await, open(&cluster, 1, &HTTP2_OPENING[..10]).await);
    tokio::join!(assert_closed(silent), assert_closed(halfway));
}

#[tokio::test]
async fn a_grpc_client_that_answers_no_ping_is_dropped() {
    let cluster = node_with("--keep-alive-interval 500ms --keep-alive-timeout 2s --handshake-timeout 1h").await;
    assert_closed(open(&cluster, 1, HTTP2_OPENING).await).await;
}

#[tokio::test]
async fn a_kafka_connection_is_probed_by_tcp() {
    let cluster = node_with("--keep-alive-interval 1000s").await;
    let connection = served(&cluster, 1, KAFKA_OPENING).await.unwrap();
    let client_port = format!(":{:04X}", connection.local_addr().unwrap().port());
    let due_in = eventually("the kernel has a keep-alive timer for it", async || {
        let sockets = fs::read_to_string("/proc/net/tcp").ok()?;
        let mut rows = sockets.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let ticks = rows.find_map(|row| row[5].strip_prefix("02:").filter(|_| row[2].ends_with(&client_port)))?;
        Some(Duration::from_millis(10 * u64::from_str_radix(ticks, 16).ok()?))
    });
    assert!((800..=1000).contains(&due_in.await.as_secs()));
}

#[tokio::test]
async fn a_grpc_client_is_told_the_windows_and_the_calls_that_it_may_have() {
    const SETTINGS: u8 = 4;
    const WINDOW_UPDATE: u8 = 8;
    const FIRST_WINDOW: u32 = 65_535;
    let cluster = node_with("--stream-window 100kB --connection-window 300kB --max-grpc-requests-in-flight 7").await;
    let (mut connection, mut settings) = (open(&cluster, 1, HTTP2_OPENING).await, Vec::new());
    let added_window = loop {
        let mut head = [0; 9];
        promptly("a frame", connection.read_exact(&mut head)).await.unwrap();
        let mut payload = vec![0; head[2].into()];
        connection.read_exact(&mut payload).await.unwrap();
        let number = |bytes: &[u8]| u32::from_be_bytes(*bytes.last_chunk().unwrap());
        match head[3] {
            SETTINGS => settings.extend(payload.chunks(6).map(|setting| (setting[1], number(setting)))),
            WINDOW_UPDATE => break number(&payload),
            _ => {}
        }
    };
    let (max_concurrent_streams, initial_window_size) = ((3, 7), (4, 100_000));
    assert!(settings.contains(&max_concurrent_streams) && settings.contains(&initial_window_size), "{settings:?}");
    assert_eq!(FIRST_WINDOW + added_window, 300_000);
}

#[tokio::test]
async fn connections_of_both_protocols_count_towards_the_limits_until_they_close() {
    let cluster = node_with("--max-connections 5 --max-connections-per-address 4 --keep-alive-interval 1h").await;
    let admitted =
        async |from, opening| eventually("there is room", async || served(&cluster, from, opening).await).await;
    let mut connections = Vec::new();
    for opening in [HTTP2_OPENING, KAFKA_OPENING].repeat(2) {
        connections.push(admitted(2, opening).await);
    }
    assert!(served(&cluster, 2, KAFKA_OPENING).await.is_none());
    connections.push(admitted(3, KAFKA_OPENING).await);
    assert!(served(&cluster, 4, HTTP2_OPENING).await.is_none());
    assert!(cluster.log(1).contains("refused a connection from 127.0.0.2: --max-connections"));

    for opening in [KAFKA_OPENING, HTTP2_OPENING] {
        connections.remove(0);
        connections.push(admitted(2, opening).await);
    }
}

#[tokio::test]
async fn the_settings_have_a_heading_in_the_help_and_a_slip_in_the_file_is_caught() {
    let help = flotilla("serve --help").run().await.success();
    assert!(help.split_once("Transport:").unwrap().1.contains("FLOTILLA_IDLE_TIMEOUT"), "{help}");

    let file = tempfile::NamedTempFile::new().unwrap();
    for (text, why) in [("idle-timout = '1m'", "did you mean idle-timeout?"), ("idle-timeout = 60", "not a duration")] {
        fs::write(&file, text).unwrap();
        flotilla("serve --config").arg(file.path()).run().await.failure(2, &["line 1", why]);
    }
}
