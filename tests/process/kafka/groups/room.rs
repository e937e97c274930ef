//! A coordinator that fills up. All the groups here have the same one.

use flotilla_base::limits::{COORDINATORS, MAX_COMMIT_METADATA_BYTES};
use flotilla_record::partition_for_key;
use kafka_protocol::messages::{
    DeleteRecordsRequest,
    delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic},
};

use super::{
    fill,
    plain::{DIRECT_JOIN, commit, join, outsider},
};
use crate::{
    console::{attention::assert_needs_attention, console, http::get, http_flag, monitoring::total},
    harness::{Cluster, eventually},
    kafka::{requests::name, wire::Kafka},
};

const PARTITIONS: i32 = 40;
const LOAD_IN_PROGRESS: i16 = 14;

async fn start() -> (Cluster, Kafka) {
    let cluster = Cluster::plan(1);
    let flag = http_flag(&cluster);
    let cluster = cluster.with_flags(&flag).launch().await;
    cluster.create_topic("events", PARTITIONS as u32).await;
    let kafka = Kafka::to(&cluster, 1).await;
    (cluster, kafka)
}

fn groups_of(tenant: &str) -> impl Iterator<Item = String> {
    let names = (0..).map(move |number| format!("{tenant}/a/b/pod-{number}"));
    names.filter(|name| partition_for_key(name.as_bytes(), COORDINATORS as u32) == 0)
}

/// Commits offset 0 of every partition for one new group after another. Returns the first to be refused, and its code.
async fn crowd(kafka: &mut Kafka, groups: impl Iterator<Item = String>) -> (String, i16) {
    let offsets = Vec::from_iter((0..PARTITIONS).map(|partition| (partition, 0)));
    for group in groups.take(1000) {
        let mut request = commit(&group, &outsider(), &offsets);
        for partition in &mut request.topics[0].partitions {
            partition.committed_metadata = Some("x".repeat(MAX_COMMIT_METADATA_BYTES).into());
        }
        if let code @ 1.. = kafka.commit(&request).await[0] {
            return (group, code);
        }
    }
    panic!("no group was refused");
}

async fn logs(cluster: &Cluster, phrase: &str) {
    eventually(&format!("the node logs {phrase:?}"), async || cluster.log(1).contains(phrase)).await;
}

#[tokio::test]
async fn a_full_coordinator_says_so_and_expires_only_the_groups_that_the_log_has_left_behind() {
    let (cluster, mut kafka) = start().await;
    fill(&cluster, "events", PARTITIONS as u32, 2).await;
    let mut groups = groups_of("default");
    let [reading, joined, first_pod] = [(); 3].map(|()| groups.next().unwrap());
    assert_eq!(kafka.commit(&commit(&reading, &outsider(), &[(0, 0), (1, 1)])).await, [0, 0]);
    assert_eq!(kafka.commit(&commit(&first_pod, &outsider(), &[(0, 0)])).await, [0]);
    let seat = kafka.found_group(&joined).await;

    let (refused, code) = crowd(&mut kafka, groups).await;

    assert_eq!(code, LOAD_IN_PROGRESS);
    assert_eq!(kafka.call(&join(&refused), DIRECT_JOIN).await.error_code, LOAD_IN_PROGRESS);
    assert_eq!(kafka.commit(&commit(&joined, &seat, &[(0, 0)])).await, [0]);
    assert_eq!(kafka.commit(&commit(&reading, &outsider(), &[(1, 1), (2, 0)])).await, [0, LOAD_IN_PROGRESS]);
    logs(&cluster, "new groups are refused").await;
    assert_eq!(total(&cluster, r#"coordinator_used_percent{table="positions"}"#).await, 100.0);
    assert_needs_attention(&cluster, 1, "groups", &["new groups are refused"]).await;
    let page = get(&format!("{}/groups", console(&cluster, 1).await)).expect(200).await;
    assert!(page.contains("new groups are refused"));

    let first_record = |number| DeleteRecordsPartition::default().with_partition_index(number).with_offset(1);
    let topic = DeleteRecordsTopic::default().with_name(name("events"));
    let topic = topic.with_partitions((0..PARTITIONS).map(first_record).collect());
    kafka.call(&DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(30_000), 2).await;

    eventually("there is room", async || kafka.commit(&commit(&refused, &outsider(), &[(0, 1)])).await == [0]).await;
    assert_eq!(kafka.committed(&reading).await, Ok(vec![0, 1, -1]));
    assert_eq!(kafka.committed(&joined).await, Ok(vec![0, -1, -1]));
    assert_eq!(kafka.committed(&first_pod).await, Ok(vec![-1, -1, -1]));
    logs(&cluster, &format!("expired group {first_pod:?}")).await;
    assert!(total(&cluster, "expired_groups_total").await > 0.0);
}

#[tokio::test]
async fn a_tenant_that_has_used_its_share_of_a_coordinator_leaves_room_for_the_others() {
    let (cluster, mut kafka) = start().await;
    for tenant in ["red", "blue"] {
        cluster.cli(&format!("tenant create {tenant}")).run().await.success();
    }
    let (mut reds, mut blues) = (groups_of("red"), groups_of("blue"));

    let mut heavy = join(&reds.next().unwrap());
    heavy.protocols[0].metadata = vec![0; 7 << 20].into();
    let joined = kafka.call(&heavy, DIRECT_JOIN).await;
    assert_eq!(kafka.call(&join(&reds.next().unwrap()), DIRECT_JOIN).await.error_code, LOAD_IN_PROGRESS);
    let (refused, _) = crowd(&mut kafka, reds).await;

    let blue = blues.next().unwrap();
    let seat = kafka.found_group(&blue).await;
    assert_eq!((joined.error_code, kafka.commit(&commit(&blue, &seat, &[(0, 0)])).await), (0, vec![0]));
    let reset = cluster.cli(&format!("group reset {refused} --topic events --to earliest")).run().await;
    reset.failure(1, &["tenant red", "its share", "--share"]);
    logs(&cluster, "tenant red uses").await;
}
