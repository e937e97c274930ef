//! Tenants, with their quotas, defaults and naming conventions.

use crate::{access::secured::ADMIN, formats::nodes::Nodes};

pub async fn write_early(nodes: &Nodes) {
    nodes
        .administer(&[
            "tenant create acme --storage-quota 1GB --naming-convention standard --description Shop",
            "topic defaults --tenant acme --partitions 2 --retention-bytes 10MB",
            "topic create acme/shop/checkout/tracking.orders.json --description Orders",
            "topic create acme/shop/checkout/etl.totals.json",
            "topic create acme/shop/checkout/logging.failures.json --partitions 1 --replication-factor 2",
            "tenant create closed",
        ])
        .await;
}

pub async fn write_late(nodes: &Nodes) {
    tokio::join!(
        nodes.administer(&[
            "tenant create globex --storage-quota 100MB --naming-convention (raw|clean)-[a-z]+",
            "topic create globex/lab/probe/raw-readings --retention-bytes 5MB",
        ]),
        nodes.administer(&["topic defaults --tenant acme --retention-bytes 20MB", "tenant delete closed"]),
    );
}

pub async fn write_on(nodes: &Nodes) {
    for (topic, refusal) in [
        ("acme/shop/checkout/misnamed", "naming convention"),
        ("globex/lab/probe/misnamed", "naming convention"),
        // It would fit the quota if the tenant's other topics reserved nothing.
        ("acme/shop/checkout/db.large.json --retention-bytes 150MB", "quota"),
    ] {
        nodes.cli(ADMIN, &format!("topic create {topic}")).run().await.failure(1, &[refusal]);
    }
    let created = nodes.json("topic create acme/shop/checkout/db.small.json").await;
    assert_eq!(created["reserved_bytes"], 120_000_000, "a new topic did not get its tenant's defaults");
    assert_eq!(created["settings"]["retention.ms"], "-1", "a new topic did not get the cluster's defaults");
}
