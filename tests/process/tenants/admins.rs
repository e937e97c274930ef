//! What a plan file does with grants, and in the hands of a tenant's own admin.

use tempfile::TempDir;

use super::plans::on_file;
use crate::{
    cli::assert_rows,
    harness::{Cli, Cluster, flotilla},
};

const FILE: &str = "
[environments.test]
[environments.production]

[tenants.acme]
storage-quota = '1 GB'

[topics.orders]

[[grants]]
user = 'app'
rights = ['read', 'write']
topic = 'acme/shop/cart/*'
environments.production.rights = 'read'

[[grants]]
user = 'app'
right = 'write'
topic = 'acme/shop/cart/*'
exclude = ['production']
";

/// One node with TLS, and the tenant `acme` with its admin `lead` and a user `app`.
struct Team {
    cluster: Cluster,
    folder: TempDir,
}

impl Team {
    async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut cluster = Cluster::plan(1).with_flags(&format!("--tls-dir {}/node", folder.path().display()));
        flotilla(&format!("tls init {} --host {}", folder.path().display(), cluster.address(1).ip()))
            .run()
            .await
            .success();
        cluster.spawn(1);
        let team = Self { cluster, folder };
        for command in [
            "cluster status --wait 50s",
            "tenant create acme --storage-quota 1GB",
            "user create lead --home acme/shop/cart --out lead",
            "user create app --home acme/shop/app --out app",
            "acl grant lead admin --tenant acme",
        ] {
            team.by("admin", command).current_dir(&team.folder).run().await.success();
        }
        team
    }

    fn by(&self, user: &str, arguments: &str) -> Cli {
        self.cluster.cli(arguments).env("FLOTILLA_CREDENTIALS", self.folder.path().join(user))
    }
}

#[tokio::test]
async fn a_tenants_admin_applies_topics_and_grants_and_cannot_raise_the_quota() {
    let team = Team::start().await;
    let components = team.by("lead", "tenant list acme/shop").run().await.success();
    assert_rows(&components, &["acme/shop/app 0 0 B 0 B", "acme/shop/cart 0 0 B 0 B"]);
    let apply = |arguments: &str, file: String| on_file(team.by("lead", &format!("apply {arguments}")), file);
    for (file, cause) in [
        (FILE.replace("1 GB", "2 GB"), "line 5: user:lead is denied admin on the cluster"),
        (FILE.replace("acme/shop/cart/*", "default/*"), "denied admin on tenant \"default\""),
        (format!("{FILE}[topics.'default/p/c/t']"), "denied admin on topic default/p/c/t"),
    ] {
        apply("-e test", file).await.failure(1, &[cause, "nothing was changed"]);
    }
    assert_eq!(team.by("admin", "topic list").run().await.success(), "");

    let applied = apply("-e test", FILE.into()).await.success();
    assert_rows(&applied, &["+ create topic acme/shop/cart/orders", "Made 3 changes."]);
    assert!(apply("-e test", FILE.into()).await.success().contains(": no changes."));
    let produce = || team.by("app", "produce acme/shop/cart/orders").stdin("a\n").run();
    produce().await.success();

    apply("-e production", FILE.into()).await.failure(2, &["tenant acme last took the environment test"]);
    assert!(apply("-e production --yes", FILE.into()).await.success().contains("= keep grant write on topic"));
    produce().await.success();
    apply("-e production --prune", FILE.into()).await.success();
    produce().await.failure(1, &["denied write"]);
    assert_eq!(
        team.by("app", "consume acme/shop/cart/orders --from-beginning --until-end").run().await.success(),
        "a\na\n"
    );

    // A tenant's admin has not marked the cluster for everyone else.
    on_file(team.by("admin", "apply -e test"), "[topics.t]").await.success();
    team.by("admin", "tenant delete acme").run().await.failure(1, &["delete its topics first"]);
    team.by("lead", "topic delete orders --yes").run().await.success();
    team.by("admin", "tenant delete acme").run().await.failure(1, &["revoke the users"]);
}
