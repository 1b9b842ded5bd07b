//! What plays report about keys, and what the tracing play is asked to do.

use std::ops::Range;

use linger_records::{FlowId, Frame, Row};
use linger_scenario_format::script::Secret;
use serde::{Deserialize, Serialize};

pub use super::log::Log;

/// A tainted value that the guest has used as a key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UsedKey {
    pub value: Vec<u8>,
    /// The parts of the value that had no taint, such as a salt in front of a password.
    pub clean: Vec<Range<u32>>,
    /// The name of the secret whose taint it had.
    pub made_from: String,
    /// What it has been used as, in order. There is at least one use.
    pub uses: Vec<String>,
    /// This is set for a key of the player's TLS sessions, which need not have had taint.
    pub label: Option<String>,
    pub guest_ns: u64,
    /// The stack that called a key-taking function with it, or that ran a round of AES with it.
    pub used_by: Vec<Frame>,
    pub places: Vec<Place>,
}

/// Bytes within one page of RAM whose writer is wanted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    pub address: u64,
    pub bytes: Vec<u8>,
    pub role: Role,
    /// The flow log puts their write at about this time, if it knows of one.
    pub written_ns: Option<u64>,
    /// They were there at this time.
    pub seen_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The bytes are the secret's own, from this position on.
    Copy(usize),
    /// They were made from the secret in some other way.
    Material,
    /// They are a round key. Whatever writes it is the first to use the key.
    RoundKey,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Orders {
    /// This stands for all that the play follows, where a single secret is expected.
    pub stand_in: Secret,
    /// Each key has a provisional name.
    pub keys: Vec<(String, UsedKey)>,
    /// These are searched for in freed memory.
    pub logs: Vec<Log>,
    /// Each place has the name of its secret.
    pub places: Vec<(String, Place)>,
    /// The rows that have no writer, each with the index of its snapshot. The play reports them
    /// again, with their flows.
    pub rows: Vec<(usize, Row)>,
}

/// The store that completed the bytes of a place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Birth {
    /// An index in [`Orders::places`].
    pub place: usize,
    pub guest_ns: u64,
    /// This is empty if the bytes were there before the place was watched.
    pub stack: Vec<Frame>,
    /// The flow from which all copies of those bytes descend, if they were tainted then.
    pub root: Option<FlowId>,
}

/// What plays have found out about keys.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct KeyFindings {
    pub used: Vec<UsedKey>,
    pub logs: Vec<Log>,
    pub births: Vec<Birth>,
}
