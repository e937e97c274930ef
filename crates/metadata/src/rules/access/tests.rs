use flotilla_base::{ClusterId, ErrorKind, Fingerprint, Home, ReplicaId, TopicName, TransactionalId};

use super::*;
use crate::{
    Command,
    access::{Certificate, MAX_GRANTS_PER_USER, Scope},
};

fn cluster() -> Metadata {
    Metadata::found(ClusterId(1), &[ReplicaId::from(1)])
}

fn name(text: &str) -> UserName {
    text.parse().unwrap()
}

fn certificate(number: u8) -> Certificate {
    Certificate { fingerprint: Fingerprint::from_digest(&[number]), expires_ms: 0, is_end_imposed: false }
}

/// Its id is also the number of its certificate.
fn create(metadata: &mut Metadata, user: &str, id: u8) -> Result<Principal> {
    let (home, certificate) = (Home::default(), certificate(id));
    metadata.apply(Command::Access(Change::CreateUser { name: name(user), id: id.into(), home, certificate }))?;
    Ok(metadata.access.user(&name(user))?.principal())
}

fn grant(metadata: &mut Metadata, user: &str, right: Right, scopes: impl IntoIterator<Item = Scope>) -> Result<()> {
    let grants = scopes.into_iter().map(|scope| (name(user), Grant { scope, right })).collect();
    metadata.apply(Command::Access(Change::Grant(grants)))
}

fn topic(text: &str) -> TopicName {
    TopicName::parse(text, &Home::default()).unwrap()
}

#[test]
fn a_scope_covers_its_names_and_no_neighbours() {
    let covers = |scope: Result<Scope>, name| scope.unwrap().covers(Resource::Topic(&topic(name)));
    assert!(covers(Scope::of_topics("acme/a/b/orders"), "acme/a/b/orders"));
    assert!(!covers(Scope::of_topics("acme/a/b/orders"), "acme/a/b/orders2"));
    assert!(covers(Scope::of_topics("acme/a*"), "acme/ab/c/d"));
    assert!(covers(Scope::of_topics("*"), "acme/a/b/c"));
    assert!(covers(Scope::of_tenant("acme"), "acme/a/b/c"));
    assert!(!covers(Scope::of_tenant("acme"), "acme2/a/b/c"));
    assert!(!covers(Scope::of_groups("acme/*"), "acme/a/b/c"));
    assert!(!Scope::of_topics("acme/*").unwrap().covers(Resource::Tenant("acme")));
    assert!(!Scope::of_tenant("acme").unwrap().covers(Resource::Cluster));
}

#[test]
fn a_pattern_is_a_full_name_or_stays_in_one_tenant() {
    for text in ["", "orders", "acme*", "acme/shop", "/*", "acme/*/b/c", "a b/*", "a/b/c/d/*", "a/b/c/é", "a/b/c/"] {
        assert!(Scope::of_topics(text).is_err(), "{text}");
    }
    assert!(Scope::of_groups("a/b/c/my app/v2*").is_ok());
    assert!(["app", "a/b/c/x\ny"].iter().all(|text| Scope::of_groups(text).is_err()));
    assert!(["", "a/b", "*"].iter().all(|text| Scope::of_tenant(text).is_err()));
    assert_eq!(Scope::of_topics("acme/*").unwrap().tenant(), Some("acme"));
    assert_eq!(Scope::of_topics("*").unwrap().tenant(), None);
}

#[test]
fn only_admin_includes_other_rights() {
    let orders = topic("orders");
    for (given, expected) in
        [(Right::Read, [true, false, false]), (Right::Write, [false, true, false]), (Right::Admin, [true; 3])]
    {
        let mut metadata = cluster();
        let ann = create(&mut metadata, "ann", 1).unwrap();
        assert!(!metadata.reveals(&ann, Resource::Topic(&orders)), "a home grants nothing");
        grant(&mut metadata, "ann", given, Scope::of_topics(orders.full())).unwrap();
        assert_eq!(Right::ALL.map(|right| metadata.allows(&ann, right, Resource::Topic(&orders))), expected);
        assert!(metadata.reveals(&ann, Resource::Tenant("default")) && !metadata.reveals(&ann, Resource::Cluster));
        assert!(!metadata.reveals(&ann, Resource::Topic(&topic("orders.retired-1"))), "no shrink made it");
    }
}

#[test]
fn a_transactional_id_is_used_by_a_write_that_names_it_or_by_a_broad_one_at_home() {
    let ids = ["pay-1", "default/other/app/pay-1", "acme/a/b/pay-1"];
    let ids = ids.map(|id| TransactionalId::parse(id, &Home::default()).unwrap());
    for (right, scope, sees, uses) in [
        (
            Right::Write,
            Scope::of_transactional_ids("default/other/app/pay-1"),
            [false, true, false],
            [false, true, false],
        ),
        (Right::Write, Scope::of_transactional_ids("default/other/app/pay"), [false; 3], [false; 3]),
        (Right::Write, Scope::of_transactional_ids("default/*"), [true, true, false], [true, true, false]),
        (Right::Read, Scope::of_transactional_ids("*"), [true; 3], [false; 3]),
        (Right::Write, Scope::of_tenant("default"), [true, true, false], [true, false, false]),
        (Right::Write, Ok(Scope::Cluster), [true; 3], [true, false, false]),
        (Right::Admin, Scope::of_tenant("default"), [true, true, false], [true, true, false]),
        (Right::Admin, Scope::of_groups("*"), [false; 3], [false; 3]),
    ] {
        let (mut metadata, scope) = (cluster(), scope.unwrap());
        let ann = create(&mut metadata, "ann", 1).unwrap();
        grant(&mut metadata, "ann", right, [scope.clone()]).unwrap();
        let ids = ids.each_ref().map(Resource::TransactionalId);
        assert_eq!(ids.map(|id| metadata.reveals(&ann, id)), sees, "{right} on {scope:?}");
        assert_eq!(ids.map(|id| metadata.allows(&ann, Right::Write, id)), uses, "{right} on {scope:?}");
    }
}

#[test]
fn a_later_user_of_the_same_name_revives_nothing() {
    let mut metadata = cluster();
    let first = create(&mut metadata, "ann", 1).unwrap();
    assert_eq!(create(&mut metadata, "ann", 1), Ok(first.clone()));
    assert_eq!(create(&mut metadata, "ann", 2).unwrap_err().kind, ErrorKind::AlreadyExists);
    grant(&mut metadata, "ann", Right::Admin, [Scope::Cluster]).unwrap();

    let revoke = Command::Access(Change::RevokeUser { name: name("ann"), id: 1 });
    metadata.apply(revoke.clone()).unwrap();
    let second = create(&mut metadata, "ann", 2).unwrap();
    metadata.apply(revoke).unwrap();

    assert!(!metadata.reveals(&second, Resource::Cluster));
    grant(&mut metadata, "ann", Right::Admin, [Scope::Cluster]).unwrap();
    assert!(metadata.reveals(&second, Resource::Cluster) && !metadata.reveals(&first, Resource::Cluster));
    assert!(metadata.access.holder_of(&certificate(1).fingerprint).is_none());
}

#[test]
fn a_grant_that_was_meant_for_a_revoked_user_does_not_reach_its_namesake() {
    let mut metadata = cluster();
    create(&mut metadata, "ann", 2).unwrap();
    let grants = vec![(name("ann"), Grant { scope: Scope::Cluster, right: Right::Read })];
    let for_id = |id| Command::Access(Change::GrantByIds { grants: grants.clone(), ids: [(name("ann"), id)].into() });
    assert_eq!(metadata.apply(for_id(1)).unwrap_err().kind, ErrorKind::NotFound);
    assert_eq!(metadata.apply(for_id(2)), Ok(()));
}

#[test]
fn renewals_keep_the_newest_certificates() {
    let mut metadata = cluster();
    create(&mut metadata, "ann", 1).unwrap();
    let mut renew = |number, replace| {
        let change = Change::RenewUser { name: name("ann"), id: 1, certificate: certificate(number), replace };
        metadata.apply(Command::Access(change)).unwrap();
        Vec::from_iter((1..=6).filter(|it| metadata.access.holder_of(&certificate(*it).fingerprint).is_some()))
    };
    assert_eq!([2, 2, 3, 4, 5].map(|number| renew(number, false))[4], [2, 3, 4, 5]);
    assert_eq!(renew(6, true), [6]);
}

#[test]
fn a_refusal_changes_nothing() {
    let mut metadata = cluster();
    create(&mut metadata, "ann", 1).unwrap();
    let before = metadata.clone();
    let many = (0..=MAX_GRANTS_PER_USER).map(|n| Scope::of_topics(&format!("default/a/b/{n}")).unwrap());
    assert_eq!(grant(&mut metadata, "ann", Right::Read, many).unwrap_err().kind, ErrorKind::Limit);
    assert_eq!(grant(&mut metadata, "bob", Right::Read, [Scope::Cluster]).unwrap_err().kind, ErrorKind::NotFound);
    assert_eq!(create(&mut metadata, "bob", 1).unwrap_err().kind, ErrorKind::Conflict);
    assert_eq!(metadata, before);
}

#[test]
fn a_deleted_tenant_takes_its_grants_along() {
    let mut metadata = cluster();
    let ann = create(&mut metadata, "ann", 1).unwrap();
    let scopes = [Scope::of_tenant("default"), Scope::of_topics("default/*"), Scope::of_groups("*")];
    grant(&mut metadata, "ann", Right::Read, scopes.map(Result::unwrap)).unwrap();
    Arc::make_mut(&mut metadata.access).forget_tenant("default");
    let left: Vec<_> = metadata.access.user_of(&ann).unwrap().grants.iter().map(Grant::to_string).collect();
    assert_eq!(left, ["read on group \"*\""]);
}
