//! Keys and certificates that other tools made. Each works, or is refused when it is given, with the cause.

use std::fs;

use super::secured::{ADMIN, Secured};
use crate::harness::Cluster;

const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

async fn openssl(secured: &Secured, arguments: &str) {
    secured.tool("openssl", arguments).run().await.success();
}

#[tokio::test]
async fn a_ca_signs_with_a_key_in_any_usual_form() {
    for (key, label) in [
        ("rsa:2048", "BEGIN RSA PRIVATE KEY"),
        (P256, "BEGIN EC PRIVATE KEY"),
        ("ec -pkeyopt ec_paramgen_curve:P-384", "BEGIN EC PRIVATE KEY"),
        ("ed25519", "BEGIN PRIVATE KEY"),
    ] {
        let secured = Secured::without_files(Cluster::plan(1));
        fs::create_dir(secured.path("tls")).unwrap();
        openssl(&secured, &format!("req -x509 -nodes -newkey {key} -keyout key -out tls/ca.crt -subj /CN=Own")).await;
        let form = if key == "ed25519" { "" } else { "-traditional" };
        openssl(&secured, &format!("pkey {form} -in key -out tls/ca.key")).await;
        assert!(fs::read_to_string(secured.path("tls/ca.key")).unwrap().contains(label));

        secured.offline(&format!("tls issue-node tls --host {} --out tls/node", secured.host())).run().await.success();
        secured.offline("tls issue-admin tls --out tls/admin").run().await.success();

        openssl(&secured, "verify -CAfile tls/ca.crt tls/node/node.crt").await;
        assert!(secured.launch().await.admin("catalog").await.contains("root:admin"));
    }
}

#[tokio::test]
async fn a_users_certificate_that_no_handshake_would_take_is_refused_at_once() {
    let secured = Secured::start(1).await;
    let create = || secured.cli(ADMIN, "user create app --certificate app.crt").run();
    for (key, why) in [
        ("rsa:1024", "RSA of 1024 bits"),
        ("ec -pkeyopt ec_paramgen_curve:P-521", "another elliptic curve"),
        ("ed448", "of another type"),
        (&format!("{P256} -addext 1.2.3.4=critical,ASN1:NULL"), "marked critical"),
    ] {
        openssl(&secured, &format!("req -x509 -nodes -newkey {key} -keyout app.key -out app.crt -subj /CN=app")).await;
        create().await.failure(1, &[why]);
    }

    // OpenSSL writes version 1 when it is given no extension, but only until its release 3.2.
    fs::write(secured.path("app.crt"), include_str!("version-1.crt")).unwrap();
    create().await.failure(1, &["X.509 version 1", "version 3 is needed"]);
    assert!(!secured.admin("user list").await.contains("app"));
}

#[tokio::test]
async fn a_nodes_certificate_that_would_not_work_is_explained() {
    let secured = Secured::without_files(Cluster::plan(1));
    fs::create_dir_all(secured.path("node")).unwrap();
    openssl(&secured, &format!("req -x509 -nodes -newkey {P256} -keyout ca.key -out node/ca.crt -subj /CN=Own")).await;
    let leaf = "-addext basicConstraints=CA:FALSE";
    for (options, why) in [
        ("-addext basicConstraints=CA:TRUE".to_owned(), "marked as a CA's"),
        (format!("{leaf} -sha1"), "not SHA-1"),
        (format!("{leaf} -addext extendedKeyUsage=serverAuth"), "leaves out client authentication"),
        (format!("{leaf} -addext extendedKeyUsage=clientAuth"), "leaves out server authentication"),
    ] {
        let files = "-keyout node/node.key -out node/node.crt -CA node/ca.crt -CAkey ca.key";
        openssl(&secured, &format!("req -x509 -nodes -newkey {P256} {files} -subj /OU=flotilla-node {options}")).await;
        secured.offline("serve --listen 127.0.0.1:0 --tls-dir node").run().await.failure(2, &[why]);
    }
}

#[tokio::test]
async fn a_jks_store_is_refused_with_a_command_that_converts_it() {
    let secured = Secured::start(1).await;
    let import = "-importcert -noprompt -file tls/ca.crt -storetype JKS -keystore trust.jks -storepass secret";
    secured.tool("keytool", import).run().await.success();
    let list = async |store: &str| {
        let made = fs::read_to_string(secured.path(ADMIN).join("client.properties")).unwrap();
        let settings = format!("{made}ssl.truststore.location={store}\nssl.truststore.password=secret\n");
        fs::write(secured.path("client.properties"), settings).unwrap();
        secured.cli("", "kafka-topics --list --command-config client.properties").run().await
    };

    let refusal = list("trust.jks").await;
    refusal.failure(1, &["trust.jks is a JKS store"]);
    let advice = refusal.stderr.split('`').find_map(|part| part.strip_prefix("keytool")).unwrap();
    secured.tool("keytool", advice).words("-srcstorepass secret -deststorepass secret").run().await.success();
    list("NEW.p12").await.success();
}
