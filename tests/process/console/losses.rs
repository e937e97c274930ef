//! The console says what a change would delete before it makes it.

use super::{
    assert_has, console,
    http::{get, submit},
    run, start,
};

#[tokio::test]
async fn a_form_counts_what_would_go_and_refuses_an_ambiguous_amount() {
    let cluster = start(1).await;
    let id = cluster.create_topic("t", 1).await.id;
    run(&cluster, "produce t", "a\nb\n").await;
    let url = console(&cluster, 1).await;
    let edit =
        async |field: &str| submit(&format!("{url}/topics/edit?topic=t"), &format!("id={id}&{field}")).send().await;

    assert_has(&edit("cleanup.policy=compact").await.body, &["have no key, which deletes 2 records at once"]);
    assert_has(&edit("retention.ms=6M").await.body, &["6 minutes or 6 months"]);
    assert_has(&edit("retention.bytes=1.500MB").await.body, &["ambiguous"]);
    assert_has(&get(&format!("{url}/topics/delete?topic=t")).expect(200).await, &["with its 2 records"]);
    assert_eq!(cluster.any().read_values("t").await, ["a", "b"]);
}
