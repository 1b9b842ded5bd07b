//! What one run has that another lacks.

use crate::error::{Error, Result};
use crate::runs::Run;
use crate::store::{Store, collect};

/// A row of the view `changes`.
pub struct Change {
    pub snapshot: String,
    pub secret: String,
    pub readable: bool,
    pub owner: Option<String>,
    pub region: Option<String>,
    pub caller: Option<String>,
    pub change: String,
    /// In the first run and in the second, as `ids` is.
    pub bytes: [u64; 2],
    pub ids: [Option<i64>; 2],
}

pub struct Comparison {
    pub changes: Vec<Change>,
    /// Each snapshot and secret that only one of the runs has, in words.
    pub left_out: Vec<String>,
}

impl Change {
    pub fn is_new_and_readable(&self) -> bool {
        self.readable && matches!(&*self.change, "new" | "grown")
    }
}

impl Store {
    pub fn compare(&self, [a, b]: [&Run; 2], reveal: bool) -> Result<Comparison> {
        let pairs = |run: &Run| -> rusqlite::Result<Vec<(String, String)>> {
            let sql = include_str!("../sql/read/exposed_pairs.sql");
            collect(&self.connection, sql, [&run.name], |row| row.try_into())
        };
        let (of_a, of_b) = (pairs(a)?, pairs(b)?);
        let has_verdicts = a.failure.is_none() && b.failure.is_none();
        if a == b || has_verdicts && !of_a.iter().any(|pair| of_b.contains(pair)) {
            return Err(Error::Incomparable(a.name.clone(), b.name.clone()));
        }
        let mut left_out = Vec::new();
        for (run, own, other) in [(a, &of_a, &of_b), (b, &of_b, &of_a)] {
            let alone = own.iter().filter(|pair| !other.contains(pair));
            left_out.extend(alone.map(|(at, secret)| format!("{secret} at {at}, in {}", run.name)));
        }

        let masks = [self.masks(a, reveal)?, self.masks(b, reveal)?];
        let sql = include_str!("../sql/read/changes.sql");
        let changes = collect(&self.connection, sql, [&a.name, &b.name], |row| {
            let masked = |column| {
                let text = masks[0].get(row, column);
                text.map(|text| text.map(|text| masks[1].apply(text)))
            };
            Ok(Change {
                snapshot: row.get("snapshot")?,
                secret: row.get("secret")?,
                readable: row.get("readable")?,
                owner: row.get("owner")?,
                region: masked("region")?,
                caller: masked("caller")?,
                change: row.get("change")?,
                bytes: [row.get("bytes_a")?, row.get("bytes_b")?],
                ids: [row.get("id_a")?, row.get("id_b")?],
            })
        })?;
        Ok(Comparison { changes, left_out })
    }
}
