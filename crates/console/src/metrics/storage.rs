//! The metrics of this node's segments, tail, cache, scrub and migration.

use flotilla_broker::StorageFigures;

use super::exposition::Exposition;

pub fn expose(out: &mut Exposition, figures: &StorageFigures) {
    out.gauge("segments", "This node's segment files, open and sealed.", figures.segments);
    out.gauge("segment_bytes", "The size of those files.", figures.segment_bytes);
    out.gauge("damaged_segments", "Segments that are damaged, and not yet mended.", figures.damaged_segments);
    out.gauge("tail_bytes", "What quiet logs have gathered, and not yet moved to a segment.", figures.tail_bytes);
    out.counter("tail_moves_total", "Moves of a log's entries from the tail to its segment.", figures.tail_moves);
    out.counter("disk_reads_total", "Reads of entries that the cache did not have.", figures.disk_reads);
    out.gauge("cache_bytes", "Entries that are kept in memory for readers.", figures.cached_bytes);
    out.counter("scrubbed_bytes_total", "What scrubs have read and checked.", figures.scrubbed_bytes);
    let help = "When a scrub last finished, or 0 if none has.";
    out.gauge("last_scrub_timestamp_seconds", help, figures.last_scrub_ms.map_or(0, |ms| ms.unsigned_abs() / 1000));
    let migration = figures.migration.unwrap_or_default();
    out.gauge("migration_logs_left", "Logs that have yet to migrate from format 1.", migration.logs_left);
    out.gauge("migration_bytes_left", "What those logs have yet to migrate.", migration.bytes_left);
}
