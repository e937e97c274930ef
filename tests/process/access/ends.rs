//! Users whose access was given an end.

use serde_json::Value;

use super::secured::Secured;

async fn expiry(secured: &Secured, name: &str) -> String {
    let users: Vec<Value> = serde_json::from_str(&secured.admin("user list --output json").await).unwrap();
    users.iter().find(|user| user["name"] == name).unwrap()["expires"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn only_an_admin_moves_an_end_that_was_set() {
    let secured = Secured::start(1).await;
    for (name, lifetime) in [("temp", "1h"), ("yearly", "365d")] {
        secured.admin(&format!("user create {name} --out {name} --valid-for {lifetime}")).await;
        let (end, renew) = (expiry(&secured, name).await, format!("user renew {name} --out {name}"));
        let extend = format!("{renew} --valid-for 3650d");
        secured.cli(name, &extend).run().await.failure(1, &["outlasts the end that was set"]);

        // It can still change its key, which brings it no later end, and no right to one.
        secured.run(name, &format!("{renew} --replace")).await;
        assert!(expiry(&secured, name).await <= end);
        secured.cli(name, &extend).run().await.failure(1, &["outlasts"]);

        secured.admin(&extend).await;
        assert!(expiry(&secured, name).await > end);
    }
}

#[tokio::test]
async fn an_admin_whose_access_ends_makes_none_that_lasts_longer() {
    let secured = Secured::start(1).await;
    secured.admin("user create temp --out temp --valid-for 1h").await;
    secured.admin("acl grant temp admin --cluster").await;
    secured.admin("user create app --out app").await;
    for command in ["create heir", "renew app", "renew temp"] {
        secured.cli("temp", &format!("user {command} --out heir --valid-for 2h")).run().await.failure(1, &["outlasts"]);
    }

    secured.run("temp", "user create heir --out heir").await;
    assert!(expiry(&secured, "heir").await <= expiry(&secured, "temp").await);
    secured.cli("heir", "user renew heir --out heir --valid-for 2h").run().await.failure(1, &["outlasts"]);

    // Nor can it hand out a certificate that ends in time, and that its holder may then renew.
    secured.admin("user renew temp --out temp --valid-for 400d").await;
    secured.admin("user create spare --out spare").await;
    secured.admin("user revoke spare").await;
    secured.cli("temp", "user create spare --certificate spare/client.crt").run().await.failure(1, &["outlasts"]);
}

#[tokio::test]
async fn an_earlier_certificate_cannot_move_an_end_that_was_set_later() {
    let secured = Secured::start(1).await;
    secured.admin("user create ann --out old").await;
    // A short certificate that a user makes for itself leaves its access as it was.
    secured.run("old", "user renew ann --out laptop --valid-for 1h").await;
    secured.run("old", "user renew ann --out old").await;

    secured.admin("user renew ann --out new --valid-for 1h").await;
    secured.run("new", "user renew ann --out new").await;
    for flags in ["", "--valid-for 3650d"] {
        secured.cli("old", &format!("user renew ann --out old {flags}")).run().await.failure(1, &["outlasts"]);
    }

    secured.admin("user renew ann --out new").await;
    secured.run("old", "user renew ann --out old").await;
}
