//! Why a page cannot be shown.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use flotilla_base::{Error, ErrorKind};
use maud::{Markup, html};

use crate::view::{layout, sentence};

#[derive(Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub message: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn title(&self) -> &'static str {
        match self.status {
            StatusCode::UNAUTHORIZED => "Log in",
            StatusCode::FORBIDDEN => "Access denied",
            StatusCode::NOT_FOUND => "Not found",
            status if status.is_client_error() => "That cannot be done",
            _ => "Not available right now",
        }
    }

    /// One that may pass gives way to the page by itself.
    pub fn explanation(&self) -> Markup {
        html! {
            section.card.empty data-retry[self.status == StatusCode::SERVICE_UNAVAILABLE] {
                h1 { (self.title()) }
                p { (self.message) }
                @if self.status == StatusCode::UNAUTHORIZED {
                    p { "Run this with your credentials folder, and open the link that it prints." }
                    pre.code { "flotilla console --credentials DIR" }
                } @else {
                    a.button href="/" { "Go to the cluster" }
                }
            }
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
            ErrorKind::Denied(_) => StatusCode::FORBIDDEN,
            ErrorKind::UnknownTopic | ErrorKind::UnknownPartition | ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Group(flotilla_base::GroupFault::Unknown) => StatusCode::NOT_FOUND,
            ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            kind if kind.is_retriable() => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, sentence(&error.message))
    }
}

/// For somebody who has no session. Others get it within the console's frame.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        layout::respond(self.status, layout::bare(self.title(), self.explanation()))
    }
}
