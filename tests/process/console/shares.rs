//! Tenants' shares, on their page and in the metrics.

use super::{
    console,
    http::{get, submit},
    run, start,
};

#[tokio::test]
async fn a_share_is_changed_on_its_page_and_shows_in_the_metrics() {
    let cluster = start(1).await;
    let url = console(&cluster, 1).await;
    run(&cluster, "tenant create red", "").await;
    let page = format!("{url}/storage/shares");
    assert!(get(&page).expect(200).await.contains("0 of 5,000"));
    assert!(submit(&page, "tenant=red&share=half").expect(400).await.contains("is not a share"));

    submit(&page, "tenant=red&share=1%25").expect(303).await;
    run(&cluster, "topic create red/a/b/wide --partitions 3", "").await;
    assert!(get(&page).expect(200).await.contains("3 of 1,000"));
    let metrics = get(&format!("{url}/metrics")).expect(200).await;
    for line in [
        r#"flotilla_tenant_share_percent{tenant="red"} 1"#,
        r#"flotilla_tenant_partitions{tenant="red"} 3"#,
        r#"flotilla_tenants_near_share{limit="partitions"} 0"#,
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} is not in {metrics}");
    }
}
