//! Where each secret lives in one snapshot, with similar rows grouped together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use linger_records::{Form, State, TwinFinding};
use linger_taint_engine::tag::{self, Meaning};
use rusqlite::{OptionalExtension, Row};

use super::bytes::{Extent, distinct_bytes};
use super::columns::{named, optional_named};
use super::holder::Holder;
use super::runs::Run;
use crate::error::{Error, Result};
use crate::store::file::Store;
use crate::store::masks::Masks;

/// The residue of one secret in one snapshot.
#[derive(Debug)]
pub struct Summary {
    pub secret: String,
    pub total_bytes: usize,
    /// The positions in the secret that are readable anywhere.
    pub exposed: BTreeSet<u32>,
    /// Untracked groups come first, then recoverable ones, each sorted by how much they expose.
    pub groups: Vec<Group>,
    pub recoverable_bytes: u64,
    pub other_bytes: u64,
}

/// The columns of `residue` in which all rows of a group agree.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupKey {
    pub tracked: bool,
    pub readable: bool,
    pub recoverable: bool,
    pub material: Option<String>,
    pub twins: Option<TwinFinding>,
    pub holder: Holder,
    pub state: Option<State>,
    pub form: Form,
    pub encoding: Option<String>,
    pub caller: Option<String>,
}

#[derive(Debug)]
pub struct Group {
    pub key: GroupKey,
    pub rows: u64,
    /// The number of recoverable rows that each expose the whole secret.
    pub whole_copies: u64,
    pub bytes: u64,
    /// The positions in the secret that the group's rows expose between them.
    pub positions: BTreeSet<u32>,
    /// The `id` of the row that exposes most of the secret.
    pub example_id: i64,
    /// The writer of the example row.
    pub writer: Option<String>,
    example_secret_bytes: usize,
}

impl Store {
    /// Summarises the named secret, or every secret if none is named. Without a snapshot, this only
    /// checks that the secret exists.
    pub fn summaries(
        &self,
        run: &Run,
        snapshot: Option<&str>,
        secret: Option<&str>,
        masks: &Masks,
    ) -> Result<Vec<Summary>> {
        let sql = sql!("read/secrets");
        let secrets: Vec<(String, usize)> = self.all(sql, [&run.name], |row| row.try_into())?;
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
            .map(|(name, length)| {
                self.read(|_| self.summary([&run.name, snapshot, name], *length, masks))
            })
            .collect()
    }

    /// Reconstructs the secret's printable bytes, by position, from the contents and tags of plain rows.
    pub fn characters(
        &self,
        run: &Run,
        snapshot: &str,
        secret: &str,
    ) -> Result<BTreeMap<usize, u8>> {
        let sql = sql!("read/plain_rows");
        let rows: Vec<(Vec<u8>, Vec<u8>)> =
            self.all(sql, [&run.name, snapshot, secret], |row| row.try_into())?;
        let mut votes = BTreeMap::<_, u64>::new();
        for (&byte, &tag) in rows
            .iter()
            .flat_map(|(content, tags)| content.iter().zip(tags))
        {
            // The padding of a wide character carries the character's tag, so only printable bytes count.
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
        let mut groups = HashMap::new();
        let (mut recoverable, mut others) = (Vec::new(), Vec::new());
        let mut statement = self.connection.prepare(sql!("read/rows"))?;
        let mut rows = statement.query(names)?;
        while let Some(row) = rows.next()? {
            let key = GroupKey::of(row, masks)?;
            let extents = if key.recoverable {
                &mut recoverable
            } else {
                &mut others
            };
            extents.push(Extent::of(row)?);
            let group = groups.entry(key).or_insert_with_key(Group::new);
            group.add(row, total_bytes, masks)?;
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_unstable_by(|a, b| a.key.names().cmp(&b.key.names()));
        groups.sort_by_key(|group| {
            let gives_away = (group.positions.len(), group.whole_copies, group.bytes);
            (
                group.key.tracked,
                !group.key.recoverable,
                Reverse(gives_away),
            )
        });

        let sql = sql!("read/exposure");
        let exposed = self
            .connection
            .query_one(sql, names, |row| row.get::<_, String>(0));
        Ok(Summary {
            secret: secret.to_owned(),
            total_bytes,
            exposed: serde_json::from_str(exposed.optional()?.as_deref().unwrap_or("[]"))?,
            groups,
            recoverable_bytes: distinct_bytes(&recoverable),
            other_bytes: distinct_bytes(&others),
        })
    }
}

impl GroupKey {
    /// Orders the groups that expose equally much, so that the output is the same every time.
    fn names(&self) -> impl Ord {
        let (state, form) = (self.state.map(State::name), self.form.name());
        (
            &self.holder,
            state,
            form,
            &self.encoding,
            &self.caller,
            &self.material,
            self.twins,
        )
    }

    fn of(row: &Row, masks: &Masks) -> rusqlite::Result<Self> {
        Ok(Self {
            tracked: row.get("tracked")?,
            readable: row.get("readable")?,
            recoverable: row.get("recoverable")?,
            material: row.get("material")?,
            twins: optional_named(row, "twins")?,
            holder: Holder::of(row, "place", masks)?,
            state: optional_named(row, "state")?,
            form: named(row, "form")?,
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
        self.whole_copies += u64::from(self.key.recoverable && positions.len() == total_bytes);
        self.bytes += row.get::<_, u64>("length")?;
        self.positions.extend(positions);
        Ok(())
    }
}
