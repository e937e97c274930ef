//! Builds a node from its parts, and offers them behind one API that knows no wire format.
//!
//! A front end gets a [`Session`] from the [`Authenticator`] and translates its protocol to the session's calls. The
//! session authorizes each call, and passes it to the part that carries it out: the controller, the partitions, the
//! consumer groups, the transactions or the processors. None of those knows this crate.
//!
//! - **A session does only what its principal may**, whichever front end calls it. `session/rights/table.rs` has the rules.

mod admission;
mod audit;
mod authenticator;
mod broker;
mod identity;
mod login;
mod offline_recovery;
mod open_files;
mod parts;
#[cfg(test)]
mod pins;
mod scrub;
mod session;
mod shrinker;
mod subscription;
mod telemetry;

pub use admission::{Admission, Place};
pub use authenticator::Authenticator;
pub use broker::{Broker, Config, Failure};
pub use flotilla_replication::rpc::Routing;
pub use flotilla_storage::{Histogram, Space, Tuning};
pub use identity::{ConnectionIdentity, Credential};
pub use login::{LoginLink, Passes};
pub use offline_recovery::{OfflineRecovery, SurvivingPartition, SurvivingReplica};
pub use open_files::{OpenFiles, TooFewFiles};
pub use parts::DataFolder;
pub use scrub::{DamagedFile, MendingState, ScrubReport};
pub use session::{
    Catalog, ClusterStatus, Consent, ForcedRecovery, Leadership, Lookup, Loss, NewCertificate, NewModel, NodeStatus,
    Page, ProcessorFields, ProcessorGauges, ProcessorStatus, ProcessorStep, Reset, Session, ShrinkRequest, Shrunk,
    StrandedLog, Transactor, tenants,
};
pub use session::{
    health::{Condition, Health, LogHealth, Margins, ReplicaState},
    telemetry::Instruments,
    translation::{Decoded, Decoder},
};
pub use subscription::{Ack, Event, GroupPosition, GroupPositions, Subscription, Verdict};
pub use telemetry::{
    Concern, LAG_INTERVAL, Meters, MigrationProgress, Refusal, Report, StorageFigures, Subject, TRAFFIC_INTERVAL,
    Traffic,
};
