//! Compares a run with its *twin*, which is the same run with other secrets of the same shape.
//!
//! | A byte is | And in the twin | Then |
//! |---|---|---|
//! | tainted | the same | The taint is excess. |
//! | tainted | different | It depends on the secret, but may still match the secret only by chance. |
//! | untainted | different | The policy has missed a flow, or the byte is noise such as a time stamp. |
//!
//! | Module | Job |
//! |---|---|
//! | `plan` | Which checks twins serve, and whether a verdict hangs on one. |
//! | `evidence` | What the child is asked to record, and what it reports. |
//! | `recording` | Keeps that evidence, with its bytes in a temporary file. |
//! | `path` | Notices that a twin has taken another path, which makes it useless. |
//! | `public` | Tells which of the bytes that differ the program has given out. |
//! | `rows` | Gives a row its [`linger_records::TwinFinding`]. |
//! | `altered` | Recognises a copy in which one bit has been replaced. |
//! | `hidden` | Finds the bytes that differ and have no row. |
//! | `comparison` | Applies those two to each moment that both runs have recorded. |
//! | `trial` | Plays the twin, and applies all of the above. |

mod altered;
mod comparison;
pub(crate) mod evidence;
mod hidden;
mod path;
mod plan;
mod public;
mod recording;
mod rows;
mod trial;

pub use plan::{TrialJudge, TwinPlan};
pub(crate) use recording::{Outputs, Played, Recording, Spool};
pub(crate) use trial::compare_with_twin;
