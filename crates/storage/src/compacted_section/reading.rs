//! Reading a bank: a segment's items, with the edits in the tail laid over them.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use bytes::Bytes;

use super::Item;
use crate::{
    Error, Parts, Result,
    cache::ITEM_OVERHEAD_BYTES,
    engine::{SegmentId, Source, Values},
    keys::Series,
    segment::Content,
    site::Site,
};

/// A run of keys that lies in one segment at most.
pub struct Span {
    pub bank: Content,
    pub keys: Range<u64>,
    pub segment: Option<Layer>,
    pub table: Layer,
}

/// Where to read, and the segment that is damaged if that fails.
type Layer = (Source, Option<SegmentId>);

/// The first items of a span.
pub struct Merged {
    pub items: Vec<Item>,
    /// None has been left out below this key.
    pub until: u64,
}

/// A failed read, with the segment that is to blame.
pub type Fault = (Option<SegmentId>, Error);

impl Site {
    pub(super) fn read_items(
        self: &Arc<Self>,
        bank: Content,
        mut keys: Range<u64>,
        parts: Parts,
        max_bytes: usize,
    ) -> Result<Vec<Item>> {
        while !keys.is_empty() {
            let (span, moves) = self.span(bank, keys.clone());
            let edits = self.edited_rows(&span, max_bytes).map_err(|(segment, cause)| self.blame(segment, cause))?;
            let merged = self.merge(&span, edits.clone(), parts, max_bytes);
            // An edit or a fold may have come between the reads.
            let is_edited = parts == Parts::Whole && self.edited_rows(&span, max_bytes).is_ok_and(|now| now != edits);
            if is_edited || self.places.lock().compacted_moves != moves {
                continue;
            }
            let Merged { items, until } = merged.map_err(|(segment, cause)| self.blame(segment, cause))?;
            if !items.is_empty() {
                return Ok(items);
            }
            keys.start = until;
        }
        Ok(Vec::new())
    }

    /// The first span of these keys, and how often items had changed places by then.
    pub(super) fn span(&self, bank: Content, keys: Range<u64>) -> (Span, u64) {
        let mut places = self.places.lock();
        let (end, segment) = match places.shelf(bank).holder(keys.start) {
            Some(next) if next.keys.start > keys.start => (next.keys.start, None),
            Some(holder) => (holder.keys.end, Some((holder.source(), Some(holder.id)))),
            None => (u64::MAX, None),
        };
        let table = (Source::Table(places.table, self.log), None);
        (Span { bank, keys: keys.start..keys.end.min(end), segment, table }, places.compacted_moves)
    }

    /// The first rows that the tail has of a span, and the key up to which none has been left out.
    pub(super) fn edited_rows(&self, span: &Span, max_bytes: usize) -> Result<(Values, u64), Fault> {
        self.take(span.table, span.bank.series()[0], span.keys.clone(), max_bytes)
    }

    pub(super) fn merge(
        &self,
        span: &Span,
        edits: (Values, u64),
        parts: Parts,
        max_bytes: usize,
    ) -> Result<Merged, Fault> {
        let (edited_rows, mut until) = edits;
        let mut take = |layer, series| {
            let values;
            (values, until) = self.take(layer, series, span.keys.start..until, max_bytes)?;
            Ok(values)
        };
        let (mut rows, mut payloads) = (BTreeMap::new(), BTreeMap::new());
        let mut add = |layer: Layer, layer_rows: Values, layer_payloads: Values| {
            for (key, row) in layer_rows {
                payloads.remove(&key);
                rows.insert(key, (layer, row));
            }
            payloads.extend(layer_payloads);
        };
        if let Some(layer) = span.segment {
            let [rows, payloads] = match layer.0 {
                Source::Segment(..) => [Series::Rows, Series::Payloads],
                Source::Table(..) => span.bank.series(),
            };
            add(layer, take(layer, rows)?, if parts == Parts::Whole { take(layer, payloads)? } else { Vec::new() });
        }
        let edited_payloads = if parts == Parts::Whole { take(span.table, span.bank.series()[1])? } else { Vec::new() };
        add(span.table, edited_rows, edited_payloads);

        let (mut items, mut bytes) = (Vec::new(), 0);
        for (key, (layer, row)) in rows.into_iter().filter(|(key, (_, row))| *key < until && !row.is_empty()) {
            let incomplete =
                || Error::Corrupt(format!("item {key} of the compacted section of log {} is incomplete", self.log));
            let payload = match parts {
                Parts::Whole => payloads.remove(&key).ok_or_else(|| (layer.1, incomplete()))?,
                Parts::Headers => Bytes::new(),
            };
            bytes += payload.len() + ITEM_OVERHEAD_BYTES;
            if bytes > max_bytes && !items.is_empty() {
                return Ok(Merged { items, until: key });
            }
            items.push(Item { key, row, payload });
        }
        Ok(Merged { items, until })
    }

    fn take(
        &self,
        (source, segment): Layer,
        series: Series,
        keys: Range<u64>,
        max_bytes: usize,
    ) -> Result<(Values, u64), Fault> {
        self.shared
            .engine
            .take(source, series, keys, (max_bytes, ITEM_OVERHEAD_BYTES))
            .map_err(|cause| (segment, cause))
    }
}
