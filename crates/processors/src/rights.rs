//! What a processor may do. A worker writes as the node itself, so these checks are all that holds it to its owner.

use std::sync::Arc;

use flotilla_base::{Denial, ErrorKind, FeatureLevel, Result, TopicName};
use flotilla_metadata::{
    Metadata,
    access::{Principal, Resource, Right, User},
    processor::{Processor, Spec},
};
use flotilla_partition::checkpoints::{Outlet, Owner, Recipe};
use flotilla_replication::Node;
use flotilla_tls::NodeTls;

pub struct Rights {
    pub tls: Option<NodeTls>,
    pub node: Arc<Node>,
}

impl Rights {
    /// Fails, saying why, if a processor may not run. Unlike the metadata, a node knows the time and `revoked.crt`.
    pub fn check_processor(&self, processor: &Processor, metadata: &Metadata) -> Result<()> {
        metadata.check_processor(processor)?;
        let (spec, owner) = (&processor.spec, Owner::of(&processor.spec));
        spec.outputs().try_for_each(|output| self.check_owner(&owner, &spec.source, output, metadata))
    }

    /// Whether a processor that may run may write to a topic of a recipe, which can be older than its last update.
    ///
    /// A topic that it no longer names needs the rights both of its owner and of whoever chose that topic. Otherwise an
    /// admin who pointed it elsewhere would lend their own rights to the old target.
    pub fn may_write(&self, spec: &Spec, recipe: &Recipe, outlet: &Outlet, metadata: &Metadata) -> bool {
        let has_rights = |owner: &Owner| {
            metadata.allows(&owner.principal, Right::Read, Resource::Topic(&spec.source))
                && metadata.allows(&owner.principal, Right::Write, Resource::Topic(&outlet.name))
                && self.check_owner(owner, &spec.source, &outlet.name, metadata).is_ok()
        };
        let stays_in_tenant = outlet.name.tenant() == spec.source.tenant();
        let is_named = spec.outputs().any(|name| *name == outlet.name);
        outlet.topic(metadata).is_some()
            && (is_named || has_rights(&Owner::of(spec)) && recipe.owner.as_ref().map_or(stays_in_tenant, has_rights))
    }

    /// Refuses an owner who has the rights in name, and whom this node would not let in.
    fn check_owner(&self, owner: &Owner, source: &TopicName, output: &TopicName, metadata: &Metadata) -> Result<()> {
        let has_expired =
            |user: &Arc<User>| user.certificates.iter().all(|it| Some(it.expires_ms) <= self.node.time().agreed_ms);
        let mut step = "`flotilla processor update` takes it over";
        let why = match (&self.tls, &owner.principal, &owner.key) {
            (Some(tls), _, Some(key)) if tls.has_revoked_key(key) => {
                format!("the certificate of its owner, {}, has been revoked", owner.principal)
            }
            (Some(tls), Principal::Root(name), None) if tls.has_revoked_admin(name) => {
                if metadata.level < FeatureLevel::V2 {
                    step = "run `flotilla processor update` under another name, or after `flotilla cluster upgrade`";
                }
                format!(
                    "it knows its owner, {}, only by name, as it was made at feature level 1, and a certificate of \
                     that name has been revoked",
                    owner.principal
                )
            }
            (Some(_), Principal::Unchecked, _) if source.tenant() != output.tenant() => {
                "it was made without TLS, so nobody vouches for its writing to another tenant".to_owned()
            }
            (Some(_), principal, _) if metadata.access.user_of(principal).is_some_and(has_expired) => {
                format!("the certificates of its owner, {principal}, have expired")
            }
            _ => return Ok(()),
        };
        Err(ErrorKind::Denied(Denial::Topic).with(format!("{why}: {step}")))
    }
}
