use flotilla_proto::v1::{
    AlterTopicRequest, CreateTopicRequest, DeleteTopicRequest, DescribeTopicRequest, ListTopicsRequest, Reason, Topic,
};
use tonic::Code;

use super::{assert_refused, follower_of_events};
use crate::harness::{Cluster, Grpc, eventually};

fn creation(name: &str) -> CreateTopicRequest {
    CreateTopicRequest { name: name.into(), ..Default::default() }
}

fn alteration(name: &str) -> AlterTopicRequest {
    AlterTopicRequest { name: name.into(), ..Default::default() }
}

/// The value of a setting, and whether it is overridden.
fn setting<'a>(topic: &'a Topic, name: &str) -> (&'a str, bool) {
    let setting = topic.settings.iter().find(|setting| setting.name == name).unwrap();
    (&setting.value, setting.overridden)
}

async fn names(grpc: &Grpc) -> Vec<String> {
    let topics = grpc.admin().list_topics(ListTopicsRequest {}).await.unwrap().into_inner().topics;
    topics.into_iter().map(|topic| topic.name).collect()
}

#[tokio::test]
async fn every_node_describes_the_same_cluster() {
    let cluster = Cluster::start(3).await;
    let cluster_id = cluster.grpc(1).cluster().await.unwrap().cluster_id;
    let addresses: Vec<_> = cluster.ids().into_iter().map(|id| (id, cluster.address(id).to_string())).collect();

    for id in cluster.ids() {
        let seen = cluster.grpc(id).cluster().await.unwrap();
        assert_eq!((seen.node_id, &seen.cluster_id), (id, &cluster_id));
        assert!(seen.controller.is_some());
        assert_eq!(seen.nodes.into_iter().map(|node| (node.id, node.address)).collect::<Vec<_>>(), addresses);
    }
}

#[tokio::test]
async fn a_topic_created_through_any_node_is_known_to_all_at_once() {
    let cluster = Cluster::start(3).await;

    for through in cluster.ids() {
        let name = format!("through-{through}");
        cluster.grpc(through).admin().create_topic(creation(&name)).await.unwrap();
        for id in cluster.ids() {
            let topic = cluster.grpc(id).topic(&name).await.unwrap();
            assert_eq!((topic.partitions.len(), topic.replication_factor), (1, 3));
            assert_eq!(setting(&topic, "retention.ms"), ("604800000", false));
        }
    }
    assert_eq!(names(&cluster.any()).await, ["through-1", "through-2", "through-3"]);
}

#[tokio::test]
async fn a_bare_name_and_its_four_part_name_are_one_topic() {
    let (cluster, grpc) = follower_of_events().await;
    cluster.cli("tenant create acme").run().await.success();
    cluster.create_topic("acme/shop/checkout/events", 1).await;

    grpc.append("default/default/default/events", "at home").await.unwrap();
    grpc.append("acme/shop/checkout/events", "at acme").await.unwrap();

    assert_eq!(names(&grpc).await, ["acme/shop/checkout/events", "events"]);
    assert_eq!(grpc.read_values("events").await, ["at home"]);
    assert_eq!(grpc.read_values("acme/shop/checkout/events").await, ["at acme"]);
}

#[tokio::test]
async fn added_partitions_and_changed_settings_outlive_a_restart() {
    let (mut cluster, grpc) = follower_of_events().await;
    let set = [("retention.ms".into(), "1h".into()), ("retention.bytes".into(), "1GB".into())].into();
    let grow = AlterTopicRequest { partitions: Some(4), set, description: Some("All".into()), ..alteration("events") };
    let reset = AlterTopicRequest { reset: vec!["retention.bytes".into()], ..alteration("events") };
    grpc.admin().alter_topic(grow).await.unwrap();
    grpc.admin().alter_topic(reset).await.unwrap();

    cluster.restart_all().await;

    let topic = cluster.wait_settled("events").await;
    assert_eq!((topic.partitions.len(), topic.description.as_str()), (4, "All"));
    assert_eq!(setting(&topic, "retention.ms"), ("3600000", true));
    assert_eq!(setting(&topic, "retention.bytes"), ("-1", false));
}

#[tokio::test]
async fn a_description_can_include_what_each_partition_holds() {
    let (_cluster, grpc) = follower_of_events().await;
    grpc.append("events", vec![0; 10_000]).await.unwrap();

    let request = DescribeTopicRequest { name: "events".into(), with_extents: true };
    let topic = grpc.admin().describe_topic(request).await.unwrap().into_inner().topic.unwrap();

    let extent = topic.partitions[0].extent.unwrap();
    assert_eq!((extent.start_offset, extent.end_offset), (0, 1));
    assert!((10_000..11_000).contains(&extent.size_bytes), "{extent:?}");
}

#[tokio::test]
async fn a_topic_that_is_deleted_and_created_again_starts_empty() {
    let (cluster, grpc) = follower_of_events().await;
    let old = grpc.topic("events").await.unwrap();
    grpc.append("events", "old").await.unwrap();

    grpc.admin().delete_topic(DeleteTopicRequest { name: "events".into() }).await.unwrap();
    assert_refused(grpc.append("events", "late").await, Code::NotFound, Reason::UnknownTopic, "events");
    eventually("the other nodes forget it", async || names(&cluster.grpc(1)).await.is_empty()).await;
    let new = cluster.create_topic("events", 1).await;

    assert_ne!(new.id, old.id);
    assert_eq!(grpc.append("events", "new").await.unwrap(), 0);
    assert_eq!(grpc.read_values("events").await, ["new"]);
}

#[tokio::test]
async fn a_bad_creation_is_told_why_and_makes_nothing() {
    let (_cluster, grpc) = follower_of_events().await;
    let misspelled = CreateTopicRequest { settings: [("retension.ms".into(), "1".into())].into(), ..creation("new") };
    let replicated = |factor| CreateTopicRequest { replication_factor: Some(factor), ..creation("new") };
    let partitioned = |count| CreateTopicRequest { partitions: Some(count), ..creation("new") };

    for (request, code, reason, cause) in [
        (creation("no spaces"), Code::InvalidArgument, Reason::Invalid, "illegal topic name"),
        (creation("events"), Code::AlreadyExists, Reason::TopicExists, "events"),
        (misspelled, Code::InvalidArgument, Reason::Invalid, "did you mean retention.ms"),
        (replicated(4), Code::FailedPrecondition, Reason::NotEnoughNodes, "the cluster has 3"),
        (partitioned(0), Code::InvalidArgument, Reason::Invalid, "at least 1 partition"),
        (partitioned(u32::MAX), Code::ResourceExhausted, Reason::Limit, "limit"),
    ] {
        assert_refused(grpc.admin().create_topic(request).await, code, reason, cause);
    }
    assert_eq!(names(&grpc).await, ["events"]);
}

#[tokio::test]
async fn a_change_with_one_bad_part_changes_nothing() {
    let (_cluster, grpc) = follower_of_events().await;
    let set = [("retention.ms".into(), "1h".into()), ("retention.bytes".into(), "plenty".into())].into();

    let answer = grpc.admin().alter_topic(AlterTopicRequest { partitions: Some(2), set, ..alteration("events") }).await;

    assert_refused(answer, Code::InvalidArgument, Reason::Invalid, "plenty");
    let topic = grpc.topic("events").await.unwrap();
    assert_eq!((topic.partitions.len(), setting(&topic, "retention.ms")), (1, ("604800000", false)));
}
