//! The client's side of TLS, which runs outside the guest.
//!
//! rustls speaks the protocol. What it would take from the host comes from the run instead: its
//! randomness from the seed, and its clock from the guest. So a session is the same in every play.
//!
//! | Module | Job |
//! |---|---|
//! | `session` | Moves tags between the plaintext and the ciphertext. |
//! | `config` | Puts a session's settings together for rustls. |
//! | `dice`, `exchange` | The seeded randomness, and the key exchanges that use it. |
//! | `keys` | Notes each key that rustls derives, so that the guest can be searched for it. |

mod config;
mod dice;
mod exchange;
mod keys;
mod session;

pub use keys::SessionKey;
pub use session::{Session, Sessions};
