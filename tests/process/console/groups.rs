//! A group's members and lag, and resetting it.

use super::{browser::Browser, console, run, start};
use crate::harness::eventually;

const GROUP: &str = "<b>bill&ing?#</b>";

#[tokio::test]
async fn lag_is_shown_now_and_over_time_and_a_group_is_reset() {
    let cluster = start(3).await;
    cluster.create_topic("orders", 2).await;
    run(&cluster, "produce orders --partition 1", "a\nb\nc\n").await;
    let mut member = cluster.cli(&format!("consume orders --from-beginning --group {GROUP}")).spawn();
    // It commits only what is read.
    let mut printed = member.stdout.take().unwrap();
    tokio::spawn(async move { tokio::io::copy(&mut printed, &mut tokio::io::sink()).await });
    let browser = Browser::start().await;
    browser.open(&format!("{}/groups", console(&cluster, 1).await)).await;
    browser.sees("#groups", &[GROUP, "Stable", "balanced"]).await;
    browser.follow(GROUP).await;
    assert_eq!(browser.texts("#members td.number").await, ["2"]);
    let committed = async || browser.texts("#partitions tbody tr:last-child .number").await;
    eventually("the member commits", async || committed().await == ["1", "3", "3"]).await;

    browser.go("#reset").await;
    browser.go("#preview").await;
    browser.sees("main > [role=alert]", &["member"]).await;
    member.kill().await.unwrap();
    browser.follow(GROUP).await;
    browser.sees("#members", &["No members"]).await;
    run(&cluster, "produce orders --partition 1", "d\ne\n").await;
    browser.sees("#lag", &["2"]).await;
    assert_eq!(browser.texts("#partitions .gauge").await, ["0", "2"]);

    // One node coordinates the group, and all of them show its past.
    for node in cluster.ids() {
        browser.open(&format!("{}/groups", console(&cluster, node).await)).await;
        assert_eq!(browser.texts("#groups td.number").await, ["0", "2"]);
        browser.follow(GROUP).await;
        browser.sees("#history .key strong", &["2"]).await;
    }

    browser.go("#reset").await;
    browser.fill("partition", "1").await;
    browser.choose("to", "offset").await;
    browser.fill("at", "1").await;
    browser.go("#preview").await;
    browser.sees("form[method=post]", &["Reads 2 again"]).await;
    browser.go("#submit").await;
    browser.sees("main", &["have been reset"]).await;
    assert_eq!(run(&cluster, &format!("consume orders --until-end --group {GROUP}"), "").await, "b\nc\nd\ne\n");
    browser.finish().await;
}
