//! One record, on a page of its own or as a file.

use axum::{http::header, response::IntoResponse};
use flotilla_base::{ErrorKind, Offset, Result, units::parse_count};
use flotilla_broker::Session;
use flotilla_partition::{Isolation, Partition};
use flotilla_record::Record;
use maud::html;

use super::{
    off_thread, readable_topic,
    row::{Shown, url},
};
use crate::{
    pages::topics::masthead,
    params::Params,
    view::layout::notice,
    viewer::{Answer, Page, Viewer},
};

const SHOWN_BYTES: usize = 256 << 10;
const ABORTED: &str = "This record's transaction was aborted, so readers of committed records pass over it.";
const UNSTABLE: &str =
    "This record is in or behind an open transaction, so readers of committed records wait before it.";

struct Found {
    partition: Partition,
    offset: Offset,
    record: Record,
    /// Why a reader of committed records is not given it.
    caveat: Option<&'static str>,
}

pub async fn show(viewer: Viewer, params: Params) -> Answer {
    let _turn = viewer.console.searches.acquire().await;
    let Found { partition, offset, record, caveat } = find(&viewer, &params).await?;
    let has_value = record.value.is_some();
    let (decoder, of) = (viewer.decoder(&partition).await?, partition.clone());
    let show = move || {
        let shown = Shown::new(&of, offset, record, &decoder);
        (shown.time(), shown.parts(SHOWN_BYTES))
    };
    let (time, parts) = off_thread(show).await?;
    let body = html! {
        (masthead(&viewer, partition.topic(), "/records"))
        (notice(&params, &[("stored", "The record is stored, on the disk of every in-sync replica.")]))
        @if let Some(caveat) = caveat { p #caveat.banner.warn role="status" { (caveat) } }
        section #record.card {
            header {
                h2 { "Partition " (partition.number()) ", offset " (offset) span.muted { " · " (time) " UTC" } }
                @if has_value { a.button.small href=(url("/records/download", &partition, offset)) { "Download the value" } }
            }
            div.parts { (parts) }
        }
    };
    Ok(Page::new(format!("Record {offset} of {}", viewer.name_of(&partition.topic().name)), body))
}

/// The bytes as they are stored. A browser saves them, whatever they look like.
pub async fn download(viewer: Viewer, params: Params) -> Answer<impl IntoResponse> {
    let _turn = viewer.console.searches.acquire().await;
    let Found { partition, offset, record, .. } = find(&viewer, &params).await?;
    let name = format!("{}-{}-{offset}.bin", partition.topic().name.last_part(), partition.number());
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
    ];
    Ok((headers, record.value.unwrap_or_default()))
}

/// It finds uncommitted records too, since one that was just produced here may lie behind an open transaction.
async fn find(viewer: &Viewer, params: &Params) -> Result<Found> {
    let partition = Partition::of(&readable_topic(viewer, params).await?, params.count("partition")?.unwrap_or(0))?;
    let offset = Offset(params.read("offset", parse_count)?.unwrap_or(0));
    let wanted = offset..Offset(offset.0.saturating_add(1));
    let mut page = viewer.read(&partition, wanted.clone(), 0).await?;
    let mut caveat = None;
    if page.records.is_empty() {
        caveat = Some(if offset < page.extent.last_stable_offset() { ABORTED } else { UNSTABLE });
        page = Session::clone(viewer).reading(Isolation::Uncommitted).read(&partition, wanted, 0).await?;
    }
    let (_, record) = page.records.into_iter().next().ok_or_else(|| {
        let causes = "it may have been deleted, or the offset may be that of a transaction's marker";
        ErrorKind::NotFound.with(format!("{partition} has no record at offset {offset}: {causes}"))
    })?;
    Ok(Found { partition, offset, record, caveat })
}
