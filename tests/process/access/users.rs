//! `flotilla user`.

use flotilla_proto::v1::{ConsumeRequest, records_client::RecordsClient};
use serde_json::Value;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::secured::{ADMIN, Secured};
use crate::harness::promptly;

#[tokio::test]
async fn a_tenant_admin_runs_a_team_with_only_their_own_folder() {
    let secured = Secured::start(1).await;
    secured.admin("tenant create acme").await;
    secured.add_user("boss", "acme/shop/checkout", &["admin --tenant acme"]).await;
    secured.add_user("deputy", "acme/ops/tools", &["admin --cluster"]).await;
    secured.add_user("outsider", "default/a/b", &[]).await;
    std::fs::remove_file(secured.path("tls/ca.key")).unwrap();

    for command in
        ["topic create orders", "user create ann --out ann", "acl grant ann write --topic acme/shop/checkout/*"]
    {
        secured.run("boss", command).await;
    }
    secured.cli("ann", "produce orders").stdin("tea\n").run().await.success();
    assert_eq!(secured.admin("consume acme/shop/checkout/orders --from-beginning --until-end").await, "tea\n");
    let users: Value = serde_json::from_str(&secured.run("boss", "user list --output json").await).unwrap();
    assert_eq!(Vec::from_iter(users.as_array().unwrap().iter().map(|it| &it["name"])), ["ann", "boss", "deputy"]);

    for command in [
        "user create eve --home default/a/b --out eve",
        "acl grant boss admin --cluster",
        "acl grant ann read --topic *",
        "acl grant ann read --topic acme/* --topic default/*",
        "user renew deputy --out eve",
        "user revoke deputy",
        "user renew outsider --out eve",
        "tenant alter acme --storage-quota 1TB",
    ] {
        secured.cli("boss", command).run().await.failure(1, &["user:boss is denied"]);
    }
    assert!(!secured.path("eve").exists());
    assert_eq!(secured.run("ann", "acl list").await.lines().count(), 2);
    secured.cli(ADMIN, "topic delete acme/shop/checkout/orders --yes").run().await.success();
    secured.cli(ADMIN, "tenant delete acme").run().await.failure(1, &["user"]);
}

#[tokio::test]
async fn revoking_a_user_ends_its_connections_on_every_node_for_good() {
    let mut secured = Secured::start(2).await;
    secured.admin("topic create orders").await;
    secured.add_user("ann", "default/default/default", &["read --tenant default"]).await;
    let (mut kafkas, mut watches) = (Vec::new(), Vec::new());
    for node in [1, 2] {
        let mut kafka = secured.kafka("ann", node).await;
        assert_eq!(kafka.topic("orders").await.error_code, 0);
        kafkas.push(kafka);
        // The health service checks no right, so only the end of the connection can end this call.
        let watch = HealthClient::new(secured.channel("ann", node)).watch(HealthCheckRequest::default()).await;
        let mut watch = watch.unwrap().into_inner();
        watch.message().await.unwrap();
        watches.push(watch);
    }
    let request = ConsumeRequest { topic: "orders".into(), ..Default::default() };
    let mut records = RecordsClient::new(secured.channel("ann", 2)).consume(request).await.unwrap().into_inner();

    secured.admin("user revoke ann").await;
    secured.cli(ADMIN, "produce orders").stdin("too late\n").run().await.success();

    promptly("the end of the stream", records.message()).await.unwrap_err();
    for (mut kafka, mut watch) in kafkas.into_iter().zip(watches) {
        assert_eq!(kafka.receive_frame().await, None);
        promptly("the end of the connection", watch.message()).await.unwrap_err();
    }
    secured.admin("user create ann --out namesake").await;
    secured.cluster.kill_all();
    let secured = secured.launch().await;
    secured.cli("ann", "catalog").run().await.failure(1, &["has been revoked"]);
    secured.cli("namesake", "topic describe orders").run().await.failure(1, &["user:ann is denied"]);
}

#[tokio::test]
async fn a_user_renews_itself_and_the_old_certificate_lasts_until_it_is_replaced() {
    let secured = Secured::start(1).await;
    secured.add_user("ann", "default/a/b", &["read --topic default/a/b/*"]).await;
    let settings = std::fs::read(secured.path("ann/client.properties")).unwrap();

    secured.run("ann", "user renew ann --out second").await;
    assert_eq!(secured.run("ann", "acl list").await, secured.run("second", "acl list").await);

    secured.admin("user renew ann --out ann --replace").await;
    secured.cli("second", "acl list").run().await.failure(1, &["has been revoked"]);
    assert!(secured.run("ann", "acl list").await.contains("default/a/b/*"));
    assert_eq!(std::fs::read(secured.path("ann/client.properties")).unwrap(), settings);
    secured.run("", "kafka-topics --list --command-config ann/client.properties").await;
}
