//! Whoever is looking at a page, and the ways in which a page can turn out.

mod frame;

use std::{ops::Deref, sync::Arc};

use axum::{
    extract::{FromRequestParts, Request},
    http::{StatusCode, request::Parts},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use flotilla_base::Error;
use flotilla_broker::Session;
use maud::Markup;

use crate::{Console, State, guard::Asked, problem::Problem, view::layout};

/// A page's handler gets one of these, and it dereferences to their session.
#[derive(Clone)]
pub struct Viewer {
    pub console: Arc<Console>,
    session: Session,
}

/// The body of a page. [`frame`] puts the rest around it.
#[derive(Clone)]
pub struct Page {
    pub status: StatusCode,
    pub title: String,
    pub body: Markup,
}

/// What a handler returns. An error is a page too.
pub type Answer<T = Page> = Result<T, Page>;

impl Page {
    pub fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { status: StatusCode::OK, title: title.into(), body }
    }

    /// For a form that is shown again, because of what came of sending it.
    pub fn after(self, error: Option<&Error>) -> Self {
        Self { status: error.map_or(self.status, |error| Problem::from(error.clone()).status), ..self }
    }
}

/// Sends the browser on from a form, with a word for [`layout::notice`].
pub fn done(path: &str, what: &str) -> Redirect {
    Redirect::to(&format!("{path}{}done={what}", if path.contains('?') { '&' } else { '?' }))
}

/// Finds out who is asking, and puts the navigation around their page.
pub async fn frame(axum::extract::State(console): State, mut request: Request, next: Next) -> Response {
    let Some(Asked(origin)) = request.extensions().get() else { return StatusCode::FORBIDDEN.into_response() };
    let viewer = match console.session_for(request.headers(), origin) {
        Ok(session) => Viewer { console, session },
        Err(problem) => return problem.into_response(),
    };
    let path = request.uri().path().to_owned();
    request.extensions_mut().insert(viewer.clone());
    let mut response = next.run(request).await;
    match response.extensions_mut().remove::<Page>() {
        Some(page) => layout::respond(page.status, frame::framed(&viewer, &path, &page)),
        None => response,
    }
}

impl Deref for Viewer {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl<S: Sync> FromRequestParts<S> for Viewer {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        parts.extensions.get().cloned().ok_or(StatusCode::UNAUTHORIZED)
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

impl From<Problem> for Page {
    fn from(problem: Problem) -> Self {
        Self { status: problem.status, title: problem.title().to_owned(), body: problem.explanation() }
    }
}

impl From<Error> for Page {
    fn from(error: Error) -> Self {
        Problem::from(error).into()
    }
}
