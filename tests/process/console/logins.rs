//! The console of a cluster with TLS: login links, what each user sees, and how a login ends.

use std::fs;

use super::{
    assert_has,
    browser::Browser,
    console,
    http::{Request, get, submit},
    http_flag,
};
use crate::{
    access::secured::{ADMIN, NODE, Secured},
    harness::{Cluster, eventually},
};

const OWN: &str = "acme/shop/checkout/orders";
const FOREIGN: &str = "rival/lab/core/formula";

/// Only the last node has a console. `ada` administers one tenant, and another has a topic and a group.
async fn two_tenants(nodes: u32) -> Secured {
    let mut secured = Secured::plan(Cluster::plan(nodes)).await;
    (1..nodes).for_each(|id| secured.cluster.spawn(id));
    let flag = http_flag(&secured.cluster);
    secured = secured.with_flags(&flag);
    secured.cluster.spawn(nodes);
    secured.wait_healthy().await;
    for command in [
        "tenant create acme",
        "tenant create rival",
        &format!("topic create {OWN}"),
        &format!("topic create {FOREIGN}"),
    ] {
        secured.admin(command).await;
    }
    secured.cli(ADMIN, &format!("produce {FOREIGN}")).stdin("eye of newt\n").run().await.success();
    secured.admin(&format!("group reset rival/lab/core/brewers --topic {FOREIGN} --to earliest")).await;
    secured.add_user("ada", "acme/shop/checkout", &["admin --tenant acme"]).await;
    secured
}

/// Asks the first node, whichever has the console.
async fn link(secured: &Secured, who: &str) -> String {
    secured.run(who, &format!("console --bootstrap-server {}", secured.cluster.address(1))).await.trim().to_owned()
}

/// Returns the cookie.
pub async fn log_in(secured: &Secured, who: &str) -> String {
    let response = get(&link(secured, who).await).send().await;
    assert_has(response.header("set-cookie"), &["HttpOnly", "SameSite=Lax"]);
    response.header("set-cookie").split(';').next().unwrap().to_owned()
}

#[tokio::test]
async fn a_tenant_reaches_nothing_of_another_and_is_thrown_out_when_revoked() {
    let secured = two_tenants(2).await;
    let (url, browser) = (console(&secured.cluster, 2).await, Browser::start().await);
    browser.open(&format!("{url}/topics")).await;
    browser.sees("main", &["Log in", "flotilla console"]).await;
    let link = link(&secured, "ada").await;
    browser.open(&link.replace("http:", "https:")).await;
    browser.sees("#principal", &["user:ada"]).await;
    assert_has(&get(&link).expect(401).await, &["has been used"]);

    let url = url.replace("http:", "https:");
    for path in [
        "/",
        "/topics",
        "/topics?in=rival",
        "/records",
        "/groups",
        "/storage",
        "/processors",
        "/catalog",
        "/catalog/users",
    ] {
        browser.open(&format!("{url}{path}")).await;
        browser.sees("#principal", &["user:ada"]).await;
        let page = browser.evaluate("document.documentElement.outerHTML").await.to_string();
        assert!(
            !["formula", "brewers", ">rival", "Throughput", "free of"].iter().any(|it| page.contains(it)),
            "{path}: {page}"
        );
    }
    let about_topic = [
        "topics/show",
        "topics/edit",
        "topics/delete",
        "records",
        "records/newer",
        "records/show",
        "records/download",
        "records/produce",
    ];
    let about_group = ["groups/show", "groups/reset"].map(|path| format!("{path}?group=rival/lab/core/brewers"));
    for path in about_topic.iter().map(|path| format!("{path}?topic={FOREIGN}")).chain(about_group) {
        browser.open(&format!("{url}/{path}")).await;
        assert_eq!(browser.texts("h1").await, ["Access denied"], "{path}");
    }
    let (cookie, plain) = (log_in(&secured, "ada").await, url.replace("https:", "http:"));
    for (path, form) in [
        ("/topics/new".to_owned(), "name=rival/lab/core/planted".to_owned()),
        (format!("/topics/delete?topic={FOREIGN}"), "id=AAAAAAAAAAAAAAAAAAAAAA&confirmation=formula".to_owned()),
        (format!("/records/produce?topic={FOREIGN}"), "value=planted".to_owned()),
        ("/groups/reset?group=mine".to_owned(), format!("topic={FOREIGN}&to=earliest")),
        ("/catalog/users".to_owned(), "user=ada&right=read&on=tenant&name=rival".to_owned()),
        ("/catalog/users/new".to_owned(), "name=mole&home=rival/lab/core".to_owned()),
    ] {
        submit(&format!("{plain}{path}"), &form).expect(401).await;
        submit(&format!("{plain}{path}"), &form).header("cookie", &cookie).expect(403).await;
    }

    browser.open(&format!("{url}/topics")).await;
    browser.follow("orders").await;
    secured.admin("user revoke ada").await;
    browser.sees("main", &["Log in", "revoked"]).await;
    browser.finish().await;
}

#[tokio::test]
async fn an_admin_makes_a_user_whose_download_and_snippets_work() {
    let secured = two_tenants(1).await;
    let browser = Browser::start().await;
    browser.open(&link(&secured, "ada").await).await;
    browser.follow("Catalog").await;
    browser.follow("Users and grants").await;
    browser.follow("Create a user").await;
    browser.fill("name", "till").await;
    browser.go("#submit").await;
    browser.click("#archive").await;
    secured.tool("tar", "--extract --file").arg(browser.downloaded("till.tar").await).run().await.success();
    browser.click("[download='truststore.p12']").await;
    assert_eq!(
        fs::read(browser.downloaded("truststore.p12").await).unwrap(),
        fs::read(secured.path("till/truststore.p12")).unwrap()
    );

    browser.follow("Grant rights to till").await;
    for right in ["read", "write"] {
        browser.fill("user", "till").await;
        browser.choose("right", right).await;
        browser.fill("name", "acme/shop/*").await;
        browser.go("#submit").await;
    }
    browser.follow("till").await;
    browser.sees("#topics", &["orders", "read", "write"]).await;
    let snippet = async |id: &str| browser.texts(&format!("#{id} pre")).await[0].replace("DIR", "till");
    let path = format!("{}:{}", crate::harness::binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    for (id, expected) in [("flotilla", "hello\n"), ("kcat", "hello\nhello\n")] {
        assert_eq!(secured.tool("sh", "-ec").arg(snippet(id).await).env("PATH", &path).run().await.success(), expected);
    }
    let python = crate::harness::python()
        .arg("-c")
        .arg(snippet("python").await.replace("till/", &format!("{}/", secured.path("till").display())));
    assert_eq!(python.run().await.success(), "b'hello'\n");
    let stores = format!(
        "kafka-topics --list --command-config till/client.properties --bootstrap-server {}",
        secured.cluster.bootstrap()
    );
    assert_eq!(secured.offline(&stores).run().await.success(), "orders\n");

    browser.follow("Users and grants").await;
    browser.go("#user-till [aria-label^='Withdraw read']").await;
    secured.cli("till", "consume orders --until-end").run().await.failure(1, &["denied"]);
    browser.click("#user-till summary").await;
    browser.go("#user-till [value=revoke]").await;
    secured.cli("till", "topic list").run().await.failure(1, &["revoked"]);
    browser.go("[action='/logout'] button").await;
    browser.sees("h1", &["Log in"]).await;
    browser.finish().await;
}

#[tokio::test]
async fn a_login_ends_with_its_certificate_and_never_crosses_a_network_in_the_clear() {
    let secured = two_tenants(1).await;
    let url = console(&secured.cluster, 1).await;
    let page = |cookie: &str| -> Request { get(&format!("{url}/topics")).header("cookie", cookie) };

    let cookie = log_in(&secured, "ada").await;
    let exposed = page(&cookie).header("host", "192.0.2.1:8080").send().await;
    assert_eq!((exposed.status, exposed.header("location")), (303, "https://192.0.2.1:8080/topics"));
    let address = url.strip_prefix("http://").unwrap().parse().unwrap();
    let verified = secured.dialler(None, address).dial().await.unwrap();
    assert_has(get(&link(&secured, "ada").await).send_over(verified).await.header("set-cookie"), &["Secure"]);

    submit(&format!("{url}/logout"), "").header("cookie", &cookie).expect(303).await;
    page(&cookie).expect(401).await;

    let (cookie, unused) = (log_in(&secured, "ada").await, link(&secured, "ada").await);
    page(&cookie).expect(200).await;
    secured.admin("user renew ada --out ada --replace").await;
    page(&cookie).expect(401).await;
    get(&unused).expect(401).await;

    let cookie = log_in(&secured, ADMIN).await;
    assert_has(&page(&cookie).expect(200).await, &["formula"]);
    fs::copy(secured.path(ADMIN).join("client.crt"), secured.path(NODE).join("revoked.crt")).unwrap();
    eventually("the admin's login ends", async || page(&cookie).send().await.status == 401).await;
}
