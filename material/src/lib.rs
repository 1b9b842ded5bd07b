//! Finds *material*: bytes that give a secret away although they do not spell it.
//!
//! linger knows the secret, so it can compute what programs make of it, and look for that. Content
//! decides, and a piece counts when it is too long for chance.
//!
//! | Step | Module | For a key that is given in hex |
//! |---|---|---|
//! | List the secret *values* | `value` | The text, and the 32 bytes that it spells |
//! | Add what algorithms compute from each | `expansions` | AES's round keys, HMAC's hash states |
//! | Lay each out as a *pattern* | `pattern` | As it is, in reverse, with each word's bytes swapped |
//! | Find pieces of those | `rules` | Exactly, under a constant XOR, or cut into limbs |
//! | Keep the best, and put them into words | `finder`, `describe` | "round keys 2 to 14, from which the key follows" |
//!
//! `shapes` and `schedule` also find keys whose values are not known yet.
//!
//! docs/keys.md states the rules as a user sees them.

mod describe;
mod evidence;
mod expansions;
mod finder;
mod hit;
mod index;
mod memory;
mod pattern;
mod rules;
mod schedule;
mod shapes;
mod value;

pub use describe::Match;
pub use finder::{Finder, Found};
pub use memory::Memory;
pub use schedule::{key_with_last_operand, last_round_key};
pub use shapes::{FoundKey, Shape};
pub use value::Subject;
