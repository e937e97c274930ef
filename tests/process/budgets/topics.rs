//! The work of creating and deleting a topic, counted among few topics and among many.

use flotilla_proto::v1::DeleteTopicRequest;
use futures::future::join_all;

use super::{create_topics, metric, plan};
use crate::harness::{Cluster, eventually};

async fn delete(cluster: &Cluster, name: &str) {
    cluster.any().admin().delete_topic(DeleteTopicRequest { name: name.into() }).await.unwrap();
}

/// The topics that the node looks at, and the bytes that it writes, to create one topic and delete it. Each is the least
/// of several tries, since a periodic checkpoint may fall into any one.
async fn cost_of_a_topic(cluster: &Cluster) -> (u64, u64) {
    let work =
        async || (metric(cluster, "reconciled_topics_total").await, metric(cluster, "written_bytes_total").await);
    let mut least = (u64::MAX, u64::MAX);
    for _ in 0..8 {
        let before = work().await;
        cluster.create_topic("passing", 1).await;
        delete(cluster, "passing").await;
        let after = work().await;
        least = (least.0.min(after.0 - before.0), least.1.min(after.1 - before.1));
    }
    least
}

#[tokio::test]
async fn a_topic_costs_the_same_among_40_and_among_4000() {
    let cluster = plan(1).launch().await;
    create_topics(&cluster, 0..40).await;
    let among_few = cost_of_a_topic(&cluster).await;
    create_topics(&cluster, 40..3999).await;
    let among_many = cost_of_a_topic(&cluster).await;

    println!("topics looked at and bytes written: {among_few:?} and {among_many:?}");
    assert_eq!((among_few.0, among_many.0), (1, 1));
    assert!(among_many.1 < 2 * among_few.1, "{} bytes against {}", among_many.1, among_few.1);

    // Deletions beside a creation give the node no more topics to look at, and so hold nothing up.
    let before = metric(&cluster, "reconciled_topics_total").await;
    let deletions = join_all((0..40).map(async |number| delete(&cluster, &format!("topic-{number}")).await));
    tokio::join!(deletions, cluster.create_topic("new", 1));
    assert_eq!(metric(&cluster, "reconciled_topics_total").await - before, 1);
    assert_eq!(cluster.any().append("new", "first").await.unwrap(), 0);
}

#[tokio::test]
async fn a_restart_from_an_older_checkpoint_does_not_make_a_deleted_replica_again() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("doomed", 50).await;
    // A clean stop leaves a checkpoint that has the topic.
    cluster.terminate(1).await;
    cluster.restart(1).await;
    cluster.wait_healthy().await;
    delete(&cluster, "doomed").await;
    cluster.kill_all();

    // Alone, the node cannot learn that the deletion was committed.
    for _ in 0..2 {
        cluster.kill(1);
        cluster.spawn(1);
        eventually("it has tried to join", async || cluster.log(1).contains("waiting to join the cluster")).await;
        let controller_and_coordinators = "replicas=13 ";
        assert!(cluster.log(1).contains(controller_and_coordinators), "{}", cluster.log(1));
    }
    cluster.restart_all().await;
    cluster.create_topic("doomed", 1).await;
    assert_eq!(cluster.any().append("doomed", "anew").await.unwrap(), 0);
}
