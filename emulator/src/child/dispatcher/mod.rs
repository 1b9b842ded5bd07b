//! Receives QEMU's calls, and passes each on to the part of the play that it concerns.
//!
//! | Module | Job |
//! |---|---|
//! | `callbacks` | The functions that QEMU calls. They convert C's arguments. |
//! | `session` | Runs the player, and tells it what the guest sends. |
//! | `controls` | Carries out what the player does to the machine. |
//! | `play` | Joins the machine, the tracker, the snapshots and the observers. |
//! | `probes`, `interests` | Sets probes, and knows which of them matter to the observers. |
//! | `pauses` | Takes the parent's orders, in a play that the parent steers. |
//! | `live` | Takes the further orders of a play that goes on after its script. |
//! | `steps` | Reports each step's output, and the kernel's log. |
//! | `trunk` | Copies the machine after its set-up, for the plays that share that. |
//! | `reentry` | Holds back the calls that QEMU makes while we are calling QEMU. |
//! | `boot`, `ending` | How a play starts from a saved boot, and what it reports last. |

mod boot;
mod callbacks;
mod controls;
mod ending;
mod interests;
mod keys;
mod live;
mod pauses;
mod play;
mod probes;
mod reentry;
mod session;
mod steps;
mod trunk;

pub use callbacks::callbacks;
pub use session::Preparation;
