//! Names for artefacts.

use sha2::{Digest, Sha256};

/// Names an artefact by a hash of its recipe: the scripts, options and files that go into it.
#[derive(Clone)]
pub struct Key {
    kind: &'static str,
    name: String,
    inputs: Sha256,
}

impl Key {
    /// `kind` becomes the prefix of the entry's folder name. `name` is shown in listings, to tell
    /// entries of one kind apart.
    pub fn new(kind: &'static str, name: impl Into<String>) -> Self {
        let name = name.into();
        Self::by_contents(kind, name.clone()).input(name)
    }

    /// Like [`Self::new`], but `name` is only shown, so the same inputs under another name are one entry.
    pub fn by_contents(kind: &'static str, name: String) -> Self {
        Self {
            kind,
            name,
            inputs: Sha256::new(),
        }
    }

    #[must_use]
    pub fn input(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        // The length keeps ("ab", "c") apart from ("a", "bc").
        self.inputs.update((bytes.len() as u64).to_le_bytes());
        self.inputs.update(bytes);
        self
    }

    #[must_use]
    pub fn inputs(self, all: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        all.into_iter().fold(self, Self::input)
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn id(&self) -> String {
        let hash = format!("{:x}", self.inputs.clone().finalize());
        format!("{}-{}", self.kind, &hash[..20])
    }

    pub(crate) fn kind_of(id: &str) -> &str {
        id.rsplit_once('-').map_or(id, |(kind, _hash)| kind)
    }
}
