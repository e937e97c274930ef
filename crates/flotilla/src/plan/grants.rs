//! `[[grants]]`. Those that the file does not name are left as they are.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use flotilla_client::Client;
use flotilla_metadata::access::{Grant, Grantee, Right, Scope};
use flotilla_proto::v1::{self, AddGrantsRequest, RemoveGrantsRequest, step::Action};

use super::{
    change::{Change, Stage, Verb},
    document::Fields,
    environments::{Declaration, Declared},
};
use crate::commands::acl::{OwnUsers, is_held_by, to_wire};

const ONE_SCOPE: &str = "a grant needs just one of topic, group, transactional-id, tenant and cluster = true";

type ScopeParser = fn(&str) -> Result<Scope>;

/// Some rights of one user on one scope.
#[derive(Clone, Default)]
pub struct Grants {
    user: Option<Grantee>,
    rights: Vec<Right>,
    scope: Option<Scope>,
}

impl Declaration for Grants {
    fn overlay(&mut self, fields: &mut Fields<'_>) -> Result<()> {
        fields.update("user", &mut self.user, str::parse::<Grantee>)?;
        let lists = Vec::from_iter([fields.take("right")?, fields.take("rights")?].into_iter().flatten());
        if !lists.is_empty() {
            let items = lists.iter().flat_map(|list| list.items());
            self.rights = items.map(|item| item.parse(str::parse::<Right>)).collect::<Result<_>>()?;
        }
        let parsers: [(_, ScopeParser); 5] = [
            ("topic", |text| Ok(Scope::of_topics(text)?)),
            ("group", |text| Ok(Scope::of_groups(text)?)),
            ("transactional-id", |text| Ok(Scope::of_transactional_ids(text)?)),
            ("tenant", |text| Ok(Scope::of_tenant(text)?)),
            ("cluster", whole_cluster),
        ];
        let mut scope = None;
        for (key, parse) in parsers {
            if let Some(value) = fields.take(key)?
                && scope.replace(value.parse(parse)?).is_some()
            {
                return Err(value.place.fault(ONE_SCOPE));
            }
        }
        self.scope = scope.or(self.scope.take());
        Ok(())
    }

    fn check(&self, _: &str) -> Result<()> {
        ensure!(self.user.is_some(), "a grant needs a user");
        ensure!(!self.rights.is_empty(), "a grant needs a right: read, write or admin");
        ensure!(self.scope.is_some(), ONE_SCOPE);
        Ok(())
    }
}

fn whole_cluster(text: &str) -> Result<Scope> {
    ensure!(text.eq_ignore_ascii_case("true"), "cluster can only be true");
    Ok(Scope::Cluster)
}

impl Grants {
    pub fn tenant(&self) -> Option<&str> {
        self.scope.as_ref()?.tenant()
    }

    fn each(&self) -> impl Iterator<Item = (Grantee, Grant)> {
        self.rights.iter().filter_map(|&right| Some((self.user.clone()?, Grant { scope: self.scope.clone()?, right })))
    }
}

pub async fn changes(client: &Client, declared: &[Declared<Grants>]) -> Result<Vec<Change>> {
    if declared.is_empty() {
        return Ok(Vec::new());
    }
    let (existing, own_users) = (client.list_grants().await?, OwnUsers::list(client).await?);
    // A grant that one entry excludes and another has is wanted.
    let (excluded, included): (Vec<_>, Vec<_>) = declared.iter().partition(|entry| entry.is_excluded);
    let wanted = included.iter().flat_map(|entry| entry.wanted.each());
    let wanted_by_name = BTreeSet::from_iter(wanted.map(|(user, grant)| (user.name, grant)));
    let (mut seen, mut changes) = (BTreeSet::new(), Vec::new());
    for entry in included.into_iter().chain(excluded) {
        for (user, grant) in entry.wanted.each() {
            let user = own_users.as_listed(user);
            let is_overruled = entry.is_excluded && wanted_by_name.contains(&(user.name.clone(), grant.clone()));
            if is_overruled || !seen.insert((user.clone(), grant.clone())) {
                continue;
            }
            let grants = vec![to_wire(&user, &grant)];
            // A bare name never gives a right to another tenant's user, but it does withdraw one.
            let is_like =
                |it: &v1::Grant| it.right == grants[0].right && it.scope == grants[0].scope && is_held_by(it, &user);
            let exists = if entry.is_excluded { existing.iter().any(is_like) } else { existing.contains(&grants[0]) };
            let (verb, step) = match (exists, entry.is_excluded) {
                (false, false) => (Verb::Create, Action::AddGrants(AddGrantsRequest { grants })),
                (true, true) => (Verb::Delete, Action::RemoveGrants(RemoveGrantsRequest { grants })),
                _ => continue,
            };
            let name = format!("{grant} to {user}");
            changes.push(Change::of_step(Stage::Grants, (verb, "grant", &name), &entry.place, client, step));
        }
    }
    Ok(changes)
}
