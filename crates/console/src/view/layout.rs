//! What is around every page.

use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use crate::{assets, params::Params};

pub fn respond(status: StatusCode, document: Markup) -> Response {
    (status, Html(document.into_string())).into_response()
}

/// With no navigation.
pub fn bare(title: &str, content: Markup) -> Markup {
    document(title, html! { main #main.bare { (brand()) (content) } })
}

/// Says what the form before this page did. The link gives only a word, so it cannot put a message on the page.
pub fn notice(params: &Params, messages: &[(&str, &str)]) -> Markup {
    html! {
        @for (_, message) in messages.iter().filter(|(word, _)| *word == params.text("done")) {
            p.banner.good role="status" { (message) }
        }
    }
}

pub fn brand() -> Markup {
    html! { a.brand href="/" { img src=(assets::url("logo.svg")) alt="" width="28" height="28"; "Flotilla" } }
}

pub fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Flotilla" }
                link rel="icon" href=(assets::url("logo.svg"));
                link rel="stylesheet" href=(assets::url("console.css"));
                script src=(assets::url("console.js")) {}
            }
            body { (body) }
        }
    }
}
