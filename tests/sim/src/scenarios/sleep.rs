//! Partitions whose replicas are asleep when something happens.

use flotilla_checker::wait::eventually;
use flotilla_client::Message;
use flotilla_proto::v1::{ListOffsetsRequest, records_client::RecordsClient};
use tokio::time::sleep;

use super::{bugs::only_partition, client_of, ms};
use crate::{
    cluster::{Shape, perform},
    workloads::create,
    world::{self, Condition, impose},
};

/// When it thaws it still has its claim, and a question is waiting that it could answer from memory.
pub async fn a_sleeping_leader_is_replaced_while_it_is_frozen() {
    perform(Shape::of(3), async |cluster| {
        let producer = create(&cluster.stage, "quiet", 1, &[]).await;
        producer.send(Message::new("first")).await.unwrap().await.unwrap();
        let leader = only_partition(&cluster.stage.client, "quiet").await.leader.unwrap();
        let (witness, records) = (client_of(leader % 3 + 1).await, RecordsClient::new(cluster.stage.channel(leader)));
        let end = async || {
            let request = ListOffsetsRequest { topic: "quiet".into(), ..Default::default() };
            records.clone().list_offsets(request).await.unwrap().get_ref().offsets[0].end_offset
        };
        sleep(ms(2000)).await;
        assert_eq!(end().await, 1);

        let frozen = impose(Condition::Frozen(leader));
        let is_replaced = async || only_partition(&witness, "quiet").await.leader.is_some_and(|it| it != leader);
        eventually("another leads", is_replaced).await;
        producer.send(Message::new("second")).await.unwrap().await.unwrap();
        // So that it cannot learn of its successor before it has read the question.
        let _lag = [1, 2, 3].map(|node| impose(Condition::Lag(node, leader, ms(100))));
        let thaw = async {
            sleep(ms(100)).await;
            drop(frozen);
        };
        assert_eq!(tokio::join!(end(), thaw).0, 2, "violation EndWentBack: the former leader has answered");
    })
    .await;
}

/// The disks are slow, so that the elections of the idle partitions take seconds.
pub async fn a_partition_that_is_written_to_gets_its_leader_ahead_of_idle_ones() {
    perform(Shape::of(3), async |cluster| {
        let (producer, witness) = (create(&cluster.stage, "idle", 900, &[]).await, client_of(2).await);
        let leaderless = async || {
            let partitions = witness.describe_topic("idle").await.unwrap().partitions;
            Vec::from_iter(partitions.iter().filter(|it| it.leader.is_none()).map(|it| it.partition))
        };
        eventually("all have leaders", async || leaderless().await.is_empty()).await;
        let _slow = [2, 3].map(|node| impose(Condition::SlowDisk(node, ms(50))));
        let _down = cluster.node(1).kill();
        sleep(ms(100)).await;

        let (began, waiting) = (world::now(), leaderless().await);
        for partition in [waiting[0], waiting[waiting.len() / 2], waiting[waiting.len() - 1]] {
            drop(producer.send(Message::new("wanted").partition(partition)).await.unwrap());
        }
        producer.flush().await.unwrap();
        let took = world::now() - began;
        assert!(!leaderless().await.is_empty(), "the writes have waited {took:?}, for every other election");
        eventually("all have leaders again", async || leaderless().await.is_empty()).await;
    })
    .await;
}
