//! Reads a run's secrets, and the origin of each key that was found by its use.

use linger_records::KeyOrigin;
use rusqlite::Row;

use super::rows::StoredRow;
use super::runs::Run;
use crate::error::Result;
use crate::store::file::Store;
use crate::store::masks::Masks;

pub(crate) struct StoredSecret {
    pub name: String,
    pub length: usize,
    pub origin: Option<KeyOrigin>,
}

fn origin(row: &Row, masks: &Masks) -> rusqlite::Result<Option<KeyOrigin>> {
    let Some(made_from) = row.get("made_from")? else {
        return Ok(None);
    };
    Ok(Some(KeyOrigin {
        made_from,
        used_as: masks.apply(row.get("used_as")?),
        first_used_by: masks.apply(row.get("first_used_by")?),
        born_in: masks.get(row, "born_in")?,
    }))
}

impl Store {
    pub(crate) fn secrets(&self, run: &Run, masks: &Masks) -> Result<Vec<StoredSecret>> {
        self.all(sql!("read/secrets"), [&run.name], |row| {
            Ok(StoredSecret {
                name: row.get("name")?,
                length: row.get("length")?,
                origin: origin(row, masks)?,
            })
        })
    }

    /// Returns `None` unless the secret is a key that was found by its use.
    pub fn key_origin(&self, run: &str, secret: &str, masks: &Masks) -> Result<Option<KeyOrigin>> {
        let found = self.all(sql!("read/secret"), [run, secret], |row| origin(row, masks))?;
        Ok(found.into_iter().flatten().next())
    }

    pub fn key_origin_of(&self, row: &StoredRow, masks: &Masks) -> Result<Option<KeyOrigin>> {
        match row.made_from {
            Some(_) => self.key_origin(&row.run, &row.secret, masks),
            None => Ok(None),
        }
    }
}
