//! What every request must pass, and the headers that every answer gets.

use std::{net::IpAddr, time::Duration};

use axum::{
    extract::Request,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use flotilla_base::quoted;
use flotilla_host as host;
use tokio::time::timeout;

use crate::{Origin, State, problem::Problem};

/// Longer than the broker waits for an election, so that its own explanation comes first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(45);
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// The address that the browser asked for, with its scheme.
#[derive(Clone)]
pub struct Asked(pub Origin);

/// Marks the requests that came over TLS.
#[derive(Clone, Copy)]
pub(crate) struct Encrypted;

pub async fn check(console: State, mut request: Request, next: Next) -> Response {
    let mut response = match admit(&console.config.hosts, &request) {
        Ok(origin) => {
            request.extensions_mut().insert(Asked(origin));
            answer(request, next).await
        }
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// With TLS on, neither a login nor a record may cross a network in the clear.
pub async fn insist_on_tls(console: State, request: Request, next: Next) -> Response {
    let is_exposed = |origin: &Origin| origin.is_https != Some(true) && !origin.is_loopback();
    match request.extensions().get() {
        Some(Asked(origin)) if console.config.tls.is_some() && is_exposed(origin) => {
            let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
            Redirect::to(&format!("{}{target}", Origin { is_https: Some(true), ..origin.clone() })).into_response()
        }
        _ => next.run(request).await,
    }
}

/// A change runs in a task of its own, so that it is finished and logged even if the browser leaves.
async fn answer(request: Request, next: Next) -> Response {
    let is_change = !request.method().is_safe();
    let answering = timeout(REQUEST_TIMEOUT, next.run(request));
    let answer = if is_change { host::spawn_detached(answering).await.ok() } else { Some(answering.await) };
    answer.and_then(Result::ok).unwrap_or_else(|| {
        let caveat = if is_change { " The change may or may not have been made." } else { "" };
        Problem::new(StatusCode::GATEWAY_TIMEOUT, format!("The cluster did not answer in time.{caveat}"))
            .into_response()
    })
}

fn admit(hosts: &[String], request: &Request) -> Result<Origin, (StatusCode, String)> {
    let headers = request.headers();
    let host = text(headers, "host").unwrap_or_default();
    // Another site can point a name of its own at this node, and would then be the console's origin to a browser.
    let is_ours = |Origin { is_https, host, .. }: &Origin| {
        let is_named = host == "localhost" || hosts.iter().any(|known| known.eq_ignore_ascii_case(host));
        is_https.is_none() && (is_named || host.parse::<IpAddr>().is_ok())
    };
    let Some(mut origin) = host.parse().ok().filter(is_ours) else {
        let advice = "use its address, or add that name to --http-advertise";
        return Err((StatusCode::FORBIDDEN, format!("This node does not answer to {}: {advice}.\n", quoted(host))));
    };
    let is_proxied_tls = text(headers, "x-forwarded-proto") == Some("https");
    origin.is_https = Some(is_proxied_tls || request.extensions().get::<Encrypted>().is_some());
    if !request.method().is_safe() && !is_same_origin(headers, host) {
        let refusal = "Nothing was changed, because the request did not come from this console's own pages.\n";
        return Err((StatusCode::FORBIDDEN, refusal.to_owned()));
    }
    Ok(origin)
}

/// No page can forge these two headers. A request that has neither is refused.
fn is_same_origin(headers: &HeaderMap, host: &str) -> bool {
    let by_site = text(headers, "sec-fetch-site").map(|site| site == "same-origin");
    let is_here = |origin: &str| origin.split_once("://").is_some_and(|(_, it)| it.eq_ignore_ascii_case(host));
    by_site.or(text(headers, "origin").map(is_here)).unwrap_or(false)
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
