//! One record, as it stands in a list.

use flotilla_base::{Offset, units::format_size};
use flotilla_broker::{Decoded, Decoder};
use flotilla_partition::Partition;
use flotilla_record::Record;
use maud::{Markup, html};

use crate::{
    pages::topics::model_name,
    params::Params,
    view::{content::Content, count, number, time},
};

const LINE_BYTES: usize = 200;
/// For a record in a list. Its own page shows more.
const PREVIEW_BYTES: usize = 2048;

pub struct Shown {
    partition: Partition,
    pub offset: Offset,
    pub record: Record,
    decoded: Option<Decoded>,
}

/// The address of a page about one record.
pub fn url(path: &str, partition: &Partition, offset: Offset) -> String {
    let topic = Params::default().with("topic", partition.topic().name.full());
    topic.with("partition", partition.number()).with("offset", offset).link(path)
}

impl Shown {
    /// This blocks.
    pub fn new(partition: &Partition, offset: Offset, record: Record, decoder: &Decoder) -> Self {
        let decoded = record.value.as_ref().and_then(|value| decoder.decode(offset, value));
        Self { partition: partition.clone(), offset, record, decoded }
    }

    /// As JSON, if its model can read it.
    pub fn value(&self) -> Option<&[u8]> {
        self.decoded.as_ref().and_then(|it| it.json.as_deref().ok()).or(self.record.value.as_deref())
    }

    pub fn time(&self) -> String {
        match self.record.timestamp_ms {
            -1 => "none".to_owned(),
            time_ms => time(time_ms, "%Y-%m-%d %H:%M:%S%.3f"),
        }
    }

    pub fn row(&self) -> Markup {
        html! {
            details.record {
                summary.columns {
                    time.muted { (self.time()) }
                    span.partition { (self.partition.number()) }
                    span.offset { (number(self.offset)) }
                    code.key { (Content::of(self.record.key.as_deref()).line(LINE_BYTES)) }
                    code.value { (Content::of(self.value()).line(LINE_BYTES)) }
                }
                div.parts {
                    (self.parts(PREVIEW_BYTES))
                    a href=(url("/records/show", &self.partition, self.offset)) { "Open this record" }
                }
            }
        }
    }

    /// Its key, value and headers, each in about `max_bytes`.
    pub fn parts(&self, max_bytes: usize) -> Markup {
        let Record { key, value, headers, .. } = &self.record;
        let (max_headers, value_content) = (max_bytes / LINE_BYTES, Content::of(self.value()));
        let about = |content: Content, bytes: Option<&[u8]>| {
            html! { small.muted { (content.kind()) @if let Some(bytes) = bytes { " · " (format_size(bytes.len() as u64)) } } }
        };
        html! {
            @if let Some(key) = key.as_deref() {
                @let content = Content::of(Some(key));
                h3 { "Key " (about(content, Some(key))) }
                (content.block(max_bytes))
            }
            h3 {
                "Value " (about(value_content, value.as_deref()))
                @if let Some(it) = &self.decoded { span.tag { (model_name(&it.version)) } }
            }
            @if let Some(Decoded { json: Err(why), .. }) = &self.decoded { p.warn { "The model cannot read it: " (why) } }
            div.content { (value_content.block(max_bytes)) }
            @if !headers.is_empty() {
                h3 { "Headers" }
                dl.pairs {
                    @for header in headers.iter().take(max_headers) {
                        dt { (Content::of(Some(header.name.as_bytes())).line(LINE_BYTES)) }
                        dd { (Content::of(header.value.as_deref()).line(LINE_BYTES.max(max_bytes / headers.len()))) }
                    }
                }
                @if headers.len() > max_headers { p.muted { "… and " (count(headers.len() - max_headers, "more header")) } }
            }
        }
    }
}
