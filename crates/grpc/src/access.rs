//! The `Access` service.

use flotilla_base::{ErrorKind, Home, Result};
use flotilla_broker::{Catalog, NewCertificate, Session};
use flotilla_metadata::access::{Certificate, Grant, Grantee, Principal, Right, Scope, User};
use flotilla_proto::v1::{self, access_server::Access, grant};
use tonic::{Request, Response};

use crate::{
    service::Service,
    status::{Answer, respond},
};

#[tonic::async_trait]
impl Access for Service {
    async fn create_user(&self, request: Request<v1::CreateUserRequest>) -> Answer<v1::CreateUserResponse> {
        let (session, v1::CreateUserRequest { name, home, certificate }) = (self.session()?, request.into_inner());
        let creating = async {
            let home = (!home.is_empty()).then(|| Home::parse(&home)).transpose()?;
            session.create_user(name.parse()?, home, read_certificate(&certificate)?).await
        };
        respond(creating.await.map(|user| v1::CreateUserResponse { user: Some(describe(&user)) }))
    }

    async fn list_users(&self, _: Request<v1::ListUsersRequest>) -> Answer<v1::ListUsersResponse> {
        let users = self.session()?.users().await;
        Ok(Response::new(v1::ListUsersResponse { users: users.iter().map(|user| describe(user)).collect() }))
    }

    async fn renew_user(&self, request: Request<v1::RenewUserRequest>) -> Answer<v1::RenewUserResponse> {
        let (session, v1::RenewUserRequest { name, certificate, replace }) = (self.session()?, request.into_inner());
        let renewing = async { session.renew_user(&name.parse()?, read_certificate(&certificate)?, replace).await };
        respond(renewing.await.map(|user| v1::RenewUserResponse { user: Some(describe(&user)) }))
    }

    async fn revoke_user(&self, request: Request<v1::RevokeUserRequest>) -> Answer<v1::RevokeUserResponse> {
        let session = self.session()?;
        let revoking = async { session.revoke_user(&request.get_ref().name.parse()?).await };
        respond(revoking.await.map(|()| v1::RevokeUserResponse {}))
    }

    async fn add_grants(&self, request: Request<v1::AddGrantsRequest>) -> Answer<v1::AddGrantsResponse> {
        let session = self.session()?;
        let granting = async { session.grant(read_grants(&request.get_ref().grants)?).await };
        respond(granting.await.map(|()| v1::AddGrantsResponse {}))
    }

    async fn remove_grants(&self, request: Request<v1::RemoveGrantsRequest>) -> Answer<v1::RemoveGrantsResponse> {
        let session = self.session()?;
        let withdrawing = async { session.withdraw(read_grants(&request.get_ref().grants)?).await };
        respond(withdrawing.await.map(|()| v1::RemoveGrantsResponse {}))
    }

    async fn list_grants(&self, _: Request<v1::ListGrantsRequest>) -> Answer<v1::ListGrantsResponse> {
        Ok(Response::new(v1::ListGrantsResponse { grants: write_grants(self.session()?.grants().await) }))
    }

    async fn create_login_link(&self, _: Request<v1::CreateLoginLinkRequest>) -> Answer<v1::CreateLoginLinkResponse> {
        respond(self.authenticator.login_link(&self.identity).await.map(|link| v1::CreateLoginLinkResponse {
            url: link.url,
            lifetime_ms: link.lifetime.map(|lifetime| lifetime.as_millis() as u64),
        }))
    }

    async fn get_catalog(&self, request: Request<v1::GetCatalogRequest>) -> Answer<v1::GetCatalogResponse> {
        respond(catalog(&self.session()?, &request.get_ref().user).await)
    }
}

fn read_certificate(pem: &str) -> Result<NewCertificate> {
    let found = flotilla_tls::Details::for_user(pem);
    let found = found.map_err(|cause| ErrorKind::InvalidRequest.with(cause.to_string()))?;
    Ok(NewCertificate {
        is_end_set: found.set_end().is_some(),
        expires_ms: found.expiry.0,
        fingerprint: found.fingerprint,
    })
}

fn describe(user: &User) -> v1::User {
    let certificate =
        |it: &Certificate| v1::UserCertificate { fingerprint: it.fingerprint.to_string(), expires_ms: it.expires_ms };
    let certificates = user.certificates.iter().map(certificate).collect();
    v1::User { name: user.name.to_string(), home: user.home.to_string(), certificates }
}

pub(crate) fn read_grants(grants: &[v1::Grant]) -> Result<Vec<(Grantee, Grant)>> {
    let lacks = |what| ErrorKind::InvalidRequest.with(format!("a grant needs {what}"));
    let read = |given: &v1::Grant| {
        let right = Right::ALL.into_iter().find(|right| write_right(*right) == given.right);
        let scope = match &given.scope {
            Some(grant::Scope::Topic(pattern)) => Scope::of_topics(pattern)?,
            Some(grant::Scope::Group(pattern)) => Scope::of_groups(pattern)?,
            Some(grant::Scope::TransactionalId(pattern)) => Scope::of_transactional_ids(pattern)?,
            Some(grant::Scope::Tenant(name)) => Scope::of_tenant(name)?,
            Some(grant::Scope::Cluster(true)) => Scope::Cluster,
            Some(grant::Scope::Cluster(false)) | None => {
                return Err(lacks("a topic, a group, a transactional id, a tenant or the cluster"));
            }
        };
        Ok((given.user.parse()?, Grant { scope, right: right.ok_or_else(|| lacks("a right"))? }))
    };
    grants.iter().map(read).collect()
}

fn write_grants(grants: Vec<(Grantee, Grant)>) -> Vec<v1::Grant> {
    let write = |(user, Grant { scope, right }): (Grantee, Grant)| {
        let scope = match scope {
            Scope::Topics(pattern) => grant::Scope::Topic(pattern.to_string()),
            Scope::Groups(pattern) => grant::Scope::Group(pattern.to_string()),
            Scope::TransactionalIds(pattern) => grant::Scope::TransactionalId(pattern.to_string()),
            Scope::Tenant(name) => grant::Scope::Tenant(name.to_string()),
            Scope::Cluster => grant::Scope::Cluster(true),
        };
        v1::Grant { user: user.to_string(), right: write_right(right), scope: Some(scope) }
    };
    grants.into_iter().map(write).collect()
}

fn write_right(right: Right) -> i32 {
    i32::from(match right {
        Right::Read => v1::Right::Read,
        Right::Write => v1::Right::Write,
        Right::Admin => v1::Right::Admin,
    })
}

async fn catalog(session: &Session, user: &str) -> Result<v1::GetCatalogResponse> {
    let user = (!user.is_empty()).then(|| user.parse()).transpose()?;
    let Catalog { principal, home, topics, grants } = session.catalog(user.as_ref()).await?;
    let topics = topics.into_iter().map(|(topic, rights)| v1::CatalogTopic {
        name: topic.name.relative_to(&home).to_owned(),
        full_name: topic.name.full().to_owned(),
        description: topic.description.clone(),
        rights: rights.into_iter().map(write_right).collect(),
        partitions: topic.partitions.len() as u32,
        retention_ms: topic.settings.retention().map(|retention| retention.as_millis() as u64),
        retention_bytes: topic.settings.retention_bytes(),
        compacted: topic.settings.is_compacted(),
        schema: topic.models.current().map(crate::schemas::outline),
    });
    Ok(v1::GetCatalogResponse {
        principal: principal.to_string(),
        home: home.to_string(),
        topics: topics.collect(),
        grants: write_grants(grants),
        bootstrap_servers: session.nodes().into_iter().filter_map(|node| Some(node.address?.to_string())).collect(),
        tls: *session.principal() != Principal::Unchecked,
    })
}
