//! Every call of both protocols, by every kind of caller. A call that a node advertises and a table lacks fails the test.
//!
//! A call that is denied is made twice, about something that exists and about something that does not, and the answers
//! must be the same.

mod dynamic;
mod grpc;
mod kafka;

use self::Need::*;
use super::secured::{ADMIN, NODE, Secured};

/// A topic and a group in `acme/a/b`, a user and a tenant all have this name. The first caller gives it to a
/// transactional id too.
const PRESENT: &str = "present";
const ABSENT: &str = "missing";
/// For what a caller makes, and then deletes.
const FRESH: &str = "fresh";
/// The user who has been revoked. Another has taken its name, and has every right.
const REVOKED: &str = "revoked";

/// The least that a call takes.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Need {
    /// One that the cluster accepts, and no grant.
    Certificate,
    /// Any right on the topic.
    Sight,
    /// On the topic and on the group.
    Read,
    Write,
    /// On the topic and on the group.
    Admin,
    /// Any right on the transactional id.
    IdSight,
    /// Whoever has it here may also use the topic and the group.
    IdWrite,
    TenantRead,
    TenantAdmin,
    ClusterRead,
    ClusterAdmin,
}

struct Caller {
    /// Its folder.
    name: &'static str,
    /// What follows `acl grant NAME`.
    grant: Option<&'static str>,
    has: &'static [Need],
}

const EVERYTHING: &[Need] =
    &[Sight, Read, Write, Admin, IdSight, IdWrite, TenantRead, TenantAdmin, ClusterRead, ClusterAdmin];

#[rustfmt::skip]
const CALLERS: &[Caller] = &[
    Caller { name: ADMIN, grant: None, has: EVERYTHING },
    Caller { name: "operator", grant: Some("admin --cluster"), has: EVERYTHING },
    Caller { name: "auditor", grant: Some("read --cluster"), has: &[Sight, Read, IdSight, TenantRead, ClusterRead] },
    Caller { name: "boss", grant: Some("admin --tenant acme"), has: &[Sight, Read, Write, Admin, IdSight, IdWrite, TenantRead, TenantAdmin] },
    Caller { name: "owner", grant: Some("admin --topic acme/a/* --group acme/a/*"), has: &[Sight, Read, Write, Admin] },
    Caller { name: "transactor", grant: Some("admin --topic acme/a/* --group acme/a/* --transactional-id acme/a/*"), has: &[Sight, Read, Write, Admin, IdSight, IdWrite] },
    Caller { name: "tracker", grant: Some("read --transactional-id acme/a/b/*"), has: &[IdSight] },
    Caller { name: "reader", grant: Some("read --topic acme/a/b/* --group acme/a/b/*"), has: &[Sight, Read] },
    Caller { name: "writer", grant: Some("write --topic acme/a/b/*"), has: &[Sight, Write] },
    Caller { name: "rival", grant: Some("admin --tenant acme2"), has: &[] },
    Caller { name: "idle", grant: None, has: &[] },
    Caller { name: NODE, grant: None, has: &[] },
];

impl Caller {
    fn has(&self, need: Need) -> bool {
        need == Certificate || self.has.contains(&need)
    }

    /// Whether its denial of a call with this need may differ between what exists and what does not.
    fn may_know(&self, need: Need) -> bool {
        self.has(Sight) && ![IdSight, IdWrite].contains(&need)
    }
}

/// The first node leads the topic.
async fn populated(nodes: u32) -> Secured {
    let secured = Secured::start(nodes).await;
    for command in [
        "tenant create acme",
        "tenant create acme2",
        "tenant create present",
        "kafka-topics --create --topic acme/a/b/present --replica-assignment 1",
        "group reset acme/a/b/present --topic acme/a/b/present --to earliest",
        "topic create acme/a/b/sink",
        "processor create acme/a/b/present --from acme/a/b/present --to acme/a/b/sink",
        "user create revoked --out revoked",
        "acl grant revoked admin --cluster",
        "user revoke revoked",
        "user create revoked --out namesake",
        "acl grant revoked admin --cluster",
    ] {
        secured.admin(command).await;
    }
    secured.cli(ADMIN, "produce acme/a/b/present").stdin("value\n").run().await.success();
    secured.add_user(PRESENT, "acme/a/b", &["read --topic acme/a/b/present"]).await;
    for Caller { name, grant, .. } in CALLERS.iter().filter(|caller| ![ADMIN, NODE].contains(&caller.name)) {
        let home = match *name {
            "rival" => "acme2/a/b",
            // A user with any grant in its tenant may know which processors' names are free in its own home.
            "tracker" => "acme/c/d",
            _ => "acme/a/b",
        };
        secured.add_user(name, home, grant.as_slice()).await;
    }
    secured
}

/// Collects what is wrong, so that one run shows all of it.
#[derive(Default)]
struct Findings(Vec<String>);

impl Findings {
    fn expect(&mut self, holds: bool, finding: impl FnOnce() -> String) {
        self.0.extend((!holds).then(finding));
    }

    fn assert_none(self) {
        assert!(self.0.is_empty(), "{} findings:\n{}", self.0.len(), self.0.join("\n"));
    }
}

/// An answer, without the names in which two requests differed.
fn anonymous(answer: &str) -> String {
    [PRESENT, ABSENT, "acme"].into_iter().fold(answer.to_owned(), |answer, name| answer.replace(name, "?"))
}
