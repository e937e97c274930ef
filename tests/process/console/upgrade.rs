//! What the console and the metrics show of an upgrade.

use super::{assert_has, browser::Browser, console, http::get, http_flag, run};
use crate::{formats, harness::Cluster};

#[tokio::test]
async fn a_waiting_upgrade_is_shown_until_the_level_is_raised() {
    let cluster = Cluster::plan(3);
    let flag = http_flag(&cluster);
    let cluster = formats::first_release(cluster.with_flags(&flag)).await;
    let (url, browser) = (console(&cluster, 1).await, Browser::start().await);
    let metrics = async || get(&format!("{url}/metrics")).expect(200).await;
    browser.open(&url).await;
    browser.sees("#nodes", &["Feature level 1", "Upgrade waiting", "flotilla cluster upgrade"]).await;
    browser.sees("#node-2", &[env!("CARGO_PKG_VERSION")]).await;
    assert_has(&metrics().await, &["\nflotilla_feature_level 1\n", "\nflotilla_upgrade_waiting 1\n"]);

    run(&cluster, "cluster upgrade --yes", "").await;
    browser.sees("#level", &["Feature level 2"]).await;
    assert_eq!(browser.texts("#upgrade").await, [""; 0]);
    assert_has(&metrics().await, &["\nflotilla_feature_level 2\n", "\nflotilla_upgrade_waiting 0\n"]);
    browser.finish().await;
}
