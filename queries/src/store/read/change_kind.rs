//! How a group of rows or releases differs between two runs.

use super::columns::stored_by_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Gone,
    New,
    /// A row exposes more of the secret in the second run than any did in the first.
    Grown,
    Unchanged,
}

impl ChangeKind {
    const ALL: [Self; 4] = [Self::Gone, Self::New, Self::Grown, Self::Unchanged];

    pub fn name(self) -> &'static str {
        match self {
            Self::Gone => "gone",
            Self::New => "new",
            Self::Grown => "grown",
            Self::Unchanged => "unchanged",
        }
    }
}

stored_by_name!(ChangeKind = ChangeKind::ALL);
