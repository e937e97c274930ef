//! TLS between nodes, and turning it on.

use std::fs;

use flotilla_proto::peer::{GreetRequest, peer_client::PeerClient};

use super::secured::{ADMIN, NODE, Secured};
use crate::harness::{Cluster, Grpc, Running, eventually, flotilla};

#[tokio::test]
async fn only_a_node_certificate_of_the_clusters_ca_opens_the_peer_port() {
    let secured = Secured::start(1).await;
    secured.add_user("flotilla-node", "default/a/b", &["admin --cluster"]).await;
    let port = secured.cluster.addresses().peer(1);
    let greets = async |channel| PeerClient::new(channel).greet(GreetRequest::default()).await.is_ok();

    assert!(greets(secured.dialler(Some(NODE), port).channel()).await);
    for who in [Some("flotilla-node"), Some(ADMIN), None] {
        assert!(!greets(secured.dialler(who, port).channel()).await, "{who:?}");
    }
    assert!(!greets(Grpc::to(port).channel()).await);
    secured.logs(1, &["refused a peer", "\"flotilla-node\" is not a node's"]).await;

    let serve = |folder: &str| {
        let serve = flotilla(&format!("serve --node-id 2 --peers 1={port} --listen {}", secured.cluster.address(2)));
        let serve = serve.args(["--peer-listen", &secured.cluster.addresses().peer(2).to_string(), "--data-dir"]);
        serve.arg(secured.path("data")).env("FLOTILLA_TLS_DIR", secured.path(folder))
    };
    serve("flotilla-node").run().await.failure(2, &["--tls-dir", "has no node.crt"]);
    for extension in ["crt", "key"] {
        let file = |stem| secured.path("flotilla-node").join(stem).with_extension(extension);
        fs::rename(file("client"), file("node")).unwrap();
    }
    serve("flotilla-node").run().await.failure(2, &["is not a node's", "tls issue-node"]);
    assert!(!secured.path("data").exists());

    secured.offline("tls init other").run().await.success();
    Running::start(serve("other/node")).says("not from this cluster's CA").await;
}

#[tokio::test]
async fn tls_is_turned_on_a_node_at_a_time_in_a_cluster_that_has_data() {
    let cluster = Cluster::start(3).await;
    cluster.create_topic("orders", 1).await;
    cluster.cli("produce orders").stdin("one\n").run().await.success();
    cluster.cli("consume orders --group app --from-beginning --until-end").run().await.success();
    let mut secured = Secured::plan(cluster).await;

    secured.cli("", "user create ann --out ann").run().await.failure(2, &["has no TLS", "--ca"]);
    secured.run("", "user create ann --out ann --ca tls/ca.crt").await;
    let grant = "acl grant ann read,write --topic default/default/default/orders --group default/*";
    secured.cli("", grant).run().await.failure(0, &["not enforced"]);
    for node in secured.cluster.ids() {
        secured.cluster.terminate(node).await;
        secured.cluster.spawn(node);
        secured.logs(node, &["opened replicas"]).await;
    }
    secured.wait_healthy().await;

    secured.cli("", "topic list").run().await.failure(1, &["needs TLS"]);
    secured.cli("ann", "produce orders").stdin("two\n").run().await.success();
    assert_eq!(secured.run("ann", "consume orders --group app --until-end").await, "two\n");

    // A node that was down for a revocation does not let the user in while it catches up.
    secured.cluster.kill(3);
    eventually("node 3 is missed", async || secured.cli(ADMIN, "cluster status --wait 0").run().await.code == Some(1))
        .await;
    secured.cli(ADMIN, "user revoke ann").run().await.failure(0, &["node 3 is out of reach"]);
    secured.cluster.spawn(3);
    let on_node_3 = format!("topic list --bootstrap-server {}", secured.cluster.address(3));
    eventually("node 3 refuses the user", async || {
        let outcome = secured.cli("ann", &on_node_3).run().await;
        assert_eq!(outcome.code, Some(1));
        outcome.stderr.contains("revoked")
    })
    .await;
    assert_eq!(secured.admin("consume orders --from-beginning --until-end").await, "one\ntwo\n");
}
