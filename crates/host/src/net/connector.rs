//! Dialing without TLS, for tonic.

use std::{
    error::Error,
    task::{Context, Poll},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use http::Uri;
use hyper_util::{client::legacy::connect::HttpConnector, rt::TokioIo};
use tower_service::Service;

use super::{TcpStream, connect};
use crate::simulation::world;

#[derive(Clone)]
pub struct Connector(HttpConnector);

/// For `connect_with_connector`. The time is shared among the addresses of a name.
pub fn connector(timeout: Duration) -> Connector {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(timeout));
    Connector(connector)
}

impl Service<Uri> for Connector {
    type Response = TokioIo<TcpStream>;
    type Error = Box<dyn Error + Send + Sync>;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        if world().is_some() {
            let address = uri.authority().map_or("", |it| it.as_str()).parse();
            return async move { Ok(TokioIo::new(connect(&address?).await?)) }.boxed();
        }
        self.0.call(uri).map(|socket| Ok(TokioIo::new(TcpStream::Real(socket?.into_inner())))).boxed()
    }
}
