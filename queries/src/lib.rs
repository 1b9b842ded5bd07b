//! The SQLite store and its views.
//!
//! The schema and every statement are in `sql/`. The views there are the public interface.

mod bytes;
mod caller;
mod changes;
mod error;
mod faults;
mod holder;
mod judge;
mod judge_faults;
mod lifetimes;
mod masks;
mod merge;
mod named;
mod pcap;
mod query;
mod report;
mod runs;
mod save;
mod save_flows;
mod schema;
mod store;
mod summary;
mod trace;
pub mod words;

pub use changes::{Change, Comparison};
pub use error::{Error, Result};
pub use faults::StoredFault;
pub use holder::Holder;
pub use judge::{Verdict, compile_checks};
pub use masks::Masks;
pub use merge::{Merged, merge};
pub use named::NamedQuery;
pub use query::{ResultSet, Value};
pub use runs::{CheckResult, Run, UntrackedCopy};
pub use save::{NewRun, RunName, check_can_save, save};
pub use schema::view_definition;
pub use store::Store;
pub use summary::{Group, GroupKey, Summary};
pub use trace::{Site, StoredFlow, StoredFrame, StoredRow, Subject, Trace};
