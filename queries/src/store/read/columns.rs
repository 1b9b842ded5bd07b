//! Reads the columns whose text stands for a typed value.

use std::collections::BTreeSet;

use linger_records::{
    Form, Medium, Owner, Place, ProcessStrings, Region, ReleaseKind, State, TwinFinding,
};
use linger_scenario_format::{Expectation, View};
use rusqlite::Row;
use rusqlite::types::Type;

use crate::store::masks::{Masked, Masks};

/// An enum whose values are stored by their names.
pub trait Named: Sized {
    fn from_name(name: &str) -> Option<Self>;
}

macro_rules! stored_by_name {
    ($($type:ty = $all:expr),* $(,)?) => {$(
        impl $crate::store::read::columns::Named for $type {
            fn from_name(name: &str) -> Option<Self> {
                $all.iter().copied().find(|value| value.name() == name)
            }
        }
    )*};
}
pub(super) use stored_by_name;

stored_by_name!(
    Form = Form::ALL,
    Medium = Medium::ALL,
    Owner = Owner::ALL,
    Place = Place::ALL,
    ProcessStrings = ProcessStrings::ALL,
    ReleaseKind = ReleaseKind::ALL,
    State = State::ALL,
    TwinFinding = TwinFinding::ALL,
    Expectation = [Expectation::Some, Expectation::None],
    View = [View::Residue, View::Faults, View::Releases],
);

/// Fails on a name that the type does not have, since a guess could change a verdict.
pub fn named<T: Named>(row: &Row, column: &str) -> rusqlite::Result<T> {
    let name: String = row.get(column)?;
    T::from_name(&name)
        .ok_or_else(|| unreadable(row, column, format!("`{name}` is not a known {column}")))
}

pub fn optional_named<T: Named>(row: &Row, column: &str) -> rusqlite::Result<Option<T>> {
    match row.get_ref(column)?.data_type() {
        Type::Null => Ok(None),
        _ => named(row, column).map(Some),
    }
}

pub fn region(row: &Row, masks: &Masks) -> rusqlite::Result<Option<Masked<Region>>> {
    masks.typed(row, "region")
}

pub fn positions(row: &Row) -> rusqlite::Result<BTreeSet<u32>> {
    serde_json::from_str(&row.get::<_, String>("positions")?)
        .map_err(|cause| unreadable(row, "positions", cause.to_string()))
}

pub fn forms(row: &Row) -> rusqlite::Result<Vec<Form>> {
    serde_json::from_str(&row.get::<_, String>("forms")?)
        .map_err(|cause| unreadable(row, "forms", cause.to_string()))
}

fn unreadable(row: &Row, column: &str, cause: String) -> rusqlite::Error {
    match row.as_ref().column_index(column) {
        Ok(index) => rusqlite::Error::FromSqlConversionFailure(index, Type::Text, cause.into()),
        Err(error) => error,
    }
}
