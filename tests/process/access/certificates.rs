//! Certificates over time: renewed, replaced, revoked and expired, on nodes that keep running.

use std::fs;

use flotilla_client::{Client, ClientOptions, Credentials};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::secured::{ADMIN, NODE, Secured};
use crate::harness::{Cluster, eventually, python};

/// Rewrites a certificate from a P-384 CA with the other signature that verifies, which takes no key.
const NEGATE_SIGNATURE: &str = r"
import pathlib, ssl, sys
ORDER = 0xffffffffffffffffffffffffffffffffffffffffffffffffc7634d81f4372ddf581a0db248b0a77aecec196accc52973
path = pathlib.Path(sys.argv[1])
der = ssl.PEM_cert_to_DER_cert(path.read_text())
tagged = lambda tag, body: bytes([tag, len(body)]) + body
algorithm = 8 + int.from_bytes(der[6:8], 'big')
signature = algorithm + 2 + der[algorithm + 1]
numbers = der[signature + 5:]
r, s = numbers[:2 + numbers[1]], ORDER - int.from_bytes(numbers[4 + numbers[1]:], 'big')
body = der[4:signature] + tagged(3, b'\0' + tagged(0x30, r + tagged(2, s.to_bytes(s.bit_length() // 8 + 1, 'big'))))
path.write_text(ssl.DER_cert_to_PEM_cert(b'\x30\x82' + len(body).to_bytes(2, 'big') + body))
";

async fn wait_until_shown(secured: &Secured, node: u32) {
    let wanted = CertificateDer::from_pem_file(secured.path("tls/node/node.crt")).unwrap();
    eventually("the node shows its new certificate", async || {
        let stream = secured.dialler(Some(NODE), secured.cluster.address(node)).dial().await.ok()?;
        (stream.get_ref().1.peer_certificates()?[0] == wanted).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_node_takes_new_files_while_it_runs_and_keeps_the_old_over_bad_ones() {
    let secured = Secured::start(1).await;
    let mut open = secured.kafka(ADMIN, 1).await;
    let renew = format!("tls issue-node tls --host {} --out tls/node --valid-for 10d", secured.host());
    assert!(!secured.cluster.log(1).contains("expires soon"));

    secured.offline(&renew).run().await.success();
    wait_until_shown(&secured, 1).await;
    secured.logs(1, &["WARN", "node certificate", "expires soon", "tls issue-node"]).await;

    fs::write(secured.path("tls/node/node.key"), "half a file").unwrap();
    secured.logs(1, &["WARN", "node.key", "stay in use"]).await;
    secured.admin("topic list").await;
    assert_eq!(open.brokers().await, [1]);
}

#[tokio::test]
async fn a_certificate_warns_before_it_expires_and_then_ends_its_connections() {
    let secured = Secured::start(1).await;
    secured.admin("user create ann --out ann --valid-for 10d").await;
    secured.cli("ann", "catalog").run().await.failure(0, &["warning", "expires soon", "user renew"]);
    secured.cli(ADMIN, "user list").run().await.failure(0, &["user ann expires soon"]);
    secured.logs(1, &["WARN", "\"ann\" expires soon"]).await;

    // On a busy machine a short life can be over before it is used.
    let mut seconds = 2;
    let mut open = loop {
        seconds *= 2;
        secured.offline(&format!("tls issue-admin tls --out brief --valid-for {seconds}s")).run().await.success();
        let mut kafka = secured.kafka("brief", 1).await;
        kafka.send(&kafka_protocol::messages::ApiVersionsRequest::default(), 4).await;
        if kafka.receive_frame().await.is_some() {
            break kafka;
        }
    };
    assert_eq!(open.receive_frame().await, None);
    secured.cli("brief", "topic list").run().await.failure(1, &["expired at", "tls issue-admin"]);
}

#[tokio::test]
async fn a_lost_admin_is_replaced_and_a_stolen_one_shut_out() {
    let secured = Secured::start(1).await;
    let mut stolen = secured.kafka(ADMIN, 1).await;
    assert_eq!(stolen.brokers().await, [1]);

    secured.offline("tls issue-admin tls --out successor").run().await.success();
    fs::copy(secured.path("tls/admin/client.crt"), secured.path("tls/node/revoked.crt")).unwrap();

    assert_eq!(stolen.receive_frame().await, None);
    secured.cli(ADMIN, "topic list").run().await.failure(1, &["has been revoked"]);
    python().args(["-c", NEGATE_SIGNATURE]).arg(secured.path("tls/admin/client.crt")).run().await.success();
    secured.cli(ADMIN, "topic list").run().await.failure(1, &["has been revoked"]);
    secured.run("successor", "topic create orders").await;
}

#[tokio::test]
async fn the_ca_is_replaced_without_a_restart_and_users_keep_their_keys() {
    let mut secured = Secured::plan(Cluster::plan(2)).await.launch().await;
    secured.add_user("ann", "default/a/b", &[]).await;
    secured.offline(&format!("tls init new --host {}", secured.host())).run().await.success();
    let read = |path: &str| fs::read(secured.path(path)).unwrap();
    let trust = |authorities: &[u8], folders: &[&str]| {
        folders.iter().for_each(|folder| fs::write(secured.path(folder).join("ca.crt"), authorities).unwrap());
    };
    let (old, new) = (read("tls/ca.crt"), read("new/ca.crt"));

    trust(&[old, new.clone()].concat(), &["new", NODE, ADMIN, "new/admin", "ann"]);
    secured.offline(&format!("tls issue-node new --host {} --out tls/node", secured.host())).run().await.success();
    for node in [1, 2] {
        wait_until_shown(&secured, node).await;
    }
    secured.admin("topic list").await;
    trust(&new, &[NODE]);
    eventually("the old CA's admin is refused", async || secured.cli(ADMIN, "topic list").run().await.code == Some(1))
        .await;

    secured.run("ann", "catalog").await;
    secured.cluster.kill(2);
    secured.cluster.spawn(2);
    secured.run("new/admin", "cluster status --wait 50s").await;
}

#[tokio::test]
async fn the_rust_client_follows_a_renewal_of_its_folder() {
    let secured = Secured::start(1).await;
    secured.add_user("ann", "default/a/b", &[]).await;
    let (nodes, credentials) = ([secured.cluster.bootstrap().parse().unwrap()], Credentials::load(secured.path("ann")));
    let client = Client::connect_as(&nodes, Some(credentials.unwrap()), ClientOptions::default()).await.unwrap();

    secured.admin("user renew ann --out ann --replace").await;

    let catalog =
        eventually("the client comes back with its new certificate", async || client.catalog(None).await).await;
    assert_eq!(catalog.principal, "user:ann");
}
