//! Where each secret lives in one snapshot, with similar rows grouped together.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use linger_records::{Form, KeyOrigin, State, TwinFinding};
use linger_taint_engine::tag::{self, Meaning};
use rusqlite::Row;

use super::bytes::{Coverage, Extent, distinct_bytes};
use super::columns::{named, optional_named};
use super::holder::Holder;
use super::runs::Run;
use super::secrets::StoredSecret;
use crate::error::{Error, Result};
use crate::store::file::Store;
use crate::store::masks::Masks;

/// The residue of one secret in one snapshot.
#[derive(Debug)]
pub struct Summary {
    pub secret: String,
    /// This is set if the secret is a key that was found by its use.
    pub origin: Option<KeyOrigin>,
    pub total_bytes: usize,
    /// The positions in the secret that are readable anywhere, or follow from key material.
    pub exposed: BTreeSet<u32>,
    /// Untracked groups come first, then recoverable ones, each sorted by how much they expose.
    pub groups: Vec<Group>,
    pub recoverable_bytes: u64,
    /// The part of `recoverable_bytes` that is key material.
    pub material_bytes: u64,
    /// The tainted bytes that are neither recoverable nor a part of any key.
    pub other_bytes: u64,
}

/// One secret's rows, while they are being read.
#[derive(Default)]
struct Gathered {
    groups: HashMap<GroupKey, Group>,
    recoverable: Vec<Extent>,
    material: Vec<Extent>,
    others: Vec<Extent>,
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
    pub agent_pipe: bool,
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
    /// The flow that is to blame for the example row.
    pub writer_flow_id: Option<i64>,
    /// The description of the example row.
    pub description: Option<String>,
    example_secret_bytes: usize,
}

impl Store {
    /// Summarises the named secret and the keys that were made from it, or every secret if none is
    /// named. Without a snapshot, this only checks that the secret exists.
    pub fn summaries(
        &self,
        run: &Run,
        snapshot: Option<&str>,
        secret: Option<&str>,
        masks: &Masks,
    ) -> Result<Vec<Summary>> {
        let secrets = self.secrets(run, masks)?;
        if let Some(name) = secret.filter(|name| !secrets.iter().any(|it| it.name == *name)) {
            let named = secrets.into_iter().filter(|it| it.origin.is_none());
            return Err(Error::NotFound {
                kind: "secret",
                name: name.to_owned(),
                choices: named.map(|it| it.name).collect(),
            });
        }
        let Some(snapshot) = snapshot else {
            return Ok(Vec::new());
        };
        let mut summaries = self.read(|_| self.summarise([&run.name, snapshot], secrets, masks))?;
        if let Some(name) = secret {
            summaries.retain(|it| it.secret == name || it.is_key_from(name));
        }
        Ok(summaries)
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

    /// Reads the snapshot's rows only once, since a run may have a thousand keys.
    fn summarise(
        &self,
        names: [&str; 2],
        secrets: Vec<StoredSecret>,
        masks: &Masks,
    ) -> Result<Vec<Summary>> {
        let indices =
            HashMap::<&str, usize>::from_iter(secrets.iter().map(|it| &*it.name).zip(0..));
        let mut gathered = Vec::from_iter(secrets.iter().map(|_| Gathered::default()));
        let mut of_keys = Vec::new();
        let mut statement = self.connection.prepare(sql!("read/rows"))?;
        let mut rows = statement.query(names)?;
        while let Some(row) = rows.next()? {
            let Some(&index) = indices.get(&*row.get::<_, String>("secret")?) else {
                continue;
            };
            let (secret, own) = (&secrets[index], &mut gathered[index]);
            let (key, extent) = (GroupKey::of(row, masks)?, Extent::of(row)?);
            if key.recoverable && (key.material.is_some() || secret.origin.is_some()) {
                of_keys.push(extent.clone());
                own.material
                    .extend(key.material.as_ref().map(|_| extent.clone()));
            }
            match key.recoverable {
                true => own.recoverable.push(extent),
                false => own.others.push(extent),
            }
            let group = own.groups.entry(key).or_insert_with_key(Group::new);
            group.add(row, secret.length, masks)?;
        }

        let of_keys = Coverage::of(&of_keys);
        let exposures = self.all(sql!("read/exposure"), names, |row| row.try_into())?;
        let exposures = HashMap::<String, String>::from_iter(exposures);
        let summary = |(secret, own): (StoredSecret, Gathered)| {
            let exposed = exposures.get(&secret.name).map_or("[]", String::as_str);
            Ok(Summary {
                secret: secret.name,
                origin: secret.origin,
                total_bytes: secret.length,
                exposed: serde_json::from_str(exposed)?,
                groups: sorted(own.groups.into_values().collect()),
                recoverable_bytes: distinct_bytes(&own.recoverable),
                material_bytes: distinct_bytes(&own.material),
                other_bytes: Coverage::of(&own.others).bytes_without(&of_keys),
            })
        };
        secrets.into_iter().zip(gathered).map(summary).collect()
    }
}

fn sorted(mut groups: Vec<Group>) -> Vec<Group> {
    groups.sort_unstable_by(|a, b| a.key.names().cmp(&b.key.names()));
    groups.sort_by_key(|group| {
        let gives_away = (group.positions.len(), group.whole_copies, group.bytes);
        (
            group.key.tracked,
            !group.key.recoverable,
            Reverse(gives_away),
        )
    });
    groups
}

impl Summary {
    /// Whether this is a key that was found by its use, and that was made from the given secret.
    pub fn is_key_from(&self, secret: &str) -> bool {
        (self.origin.as_ref()).is_some_and(|it| it.made_from == secret)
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
            self.agent_pipe,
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
            agent_pipe: row.get("agent_pipe")?,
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
            writer_flow_id: None,
            description: None,
            example_secret_bytes: 0,
        }
    }

    fn add(&mut self, row: &Row, total_bytes: usize, masks: &Masks) -> Result<()> {
        let positions: Vec<u32> = serde_json::from_str(&row.get::<_, String>("positions")?)?;
        if self.rows == 0 || positions.len() > self.example_secret_bytes {
            self.example_id = row.get("id")?;
            self.writer = masks.get(row, "writer")?;
            self.writer_flow_id = row.get("writer_flow_id")?;
            self.description = masks.get(row, "holds")?;
            self.example_secret_bytes = positions.len();
        }
        self.rows += 1;
        self.whole_copies += u64::from(self.key.recoverable && positions.len() == total_bytes);
        self.bytes += row.get::<_, u64>("length")?;
        self.positions.extend(positions);
        Ok(())
    }
}
