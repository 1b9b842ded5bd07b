//! Compares the residue of two runs.

use linger_records::{Owner, Region};

use super::change_kind::ChangeKind;
use super::columns::{named, optional_named};
use super::releases::ReleaseChange;
use super::runs::Run;
use crate::error::{Error, Result};
use crate::store::file::Store;
use crate::store::masks::Masked;

/// A row of the view `changes`.
pub struct Change {
    pub snapshot: String,
    pub secret: String,
    pub readable: bool,
    pub recoverable: bool,
    pub material: Option<String>,
    /// This is set for the rows of keys that were made from `secret`.
    pub used_as: Option<String>,
    /// The description of the example row, of the second run if that has one.
    pub description: Option<String>,
    pub owner: Option<Owner>,
    pub region: Option<Masked<Region>>,
    pub caller: Option<String>,
    pub change: ChangeKind,
    /// The length of these rows in the first run and in the second.
    pub bytes: [u64; 2],
    /// An example row from each run that has one.
    pub ids: [Option<i64>; 2],
}

/// A pair of a snapshot and a secret that only one run has, and that therefore cannot be compared.
pub struct Unmatched {
    pub run: String,
    pub snapshot: String,
    pub secret: String,
}

pub struct Comparison {
    pub changes: Vec<Change>,
    pub left_out: Vec<Unmatched>,
    /// This is `None` if either run has no verdict, or did not look for releases.
    pub releases: Option<Vec<ReleaseChange>>,
}

impl Change {
    /// Whether the rows hold key material, or keys that were found by their use.
    pub fn is_of_key(&self) -> bool {
        self.recoverable && (self.material.is_some() || self.used_as.is_some())
    }

    pub fn is_new_and_recoverable(&self) -> bool {
        self.recoverable && matches!(self.change, ChangeKind::New | ChangeKind::Grown)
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
            let text = |column| -> rusqlite::Result<_> {
                Ok(masks[0].get(row, column)?.map(|it| masks[1].apply(it)))
            };
            Ok(Change {
                material: row.get("material")?,
                used_as: text("used_as")?,
                description: text("holds")?,
                snapshot: row.get("snapshot")?,
                secret: row.get("secret")?,
                readable: row.get("readable")?,
                recoverable: row.get("recoverable")?,
                owner: optional_named(row, "owner")?,
                region: region.map(|it| masks[1].apply_again(it)),
                caller: text("caller")?,
                change: named(row, "change")?,
                bytes: [row.get("bytes_a")?, row.get("bytes_b")?],
                ids: [row.get("id_a")?, row.get("id_b")?],
            })
        })?;
        let is_shared = |secret: &str| {
            [&of_a, &of_b]
                .iter()
                .all(|pairs| pairs.iter().any(|it| it.1 == secret))
        };
        // The snapshot of a child is compared even if only one run has it.
        left_out.retain(|it| {
            !(is_shared(&it.secret) && changes.iter().any(|change| change.snapshot == it.snapshot))
        });
        let [masks, more] = masks;
        let releases = (has_verdicts && a.records_releases && b.records_releases)
            .then(|| self.compare_releases([a, b], is_shared, &masks.joined_with(more)));
        Ok(Comparison {
            changes,
            left_out,
            releases: releases.transpose()?,
        })
    }
}
