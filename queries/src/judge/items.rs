//! What a check on `residue` or on `releases` looks at. An *item* is a row of either view.

use std::collections::HashSet;

use linger_records::{Form, Owner, State, TwinFinding};
use linger_scenario_format::script::{Action, numbered};
use linger_scenario_format::{Check, View};
use rusqlite::{Row, params};

use super::conditions::source;
use super::keys;
use super::run::JudgedRun;
use crate::error::Result;
use crate::store::file::collect;
use crate::store::is_secret_dependent;
use crate::store::read::bytes::{Coverage, Extent, distinct_bytes};
use crate::store::read::columns::{forms, optional_named};

pub struct Item {
    pub id: i64,
    /// A row of residue has one form, and a release may have several. An item that is beyond the
    /// check's `forms` has none.
    pub forms: Vec<Form>,
    pub is_recoverable: bool,
    /// Whether the item is key material, or a key that was found by its use.
    pub is_of_key: bool,
    /// The part of `length` that is key material.
    material_length: u64,
    pub twins: Option<TwinFinding>,
    pub in_program: bool,
    pub length: u64,
    /// A release has no extent, since the same bytes count again each time that they are released.
    extent: Option<Extent>,
    pub unknown: Option<Unknown>,
    /// What a remark calls the item's holder: a file's path, or otherwise a region or a place.
    pub holder_name: String,
    pub writer: Option<String>,
    pub caller: Option<String>,
}

/// What linger could not tell about an item's holder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unknown {
    Owner,
    /// A process owns the bytes, but it is not known which.
    Process,
    State,
}

impl Item {
    fn of(row: &Row, extent: Option<Extent>) -> rusqlite::Result<Self> {
        let pid: Option<u32> = row.get("pid")?;
        let unknown = match (optional_named(row, "owner")?, optional_named(row, "state")?) {
            (Some(Owner::Unknown), _) => Some(Unknown::Owner),
            (Some(Owner::Process), _) if pid.is_none() => Some(Unknown::Process),
            (_, Some(State::Unknown)) => Some(Unknown::State),
            _ => None,
        };
        let is_recoverable = row.get("recoverable")?;
        let has = |column| row.get::<_, Option<String>>(column).map(|it| it.is_some());
        Ok(Self {
            id: row.get("id")?,
            forms: forms(row)?,
            is_recoverable,
            is_of_key: is_recoverable && (has("material")? || has("made_from")?),
            material_length: row.get("material_length")?,
            twins: optional_named(row, "twins")?,
            in_program: row.get("in_program")?,
            length: row.get("length")?,
            extent,
            unknown,
            holder_name: row.get("holder")?,
            writer: row.get("writer")?,
            caller: row.get("caller")?,
        })
    }

    /// How many of the item's bytes are not among `keys`.
    pub fn bytes_outside(&self, keys: &Coverage) -> u64 {
        (self.extent.as_ref()).map_or(self.length, |extent| keys.bytes_outside(extent))
    }

    /// Whether the check counts bytes of this kind, wherever they are.
    pub fn counts_for(&self, check: &Check) -> bool {
        let depends_on_secret = is_secret_dependent(self.twins);
        let is_wanted = match &check.forms {
            Some(forms) => self.forms.iter().any(|form| forms.contains(form)),
            None => self.is_recoverable,
        };
        is_wanted || check.is_strict && (self.is_recoverable || depends_on_secret)
    }
}

pub fn bytes_in<'a>(items: impl IntoIterator<Item = &'a Item>) -> u64 {
    let (placed, released): (Vec<_>, Vec<_>) =
        items.into_iter().partition(|it| it.extent.is_some());
    distinct_bytes(placed.iter().filter_map(|it| it.extent.as_ref()))
        + released.iter().map(|it| it.length).sum::<u64>()
}

/// The addresses of the items that are key material or keys.
pub fn coverage_of_keys(items: &[Item]) -> Coverage {
    let keys = items.iter().filter(|it| it.is_of_key);
    Coverage::of(keys.filter_map(|it| it.extent.as_ref()))
}

/// Like [`bytes_in`], but without the bytes that are among `keys`.
pub fn bytes_without(items: &[Item], keys: &Coverage) -> u64 {
    let placed = Coverage::of(items.iter().filter_map(|it| it.extent.as_ref()));
    placed.bytes_without(keys) + bytes_in(items.iter().filter(|it| it.extent.is_none()))
}

/// The rows at the check's snapshot, or the releases up to it.
pub fn seen_by(check: &Check, run: &JudgedRun) -> Result<Vec<Item>> {
    let mut items = read(check, run)?;
    let beyond_forms = keys::beyond_forms(check, run, check.view)?;
    for item in &mut items {
        if beyond_forms.contains(&item.id) {
            item.forms.clear();
        } else if check.view == View::Releases && keys::counts_only_forms(check) {
            item.length -= item.material_length;
        }
    }
    Ok(items)
}

fn read(check: &Check, run: &JudgedRun) -> Result<Vec<Item>> {
    Ok(match check.view {
        View::Releases => {
            let since = end_of_earlier_program(check, run);
            let parameters = params![run.name, check.at, since, check.is_of_file_copies];
            let sql = sql!("read/judged_releases");
            collect(&run.connection, sql, parameters, |row| Item::of(row, None))?
        }
        _ => {
            let read = |row: &Row| Item::of(row, Some(Extent::of(row)?));
            let sql = sql!("read/judged_rows");
            collect(&run.connection, sql, [&run.name, &check.at], read)?
        }
    })
}

/// The last snapshot of the `exec` step before the one that made this check. The releases up to
/// there are `in_program` too, but they are another program's.
fn end_of_earlier_program<'a>(check: &Check, run: &JudgedRun<'a>) -> Option<&'a str> {
    let steps = run.source.scenario.script.steps.iter();
    let programs = Vec::from_iter(steps.filter_map(|step| match &step.action {
        Action::Exec(exec) if check.is_of_program => Some(exec),
        _ => None,
    }));
    let snapshots = run.source.findings.snapshots.len();
    let is_checked = |name: &String| (1..=snapshots).any(|it| numbered(name, it as _) == check.at);
    let pair = programs.windows(2).find(|pair| {
        let own = pair[1];
        [
            &own.script_snapshot,
            &own.child_snapshot,
            &own.exit_snapshot,
            &own.after_snapshot,
        ]
        .into_iter()
        .any(is_checked)
    })?;
    Some(&pair[0].after_snapshot)
}

/// The ids of the items that are `in_program`, in the whole run.
pub fn of_program(view: View, run: &JudgedRun) -> Result<HashSet<i64>> {
    let sql = sql!("read/program_rows").replace("{view}", source(view));
    let ids = collect(&run.connection, &sql, [&run.name], |row| row.get(0))?;
    Ok(ids.into_iter().collect())
}
