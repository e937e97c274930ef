//! `flotilla tls`, and the folders that it and `user create` write.

use std::{fs, os::unix::fs::PermissionsExt};

use super::secured::{ADMIN, NODE, Secured};
use crate::harness::Cluster;

#[tokio::test]
async fn keys_are_private_and_stock_tools_read_every_file() {
    let secured = Secured::start(1).await;
    secured.cli(ADMIN, "user create ann --out").arg("a näme/ann").run().await.success();

    let mode = |path: &str| fs::metadata(secured.path(path)).unwrap().permissions().mode() & 0o077;
    assert_eq!(["tls/ca.key", "tls/node/node.key", "tls", "a näme/ann"].map(mode), [0; 4]);
    for (folder, name) in [(ADMIN, "admin"), ("a näme/ann", "ann")] {
        assert_eq!(
            ["client.key", "keystore.p12", "client.properties"].map(|it| mode(&format!("{folder}/{it}"))),
            [0; 3]
        );
        let settings = fs::read_to_string(secured.path(folder).join("client.properties")).unwrap();
        let password = settings.lines().find_map(|line| line.strip_prefix("ssl.keystore.password=")).unwrap();
        let keytool = |store: &str| {
            let list =
                secured.tool("keytool", &format!("-J-Duser.language=en -list -v -storepass {password} -keystore"));
            list.arg(format!("{folder}/{store}")).run()
        };
        let (keys, trusted) = tokio::join!(keytool("keystore.p12"), keytool("truststore.p12"));
        let (keys, trusted) = (keys.success(), trusted.success());
        assert!(keys.contains("PrivateKeyEntry") && keys.contains(&format!("Owner: CN={name}")), "{keys}");
        assert!(trusted.contains("trustedCertEntry") && trusted.contains("Owner: CN=Flotilla CA"), "{trusted}");
        let with_settings = secured.cli("", "kafka-topics --list --command-config");
        with_settings.arg(format!("{folder}/client.properties")).run().await.success();
    }
    let verify = format!("verify -x509_strict -CAfile tls/ca.crt -purpose sslserver -verify_ip {}", secured.host());
    secured.tool("openssl", &verify).arg("tls/node/node.crt").run().await.success();
    assert!(!secured.path(NODE).join("ca.key").exists());
}

#[tokio::test]
async fn no_command_overwrites_a_key_that_is_not_its_own() {
    let secured = Secured::start(1).await;
    secured.add_user("ann", "default/a/b", &[]).await;
    let keys =
        || ["tls/ca.key", "tls/admin/client.key", "ann/client.key"].map(|it| fs::read(secured.path(it)).unwrap());
    let before = keys();

    for (command, why) in [
        ("tls init tls", "already has a CA"),
        ("tls issue-admin tls --out ann", "would be lost"),
        ("tls issue-node tls --host a --out tls/admin", "would be lost"),
        ("tls issue-node tls --host a --out tls", "holds the CA's key"),
        ("tls issue-admin tls/node --out new", "has no ca.key"),
        ("user create bob --out ann", "already holds"),
        ("user create bob --out tls/ca.crt/bob", "cannot write"),
        ("user renew ann --out tls/admin", "would be lost"),
        ("user create ann --out new", "user ann already exists"),
        ("user create bob --home nowhere/a/b --out new", "nowhere"),
        ("user renew bob --out new", "user bob does not exist"),
    ] {
        secured.cli(ADMIN, command).run().await.failure(1, &[why]);
    }
    for (command, why) in [
        ("tls init new --host broker:9092", "without a port"),
        ("tls init new --valid-for 0", "at least 1s"),
        ("tls issue-node tls --out new", "--host"),
        ("user create a/b --out new", "illegal user name"),
        ("user create bob --home acme --out new", "tenant/product/component"),
        ("user create bob", "--out"),
    ] {
        secured.cli(ADMIN, command).run().await.failure(2, &[why]);
    }
    assert_eq!(keys(), before);
    assert!(!secured.path("new").exists());
    assert_eq!(secured.admin("user list").await.lines().count(), 2);
}

#[tokio::test]
async fn a_client_that_cannot_get_in_is_told_why() {
    let (secured, plain) = tokio::join!(Secured::start(1), Cluster::start(1));
    secured.offline("tls init other").run().await.success();
    let list = |who| secured.cli(who, "topic list");

    list("").run().await.failure(1, &["needs TLS and a client certificate", "--credentials"]);
    list("tls").run().await.failure(1, &["has no client.crt", "DIR/admin"]);
    list("other/admin").run().await.failure(1, &["not from the CA in ca.crt"]);
    fs::copy(secured.path("tls/ca.crt"), secured.path("other/admin/ca.crt")).unwrap();
    list("other/admin").run().await.failure(1, &["not from this cluster's CA"]);
    list(ADMIN).args(["--bootstrap-server", &plain.bootstrap()]).run().await.failure(1, &["without --tls-dir"]);
    list("other/admin").args(["--credentials", ADMIN]).run().await.success();

    secured.offline("tls issue-node tls --host elsewhere --out tls/node").run().await.success();
    secured.logs(1, &["WARN", "does not name", &secured.host()]).await;
    list(ADMIN).run().await.failure(1, &["does not name", "tls issue-node --host"]);
}

#[tokio::test]
async fn an_operators_own_ca_works() {
    let secured = Secured::without_files(Cluster::plan(2));
    let openssl = async |arguments: &str| secured.tool("openssl", arguments).run().await.success();
    let issue = async |stem: &str, issuer: &str, key: &str, subject: &str, extensions: &str| {
        let files = format!("-keyout {stem}.key -out {stem}.crt -CA {issuer}.crt -CAkey {issuer}.key");
        openssl(&format!("req -x509 -nodes -days 90 -newkey {key} {files} -subj {subject} {extensions}")).await;
    };
    let (elliptic, leaf) = ("ec -pkeyopt ec_paramgen_curve:P-256", "-addext basicConstraints=CA:FALSE");
    for folder in [NODE, ADMIN, "ann"] {
        fs::create_dir_all(secured.path(folder)).unwrap();
    }
    openssl("req -x509 -nodes -days 90 -newkey rsa:2048 -keyout root.key -out root.crt -subj /CN=Root").await;
    issue("tls/ca", "root", "rsa:2048", "/O=Example/CN=Streaming", "").await;
    let names = format!("{leaf} -addext subjectAltName=IP:{}", secured.host());
    issue("tls/node/node", "tls/ca", "rsa:2048", "/OU=flotilla-node/CN=broker", &names).await;
    issue("tls/admin/client", "tls/ca", elliptic, "/OU=flotilla-admin/CN=ops", leaf).await;
    issue("ann/client", "root", elliptic, "/CN=ann", leaf).await;
    for folder in [NODE, ADMIN, "ann"] {
        fs::copy(secured.path("tls/ca.crt"), secured.path(folder).join("ca.crt")).unwrap();
    }
    let secured = secured.launch().await;

    secured.cli("ann", "catalog").run().await.failure(1, &["not one of this cluster's"]);
    secured.admin("user create ann --certificate ann/client.crt").await;
    assert!(secured.run("ann", "catalog").await.contains("user:ann"));
    let as_user = secured.cli(ADMIN, "user create ops --certificate tls/admin/client.crt");
    as_user.run().await.failure(1, &["cannot be a user's"]);

    secured.offline("tls issue-admin tls --name second --out second").run().await.success();
    assert!(secured.run("second", "catalog").await.contains("root:second"));
}
