//! Aborting a transaction, after a page that says what that does.

use axum::response::Redirect;
use flotilla_base::{Error, Result};
use flotilla_partition::TransactionKey;
use flotilla_transactions::{Description, State};
use maud::html;

use super::{DETAIL_PATH, PATH, moment, url};
use crate::{
    params::Params,
    submitted::Form,
    view::{form::refusal, heading},
    viewer::{Answer, Page, Viewer, done},
};

pub async fn confirm(viewer: Viewer, params: Params) -> Answer {
    Ok(confirmation(&viewer, &describe(&viewer, &params).await?, None))
}

pub async fn abort(viewer: Viewer, params: Params, Form(form): Form) -> Answer<Redirect> {
    let description = describe(&viewer, &params).await?;
    let refused = |error| confirmation(&viewer, &description, Some(&error));
    let is_meant = |open| token(open) == form.text("transaction");
    viewer.abort_transaction(&description.id, is_meant).await.map_err(refused)?;
    Ok(done(&url(DETAIL_PATH, &description.id), "aborted"))
}

async fn describe(viewer: &Viewer, params: &Params) -> Result<Description> {
    let id = viewer.transactional_id(params.raw("id"))?;
    viewer.permit().use_transaction(&id)?;
    viewer.describe_transaction(&id).await
}

/// Consent is to this very transaction, so it does not carry over to the next one of the same id.
fn token(transaction: TransactionKey) -> String {
    format!("{}.{}", transaction.producer, transaction.serial)
}

fn confirmation(viewer: &Viewer, description: &Description, error: Option<&Error>) -> Page {
    let (name, back) = (viewer.name_of_transactional_id(&description.id), url(DETAIL_PATH, &description.id));
    let open = description.transaction.filter(|_| description.state == State::Open);
    let body = html! {
        nav.crumbs aria-label="Scope" { a href=(PATH) { "Transactions" } a href=(back) { bdi { (name) } } }
        (heading("Abort the transaction", "Nothing changes until you confirm.", html! {}))
        form.card.form method="post" {
            (refusal(error))
            @if let Some((transaction, started_ms)) = open.zip(description.started_ms) {
                p {
                    "This discards the records and offsets of the transaction that " code { bdi { (name) } } " opened at "
                    (moment(started_ms)) " UTC, and fences its producer. It cannot be undone."
                }
                input type="hidden" name="transaction" value=(token(transaction));
                div.actions { button #submit.danger { "Abort the transaction" } a.button href=(back) { "Cancel" } }
            } @else {
                p { code { bdi { (name) } } " has no open transaction." }
            }
        }
    };
    Page::new(format!("Abort the transaction of {name}"), body).after(error)
}
