//! Users and their grants.

use std::fs;

use futures::future::join_all;

use crate::formats::{nodes::Nodes, set::USERS};

/// The credentials folder that has this name.
pub fn folder_of(name: &str) -> String {
    format!("{USERS}/{name}")
}

pub async fn write_early(nodes: &Nodes) {
    register(nodes, "user create checkout --home acme/shop/checkout", "checkout").await;
    register(nodes, "user create manager --home acme/shop/office", "manager").await;
    register(nodes, "user create auditor", "auditor-earlier").await;
    register(nodes, "user renew auditor", "auditor").await;
    register(nodes, "user create leaver", "leaver").await;
    nodes
        .administer(&[
            "acl grant checkout read,write --topic acme/shop/checkout/* --group acme/shop/checkout/*",
            "acl grant checkout read --topic default/default/default/events",
            "acl grant manager admin --tenant acme",
            "acl grant auditor read --cluster",
            "acl grant leaver read --cluster",
        ])
        .await;
}

pub async fn write_late(nodes: &Nodes) {
    let arrive = async {
        register(nodes, "user create newcomer", "newcomer").await;
        nodes.admin("acl grant newcomer read --topic default/default/default/events").await;
    };
    let withdraw = ["acl revoke checkout read --topic default/default/default/events", "user revoke leaver"];
    tokio::join!(arrive, nodes.administer(&withdraw));
}

pub async fn write_on(nodes: &Nodes) {
    let allowed = [
        ("checkout", "consume tracking.orders.json --group billing --from-beginning --until-end"),
        ("manager", "topic alter acme/shop/checkout/etl.totals.json --description Totals"),
        ("auditor", "consume events --until-end"),
        ("auditor-earlier", "consume events --until-end"),
        ("newcomer", "consume events --until-end"),
    ];
    join_all(allowed.map(async |(who, command)| nodes.run(&folder_of(who), command).await)).await;

    let refused = [
        ("checkout", "consume default/default/default/events --until-end", "denied"),
        ("checkout", "topic alter etl.totals.json --description Mine", "denied"),
        ("manager", "tenant alter acme --storage-quota 1TB", "denied"),
        ("auditor", "produce events", "denied"),
        ("newcomer", "consume codecs --until-end", "denied"),
        ("leaver", "topic list", "revoked"),
    ];
    join_all(refused.map(async |(who, command, reason)| {
        nodes.cli(&folder_of(who), command).stdin("0\n").run().await.failure(1, &[reason]);
    }))
    .await;
}

/// Runs a command that takes a user's certificate, with a new one that is valid from 1975 to 4096.
async fn register(nodes: &Nodes, command: &str, name: &str) {
    let (folder, made) = (nodes.path(folder_of(name)), rcgen::generate_simple_self_signed([name.to_owned()]).unwrap());
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("client.crt"), made.cert.pem()).unwrap();
    fs::write(folder.join("client.key"), made.signing_key.serialize_pem()).unwrap();
    nodes.give_ca_to(&folder);
    nodes.admin(&format!("{command} --certificate {}/client.crt", folder_of(name))).await;
}
