//! Who may use, see and abort a transactional id.

mod grants;
mod producer;
mod tenants;

use self::producer::Producer;
use super::secured::Secured;
use crate::{
    console::http_flag,
    harness::{Cluster, eventually},
};

/// The tenants `red` and `blue`, each with the topic `orders` in `TENANT/shop/web`, on one node that has a console.
async fn two_shops() -> Secured {
    let secured = Secured::plan(Cluster::plan(1)).await;
    let flag = http_flag(&secured.cluster);
    let secured = secured.with_flags(&flag).launch().await;
    for tenant in ["red", "blue"] {
        secured.admin(&format!("tenant create {tenant}")).await;
        secured.admin(&format!("topic create {tenant}/shop/web/orders")).await;
    }
    secured
}

/// Waits until these are the committed records of a tenant's `orders`.
async fn assert_committed(secured: &Secured, tenant: &str, expected: &str) {
    eventually(&format!("{tenant} has the orders {expected:?}"), async || {
        let found = secured.admin(&format!("consume {tenant}/shop/web/orders --from-beginning --until-end")).await;
        if found == expected { Ok(()) } else { Err(found) }
    })
    .await;
}

/// The ids that `transaction list --all` shows to a user, sorted.
async fn listed(secured: &Secured, who: &str) -> Vec<String> {
    let table = secured.run(who, "transaction list --all").await;
    let mut ids = Vec::from_iter(table.lines().skip(1).map(|row| row.split(' ').next().unwrap().to_owned()));
    ids.sort();
    ids
}
