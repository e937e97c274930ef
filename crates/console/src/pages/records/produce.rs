//! Writing one record.

use std::sync::Arc;

use axum::response::Redirect;
use bytes::Bytes;
use flotilla_base::{Error, ErrorKind, Offset, Result, quoted};
use flotilla_host as host;
use flotilla_metadata::{
    Topic,
    access::{Resource, Right},
};
use flotilla_partition::Partition;
use flotilla_record::{BatchBuilder, Compression, Header, Record, partition_for_key};
use maud::html;

use super::{partition_field, row};
use crate::{
    pages::topics::{self, masthead},
    params::Params,
    submitted::Form,
    view::{form::refusal, layout::notice},
    viewer::{Answer, Page, Viewer, done},
};

pub async fn new(viewer: Viewer, params: Params) -> Answer {
    let topic = viewer.topic(params.text("topic")).await?;
    viewer.permit().produce(&topic.name)?;
    Ok(page(&viewer, &topic, &params, None))
}

pub async fn store(viewer: Viewer, params: Params, Form(form): Form) -> Answer<Redirect> {
    let topic = viewer.topic(params.text("topic")).await?;
    let stored = append(&viewer, &topic, &form).await;
    let (partition, offset) = stored.map_err(|error| page(&viewer, &topic, &form, Some(&error)))?;
    let next = match viewer.may(Right::Read, Resource::Topic(&topic.name)) {
        true => row::url("/records/show", &partition, offset),
        false => topics::url("/records/produce", &topic),
    };
    Ok(done(&next, "stored"))
}

async fn append(viewer: &Viewer, topic: &Arc<Topic>, form: &Params) -> Result<(Partition, Offset)> {
    let mut record = record(form, viewer.now_ms())?;
    if let Some(value) = record.value.as_mut().filter(|_| form.text("format") != "hex") {
        *value = viewer.encode_value(topic, value.clone()).await?;
    }
    let by_key = || match &record.key {
        Some(key) => partition_for_key(key, topic.open_partitions()),
        None => host::random_range(0..topic.open_partitions()),
    };
    let partition = Partition::of(topic, form.count("partition")?.unwrap_or_else(by_key))?;
    flotilla_partition::RecordRules::of(topic, record.timestamp_ms).check(&record)?;
    let mut builder = BatchBuilder::new();
    builder.push(&record);
    let batch = builder.finish(Compression::None, None).into_bytes();
    let appended = viewer.patiently(|| async { viewer.append(&partition, batch.clone()).await?.await }).await?;
    Ok((partition, appended.base_offset))
}

fn record(form: &Params, timestamp_ms: i64) -> Result<Record> {
    let bytes = |text: &str| Bytes::copy_from_slice(text.as_bytes());
    // A browser sends every line break as CRLF.
    let value = match form.text("format") {
        "null" => None,
        "hex" => Some(from_hex(form.raw("value"))?),
        _ => Some(bytes(&form.raw("value").replace("\r\n", "\n"))),
    };
    let header = |line: &str| match line.split_once('=') {
        Some((name, value)) => Ok(Header { name: name.trim().to_owned(), value: Some(bytes(value.trim())) }),
        None => Err(ErrorKind::InvalidRequest.with(format!("the header {} is not NAME=VALUE", quoted(line)))),
    };
    let headers =
        form.text("headers").lines().filter(|line| !line.trim().is_empty()).map(header).collect::<Result<_>>()?;
    let key = Some(form.raw("key")).filter(|key| !key.is_empty()).map(bytes);
    Ok(Record { key, value, headers, timestamp_ms })
}

fn from_hex(text: &str) -> Result<Bytes> {
    let digits: Option<Vec<u32>> = text.chars().filter(|c| !c.is_whitespace()).map(|c| c.to_digit(16)).collect();
    let digits = digits.filter(|digits| digits.len().is_multiple_of(2));
    let digits =
        digits.ok_or_else(|| ErrorKind::InvalidRequest.with("the value is not hex: write it like 00 ff 1a"))?;
    Ok(digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect())
}

fn page(viewer: &Viewer, topic: &Topic, form: &Params, error: Option<&Error>) -> Page {
    let model = topic.models.current().map(|it| topics::model_name(it));
    let hint = model
        .map(|model| format!("Write JSON. It is stored as the topic's model has it: {model}."))
        .unwrap_or_default();
    let formats = [("text", "Text or JSON"), ("hex", "Hex"), ("null", "Null (a tombstone)")];
    let body = html! {
        (masthead(viewer, topic, "/records/produce"))
        (notice(form, &[("stored", "The record is stored, on the disk of every in-sync replica.")]))
        form.card.form method="post" {
            (refusal(error))
            div.fields {
                (form.field("key", "Key").placeholder("None").input())
                (partition_field(topic, form, "By the key"))
                (form.field("format", "The value is").select(formats))
            }
            (form.field("value", "Value").hint(&hint).area(10))
            (form.field("headers", "Headers").placeholder("source=console").hint("NAME=VALUE, one on each line.").area(2))
            div.actions { button #submit.primary { "Produce the record" } }
        }
    };
    Page::new(format!("Produce to {}", viewer.name_of(&topic.name)), body).after(error)
}
