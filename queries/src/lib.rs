//! The SQLite store and its views.
//!
//! The schema and every statement are in `sql/`. The views there are the public interface.

mod bytes;
mod caller;
mod error;
mod judge;
mod masks;
mod pcap;
mod query;
mod runs;
mod save;
mod save_flows;
mod schema;
mod store;
mod summary;

pub use error::{Error, Result};
pub use judge::compile_checks;
pub use masks::Masks;
pub use query::{ResultSet, Value};
pub use runs::{CheckResult, Run, UntrackedCopy};
pub use save::{NewRun, check_can_save, save};
pub use store::Store;
pub use summary::{Group, GroupKey, Summary};
