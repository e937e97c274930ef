//! A form as a browser submits it.

use axum::{
    body::Bytes,
    extract::{FromRequest, Request},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use flotilla_base::Result;

use crate::{params::Params, problem::Problem};

/// The fields in a request's body, which axum holds to 2 MiB.
pub struct Form(pub Params);

impl<S: Send + Sync> FromRequest<S> for Form {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let body = Bytes::from_request(request, state).await.map_err(IntoResponse::into_response)?;
        // The parser would put U+FFFD in place of such bytes, and that would be stored.
        if percent_encoding::percent_decode(&body).decode_utf8().is_err() {
            return Err(Problem::new(StatusCode::BAD_REQUEST, "the form is not UTF-8").into_response());
        }
        Ok(Self(Params::parse(&body)))
    }
}
