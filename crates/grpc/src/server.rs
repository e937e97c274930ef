//! The HTTP/2 server and its services.

use std::{io, net::IpAddr};

use flotilla_broker::{Authenticator, ConnectionIdentity};
use flotilla_host as host;
use flotilla_proto::v1::{
    self, access_server, admin_server, groups_server, nodes_server, processors_server, records_server, schemas_server,
    tenants_server, transactions_server,
};
use futures::{FutureExt, future::BoxFuture};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{RequestMemory, Socket, connection, service::Service};

/// The services of one listener.
#[derive(Clone)]
pub struct Server {
    authenticator: Authenticator,
    /// Health and reflection, which are the same for every caller.
    routes: Routes,
    request_memory: RequestMemory,
    closing: CancellationToken,
}

impl Server {
    /// After `closing`, each connection takes no new calls, and ends with its last.
    pub async fn start(
        authenticator: Authenticator,
        request_memory: RequestMemory,
        closing: CancellationToken,
    ) -> io::Result<Self> {
        let (reporter, health) = tonic_health::server::health_reporter();
        report(&reporter, ServingStatus::NotServing).await;
        host::spawn_detached(keep_reporting(reporter, authenticator.clone(), closing.clone()));
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let routes = Routes::default()
            .add_service(health)
            .add_service(reflection().build_v1().map_err(io::Error::other)?)
            .add_service(reflection().build_v1alpha().map_err(io::Error::other)?);
        Ok(Self { authenticator, routes, request_memory, closing })
    }

    /// Serves one connection to its end.
    ///
    /// The socket and the future are boxed so that HTTP/2 and the services are compiled once, in this crate. An `async fn`
    /// is compiled in each crate that awaits it, and a generic one for each kind of socket.
    pub fn serve(self, socket: Box<dyn Socket>, host: IpAddr, identity: ConnectionIdentity) -> BoxFuture<'static, ()> {
        let account = self.request_memory.open_account();
        let service = Service {
            authenticator: self.authenticator,
            identity,
            account: account.clone(),
            client: format!("gRPC client at {host}").into(),
        };
        let routes = (self.routes)
            .add_service(access_server::AccessServer::new(service.clone()))
            .add_service(admin_server::AdminServer::new(service.clone()))
            .add_service(groups_server::GroupsServer::new(service.clone()))
            .add_service(nodes_server::NodesServer::new(service.clone()))
            .add_service(processors_server::ProcessorsServer::new(service.clone()))
            .add_service(schemas_server::SchemasServer::new(service.clone()))
            .add_service(tenants_server::TenantsServer::new(service.clone()))
            .add_service(transactions_server::TransactionsServer::new(service.clone()))
            .add_service(records_server::RecordsServer::new(service));
        connection::serve(socket, routes.prepare(), self.request_memory, account, self.closing).boxed()
    }
}

async fn keep_reporting(reporter: HealthReporter, authenticator: Authenticator, closing: CancellationToken) {
    closing.run_until_cancelled(authenticator.joined()).await;
    report(&reporter, ServingStatus::Serving).await;
    closing.cancelled().await;
    report(&reporter, ServingStatus::NotServing).await;
}

async fn report(reporter: &HealthReporter, status: ServingStatus) {
    for service in [
        "",
        admin_server::SERVICE_NAME,
        groups_server::SERVICE_NAME,
        records_server::SERVICE_NAME,
        transactions_server::SERVICE_NAME,
    ] {
        reporter.set_service_status(service, status).await;
    }
}
