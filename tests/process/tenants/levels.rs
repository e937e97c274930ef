//! Tenants and what lies in them, their defaults and their naming conventions.

use serde_json::json;

use super::{json, names, quotas::LAST_BATCH, run};
use crate::{cli::assert_rows, harness::Cluster};

#[tokio::test]
async fn each_level_is_listed_and_described_and_outlives_a_restart() {
    let mut cluster = Cluster::start(1).await;
    run(&cluster, "topic create acme/shop/cart/orders").await.failure(1, &["`flotilla tenant create acme`"]);
    let created = run(&cluster, "tenant create acme --storage-quota 50GB --description Shop").await.success();
    assert_rows(&created, &["Created tenant acme.", "Quota 50 GB", "Available 50 GB"]);
    run(&cluster, "tenant create acme").await.failure(1, &["already exists"]);
    run(&cluster, "tenant create a/b").await.failure(1, &["illegal tenant name"]);
    for topic in ["shop/cart/orders", "shop/checkout/orders", "shop/checkout/refunds", "shopping/x/orders"] {
        run(&cluster, &format!("topic create acme/{topic} --retention-bytes {}", 1_000_000_000 - LAST_BATCH))
            .await
            .success();
    }
    cluster.any().append("acme/shop/cart/orders", "x".repeat(1000)).await.unwrap();
    cluster.kill(1);
    cluster.restart(1).await;
    cluster.wait_healthy().await;

    assert_eq!(names(&json(&cluster, "tenant list").await), ["acme", "default"]);
    assert_eq!(names(&json(&cluster, "tenant list acme").await), ["acme/shop", "acme/shopping"]);
    assert_eq!(names(&json(&cluster, "tenant list acme/shop/").await), ["acme/shop/cart", "acme/shop/checkout"]);
    assert_eq!(names(&json(&cluster, "tenant list acme/shop/cart").await), ["acme/shop/cart/orders"]);
    assert_eq!(names(&json(&cluster, "topic list acme/shop").await).len(), 3);

    let acme = json(&cluster, "tenant describe acme").await;
    let sizes = ["quota", "reserved", "available", "used"].map(|key| acme[format!("{key}_bytes")].as_u64().unwrap());
    assert_eq!(sizes[..3], [50_000_000_000, 4_000_000_000, 46_000_000_000]);
    assert!((1000..1200).contains(&sizes[3]), "{acme}");
    let checkout = run(&cluster, "tenant describe acme/shop/checkout").await.success();
    assert_rows(&checkout, &["Reserved 2 GB", "Used 0 B", "Available 46 GB", "acme/shop/checkout/refunds 1 1 GB 0 B"]);
    run(&cluster, "tenant describe acme/shed").await.failure(1, &["product acme/shed does not exist"]);
    run(&cluster, "tenant describe acme/shop/cart/orders").await.failure(2, &["flotilla topic describe"]);

    run(&cluster, "tenant delete acme").await.failure(1, &["delete its topics first"]);
    run(&cluster, "tenant delete default").await.failure(1, &["bare names"]);
    run(&cluster, "tenant create brief").await.success();
    run(&cluster, "tenant delete brief").await.success();
    run(&cluster, "tenant describe brief").await.failure(1, &["does not exist"]);
}

#[tokio::test]
async fn a_new_topic_takes_its_tenants_defaults_and_then_the_clusters() {
    let cluster = Cluster::start(1).await;
    for command in [
        "tenant create acme",
        "topic create old",
        "topic defaults --partitions 2 --retention 2d",
        "topic defaults --tenant acme --retention 1h --retention-bytes 1MB",
    ] {
        run(&cluster, command).await.success();
    }
    assert_rows(&run(&cluster, "topic create new").await.success(), &["Partitions 2", "Retention 2d (48h)"]);
    let in_acme = run(&cluster, "topic create acme/p/c/t").await.success();
    assert_rows(&in_acme, &["Partitions 2", "Retention 1h", "Reserves 2 MB over all replicas"]);
    assert_rows(&run(&cluster, "topic describe old").await.success(), &["Partitions 1", "Retention 7d (168h)"]);

    let reset = run(&cluster, "topic defaults --tenant acme --reset retention.ms").await.success();
    assert_rows(&reset, &["partitions 2 no", "retention.ms 2d no", "retention.bytes 1 MB yes"]);
    run(&cluster, "topic defaults --replication-factor 2").await.failure(1, &["the cluster has 1"]);
    run(&cluster, "topic defaults --config min.insync.replicas=2").await.failure(1, &["no write could ever succeed"]);
    assert_eq!(json(&cluster, "topic defaults").await["overridden"], json!(["partitions", "retention.ms"]));
}

#[tokio::test]
async fn a_name_that_breaks_the_convention_is_shown_one_that_keeps_it() {
    let cluster = Cluster::start(1).await;
    run(&cluster, "tenant create acme --naming-convention standard").await.success();
    for rule in ["standard", r"(raw|clean)-[a-z]+\.v\d"] {
        run(&cluster, &format!("tenant alter acme --naming-convention {rule}")).await.success();
        let refused = run(&cluster, "topic create acme/p/c/mail.orders.json").await;
        refused.failure(1, &["naming convention", "A valid example is"]);
        let example = refused.stderr.split_whitespace().last().unwrap();
        run(&cluster, &format!("topic create acme/p/c/{example}")).await.success();
    }
    run(&cluster, "topic alter acme/p/c/tracking.orders.json --retention 1d").await.success();
    run(&cluster, "tenant alter acme --naming-convention (").await.failure(2, &["unclosed group"]);
    run(&cluster, "tenant alter acme --naming-convention none").await.success();
    run(&cluster, "topic create acme/p/c/anything").await.success();
}
