//! A stock client that consumes, transforms and produces. `tests/python/kafka_transform.py` describes it.

use super::{FIRST, SECOND, THIRD, To, start};
use crate::harness::{Cli, Cluster, Running, eventually, python};

const RECORDS_IN_A_PARTITION: i64 = 20;

fn transformer(cluster: &Cluster, group_protocol: &str, transactions: &str) -> Cli {
    python().args(["tests/python/kafka_transform.py", &cluster.bootstrap(), group_protocol, transactions])
}

async fn transforms_each_record_once(group_protocol: &str) {
    let (mut cluster, mut client) = start(3).await;
    cluster.create_topic("shouts", 3).await;
    let words = || (0..RECORDS_IN_A_PARTITION).map(|number| format!("word-{number}"));
    for place in [FIRST, SECOND, THIRD] {
        for word in words() {
            client.append(place, &word).await;
        }
    }

    // The first instance leaves its third transaction open, and the second has to go on without a node.
    transformer(&cluster, group_protocol, "3").run().await.success();
    let mut second = Running::start(transformer(&cluster, group_protocol, "1000"));
    second.prints("committed").await;
    cluster.kill(client.node_for(To::Coordinator("shouter")).await);

    for place @ (_, number) in [FIRST, SECOND, THIRD] {
        let is_done = async || client.position(place).await == Ok(RECORDS_IN_A_PARTITION);
        eventually("the partition has been transformed", is_done).await;
        client.wait_until_stable(("shouts", number)).await;
        assert_eq!(client.read(("shouts", number)).await, Vec::from_iter(words().map(|word| word.to_uppercase())));
    }
    let kcat =
        Cli::new("kcat").args(["-b", &cluster.bootstrap()]).words("-C -t shouts -e -X isolation.level=read_committed");
    assert_eq!(kcat.run().await.success().lines().count() as i64, 3 * RECORDS_IN_A_PARTITION);
}

#[tokio::test]
async fn librdkafka_transforms_each_record_once_in_a_classic_group() {
    transforms_each_record_once("classic").await;
}

#[tokio::test]
async fn librdkafka_transforms_each_record_once_in_a_kip_848_group() {
    transforms_each_record_once("consumer").await;
}
