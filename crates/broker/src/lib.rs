//! The controller, the partitions and the consumer groups, behind one API that knows no wire format.
//!
//! A front end gets a [`Session`] from the [`Gate`] and translates its protocol to the session's calls.
//!
//! - **A batch is validated once**, where it arrives, and is then replicated, stored and served as the same bytes.
//! - **Readers see only what is acknowledged**, so an offset that was ever visible stays, and the end never falls.
//! - **Offsets and duplicate checks are decided when an entry is applied**, from the log alone, so that every replica
//!   and every later leader comes to the same answer.
//! - **A session does only what its principal may**, whichever front end calls it.
//! - **A log is deleted only when the controller has committed its deletion.**

mod admission;
mod attention;
mod broker;
mod calls;
mod codec;
mod controller;
mod gate;
pub mod groups;
mod login;
mod memory;
mod open_files;
mod partition;
pub mod processing;
mod salvage;
mod schemas;
mod scrub;
mod session;
mod shrinker;
mod subscription;
mod telemetry;

pub use admission::{Admission, Place};
pub use attention::{Concern, Subject};
pub use broker::{Broker, Config, DataFolder, Failure};
pub use flotilla_storage::{Histogram, Space, Tuning};
pub use gate::{Gate, Identity, Visitor};
pub use login::{LoginLink, Passes};
pub use memory::{Account, Hold, Memory, Pool, STALL_LIMIT, Unsent, step_bytes};
pub use open_files::{OpenFiles, TooFewFiles};
pub use partition::{Appended, Extent, Fetched, Located, Partition, Position, RecordRules, StoredBatch};
pub use salvage::{Salvage, SalvagedCopy, SalvagedPartition};
pub use scrub::{DamagedFile, MendingState, ScrubReport};
pub use session::{
    Caller, Catalog, ClusterStatus, Consent, ForcedRecovery, Leadership, Lookup, Loss, NewCertificate, NewModel,
    NodeStatus, Page, PendingAppend, ProcessorFields, ProcessorGauges, ProcessorStatus, ProcessorStep, Reset, Routing,
    Session, ShrinkRequest, Shrunk, StrandedLog, tenants,
};
pub use session::{
    health::{Condition, Health, LogHealth, Margins, ReplicaState},
    telemetry::Instruments,
    translation::{Decoded, Decoder},
};
pub use subscription::{Ack, Event, GroupPosition, GroupPositions, Subscription, Verdict};
pub use telemetry::{
    LAG_INTERVAL, Meters, MigrationProgress, Refusal, Report, StorageFigures, TRAFFIC_INTERVAL, Traffic,
};
