//! The port, which takes both HTTP and HTTPS, and its routes.

use std::{io, sync::Arc, time::Duration};

use axum::{
    Extension, Router, middleware,
    routing::{get, post},
};
use flotilla_host::{
    self as host,
    net::{TcpListener, TcpStream},
};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    Config, Console, assets,
    guard::{self, Encrypted},
    health, login, metrics, pages,
};

const MAX_SEARCHES: usize = 2;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// For a handshake, and for the next request of a connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
/// A connection is asked to end at this age, and is cut at twice that, so one that never reads gives up its place.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(120);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(250);
const TLS_FIRST_BYTE: u8 = 0x16;

/// Serves until `closing`.
pub async fn serve(socket: TcpListener, config: Config, closing: CancellationToken) -> io::Result<()> {
    let console = Arc::new(Console { config, logins: Default::default(), searches: Semaphore::new(MAX_SEARCHES) });
    let plain = routes(&console);
    let secure = plain.clone().layer(Extension(Encrypted));
    while let Some(accepted) = closing.run_until_cancelled(socket.accept()).await {
        let Ok((connection, from)) = accepted else {
            sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        let Some(place) = console.config.admission.admit_http(from.ip().to_canonical()) else { continue };
        let (console, plain, secure) = (console.clone(), plain.clone(), secure.clone());
        host::spawn_detached(closing.clone().run_until_cancelled_owned(async move {
            visit(&console, connection, plain, secure).await;
            drop(place);
        }));
    }
    Ok(())
}

fn routes(console: &Arc<Console>) -> Router {
    pages::routes(console)
        .route("/login", get(login::enter))
        .route("/logout", post(login::leave))
        .route("/assets/{file}", get(assets::serve))
        .layer(middleware::from_fn_with_state(console.clone(), guard::insist_on_tls))
        .route("/metrics", get(metrics::serve))
        .layer(middleware::from_fn_with_state(console.clone(), guard::check))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .with_state(console.clone())
}

async fn visit(console: &Console, connection: TcpStream, plain: Router, secure: Router) -> Option<()> {
    connection.set_nodelay().ok()?;
    let mut first = [0];
    timeout(IDLE_TIMEOUT, connection.peek(&mut first)).await.ok()?.ok()?;
    match &console.config.tls {
        Some(tls) if first[0] == TLS_FIRST_BYTE => {
            converse(timeout(IDLE_TIMEOUT, tls.accept_browser(connection)).await.ok()??, secure).await
        }
        _ => converse(connection, plain).await,
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) -> Option<()> {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)));
    if timeout(CONNECTION_LIFETIME, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        timeout(CONNECTION_LIFETIME, connection).await.ok()?.ok()?;
    }
    Some(())
}
