//! The child's part in following keys, which [`crate::keys`] describes.
//!
//! | Module | Job |
//! |---|---|
//! | `tainted_ram` | Searches the tainted pages for a value. |
//! | `used` | Collects the keys that a play sees in use, and the places that hold them. |
//! | `births` | Watches those places in the tracing play, and taints each key when it is written. |

mod births;
mod tainted_ram;
mod used;

pub use births::Births;
pub use used::{Sighting, UsedKeys};
