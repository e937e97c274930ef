//! The bugs that seeds have found. `scripts/simulate-mutants` puts each back, and expects its scenario to fail.

use flotilla_checker::{
    record::TOPIC,
    wait::{eventually, throughout},
};
use flotilla_client::{Client, GroupOptions, Message};
use flotilla_proto::v1::Partition;
use tokio::time::{sleep, timeout};

use super::{client_of, ms};
use crate::{
    cluster::{Shape, perform},
    workloads::{create, read_all},
    world::{self, CLIENTS, Condition, impose},
};

/// A node held a consumer's join while it was cut off, and passed it on after the consumer had subscribed elsewhere. The
/// group took it for a later consumer with the same id, and ended the true one for good.
pub async fn a_subscription_that_was_given_up_arrives_late() {
    perform(Shape::of(3), async |cluster| {
        let client = client_of(1).await;
        client.describe_topic(TOPIC).await.unwrap();
        let isolated = [2, 3].map(|peer| [Condition::Cut(1, peer), Condition::Cut(peer, 1)].map(impose));
        sleep(ms(2000)).await;
        let (consumer, _unheard) = tokio::join!(client.subscribe(TOPIC, "late", GroupOptions::default()), async {
            sleep(ms(500)).await;
            [Condition::Cut(1, CLIENTS), Condition::Cut(CLIENTS, 1)].map(impose)
        });
        drop(isolated);
        let mut consumer = consumer.unwrap();
        let reading = async { while consumer.next().await.unwrap().is_some() {} };
        timeout(ms(8000), reading).await.expect_err("the subscription has ended");
        cluster.stage.say("the consumer has kept its place");
    })
    .await;
}

/// A replica had yet to compact when the leader ordered a tombstone's end. It took over, showed a reader the old value,
/// and then removed that and the tombstone in one pass, so the reader never learned of the deletion.
pub async fn a_replica_that_compacts_late_takes_over() {
    perform(Shape::of(3), async |cluster| {
        let (stage, client) = (&cluster.stage, &cluster.stage.client);
        let settings = [("cleanup.policy", "compact"), ("delete.retention.ms", "5000")];
        let producer = create(stage, "table", 1, &settings).await;
        let (value, mut tombstone) = (Message::new("old").key("key"), Message::new("").key("key"));
        tombstone.value = None;
        for message in [value, tombstone] {
            producer.send(message).await.unwrap().await.unwrap();
        }
        let offsets = async || Vec::from_iter(read_all(stage, "table").await.iter().map(|it| it.offset));

        let late = only_partition(client, "table").await.replicas[0];
        let full = impose(Condition::FreeSpace(late, 0));
        client.set_maintenance(late, true).await.unwrap();
        eventually("the others have removed the value and the tombstone", async || offsets().await.is_empty()).await;
        client.set_maintenance(late, false).await.unwrap();
        eventually("the late replica shows the value", async || offsets().await == [0, 1]).await;

        drop(full);
        let compacting = eventually("it has compacted", async || offsets().await != [0, 1]);
        timeout(ms(30_000), compacting).await.expect("a short failure has put compaction off for long");
        throughout(ms(4000), async || assert_eq!(offsets().await, [1], "violation DeletedEarly: the tombstone")).await;
        eventually("the tombstone has had its time", async || offsets().await.is_empty()).await;
    })
    .await;
}

/// The second in line began its own campaign while its vote for the first was on its way to the disk. The first granted
/// that pre-vote, and was deposed as soon as it had won.
pub async fn a_voter_campaigns_while_it_stores_its_vote() {
    perform(Shape::of(3), async |cluster| {
        create(&cluster.stage, "quiet", 1, &[]).await;
        let replicas = only_partition(&cluster.stage.client, "quiet").await.replicas;
        let [leader, first, second] = replicas[..].try_into().unwrap();
        let witness = client_of(first).await;
        let partition = async || only_partition(&witness, "quiet").await;
        // With one of these the vote arrives just before the second's head start is over.
        for lag_ms in [40, 55, 70] {
            eventually("the preferred replica leads", async || partition().await.leader == Some(leader)).await;
            sleep(ms(3000)).await;
            let epoch = partition().await.leader_epoch;
            let _down = cluster.node(leader).kill();
            // A vote waits behind several of the workloads' syncs, and must still be back before its candidate gives up.
            let _slow = [Condition::Lag(first, second, ms(lag_ms)), Condition::SlowDisk(second, ms(30))].map(impose);
            eventually("another leads", async || partition().await.leader.is_some_and(|it| it != leader)).await;
            sleep(ms(2000)).await;
            assert_eq!(partition().await.leader_epoch, epoch + 1, "the failover has taken more than one election");
        }
    })
    .await;
}

/// A new replica took its first vote for a candidacy of its own, and refused every pre-vote for 500 ms.
pub async fn a_new_topic_gets_its_leader_at_once() {
    perform(Shape::of(3), async |cluster| {
        // The controller and the coordinators begin with a pre-vote, one after the other.
        assert!(cluster.founded < ms(2000), "the first logs have waited for their leaders: {:?}", cluster.founded);
        let mut times = Vec::new();
        for name in ["one", "two", "three", "four", "five"] {
            let began = world::now();
            // A new partition is claimed asleep, so its first election comes with its first write.
            let producer = create(&cluster.stage, name, 1, &[]).await;
            producer.send(Message::new("first")).await.unwrap().await.unwrap();
            times.push(world::now() - began);
        }
        assert!(times.iter().any(|time| *time < ms(500)), "new topics have waited for their leaders: {times:?}");
    })
    .await;
}

/// A log was deleted while it waited for its turn to be moved to a segment. The mover then missed its entries, took that
/// for damage to the tail, and stopped the node.
pub async fn a_topic_is_deleted_while_it_leaves_the_tail() {
    perform(Shape::of(3), async |cluster| {
        let producer = create(&cluster.stage, "doomed", 24, &[("write.buffer.size", "64KiB")]).await;
        let _slow = impose(Condition::SlowDisk(2, ms(200)));
        for partition in 0..24 {
            drop(producer.send(Message::new("x".repeat(4000)).partition(partition)).await.unwrap());
        }
        producer.flush().await.unwrap();
        cluster.stage.client.delete_topic("doomed").await.unwrap();
        // A node that stops by itself fails the run.
        sleep(ms(10_000)).await;
    })
    .await;
}

pub async fn only_partition(client: &Client, topic: &str) -> Partition {
    client.describe_topic(topic).await.unwrap().partitions.remove(0)
}
