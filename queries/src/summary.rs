//! Where each secret lives in one snapshot, with like rows grouped.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use linger_taint_engine::tag::{self, Meaning};
use rusqlite::{OptionalExtension, Row};

use crate::bytes::{Extent, distinct_bytes};
use crate::error::{Error, Result};
use crate::holder::Holder;
use crate::masks::Masks;
use crate::runs::Run;
use crate::store::{Store, collect};

/// One secret in one snapshot.
#[derive(Debug)]
pub struct Summary {
    pub secret: String,
    pub total_bytes: usize,
    /// The positions in the secret that are readable anywhere.
    pub exposed: BTreeSet<u32>,
    /// Readable groups first, and among them those that give most away.
    pub groups: Vec<Group>,
    pub readable_bytes: u64,
    pub other_bytes: u64,
}

/// What the rows of a group share; the names are those of `residue`'s columns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKey {
    pub tracked: bool,
    pub readable: bool,
    pub holder: Holder,
    pub state: Option<String>,
    pub form: String,
    pub encoding: Option<String>,
    pub caller: Option<String>,
}

#[derive(Debug)]
pub struct Group {
    pub key: GroupKey,
    pub rows: u64,
    /// Readable rows that each give the whole secret away.
    pub whole_copies: u64,
    pub bytes: u64,
    /// The positions in the secret that its rows give away, together.
    pub positions: BTreeSet<u32>,
    /// The `id` of the row that gives most away.
    pub example_id: i64,
    /// That row's `writer`.
    pub writer: Option<String>,
    example_secret_bytes: usize,
}

impl Store {
    /// For one secret, or else for each. With no snapshot, it only checks the secret's name.
    pub fn summaries(
        &self,
        run: &Run,
        snapshot: Option<&str>,
        secret: Option<&str>,
        masks: &Masks,
    ) -> Result<Vec<Summary>> {
        let sql = include_str!("../sql/read/secrets.sql");
        let secrets: Vec<(String, usize)> =
            collect(&self.connection, sql, [&run.name], |row| row.try_into())?;
        let wanted = |name: &str| secret.is_none_or(|secret| secret == name);
        if let Some(secret) = secret.filter(|_| !secrets.iter().any(|(name, _)| wanted(name))) {
            return Err(Error::NotFound {
                kind: "secret",
                name: secret.to_owned(),
                choices: secrets.into_iter().map(|(name, _)| name).collect(),
            });
        }
        let Some(snapshot) = snapshot else {
            return Ok(Vec::new());
        };
        secrets
            .iter()
            .filter(|(name, _)| wanted(name))
            .map(|(name, length)| self.summary([&run.name, snapshot, name], *length, masks))
            .collect()
    }

    /// The bytes of one row of `residue`.
    pub fn content(&self, id: i64) -> Result<Vec<u8>> {
        let sql = include_str!("../sql/read/content.sql");
        Ok(self.connection.query_one(sql, [id], |row| row.get(0))?)
    }

    /// The secret's bytes by position, as far as plain rows spell them under their own tags.
    pub fn characters(
        &self,
        run: &Run,
        snapshot: &str,
        secret: &str,
    ) -> Result<BTreeMap<usize, u8>> {
        let sql = include_str!("../sql/read/plain_rows.sql");
        let rows: Vec<(Vec<u8>, Vec<u8>)> = collect(
            &self.connection,
            sql,
            [&run.name, snapshot, secret],
            |row| row.try_into(),
        )?;
        let mut votes = BTreeMap::<_, u64>::new();
        for (&byte, &tag) in rows
            .iter()
            .flat_map(|(content, tags)| content.iter().zip(tags))
        {
            // The padding of a wide character has its tag too.
            if let (Meaning::Position(position), b' '..=b'~') = (tag::meaning(tag), byte) {
                *votes.entry((position, byte)).or_default() += 1;
            }
        }
        let mut votes = Vec::from_iter(votes);
        votes.sort_by_key(|&(_, count)| count);
        let mut characters = BTreeMap::new();
        for ((position, byte), _) in votes {
            characters.insert(position, byte);
        }
        Ok(characters)
    }

    fn summary(
        &self,
        names @ [_, _, secret]: [&str; 3],
        total_bytes: usize,
        masks: &Masks,
    ) -> Result<Summary> {
        let mut groups = BTreeMap::new();
        let (mut readable, mut others) = (Vec::new(), Vec::new());
        let mut statement = self
            .connection
            .prepare(include_str!("../sql/read/rows.sql"))?;
        let mut rows = statement.query(names)?;
        while let Some(row) = rows.next()? {
            let key = GroupKey::of(row, masks)?;
            let extents = if key.readable {
                &mut readable
            } else {
                &mut others
            };
            extents.push(Extent::of(row)?);
            let group = groups.entry(key).or_insert_with_key(Group::new);
            group.add(row, total_bytes, masks)?;
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| {
            let gives_away = (group.positions.len(), group.whole_copies, group.bytes);
            (group.key.tracked, !group.key.readable, Reverse(gives_away))
        });

        let sql = include_str!("../sql/read/exposure.sql");
        let exposed = self
            .connection
            .query_one(sql, names, |row| row.get::<_, String>(0));
        Ok(Summary {
            secret: secret.to_owned(),
            total_bytes,
            exposed: serde_json::from_str(exposed.optional()?.as_deref().unwrap_or("[]"))?,
            groups,
            readable_bytes: distinct_bytes(&readable),
            other_bytes: distinct_bytes(&others),
        })
    }
}

impl GroupKey {
    fn of(row: &Row, masks: &Masks) -> rusqlite::Result<Self> {
        Ok(Self {
            tracked: row.get("tracked")?,
            readable: row.get("readable")?,
            holder: Holder::of(row, "place", masks)?,
            state: row.get("state")?,
            form: row.get("form")?,
            encoding: row.get("encoding")?,
            caller: masks.get(row, "caller")?,
        })
    }
}

impl Group {
    fn new(key: &GroupKey) -> Self {
        Self {
            key: key.clone(),
            rows: 0,
            whole_copies: 0,
            bytes: 0,
            positions: BTreeSet::new(),
            example_id: 0,
            writer: None,
            example_secret_bytes: 0,
        }
    }

    fn add(&mut self, row: &Row, total_bytes: usize, masks: &Masks) -> Result<()> {
        let positions: Vec<u32> = serde_json::from_str(&row.get::<_, String>("positions")?)?;
        if self.rows == 0 || positions.len() > self.example_secret_bytes {
            self.example_id = row.get("id")?;
            self.writer = masks.get(row, "writer")?;
            self.example_secret_bytes = positions.len();
        }
        self.rows += 1;
        self.whole_copies += u64::from(self.key.readable && positions.len() == total_bytes);
        self.bytes += row.get::<_, u64>("length")?;
        self.positions.extend(positions);
        Ok(())
    }
}
