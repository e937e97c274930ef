//! What a retired topic has to do with the topic that it came from.

use super::{force, run, write_to};
use crate::{
    access::secured::{ADMIN, Secured},
    cli::assert_rows,
    harness::{Cluster, eventually},
};

#[tokio::test]
async fn retired_records_follow_the_topics_retention_and_a_reader_is_told_of_them() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("t", 2).await;
    write_to(&cluster, 1, "old").await.unwrap();
    force(&cluster, 1).await;

    run(&cluster, "topic alter t --retention forever").await.success();
    assert_rows(&run(&cluster, "topic describe t.retired-1").await.success(), &["Retention forever"]);
    run(&cluster, "consume t --from-beginning --until-end").await.failure(0, &["are in topic t.retired-1"]);
    assert_rows(&run(&cluster, "topic describe t").await.success(), &["Retired topics t.retired-1"]);

    run(&cluster, "topic alter t --retention 1ms").await.success();
    eventually("they expire", async || cluster.any().offsets("t.retired-1").await.is_ok_and(|it| it == (1, 1))).await;
}

#[tokio::test]
async fn a_later_topic_of_the_same_name_gives_no_way_to_the_retired_records() {
    let secured = Secured::start(1).await;
    secured.admin("topic create t --partitions 2").await;
    secured.cli(ADMIN, "produce t --partition 1").stdin("secret\n").run().await.success();
    for command in ["topic shrink t --partitions 1", "topic delete t --yes", "topic create t"] {
        secured.admin(command).await;
    }
    secured.add_user("ann", "default/default/default", &["read --topic default/default/default/t"]).await;

    secured.cli("ann", "consume t.retired-1 --until-end").run().await.failure(1, &["denied"]);
    secured.cli(ADMIN, "topic describe t.retired-1").run().await.failure(1, &["does not exist"]);
}

#[tokio::test]
async fn a_trim_by_time_and_a_deletion_reach_the_retired_records_and_name_them() {
    let cluster = Cluster::start(1).await;
    cluster.create_topic("t", 3).await;
    let old = r#"{"value": "old", "timestamp": 1700000000000}"#;
    cluster.cli("produce t --partition 2 --format json").stdin(old).run().await.success();
    write_to(&cluster, 2, "new").await.unwrap();
    force(&cluster, 2).await;

    assert_rows(&run(&cluster, "topic trim t --before 1h").await.success(), &["0 of t.retired-1 1 1"]);
    assert_eq!(cluster.any().offsets("t.retired-1").await.unwrap(), (1, 2));
    run(&cluster, "topic delete t --yes").await.failure(0, &["t.retired-1", "which was retired from t"]);
}
