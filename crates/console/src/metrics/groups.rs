//! The metrics of the group coordinators on this node.

use flotilla_broker::Session;
use flotilla_groups::Table;

use super::exposition::Exposition;

pub fn coordinators(out: &mut Exposition, session: &Session) {
    let usage = session.coordinator_usage().unwrap_or_default();
    let fullest = |table: Table| {
        (table.name(), usage.iter().filter(|it| it.table == table).map(|it| it.percent).max().unwrap_or(0))
    };
    let help = "How full the fullest group coordinator on this node is, or the fullest tenant's share of one.";
    out.gauges("coordinator_used_percent", help, "table", Table::ALL.map(fullest));
    out.counter("expired_groups_total", "Groups that this node has expired to make room.", session.expired_groups());
}
