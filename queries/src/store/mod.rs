//! The SQLite file that holds runs. `write` adds a run to it, and `read` gives runs back as types.

pub(crate) mod file;
mod header;
mod judgement;
mod masks;
mod merge;
mod named;
mod pcap;
pub(crate) mod query;
pub(crate) mod read;
pub(crate) mod schema;
mod symbols;
pub(crate) mod write;

pub use file::Store;
pub use judgement::Verdict;
pub(crate) use judgement::{Evidence, Judgement, is_secret_dependent};
pub use masks::{Masked, Masks};
pub use merge::{Merged, merge};
pub use named::NamedQuery;
pub use query::{ResultSet, Value};
pub use read::change_kind::ChangeKind;
pub use read::changes::{Change, Comparison, Unmatched};
pub use read::checks::CheckResult;
pub use read::faults::{FaultOutcome, StoredCallSite, StoredFault};
pub use read::flows::{Site, StoredFlow};
pub use read::frames::StoredFrame;
pub use read::holder::Holder;
pub use read::lifetimes::SiteLifetimes;
pub use read::releases::{Freeing, ReleaseChange, ReleaseGroup, StoredRelease};
pub use read::replay::{Finding, Moments, Recipe, SecretTraces, SnapshotPosition, Write};
pub use read::rows::{StoredRow, UntrackedCopy};
pub use read::runs::{Run, never_seen};
pub use read::summary::{Group, GroupKey, Summary};
pub use read::trace::{Subject, Trace};
pub use schema::view_definition;
pub use symbols::rename_stacks;
pub use write::{NewRun, RunName, check_can_save};
