//! Listing, describing and deleting, with stock admin clients.

use flotilla_proto::v1::{ListGroupsRequest, groups_client::GroupsClient};

use super::{
    PARTITIONS, describe,
    member::{Member, wait_for_shares},
};
use crate::harness::{Cluster, python};

#[tokio::test]
async fn admin_clients_manage_groups_and_what_they_delete_stays_deleted() {
    let mut cluster = Cluster::start(3).await;
    cluster.create_topic("events", PARTITIONS).await;
    let groups = ["eager", "kip-848"].map(|client| (client, [Member::start(&cluster, client)]));
    for (group, members) in &groups {
        wait_for_shares(&cluster, group, members, &[3]).await;
    }

    python().args(["tests/python/kafka_group_admin.py", &cluster.bootstrap()]).run().await.success();

    drop(groups);
    cluster.restart_all().await;
    let listed = GroupsClient::new(cluster.any().channel()).list_groups(ListGroupsRequest {}).await.unwrap();
    assert_eq!(Vec::from_iter(listed.get_ref().groups.iter().map(|it| &it.name)), ["eager", "kept", "kip-848"]);
    let kept = describe(&cluster, "kept").await.partitions;
    assert_eq!(
        Vec::from_iter(kept.iter().map(|it| (&*it.topic, it.partition, it.committed))),
        [("events", 1, Some(8))]
    );
}
