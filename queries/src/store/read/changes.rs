//! Compares the residue of two runs.

use linger_records::{Owner, Region};

use super::columns::{named, optional_named, stored_by_name};
use super::runs::Run;
use crate::error::{Error, Result};
use crate::store::file::Store;
use crate::store::masks::Masked;

/// A row of the view `changes`.
pub struct Change {
    pub snapshot: String,
    pub secret: String,
    pub readable: bool,
    pub owner: Option<Owner>,
    pub region: Option<Masked<Region>>,
    pub caller: Option<String>,
    pub change: ChangeKind,
    /// The length of these rows in the first run and in the second.
    pub bytes: [u64; 2],
    /// An example row from each run that has one.
    pub ids: [Option<i64>; 2],
}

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

/// A pair of a snapshot and a secret that only one run has, and that therefore cannot be compared.
pub struct Unmatched {
    pub run: String,
    pub snapshot: String,
    pub secret: String,
}

pub struct Comparison {
    pub changes: Vec<Change>,
    pub left_out: Vec<Unmatched>,
}

impl Change {
    pub fn is_new_and_readable(&self) -> bool {
        self.readable && matches!(self.change, ChangeKind::New | ChangeKind::Grown)
    }
}

impl Store {
    pub fn compare(&self, [a, b]: [&Run; 2], reveal: bool) -> Result<Comparison> {
        let pairs = |run: &Run| -> Result<Vec<(String, String)>> {
            let sql = sql!("read/exposed_pairs");
            self.all(sql, [&run.name], |row| row.try_into())
        };
        let (of_a, of_b) = (pairs(a)?, pairs(b)?);
        let has_verdicts = a.failure.is_none() && b.failure.is_none();
        if a == b || has_verdicts && !of_a.iter().any(|pair| of_b.contains(pair)) {
            return Err(Error::Incomparable(a.name.clone(), b.name.clone()));
        }
        let mut left_out = Vec::new();
        for (run, own, other) in [(a, &of_a, &of_b), (b, &of_b, &of_a)] {
            let alone = own.iter().filter(|pair| !other.contains(pair));
            left_out.extend(alone.cloned().map(|(snapshot, secret)| Unmatched {
                run: run.name.clone(),
                snapshot,
                secret,
            }));
        }

        let masks = [self.masks(a, reveal)?, self.masks(b, reveal)?];
        let sql = sql!("read/changes");
        let changes = self.all(sql, [&a.name, &b.name], |row| {
            let region = masks[0].typed(row, "region")?;
            Ok(Change {
                snapshot: row.get("snapshot")?,
                secret: row.get("secret")?,
                readable: row.get("readable")?,
                owner: optional_named(row, "owner")?,
                region: region.map(|it| masks[1].apply_again(it)),
                caller: masks[0].get(row, "caller")?.map(|it| masks[1].apply(it)),
                change: named(row, "change")?,
                bytes: [row.get("bytes_a")?, row.get("bytes_b")?],
                ids: [row.get("id_a")?, row.get("id_b")?],
            })
        })?;
        Ok(Comparison { changes, left_out })
    }
}
