//! Trading a login link for a cookie, and finding the session that a request's cookie stands for.
//!
//! A login is no more than its certificate, which is checked again on every request. So it ends when that expires, is
//! replaced or is revoked.

use std::time::Duration;

use axum::{
    Extension,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use flotilla_broker::{ConnectionIdentity, Routing, Session};

use crate::{Console, Origin, State, guard::Asked, params::Params, problem::Problem};

const LOGIN_LIFETIME: Duration = Duration::from_secs(8 * 3600);

pub async fn enter(
    console: State,
    Extension(Asked(origin)): Extension<Asked>,
    params: Params,
) -> Result<Response, Problem> {
    if console.config.tls.is_none() {
        return Ok(Redirect::to("/").into_response());
    }
    let identity = console.config.authenticator.redeem(params.text("token"))?;
    let identity = identity.ok_or_else(|| log_in("That link has been used, has expired, or is for another node."))?;
    let session = console.session_of(&identity)?;
    tracing::info!(target: "audit", "{} logged in to the console", session.principal());
    Ok(set_cookie(&origin, &console.logins.issue(session.principal(), identity, LOGIN_LIFETIME), LOGIN_LIFETIME))
}

pub async fn leave(console: State, Extension(Asked(origin)): Extension<Asked>, headers: HeaderMap) -> Response {
    console.logins.take(cookie(&headers, &origin).unwrap_or_default());
    set_cookie(&origin, "", Duration::ZERO)
}

impl Console {
    pub(crate) fn session_for(&self, headers: &HeaderMap, origin: &Origin) -> Result<Session, Problem> {
        if self.config.tls.is_none() {
            return Ok(self.unchecked_session(self.listener_near(origin))?);
        }
        let secret = cookie(headers, origin).ok_or_else(|| log_in("This cluster needs to know who you are."))?;
        self.session_of(&self.logins.holder(secret).ok_or_else(|| log_in("Your login has ended."))?)
    }

    fn session_of(&self, identity: &ConnectionIdentity) -> Result<Session, Problem> {
        if !self.config.tls.as_ref().is_some_and(|tls| tls.still_trusts(&identity.chain)) {
            return Err(log_in("Your certificate has expired, or has been revoked."));
        }
        Ok(self.config.authenticator.session(identity, Routing::Forward)?)
    }

    /// The listener whose addresses are most likely to work where the browser is.
    fn listener_near(&self, origin: &Origin) -> &str {
        let is_near = |host: &str| {
            let advertised = Origin { host: host.to_ascii_lowercase(), ..origin.clone() };
            advertised == *origin || (advertised.is_loopback() && origin.is_loopback())
        };
        let listeners = &self.config.listeners;
        listeners.iter().find(|it| is_near(&it.address.host)).or(listeners.first()).map_or("", |it| &it.name)
    }
}

fn log_in(why: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, why)
}

/// Browsers share cookies among the ports of a host, which may each be another node.
fn cookie_name(origin: &Origin) -> String {
    format!("flotilla-{}", origin.port.unwrap_or(0))
}

fn cookie<'a>(headers: &'a HeaderMap, origin: &Origin) -> Option<&'a str> {
    let cookies = headers.get_all(header::COOKIE).iter().filter_map(|line| str::from_utf8(line.as_bytes()).ok());
    let name = cookie_name(origin);
    cookies.flat_map(|line| line.split(';')).find_map(|pair| pair.trim().strip_prefix(&name)?.strip_prefix('='))
}

fn set_cookie(origin: &Origin, secret: &str, lifetime: Duration) -> Response {
    let secure = if origin.is_https == Some(true) { "; Secure" } else { "" };
    let (name, seconds) = (cookie_name(origin), lifetime.as_secs());
    let cookie = format!("{name}={secret}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response()
}
