//! Grants that one tenant gives to the users of another.

use kafka_protocol::messages::{
    CreateAclsRequest, DeleteAclsRequest, create_acls_request::AclCreation, delete_acls_request::DeleteAclsFilter,
};

use super::secured::Secured;
use crate::{cli::assert_rows, harness::Cluster, tenants::plans::on_file};

const READ: &str = "read --topic blue/a/b/secret";

/// The tenants `red` and `blue`, each with an admin of its name. `app` is red's user, and `secret` is blue's topic.
async fn red_and_blue() -> Secured {
    let secured = Secured::plan(Cluster::plan(1)).await.launch().await;
    for tenant in ["red", "blue"] {
        secured.admin(&format!("tenant create {tenant}")).await;
        secured.add_user(tenant, &format!("{tenant}/a/b"), &[&format!("admin --tenant {tenant}")]).await;
    }
    secured.run("red", "user create app --out app").await;
    secured.run("blue", "topic create secret").await;
    secured
}

#[tokio::test]
async fn another_tenants_user_is_named_with_its_tenant_and_its_own_admin_can_drop_the_grant() {
    let secured = red_and_blue().await;
    let read = || secured.cli("app", "consume blue/a/b/secret --until-end").run();
    for (user, cause) in [("app", "TENANT/app"), ("nobody", "TENANT/nobody"), ("blue/app", "blue/app does not exist")] {
        secured.cli("blue", &format!("acl grant {user} {READ}")).run().await.failure(1, &["does not exist", cause]);
    }
    read().await.failure(1, &["denied"]);

    secured.run("blue", &format!("acl grant red/app {READ}")).await;
    read().await.success();
    assert_rows(&secured.run("blue", "acl list --user app").await, &["red/app read topic blue/a/b/secret"]);
    assert_rows(&secured.run("red", "acl list --user red/app").await, &["app read topic blue/a/b/secret"]);

    // With the user's key, red's admin could read blue's topic.
    secured.cli("red", "user renew app --out app").run().await.failure(1, &["acl revoke"]);
    secured.cli("app", &format!("acl revoke app {READ}")).run().await.failure(1, &["denied"]);
    secured.cli("red", "acl revoke blue admin --tenant blue").run().await.failure(1, &["denied"]);
    secured.run("red", &format!("acl revoke app {READ}")).await;
    secured.run("red", "user renew app --out app").await;
    read().await.failure(1, &["denied"]);
}

#[tokio::test]
async fn grants_from_another_tenant_have_a_budget_of_their_own() {
    let secured = red_and_blue().await;
    let topics = |tenant: &str| String::from_iter((0..500).map(|number| format!(" --topic {tenant}/a/b/{number}")));
    secured.admin(&format!("acl grant app read {}", topics("blue"))).await;
    secured.run("red", &format!("acl grant app read {}", topics("red"))).await;
    secured.cli("blue", &format!("acl grant red/app {READ}")).run().await.failure(1, &["limit of 500 grants"]);
}

#[tokio::test]
async fn plans_and_kafkas_acls_name_such_a_user_in_the_same_way() {
    let secured = red_and_blue().await;
    let apply = |who: &str, user: &str, more: &str| {
        let file = format!("[environments.test]\n[[grants]]\nuser = '{user}'\nright = 'read'\ntenant = 'blue'\n{more}");
        on_file(secured.cli(secured.path(who).to_str().unwrap(), "apply -e test --prune --yes"), file)
    };
    let waiting = apply("blue", "app", "").await.success();
    assert!(waiting.contains("no changes") && waiting.contains("TENANT/app"), "{waiting}");
    assert!(apply("blue", "red/app", "").await.success().contains("Made 1 change"));
    for who in ["blue", "tls/admin"] {
        assert!(apply(who, "red/app", "").await.success().contains("no changes"));
    }
    assert!(apply("blue", "app", "exclude = 'test'").await.success().contains("Made 1 change"));

    let mut blue = secured.kafka("blue", 1).await;
    for (principal, code) in [("User:app", 44), ("User:red/app", 0)] {
        let acl = AclCreation::default().with_resource_type(2).with_resource_name("secret".into());
        let acl = acl.with_resource_pattern_type(3).with_host("*".into()).with_operation(3).with_permission_type(3);
        let request = CreateAclsRequest::default().with_creations(vec![acl.with_principal(principal.into())]);
        assert_eq!(blue.call(&request, 3).await.results[0].error_code, code);
    }
    let filter = DeleteAclsFilter::default().with_resource_type_filter(1).with_pattern_type_filter(1).with_operation(1);
    let filter = filter.with_permission_type(1).with_resource_name_filter(None).with_host_filter(None);
    let request =
        DeleteAclsRequest::default().with_filters(vec![filter.with_principal_filter(Some("User:red/app".into()))]);
    let deleted = secured.kafka("red", 1).await.call(&request, 3).await.filter_results.remove(0);
    assert_eq!((deleted.error_code, deleted.matching_acls.len()), (0, 1));
}
