//! The chain of copies that the store has for the row or the release that is being debugged.

/// One flow, or the release.
#[derive(Clone, Debug)]
pub struct Copy {
    /// What happened, such as "the write of flow 7".
    pub event: String,
    pub ns: u64,
    pub overwritten_ns: Option<u64>,
}

pub struct History {
    /// The name of the secret that the replay follows, if it follows one.
    pub secret: Option<String>,
    /// The subject comes first, and each of the others is the parent of the one before it.
    pub copies: Vec<Copy>,
}
