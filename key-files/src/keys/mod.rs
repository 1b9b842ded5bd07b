//! The types of private key. Each knows its secret values, its public ones, and how to make another.

mod ec;
mod key;
mod ml_kem;
mod raw;
mod rsa;

pub use ec::{Curve, Ec};
pub use key::Key;
pub use ml_kem::{MlKem, MlKemSize};
pub use raw::{Raw, ed25519_public_key, public_keys_of_raw};
pub use rsa::{Rsa, RsaPart};
