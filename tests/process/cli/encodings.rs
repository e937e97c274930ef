//! Input is decoded by its byte-order mark alone, and no byte is replaced.

use super::node_with_topic;
use crate::{harness::Cluster, models::set_schema};

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

async fn values(cluster: &Cluster) -> Vec<Vec<u8>> {
    cluster.any().read("t", 0).await.unwrap().iter().map(|record| record.value().to_vec()).collect()
}

#[tokio::test]
async fn the_mark_decides_whatever_follows_it() {
    let cluster = node_with_topic(1).await;
    // These characters have no ASCII among them, and the first has a line end's byte in it.
    cluster.cli("produce t").stdin(utf16("上海")).run().await.success();
    assert_eq!(values(&cluster).await, ["上海".as_bytes()]);
    set_schema(&cluster, "t --type json", utf16("{\"title\": \"\u{fffd}\"}")).await.success();
}

#[tokio::test]
async fn broken_utf16_is_refused_by_line() {
    let cluster = node_with_topic(1).await;
    let broken = [utf16("a\r\nb\r\n"), b"\x3d\xd8\n\0c\0".to_vec()].concat();
    let output = cluster.cli("produce t").stdin(broken.clone()).run().await;
    output.failure(1, &["line 3", "not valid UTF-16", "--binary", "2 records acknowledged"]);
    assert_eq!(values(&cluster).await, [b"a", b"b"]);
    set_schema(&cluster, "t --type json", broken).await.failure(1, &["line 3", "not valid UTF-16"]);
}

#[tokio::test]
async fn binary_input_keeps_every_byte() {
    let cluster = node_with_topic(1).await;
    let lines = [&b"\xff\xfea\0\r"[..], b"\xef\xbb\xbf\r"];
    for line in lines {
        let output = cluster.cli("produce t --binary").stdin([line, b"\n"].concat()).run().await;
        assert_eq!((output.success().as_str(), output.stderr.as_str()), ("", "Produced 1 record to t.\n"));
    }
    assert_eq!(values(&cluster).await, lines);
}
