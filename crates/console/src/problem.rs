//! Why a page cannot be shown.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use flotilla_base::Error;
use flotilla_codes::Codes;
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
        Self::new(Codes::from(error.kind).http, sentence(&error.message))
    }
}

/// For somebody who has no session. Others get it within the console's frame.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        layout::respond(self.status, layout::bare(self.title(), self.explanation()))
    }
}
