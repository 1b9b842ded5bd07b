//! Reads releases: the times that memory was given back with a secret still in it.

use std::collections::BTreeMap;

use linger_records::ReleaseKind;
use rusqlite::{Row, params};

use super::change_kind::ChangeKind;
use super::checks::CheckResult;
use super::columns::named;
use super::frames::StoredFrame;
use super::rows::StoredRow;
use super::runs::Run;
use crate::error::Result;
use crate::store::file::Store;
use crate::store::masks::Masks;

/// A row of the view `releases`.
#[derive(Clone, Debug)]
pub struct StoredRelease {
    pub freeing: Freeing,
    /// What the memory held. It has the release's `id`, and its `snapshot` is empty.
    pub held: StoredRow,
}

/// When, how and by whom memory was given back.
#[derive(Clone, Debug)]
pub struct Freeing {
    pub guest_ns: u64,
    pub kind: ReleaseKind,
    pub freer: Option<String>,
    pub source_line: Option<String>,
    pub cleared_ns: Option<u64>,
}

/// The releases of one secret that one line made in one region of one owner.
pub struct ReleaseGroup {
    /// The release that exposes most of the secret.
    pub example: StoredRelease,
    pub count: u64,
    /// How many of the releases left bytes that outlasted the run.
    pub uncleared: u64,
    /// The longest time that any of the others took to be cleared.
    pub longest_ns: Option<u64>,
}

/// The releases that one function made in one region, in either of two runs.
pub struct ReleaseChange {
    pub change: ChangeKind,
    /// A release of the second run, if that has any.
    pub example: StoredRelease,
    pub counts: [u64; 2],
}

impl StoredRelease {
    fn of(row: &Row, masks: &Masks) -> rusqlite::Result<Self> {
        // A file's name is masked as a text of its own.
        let mask_file = |place: String| match place.rsplit_once(':') {
            Some((file, line)) => format!("{}:{line}", masks.apply(file.to_owned())),
            None => place,
        };
        Ok(Self {
            freeing: Freeing {
                guest_ns: row.get("guest_ns")?,
                kind: named(row, "kind")?,
                freer: masks.get(row, "freer")?,
                source_line: row.get::<_, Option<String>>("source_line")?.map(mask_file),
                cleared_ns: row.get("cleared_ns")?,
            },
            held: StoredRow::of(row, masks)?,
        })
    }
}

impl Store {
    /// The releases up to a snapshot, or in the whole run. Those of an `exec` step's program come
    /// first, and then those that expose most of a secret.
    pub fn release_groups(
        &self,
        run: &Run,
        snapshot: Option<&str>,
        masks: &Masks,
    ) -> Result<Vec<ReleaseGroup>> {
        self.all(
            sql!("read/release_groups"),
            params![run.name, snapshot],
            |row| {
                Ok(ReleaseGroup {
                    example: StoredRelease::of(row, masks)?,
                    count: row.get("count")?,
                    uncleared: row.get("uncleared")?,
                    longest_ns: row.get("longest_ns")?,
                })
            },
        )
    }

    pub fn releases_found_by(
        &self,
        run: &Run,
        check: &CheckResult,
        masks: &Masks,
    ) -> Result<Vec<StoredRelease>> {
        let (sql, parameters) = (sql!("read/check_releases"), params![run.name, check.seq]);
        self.all(sql, parameters, |row| StoredRelease::of(row, masks))
    }

    pub(crate) fn release(&self, id: i64, masks: &Masks) -> Result<StoredRelease> {
        let sql = sql!("read/release");
        self.one(sql, [id], |row| StoredRelease::of(row, masks))
    }

    pub fn releases_of_program(&self, run: &Run, masks: &Masks) -> Result<Vec<StoredRelease>> {
        let sql = sql!("read/program_releases");
        self.all(sql, [&run.name], |row| StoredRelease::of(row, masks))
    }

    /// The releases of the memory that held these flows, earliest first.
    pub fn releases_of_flows(&self, ids: &[i64], masks: &Masks) -> Result<Vec<StoredRelease>> {
        let (sql, ids) = (sql!("read/flow_releases"), [serde_json::to_string(ids)?]);
        self.all(sql, ids, |row| StoredRelease::of(row, masks))
    }

    /// The call stack that gave the memory back.
    pub fn release_frames(
        &self,
        release: &StoredRelease,
        masks: &Masks,
    ) -> Result<Vec<StoredFrame>> {
        self.frames_of_release(release.held.id, masks)
    }

    pub fn frames_of_release(&self, id: i64, masks: &Masks) -> Result<Vec<StoredFrame>> {
        self.frames_by(sql!("read/release_frames"), id, masks)
    }

    /// Matches releases by function and not by line, since a patch moves lines. What is new or has
    /// grown comes first.
    pub(super) fn compare_releases(
        &self,
        runs: [&Run; 2],
        is_shared: impl Fn(&str) -> bool,
        masks: &Masks,
    ) -> Result<Vec<ReleaseChange>> {
        let mut alike = BTreeMap::<_, [Vec<ReleaseGroup>; 2]>::new();
        for (side, run) in runs.into_iter().enumerate() {
            for group in self.release_groups(run, None, masks)? {
                let StoredRelease { freeing, held } = &group.example;
                let region = held.holder.region.as_ref().map(ToString::to_string);
                let key = (
                    held.named_secret().to_owned(),
                    (held.made_from.is_some(), held.material.clone()),
                    freeing.kind,
                    freeing.freer.clone(),
                    held.holder.owner,
                    region,
                );
                if is_shared(held.named_secret()) {
                    alike.entry(key).or_default()[side].push(group);
                }
            }
        }
        let mut changes = Vec::from_iter(alike.into_values().filter_map(change_between));
        changes.sort_by_key(|it| match it.change {
            ChangeKind::New | ChangeKind::Grown => 0,
            ChangeKind::Gone => 1,
            ChangeKind::Unchanged => 2,
        });
        Ok(changes)
    }
}

fn change_between(sides: [Vec<ReleaseGroup>; 2]) -> Option<ReleaseChange> {
    let counts = (sides.each_ref()).map(|groups| groups.iter().map(|it| it.count).sum());
    let exposes = |release: &StoredRelease| release.held.positions.len();
    let worst = sides.map(|groups| groups.into_iter().map(|it| it.example).max_by_key(exposes));
    let (change, example) = match worst {
        [a, None] => (ChangeKind::Gone, a?),
        [None, Some(b)] => (ChangeKind::New, b),
        [Some(a), Some(b)] if exposes(&b) > exposes(&a) => (ChangeKind::Grown, b),
        [Some(_), Some(b)] => (ChangeKind::Unchanged, b),
    };
    Some(ReleaseChange {
        change,
        example,
        counts,
    })
}
