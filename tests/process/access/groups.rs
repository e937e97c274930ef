//! What `read` on a tenant or on the cluster allows in the groups of others.

use super::secured::{ADMIN, Secured};
use crate::kafka::{
    groups::plain::{DIRECT_JOIN, beat, commit, join, outsider},
    requests::name,
};

const TOPIC: &str = "red/shop/web/orders";
const GROUP: &str = "red/shop/web/billing";
const GROUP_DENIED: i16 = 30;

#[tokio::test]
async fn an_outsider_who_reads_a_tenant_only_describes_its_groups() {
    let secured = Secured::start(1).await;
    for command in ["tenant create red", "tenant create blue", &format!("topic create {TOPIC}")] {
        secured.admin(command).await;
    }
    secured.cli(ADMIN, &format!("produce {TOPIC}")).stdin("tea\n").run().await.success();
    secured.admin(&format!("group reset {GROUP} --topic {TOPIC} --to earliest")).await;
    secured.add_user("clerk", "red/shop/web", &["read --tenant red"]).await;
    secured.add_user("guest", "blue/a/b", &["read --tenant red", "read --group blue/a/b/*"]).await;
    secured.add_user("auditor", "blue/c/d", &["read --cluster"]).await;
    secured.add_user("analyst", "red/reports/daily", &["read --tenant red"]).await;

    for who in ["guest", "auditor", "analyst"] {
        assert!(secured.run(who, &format!("group describe {GROUP}")).await.contains("orders"));
        for command in [
            format!("group reset {GROUP} --topic {TOPIC} --to latest"),
            format!("group reset {GROUP}-to-be --topic {TOPIC} --to latest"),
            format!("consume {TOPIC} --group {GROUP} --until-end"),
        ] {
            secured.cli(who, &command).run().await.failure(1, &["denied", "only describe", "--group NAME"]);
        }
        secured.cli(who, &format!("group delete {GROUP}")).run().await.failure(1, &["denied"]);

        let (mut kafka, mut committing) = (secured.kafka(who, 1).await, commit(GROUP, &outsider(), &[(0, 1)]));
        committing.topics[0].name = name(TOPIC);
        assert_eq!(kafka.call(&committing, 9).await.topics[0].partitions[0].error_code, GROUP_DENIED);
        assert_eq!(kafka.call(&join(GROUP), DIRECT_JOIN).await.error_code, GROUP_DENIED);
        assert_eq!(kafka.call(&beat(GROUP, &("member".into(), 0)), 1).await.error_code, GROUP_DENIED);

        assert_eq!(secured.run(who, &format!("consume {TOPIC} --group own --until-end")).await, "tea\n");
    }

    assert_eq!(secured.run("clerk", "consume orders --group billing --until-end").await, "tea\n");
}
