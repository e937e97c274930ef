//! Creating, changing and deleting a topic. A form that is refused comes back as it was sent, with the reason.

use axum::response::Redirect;
use flotilla_base::{Error, ErrorKind};
use flotilla_broker::{Consent, Loss};
use flotilla_metadata::Topic;
use maud::html;

use super::{masthead, settings, url};
use crate::{
    params::Params,
    submitted::Form,
    view::{count, form::refusal, heading},
    viewer::{Answer, Page, Viewer, done},
};

pub async fn new(viewer: Viewer) -> Page {
    creation_form(&viewer, &Params::default(), None)
}

pub async fn create(viewer: Viewer, Form(form): Form) -> Answer<Redirect> {
    let creating = async { viewer.create_topic(form.text("name"), settings::spec(&form)?).await };
    let topic = creating.await.map_err(|error| creation_form(&viewer, &form, Some(&error)))?;
    Ok(done(&url("/topics/show", &topic), "created"))
}

fn creation_form(viewer: &Viewer, form: &Params, error: Option<&Error>) -> Page {
    let hint = format!("A bare name lies in {}. Elsewhere, write tenant/product/component/name.", viewer.home());
    let body = html! {
        (heading("Create a topic", "What is left empty gets the default of the tenant or the cluster.", html! {}))
        form.card.form method="post" {
            (refusal(error))
            (form.field("name", "Name").placeholder("orders").hint(&hint).required().input())
            (settings::fields(form))
            div.actions { button #submit.primary { "Create the topic" } a.button href="/topics" { "Cancel" } }
        }
    };
    Page::new("Create a topic", body).after(error)
}

pub async fn edit(viewer: Viewer, params: Params) -> Answer {
    let topic = viewer.topic(params.text("topic")).await?;
    viewer.permit().change_topic(&topic.name)?;
    Ok(editing_form(&viewer, &topic, &settings::filled_in(&topic), None, &[]))
}

pub async fn alter(viewer: Viewer, params: Params, Form(form): Form) -> Answer<Redirect> {
    let topic = viewer.identified_topic(params.text("topic"), Some(form.text("id").parse()?)).await?;
    let refused = |error| editing_form(&viewer, &topic, &form, Some(&error), &[]);
    let change = settings::change(&form).map_err(refused)?;
    let losses = viewer.preview_change(topic.name.full(), change.clone()).await.map_err(refused)?;
    if !losses.is_empty() && form.text("consent") != causes(&losses) {
        return Err(editing_form(&viewer, &topic, &form, None, &losses));
    }
    let consent = if losses.is_empty() { Consent::Withheld } else { Consent::Given };
    viewer.alter_topic(topic.name.full(), change, consent).await.map_err(refused)?;
    Ok(done(&url("/topics/show", &topic), "saved"))
}

/// Consent is to these very losses, so it does not carry over to a value that is then edited again.
fn causes(losses: &[Loss]) -> String {
    Vec::from_iter(losses.iter().map(|loss| loss.cause.as_str())).join("; ")
}

fn editing_form(viewer: &Viewer, topic: &Topic, form: &Params, error: Option<&Error>, losses: &[Loss]) -> Page {
    let body = html! {
        (masthead(viewer, topic, "/topics/edit"))
        form.card.form method="post" {
            (refusal(error))
            @if !losses.is_empty() {
                div.banner.warn role="alert" {
                    strong { "Nothing is saved yet. This can delete records:" }
                    ul { @for loss in losses { li { (loss) } } }
                    label.check { input type="checkbox" name="consent" value=(causes(losses)); "Delete what no longer fits" }
                }
            }
            input type="hidden" name="id" value=(topic.id);
            (settings::fields(form))
            div.actions { button #submit.primary { "Save" } a.button href=(url("/topics/show", topic)) { "Cancel" } }
        }
    };
    Page::new(format!("Edit {}", viewer.name_of(&topic.name)), body).after(error)
}

pub async fn confirm(viewer: Viewer, params: Params) -> Answer {
    let topic = viewer.topic(params.text("topic")).await?;
    let loss = viewer.preview_deletion(&topic).await?;
    Ok(deletion_form(&viewer, &topic, Some(&loss), &Params::default(), None))
}

pub async fn delete(viewer: Viewer, params: Params, Form(form): Form) -> Answer<Redirect> {
    let topic = viewer.identified_topic(params.text("topic"), Some(form.text("id").parse()?)).await?;
    let refused = |error| deletion_form(&viewer, &topic, None, &form, Some(&error));
    if ![topic.name.last_part(), topic.name.full()].contains(&form.text("confirmation")) {
        return Err(refused(ErrorKind::InvalidRequest.with("that is not the topic's name, so nothing was deleted")));
    }
    viewer.delete_topic(topic.name.full()).await.map_err(refused)?;
    Ok(done("/topics", "deleted"))
}

fn deletion_form(viewer: &Viewer, topic: &Topic, loss: Option<&Loss>, form: &Params, error: Option<&Error>) -> Page {
    let retired = loss.map(|loss| loss.retired_topics.join(", ")).filter(|names| !names.is_empty());
    let records = loss.and_then(|loss| loss.records);
    let records = records.map_or("all of its records".to_owned(), |it| format!("its {}", count(it as usize, "record")));
    let label = format!("Type {} to confirm", topic.name.last_part());
    let body = html! {
        (masthead(viewer, topic, "/topics/delete"))
        (super::retired::banner(viewer, topic, "/topics/show"))
        form.card.form method="post" {
            (refusal(error))
            p { "This deletes " code { (topic.name.full()) } " with " (records) ", on every node. It cannot be undone." }
            @if let Some(names) = retired { p { "That includes the records in " code { (names) } ", which shrinks retired from it." } }
            input type="hidden" name="id" value=(topic.id);
            (form.field("confirmation", &label).required().input())
            div.actions { button #submit.danger { "Delete the topic" } a.button href=(url("/topics/show", topic)) { "Cancel" } }
        }
    };
    Page::new(format!("Delete {}", viewer.name_of(&topic.name)), body).after(error)
}
